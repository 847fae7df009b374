"""Binary masks, cropped and compressed so that a whole cohort of large ones fits in memory."""

import math
import zlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Mask:
    """A box of voxels whose first corner has the image index `start`. Axes are in the order i, j, k."""

    start: tuple[int, ...]
    shape: tuple[int, ...]
    count: int
    packed: bytes

    @classmethod
    def of(cls, voxels: np.ndarray, start: np.ndarray) -> "Mask":
        """Crop a boolean array, which must not be empty, whose first voxel has the index `start`."""
        box = bounding_box(voxels)
        voxels = voxels[box]
        corner = tuple(int(offset + side.start) for offset, side in zip(start, box, strict=True))
        return cls(corner, voxels.shape, int(np.count_nonzero(voxels)), zlib.compress(np.packbits(voxels.T).data, 1))

    @property
    def stop(self) -> np.ndarray:
        return np.add(self.start, self.shape)

    def voxels(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """The boolean array of a box of indices that contains this one."""
        bits = np.unpackbits(np.frombuffer(zlib.decompress(self.packed), np.uint8), count=math.prod(self.shape))
        voxels = np.zeros(stop - start, bool, order="F")
        voxels[tuple(map(slice, self.start - start, self.stop - start))] = bits.reshape(self.shape, order="F")
        return voxels


def bounding_box(voxels: np.ndarray) -> tuple[slice, ...]:
    """The smallest box that holds all that is not zero in a 3D array, which must not be all zero."""
    plane = np.asarray(voxels.any(axis=2))
    used = map(np.flatnonzero, (plane.any(axis=1), plane.any(axis=0), voxels.any(axis=(0, 1))))
    return tuple(slice(int(indices[0]), int(indices[-1]) + 1) for indices in used)
