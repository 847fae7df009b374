"""Moving voxels through a node's non-linear transforms, a slice at a time, so that the window stays alive.

Slicer does it in one call, and for a segmentation with oblique axes it also cuts off corners of the result.
"""

from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform
from vtkmodules.vtkImagingCore import vtkImageReslice

from anatsim.progress import Gradual

_SAMPLES = 17
"""Along each axis, to find how far a warp bulges out."""


def to_world(node: Any) -> vtkGeneralTransform:
    """What a node's parent transforms do together."""
    transform = vtkGeneralTransform()
    if parent := node.GetParentTransformNode():
        parent.GetTransformToWorld(transform)
    return transform


def is_warped(node: Any) -> bool:
    parent = node.GetParentTransformNode()
    return bool(parent) and not parent.IsTransformToWorldLinear()


def among_voxels(node: Any, to_ras: vtkMatrix4x4) -> vtkGeneralTransform:
    """A copy of `to_world`, from and to the indices of a grid. The user's later changes do not reach it."""
    warp, from_ras, result = vtkGeneralTransform(), vtkMatrix4x4(), vtkGeneralTransform()
    node.GetParentTransformNode().DeepCopyTransform(warp, to_world(node))
    vtkMatrix4x4.Invert(to_ras, from_ras)
    result.PostMultiply()
    for step in (to_ras, warp, from_ras):
        result.Concatenate(step)
    return result


def moved_extent(extent: tuple[int, ...], transform: vtkGeneralTransform) -> list[int]:
    """The extent that holds all of another, once that is transformed."""
    axes = [np.linspace(low - 0.5, high + 0.5, _SAMPLES) for low, high in np.reshape(extent, (3, 2))]
    points, moved = vtkPoints(), vtkPoints()
    points.SetData(numpy_to_vtk(np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3), deep=True))
    transform.TransformPoints(points, moved)
    low, high = np.reshape(moved.GetBounds(), (3, 2)).T
    return np.column_stack([np.floor(low), np.ceil(high)]).astype(int).ravel().tolist()


def reslice(image: Any, transform: vtkGeneralTransform, smooth: bool, background: float = 0) -> Gradual[vtkImageData]:
    """An image's voxels where a transform of their indices puts them. The grid stays, with a new extent."""
    voxels, result, resampler = vtkImageData(), vtkImageData(), vtkImageReslice()
    voxels.SetExtent(image.GetExtent())
    voxels.GetPointData().SetScalars(image.GetPointData().GetScalars())
    result.SetExtent(extent := moved_extent(image.GetExtent(), transform))
    result.AllocateScalars(image.GetScalarType(), 1)
    resampler.SetInputData(voxels)
    resampler.SetResliceTransform(transform.GetInverse())
    resampler.SetOutputOrigin(0, 0, 0)
    resampler.SetOutputSpacing(1, 1, 1)
    resampler.SetBackgroundLevel(background)
    if smooth:
        resampler.SetInterpolationModeToLinear()
    slices = vtk_to_numpy(result.GetPointData().GetScalars()).reshape(result.GetDimensions()[2], -1)
    for done, plane in enumerate(slices):
        yield done, len(slices)
        resampler.SetOutputExtent([*extent[:4], extent[4] + done, extent[4] + done])
        resampler.Update()
        plane[:] = vtk_to_numpy(resampler.GetOutput().GetPointData().GetScalars())
    return result
