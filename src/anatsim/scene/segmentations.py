"""Segmentation nodes as files for `anatsim shape correspond`."""

from pathlib import Path
from typing import Any

from vtkmodules.vtkCommonTransforms import vtkGeneralTransform

from anatsim.errors import InputError

SEGMENTATION_CLASSES = ("vtkMRMLSegmentationNode",)


def save_segmentation(node: Any, path: Path) -> None:
    """Write a node's segments, where its parent transforms put them, as a .seg.nrrd file. The node is not changed."""
    scratch = type(node.GetScene())()
    copy = scratch.AddNode(type(node)())
    copy.CopyContent(node)
    if parent := node.GetParentTransformNode():
        to_world = vtkGeneralTransform()
        parent.GetTransformToWorld(to_world)
        copy.ApplyTransform(to_world)
    copy.CreateBinaryLabelmapRepresentation()
    copy.SetSourceRepresentationToBinaryLabelmap()
    storage = scratch.AddNode(node.CreateDefaultStorageNode())
    storage.UnRegister(None)  # it was made with a reference that is the caller's to give up
    storage.SetFileName(str(path))
    if not storage.WriteData(copy):
        raise InputError(f"{node.GetName()}: cannot be saved as a label map. Check it in the Segmentations module.")
