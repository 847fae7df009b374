"""How a level of the scale space lies in memory, and how a long volume is cut into slabs.

A level of shape (k, j, i) is stored with MARGIN planes of zeros before and after it, and MARGIN zeros after each row.
The blur then needs no special case at the borders, and runs over whole planes as flat arrays.
"""

import math
from collections.abc import Iterator

import numpy as np

MARGIN = 8
"""The radius of the widest blur."""

LEVELS_HELD = 4
"""Three adjacent differences of Gaussians come from four levels."""

HALO = 44
"""Planes that a keypoint depends on, to each side: the largest rotated patch (27) and the blurs below it (16)."""

SLAB_VOXELS = 1 << 26


def stored_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """The shape of a level with its margins."""
    return shape[0] + 2 * MARGIN, shape[1], shape[2] + MARGIN


def interior(level: np.ndarray) -> np.ndarray:
    """A view of a stored level without its margins."""
    return level[MARGIN:-MARGIN, :, :-MARGIN]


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
