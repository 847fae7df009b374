"""NIfTI, Analyze and FreeSurfer's MGH, through nibabel; and the rules by which their orientation is trusted.

SimpleITK is not used for these, because it refuses a sheared sform, fills a truncated file with zeros, and loads a
whole time series to give one volume of it.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from anatsim.errors import InputError
from anatsim.geometry import FLIP_RAS_LPS
from anatsim.io.header import Content, FileHeader, voxel_size
from anatsim.io.paths import is_gzip, long_path, open_unzipped
from anatsim.io.voxels import TRUNCATED, check_length, check_size, handedness

_MILLIMETRES = {1: 1000.0, 3: 0.001}  # by the code of the unit
_LABEL_INTENTS = (1002, 1003)
_MGH_HEADER_BYTES = 284
_CHUNK = 1 << 20
_DAMAGED = "its header is damaged. Copy or convert it again."


def nifti_header(path: Path) -> FileHeader:
    """The header of a NIfTI-1, NIfTI-2 or Analyze file."""
    header, data, offset = _parse_nifti(path)
    shape, volumes, components = _dimensions(header)
    spacing = voxel_size(header["pixdim"][1:4])
    content: Content = "vectors" if components > 1 else "scan"
    if "sform_code" in header:
        affine, oriented = _placement(header, spacing)
        content = "labels" if header["intent_code"] in _LABEL_INTENTS else content
    else:  # Analyze
        affine, oriented = np.diag([*spacing, 1]), False
    nbytes = _checked_bytes(header, data, offset)
    beside = None if data == path else data.name
    return FileHeader(shape, affine.tolist(), oriented, spacing.tolist(), volumes * components, content, nbytes, beside)


def nifti_arrays(path: Path, indices: Sequence[int]) -> Iterator[np.ndarray]:
    """Some volumes of a NIfTI or Analyze file, with its scaling applied."""
    header, data, offset = _parse_nifti(path)
    slope = float(header["scl_slope"])
    intercept = float(header["scl_inter"]) if math.isfinite(header["scl_inter"]) else 0.0
    is_scaled = math.isfinite(slope) and slope != 0 and (slope, intercept) != (1, 0)
    for array in _arrays(header, data, offset, indices):
        yield _scaled(array, slope, intercept) if is_scaled and array.ndim == 3 else array


def mgh_header(path: Path) -> FileHeader:
    """The header of an .mgh or .mgz file."""
    header, oriented = _parse_mgh(path)
    shape, volumes, _ = _dimensions(header)
    affine = FLIP_RAS_LPS @ header.get_affine()
    nbytes = _checked_bytes(header, path, _MGH_HEADER_BYTES)
    return FileHeader(shape, affine.tolist(), oriented, voxel_size(header["delta"]).tolist(), volumes, "scan", nbytes)


def mgh_arrays(path: Path, indices: Sequence[int]) -> Iterator[np.ndarray]:
    """Some volumes of an .mgh or .mgz file."""
    return _arrays(_parse_mgh(path)[0], path, _MGH_HEADER_BYTES, indices)


def _parse_nifti(path: Path) -> tuple[Any, Path, int]:
    """nibabel's header, unmended; the file that holds the voxels; and where in it they begin."""
    import nibabel

    with open_unzipped(path) as stream:
        block = stream.read(nibabel.Nifti2Header.sizeof_hdr)
    kinds: tuple[Any, ...] = (nibabel.Nifti2Header, nibabel.Nifti1Header, nibabel.Spm2AnalyzeHeader)
    kind = next((kind for kind in kinds if kind.may_contain_header(block)), None)
    if kind is None:
        raise InputError("not a NIfTI file, or cut short in its header. Copy or download it again.")
    header = kind(block[: kind.sizeof_hdr], check=False)
    if not (1 <= header["dim"][0] <= 7 and 0 <= header["vox_offset"] < 1 << 40):
        raise InputError(_DAMAGED)
    offset = int(header["vox_offset"])
    if path.name.lower().endswith((".hdr", ".hdr.gz")):
        return header, _image_beside(path), offset
    return header, path, max(offset, kind.sizeof_hdr + 4)


def _parse_mgh(path: Path) -> tuple[Any, bool]:
    """nibabel's header, and whether the file gives its axes. Its own reader would unpack all to reach the footer."""
    import nibabel  # as a whole: two threads that began at different parts of it could deadlock

    mghformat = nibabel.freesurfer.mghformat
    with open_unzipped(path) as stream:
        block = stream.read(_MGH_HEADER_BYTES)
    if len(block) < _MGH_HEADER_BYTES or (stated := np.frombuffer(block, mghformat.header_dtype, 1)[0])["version"] != 1:
        raise InputError("not an MGH file, or cut short in its header. Copy or download it again.")
    return mghformat.MGHHeader(block[: stated.nbytes], check=False), bool(stated["goodRASFlag"] > 0)


