"""The 3D SIFT-Rank features of one scan."""

from dataclasses import dataclass, fields

import numpy as np

DESCRIPTOR_LENGTH = 64
BRIGHT = 16
ROTATED = 32

MIRROR = np.arange(DESCRIPTOR_LENGTH) ^ 33
"""``descriptors[:, MIRROR]`` describes the rotated rows of the mirror image: its frames' third axis is reversed."""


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

    def __len__(self) -> int:
        return len(self.scales)

    def __getitem__(self, rows: np.ndarray | slice) -> "Features":
        return Features(*(getattr(self, field.name)[rows] for field in fields(self)))

    def rotated(self) -> "Features":
        """The rows that do not depend on the scan's pose. Only they are matched."""
        return self[(self.flags & ROTATED) != 0]
