"""Sample Data: synthetic organs, as meshes in correspondence and as segmentations."""

from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from anatsim.geometry import flip_ras_lps
from anatsim.host.jobs import Steps
from anatsim.host.process import Stage
from anatsim.scene.owned import Owned
from anatsim.shape.formats import polydata
from anatsim.shape.synthetic import synthetic_populations

_OWNER = "ShapeSimilaritySample"


def addShapes(subjects: int) -> Steps[list[int]]:
    """A folder of hidden model nodes for each of three imitated methods."""
    folders = []
    for population in synthetic_populations(subjects):
        folders.append(folder := _folder(population.name))
        for done, (name, points) in enumerate(zip(population.names, population.points, strict=True)):
            yield Stage(_("Making {name}").format(name=population.name), done, subjects)
            node = _node(folder, f"{population.name}/{name}", "vtkMRMLModelNode", name)
            node.SetAndObservePolyData(polydata(flip_ras_lps(points), population.triangles))
    return folders


def addSegmentations(subjects: int) -> Steps[int]:
    """A folder of segmentation nodes, each with one segment."""
    population = synthetic_populations(subjects)[0]
    folder = _folder(title := "synthetic-segmentations")
    for done, (name, points) in enumerate(zip(population.names, population.points, strict=True)):
        yield Stage(_("Making synthetic segmentations"), done, subjects)
        node = _node(folder, f"{title}/{name}", "vtkMRMLSegmentationNode", name)
        segments = node.GetSegmentation()
        segments.RemoveAllSegments()
        node.SetSourceRepresentationToClosedSurface()
        node.AddSegmentFromClosedSurfaceRepresentation(polydata(flip_ras_lps(points), population.triangles), "organ")
        grid = slicer.util.vtkMatrixFromArray(np.array([[1, 0, 0, -64], [0, 1, 0, -64], [0, 0, 1, -64], [0, 0, 0, 1]]))
        geometry = slicer.vtkSegmentationConverter.SerializeImageGeometry(grid, [0, 127] * 3)
        segments.SetConversionParameter("Reference image geometry", geometry)
        node.CreateBinaryLabelmapRepresentation()
        node.SetSourceRepresentationToBinaryLabelmap()
    return folder


def _folder(name: str) -> int:
    """That of an earlier call, if it is still there; and so are its nodes."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    folder = hierarchy.GetItemByUID(_OWNER, name) or hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), name)
    hierarchy.SetItemUID(folder, _OWNER, name)
    hierarchy.SetItemExpanded(folder, False)
    return folder


def _node(folder: int, role: str, className: str, name: str) -> Any:
    node = Owned(slicer.mrmlScene, _OWNER).node(role, className, name)
    slicer.mrmlScene.GetSubjectHierarchyNode().CreateItem(folder, node)
    node.CreateDefaultDisplayNodes()
    node.SetDisplayVisibility(False)
    return node
