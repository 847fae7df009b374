"""What the tests in the main window share: a laptop's window, and a user who can only click what is in sight."""

import os
import tempfile
import time
import unittest
from pathlib import Path

import qt
import slicer

from anatsim.host import packages
from anatsim.host.entrances import open_panel
from anatsim.host.inspection import click, flaws, is_in_sight

LAPTOP = (1366, 768)
USERS_LAYOUT = slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView

# The samples and libraries go in a folder of this run's own, but the packages are shared.
os.environ["ANATSIM_PACKAGES"] = str(packages.folder().parent)
os.environ["XDG_DATA_HOME"] = os.environ["ANATSIM_TEST_WORKSPACE"]

# Slicer's start can turn the log's icon red. Having been seen, it shows only what is logged from now on.
for visible in (True, False):
    slicer.util.setErrorLogVisible(visible)


def pause(seconds=0.2):
    """At least so long. A layout needs several turns of the event loop to settle, however busy the machine is."""
    for _ in range(round(seconds / 0.01)):
        slicer.app.processEvents()
        time.sleep(0.01)


def loose_items():
    """The names at the top of the Data module."""
    tree, items = slicer.mrmlScene.GetSubjectHierarchyNode(), []
    tree.GetItemChildren(tree.GetSceneItemID(), items)
    return [tree.GetItemName(item) for item in items]


def offered(class_name):
    """The names of the nodes of a class that other modules' selectors offer."""
    return [node.GetName() for node in slicer.util.getNodesByClass(class_name) if not node.GetHideFromEditors()]


def choose_in_menu(menu, text):
    """Click the entry that holds a text. The menu is closed in any case, as it blocks."""
    try:
        (action,) = [action for action in menu.actions() if action.visible and text in action.text]
        click(menu, menu.actionGeometry(action).center())
    finally:
        menu.close()


