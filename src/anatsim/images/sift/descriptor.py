"""The descriptor: the ranks of a histogram of gradients over 8 cells of the patch and 8 directions."""

import numpy as np
from numba import uintp

from anatsim.images.features import DESCRIPTOR_LENGTH
from anatsim.images.kernel import kernel
from anatsim.images.sift.patches import OFFSETS, SAMPLES, SIDE, gradient

# A sample midway between cells is shared equally among them. One entry for each sample and cell that it feeds:
_SIDES = np.where(np.arange(8)[:, None] >> np.arange(3) & 1, 1, -1)
_SHARES = ((1 + np.sign(OFFSETS.T[:, None] * _SIDES)) / 2).prod(axis=2) * (np.abs(OFFSETS).max(axis=0) < 5)[:, None]
# The cells take turns, so that no sum waits for the one before.
_CELL, _SAMPLE = np.array(np.nonzero(_SHARES.T), np.uint16).reshape(2, 8, -1).transpose(0, 2, 1).reshape(2, -1)
_SHARE = _SHARES[_SAMPLE, _CELL].astype(np.float32)


def describe(patches: np.ndarray) -> np.ndarray:
    """(n, 64) uint8 ranks from (n, SAMPLES) patches. Of equal bins, the earlier has the lower rank."""
    ranks = np.empty((len(patches), DESCRIPTOR_LENGTH), np.uint8)
    scratch = np.empty(SAMPLES, np.float32), np.empty(SAMPLES, np.uint8), np.empty(DESCRIPTOR_LENGTH, np.float32)
    _describe(patches, _SAMPLE, _CELL, _SHARE, *scratch, ranks)
    return ranks


@kernel
def _describe(
    patches: np.ndarray,
    samples: np.ndarray,
    cells: np.ndarray,
    shares: np.ndarray,
    lengths: np.ndarray,
    directions: np.ndarray,
    bins: np.ndarray,
    ranks: np.ndarray,
) -> None:
    for row in range(len(patches)):
        for n in range(SIDE**2, SAMPLES - SIDE**2):
            x, y, z = gradient(patches, row, n)
            lengths[n] = np.sqrt(x * x + y * y + z * z)
            directions[n] = 4 * (x < 0) + 2 * (y < 0) + (z < 0)
        for n in range(len(bins)):
            bins[n] = 0
        for n in range(len(samples)):
            bins[uintp(8 * cells[n] + directions[samples[n]])] += shares[n] * lengths[samples[n]]
        for n in range(len(bins)):
            rank = 0
            for other in range(len(bins)):
                rank += (bins[other] < bins[n]) | ((bins[other] == bins[n]) & (other < n))
            ranks[row, n] = rank
