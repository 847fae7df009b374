"""How a level of the scale space lies in memory, and how a long volume is cut into slabs.

A level of shape (k, j, i) is stored with MARGIN planes of zeros before and after it, and at least MARGIN zeros after
each row. The blur then needs no special case at the borders, and runs over whole planes as flat arrays. Each row starts
on a line of the processor's cache, which halves the cost of loading it.

A level's `spans`, (planes, 2), give each plane's first row that is not all zeros, and the row after its last. The rest
is a background that nothing needs to filter or search. An empty plane's span starts after it stops.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

MARGIN = 8
"""The radius of the widest blur."""

LEVELS_HELD = 4
"""Three adjacent differences of Gaussians come from four levels."""

HALO = 44
"""Planes that a keypoint depends on, to each side: the largest rotated patch (27) and the blurs below it (16)."""

SLAB_VOXELS = 1 << 26

_FAR = 1 << 30
_LINE = 16  # voxels in a line of the cache


@dataclass(frozen=True)
class Level:
    """A level as it is `stored`, with its margins. The first `columns` of each row are voxels."""

    stored: np.ndarray
    columns: int

    @classmethod
    def zeros(cls, shape: tuple[int, ...]) -> "Level":
        return cls(aligned_zeros(stored_shape(shape)), shape[2])

    @property
    def interior(self) -> np.ndarray:
        """A view without the margins."""
        return self.stored[MARGIN:-MARGIN, :, : self.columns]


def stored_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """The shape of a level with its margins."""
    return shape[0] + 2 * MARGIN, shape[1], math.ceil((shape[2] + MARGIN) / _LINE) * _LINE


def aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """A float32 array that starts on a line of the cache."""
    spare = np.zeros(math.prod(shape) + _LINE, np.float32)
    start = -spare.ctypes.data // spare.itemsize % _LINE
    return spare[start : start - _LINE].reshape(shape)


def spans_of(array: np.ndarray) -> np.ndarray:
    """The spans of a (k, j, i) array without margins."""
    used, rows = array.any(axis=2), np.arange(array.shape[1])
    return np.column_stack([np.where(used, rows, _FAR).min(axis=1), np.where(used, rows + 1, -_FAR).max(axis=1)])


def widened(spans: np.ndarray, radius: int) -> np.ndarray:
    """The spans after a blur. They may reach beyond the plane."""
    around = (np.arange(-radius, radius + 1)[:, None] + np.arange(len(spans))).clip(0, len(spans) - 1)
    return np.column_stack([spans[around, 0].min(axis=0) - radius, spans[around, 1].max(axis=0) + radius])


def slabs(shape: tuple[int, ...]) -> Iterator[tuple[range, range]]:
    """Cut the k axis into pieces that start at even planes. Yield each piece, and the same with its halo."""
    depth = max(SLAB_VOXELS // (shape[1] * shape[2]) // 2 * 2, 2 * HALO)
    for start in range(0, shape[0], depth):
        stop = min(start + depth, shape[0])
        yield range(start, stop), range(max(start - HALO, 0), min(stop + HALO, shape[0]))


def scale_space_bytes(shape: tuple[int, ...]) -> int:
    """The most memory that the levels of one slab and the next octave's first level take together."""
    depth = max(len(padded) for _, padded in slabs(shape))
    return 4 * (LEVELS_HELD * math.prod(stored_shape((depth, *shape[1:]))) + math.prod(shape) // 8)
