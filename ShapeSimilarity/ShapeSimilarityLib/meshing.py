"""The part of the Logic that makes models from segmentations and raw meshes, and shows how they fit."""

import json
import re
import tempfile
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from anatsim.errors import InputError
from anatsim.host import packages
from anatsim.host.jobs import Steps
from anatsim.host.module import Logic, job
from anatsim.host.process import Stage
from anatsim.results.correspondence import fits_table, worst_meshes
from anatsim.scene import means, shapes
from anatsim.scene.segmentations import SEGMENTATION_CLASSES
from anatsim.scene.tables import table_node
from anatsim.shape.formats import write_mesh
from ShapeSimilarityLib import inputs, views

MODEL_CLASSES = ("vtkMRMLModelNode",)
RESULTS_FOLDER = "Shape Similarity results"
_RESULT = "results/meshes"
_SHOWN = "ShapeSimilarity.Shown"
_SHOWN_AT_FIRST = {"pair": 0, "colouring": "MeanDistance", "scores": [], "subject": None, "plot": "noise", "model": 0}
_SHOWN_AT_FIRST |= {"table": "", "fit": None, "measure": "Miss"}


def measureTitles() -> dict[str, str]:
    """The local measures of a fit, by the names of their point arrays."""
    return {"Miss": _("Miss (mm)"), "Stretch": _("Stretch"), "Crossing": _("Crossing")}


class MeshingLogic(Logic):
    """A base of `ShapeSimilarityLogic`, which keeps the list of models."""

    @job
    def makeModels(
        self,
        labelMaps: Any,
        output: str | Path | None = None,
        method: str = "all",
        labels: Sequence[int | str] = (),
        union: bool = False,
        points: int = 1000,
        mirror: Any = (),
        mirrorLabels: Sequence[int | str] = (),
        samePose: bool = False,
        template: str | Path | None = None,
        landmarks: str | Path | None = None,
        whole: bool = False,
        fresh: bool = False,
        **options: Any,
    ) -> Steps[dict[str, Any]]:
        """Put subjects in correspondence, and list each method's folder. Several methods are compared, with `options`.

        `labelMaps` and `mirror` are paths of label maps or raw meshes, segmentation or model nodes, or subject
        hierarchy folders, alone or in a list. The meshes go in `output`, or in a new folder among the user's data.
        """
        plain, mirrored = flattened(labelMaps), flattened(mirror)
        if not plain:
            raise InputError(_("Choose a folder of label maps or meshes, or load some segmentations."))
        folder = inputs.absolute(output or _unfinishedOrNew(packages.data_folder() / "meshes"))
        with tempfile.TemporaryDirectory() as scratch:
            paths = yield from subjectFiles([own for own in plain if own not in mirrored], Path(scratch, "plain"))
            others = yield from subjectFiles(mirrored, Path(scratch, "mirror"))
            record = yield from self.worker(
                "shape",
                "correspond",
                *(paths or others),
                method=method,
                label=list(labels),
                union=union,
                points=points,
                mirror=others,
                mirrorLabel=list(mirrorLabels),
                samePose=samePose,
                template=template and Path(template),
                landmarks=landmarks and Path(landmarks),
                whole=whole,
                fresh=fresh,
                output=folder,
            )
        copies = re.compile(re.escape(scratch) + r".*?\.(seg\.nrrd|vtk): ")  # which the user never saw
        record["warnings"] = [copies.sub(_("Its node: "), warning) for warning in record["warnings"]]
        source, earlier = [own if isinstance(own, str) else own.GetName() for own in plain], self._recall(_RESULT)
        self._keep(_RESULT, "Shape meshes", record | {"source": source, "folder": folder})
        made = list(record["folders"].values())
        self._replaceModels(list(earlier["folders"].values()) if earlier.get("source") == source else [], made)
        if len(made) > 1 and min(row["subjects"] for row in record["methods"]) > 1:
            yield from self._compare(made, options)
        else:
            self.showFit()
        views.hide(own for own in plain + mirrored if not isinstance(own, str))
        return record

    def fittedMeshes(self) -> list[tuple[str, str]]:
        """The subject and method of each mesh of the latest `makeModels`, those that are worst in one place first."""
        record: Any = self._recall(_RESULT)
        return worst_meshes(record) if "template_subjects" in record else []

    def showFit(self, subject: str | None = None, method: str | None = None, measure: str = "Miss") -> Any:
        """Show a mesh, by default the worst, above the table of fits. `measure` is "Miss", "Stretch" or "Crossing"."""
        found = [own for own in self.fittedMeshes() if subject in (None, own[0]) and method in (None, own[1])]
        if not found or measure not in measureTitles():
            raise InputError(_("There is no such fit or measure. Make models first, and see fittedMeshes()."))
        subject, method = found[0]
        record: Any = self._recall(_RESULT)
        file = Path(record["folders"][method], f"{subject}.vtk")
        if not file.is_file():
            raise InputError(_("{file} is no longer there. Make the models again.").format(file=file))
        views.showTable(table_node(self.nodes, "table", "Fits", fits_table(record)))
        node = means.add_single(self.nodes, file, f"{subject} by {method}", measure, measureTitles()[measure])
        if measure == "Stretch":
            node.GetDisplayNode().SetScalarRange(1, max(2, node.GetDisplayNode().GetScalarRange()[1]))
        elif measure == "Crossing":
            node.GetDisplayNode().SetScalarRange(0, 1)
        self.nodes.gather(RESULTS_FOLDER)
        views.frame([node], *means.viewpoint(node))
        self._remember(subject=None, table="fits", fit=f"{method}/{subject}", measure=measure)
        return node

    def shown(self) -> dict[str, Any]:
        """The latest choices of what the views show: the keys of `_SHOWN_AT_FIRST`."""
        return _SHOWN_AT_FIRST | json.loads(self.getParameterNode().parameterNode.GetAttribute(_SHOWN) or "{}")

    def _remember(self, quiet: bool = False, **choices: Any) -> None:
        node = self.getParameterNode().parameterNode
        node.SetDisableModifiedEvent(quiet)
        node.SetAttribute(_SHOWN, json.dumps(self.shown() | choices))
        node.SetDisableModifiedEvent(False)

    def _replaceModels(self, old: list[str], new: list[str]) -> None:
        raise NotImplementedError

    def _compare(self, entries: list[str], options: dict[str, Any]) -> Steps[dict[str, Any]]:
        raise NotImplementedError


