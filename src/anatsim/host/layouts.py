"""A module's own layouts. They are shown only while it is open, and then the user's layout comes back."""

from collections.abc import Mapping
from typing import Any

import qt
import slicer

_OURS = range(7300, 7400)
"""The numbers of both modules' layouts."""
_USERS, _FOLDED_PROBE = "AnatomicalSimilarity.UsersLayout", "AnatomicalSimilarity.FoldedProbe"
"""Properties of the layout manager, which outlast a reload."""
_SHORT_WINDOW = 900
"""In a window of fewer pixels, the Data Probe is folded along with our layout, or it would cover the answer."""
_SAVED_LAYOUT = "MainWindow/layout"


class Layouts:
    """`descriptions` are Slicer's layout XML, by number. Without a main window, nothing is done.

    Attributes
    ----------
    unattended : whether a panel's job is running, which the user may have left for another module.
    missed : whether something could not be shown for that reason.
    """

    def __init__(self, module: str, descriptions: Mapping[int, str]) -> None:
        self._module, self._descriptions = module, descriptions
        self._left: int | None = None
        self.unattended = self.missed = False

    def register(self) -> None:
        """Call this at start-up, so that saved scenes can use the layouts."""
        if manager := slicer.app.layoutManager():
            node = manager.layoutLogic().GetLayoutNode()
            for number, description in self._descriptions.items():
                if not node.IsLayoutDescription(number):
                    node.AddLayoutDescription(number, description)
            slicer.app.connect("aboutToQuit()", _start_with_users_layout)

    def show(self, number: int) -> bool:
        """Switch to a layout, and return whether it is on show. A script's call opens the module for that."""
        if not (manager := slicer.app.layoutManager()):
            return False
        if slicer.util.selectedModule() != self._module:
            if self.unattended:
                self.missed = True
                return False
            slicer.util.selectModule(self._module)
        if manager.layout != number:
            _borrow(number)
            slicer.app.processEvents(qt.QEventLoop.ExcludeUserInputEvents)  # the views take their size
        return True

    def make_room(self) -> None:
        """Call this when a saved scene may have brought one of the layouts."""
        if (manager := slicer.app.layoutManager()) and manager.layout in self._descriptions:
            _fold_probe()

    def give_back(self) -> None:
        """Return to the user's layout, unless they have chosen another since."""
        manager = slicer.app.layoutManager()
        if manager and manager.layout in self._descriptions:
            self._left = manager.layout
            manager.setLayout(_users_layout())
        if manager and manager.property(_FOLDED_PROBE):
            manager.setProperty(_FOLDED_PROBE, False)
            _data_probe().collapsed = False

    def resume(self, has_results: bool) -> None:
        """Show again the layout that was given back, if there is something to see in it."""
        left, self._left = self._left, None
        if left and has_results:
            _borrow(left)


def plot_view(tag: str) -> Any:
    """The Qt view of a plot view node, once a layout with it has been shown."""
    node, manager = slicer.mrmlScene.GetSingletonNode(tag, "vtkMRMLPlotViewNode"), slicer.app.layoutManager()
    widget = manager.viewWidget(node) if manager and node else None
    return widget.plotView() if widget else None


def _borrow(number: int) -> None:
    manager = slicer.app.layoutManager()
    if manager.layout not in _OURS:
        manager.setProperty(_USERS, manager.layout)
    _fold_probe()
    manager.setLayout(number)


def _fold_probe() -> None:
    if slicer.util.mainWindow().height < _SHORT_WINDOW and not _data_probe().collapsed:
        slicer.app.layoutManager().setProperty(_FOLDED_PROBE, True)
        _data_probe().collapsed = True


def _data_probe() -> Any:
    return slicer.util.mainWindow().findChild(qt.QWidget, "DataProbeCollapsibleWidget")


def _users_layout() -> int:
    """None is known if ours came with a saved scene."""
    earlier = slicer.app.layoutManager().property(_USERS)
    return slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView if earlier is None else earlier


def _start_with_users_layout() -> None:
    """Slicer has just saved its layout for the next start."""
    settings = qt.QSettings()
    if slicer.app.layoutManager() and int(settings.value(_SAVED_LAYOUT) or 0) in _OURS:
        settings.setValue(_SAVED_LAYOUT, _users_layout())