def _image_beside(header: Path) -> Path:
    stem = header.name[: header.name.lower().rindex(".hdr")]
    for suffix in (".img", ".img.gz", ".IMG"):
        if (image := Path(long_path(header.with_name(stem + suffix)))).exists():
            return image
    raise InputError(f"its voxels are in {stem}.img, which is missing. Put it beside the header.")


def _dimensions(header: Any) -> tuple[list[int], int, int]:
    """The (k, j, i) shape, the number of volumes, and the number of values in each of their voxels."""
    i, j, k, volumes, *rest = [*map(int, header.get_data_shape()), 1, 1, 1]
    if min(i, j, k, volumes, *rest) < 1:
        raise InputError(_DAMAGED)
    check_size((k, j, i))
    return [k, j, i], volumes, math.prod(rest)


def _voxel_type(header: Any) -> np.dtype:
    """A colour is a row of bytes."""
    with suppress(KeyError):
        if (dtype := header.get_data_dtype()).itemsize:
            return np.dtype((np.uint8, len(dtype))) if dtype.names else dtype
    raise InputError("its voxel type is not supported. Save it as 32-bit floats.")


def _checked_bytes(header: Any, data: Path, offset: int) -> int:
    """The memory that reading one volume takes. A file that is too short for one is refused."""
    count, size = math.prod(_dimensions(header)[0]), _voxel_type(header).itemsize
    with data.open("rb") as stream:
        check_length(data, offset + count * size, is_gzip(stream))
    return count * (size + 4)


def _placement(header: Any, spacing: np.ndarray) -> tuple[np.ndarray, bool]:
    """A NIfTI file's affine to LPS millimetres, from its sform or else its qform; and whether left is surely left."""
    unit = _MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)
    to_millimetres = np.diag([unit, unit, unit, 1])
    qform = _qform(header) if header["qform_code"] > 0 else None
    sform = header.get_sform() if header["sform_code"] > 0 else None
    forms = [np.nan_to_num(form, posinf=0, neginf=0) for form in (sform, qform) if form is not None]
    if not forms:
        return to_millimetres @ np.diag([*spacing, 1]), False
    usable = [form for form in forms if handedness(form)] or forms
    # Some writers store only the directions in the sform, and leave the voxel size to the qform and to pixdim.
    chosen = next((form for form in usable if not _lacks_size(form, spacing)), usable[0] @ np.diag([*spacing, 1]))
    return FLIP_RAS_LPS @ to_millimetres @ chosen, len({handedness(form) for form in usable}) == 1


def _lacks_size(form: np.ndarray, spacing: np.ndarray) -> bool:
    return np.allclose(np.linalg.norm(form[:3, :3], axis=0), 1, atol=1e-4) and not np.allclose(spacing, 1, atol=1e-3)


def _qform(header: Any) -> np.ndarray:
    """Zeros if it is unusable. A negative voxel size is forbidden, and programs disagree on whether it mirrors."""
    vector = np.array([header[f"quatern_{part}"] for part in "bcd"], float)
    if not (np.isfinite(vector).all() and (header["pixdim"][1:4] > 0).all()):
        return np.zeros((4, 4))
    # The standard's own library is this lenient, and nibabel is not.
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    header["quatern_b"], header["quatern_c"], header["quatern_d"] = vector / max(1.0, float(np.linalg.norm(vector)))
    with np.errstate(all="ignore"):
        return header.get_qform()


def _arrays(header: Any, data: Path, offset: int, indices: Sequence[int]) -> Iterator[np.ndarray]:
    """Volumes as stored. They are unpacked straight into place, which takes half the memory that nibabel would."""
    shape, dtype = _dimensions(header)[0], _voxel_type(header)
    with open_unzipped(data) as stream:
        for index in indices:
            array = np.empty(shape, dtype)
            raw = array.reshape(-1).view(np.uint8).data
            stream.seek(offset + index * len(raw))
            if sum(stream.readinto(raw[start : start + _CHUNK]) for start in range(0, len(raw), _CHUNK)) < len(raw):
                raise InputError(TRUNCATED)
            yield array.astype(array.dtype.newbyteorder("="), copy=False)
        stream.read(_CHUNK)  # Reaching the end makes gzip verify its checksum.


def _scaled(stored: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Rounded once, as in a copy that nibabel or ITK saves as floats, so that such a copy has the same voxels."""
    result = np.empty(stored.shape, np.complex64 if stored.dtype.kind == "c" else np.float32)
    with np.errstate(over="ignore"):
        for plane, values in zip(result, stored, strict=True):
            plane[:] = np.multiply(values, slope, dtype=np.result_type(values.dtype, np.float64)) + intercept
    return result