def flattened(sources: Any) -> list[Any]:
    """Paths and nodes, from one or several of those or of folders. A folder's segmentations go before its models."""
    if isinstance(sources, int):
        scene = slicer.mrmlScene
        return shapes.children(scene, sources, SEGMENTATION_CLASSES) or shapes.children(scene, sources, MODEL_CLASSES)
    if isinstance(sources, list | tuple):
        return [each for source in sources for each in flattened(source)]
    if isinstance(sources, str | Path):
        return [inputs.absolute(sources)] if sources else []
    return [sources]


def subjectFiles(sources: Sequence[Any], folder: Path) -> Steps[list[str]]:
    """The paths of `flattened` sources. Segmentation and model nodes are saved in a new `folder`."""
    paths = [source for source in sources if isinstance(source, str)]
    nodes = [source for source in sources if not isinstance(source, str)]
    folder.mkdir()
    names = [re.sub(r"(?i)(\.(seg|nii|gz|nrrd|mha))+$", "", node.GetName()) for node in nodes]
    for done, (node, stem) in enumerate(zip(nodes, shapes.file_stems(names), strict=True)):
        yield Stage(_("Reading the subjects"), done, len(nodes))
        if isinstance(node, slicer.vtkMRMLModelNode):
            shape = shapes.read_member(shapes.Member(node.GetName(), node, shapes.parents(node)))
            write_mesh(path := folder / f"{stem}.vtk", shape.points, shape.triangles)
        else:
            yield from inputs.saveSegmentation(node, path := folder / f"{stem}.seg.nrrd")
        paths.append(str(path))
    return paths


def _unfinishedOrNew(parent: Path) -> Path:
    """The first folder that holds no finished run, so that a run which was stopped is taken up again."""
    folders = (parent / ("models" if number == 1 else f"models-{number}") for number in count(1))
    return next(folder for folder in folders if not any(folder.glob("[!.]*")))
