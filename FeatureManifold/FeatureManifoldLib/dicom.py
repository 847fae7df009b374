"""Slicer's DICOM database: choosing series from it, in a dialog or in the DICOM module's browser."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from anatsim.errors import InputError


def openDatabase() -> Any:
    """Slicer's DICOM database, or None if it is closed."""
    database = getattr(slicer, "dicomDatabase", None)
    return database if database is not None and database.isOpen else None


def databaseFile() -> Path:
    database = openDatabase()
    if database is None or not database.patients():
        raise InputError(_("The DICOM database is empty. Import scans in the DICOM module, or choose a folder."))
    return Path(database.databaseFilename).absolute()


def seriesOfPatients(patientIDs: Collection[str]) -> list[str]:
    databaseFile()
    database = openDatabase()
    names = {patient: database.fieldForPatient("PatientID", patient) for patient in database.patients()}
    if unknown := sorted(set(patientIDs) - set(names.values())):
        raise InputError(_("The DICOM database has no PatientID {id}. Check its spelling.").format(id=unknown[0]))
    return [series for patient in names if names[patient] in patientIDs for _study, series in _seriesOf(patient)]


def filesOf(volumeNode: Any) -> list[str]:
    """The files in the database from which a volume was loaded, if all are there."""
    database = openDatabase()
    instances = (volumeNode.GetAttribute("DICOM.instanceUIDs") or "").split() if database else []
    files = [database.fileForInstance(instance) for instance in instances]
    return files if all(Path(file).is_file() for file in files) else []


def _seriesOf(patient: str) -> Iterator[tuple[str, str]]:
    database = openDatabase()
    for study in database.studiesForPatient(patient):
        yield from ((study, series) for series in database.seriesForStudy(study))


class SeriesChooser:
    """A dialog with a tick for each patient and series of the database."""

    def __init__(self, chosen: Collection[str]) -> None:
        databaseFile()
        self.dialog = qt.QDialog(slicer.util.mainWindow())
        self.dialog.windowTitle = _("Choose patients or series")
        self.dialog.resize(560, 520)
        self.search = qt.QLineEdit()
        self.search.placeholderText = _("Find a patient or a series")
        self.search.connect("textChanged(QString)", self._filter)
        self.tree = qt.QTreeWidget()
        self.tree.setHeaderHidden(True)
        self.tree.uniformRowHeights = True
        tick = qt.QPushButton(_("Tick all shown"))
        tick.connect("clicked()", lambda: self.tickShown(True))
        untick = qt.QPushButton(_("Untick all shown"))
        untick.connect("clicked()", lambda: self.tickShown(False))
        tick.toolTip = untick.toolTip = _("Series that the search hides stay as they are.")
        self.search.toolTip = _("Show only the series whose patient, date, modality or description holds this text.")
        buttons = qt.QDialogButtonBox()
        buttons.standardButtons = qt.QDialogButtonBox.Ok | qt.QDialogButtonBox.Cancel
        buttons.addButton(tick, qt.QDialogButtonBox.ActionRole)
        buttons.addButton(untick, qt.QDialogButtonBox.ActionRole)
        buttons.connect("accepted()", self.dialog, "accept()")
        buttons.connect("rejected()", self.dialog, "reject()")
        layout = qt.QVBoxLayout(self.dialog)
        for widget in (self.search, self.tree, buttons):
            layout.addWidget(widget)
        self._patients: list[tuple[Any, dict[str, Any]]] = []
        self._fill(set(chosen))

    def chosen(self) -> list[str]:
        return [
            series
            for _patient, items in self._patients
            for series, item in items.items()
            if item.checkState(0) == qt.Qt.Checked
        ]

    def tickShown(self, ticked: bool) -> None:
        for _patient, items in self._patients:
            for item in items.values():
                if not item.isHidden():
                    item.setCheckState(0, qt.Qt.Checked if ticked else qt.Qt.Unchecked)

    def _fill(self, chosen: set[str]) -> None:
        database = openDatabase()
        for patient in database.patients():
            names = [database.fieldForPatient(field, patient) for field in ("PatientID", "PatientsName")]
            parent = qt.QTreeWidgetItem(self.tree)
            parent.setText(0, ", ".join(dict.fromkeys(filter(None, names))))
            parent.setFlags(parent.flags() | qt.Qt.ItemIsAutoTristate)
            items = {}
            for study, series in _seriesOf(patient):
                words = [database.fieldForSeries(field, series) for field in ("Modality", "SeriesDescription")]
                items[series] = item = qt.QTreeWidgetItem(parent)
                item.setText(0, "  ".join([database.fieldForStudy("StudyDate", study), *words]))
                item.setCheckState(0, qt.Qt.Checked if series in chosen else qt.Qt.Unchecked)
            self._patients.append((parent, items))
        self.tree.sortItems(0, qt.Qt.AscendingOrder)

    def _filter(self, text: str) -> None:
        for patient, items in self._patients:
            for item in items.values():
                item.setHidden(text.casefold() not in f"{patient.text(0)} {item.text(0)}".casefold())
            patient.setHidden(all(item.isHidden() for item in items.values()))


