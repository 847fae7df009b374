"""The panel's last part: the report, the exports, a delivery, a split, a search and an evaluation."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qt
import slicer
from slicer.i18n import tr as _

from anatsim.host.jobs import Job
from anatsim.host.table_view import TableView
from anatsim.host.widgets import enable, open_file, set_text
from anatsim.results.split import split_sentences
from anatsim.scene import evaluation
from FeatureManifoldLib import tables, views

if TYPE_CHECKING:
    from FeatureManifoldLib.panel import FeatureManifoldWidget

_STATUS_MILLISECONDS = 8000


class NextSteps:
    def __init__(self, panel: "FeatureManifoldWidget") -> None:
        self._panel, self._logic, self._ui = panel, panel.logic, panel.ui
        ui, logic = panel.ui, panel.logic
        self._found: Any = None
        self._study: Any = None
        self._figures: list[Any] = []
        self.hits = TableView(ui.hitsView, self._showHit)
        self.relations = TableView(ui.relationsView)
        ui.figureBox.connect("activated(int)", self._showFigure)
        self.exportMenu = qt.QMenu(ui.exportButton)
        ui.exportButton.setMenu(self.exportMenu)
        for text, action in [
            (_("Groups, to keep on one side of a split..."), partial(self._export, logic.exportGroups, "groups.csv")),
            (_("Corrected labels..."), partial(self._export, logic.exportLabels, "corrected-labels.csv")),
            (_("Copies to keep and drop..."), partial(self._export, logic.exportCopies, "copies.csv")),
        ]:
            self.exportMenu.addAction(text).connect("triggered()", partial(panel.attempt, action))
        panel.onClick(ui.reportButton, lambda: panel.after(logic.writeReport(wait=False), open_file))
        panel.onClick(ui.checkButton, self._check)
        panel.onClick(ui.splitButton, self._split)
        panel.onClick(ui.searchButton, lambda: self.search(panel.parameters.queryVolume))
        panel.onClick(ui.evaluateButton, self._evaluate)
        panel.onClick(ui.evaluationReportButton, lambda: open_file(logic.evaluationResult()["report"]))

    def refresh(self) -> None:
        ui, logic = self._ui, self._logic
        if (found := logic.searchResult()) is not self._found:
            self._found = found
            self.hits.show(tables.hitsTable(found, logic.scanNames("search")) if found else None)
            set_text(ui.searchLabel, found.get("warnings", ()))
        if (study := logic.evaluationResult()) is not self._study:
            self._study = study
            self.relations.show(evaluation.relations_table(study) if study else None)
            set_text(ui.evaluationLabel, [*study.get("warnings", ()), *study.get("notes", ())])
        self._figures = [
            node
            for role in ("graph", "evaluation/charts", "evaluation/densities")
            for node in logic.nodes.all(role).values()
            if node.IsA("vtkMRMLPlotChartNode") or node.IsA("vtkMRMLVolumeNode")
        ]
        names = [node.GetName() for node in self._figures]
        if names != [ui.figureBox.itemText(index) for index in range(ui.figureBox.count)]:
            ui.figureBox.clear()
            ui.figureBox.addItems(names)
        split = logic.splitResult()
        ui.splitLabel.text = "\n".join([*split_sentences(split)[1:], *split["warnings"]]) if split else ""
        self._refreshButtons()

    def search(self, volume: Any) -> None:
        """Rank the library against a volume node, and show the best hit."""
        self._panel.parameters.queryVolume = volume
        self._ui.moreSection.collapsed = False
        self._ui.moreTabs.setCurrentWidget(self._ui.searchTab)
        job = self._logic.query(volume, self._panel.library(), self._panel.parameters.neighbours, wait=False)
        self._panel.after(job, self._showFirstHit)

    def _refreshButtons(self) -> None:
        ui, parameters, busy = self._ui, self._panel.parameters, self._panel.whyBusy()
        for button in (ui.exportButton, ui.reportButton, ui.splitButton, ui.checkButton):
            enable(button, busy, not self._logic.result() and _("Audit some scans first."))
        enable(ui.searchButton, busy, parameters.queryVolume is None and _("Choose a loaded volume first."))
        enable(ui.evaluateButton, busy, not parameters.labels.strip() and _("Choose a labels file, under Scans."))
        for control in (ui.evaluationReportButton, ui.figureBox):
            enable(control, not self._study and _("Press Evaluate first."))

    def _showFirstHit(self, _record: object) -> None:
        self._panel.scrollTo(self._ui.hitsView)
        self.hits.step(0)

    def _showHit(self, row: int) -> None:
        self._panel.open(self._logic.showHit, self._logic.searchResult()["neighbours"][row]["id"])

    def _evaluate(self) -> None:
        parameters = self._panel.parameters
        job = self._logic.evaluate(parameters.labels, parameters.relations, self._panel.library(), wait=False)
        self._panel.after(job, lambda _record: self._showFirstFigure())

    def _showFirstFigure(self) -> None:
        if charts := [index for index, node in enumerate(self._figures) if node != self._logic.nodes.find("graph")]:
            self._ui.figureBox.currentIndex = charts[0]
            self._showFigure(charts[0])

    def _showFigure(self, index: int) -> None:
        node = self._figures[index]
        (views.showGraph if node == self._logic.nodes.find("graph") else views.showFigure)(node)

    def _split(self) -> None:
        if path := self._askWhere("split.csv"):
            parameters = self._panel.parameters
            balance = [name.strip() for name in parameters.balance.split(",")]
            folds = parameters.folds if parameters.folds > 1 else None
            self._logic.split(path, parameters.sizes, balance=balance, folds=folds, wait=False)

    def _check(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self._panel.parent, _("Choose the delivery")):
            labels = self._panel.parameters.labels.strip()
            job = self._logic.check(folder, self._panel.library(), labels=labels, wait=False)
            self._panel.after(job, lambda record: open_file(record["report"]))

    def _export(self, call: Callable[..., Job], name: str) -> None:
        if path := self._askWhere(name):
            written = _("Wrote {path}").format(path=path)
            job = call(path, wait=False)
            self._panel.after(job, lambda _path: slicer.util.showStatusMessage(written, _STATUS_MILLISECONDS))

    def _askWhere(self, name: str) -> str:
        start = str(Path(slicer.app.defaultScenePath, name))
        return qt.QFileDialog.getSaveFileName(self._panel.parent, _("Save the table"), start, _("Tables (*.csv)"))