class WindowCase(unittest.TestCase):
    module: str
    folded: str
    """The sections that a new panel has folded."""

    def setUp(self):
        slicer.mrmlScene.Clear()
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.window, self.layouts = slicer.util.mainWindow(), slicer.app.layoutManager()
        self.window.setFixedSize(*LAPTOP)
        slicer.util.selectModule("Data")
        self.layouts.setLayout(USERS_LAYOUT)
        self.open()
        for name in self.folded.split():
            getattr(self.ui, name).collapsed = True
        self.addCleanup(self.settle)
        pause()

    def on_next_popup(self, find, act):
        """Call `act` on the dialog or menu that `find` returns, once it is open. Returns the timer that looks."""
        timer = qt.QTimer()

        def look():
            if popup := find():
                timer.stop()
                act(popup)

        timer.connect("timeout()", look)
        timer.start(50)
        self.addCleanup(timer.stop)
        return timer

    def open(self):
        self.panel = open_panel(self.module)
        self.ui, self.logic = self.panel.ui, self.panel.logic

    def settle(self):
        pause(0.1)
        while self.logic.busy:
            pause(0.1)
        pause()

    def push(self, widget, scroll=False):
        """Click, and wait for what that starts to succeed."""
        if scroll:
            self.panel.scrollTo(widget)
            pause()
        earlier = self.logic.job
        click(widget)
        self.settle()
        if self.logic.job is not earlier:
            self.assertIsNone(self.logic.job.error)

    def unfold(self, section):
        section.collapsed = False
        pause()

    def click_row(self, view, row):
        click(view.viewport(), view.visualRect(view.model().index(row, 0)).center())

    def check_looks(self, *needed):
        """In both styles, nothing is clipped or overprinted, and the `needed` widgets show without scrolling."""
        for style in ("Dark Slicer", "Light Slicer"):
            self.set_style(style)
            self.assertEqual(flaws(self.panel.parent), [])
            self.assertEqual([widget.objectName for widget in needed if not is_in_sight(widget)], [])

    def check_flaws(self):
        pause()
        self.assertEqual(flaws(self.panel.parent), [])

    def set_style(self, style):
        slicer.app.setStyle(style)
        slicer.app.setPalette(slicer.app.style().standardPalette())
        pause()

    def picture(self, name):
        """With ANATSIM_SCREENSHOTS set to a folder, take one of the manual's pictures."""
        if folder := os.environ.get("ANATSIM_SCREENSHOTS"):
            pause(0.5)
            slicer.util.forceRenderAllViews()
            self.window.grab().save(str(Path(folder, f"{name}.png")))

    def drop(self, path, reader=None):
        """Drop a file or folder on the window. Returns the readers on offer, if Slicer asks for one.

        Without a `reader`, the dialog that opens is accepted, and its title returned.
        """
        data, readers = qt.QMimeData(), []
        data.setUrls([qt.QUrl.fromLocalFile(str(path))])

        def answer(dialog):
            if reader:
                box = dialog.findChild(qt.QComboBox)
                readers.extend(box.itemText(row) for row in range(box.count))
                box.currentIndex = next(row for row, text in enumerate(readers) if reader in text)
            else:
                readers.append(dialog.windowTitle)
            dialog.accept()

        looking = self.on_next_popup(qt.QApplication.activeModalWidget, answer)
        for kind in (qt.QDragEnterEvent, qt.QDropEvent):
            place = qt.QPoint(5, 5) if kind is qt.QDragEnterEvent else qt.QPointF(5, 5)
            qt.QApplication.sendEvent(self.window, kind(place, qt.Qt.CopyAction, data, qt.Qt.LeftButton, 0))
        self.settle()
        looking.stop()
        return readers

    def choose_in_data_module(self, item, text):
        slicer.util.selectModule("Data")
        tree = slicer.util.findChild(slicer.util.getModuleGui("Data"), "SubjectHierarchyTreeView")
        tree.setCurrentItem(item)
        pause()
        self.on_next_popup(qt.QApplication.activePopupWidget, lambda menu: choose_in_menu(menu, text))
        tree.customContextMenuRequested(tree.visualRect(tree.currentIndex()).center())
        self.settle()
        self.assertEqual(slicer.util.selectedModule(), self.module)

    def check_layout_is_given_back(self):
        ours = self.layouts.layout
        self.assertNotEqual(ours, USERS_LAYOUT)
        slicer.util.selectModule("Data")
        self.assertEqual(self.layouts.layout, USERS_LAYOUT)
        self.open()
        pause()
        self.assertEqual(self.layouts.layout, ours)

    def cancel(self, button):
        """Start a job, and press Cancel once its worker runs."""
        click(button)
        while self.logic.busy and not self.logic.job.process:
            slicer.app.processEvents()
        slicer.app.processEvents()
        click(self.panel.progress.cancel_button)
        self.settle()
        self.assertIn("Cancelled", self.ui.outcomeLabel.text)
        self.assertTrue(is_in_sight(self.ui.outcomeLabel))

    def save_loose_files(self):
        """Press Save in File > Save Data, which writes a .mrml file and a file for each node that it lists."""
        slicer.mrmlScene.SetRootDirectory(str(self.folder))
        slicer.mrmlScene.SetURL(scene := str(self.folder / "scene.mrml"))

        def save(dialog):
            dialog.findChild(qt.QDialogButtonBox, "ButtonBox").button(qt.QDialogButtonBox.Save).click()

        self.on_next_popup(qt.QApplication.activeModalWidget, save)
        slicer.util.openSaveDataDialog()
        return scene

    def reopen_bundle(self):
        self.assertTrue(slicer.util.saveScene(scene := str(self.folder / "scene.mrb")))
        self.reopen(scene)

    def reopen_loose_files(self):
        self.reopen(self.save_loose_files())

    def plotted(self, role):
        """The number of points in each series of a chart."""
        chart = self.logic.nodes.find(role)
        series = map(chart.GetNthPlotSeriesNode, range(chart.GetNumberOfPlotSeriesNodes()))
        return [one.GetTableNode().GetNumberOfRows() for one in series]

    def reopen(self, scene):
        slicer.mrmlScene.Clear()
        pause()
        self.assertEqual((self.layouts.layout < 7300, loose_items(), self.ui.resultArea.visible), (True, [], False))
        slicer.util.loadScene(scene)
        self.settle()
        self.assertTrue(self.window.findChild(qt.QWidget, "DataProbeCollapsibleWidget").collapsed)

    def reload(self):
        self.panel.onReload()
        self.open()
        self.settle()
