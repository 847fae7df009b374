"""Recognising a scan by its voxels."""

import hashlib
from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from anatsim.io import Volume

_Arrangement = tuple[tuple[int, ...], tuple[int, ...]]
"""An order of the array's axes, and the step, 1 or -1, along each of them in that order."""


@dataclass(frozen=True)
class Fingerprint:
    """A `text` that only exact copies share; and the volume's grid, in the axis order that all of them share."""

    text: str
    shape: tuple[int, ...]
    affine: np.ndarray


def digest_of(values: np.ndarray, geometry: np.ndarray) -> str:
    """A hash of two arrays exactly as they are. Libraries hold it, so it may not change."""
    digest = hashlib.sha256(f"{values.shape} {values.dtype}".encode())
    digest.update(np.ascontiguousarray(values).data)
    digest.update(np.ascontiguousarray(geometry).data)
    return digest.hexdigest()


def fingerprint_of(volume: Volume) -> Fingerprint:
    """A fingerprint of the values, as 32-bit floats, blind to the header and to the order and sense of the axes.

    Each value is scrambled, and the results are summed along each axis. Sums of integers do not depend on their
    order, so rearranging a volume only rearranges its three projections. Of their 48 arrangements, one is chosen by
    their content, and hashed. Two volumes thus share a fingerprint only if each row, column and pillar of one holds
    the same values as that of the other. Libraries hold it, so it may not change.

    Examples
    --------
    >>> array = np.random.default_rng(0).integers(100, size=(4, 5, 6))
    >>> copy = array.T[::-1].astype(float)
    >>> fingerprint_of(Volume(array, np.eye(4))).text == fingerprint_of(Volume(copy, np.eye(4))).text
    True
    """
    from anatsim.images.library.projections import projections_of  # and with it numba

    projections = projections_of(volume.array)
    profiles = [projections[axis - 1].sum(axis=(axis - 2) % 3, dtype=np.uint32).ravel() for axis in range(3)]

    def outline(arrangement: _Arrangement) -> list[bytes]:
        return [profiles[axis][::step].astype("<u4").tobytes() for axis, step in zip(*arrangement, strict=True)]

    def text(arrangement: _Arrangement) -> str:
        order, steps = arrangement
        flips = tuple(slice(None, None, step) for step in steps)
        digest = hashlib.sha256(str([volume.array.shape[axis] for axis in order]).encode())
        for axis in order:
            digest.update(projections[axis].transpose(order)[flips].astype("<u4").tobytes())
        return digest.hexdigest()

    # The profiles leave a single arrangement, unless the volume is symmetric.
    arrangements = list(product(permutations(range(3)), product((1, -1), repeat=3)))
    least = min(map(outline, arrangements))
    chosen = min((arrangement for arrangement in arrangements if outline(arrangement) == least), key=text)
    return Fingerprint(text(chosen), *_grid(volume, chosen))


def _grid(volume: Volume, arrangement: _Arrangement) -> tuple[tuple[int, ...], np.ndarray]:
    """The (k, j, i) shape and the affine of the volume in another arrangement."""
    to_stored = np.diag([0.0, 0.0, 0.0, 1.0])
    for new, (old, step) in enumerate(zip(*arrangement, strict=True)):
        to_stored[2 - old, 2 - new] = step
        to_stored[2 - old, 3] = volume.array.shape[old] - 1 if step < 0 else 0
    return tuple(volume.array.shape[axis] for axis in arrangement[0]), volume.affine @ to_stored
