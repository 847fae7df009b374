"""The panel's section that makes models from segmentations and raw meshes."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from anatsim.host.widgets import open_file, set_text
from anatsim.scene import shapes
from anatsim.scene.segmentations import SEGMENTATION_CLASSES
from ShapeSimilarityLib.meshing import MODEL_CLASSES, measureTitles
from ShapeSimilarityLib.results import setChoices

_FILES, _ALL_NODES = "files", "nodes"
_MOST_LISTED = 300


class MeshingSection:
    """`comparisonOptions` gives the settings with which the new models are compared."""

    def __init__(self, panel: Any, comparisonOptions: Callable[[], dict[str, Any]]) -> None:
        self._panel, self._comparisonOptions = panel, comparisonOptions
        ui = panel.ui
        ui.sourceBox.connect("activated(int)", lambda _row: self.refresh())
        for box in (ui.fitBox, ui.measureBox):
            box.connect("activated(int)", lambda _row: panel.attempt(self._showFit))
        panel.onClick(ui.showFitButton, self._showFit)
        panel.onClick(ui.sampleSegmentsButton, self._makeSampleSegmentations)
        panel.onClick(ui.makeButton, self._makeModels)
        panel.onClick(ui.fitsButton, lambda: open_file(panel.logic.report("meshes")))

    def refresh(self) -> None:
        ui, logic, parameters = self._panel.ui, self._panel.logic, self._panel.parameters
        scene, record = slicer.mrmlScene, logic.result("meshes")
        choices: list[tuple[str, Any]] = [(_("A folder of label maps or meshes"), _FILES)]
        if count := len(_segmentations()):
            choices.append((_("All {count} segmentations in the scene").format(count=count), _ALL_NODES))
        folders = shapes.folders(scene, SEGMENTATION_CLASSES) + shapes.folders(scene, MODEL_CLASSES)
        choices += [(shapes.name_of(scene, item), item) for item in dict.fromkeys(folders)]
        untouched = count and ui.sourceBox.findData(_ALL_NODES) < 0 and not parameters.labelMaps
        setChoices(ui.sourceBox, choices, _ALL_NODES if untouched else None)
        ui.labelMapsEdit.visible = ui.labelMapsLabel.visible = ui.sourceBox.currentData == _FILES
        ui.sampleSegmentsButton.visible = not count and not parameters.labelMaps
        ui.pointsBox.enabled = ui.unionBox.enabled = not parameters.template.strip()
        fitted = logic.fittedMeshes()[:_MOST_LISTED]
        fits, shown = [(f"{subject}, {method}", f"{method}/{subject}") for subject, method in fitted], logic.shown()
        setChoices(ui.fitBox, fits, shown["fit"])
        setChoices(ui.measureBox, [(title, name) for name, title in measureTitles().items()], shown["measure"])
        ui.fitsSection.visible, ui.fitRow.visible = bool(record), bool(fitted)
        set_text(ui.meshesResultLabel, _summary(record) if record else [])
        set_text(ui.meshesWarningsLabel, record.get("warnings", ()))

    def choose(self, folder: int) -> None:
        """Open this section on a subject hierarchy folder of subjects."""
        ui = self._panel.ui
        ui.inputSection.collapsed = ui.makeSection.collapsed = False
        ui.sourceBox.currentIndex = ui.sourceBox.findData(folder)
        self.refresh()
        self._panel.scrollTo(ui.makeButton)

    def _showFit(self) -> None:
        ui = self._panel.ui
        method, subject = ui.fitBox.currentData.split("/", 1)
        self._panel.logic.showFit(subject, method, ui.measureBox.currentData)

    def _makeSampleSegmentations(self) -> None:
        self._panel.ui.inputSection.collapsed = self._panel.ui.makeSection.collapsed = False
        self._panel.logic.makeSampleSegmentations(wait=False)

    def _makeModels(self) -> None:
        parameters, source = self._panel.parameters, self._panel.ui.sourceBox.currentData
        self._panel.logic.makeModels(
            {_FILES: parameters.labelMaps.strip(), _ALL_NODES: _segmentations()}.get(source, source),
            output=parameters.meshes.strip(),
            method=parameters.method.value,
            labels=splitLabels(parameters.labels),
            union=parameters.union,
            points=parameters.points,
            mirror=parameters.mirror.strip(),
            mirrorLabels=splitLabels(parameters.mirrorLabels),
            samePose=parameters.samePose,
            template=parameters.template.strip(),
            landmarks=parameters.landmarks.strip(),
            whole=parameters.whole,
            fresh=parameters.fresh,
            **self._comparisonOptions(),
            wait=False,
        )


def splitLabels(text: str) -> list[str]:
    """Values or segment names with commas between. Values may have spaces between instead."""
    separators = r"[,;\s]" if re.fullmatch(r"[\d,;\s]*", text) else "[,;]"
    return [label.strip() for label in re.split(separators, text) if label.strip()]


def _segmentations() -> list[Any]:
    return [node for node in slicer.util.getNodesByClass(*SEGMENTATION_CLASSES) if not node.GetHideFromEditors()]


def _summary(record: dict[str, Any]) -> list[str]:
    kept, structures = len(record["subjects"]), "; ".join(own["name"] for own in record["structures"])
    first = _("{kept} of {count} subjects were meshed at {points:,} points: {structures}.")
    fit = _("{method}: median Dice {median_dice:.3f}, surface distance {median_distance:.2g} mm")
    lines = [
        first.format(kept=kept, count=kept + len(record["failed"]), points=record["points"], structures=structures),
        *map(fit.format_map, record["methods"]),
        _("The meshes are in {folder}").format(folder=Path(record["folder"])),
    ]
    if record.get("resumed"):
        lines.insert(1, _("An earlier run had made the template and finished {resumed}.").format_map(record))
    return ["\n".join(lines)]
