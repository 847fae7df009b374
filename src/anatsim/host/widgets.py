"""The progress row, and small helpers for controls and errors."""

import html
import logging
import time
import traceback
from collections.abc import Sequence
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from anatsim.errors import InputError, explain
from anatsim.host.jobs import Job
from anatsim.host.process import Stage, WorkerError
from anatsim.scene.charts import restore_series
from anatsim.scene.owned import Owned

_BAR_HEIGHT = 10
_MARGIN = 8
_TITLE_WIDTH = 330


class ProgressRow:
    """A job's stage, a bar, the time left, and Cancel. Add `widget` to a layout; it shows only while a job runs."""

    def __init__(self) -> None:
        self.widget = qt.QWidget()
        self.label = qt.QLabel()
        self.label.textFormat = qt.Qt.PlainText
        self.label.wordWrap = True
        self.bar = qt.QProgressBar()
        self.bar.textVisible = False
        self.bar.setFixedHeight(_BAR_HEIGHT)
        self.cancel_button = qt.QPushButton(_("Cancel"))
        self.cancel_button.toolTip = _("Stop. What is finished is kept.")
        self.cancel_button.connect("clicked()", lambda: self._job.cancel() if self._job else None)
        layout = qt.QGridLayout(self.widget)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setVerticalSpacing(2)
        layout.setColumnStretch(0, 1)
        layout.addWidget(self.label, 0, 0)
        layout.addWidget(self.bar, 1, 0)
        layout.addWidget(self.cancel_button, 0, 1, 2, 1)
        self.widget.hide()
        self._job: Job | None = None
        self._first, self._first_time = Stage(""), 0.0

    def show(self, job: Job, wanted: bool = True) -> None:
        stage = job.stage
        # The rate is measured from the first finished step, as starting up says nothing about it.
        if job is not self._job or stage.name != self._first.name or not 0 < self._first.done <= stage.done:
            self._first, self._first_time = stage, time.monotonic()
        self._job = job
        self.widget.visible = job.running and wanted
        self.cancel_button.enabled = not job.cancelling
        self.bar.setRange(0, stage.total)
        self.bar.value = stage.done
        self.label.text = _("Stopping") if job.cancelling else self._describe(stage)

    def _describe(self, stage: Stage) -> str:
        if not stage.total:
            return stage.name
        text = _("{stage}: {done} of {total}").format(stage=stage.name, done=stage.done, total=stage.total)
        steps, elapsed = stage.done - self._first.done, time.monotonic() - self._first_time
        if not steps or elapsed < 1:
            return text
        left = elapsed / steps * (stage.total - stage.done)
        if left < 90:
            return _("{progress}, about {seconds} s left").format(progress=text, seconds=round(left))
        return _("{progress}, about {minutes} min left").format(progress=text, minutes=round(left / 60))


def plain_tooltip(text: str) -> str:
    """A tooltip that shows `text` as it is. Qt would take anything that looks like HTML for HTML."""
    return f'<p style="white-space: pre-wrap">{html.escape(text)}</p>'


def enable(button: Any, *objections: object) -> None:
    """Enable a button, unless one of the objections is a text: its tooltip then gives the first as the reason."""
    if button.property("tip") is None:
        button.setProperty("tip", button.toolTip)
    reason = next(filter(None, objections), None)
    button.enabled = reason is None
    button.toolTip = f"{reason}\n\n{button.property('tip')}" if reason else button.property("tip")


def set_text(label: Any, lines: Sequence[str]) -> None:
    """A label with no text takes no room."""
    label.text = "\n\n".join(lines)
    label.visible = bool(label.text)


def set_title(section: Any, text: str) -> None:
    """Give a collapsible section a title that holds a user's text, cut short so that it never widens the panel."""
    section.text = section.fontMetrics().elidedText(text, qt.Qt.ElideMiddle, _TITLE_WIDTH).replace("&", "&&")


def panel_scroller() -> Any:
    """The main window's scroll area, in which a module's panel lies."""
    return slicer.util.mainWindow().findChild(qt.QWidget, "ModulePanel").findChild(qt.QScrollArea)


def reveal(widget: Any) -> None:
    """Scroll a panel until all of a widget shows. Qt's own call shows only a table's current cell."""
    scroller = panel_scroller()
    if not scroller.widget().isAncestorOf(widget):  # another module is open by now, and Qt would crash
        return
    for corner in (widget.rect.bottomLeft(), widget.rect.topLeft()):
        scroller.ensureVisible(0, widget.mapTo(scroller.widget(), corner).y(), 0, _MARGIN)


def pixel_ratio() -> float:
    """The screen's scale, such as 2 at 200 %. Slicer applies it to the text in its views, but not to marks or lines."""
    return slicer.app.devicePixelRatio()


def show_error(error: Exception) -> None:
    """Tell the user, in a dialog if there is a main window. Only a fault of ours comes with details."""
    details = {}
    if not isinstance(error, InputError | OSError):
        log = error.log if isinstance(error, WorkerError) else "".join(traceback.format_exception(error))
        logging.error(log)
        details = {"detailedText": log}
    slicer.util.errorDisplay(explain(error) or repr(error), textFormat=qt.Qt.PlainText, **details)


def repair_after_loading(owner: str, view_tags: list[str]) -> None:
    """From now on, mend what loading a scene breaks in a module's charts and 3D views. Call this at start-up."""
    scene = slicer.mrmlScene

    def repair() -> None:
        restore_series(Owned(scene, owner))
        for tag in view_tags:
            view = scene.GetSingletonNode(tag, "vtkMRMLViewNode")
            if view and (camera := slicer.modules.cameras.logic().GetViewActiveCameraNode(view)):
                camera.ResetClippingRange()

    scene.AddObserver(scene.EndImportEvent, lambda *_: qt.QTimer.singleShot(0, repair))


def open_file(path: object) -> None:
    """Open a report or a folder in the program that the system has for it."""
    qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))
