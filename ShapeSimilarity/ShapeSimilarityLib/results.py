"""The part of the panel that shows a comparison: its sentences, pairs, sliders, plots and tables."""

from collections.abc import Sequence
from typing import Any

import ctk
import qt
from slicer.i18n import tr as _

from anatsim.host.table_view import TableView
from anatsim.host.widgets import enable, set_text
from anatsim.io.tables import Table
from anatsim.scene import means
from anatsim.shape import EXTREME, SHOWN_MODES
from ShapeSimilarityLib import views
from ShapeSimilarityLib.logic import SUBJECT_PLOTS, Record

_OF_ONE_MODEL = ("noise", "noise-spacings", "leave-out")
_VISIBLE_PAIRS = 3
_LISTED_STRUCTURES = 6
_CELL_MARGINS = 16
_SELECTED = "dataSelected(vtkStringArray*,vtkCollection*)"


def setChoices(box: Any, choices: Sequence[tuple[str, Any]], current: Any = None) -> None:
    """Give a combo box these texts and values, and choose `current`, or what was chosen."""
    current = box.currentData if current is None else current
    if list(choices) != [(box.itemText(row), box.itemData(row)) for row in range(box.count)]:
        box.clear()
        for text, value in choices:
            box.addItem(text, value)
    box.currentIndex = next((row for row, (_text, value) in enumerate(choices) if value == current), 0)


def _subjectLines(record: Record, shown: Record) -> list[str]:
    if record and shown["subject"] is not None:
        text = _("Showing {name} of {model}, coloured by its distance from that model's mean.")
        return [text.format_map(record["subjects"][shown["subject"]])]
    return [_("Click a mark to see that shape.")] if record and shown["plot"] in SUBJECT_PLOTS else []


