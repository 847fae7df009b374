"""The 3D SIFT-Rank features of one scan."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

DESCRIPTOR_LENGTH = 64
BRIGHT = 16
ROTATED = 32

MIRROR = np.arange(DESCRIPTOR_LENGTH) ^ 33
"""``permute_bins(descriptors, MIRROR)`` describes the mirror image's rotated rows, whose third axis is reversed."""

NEGATE = np.arange(DESCRIPTOR_LENGTH) ^ 25
"""The same for the scan with bright and dark exchanged, whose first two axes are reversed."""


@dataclass(frozen=True)
class Features:
    """Parallel arrays with one row per descriptor. A keypoint has one unrotated row, then up to 11 rotated ones.

    Attributes
    ----------
    positions : (n, 3) float32, LPS millimetres (voxels, where the array was taken as stored).
    scales : (n,) float32, twice the blob's sigma, in the same unit.
    frames : (n, 3, 3) float32; for a rotated row, its patch's right-handed axes, as rows.
    eigenvalues : (n, 3) float32, of the patch's gradient moments, largest first.
    flags : (n,) uint8, a sum of BRIGHT and ROTATED.
    descriptors : (n, 64) uint8, each a permutation of 0..63.
    """

    positions: np.ndarray
    scales: np.ndarray
    frames: np.ndarray
    eigenvalues: np.ndarray
    flags: np.ndarray
    descriptors: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Features"]) -> "Features":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.scales)

    def __getitem__(self, rows: np.ndarray | slice) -> "Features":
        numbers = np.arange(len(self))[rows]  # `take` is several times quicker than indexing
        return Features(*(array.take(numbers, axis=0) for array in vars(self).values()))

    def rotated(self) -> "Features":
        """The rows that do not depend on the scan's pose. Only they are matched."""
        return self[(self.flags & ROTATED) != 0]


def permute_bins(descriptors: np.ndarray, elements: np.ndarray) -> np.ndarray:
    """``descriptors[:, elements]``, but with the empty bins ranked by their new places, as the extractor ranks them.

    The empty bins are the lowest ranks, for as long as their places ascend.
    """
    places = np.argsort(descriptors, axis=1, kind="stable").astype(np.uint8)
    count = 1 + (places[:, 1:] < places[:, :-1]).argmax(axis=1).astype(np.uint8)
    permuted = descriptors[:, elements]
    empty = permuted < count[:, None]
    return np.where(empty, empty.cumsum(axis=1, dtype=np.uint8) - 1, permuted)
