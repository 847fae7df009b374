"""Signed distance maps. Points are in voxel indices, and arrays have their axes in the same order."""

import numpy as np
import SimpleITK as sitk

from anatsim.shape.correspondence.surface import Surface


def to_image(array: np.ndarray) -> sitk.Image:
    """An image whose physical coordinates are the array's indices."""
    return sitk.GetImageFromArray(array.T)


def distance_map(surface: Surface, shape: np.ndarray) -> np.ndarray:
    """The distance to a surface from each voxel, negative inside. It is found on a grid that is twice as fine."""
    inside = to_image(surface.at(2 * surface.points + 0.5).voxelised(2 * shape).view(np.uint8))
    # Each map is zero on its own outermost voxels; their mean is zero between the two, where the surface lies.
    outward, inward = (sitk.SignedMaurerDistanceMap(side, squaredDistance=False) for side in (inside, 1 - inside))
    return np.ascontiguousarray(sitk.GetArrayFromImage(sitk.BinShrink(outward - inward, [2, 2, 2])).T / 4)


def interpolate(array: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The trilinear values (n,) and their gradients (n, 3) at points (n, 3). Beyond its sides the array is level."""
    last = np.array(array.shape)[:, None] - 1
    within = np.clip(points.T, 0, last)
    corner = np.minimum(within.astype(np.intp), last - 1)
    x, y, z = within - corner
    steps = np.array([array.shape[1] * array.shape[2], array.shape[2], 1])
    cube = np.tensordot(steps, np.indices((2, 2, 2)), 1)
    values = array.ravel()[cube[..., None] + steps @ corner]
    along_x = values[1] - values[0]
    values = values[0] + x * along_x
    along_y = values[1] - values[0]
    values = values[0] + y * along_y
    along_z = values[1] - values[0]
    along_x = along_x[0] + y * (along_x[1] - along_x[0])
    gradients = np.array(
        [along_x[0] + z * (along_x[1] - along_x[0]), along_y[0] + z * (along_y[1] - along_y[0]), along_z]
    )
    return values[0] + z * along_z, (gradients * (within == points.T)).T
