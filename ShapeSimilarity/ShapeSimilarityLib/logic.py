"""Everything that the panel does. Calls marked @job block, or with `wait=False` return a Job."""

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import slicer
from slicer.i18n import tr as _

from anatsim.errors import Cancelled, InputError
from anatsim.host.flags import flags
from anatsim.host.jobs import Steps, gradually, in_thread
from anatsim.host.module import job
from anatsim.host.process import Stage
from anatsim.host.widgets import pixel_ratio
from anatsim.results import shape_charts, shape_tables
from anatsim.results.correspondence import fits_table
from anatsim.results.shape_schema import CompareRecord, ProjectRecord, QualityRecord, upgrade_comparison
from anatsim.scene import means, shapes
from anatsim.scene.charts import chart_node
from anatsim.scene.owned import Owned
from anatsim.scene.tables import table_node
from anatsim.shape import SHOWN_MODES
from ShapeSimilarityLib import inputs, sample, views
from ShapeSimilarityLib.meshing import RESULTS_FOLDER, MeshingLogic
from ShapeSimilarityLib.parameters import ShapeSimilarityParameterNode
from ShapeSimilarityLib.settings import CompareSettings, ReadingSettings

Record = dict[str, Any]
T = TypeVar("T")

SUBJECT_PLOTS = ("subjects", "sizes")

_COMPARISON_TABLES = {
    "pairs": shape_tables.pairs_table,
    "tests": shape_tables.tests_table,
    "effects": shape_tables.effects_table,
    "covariates": shape_tables.covariates_table,
    "subjects": shape_tables.subjects_table,
    "structures": shape_tables.structures_table,
    "models": shape_tables.models_table,
}
_OF_A_COMPARISON = ("means", "table", "projection", "results/quality", "results/projection")
"""The roles of the nodes that a new comparison outdates."""
_EXPORTED = {"comparison": "", "quality": "quality", "projection": "projection"}


