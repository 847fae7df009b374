"""The .key text files of featExtract, read into LPS millimetres and our handedness, and written."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from anatsim.errors import InputError
from anatsim.geometry import FLIP_RAS_LPS
from anatsim.images.features import BRIGHT, DESCRIPTOR_LENGTH, MIRROR, ROTATED, Features, permute_bins
from anatsim.images.sift.placement import place, transform
from anatsim.images.sift.resample import standard_shape, turn_to_ras
from anatsim.io import Volume
from anatsim.io.tables import read_number_rows
from anatsim.io.text import read_text
from anatsim.options import option
from anatsim.output import replacing

VERSION = 1
"""Of our files, whose first line is `_SIGNATURE` and this number."""

_SIGNATURE = "# featExtract 1.1 format, written by anatsim, key version"
_COLUMNS = (
    "Scale-space location[x y z scale] orientation[o11 o12 o13 o21 o22 o23 o31 o32 o32] "
    "2nd moment eigenvalues[e1 e2 e3] info flag[i1] descriptor[d1 .. d64]"
)
_COLUMNS_LINE = re.compile(r"scale-space\s+location[^\r\n]*\r?\n?", re.IGNORECASE)
_REALS = 16
_FIELDS = _REALS + 1 + DESCRIPTOR_LENGTH
_NUMBER = r"[-+]?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?"
_LPS_DIRECTIONS = dict(zip("LPSRAI", np.vstack([np.eye(3), -np.eye(3)]), strict=True))
_AGAIN = "Copy or extract it again."


@dataclass(frozen=True)
class _Header:
    """`matrix` (4, 4) takes voxels to RAS; it is None where positions are in voxels."""

    ours: bool
    voxel_size: np.ndarray
    matrix: np.ndarray | None


def read_key(path: str | Path, axis_order: str | None = None, *, compiled: bool = False) -> Features:
    """The features of a .key file in LPS millimetres, as if they had been extracted in RAS axis order.

    Parameters
    ----------
    path : a file that featExtract or `write_key` wrote.
    axis_order : the directions in which the scan's three array axes run, such as "RAS" or "LAS". It is needed, and
        used, only where the file does not say: the first voxel then lies at the origin.
    compiled : parse with numba. The result is the same, and numba's start is repaid after about a hundred files.

    Raises
    ------
    InputError
        If the file is damaged, or needs an axis order and none is given.

    Examples
    --------
    >>> from anatsim.images import extract, phantoms
    >>> features = extract(phantoms.head("someone"))
    >>> write_key("someone.key", features)
    >>> np.allclose(read_key("someone.key").positions, features.positions, atol=1e-4)
    True
    """
    text = read_text(path)
    end = found.end() if (found := _COLUMNS_LINE.search(text)) else 0
    lines = text[:end].splitlines()
    try:
        header, count = _parse_header(lines[:-1])
        return _to_lps(_parse_rows(text[end:], len(lines) + 1, count, compiled), header, axis_order)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def write_key(
    path: str | Path, features: Features, volume: Volume | None = None, *, spacing: float = 1.0, as_stored: bool = False
) -> None:
    """Write features as featExtract does. No file is replaced but an earlier one of ours.

    Parameters
    ----------
    path : the file to write.
    features : the result of `extract`, which is written in RAS millimetres.
    volume, spacing : what the features came from. They serve only the header's lines on the grid.
    as_stored : the features are the result of `extract_array`, and are written in voxels.
    """
    lines = [f"{_SIGNATURE} {VERSION}"]
    if volume is not None:
        shape = volume.array.shape if as_stored else standard_shape(volume.array.shape, volume.affine, spacing)
        voxel_size = volume.spacing if as_stored else [spacing] * 3
        lines.append("# Extraction Voxel Resolution (ijk) : {} {} {}".format(*shape[::-1]))
        lines.append("# Extraction Voxel Size (mm)  (ijk) : {:f} {:f} {:f}".format(*voxel_size))
    space = "voxels:" if as_stored else "millimeters (RAS) :"
    lines.append(f"# Feature Coordinate Space: {space} {' '.join(map(str, np.eye(4).ravel()))}")
    lines += [f"Features: {len(features)}", _COLUMNS]
    if not as_stored:
        features = transform(features, FLIP_RAS_LPS)
    reals = np.column_stack([features.positions, features.scales, features.frames.reshape(-1, 9), features.eigenvalues])
    integers = np.column_stack([features.flags, features.descriptors])
    row = "%f\t" * _REALS + "%d\t" * (_FIELDS - _REALS)
    lines += [row % (*left, *right) for left, right in zip(reals.tolist(), integers.tolist(), strict=True)]
    with replacing(path, _is_ours) as scratch:
        scratch.write_text("\n".join(lines) + "\n", encoding="ascii", newline="\n")


def _is_ours(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(_SIGNATURE)) == _SIGNATURE.encode()


def _parse_header(lines: list[str]) -> tuple[_Header, int]:
    """The header, and the number of rows that it announces."""
    text = "\n".join(" ".join(line.lower().split()) for line in lines)
    count = re.search(r"^\W*features ?:\W*(\d{1,12})\b", text, re.MULTILINE)
    if count is None:
        raise InputError(
            "not a .key file: it lacks the lines 'Features: N' and 'Scale-space location'. Check the file."
        )
    version = re.search(r"written by anatsim\W+key version (\d{1,9})", text)
    if version and int(version[1]) > VERSION:
        raise InputError("written by a newer anatsim. Update anatsim to read it.")
    voxel_size = _numbers_after("voxel size", text, 3)
    if voxel_size is not None and voxel_size.min() <= 0:
        raise InputError(f"its header's voxel size is not positive. {_AGAIN}")
    matrix = None
    if re.search("coordinate space(?!\\W*voxels)", text):
        matrix = _numbers_after("millimeters", text, 16)
        if matrix is None or not np.linalg.cond(matrix.reshape(4, 4)[:3, :3]) < 1e3:
            raise InputError(f"its header's coordinate space is neither voxels nor a usable matrix. {_AGAIN}")
        matrix = np.vstack([matrix.reshape(4, 4)[:3], [0, 0, 0, 1]])
    return _Header(bool(version), np.ones(3) if voxel_size is None else voxel_size, matrix), int(count[1])


def _numbers_after(name: str, text: str, count: int) -> np.ndarray | None:
    line = re.search(f"{name}.*", text)
    if line is None:
        return None
    numbers = np.array([float(number.replace(",", ".")) for number in re.findall(_NUMBER, line[0])])
    if len(numbers) != count or not np.isfinite(numbers).all():
        raise InputError(f"its header's '{name}' line should hold {count} numbers. {_AGAIN}")
    return numbers


def _parse_rows(text: str, first_line: int, count: int, compiled: bool) -> Features:
    rows = None
    if compiled:
        from anatsim.images.keyrows import read_plain_rows

        rows = read_plain_rows(text, count, _REALS, _FIELDS - _REALS, first_line)
    try:
        rows = rows or read_number_rows(text.splitlines(), _REALS, _FIELDS - _REALS, first_line=first_line)
    except InputError as error:
        raise InputError(f"{error} {_AGAIN}") from None
    if len(rows.lines) != count:
        raise InputError(f"its header announces {count} rows, but it holds {len(rows.lines)}. {_AGAIN}")
    with np.errstate(over="ignore"):
        reals, integers = rows.reals.astype(np.float32), rows.integers
    ranks = integers[:, 1:]
    faults = {
        "a value that is not a finite number": ~np.isfinite(reals).all(axis=1),
        "a flag or rank that is not a whole number from 0 up": np.bitwise_or.reduce(integers, axis=1) < 0,
        "a scale that is not positive": reals[:, 3] <= 0,
        "a descriptor that is not the ranks 0 to 63, each once": (
            np.bitwise_or.reduce(np.uint64(1) << ranks.view(np.uint64), axis=1) != np.uint64(2**64 - 1)
        ),
    }
    for fault, found in faults.items():
        if found.any():
            raise InputError(f"line {rows.lines[found.argmax()]} has {fault}. {_AGAIN}")
    flags = (integers[:, 0] & (BRIGHT | ROTATED)).astype(np.uint8)
    frames = reals[:, 4:13].reshape(-1, 3, 3)
    return Features(reals[:, :3], reals[:, 3].copy(), frames, reals[:, 13:].copy(), flags, ranks.astype(np.uint8))


def _to_lps(features: Features, header: _Header, axis_order: str | None) -> Features:
    matrix = header.matrix
    if matrix is not None and header.ours:
        return transform(features, FLIP_RAS_LPS)
    if matrix is not None:
        features = _to_voxels(features, matrix)
    if (np.linalg.det(features.rotated().frames) < -0.5).sum() > len(features.rotated()) / 2:
        raise InputError(f"its frames are mirrored in a way that its header does not explain. {_AGAIN}")
    if matrix is None:
        affine = _declared_affine(axis_order, header.voxel_size, "its positions are in voxels")
    elif np.array_equal(matrix, np.diag(np.abs(np.diag(matrix)))):
        # What featExtract writes for a scan whose header has no such matrix: the voxel size, and nothing else.
        affine = _declared_affine(axis_order, np.diag(matrix)[:3], "its matrix holds only the voxel size")
    else:
        affine = FLIP_RAS_LPS @ matrix
    return _as_if_ras(place(features, affine), turn_to_ras(affine[:3, :3]))


def _to_voxels(features: Features, matrix: np.ndarray) -> Features:
    """Undo featExtract's -w, which maps positions without taking off their half voxel, and turns every frame's rows."""
    lengths = np.linalg.norm(matrix[:3, :3], axis=1)
    return replace(
        features,
        positions=(features.positions - matrix[:3, 3]) @ np.linalg.inv(matrix[:3, :3]).T,
        scales=features.scales / lengths.mean(),
        frames=(features.frames @ np.linalg.inv(matrix[:3, :3] / lengths[:, None]).T).astype(np.float32),
    )


def _declared_affine(axis_order: str | None, voxel_size: np.ndarray, cause: str) -> np.ndarray:
    if axis_order is None:
        raise InputError(
            f"{cause}, so left cannot be told from right. "
            f"Give the directions of the scan's array axes with {option('axis_order')}, such as RAS or LAS."
        )
    axes = np.array([_LPS_DIRECTIONS.get(letter, np.zeros(3)) for letter in axis_order.strip().upper()]).T
    if axes.shape != (3, 3) or not np.linalg.det(axes):
        raise InputError(
            f"'{axis_order}' is no axis order. Give {option('axis_order')} one each of R or L, A or P, and S or I."
        )
    affine = np.eye(4)
    affine[:3, :3] = axes * voxel_size
    return affine


def _as_if_ras(features: Features, turn: np.ndarray) -> Features:
    """The rows that the same scan would have given, had its array axes first been permuted and flipped by `turn`."""
    if np.array_equal(turn, np.eye(3)):
        return features
    rotated = features.flags & ROTATED != 0
    frames, descriptors = features.frames.copy(), features.descriptors.copy()
    # An element is a cell and a direction: each a corner of the cube, numbered by three bits.
    corners = 2 * (np.arange(8)[:, None] >> np.arange(3) & 1) - 1
    cells, directions = (corners @ turn.T > 0) @ [1, 2, 4], (corners[:, ::-1] @ turn.T > 0) @ [4, 2, 1]
    descriptors[~rotated] = permute_bins(descriptors[~rotated], (8 * cells[:, None] + directions).ravel())
    if np.linalg.det(turn) < 0:
        frames[rotated, 2] *= -1
        descriptors[rotated] = permute_bins(descriptors[rotated], MIRROR)
    return replace(features, frames=frames, descriptors=descriptors)
