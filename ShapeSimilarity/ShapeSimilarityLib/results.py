"""The part of the panel that shows a comparison: its sentences, pairs, sliders, plots and tables."""

from collections.abc import Sequence
from typing import Any

import ctk
import qt
from slicer.i18n import tr as _

from anatsim.host.widgets import plain_tooltip
from anatsim.scene import means
from anatsim.scene.means import Record

_OF_ONE_MODEL = ("noise", "noise-spacings", "leave-out")
_VISIBLE_PAIRS = 6


def reworded(text: str) -> str:
    """A command's message, with the panel's names for its options."""
    for option, setting in [
        ("--align similarity", _("'Take out: Pose and size'")),
        ("--match surface", _("'Match points: Through the surfaces'")),
        ("--match index", _("'Match points: By their numbers'")),
        ("--keep-all", _("'Keep suspect shapes'")),
        ("--modes", _("'Modes'")),
        ("--floor", _("'Floor'")),
        ("--pairs", _("'Pairing file'")),
        ("--mirror-label", _("'Other side's labels'")),
        ("--mirror", _("'Other side's folder'")),
        ("--label", _("'Labels'")),
        ("--points", _("'Points'")),
        ("--union", _("'Merge'")),
        ("--same-pose", _("'All lay alike in the scanner'")),
        ("'anatsim shape correspond'", _("'Make models from segmentations'")),
    ]:
        text = text.replace(option, setting)
    return text


def setText(label: Any, lines: Sequence[str]) -> None:
    """A label with no text takes no room."""
    label.text = "\n\n".join(map(reworded, lines))
    label.visible = bool(lines)


def setChoices(box: Any, choices: Sequence[tuple[str, Any]], current: Any = None) -> None:
    """Give a combo box these texts and values, and choose `current`, or what was chosen."""
    current = box.currentData if current is None else current
    if list(choices) != [(box.itemText(row), box.itemData(row)) for row in range(box.count)]:
        box.clear()
        for text, value in choices:
            box.addItem(text, value)
    box.currentIndex = next((row for row, (_text, value) in enumerate(choices) if value == current), 0)


