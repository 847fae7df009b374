"""Segmentation nodes as files for `anatsim shape correspond`."""

from pathlib import Path
from typing import Any

from vtkmodules.vtkCommonMath import vtkMatrix4x4

from anatsim.errors import InputError
from anatsim.progress import Gradual
from anatsim.scene import reslicing

SEGMENTATION_CLASSES = ("vtkMRMLSegmentationNode",)
LABEL_MAP, SURFACE = "Binary labelmap", "Closed surface"
_GRID = "Reference image geometry"


def placed_copy(node: Any, scratch: Any) -> Gradual[Any]:
    """A copy of a node in a `scratch` scene, with its segments where its parent transforms put them."""
    copy = scratch.AddNode(type(node)())
    copy.CopyContent(node)
    copy.SetName(node.GetName())
    segments = copy.GetSegmentation()
    if node.GetParentTransformNode():
        segments.InvalidateNonSourceRepresentations()  # or each would be made again
        if reslicing.is_warped(node) and segments.GetSourceRepresentationName() == LABEL_MAP:
            yield from _warp(segments, node)
        else:
            copy.ApplyTransform(reslicing.to_world(node))
    return copy


def has_only_surfaces(node: Any) -> bool:
    """Whether `write_segmentation` must first fill the node's surfaces with voxels, which can take seconds."""
    segments = node.GetSegmentation()
    is_surface = segments.GetSourceRepresentationName() == SURFACE
    return is_surface and segments.ContainsRepresentation(SURFACE) and not segments.ContainsRepresentation(LABEL_MAP)


def write_segmentation(copy: Any, path: Path) -> None:
    """Turn a `placed_copy` into a label map, and write it as a .seg.nrrd file."""
    segments = copy.GetSegmentation()
    copy.CreateBinaryLabelmapRepresentation()
    if segments.GetSourceRepresentationName() == SURFACE:  # it has no field of view, whose edge could have cut it
        grid = segments.DetermineCommonLabelmapGeometry(segments.EXTENT_UNION_OF_EFFECTIVE_SEGMENTS_PADDED, None)
        segments.SetConversionParameter(_GRID, grid)
    copy.SetSourceRepresentationToBinaryLabelmap()
    storage = copy.GetScene().AddNode(copy.CreateDefaultStorageNode())
    storage.UnRegister(None)  # it was made with a reference that is the caller's to give up
    storage.SetFileName(str(path))
    if not storage.WriteData(copy):
        raise InputError(f"{copy.GetName()}: cannot be saved as a label map. Check it in the Segmentations module.")


def _warp(segments: Any, node: Any) -> Gradual[None]:
    """Each layer keeps its grid. The field of view moves too, since a segment that reaches its edge counts as cut."""
    from slicer import vtkOrientedImageData, vtkSegmentationConverter

    def transform_of(image: Any) -> Any:
        image.GetImageToWorldMatrix(to_ras := vtkMatrix4x4())
        return reslicing.among_voxels(node, to_ras)

    field = vtkOrientedImageData()
    if vtkSegmentationConverter.DeserializeImageGeometry(segments.GetConversionParameter(_GRID), field, False):
        field.SetExtent(reslicing.moved_extent(field.GetExtent(), transform_of(field)))
        segments.SetConversionParameter(_GRID, vtkSegmentationConverter.SerializeImageGeometry(field))
    layers = filter(None, map(segments.GetLayerDataObject, range(segments.GetNumberOfLayers())))
    for layer, transform in [(layer, transform_of(layer)) for layer in layers if not layer.IsEmpty()]:
        moved = yield from reslicing.reslice(layer, transform, smooth=False)
        layer.SetExtent(moved.GetExtent())
        layer.GetPointData().SetScalars(moved.GetPointData().GetScalars())