class Results:
    """`panel` is the module's widget."""

    def __init__(self, panel: Any) -> None:
        self.ui, self.logic, self._attempt = panel.ui, panel.logic, panel.attempt
        self._foldInput = panel.foldInput
        self.sliders: list[Any] = []
        self._record: Record | None = None
        self._plotView: Any = None
        ui = self.ui
        tips = [
            _("The first model of the pair."),
            _("The second model of the pair."),
            _("The equivalent noise: its standard deviation, added to every point of A, gives the same overlap."),
            _("From 0 to 1, where 1 is the same model. Overlaps compare only at the same floor and modes."),
            _("The permutation test of the overlap, corrected for the number of pairs."),
        ]
        self.pairs = TableView(ui.pairsTable, lambda row: self._attempt(lambda: self._onPairChosen(row)), tips, ".3g")
        ui.pairsFilter.connect("textChanged(QString)", self.pairs.filter)
        ui.colourBox.connect("activated(int)", lambda _row: self._attempt(self._showPair))
        for box in (ui.plotBox, ui.plotModelBox):
            box.connect("activated(int)", lambda _row: self._attempt(self._showPlot))
        ui.tableBox.connect("activated(int)", lambda _row: self._attempt(self._showTable))
        panel.onClick(ui.resetButton, self._reset)
        ui.pairsTable.horizontalHeader().stretchLastSection = False

    def cleanup(self) -> None:
        if self._plotView:
            self._plotView.disconnect(_SELECTED, self.onPointsSelected)

    def refresh(self) -> None:
        if not self._plotView and (view := views.plotView()):  # it is made when our layout is first shown
            self._plotView = view
            view.connect(_SELECTED, self.onPointsSelected)
        ui, record, shown = self.ui, self.logic.result(), self.logic.shown()
        for widget in (ui.resultArea, ui.modesSection, ui.reportButton):
            widget.visible = bool(record)
        self._refreshChoices(record, shown)
        if (record or None) is not self._record:
            self._record = record or None
            self._foldInput(bool(record))
            if record:
                self._fillPairs(record)
                self._makeSliders(min(record["modes"], SHOWN_MODES))
        if not record:
            return
        self.pairs.choose(shown["pair"])
        for slider, score in zip(self.sliders, [*shown["scores"], *[0] * len(self.sliders)], strict=False):
            blocked = slider.blockSignals(True)
            slider.value = score
            slider.blockSignals(blocked)
        pair = record["pairs"][shown["pair"]]
        ui.sentenceLabel.text = pair["sentence"]
        structures = [
            _("Structure {structure}: overlap {overlap:.3g} at a floor of {floor:.4g} mm².").format(**row)
            for row in pair["structures"][:_LISTED_STRUCTURES]
        ]
        if len(pair["structures"]) > _LISTED_STRUCTURES:
            structures.append(_("The other structures are under Plots and tables."))
        ui.detailsLabel.text = "\n".join([*pair["details"], *structures])
        set_text(ui.warningsLabel, record["warnings"])

    def _refreshChoices(self, record: Record, shown: Record) -> None:
        ui, plots, tables = self.ui, [], [(_("Choose a table"), "")]
        quality, projection, meshes = map(self.logic.result, ("quality", "projection", "meshes"))
        if record:
            plots += [
                (_("Noise calibration, in mm"), "noise"),
                (_("Noise calibration, in edge lengths"), "noise-spacings"),
                (_("Leave-n-out and halves"), "leave-out"),
                (_("Overlap against modes"), "modes"),
                (_("Overlap against floor"), "floor"),
            ]
            tables += [(_("Pairs, in full"), "pairs"), (_("Models"), "models")]
            if record["subjects"]:
                plots += [(_("Scores of the subjects"), "subjects"), (_("First score against size"), "sizes")]
                tables += [(_("Subjects"), "subjects"), (_("Tests of the overlap"), "tests")]
                tables.append((_("Shape and size, with intervals"), "effects"))
            if any(pair["covariates"] for pair in record["pairs"]):
                tables.append((_("Covariates"), "covariates"))
            if record["pairs"][0]["structures"]:
                tables.append((_("Overlap of each structure"), "structures"))
        if quality:
            plots += [
                (_("Compactness"), "compactness"),
                (_("Generalisation"), "generalisation"),
                (_("Specificity"), "specificity"),
            ]
            tables.append((_("Quality"), "quality"))
        if projection:
            plots.append((_("Scores of projected shapes"), "scores"))
            tables.append((_("Projections"), "projections"))
        if meshes:
            tables.append((_("Fits to the segmentations"), "fits"))
        colourings = [
            _("Distance between the means"),
            _("Significant differences"),
            _("Variance of B less that of A"),
            _("Nothing"),
        ]
        setChoices(ui.colourBox, list(zip(colourings, means.COLOURINGS, strict=True)), shown["colouring"])
        setChoices(ui.plotBox, plots, shown["plot"])
        setChoices(ui.tableBox, tables, shown["table"])
        setChoices(
            ui.plotModelBox, [(own["name"], n) for n, own in enumerate(record.get("models", ()))], shown["model"]
        )
        enable(ui.plotBox, not plots and _("Compare models first."))
        enable(ui.tableBox, len(tables) == 1 and _("Compare models first."))
        enable(ui.plotModelBox, ui.plotBox.currentData not in _OF_ONE_MODEL and _("This plot is of all the models."))
        set_text(ui.shownSubjectLabel, _subjectLines(record, shown))
        definitions = quality["models"][0]["definitions"] if quality else {}
        definition = definitions.get(ui.plotBox.currentData)
        set_text(ui.definitionLabel, [definition, *quality["warnings"]] if definition else [])

    def _fillPairs(self, record: Record) -> None:
        rows = [
            [pair["a"], pair["b"], pair["equivalent_noise"], pair["overlap"], test.get("adjusted_p_value")]
            for pair in record["pairs"]
            for test in [pair["permutation"] or {}]
        ]
        self.ui.pairsFilter.text = ""
        self.ui.pairsFilter.visible = len(rows) > _VISIBLE_PAIRS
        self.pairs.show(Table("pairs", [_("A"), _("B"), _("Noise (mm)"), _("Overlap"), _("p")], rows))
        self.pairs.fitHeight(_VISIBLE_PAIRS)
        header = self.ui.pairsTable.horizontalHeader()
        for column in (0, 1):  # the names get all that the numbers leave
            header.setSectionResizeMode(column, qt.QHeaderView.Stretch)
        for column, heading in enumerate(self.pairs.table.columns[2:], 2):
            header.resizeSection(column, max(map(header.fontMetrics().width, (heading, "0.00123"))) + _CELL_MARGINS)

    def _makeSliders(self, count: int) -> None:
        layout = self.ui.slidersArea.layout()
        while len(self.sliders) > count:
            layout.removeRow(self.sliders.pop())
        for mode in range(len(self.sliders), count):
            slider = ctk.ctkSliderWidget()
            slider.minimum, slider.maximum = -EXTREME, EXTREME
            slider.singleStep, slider.pageStep, slider.decimals, slider.suffix = 0.05, 0.5, 2, _(" SD")
            slider.toolTip = _("Move every model along its own mode of this number, in standard deviations.")
            slider.connect("valueChanged(double)", lambda _value: self._attempt(self._move))
            layout.addRow(_("Mode {number}:").format(number=mode + 1), slider)
            self.sliders.append(slider)

    def _move(self) -> None:
        self.logic.setScores([slider.value for slider in self.sliders], quiet=True)

    def _reset(self) -> None:
        self.logic.setScores([])

    def _showPair(self) -> None:
        self.logic.showPair(self.logic.shown()["pair"], self.ui.colourBox.currentData)

    def _onPairChosen(self, row: int) -> None:
        self.logic.showPair(row, self.ui.colourBox.currentData)
        record, shown = self.logic.result(), self.logic.shown()
        if shown["plot"] in _OF_ONE_MODEL:  # the sentence is about noise on the pair's first model
            names = [own["name"] for own in record["models"]]
            self.logic.showPlot(shown["plot"], names.index(record["pairs"][shown["pair"]]["a"]))

    def onPointsSelected(self, seriesIDs: Any, selections: Any) -> None:
        """A series has the shapes of one model, in the order of the result's `subjects`."""
        record, last = self.logic.result(), seriesIDs.GetNumberOfValues() - 1
        if last < 0 or self.logic.shown()["plot"] not in SUBJECT_PLOTS:
            return
        number = self.logic.nodes.find("plot").GetPlotSeriesNodeIndexFromID(seriesIDs.GetValue(last))
        model = list(dict.fromkeys(own["model"] for own in record["subjects"]))[number]
        rows = [row for row, own in enumerate(record["subjects"]) if own["model"] == model]
        row = rows[selections.GetItemAsObject(last).GetValue(0)]
        for selection in selections:  # else this point would be reported again with the next
            selection.Reset()
        self._attempt(lambda: self.logic.showSubject(row, wait=False))

    def _showPlot(self) -> None:
        self.logic.showPlot(self.ui.plotBox.currentData, self.ui.plotModelBox.currentIndex)

    def _showTable(self) -> None:
        if kind := self.ui.tableBox.currentData:
            self.logic.showTable(kind)
