"""Volume nodes to and from `Volume`, and to files that the worker can read."""

import hashlib
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform

from anatsim.errors import InputError
from anatsim.geometry import FLIP_RAS_LPS, flip_ras_lps
from anatsim.io import Volume, write_file
from anatsim.output import replacing
from anatsim.scene.owned import Owned

_SAMPLES = 3000
_GREY_SLICES = 16
_MIN_CORRELATION = 0.99


def vtk_matrix(matrix: np.ndarray) -> vtkMatrix4x4:
    result = vtkMatrix4x4()
    result.DeepCopy(np.ravel(matrix).tolist())
    return result


def volume_node(nodes: Owned, role: str, name: str, volume: Volume) -> Any:
    """Fill the scalar volume node of a role."""
    array, affine = volume.array, FLIP_RAS_LPS @ volume.affine
    if np.linalg.det(affine) < 0:  # Slicer expects right-handed axes
        affine[:, 3] = affine @ (0, 0, len(array) - 1, 1)
        affine[:, 2] *= -1
        array = array[::-1]
    image = vtkImageData()
    image.SetDimensions(*array.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(array.ravel(), deep=True))
    node = nodes.node(role, "vtkMRMLScalarVolumeNode", name)
    node.SetIJKToRASMatrix(vtk_matrix(affine))
    node.CreateDefaultDisplayNodes()
    # Slicer would find much the same grey levels, but from every voxel.
    some = array[:: 1 + len(array) // _GREY_SLICES, ::2, ::2]
    low, high = np.percentile(np.nan_to_num(some), [0.1, 99.9])
    node.GetDisplayNode().SetAutoWindowLevel(False)
    node.GetDisplayNode().SetWindowLevelMinMax(*((low, high) if low < high else (array.min(), array.max())))
    node.SetAndObserveImageData(image)
    return node


def volume_of(node: Any) -> Volume:
    """A node's voxels, where its parent transforms put them. Only a non-linear one resamples."""
    stored = _stored(node)
    parent = node.GetParentTransformNode()
    if parent is None:
        return stored
    if parent.IsTransformToWorldLinear():
        matrix = vtkMatrix4x4()
        parent.GetMatrixTransformToWorld(matrix)
        return Volume(stored.array, FLIP_RAS_LPS @ np.reshape(matrix.GetData(), (4, 4)) @ FLIP_RAS_LPS @ stored.affine)
    image, matrix = vtkImageData(), vtkMatrix4x4()
    if not node.GetTransformedImageData(node, _to_world(node), image, matrix):
        raise InputError(f"{node.GetName()}: cannot be resampled. Harden its transform first.")
    return _volume(image, matrix)


def samples_of(node: Any) -> np.ndarray:
    """(n, 4) some of a node's voxels: the LPS position at which each is displayed, and its value."""
    shown, to_world = _stored(node), _to_world(node)
    indices = np.random.default_rng(0).integers(shown.array.shape, size=(_SAMPLES, 3))
    points = np.column_stack([indices[:, ::-1], np.ones(_SAMPLES)]) @ (FLIP_RAS_LPS @ shown.affine).T
    displayed = np.array([to_world.TransformDoublePoint(point) for point in points[:, :3].tolist()])
    return np.column_stack([flip_ras_lps(displayed), shown.array[tuple(indices.T)]])


def are_from(samples: np.ndarray, volume: Volume) -> bool:
    """Whether a volume has the values of `samples_of` a node in the same places. Grey scales may differ."""
    from scipy import ndimage

    places = np.linalg.solve(volume.affine, np.column_stack([samples[:, :3], np.ones(len(samples))]).T)[2::-1]
    inside = ((places > -1) & (np.array(volume.array.shape) > places.T).T).all(axis=0)
    expected = ndimage.map_coordinates(volume.array, places, float, order=1, mode="nearest")
    found = np.maximum(samples[:, 3], expected.min())  # a CT's padding is air to us
    if inside.mean() < 0.99 or not found.std() or not expected.std():
        return False
    return bool(np.corrcoef(found, expected)[0, 1] > _MIN_CORRELATION)


def content_name(volume: Volume) -> str:
    """A name for the voxels and their place, which saving and loading the volume does not change."""
    digest = hashlib.sha256(f"{volume.array.shape} {volume.array.dtype}".encode())
    digest.update(np.ascontiguousarray(volume.array).data)
    digest.update(np.rint(volume.affine * 997).astype(np.int64).data)  # a prime, so that round numbers are no ties
    return digest.hexdigest()[:20]


def save_volume(volume: Volume, name: str, folder: Path, taken: Collection[str] = ()) -> Path:
    """A file in `folder` that holds the volume. One that does already is used again, unless its path is `taken`."""
    home = folder / content_name(volume)
    existing = sorted(home.glob("[!.]*.nrrd"))
    if free := [file for file in existing if str(file) not in taken]:
        return free[0]
    stem = re.sub(r"[^\w-]+", "_", name, flags=re.ASCII).strip("_")[:60] or "volume"
    file = home / f"{stem}.nrrd"
    while file.exists():
        file = file.with_stem(f"{file.stem}_copy")
    with replacing(file, lambda _: False) as scratch:
        write_file(scratch, volume)
    return file


def _stored(node: Any) -> Volume:
    image = node.GetImageData()
    if image is None or image.GetPointData().GetScalars() is None or image.GetNumberOfScalarComponents() != 1:
        raise InputError(f"{node.GetName()}: holds no grey voxels. Choose a scalar volume.")
    matrix = vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    return _volume(image, matrix)


def _volume(image: vtkImageData, to_ras: vtkMatrix4x4) -> Volume:
    array = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])
    return Volume(array, FLIP_RAS_LPS @ np.reshape(to_ras.GetData(), (4, 4)))


def _to_world(node: Any) -> vtkGeneralTransform:
    transform = vtkGeneralTransform()
    if parent := node.GetParentTransformNode():
        parent.GetTransformToWorld(transform)
    return transform
