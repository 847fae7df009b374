"""Volume nodes to and from `Volume`, and to files that the worker can read."""

import hashlib
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import get_vtk_array_type, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from anatsim.errors import InputError
from anatsim.geometry import FLIP_RAS_LPS, flip_ras_lps
from anatsim.io import Volume, write_file
from anatsim.output import replacing
from anatsim.progress import Gradual
from anatsim.scene import reslicing
from anatsim.scene.owned import Owned

_SAMPLES = 3000
_GREY_SLICES = 16
_MIN_CORRELATION = 0.99


def vtk_matrix(matrix: np.ndarray) -> vtkMatrix4x4:
    result = vtkMatrix4x4()
    result.DeepCopy(np.ravel(matrix).tolist())
    return result


class Voxels:
    """A volume on its way to a node. Only `fill` takes time, and it may run in a thread."""

    def __init__(self, volume: Volume) -> None:
        self._array, self.affine = volume.array, FLIP_RAS_LPS @ volume.affine
        if np.linalg.det(self.affine) < 0:  # Slicer expects right-handed axes
            self.affine[:, 3] = self.affine @ (0, 0, len(self._array) - 1, 1)
            self.affine[:, 2] *= -1
            self._array = self._array[::-1]
        self.image = vtkImageData()
        self.image.SetDimensions(*self._array.shape[::-1])
        self.image.AllocateScalars(get_vtk_array_type(self._array.dtype), 1)
        self._target = vtk_to_numpy(self.image.GetPointData().GetScalars()).reshape(self._array.shape)

    def fill(self) -> "Voxels":
        array = self._target[:] = self._array
        # Slicer would find much the same grey levels, but from every voxel.
        some = array[:: 1 + len(array) // _GREY_SLICES, ::2, ::2]
        low, high = np.percentile(np.nan_to_num(some), [0.1, 99.9])
        self.grey_range = (low, high) if low < high else (array.min(), array.max())
        return self


def volume_node(nodes: Owned, role: str, name: str, volume: Volume | Voxels) -> Any:
    """Fill the scalar volume node of a role."""
    voxels = volume if isinstance(volume, Voxels) else Voxels(volume).fill()
    node = nodes.node(role, "vtkMRMLScalarVolumeNode", name)
    node.SetIJKToRASMatrix(vtk_matrix(voxels.affine))
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetAutoWindowLevel(False)
    node.GetDisplayNode().SetWindowLevelMinMax(*voxels.grey_range)
    node.SetAndObserveImageData(voxels.image)
    return node


def volume_of(node: Any) -> Gradual[Volume]:
    """A copy of a node's voxels, where its parent transforms put them. Only a non-linear one resamples."""
    stored, matrix = _stored(node), vtkMatrix4x4()
    if reslicing.is_warped(node):
        node.GetIJKToRASMatrix(matrix)
        (image := vtkImageData()).DeepCopy(node.GetImageData())
        smooth = not node.IsA("vtkMRMLLabelMapVolumeNode")
        background = node.GetImageBackgroundScalarComponentAsDouble(0)
        moved = yield from reslicing.reslice(image, reslicing.among_voxels(node, matrix), smooth, background)
        result = _volume(moved, matrix)
        result.affine[:, 3] = result.affine @ (*moved.GetExtent()[::2], 1)
        return result
    if parent := node.GetParentTransformNode():
        parent.GetMatrixTransformToWorld(matrix)
    to_world = FLIP_RAS_LPS @ np.reshape(matrix.GetData(), (4, 4)) @ FLIP_RAS_LPS
    return Volume(stored.array.copy(), to_world @ stored.affine)


def samples_of(node: Any) -> np.ndarray:
    """(n, 4) some of a node's voxels: the LPS position at which each is displayed, and its value."""
    shown, to_world = _stored(node), reslicing.to_world(node)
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