class ShapeSimilarityLogic(MeshingLogic):
    """A model is given as a path, the item ID of a subject hierarchy folder, or a sequence node.

    Results are the JSON of the `anatsim shape` commands, whose options the keywords are.
    """

    parameterClass = ShapeSimilarityParameterNode

    def models(self) -> list[str]:
        """The list of models."""
        return list(self.getParameterNode().models)

    def setModels(self, models: Sequence[Any]) -> None:
        self.getParameterNode().models = [inputs.entryOf(model) for model in models]

    def addModels(self, *models: Any) -> None:
        """Add to the list those that are not on it."""
        self.getParameterNode().models = list(dict.fromkeys([*self.models(), *map(inputs.entryOf, models)]))

    @job
    def compare(self, *models: Any, **options: Any) -> Steps[Record]:
        """Compare models, which become the list; or those on the list. The options are `CompareSettings`."""
        if models:
            self.setModels(models)
        return (yield from self._compare(self.models(), options))

    @job
    def evaluate(self, *models: Any, **options: Any) -> Steps[list[Record]]:
        """Measure the compactness, generalisation and specificity of models, or of those on the list.

        The options are `ReadingSettings`.
        """
        entries = [inputs.entryOf(model) for model in models] or self.models()
        if not entries:
            raise InputError(_("Add a model to the list first."))
        folder, words = self._newFolder(), ReadingSettings(**options).words()
        records: list[Record] = []
        stems = shapes.file_stems([inputs.describe(entry)[0] for entry in entries])
        with tempfile.TemporaryDirectory() as scratch:
            paths, warnings = yield from inputs.modelFiles(entries, scratch)
            for path, stem in zip(paths, stems, strict=True):
                record = yield from self.worker("shape", "evaluate", path, *words, "-o", folder / stem)
                records.append(record | {"name": stem})
                warnings += record["warnings"]
        self._keep("results/quality", "Shape quality", {"models": records, "warnings": warnings, "folder": str(folder)})
        self.showPlot("generalisation" if records[0]["measures"][0]["generalisation"] is not None else "compactness")
        return records

    @job
    def project(
        self,
        model: Any,
        new: Any,
        modes: int | None = None,
        align: str | None = None,
        keepAll: bool = False,
        **options: Any,
    ) -> Steps[Record]:
        """Find the scores and residuals of `new` shapes: a model, markups or segmentation node, a file or a folder."""
        folder, words = self._newFolder(), [*flags(modes=modes), *ReadingSettings(align, keepAll, **options).words()]
        with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
            paths, warnings = yield from inputs.modelFiles([inputs.entryOf(model)], first)
            paths.append((yield from inputs.shapeFile(new, second)))
            record = yield from self.worker("shape", "project", *paths, *words, "-o", folder)
        record["warnings"] += warnings
        record["folder"] = str(folder)
        self._keep("results/projection", "Shape projection", record)
        self.showPlot("scores")
        self.showProjection()
        return record

    @job
    def makeSampleShapes(self, subjects: int = 20) -> Steps[list[int]]:
        """Put three folders of synthetic meshes in the scene and on the list, and return their item IDs."""
        folders = yield from sample.addShapes(subjects)
        self.addModels(*folders)
        return folders

    @job
    def makeSampleSegmentations(self, subjects: int = 8) -> Steps[int]:
        """Put a folder of synthetic segmentations in the scene, and return its item ID."""
        return (yield from sample.addSegmentations(subjects))

    def result(self, kind: str = "comparison") -> Record:
        """The latest "comparison", "quality", "projection" or "meshes"; empty if there is none."""
        record = self._recall(f"results/{kind}")
        if kind == "comparison" and record and "subjects" not in record:
            upgrade_comparison(record)
        return record

    def showPair(self, pair: int = 0, colouring: str = "MeanDistance") -> None:
        """Colour the means of a pair, by its row, by "MeanDistance", "Significance", "VarianceDifference" or "None"."""
        if colouring not in means.COLOURINGS:
            raise InputError(_("There is no colouring named {name!r}.").format(name=colouring))
        record = self._comparison()
        returning = self._showsProjection()
        means.colour_pair(self.nodes, record, _row(record["pairs"], pair), colouring)
        self._remember(pair=pair, colouring=colouring, subject=None)
        if returning:
            self._frameMeans()

    def setScores(self, scores: Sequence[float], quiet: bool = False) -> None:
        """Move all the means by so many standard deviations along each of their first modes.

        With `quiet` the panel is not redrawn, as its own sliders have no need of that.
        """
        if len(scores) > (count := min(self._comparison()["modes"], SHOWN_MODES)):
            raise InputError(_("Give at most {count} scores, one for each mode that is shown.").format(count=count))
        means.set_scores(self.nodes, scores)
        self._remember(quiet, scores=[float(score) for score in scores])
        if self._showsProjection():
            self.showPair(self.shown()["pair"], self.shown()["colouring"])

    def showProjection(self, shape: int = 0) -> Any:
        """Show the model's closest shape to a projected one, by its row, and return its node."""
        record = self._needed("projection", files=True)
        node = means.add_projection(self.nodes, _row(record["projections"], shape))
        self._remember(subject=None)
        self._frame([node])
        return node

    @job
    def showSubject(self, row: int = 0) -> Steps[Any]:
        """Show one compared shape, by its row of the result's `subjects`, and return its node."""
        self._needed("comparison", files=True)
        subject = _row(self._comparison()["subjects"], row)
        shape = yield from in_thread(_("Reading the shape"), means.read_subject, self._comparison(), subject)
        node = means.add_subject(self.nodes, subject["name"], shape)
        self._remember(subject=row)
        self._frame([node])
        return node

    def showPlot(self, kind: str = "noise", model: int = 0) -> Any:
        """Draw a plot, and return the chart node. The first three kinds are of one compared `model`, by its number.

        "noise", "noise-spacings", "leave-out"; "modes", "floor", "subjects", "sizes"; "compactness",
        "generalisation", "specificity"; "scores".
        """
        match kind:
            case "noise" | "noise-spacings":
                own, pairs = _row(self._comparison()["models"], model), self._comparison()["pairs"]
                chart = shape_charts.noise_chart(own["name"], own["calibration"], pairs, kind != "noise")
            case "leave-out":
                own = _row(self._comparison()["models"], model)
                chart = shape_charts.leave_out_chart(own["name"], own["calibration"])
            case "modes" | "floor":
                chart = shape_charts.sweep_chart(self._comparison(), kind)
            case _ if kind in SUBJECT_PLOTS:
                chart = shape_charts.subjects_chart(self._comparison(), against_size=kind == "sizes")
            case "compactness" | "generalisation" | "specificity":
                chart = shape_charts.quality_chart(self._qualities(), kind)
            case "scores":
                chart = shape_charts.projection_chart(self._projection())
            case _:
                raise InputError(_("There is no plot named {kind!r}.").format(kind=kind))
        node = chart_node(self.nodes, "plot", chart, pixel_ratio=pixel_ratio())
        self.nodes.gather(RESULTS_FOLDER)
        self._remember(plot=kind, model=model, table="")
        views.showChart(node, selectable=kind in SUBJECT_PLOTS)
        return node

    def showTable(self, kind: str = "pairs") -> Any:
        """Fill the table node, and return it.

        "pairs", "tests", "effects", "covariates", "subjects", "structures", "models"; "quality"; "projections"; "fits".
        """
        match kind:
            case _ if kind in _COMPARISON_TABLES:
                table = _COMPARISON_TABLES[kind](self._comparison())
            case "quality":
                table = shape_tables.quality_table(self._qualities())
            case "projections":
                table = shape_tables.projections_table(self._projection())
            case "fits":
                table = fits_table(cast(Any, self._needed("meshes")))
            case _:
                raise InputError(_("There is no table named {kind!r}.").format(kind=kind))
        node = table_node(self.nodes, "table", kind.capitalize(), shape_tables.headed(table))
        self.nodes.gather(RESULTS_FOLDER)
        self._remember(table=kind)
        views.showTable(node)
        return node

    def redraw(self) -> None:
        if not self.busy:
            self._spareNodes()
        shown = self.shown()
        if self.nodes.find("plot"):
            self.showPlot(shown["plot"], shown["model"])
        if self._showsProjection():
            self._frame([self.nodes.find("projection")])
        else:
            self._frameMeans()
        views.hide(inputs.loadedNodes(self.models()) if self.result() else ())

    def report(self, kind: str = "comparison") -> Path:
        """The HTML report of the latest "comparison", "projection" or "meshes"."""
        if kind == "quality":
            raise InputError(_("Each model has its own quality report: see 'report' in what evaluate() returns."))
        return Path(self._needed(kind, files=True)["report"])

    @job
    def export(self, folder: str | Path) -> Steps[Path]:
        """Copy the reports, tables, figures, models, means and mode extremes to a folder, and return it.

        If it is not empty they go in a new subfolder, so nothing is ever replaced.
        """
        kinds = [kind for kind in _EXPORTED if self.result(kind)] or ["comparison"]
        sources = {kind: self._needed(kind, files=True)["folder"] for kind in kinds}
        target = Path(inputs.absolute(folder))
        if target.exists() and any(target.iterdir()):
            target = inputs.unused(target / "shape-results")
        for kind, source in sources.items():
            copy = partial(shutil.copytree, source, target / _EXPORTED[kind], dirs_exist_ok=True)
            yield from in_thread(_("Exporting"), copy)
        return target

    def _replaceModels(self, old: list[str], new: list[str]) -> None:
        self.setModels([entry for entry in self.models() if entry not in old])
        self.addModels(*new)

    def _compare(self, entries: list[str], options: dict[str, Any]) -> Steps[Record]:
        if not entries:
            raise InputError(_("Add two or more models to the list first."))
        settings = CompareSettings(**options)
        if len(settings.surface) not in (0, 2):
            raise InputError(_("A surface needs two files: its mesh, and its points. Give both, or neither."))
        folder, words = self._newFolder(), settings.words()
        with tempfile.TemporaryDirectory() as scratch:
            paths, warnings = yield from inputs.modelFiles(entries, scratch)
            record = yield from self.worker("shape", "compare", *paths, *words, "-o", folder)
        record["warnings"] += warnings
        record |= {"folder": str(folder), "arguments": [*entries, *words]}
        models = yield from in_thread(_("Drawing"), means.read_means, record)
        spare = self._spareNodes()
        try:  # Each node takes long in a full scene, so the new ones are made beside the old, and then swapped in.
            yield from gradually(_("Drawing"), means.add_means(spare, record, models))
            means.hide(self.nodes)
            self.nodes.swap(spare, _OF_A_COMPARISON)
            self._remember(pair=0, colouring="MeanDistance", scores=[], model=0, subject=None)
            self._keep("results/comparison", "Shape comparison", record)
            settings.store(self.getParameterNode())
            self.showPlot()
            self.showPair()
            self._frameMeans()
            views.hide(inputs.loadedNodes(entries))
            self.getParameterNode().parameterNode.Modified()  # the panel must not offer the old pairs meanwhile
            for done, role in enumerate(old := list(spare.all())):
                with suppress(Cancelled):  # it is too late for that
                    yield Stage(_("Clearing up"), done, len(old))
                spare.remove(role)
        finally:
            spare.remove()
        return record

    def _spareNodes(self) -> Owned:
        """An owner of nodes that are not on show. It is emptied, as a scene may have been saved while it had some."""
        spare = Owned(slicer.mrmlScene, f"{self.moduleName}Spare")
        spare.remove()
        return spare

    def _showsProjection(self) -> bool:
        node = self.nodes.find("projection")
        return bool(node and node.GetDisplayVisibility())

    def _frameMeans(self) -> None:
        if shown := list(means.mean_nodes(self.nodes).values()):
            self._frame([*shown, *means.companions(self.nodes)])

    def _frame(self, nodes: list[Any]) -> None:
        self.nodes.gather(RESULTS_FOLDER)
        views.frame(nodes, *means.viewpoint(nodes[0]))

    def _comparison(self) -> CompareRecord:
        return cast(CompareRecord, self._needed("comparison"))

    def _qualities(self) -> list[QualityRecord]:
        return self._needed("quality")["models"]

    def _projection(self) -> ProjectRecord:
        return cast(ProjectRecord, self._needed("projection"))

    def _needed(self, kind: str, files: bool = False) -> Record:
        if not (record := self.result(kind)):
            raise InputError(_("There is no {kind} result yet. Run that first.").format(kind=kind))
        if files and not Path(record["folder"]).is_dir():
            message = _("The files of the {kind} result are no longer in {folder}. Run it again.")
            raise InputError(message.format(kind=kind, folder=record["folder"]))
        return record

    def _newFolder(self) -> Path:
        return inputs.newRunFolder([self.result(kind).get("folder", "") for kind in _EXPORTED])


def _row(rows: Sequence[T], row: int) -> T:
    if not 0 <= row < len(rows):
        raise InputError(_("There is no row {row}. Give 0 to {last}.").format(row=row, last=len(rows) - 1))
    return rows[row]
