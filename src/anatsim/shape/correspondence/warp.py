"""Method `warp`: a composition of small diffeomorphic warps of the distance maps (diffeomorphic demons).

Each step is the exponential of a smooth velocity field of at most half a voxel. Lengths are in working voxels.
"""

import numpy as np
import SimpleITK as sitk

from anatsim.shape.correspondence.distance import interpolate, to_image
from anatsim.shape.correspondence.template import Shape

LEVELS = ((4, 100, 2.0), (2, 100, 2.0), (1, 20, 1.5))
"""How much each level's grid is shrunk, its number of steps, and the Gaussian width of a step in its own voxels."""
FIELD_SMOOTHING = 0.5
REACH = 3.0
"""Distances level off beyond this, so that the surface drives the warp."""


def fit(reference: Shape, target: Shape) -> np.ndarray:
    """The reference's points (n, 3) on the target."""
    field = sitk.Image(reference.distance.shape, sitk.sitkVectorFloat64)
    for shrink, steps, width in LEVELS:
        fixed, moving = (
            sitk.BinShrink(to_image(np.tanh(shape.distance / (REACH * shrink))), [shrink] * 3)
            for shape in (reference, target)
        )
        demons = sitk.DiffeomorphicDemonsRegistrationFilter()
        demons.SetNumberOfIterations(steps)
        demons.SetMaximumRMSError(0.0)
        demons.SetSmoothUpdateField(True)
        demons.SetUpdateFieldStandardDeviations(width)
        demons.SetStandardDeviations(FIELD_SMOOTHING)
        field = demons.Execute(fixed, moving, sitk.Resample(field, fixed, useNearestNeighborExtrapolator=True))
    points = reference.surface.points
    return points + np.column_stack([interpolate(axis, points)[0] for axis in sitk.GetArrayFromImage(field).T])
