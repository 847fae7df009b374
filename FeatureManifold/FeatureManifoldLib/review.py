"""The Findings tab: stepping through the findings, comparing their scans, and marking them."""

from functools import partial
from typing import TYPE_CHECKING

import qt
from slicer.i18n import tr as _

from anatsim.host.jobs import Job
from anatsim.host.table_view import TableView
from anatsim.host.widgets import enable
from anatsim.results.audit import AuditRecord, FindingRecord
from FeatureManifoldLib import tables

if TYPE_CHECKING:
    from FeatureManifoldLib.panel import FeatureManifoldWidget

_FLICKER_MILLISECONDS = 450
_FETCHED_AHEAD = 3


class ReviewSection:
    def __init__(self, panel: "FeatureManifoldWidget") -> None:
        self._panel, self._logic, self._ui = panel, panel.logic, panel.ui
        self._record: AuditRecord | None = None
        self._marking: Job | None = None
        self._shown: object = None
        ui = panel.ui
        self.view = TableView(ui.findingsView, self._show)
        self._reviews = [(ui.confirmButton, "confirmed"), (ui.dismissButton, "dismissed"), (ui.reopenButton, "open")]
        panel.onClick(ui.previousButton, lambda: self.view.step(-1))
        panel.onClick(ui.nextButton, lambda: self.view.step(1))
        for button, review in self._reviews:
            panel.onClick(button, partial(self._mark, review))
        self.flicker = qt.QTimer(ui.findingsTab)
        self.flicker.connect("timeout()", self._swap)
        ui.flickerButton.connect("toggled(bool)", self._setFlickering)
        ui.fadeSlider.connect("valueChanged(int)", lambda percent: self._logic.blend(percent / 100))
        # The keys work while the focus is in this tab, so that they take nothing from Slicer's own.
        keys = {"P": ui.previousButton, "N": ui.nextButton, "C": ui.confirmButton, "D": ui.dismissButton}
        for key, button in (keys | {"R": ui.reopenButton, "F": ui.flickerButton}).items():
            shortcut = qt.QShortcut(qt.QKeySequence(key), ui.findingsTab)
            shortcut.context, shortcut.autoRepeat = qt.Qt.WidgetWithChildrenShortcut, False
            shortcut.connect("activated()", button.click)
            button.toolTip = _("{tip} Key: {key}").format(tip=button.toolTip, key=key)
            button.focusPolicy = qt.Qt.TabFocus  # a click leaves the focus in the table
            button.connect("clicked()", lambda: ui.findingsView.setFocus())

    @property
    def current(self) -> FindingRecord | None:
        row = self.view.current
        return None if row is None or self._record is None else self._record["findings"][row]

    def refresh(self) -> None:
        ui, record, busy = self._ui, self._logic.auditResult(), self._panel.whyBusy()
        if record is not self._record:
            self._replace(record)
        if (shown := self._logic.shownPair()) is not self._shown:
            self._shown = shown
            if not self._panel.isOpening:  # the user may have gone further meanwhile
                self._follow()
        finding = self.current
        elsewhere = bool(not busy and finding and not (shown and {shown["a"]["id"], shown["b"]["id"]} <= _ids(finding)))
        for button in (ui.previousButton, ui.nextButton):
            enable(button, not self.view.table.rows and _("There are no findings."))
        for button, review in self._reviews:
            enable(
                button,
                busy,
                not finding and _("Choose a finding first."),
                elsewhere and _("The views do not show this finding. Click it first."),
                finding and finding["review"] == review and _("This finding is {review}.").format(review=review),
            )
        for control in (ui.fadeSlider, ui.flickerButton):
            enable(control, not self._logic.nodes.find("pair/b/scan") and _("The views do not show two scans."))
        self._logic.blend(ui.fadeSlider.value / 100)
        if elsewhere:
            ui.findingLabel.text = _("The views do not show this finding. Click it to review it.")
        elif finding:
            ui.findingLabel.text = _explanation(finding)
        elif record:
            ui.findingLabel.text = _("Choose a finding.") if record["findings"] else _("There is nothing to review.")
        else:
            ui.findingLabel.text = _("Press Audit to find copies, repeat scans and wrong IDs.")

    def showFirstOpen(self) -> None:
        self._ui.findingsView.setFocus()
        if self._record and self.view.current is None:
            rows = (row for row, one in enumerate(self._record["findings"]) if one["review"] == "open")
            if (row := next(rows, None)) is not None:
                self.view.choose(row)
                self._show(row)

    def _replace(self, record: AuditRecord | None) -> None:
        """The finding that was chosen stays so, if it is still there. In a reopened scene, it is the one on show."""
        before = self.current if record and self._record and record["library"] == self._record["library"] else None
        findings = record["findings"] if record else []
        rows = (row for row, one in enumerate(findings) if before and _identity(one) == _identity(before))
        if not self._record and (shown := self._logic.shownPair()):
            rows = (row for row, one in enumerate(findings) if one["shown"] == [shown["a"]["id"], shown["b"]["id"]])
        self._record = record
        self.view.show(record and tables.findingsTable(record), next(rows, None))

    def _follow(self) -> None:
        """Choose the finding in the views, which a script may have opened."""
        name, findings = self._logic.shownFinding(), self._record["findings"] if self._record else []
        for row in (row for row, one in enumerate(findings) if one["finding"] == name):
            self.view.choose(row)
            if self.view.current != row:  # the filter hides it
                self._ui.findingsFilter.text = ""
                self.view.choose(row)

    def _show(self, row: int) -> None:
        assert self._record is not None
        findings, logic = self._record["findings"], self._logic
        self._ui.findingLabel.text = _explanation(findings[row])
        if (not logic.busy or logic.job is self._marking) and logic.showFetched(findings[row]):
            self._panel.shownAtOnce()
        else:
            self._panel.open(logic.showFinding, findings[row])
        logic.fetchAhead([findings[later] for later in self.view.following(_FETCHED_AHEAD)])

    def _mark(self, review: str) -> None:
        """The next finding opens while the mark is being written."""
        if finding := self.current:
            self._marking = self._logic.mark(finding["finding"], review, wait=False)
            if review != "open":
                self.view.step(1)

    def _setFlickering(self, on: bool) -> None:
        if on:
            self.flicker.start(_FLICKER_MILLISECONDS)
        else:
            self.flicker.stop()
            self._ui.fadeSlider.value = 0

    def _swap(self) -> None:
        self._ui.fadeSlider.value = 0 if self._ui.fadeSlider.value else 100


def _explanation(finding: FindingRecord) -> str:
    return f"{finding['reason']} {finding['cure']}"


def _ids(finding: FindingRecord) -> set[int]:
    return {*finding["images"], *finding["shown"]}


def _identity(finding: FindingRecord) -> tuple[str, list[int]]:
    return finding["kind"], finding["images"]
