"""Model and markups nodes, in folders or sequences, as the shapes of a population."""

import re
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints

from anatsim.errors import InputError
from anatsim.geometry import flip_ras_lps
from anatsim.shape import Shape
from anatsim.shape.formats import shape_of

KEY_PREFIX = "scene:"
SHAPE_CLASSES = ("vtkMRMLModelNode", "vtkMRMLMarkupsNode")
_KEY = "AnatomicalSimilarity.Key"

Group = Any
"""A subject hierarchy item's ID, which stands for the nodes directly in it, or a sequence node."""


@dataclass(frozen=True)
class Member:
    """A shape's node, and the transform nodes that take it to the world, innermost first."""

    name: str
    node: Any
    transforms: Sequence[Any]


def children(scene: Any, folder: int, classes: Sequence[str] = SHAPE_CLASSES) -> list[Any]:
    """The nodes of some classes that lie directly in a folder."""
    hierarchy, items = scene.GetSubjectHierarchyNode(), list[int]()
    hierarchy.GetItemChildren(folder, items)
    nodes = map(hierarchy.GetItemDataNode, items)
    return [node for node in nodes if node and any(map(node.IsA, classes)) and not node.GetHideFromEditors()]


def folders(scene: Any, classes: Sequence[str] = SHAPE_CLASSES) -> list[int]:
    """The folders that hold two or more nodes of some classes."""
    hierarchy, items = scene.GetSubjectHierarchyNode(), list[int]()
    hierarchy.GetItemChildren(hierarchy.GetSceneItemID(), items, True)
    return [item for item in items if len(children(scene, item, classes)) > 1]


def groups(scene: Any) -> list[Group]:
    """Every folder and sequence of two or more shapes."""
    sequences = [node for node in scene.GetNodes() if node.IsA("vtkMRMLSequenceNode")]
    return [*folders(scene), *(node for node in sequences if len(nodes_of(scene, node)) > 1)]


def nodes_of(scene: Any, group: Group) -> list[Any]:
    """A group's model and markups nodes."""
    if isinstance(group, int):
        return children(scene, group)
    nodes = map(group.GetNthDataNode, range(group.GetNumberOfDataNodes()))
    return [node for node in nodes if any(map(node.IsA, SHAPE_CLASSES))]


def name_of(scene: Any, group: Group) -> str:
    return scene.GetSubjectHierarchyNode().GetItemName(group) if isinstance(group, int) else group.GetName()


def key_of(scene: Any, group: Group) -> str:
    """A text by which `find` knows the group again, also when it has been renamed, or saved and loaded."""
    hierarchy, new = scene.GetSubjectHierarchyNode(), f"{KEY_PREFIX}{uuid.uuid4()}"
    if isinstance(group, int):
        if not hierarchy.GetItemUID(group, _KEY):
            hierarchy.SetItemUID(group, _KEY, new)
        return hierarchy.GetItemUID(group, _KEY)
    if not group.GetAttribute(_KEY) or find(scene, group.GetAttribute(_KEY)) is not group:  # a copy has the same key
        group.SetAttribute(_KEY, new)
    return group.GetAttribute(_KEY)


def find(scene: Any, key: str) -> Group | None:
    """The group of a key, or None if it has been deleted."""
    item = scene.GetSubjectHierarchyNode().GetItemByUID(_KEY, key)
    return item or next((node for node in scene.GetNodes() if node.GetAttribute(_KEY) == key), None)


def members(scene: Any, group: Group) -> list[Member]:
    """A group's shapes. Those of a sequence are placed as its proxy node shows them."""
    nodes = nodes_of(scene, group)
    if not isinstance(group, int):
        return _frames(scene, group, nodes)
    return [Member(name, node, parents(node)) for name, node in zip(subject_names(scene, nodes), nodes, strict=True)]


