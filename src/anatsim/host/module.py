"""The base classes of both modules' Logic and panel.

    class ExampleLogic(Logic):
        parameterClass = ExampleParameterNode

        @job
        def compare(self, a, b, keepAll=False):
            record = yield from self.worker("shape", "compare", a, b, keepAll=keepAll)
            fill_table(self.nodes.node("overlaps", "vtkMRMLTableNode", "Overlaps"), ...)
            return record

    class ExampleWidget(Panel):
        logicClass = ExampleLogic

        def setup(self):
            super().setup()
            self.onClick(self.ui.compareButton, lambda: self.logic.compare(a, b, wait=False))

        def refresh(self):
            enable(self.ui.compareButton, self.whyBusy())

A script calls `ExampleLogic().compare(a, b)`, which blocks, and returns the record or raises.
"""

import functools
import json
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic, ScriptedLoadableModuleWidget
from slicer.util import VTKObservationMixin

from anatsim.errors import Cancelled, InputError
from anatsim.host import interpreters, packages
from anatsim.host.flags import flags
from anatsim.host.inspection import is_in_sight
from anatsim.host.jobs import Job, Steps
from anatsim.host.labels import WrappedLabels
from anatsim.host.layouts import Layouts
from anatsim.host.process import Stage, WorkerError
from anatsim.host.widgets import ProgressRow, reveal, set_text, show_error
from anatsim.scene.owned import Owned

HOMEPAGE = "https://github.com/AnatomicalSimilarity/SlicerAnatomicalSimilarity"
CONTRIBUTORS = ["AnatomicalSimilarity developers"]
_LAYOUT_MILLISECONDS = 50
_LONG_SECONDS = 0.5


def job(method: Callable[..., Steps[Any]]) -> Callable[..., Any]:
    """Make a Logic's generator method a call that blocks and returns its result; or, with `wait=False`, its Job."""

    @functools.wraps(method)
    def call(self: "Logic", *args: Any, wait: bool = True, **kwargs: Any) -> Any:
        return self.run(method(self, *args, **kwargs), wait)

    return call


class Logic(ScriptedLoadableModuleLogic):
    """Runs one job at a time. `nodes` are the scene nodes that the module made; `job` is the latest job."""

    parameterClass: Any
    """The module's @parameterNodeWrapper class."""

    def __init__(self) -> None:
        super().__init__()
        self.nodes = Owned(slicer.mrmlScene, self.moduleName)
        self.job: Job | None = None
        self.onJobChanged: Callable[[Job], None] = lambda job: None
        self.optionLabels: Mapping[str, str] = {}
        self.servesPanel = False
        self._parsed: dict[str, tuple[int, Any]] = {}

    def getParameterNode(self) -> Any:
        return self.parameterClass(super().getParameterNode())

    @property
    def busy(self) -> bool:
        return self.job is not None and self.job.running

    @property
    def isScripted(self) -> bool:
        """Whether a script started the latest job, so that the panel does not know its settings."""
        return not self.servesPanel or (self.job is not None and self.job.blocking)

    def result(self) -> Any:
        """Override this to return the main result, which is empty if there is none."""

    def redraw(self) -> None:
        """Override this to draw the kept results again, and show them in the views."""

    def cancel(self) -> None:
        """Stop the running job, if any. What is finished is kept."""
        if self.job:
            self.job.cancel()

    @job
    def installPackages(self) -> Steps[None]:
        """Download the worker's Python packages into the extension's private folder, unless they are there."""
        if not packages.is_installed():
            yield from packages.install()

    def run(self, steps: Steps[Any], wait: bool = True) -> Any:
        """Start a job. Returns its result if `wait`, and otherwise the Job."""
        if self.busy:
            raise InputError(_("Another job is still running. Wait for it, or cancel it."))
        labels = {} if wait else self.optionLabels  # a panel never waits, so whoever does is a script
        self.job = started = Job(steps, wait, self._onChange, labels)
        self.onJobChanged(started)
        return started.wait() if wait else started

    def worker(self, *arguments: object, **options: object) -> Steps[Any]:
        """In a job, `yield from` this to run an `anatsim` command and get its JSON. `options` become `flags`."""
        yield from self._needPackages()
        return json.loads((yield packages.worker([*map(str, arguments), *flags(**options), "--json"])))

    def _needPackages(self) -> Steps[None]:
        if not packages.is_installed():
            self._getConsent()
            yield from packages.install()
            yield Stage(_("Starting"))

    def _onChange(self, changed: Job) -> None:
        self.onJobChanged(changed)
        if not changed.running and self.isScripted:  # the panel may have another Logic, but it watches this node
            super().getParameterNode().Modified()

    def _keep(self, role: str, name: str, record: Mapping[str, Any]) -> Any:
        """Keep a command's JSON in a hidden node, which a saved scene holds without rounding."""
        node = self.nodes.node(role, "vtkMRMLScriptedModuleNode", name)
        node.SetParameter("json", json.dumps(record))
        self._parsed[role] = node.GetMTime(), record
        return node

    def _recall(self, role: str) -> dict[str, Any]:
        """What was kept under a role; empty if nothing was."""
        node = self.nodes.find(role)
        if node is None or not node.HasParameter("json"):
            return {}
        if self._parsed.get(role, [None])[0] != node.GetMTime():
            self._parsed[role] = node.GetMTime(), json.loads(node.GetParameter("json"))
        return self._parsed[role][1]

    def _getConsent(self) -> None:
        """Only a panel asks: a script must never wait on a dialog."""
        if slicer.app.testingEnabled():
            return
        if self.job is None or self.job.blocking or not slicer.util.mainWindow():
            line = f"import {self.moduleName}; {self.moduleName}.{self.moduleName}Logic().installPackages()"
            message = _("Some Python packages are needed first. To download them, run this once:\n{line}")
            raise WorkerError(message.format(line=line))
        question = _(
            "This module needs some Python packages that Slicer lacks, such as numba and scikit-learn. Download them "
            "now? They take about 400 MB.\n\nSlicer's own packages stay as they are. The new ones go in:\n{folder}"
        ).format(folder=packages.folder())
        if not slicer.util.confirmOkCancelDisplay(question, _("Install Python packages"), textFormat=qt.Qt.PlainText):
            raise Cancelled(_("Nothing was installed."))