class BrowserMenu(qt.QObject):
    """Adds an entry to the context menus of both DICOM browsers, which calls `onChosen(seriesUIDs)`.

    Neither has a call for that, but each menu is a child of the browser's widget, and can be amended before it opens.
    """

    def __init__(self, onChosen: Callable[[list[str]], object]) -> None:
        super().__init__(slicer.util.mainWindow())
        self._onChosen = onChosen
        self._tables: Any = None
        self._visual: Any = None
        self._asked = False
        slicer.util.moduleSelector().connect("moduleSelected(QString)", self._watch)
        self._watch(slicer.util.selectedModule())

    def eventFilter(self, browser: Any, event: Any) -> bool:
        if event.type() == qt.QEvent.ChildPolished:
            for menu in browser.children():
                if menu.inherits("QMenu") and not menu.property("amended"):
                    menu.setProperty("amended", True)
                    (self._amendVisual if browser == self._visual else self._amendTables)(menu)
        return False

    def _watch(self, module: str) -> None:
        browsers = slicer.util.getModuleWidget("DICOM").browserWidget if module == "DICOM" else None
        if not browsers or browsers.dicomVisualBrowser == self._visual:
            return
        self._tables, self._visual = browsers.dicomBrowser.dicomTableManager(), browsers.dicomVisualBrowser
        self._tables.installEventFilter(self)
        self._visual.installEventFilter(self)
        patients = self._visual.patientView()
        for view, level, seriesOf in [
            (patients, "patient", lambda patient: [series for _study, series in _seriesOf(patient)]),
            (patients.studyListView(), "study", lambda study: openDatabase().seriesForStudy(study)),
            (patients.studyListView(), "series", lambda series: [series]),
        ]:
            view.connect(f"{level}ContextMenuRequested(QPoint,QStringList)", partial(self._afterVisualMenu, seriesOf))

    def _amendTables(self, menu: Any) -> None:
        if series := list(self._tables.currentSeriesSelection() or self._tables.seriesTable().uidsForAllRows()):
            action = menu.addAction(_("Audit {count} series in Feature Manifold").format(count=len(series)))
            action.connect("triggered()", lambda: self._onChosen(series))

    def _amendVisual(self, menu: Any) -> None:
        menu.addAction(_("Audit in Feature Manifold")).connect("triggered()", lambda: setattr(self, "_asked", True))

    def _afterVisualMenu(self, seriesOf: Callable[[str], Iterable[str]], _place: Any, clicked: Iterable[str]) -> None:
        """Only this signal tells what was clicked, which need not be selected. It comes once the menu has closed."""
        asked, self._asked = self._asked, False
        if asked:
            self._onChosen([series for each in clicked for series in seriesOf(each)])