class Results:
    """`panel` is the module's widget."""

    def __init__(self, panel: Any) -> None:
        self.ui, self.logic, self._attempt = panel.ui, panel.logic, panel.attempt
        self.sliders: list[Any] = []
        self._record: Record | None = None
        ui = self.ui
        ui.pairsTable.connect("itemSelectionChanged()", lambda: self._attempt(self._onPairChosen))
        ui.colourBox.connect("activated(int)", lambda _row: self._attempt(self._showPair))
        for box in (ui.plotBox, ui.plotModelBox):
            box.connect("activated(int)", lambda _row: self._attempt(self._showPlot))
        ui.tableBox.connect("activated(int)", lambda _row: self._attempt(self._showTable))
        panel.onClick(ui.resetButton, self._reset)
        header = ui.pairsTable.horizontalHeader()
        header.setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        for column in (0, 1):
            header.setSectionResizeMode(column, qt.QHeaderView.Stretch)

    def refresh(self) -> None:
        ui, record, shown = self.ui, self.logic.result(), self.logic.shown()
        for widget in (ui.resultArea, ui.modesSection, ui.reportButton):
            widget.visible = bool(record)
        self._refreshChoices(record, shown)
        if not record:
            return
        if record is not self._record:
            self._record = record
            self._fillPairs(record)
            self._makeSliders(min(record["modes"], means.MOST_MODES))
        blocked = ui.pairsTable.blockSignals(True)
        ui.pairsTable.selectRow(shown["pair"])
        ui.pairsTable.blockSignals(blocked)
        for slider, score in zip(self.sliders, [*shown["scores"], *[0] * len(self.sliders)], strict=False):
            blocked = slider.blockSignals(True)
            slider.value = score
            slider.blockSignals(blocked)
        pair = record["pairs"][shown["pair"]]
        start = record["sentences"].index(pair["sentence"])
        ui.sentenceLabel.text = pair["sentence"]
        structures = [
            _("Structure {structure}: overlap {overlap:.3g} at a floor of {floor:.4g} mm².").format(**row)
            for row in pair["structures"][:_VISIBLE_PAIRS]
        ]
        if len(pair["structures"]) > _VISIBLE_PAIRS:
            structures.append(_("The other structures are under Plots and tables."))
        ui.detailsLabel.text = "\n".join([*record["sentences"][start + 1 : start + 3], *structures])
        setText(ui.warningsLabel, record["warnings"])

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
            tables += [(_("Overlap of each structure"), "structures")] * bool(record["pairs"][0]["structures"])
        if quality:
            plots += [
                (_("Compactness"), "compactness"),
                (_("Generalisation"), "generalisation"),
                (_("Specificity"), "specificity"),
            ]
            tables.append((_("Quality"), "quality"))
        plots += [(_("Scores of projected shapes"), "scores")] * bool(projection)
        tables += [(_("Projections"), "projections")] * bool(projection)
        tables += [(_("Fits to the segmentations"), "fits")] * bool(meshes)
        colourings = [_("Distance between the means"), _("Variance of B less that of A"), _("Nothing")]
        setChoices(ui.colourBox, list(zip(colourings, means.COLOURINGS, strict=True)), shown["colouring"])
        setChoices(ui.plotBox, plots, shown["plot"])
        setChoices(ui.tableBox, tables)
        setChoices(
            ui.plotModelBox, [(own["name"], n) for n, own in enumerate(record.get("models", ()))], shown["model"]
        )
        ui.plotBox.enabled, ui.tableBox.enabled = bool(plots), len(tables) > 1
        ui.plotModelBox.enabled = ui.plotBox.currentData in _OF_ONE_MODEL
        definitions = quality["models"][0]["definitions"] if quality else {}
        definition = definitions.get(ui.plotBox.currentData)
        setText(ui.definitionLabel, [definition, *quality["warnings"]] if definition else [])

    def _fillPairs(self, record: Record) -> None:
        table = self.ui.pairsTable
        blocked = table.blockSignals(True)
        table.rowCount = len(record["pairs"])
        for row, pair in enumerate(record["pairs"]):
            noise = _("none") if pair["equivalent_noise"] is None else f"{pair['equivalent_noise']:.3g}"
            for column, text in enumerate(
                [pair["a"], pair["b"], noise, f"{pair['overlap']:.3g}", f"{pair['floor']:.4g}"]
            ):
                item = qt.QTableWidgetItem(text)
                item.setToolTip(plain_tooltip(text))
                table.setItem(row, column, item)
        table.blockSignals(blocked)
        rows = min(table.rowCount, _VISIBLE_PAIRS)
        table.setFixedHeight(table.horizontalHeader().sizeHint.height() + rows * table.rowHeight(0) + 4)

    def _makeSliders(self, count: int) -> None:
        layout = self.ui.slidersArea.layout()
        while len(self.sliders) > count:
            layout.removeRow(self.sliders.pop())
        for mode in range(len(self.sliders), count):
            slider = ctk.ctkSliderWidget()
            slider.minimum, slider.maximum = -means.EXTREME, means.EXTREME
            slider.singleStep, slider.pageStep, slider.decimals, slider.suffix = 0.05, 0.5, 2, _(" SD")
            slider.toolTip = _("Move every model along its own mode of this number, in standard deviations.")
            slider.connect("valueChanged(double)", lambda _value: self._attempt(self._move))
            layout.addRow(_("Mode {number}:").format(number=mode + 1), slider)
            self.sliders.append(slider)

    def _move(self) -> None:
        self.logic.setScores([slider.value for slider in self.sliders])

    def _reset(self) -> None:
        self.logic.setScores([])
        self.refresh()

    def _showPair(self) -> None:
        self.logic.showPair(self.ui.pairsTable.currentRow(), self.ui.colourBox.currentData)

    def _onPairChosen(self) -> None:
        self._showPair()
        record, shown = self.logic.result(), self.logic.shown()
        if shown["plot"] in _OF_ONE_MODEL:  # the sentence is about noise on the pair's first model
            names = [own["name"] for own in record["models"]]
            self.logic.showPlot(shown["plot"], names.index(record["pairs"][shown["pair"]]["a"]))

    def _showPlot(self) -> None:
        self.ui.tableBox.currentIndex = 0
        self.logic.showPlot(self.ui.plotBox.currentData, self.ui.plotModelBox.currentIndex)

    def _showTable(self) -> None:
        if kind := self.ui.tableBox.currentData:
            self.logic.showTable(kind)
