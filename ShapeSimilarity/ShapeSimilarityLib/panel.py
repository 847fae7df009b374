"""The panel. It reads the settings, calls the Logic, and shows what the Logic keeps in the scene."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from anatsim.errors import InputError
from anatsim.host.jobs import Job
from anatsim.host.module import Panel
from anatsim.host.widgets import enable, open_file, plain_tooltip, set_text, set_title
from anatsim.scene import shapes
from ShapeSimilarityLib import inputs, views
from ShapeSimilarityLib.logic import ShapeSimilarityLogic
from ShapeSimilarityLib.meshing_section import MeshingSection
from ShapeSimilarityLib.parameters import optionLabels
from ShapeSimilarityLib.results import Results, setChoices
from ShapeSimilarityLib.settings import CompareSettings
from ShapeSimilarityLib.subjects import SubjectColumns

_PATHS = ("pairs", "subjectsTable", "surface", "surfacePoints", "newShapes")
_PATHS_OF_MESHING = ("labelMaps", "mirror", "meshes", "template", "landmarks")
_MOST_SENTENCES = 3


class ShapeSimilarityWidget(Panel):
    logicClass = ShapeSimilarityLogic
    layouts = views.LAYOUTS

    def setup(self) -> None:
        super().setup()
        ui = self.ui
        self.results = Results(self)
        self.meshing = MeshingSection(self, self._options)
        self.subjects = SubjectColumns(self)
        self._hidden: list[Any] = []
        self._exporting: Job | None = None
        self.sceneMenu = qt.QMenu(ui.addSceneButton)
        self.sceneMenu.connect("aboutToShow()", self.fillSceneMenu)
        ui.addSceneButton.setMenu(self.sceneMenu)
        for name in _PATHS + _PATHS_OF_MESHING:
            getattr(ui, f"{name}Edit").connect("currentPathChanged(QString)", partial(self._setPath, name))
        ui.inputSection.connect("contentsCollapsed(bool)", lambda _collapsed: self._refreshIfBound())
        ui.modelsList.connect("itemSelectionChanged()", self._refreshButtons)
        ui.newShapeSelector.connect("currentNodeChanged(bool)", lambda _valid: self._refreshIfBound())
        for button, action in [
            (ui.addFolderButton, self._addFolder),
            (ui.addFileButton, self._addFiles),
            (ui.removeButton, self._remove),
            (ui.sampleButton, lambda: self.logic.makeSampleShapes(wait=False)),
            (ui.compareButton, lambda: self.logic.compare(**self._options(), wait=False)),
            (ui.qualityButton, lambda: self.logic.evaluate(**self._reading(), wait=False)),
            (ui.projectButton, self._project),
            (ui.reportButton, lambda: open_file(self.logic.report())),
            (ui.exportButton, self._export),
        ]:
            self.onClick(button, action)
        self._soon = qt.QTimer()  # one redraw for a burst of changes, such as loading a hundred files
        self._soon.setSingleShot(True)
        self._soon.connect("timeout()", self._refreshIfBound)
        for event in (slicer.mrmlScene.NodeAddedEvent, slicer.mrmlScene.NodeRemovedEvent):
            self.addObserver(slicer.mrmlScene, event, self._refreshSoon)

    def enter(self) -> None:
        super().enter()
        views.hide(node for node in self._hidden if node.GetScene())

    def exit(self) -> None:
        self._hidden = views.showHidden()
        super().exit()

    def cleanup(self) -> None:
        self.results.cleanup()
        self._soon.stop()
        super().cleanup()

    def refresh(self) -> None:
        for name in _PATHS + _PATHS_OF_MESHING:
            if (edit := getattr(self.ui, f"{name}Edit")).currentPath != getattr(self.parameters, name):
                edit.currentPath = getattr(self.parameters, name)
        self._refreshList()
        self.meshing.refresh()
        self._refreshProjection()
        self.subjects.refresh()
        self.results.refresh()
        self._refreshButtons()

    def optionLabels(self) -> dict[str, str]:
        return optionLabels()

    def jobEnded(self, job: Job) -> None:
        exported = job is self._exporting and job.error is None
        set_text(self.ui.exportLabel, [_("Exported to {folder}").format(folder=job.result)] if exported else [])

    def takeDropped(self, paths: Sequence[Path]) -> None:
        self.addModels(*paths)

    def addModels(self, *models: Any) -> None:
        """Add to the list, and show it."""
        self.logic.addModels(*models)
        self.foldInput(False)

    def chooseNewShape(self, node: Any) -> None:
        """Open the section that projects, on a node."""
        self.ui.projectSection.collapsed = False
        self.ui.newShapeSelector.setCurrentNode(node)
        self.scrollTo(self.ui.projectButton)

    def fillSceneMenu(self) -> None:
        self.sceneMenu.clear()
        groups = shapes.groups(slicer.mrmlScene)
        for group in groups:
            action = self.sceneMenu.addAction("{} ({})".format(*inputs.describeGroup(group)).replace("&", "&&"))
            action.connect("triggered()", partial(self.attempt, partial(self.logic.addModels, group)))
        if not groups:
            action = self.sceneMenu.addAction(_("None yet: put models or markups in a folder, in the Data module"))
            action.connect("triggered()", lambda: slicer.util.selectModule("Data"))

    def _refreshSoon(self, *_event: object) -> None:
        self._soon.start(100)

    def _refreshList(self) -> None:
        ui, entries = self.ui, self.logic.models()
        described = [inputs.describe(entry) for entry in entries]
        texts = [f"{name}  ({place})" for name, place in described]
        if texts != [ui.modelsList.item(row).text() for row in range(ui.modelsList.count)]:
            ui.modelsList.clear()
            for row, text in enumerate(texts):
                ui.modelsList.addItem(text)
                ui.modelsList.item(row).setToolTip(plain_tooltip(text))
        listed = _("Models: {names}").format(names=", ".join(name for name, _place in described))
        set_title(ui.inputSection, listed if entries and ui.inputSection.collapsed else _("Models"))
        ui.hintLabel.visible = ui.sampleButton.visible = not entries
        setChoices(
            ui.projectModelBox, [(name, entry) for (name, _place), entry in zip(described, entries, strict=True)]
        )
        record = self.logic.result()
        words = CompareSettings.of(self.parameters).words()
        ui.staleLabel.visible = bool(record) and record["arguments"] != [*entries, *words]

    def _refreshProjection(self) -> None:
        ui, record = self.ui, self.logic.result("projection")
        ui.newShapesEdit.enabled = ui.newShapeSelector.currentNode() is None
        lines = record.get("sentences", [])
        if len(lines) > _MOST_SENTENCES:
            lines = [*lines[:_MOST_SENTENCES], _("The first is shown in 3D. All are under Plots and tables.")]
        set_text(ui.projectionLabel, [*lines, *record.get("warnings", ())])

    def _refreshButtons(self) -> None:
        if not self.parameters:
            return
        ui, busy, entries = self.ui, self.whyBusy(), self.logic.models()
        hasGroups = self.parameters.subjectsTable.strip() or any(entry.lower().endswith(".csv") for entry in entries)
        tooFew = len(entries) < (1 if hasGroups else 2)
        enable(ui.compareButton, busy, tooFew and _("List two or more models, or one with a table of groups."))
        for button in (ui.qualityButton, ui.projectButton):
            enable(button, busy, not entries and _("Add a model to the list first."))
        for button in (ui.makeButton, ui.sampleButton, ui.sampleSegmentsButton, ui.exportButton):
            enable(button, busy)
        enable(ui.removeButton, not ui.modelsList.selectedItems() and _("Select models on the list first."))
        ui.exportButton.visible = any(map(self.logic.result, ("comparison", "quality", "projection")))

    def _setPath(self, name: str, path: str) -> None:
        if self.parameters:
            setattr(self.parameters, name, path)

    def _options(self) -> dict[str, Any]:
        """The settings of a comparison, as keywords of the Logic."""
        return asdict(CompareSettings.of(self.parameters))

    def _reading(self) -> dict[str, Any]:
        return CompareSettings.of(self.parameters).reading()

    def _addFolder(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.parent, _("A folder with a file for each shape")):
            self.logic.addModels(folder)

    def _addFiles(self) -> None:
        kinds = _(
            "Models, tables and landmarks (*.npz *.h5 *.hdf5 *.h5.json *.csv *.tps *.npy *.swproj);;All files (*)"
        )
        self.logic.addModels(*qt.QFileDialog.getOpenFileNames(self.parent, _("Model files"), "", kinds))

    def _remove(self) -> None:
        listed = self.ui.modelsList
        self.logic.setModels(
            [entry for row, entry in enumerate(self.logic.models()) if not listed.item(row).isSelected()]
        )

    def _project(self) -> None:
        new = self.ui.newShapeSelector.currentNode() or self.parameters.newShapes.strip()
        if not new:
            raise InputError(_("Choose the new shape: a loaded model, markups or segmentation, or a file."))
        self.logic.project(self.ui.projectModelBox.currentData, new, **self._reading(), wait=False)

    def _export(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.parent, _("Export to this folder")):
            self._exporting = self.logic.export(folder, wait=False)