class Panel(ScriptedLoadableModuleWidget, VTKObservationMixin):
    """Loads Resources/UI/<module>.ui as `ui`, and keeps it bound to `parameters` while the module is shown.

    The .ui file has an empty QWidget `progressArea`, for the progress row, which takes the place of its `runArea`
    during a job; and a QLabel `outcomeLabel`, which says if the latest job did not finish. While the row is out of
    sight, the status bar has another. Every label is made plain text, as names come from users' files.
    """

    logicClass: Callable[[], Any]
    layouts: Layouts

    def __init__(self, parent: Any = None) -> None:
        VTKObservationMixin.__init__(self)
        self.parameters: Any = None
        self._guiTag: Any = None
        self._entered = False
        self._postponed: Callable[[], object] | None = None
        ScriptedLoadableModuleWidget.__init__(self, parent)

    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        root = slicer.util.loadUI(self.resourcePath(f"UI/{self.moduleName}.ui"))
        self.layout.addWidget(root)
        self.ui = slicer.util.childWidgetVariables(root)
        root.setMRMLScene(slicer.mrmlScene)
        for label in slicer.util.findChildren(root, className="QLabel"):
            label.textFormat = qt.Qt.PlainText
        for edit in slicer.util.findChildren(root, className="ctkPathLineEdit"):
            # By itself it reports only the paths that exist, so a field could not be cleared.
            edit.findChild(qt.QLineEdit).connect("textChanged(QString)", functools.partial(_reportPath, edit))
        self.progress = ProgressRow()
        area = qt.QVBoxLayout(self.ui.progressArea)
        area.setContentsMargins(0, 0, 0, 0)
        area.addWidget(self.progress.widget)
        self.statusProgress = ProgressRow()
        self.statusProgress.label.wordWrap = False
        if window := slicer.util.mainWindow():
            window.statusBar().insertPermanentWidget(0, self.statusProgress.widget)
            self.statusProgress.widget.hide()

        self.labels = WrappedLabels(root)
        self.ui.outcomeLabel.hide()

        self.logic = self.logicClass()
        self.logic.servesPanel = True
        self.logic.onJobChanged = self._onJobChanged
        self.logic.optionLabels = self.optionLabels()
        self._wasBusy, self._busySince = False, 0.0
        self._resultAtOutcome: Any = None
        self.layouts.missed = bool(self.logic.result())  # from before this panel was made
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, self._onSceneClosing)
        self.addObserver(scene, scene.EndCloseEvent, self._onSceneReplaced)
        self.addObserver(scene, scene.EndImportEvent, self._onSceneLoaded)

    def refresh(self) -> None:
        """Override this to bring the widgets up to date. It is called only while `parameters` is bound: on entering,
        when a parameter changes, when a job starts or ends, and when a scene was closed or loaded."""

    def optionLabels(self) -> Mapping[str, str]:
        """Override this to have messages name an option, such as "keep_all", by the label of its control.

        A key like "align=rigid" gives the label of one choice.
        """
        return {}

    def jobEnded(self, job: Job) -> None:
        """Override this to go on from a job, which may have failed. It is called after `refresh`."""

    def whyBusy(self) -> str:
        """An objection for `enable`, while a job runs."""
        return _("Wait for the running job, or cancel it.") if self.logic.busy else ""

    def scrollTo(self, widget: Any) -> None:
        """Bring a part of the panel into sight, once the panel has been laid out."""
        if self._entered and slicer.util.mainWindow():
            qt.QTimer.singleShot(_LAYOUT_MILLISECONDS, lambda: reveal(widget))

    def foldInput(self, folded: bool) -> None:
        """Fold the .ui file's `inputSection` to give an answer room, or open it; and go to the panel's top."""
        self.ui.inputSection.collapsed = folded
        self.scrollTo(self.ui.inputSection)

    def onClick(self, button: Any, action: Callable[[], object]) -> None:
        button.connect("clicked()", lambda: self.attempt(action))

    def attempt(self, action: Callable[[], object]) -> None:
        """Do what the user asked for, and show any error."""
        try:
            action()
        except Cancelled:
            pass
        except Exception as error:
            show_error(error)

    def whenOpen(self, action: Callable[[], object]) -> None:
        """Attempt something now; or, if the user has gone to another module, when they come back."""
        if self._entered:
            self.attempt(action)
        else:
            self._postponed = action

    def enter(self) -> None:
        self._entered = True
        self.layouts.resume(bool(self.logic.nodes.all()))
        self._bind(self.logic.getParameterNode())
        qt.QTimer.singleShot(0, self._catchUp)  # Slicer is still switching modules

    def exit(self) -> None:
        self._entered = False
        self.layouts.give_back()
        self._bind(None)

    def cleanup(self) -> None:
        self.logic.onJobChanged = lambda job: None  # the widgets are about to go
        self.logic.cancel()
        self.statusProgress.widget.deleteLater()
        self._entered = False
        self._bind(None)
        self.removeObservers()

    def onReload(self) -> None:
        """Slicer's Reload runs only the module's own file again. `anatsim` stays, as the other module holds it too."""
        for name in [name for name in sys.modules if name.partition(".")[0] == f"{self.moduleName}Lib"]:
            del sys.modules[name]
        interpreters.dismiss_all()
        self.layouts.give_back()
        super().onReload()
        slicer.util.getModuleWidget(self.moduleName).enter()

    def _bind(self, parameters: Any) -> None:
        if self.parameters:
            self.parameters.disconnectGui(self._guiTag)
            self.removeObserver(self.parameters, vtk.vtkCommand.ModifiedEvent, self._refreshIfBound)
        self.parameters = parameters
        if parameters:
            self._guiTag = parameters.connectGui(self.ui)
            self.addObserver(parameters, vtk.vtkCommand.ModifiedEvent, self._refreshIfBound)
            self._refresh()

    def _refresh(self) -> None:
        if self._resultAtOutcome is not (self.logic.result() or None):  # a script has brought a newer one
            self.ui.outcomeLabel.hide()
        self.refresh()
        self.labels.fit()

    def _catchUp(self) -> None:
        if self._entered and self.layouts.missed:
            self.layouts.missed = False
            self.layouts.make_room()
            self.attempt(self.logic.redraw)
            self._refreshIfBound()
        if self._entered and (action := self._postponed):
            self._postponed = None
            if not self.logic.busy:
                self.attempt(action)

    def _refreshIfBound(self, *_event: object) -> None:
        if self.parameters and not slicer.mrmlScene.IsBatchProcessing():
            self._refresh()

    def _onSceneClosing(self, *_event: object) -> None:
        self.logic.cancel()
        self._bind(None)
        self._postponed = None
        self.layouts.give_back()
        self.ui.outcomeLabel.hide()

    def _onSceneLoaded(self, *_event: object) -> None:
        """Only a bundle holds the hidden tables behind the plots, so they are drawn again."""
        self._onSceneReplaced()
        self.layouts.missed = True
        qt.QTimer.singleShot(0, self._catchUp)

    def _onSceneReplaced(self, *_event: object) -> None:
        if self._entered:
            self._bind(self.logic.getParameterNode())

    def _onJobChanged(self, changed: Job) -> None:
        self.progress.show(changed)
        if slicer.util.mainWindow():
            isLong = self._wasBusy and time.monotonic() - self._busySince > _LONG_SECONDS
            self.statusProgress.show(changed, isLong and not is_in_sight(self.progress.cancel_button))
        if changed.running == self._wasBusy:
            return
        self._wasBusy, self._busySince = changed.running, time.monotonic()
        self.layouts.unattended = changed.running and not changed.blocking
        self.ui.runArea.visible = not changed.running
        self._resultAtOutcome = self.logic.result() or None
        set_text(self.ui.outcomeLabel, [self._outcome(changed.error)] if changed.error else [])
        self._refreshIfBound()
        if changed.error and not isinstance(changed.error, Cancelled) and not changed.blocking:
            show_error(changed.error)
        if not changed.running:
            self.jobEnded(changed)

    def _outcome(self, error: Exception) -> str:
        what = str(error) if isinstance(error, Cancelled) else _("The last job failed.")
        return _("{what} The results below are from before.").format(what=what) if self.logic.result() else what


def _reportPath(edit: Any, text: str) -> None:
    edit.currentPathChanged(text)
