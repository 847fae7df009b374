"""From what the user chose to what the worker reads, and where its library goes."""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from anatsim.errors import InputError
from anatsim.host.jobs import Steps, gradually, in_thread
from anatsim.host.packages import data_folder, helper
from anatsim.host.process import Stage
from anatsim.io import SUFFIXES
from anatsim.scene import volumes
from FeatureManifoldLib import dicom

_SOURCE = "AnatomicalSimilarity.Source"
"""A node's attribute: its content's name, and the files that stood for it, so that it is never added twice."""


def isPath(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def defaultLibrary(sources: Sequence[Any], partial: bool, spacing: float | None) -> Path:
    """Each database or set of folders has a library of its own; so have the chosen series and the loaded volumes."""
    paths = sorted(Path(source).expanduser().resolve() for source in sources if isPath(source))
    name = "loaded"
    if paths:
        first = paths[0].parent if paths[0].suffix == ".sql" else paths[0]
        digest = hashlib.sha256(b"\0".join(map(os.fsencode, paths))).hexdigest()[:8]
        name = f"{re.sub(r'[^A-Za-z0-9]+', '-', first.name)[:40]}{'-chosen' * partial}-{digest}"
    if spacing and spacing != 1:
        name += f"-{spacing:g}mm"
    return data_folder() / "libraries" / f"{name}.anatsim"


def checkedLibrary(library: Any) -> Path:
    path = Path(library).expanduser().resolve()
    database = dicom.openDatabase()
    if database and path.is_relative_to(Path(database.databaseDirectory).resolve()):
        message = _("{path}: is in the DICOM database's folder, which Slicer may clear. Choose another place.")
        raise InputError(message.format(path=path))
    return path


def besideLibrary(library: Any, what: str) -> Path:
    """The folder of a library's "volumes", "report" or "evaluation"."""
    return Path(library).with_name(f"{Path(library).stem}-{what}")


def filesFor(sources: Sequence[Any], library: Path) -> Steps[list[str]]:
    """Paths as they are; and for each volume node, the files that it came from, or else a copy beside the library."""
    files = [str(Path(source).expanduser().absolute()) for source in sources if isPath(source)]
    nodes = [source for source in sources if not isPath(source)]
    taken: set[str] = set()
    series = yield from _unchangedSeries(nodes)
    for done, node in enumerate(nodes):
        stage = _("Saving loaded volume {number} of {count}").format(number=done + 1, count=len(nodes))
        volume = yield from gradually(stage, volumes.volume_of(node))
        content = yield from in_thread(stage, volumes.content_name, volume)
        its = _addedAs(node, content) or _unchangedFile(node) or series.get(node.GetID())
        if not its or taken.intersection(its):
            folder = besideLibrary(library, "volumes")
            its = [str((yield from in_thread(stage, volumes.save_volume, volume, node.GetName(), folder, taken)))]
        node.SetAttribute(_SOURCE, json.dumps([content, its]).encode().hex())
        taken.update(its)
        files += its
    return files


def queryFile(node: Any, scratch: str) -> Steps[Path]:
    """A file that stands for a volume node where it is displayed: one of its series, or a copy in `scratch`."""
    if node is None:
        raise InputError(_("Choose a loaded volume to search for."))
    series = yield from _unchangedSeries([node])
    files = [Path(file) for file in series.get(node.GetID(), ())]
    if len({file.parent for file in files}) == 1:
        return files[0]
    stage = _("Saving the volume")
    volume = yield from gradually(stage, volumes.volume_of(node))
    return (yield from in_thread(stage, volumes.save_volume, volume, node.GetName(), Path(scratch)))


def _addedAs(node: Any, content: str) -> list[str]:
    before, files = json.loads(bytes.fromhex(node.GetAttribute(_SOURCE) or "") or "[null, []]")
    return files if before == content and all(map(os.path.isfile, files)) else []


def _unchangedFile(node: Any) -> list[str]:
    storage = node.GetStorageNode()
    file = (storage and storage.GetFileName()) or ""
    intact = not node.GetModifiedSinceRead() and node.GetParentTransformNode() is None
    temporary = any(Path(file).is_relative_to(place) for place in (slicer.app.temporaryPath, slicer.app.cachePath))
    return [file] if intact and not temporary and file.lower().endswith(SUFFIXES) and os.path.isfile(file) else []


def _unchangedSeries(nodes: Sequence[Any]) -> Steps[dict[str, list[str]]]:
    """By node ID, the files of those that are still their series. Slicer does not track that, so they are compared."""
    loaded = {}
    for done, node in enumerate(nodes):
        yield Stage(_("Looking at the loaded volumes"), done, len(nodes))
        if files := dicom.filesOf(node):
            samples, (columns, rows, _slices) = volumes.samples_of(node), node.GetImageData().GetDimensions()
            loaded[node.GetID()] = {"files": files, "rows": rows, "columns": columns, "samples": samples.tolist()}
    if not loaded:
        return {}
    with tempfile.TemporaryDirectory() as scratch:
        (request := Path(scratch, "loaded.json")).write_text(json.dumps(list(loaded.values())))
        answers = json.loads((yield helper("FeatureManifoldLib.series", request)))
    return {key: loaded[key]["files"] for key, unchanged in zip(loaded, answers, strict=True) if unchanged}