def subject_names(scene: Any, nodes: Sequence[Any]) -> list[str]:
    """The nodes' names, less the "_1" that Slicer adds to a name in use, so that namesakes in two folders pair up."""
    names = [node.GetName() for node in nodes]
    others = {node.GetName() for node in scene.GetNodes()} - set(names)
    plain = [base if (base := re.sub(r"_\d+$", "", name)) in others else name for name in names]
    return plain if len(set(plain)) == len(plain) else names


def parents(node: Any) -> list[Any]:
    """The transform nodes above a node, innermost first."""
    parent = node.GetParentTransformNode()
    return [parent, *parents(parent)] if parent else []


def read_member(member: Member) -> Shape:
    """A shape as it is displayed, in LPS. A control point that is not placed is NaN."""
    shape = _landmarks(member) if member.node.IsA("vtkMRMLMarkupsNode") else _mesh(member)
    points = vtkPoints()
    points.SetData(numpy_to_vtk(np.nan_to_num(shape.points), deep=True))
    for transform in member.transforms:
        moved = vtkPoints()
        moved.SetDataTypeToDouble()
        transform.GetTransformToParent().TransformPoints(points, moved)
        points = moved
    placed = np.where(np.isnan(shape.points), np.nan, flip_ras_lps(vtk_to_numpy(points.GetData())))
    return replace(shape, points=placed, name=member.name, origin=member.name, from_stl=_is_from_stl(member.node))


def check_kinds(name: str, members: Sequence[Member]) -> None:
    """Refuse a group that can be no population: an empty one, or one of both models and markups."""
    if not members:
        raise InputError(f"{name}: holds no model or markups nodes. Drag them into it in the Data module.")
    if len({member.node.IsA("vtkMRMLModelNode") for member in members}) > 1:
        raise InputError(f"{name}: holds both models and markups. Keep one kind in a folder.")


def file_stems(names: Sequence[str]) -> Iterator[str]:
    """The names, changed only as far as it takes to make them different files' names on any system."""
    taken: set[str] = set()
    for name in names:
        stem = base = re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", name).strip(". ")[:60] or "unnamed"
        number = 1
        while stem.casefold() in taken:
            number += 1
            stem = f"{base} ({number})"
        taken.add(stem.casefold())
        yield stem


def _frames(scene: Any, sequence: Any, nodes: list[Any]) -> list[Member]:
    browsers = [node for node in scene.GetNodes() if node.IsA("vtkMRMLSequenceBrowserNode")]
    browser = next((browser for browser in browsers if browser.GetProxyNode(sequence)), None)
    chain = parents(browser.GetProxyNode(sequence)) if browser else []
    moving = [browser and browser.GetSequenceNode(transform) for transform in chain]
    names = subject_names(scene, nodes)
    named = len(set(names)) == len(names)
    frames = []
    for number, node in enumerate(nodes):
        value = sequence.GetNthIndexValue(number)
        transforms = [
            (steps and steps.GetDataNodeAtValue(value, False)) or transform
            for transform, steps in zip(chain, moving, strict=True)
        ]
        frames.append(Member(names[number] if named else value, node, transforms))
    return frames


def _mesh(member: Member) -> Shape:
    mesh = member.node.GetMesh()
    if mesh is None or not mesh.GetNumberOfPoints():
        raise InputError(f"{member.name}: the model is empty. Remove it from its folder.")
    return shape_of(mesh)


def _landmarks(member: Member) -> Shape:
    node, numbers = member.node, range(member.node.GetNumberOfControlPoints())
    points = np.reshape([tuple(node.GetNthControlPointPositionVector(i)) for i in numbers], (-1, 3))
    points[[i for i in numbers if node.GetNthControlPointPositionStatus(i) != node.PositionDefined]] = np.nan
    return Shape(points, labels=tuple(map(node.GetNthControlPointLabel, numbers)))


def _is_from_stl(node: Any) -> bool:
    storage = node.GetStorageNode()
    return bool(storage) and (storage.GetFileName() or "").lower().endswith(".stl")
