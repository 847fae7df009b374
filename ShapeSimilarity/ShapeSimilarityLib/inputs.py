"""From what the user chose to files for the worker, and the folders that the worker writes to."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from anatsim.errors import InputError
from anatsim.host.jobs import Steps, gradually, in_thread
from anatsim.host.packages import helper
from anatsim.host.process import Stage
from anatsim.scene import segmentations, shapes
from anatsim.shape import Population, assemble, save_population
from anatsim.shape.formats import write_mesh
from ShapeSimilarityLib import filling

_KEPT_RUNS = 20


def absolute(path: str | Path) -> str:
    return os.path.abspath(os.path.expanduser(path))


def entryOf(source: Any) -> str:
    """How the list holds a path, a subject hierarchy folder's item ID or a sequence node."""
    if isinstance(source, str | Path):
        return str(source) if isInScene(str(source)) else absolute(source)
    isFolder = isinstance(source, int) and source in shapes.folders(slicer.mrmlScene)
    if not isFolder and not isinstance(source, slicer.vtkMRMLSequenceNode):
        raise InputError(_("A model is a path, a sequence node, or the item ID of a folder of two or more shapes."))
    return shapes.key_of(slicer.mrmlScene, source)


def isInScene(entry: str) -> bool:
    return entry.startswith(shapes.KEY_PREFIX)


def groupOf(entry: str) -> Any:
    return shapes.find(slicer.mrmlScene, entry) if isInScene(entry) else None


def describe(entry: str) -> tuple[str, str]:
    """An entry's name, and where it is."""
    if not isInScene(entry):
        return Path(entry).name, str(Path(entry).parent)
    if (group := groupOf(entry)) is None:
        return _("Deleted"), _("no longer in the scene")
    return describeGroup(group)


def describeGroup(group: Any) -> tuple[str, str]:
    count = len(shapes.nodes_of(slicer.mrmlScene, group))
    return shapes.name_of(slicer.mrmlScene, group), _("{count} shapes in the scene").format(count=count)


def loadedNodes(entries: Sequence[str]) -> list[Any]:
    """The nodes that show those entries which are in the scene."""
    nodes = []
    for group in filter(None, map(groupOf, entries)):
        if isinstance(group, int):
            nodes += shapes.children(slicer.mrmlScene, group)
        elif browser := slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(group):
            nodes += filter(None, [browser.GetProxyNode(group)])
    return nodes


def modelFiles(entries: Sequence[str], scratch: str) -> Steps[tuple[list[str], list[str]]]:
    """A path for each entry, and warnings. Those in the scene are saved in `scratch`."""
    paths: list[str] = []
    warnings: list[str] = []
    names = {entry: describe(entry)[0] for entry in sorted(entries, key=isInScene)}  # files keep their names
    stems = dict(zip(names, shapes.file_stems(list(names.values())), strict=True))
    for entry in entries:
        if not isInScene(entry):
            paths.append(entry)
            continue
        if (group := groupOf(entry)) is None:
            raise InputError(_("A listed folder or sequence is no longer in the scene. Remove it from the list."))
        population = yield from _read(stems[entry], shapes.members(slicer.mrmlScene, group))
        paths.append((yield from _save(population, scratch)))
        warnings += population.notes
    return paths, warnings


def shapeFile(source: Any, scratch: str) -> Steps[str]:
    """A path for a model, markups or segmentation node, or for anything that the list takes."""
    stem = next(shapes.file_stems([source.GetName()])) if isinstance(source, slicer.vtkMRMLNode) else ""
    if isinstance(source, slicer.vtkMRMLSegmentationNode):
        yield from saveSegmentation(source, path := Path(scratch, f"{stem}.seg.nrrd"))
        return str(path)
    if isinstance(source, slicer.vtkMRMLModelNode | slicer.vtkMRMLMarkupsNode):
        member = shapes.Member(source.GetName(), source, shapes.parents(source))
        population = yield from _read("shape", [member])
        if not len(population.triangles):
            return (yield from _save(population, scratch))
        path = Path(scratch, f"{stem}.vtk")  # as a mesh, it can be fitted
        write_mesh(path, population.points[0], population.triangles)
        return str(path)
    paths, _warnings = yield from modelFiles([entryOf(source)], scratch)
    return paths[0]


def saveSegmentation(node: Any, path: Path) -> Steps[None]:
    """Write a node's segments, where its parent transforms put them, as a .seg.nrrd file. The node is not changed."""
    scene, stage = slicer.vtkMRMLScene(), _("Saving {name}").format(name=node.GetName())
    copy = yield from gradually(stage, segmentations.placed_copy(node, scene))
    if not segmentations.has_only_surfaces(copy):
        segmentations.write_segmentation(copy, path)
        return
    with tempfile.TemporaryDirectory() as folder:
        filling.handOver(copy, Path(folder))
        yield Stage(stage)
        yield helper(filling.__name__, Path(folder), path, repeatable=True)


def newRunFolder(inUse: Sequence[str]) -> Path:
    """An empty folder in Slicer's cache. The oldest earlier ones go, unless they are `inUse`."""
    parent = Path(slicer.app.cachePath, "ShapeSimilarity")
    parent.mkdir(parents=True, exist_ok=True)
    for old in sorted(parent.glob("run-*"), key=os.path.getmtime)[:-_KEPT_RUNS]:
        if str(old) not in inUse:
            shutil.rmtree(old, ignore_errors=True)
    return Path(tempfile.mkdtemp(prefix="run-", dir=parent))


def unused(path: Path) -> Path:
    """The path or, if something is there, the same with a number."""
    found, number = path, 1
    while found.exists():
        number += 1
        found = path.with_name(f"{path.name}-{number}")
    return found


def _read(name: str, members: Sequence[shapes.Member]) -> Steps[Population]:
    read = []
    for done, member in enumerate(members):
        yield Stage(_("Reading {name}").format(name=name), done, len(members))
        read.append(shapes.read_member(member))
    shapes.check_kinds(name, members)
    return (yield from in_thread(_("Checking {name}").format(name=name), assemble, name, read))


def _save(population: Population, scratch: str) -> Steps[str]:
    path = Path(scratch, f"{population.name}.npz")
    yield from in_thread(_("Saving {name}").format(name=population.name), save_population, population, path)
    return str(path)
