"""The panel. It reads the settings, calls the Logic, and shows what the Logic keeps in the scene."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from anatsim.errors import InputError
from anatsim.host.jobs import Job
from anatsim.host.layouts import plot_view
from anatsim.host.module import Panel
from anatsim.host.table_view import TableView
from anatsim.host.widgets import enable, set_text, set_title
from anatsim.results import graph, scans
from FeatureManifoldLib import dicom, tables, views
from FeatureManifoldLib.logic import FeatureManifoldLogic, sampleFolder
from FeatureManifoldLib.next_steps import NextSteps
from FeatureManifoldLib.parameters import Scans
from FeatureManifoldLib.review import ReviewSection

_PATHS = ("folder", "library", "labels", "relations")
_OF_THE_SCANS = ("library", "labels", "relations", "colourBy", "split")
_SELECTED = "dataSelected(vtkStringArray*,vtkCollection*)"


class FeatureManifoldWidget(Panel):
    logicClass = FeatureManifoldLogic
    layouts = views.LAYOUTS

    def setup(self) -> None:
        super().setup()
        ui = self.ui
        self._shown: dict[str, Any] = {}
        self._plotView: Any = None
        self._then: tuple[Job, Callable[[Any], object]] | None = None
        self._waiting: Callable[[], object] | None = None

        self.review = ReviewSection(self)
        self.nextSteps = NextSteps(self)
        self.people = TableView(ui.peopleView, lambda row: self._explain(self.people.table.rows[row][-1]))
        self.scans = TableView(ui.scansView, lambda row: self.open(self.logic.showScan, self._scanAt(row)))
        self.neighbours = TableView(ui.neighboursView, self._showNeighbours)
        self.skipped = TableView(ui.skippedView, lambda row: self._explain(self.skipped.table.rows[row][0]))
        ui.findingsFilter.connect("textChanged(QString)", self.review.view.filter)
        for name in ("people", "scans", "neighbours", "skipped"):
            getattr(ui, f"{name}Filter").connect("textChanged(QString)", getattr(self, name).filter)
        for name in _PATHS:
            getattr(ui, f"{name}Edit").connect("currentPathChanged(QString)", partial(self._setPath, name))
        ui.tabs.connect("currentChanged(int)", lambda _tab: self._explain(""))
        ui.inputSection.connect("contentsCollapsed(bool)", lambda _collapsed: self._refreshIfBound())
        for button, action in [
            (ui.chooseButton, self._chooseSeries),
            (ui.auditButton, self._audit),
            (ui.graphButton, self._buildGraph),
            (ui.sampleButton, lambda: self.logic.makeSampleData(wait=False)),
            (ui.removeButton, self._remove),
        ]:
            self.onClick(button, action)
        if layouts := slicer.app.layoutManager():
            layouts.connect("layoutChanged(int)", self._watchGraph)
            self._watchGraph()

    def exit(self) -> None:
        self.ui.flickerButton.checked = False
        super().exit()

    def cleanup(self) -> None:
        self.review.flicker.stop()
        self.logic.pairStore.clear()
        if layouts := slicer.app.layoutManager():
            layouts.disconnect("layoutChanged(int)", self._watchGraph)
        if self._plotView:
            self._plotView.disconnect(_SELECTED, self._onPointsSelected)
        super().cleanup()

    def optionLabels(self) -> dict[str, str]:
        return {
            "labels": _("Labels"),
            "relations": _("Relations"),
            "split": _("Column of the split"),
            "colour_by": _("Colour by"),
            "axis_order": _("Axes of .key files"),
            "spacing": _("Voxel size"),
            "sizes": _("Sizes"),
            "folds": _("Folds"),
        }

    def refresh(self) -> None:
        self._refreshSettings()
        self._refreshResults()
        self._refreshButtons()
        self.review.refresh()
        self.nextSteps.refresh()

    def takeDropped(self, paths: Sequence[Path]) -> None:
        """A library is audited at once, which adds nothing to it. A folder waits for Audit."""
        (path,) = paths
        if path.is_dir():
            self.choose(Scans.FOLDER, folder=str(path))
        else:
            self.choose(Scans.LIBRARY, library=str(path))
            self._audit()

    def choose(self, scans: Scans, **settings: str) -> None:
        """Point the panel at other scans. The library and labels of the earlier ones do not go with them."""
        with slicer.util.NodeModify(self.parameters):
            self.parameters.scans = scans
            for name, value in (dict.fromkeys(_OF_THE_SCANS, "") | settings).items():
                setattr(self.parameters, name, value)
        self.foldInput(False)

    def auditSeries(self, series: Sequence[str]) -> None:
        self.choose(Scans.CHOSEN, series=" ".join(series))
        self._audit()

    @property
    def isOpening(self) -> bool:
        """Whether something that the user chose waits to be shown."""
        return self._waiting is not None

    def shownAtOnce(self) -> None:
        """Something was shown without a job, so that whatever was waiting to be shown is out of date."""
        self._waiting = None
        self._refreshIfBound()

    def jobEnded(self, job: Job) -> None:
        then, waiting, self._then, self._waiting = self._then, self._waiting, None, None
        if job.error is None and then and then[0] is job:
            self.whenOpen(lambda: then[1](job.result))
        if job.error is None and waiting:
            self.whenOpen(lambda: self._whenFree(waiting))

    def _refreshSettings(self) -> None:
        ui, parameters = self.ui, self.parameters
        for name in _PATHS:
            if (edit := getattr(ui, f"{name}Edit")).currentPath != getattr(parameters, name):
                edit.currentPath = getattr(parameters, name)
        ui.folderEdit.visible = ui.folderLabel.visible = parameters.scans == Scans.FOLDER
        ui.chooseButton.visible = parameters.scans == Scans.CHOSEN
        ui.chooseButton.text = _("Choose ({count} series)...").format(count=len(parameters.series.split()))
        if self._isNew("scans", parameters.scans) and parameters.scans == Scans.LIBRARY:
            ui.optionsSection.collapsed = False
        path = {Scans.FOLDER: parameters.folder, Scans.LIBRARY: parameters.library}.get(parameters.scans)
        chosen = _("Scans: {which}").format(which=Path(path).name if path else parameters.scans.label())
        set_title(ui.inputSection, chosen if ui.inputSection.collapsed else _("Scans"))

    def _refreshResults(self) -> None:
        ui, record = self.ui, self.logic.result()
        if self._isNew("result", record):
            audited = self.logic.auditResult()
            self.people.show(audited and tables.peopleTable(audited))
            ui.summaryLabel.text = _summary(record) if record else ""
            notes = [*record.get("warnings", ()), *(audited["notes"] if audited else ())]
            ui.notesLabel.text = "\n\n".join(notes) or _("There are no notes or warnings.")
            title = _("Notes ({count})").format(count=len(notes)) if notes else _("Notes")
            ui.tabs.setTabText(ui.tabs.indexOf(ui.notesTab), title)
            ui.libraryInUse.text = record.get("library", "")
        if self._isNew("images", record.get("images")):
            self.scans.show(record and tables.scansTable(record))
            self.neighbours.show(record and tables.neighboursTable(record))
            self.skipped.show(record and tables.skippedTable(record))
            self._explain("")
            self.foldInput(bool(record))
        if not record:
            self.logic.pairStore.clear()
        ui.resultArea.visible, ui.hintLabel.visible = bool(record), not record
        set_text(ui.pairLabel, [self._describePair()])

    def _refreshButtons(self) -> None:
        ui, busy = self.ui, self.whyBusy()
        for button in (ui.sampleButton, ui.graphButton, ui.removeButton):
            enable(button, busy)
        ui.sampleButton.visible = not self.logic.result()
        ui.auditButton.text = _("Audit again, to apply your changes") if self.logic.markedSinceAudit() else _("Audit")

    def _explain(self, text: str) -> None:
        """Below the tabs, say more about the current one's row."""
        ui, current = self.ui, self.ui.tabs.currentWidget()
        ui.findingLabel.visible = current == ui.findingsTab
        set_text(ui.rowLabel, [self.logic.result().get("note", "") if current == ui.neighboursTab else text])
        self.labels.fit()

    def _isNew(self, name: str, value: Any) -> bool:
        before, self._shown[name] = self._shown.get(name), value
        return value is not before and bool(value or before)

    def _scanAt(self, row: int) -> int:
        return self.logic.result()["images"][row]["id"]

    def _describePair(self) -> str:
        if not (shown := self.logic.shownPair()):
            return ""
        names, lines = self.logic.scanNames("pair"), []
        if shown["a"]["id"] == shown["b"]["id"]:
            return _("A = {name}, alone").format(name=names.get(shown["a"]["id"], shown["a"]["name"]))
        for side, scan in [("A", shown["a"]), ("B", shown["b"])]:
            lines.append(f"{side} = {names.get(scan['id'], scan['name'])}")
            if scan["id"] and "voxels" not in scan:
                lines.append(_("It has no voxels to show: it is a .key file, or its files have changed or gone."))
        return "\n".join([*lines, scans.evidence_sentence(shown)])

    def _setPath(self, name: str, path: str) -> None:
        if not self.parameters or path == getattr(self.parameters, name):
            return
        setattr(self.parameters, name, path)
        if name == "labels" and Path(self.parameters.relations).parent == sampleFolder():
            self.parameters.relations = ""  # the sample set them, out of sight under Options

    def _choice(self) -> dict[str, Any]:
        """The settings that choose the scans, as arguments of the Logic."""
        parameters = self.parameters
        scans: Any = None
        if parameters.scans == Scans.FOLDER and not (scans := parameters.folder.strip()):
            raise InputError(_("Choose a folder of scans."))
        if parameters.scans == Scans.VOLUMES and not (scans := self.logic.loadedVolumes()):
            raise InputError(_("No volume is loaded. Load some with Add Data, or from the DICOM module."))
        if parameters.scans == Scans.LIBRARY:
            scans = []
            if not parameters.library.strip():
                raise InputError(_("Choose the library's file, under Options."))
        series = parameters.series.split() if parameters.scans == Scans.CHOSEN else None
        return {"scans": scans, "series": series, "spacing": parameters.spacing}

    def library(self) -> Any:
        """The library to search or evaluate: the one that is named, or shown, or that an audit would use."""
        if library := self.parameters.library.strip() or self.logic.result().get("library"):
            return library
        if not (library := self.logic.defaultLibrary(**self._choice())).exists():
            raise InputError(_("There is no library yet. Audit some scans first."))
        return library

    def _audit(self) -> None:
        self._run(self.logic.audit, relations=self.parameters.relations, split=self.parameters.split.strip())

    def _run(self, call: Callable[..., Job], **more: Any) -> None:
        names = ("library", "labels", "colourBy", "axisOrder")
        options = {name: getattr(self.parameters, name).strip() for name in names}
        job = call(**self._choice(), **options, **more, neighbours=self.parameters.neighbours, wait=False)
        self.after(job, self._showFirst)

    def _buildGraph(self) -> None:
        """An audit includes the graph, so one that is on show is brought up to date, and not replaced."""
        library = self.parameters.library.strip() or self.logic.defaultLibrary(**self._choice())
        if (audited := self.logic.auditResult()) and Path(audited["library"]) == Path(library).expanduser().resolve():
            self._audit()
        else:
            self._run(self.logic.buildGraph)

    def _showFirst(self, record: graph.GraphRecord) -> None:
        """Open the first finding that is still open; or the closest pair, if there was no audit."""
        if "pairs" not in record:
            self.ui.tabs.setCurrentWidget(self.ui.neighboursTab)
            self.neighbours.step(0)
            return
        self.ui.tabs.setCurrentWidget(self.ui.findingsTab)
        self.review.showFirstOpen()

    def after(self, job: Job, then: Callable[[Any], object]) -> None:
        """Go on with a job's result, if it succeeds."""
        self._then = job, then

    def _whenFree(self, action: Callable[[], object]) -> None:
        """Of the rows that the user passes while a job runs, only the last is opened."""
        if self.logic.busy:
            self._waiting = action
        else:
            self.attempt(action)

    def open(self, call: Callable[..., Job], *what: object) -> None:
        """Show something with a call of the Logic, as soon as that is free."""
        self._whenFree(lambda: call(*what, wait=False))

    def _showNeighbours(self, row: int) -> None:
        self.open(self.logic.showPair, *graph.edges_table(self.logic.result()).rows[row][:2])

    def _watchGraph(self, _layout: int = 0) -> None:
        """The graph's view is made when our layout is first shown."""
        if not self._plotView and (view := plot_view(views.GRAPH_VIEW)):
            self._plotView = view
            view.connect(_SELECTED, self._onPointsSelected)

    def _onPointsSelected(self, seriesIDs: Any, selections: Any) -> None:
        last = seriesIDs.GetNumberOfValues() - 1
        series = slicer.mrmlScene.GetNodeByID(seriesIDs.GetValue(last)) if last >= 0 else None
        if series and series in self.logic.nodes.all("graph").values():
            row = selections.GetItemAsObject(last).GetValue(0)
            name = series.GetTableNode().GetTable().GetColumnByName("label").GetValue(row)
            for selection in selections:  # else this point would be reported again with the next
                selection.Reset()
            for scan in (i for i, its in graph.scan_names(self.logic.result()).items() if its == name):
                self.open(self.logic.showScan, scan)

    def _chooseSeries(self) -> None:
        chooser = dicom.SeriesChooser(self.parameters.series.split())
        if chooser.dialog.exec_():
            self.parameters.series = " ".join(chooser.chosen())
        chooser.dialog.deleteLater()

    def _remove(self) -> None:
        chosen = [self._scanAt(row) for row in self.scans.selected]
        if not chosen:
            raise InputError(_("Select the scans to remove."))
        question = _(
            "Erase {count} scans and their marks from the library? Their files stay, so auditing the same folder or "
            "database adds them again."
        )
        if slicer.util.confirmOkCancelDisplay(question.format(count=len(chosen))):
            self.logic.remove(chosen, wait=False)


def _summary(record: Any) -> str:
    """An audit's own summary, or else what the library holds."""
    contents = scans.contents_sentence(record, len(record["images"]))
    return record.get("summary") or _("{contents} This is the graph only: no ID was checked.").format(contents=contents)
