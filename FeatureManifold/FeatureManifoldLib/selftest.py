"""The self-tests. They drive the Logic and the real panel, on synthetic heads in a temporary DICOM database."""

import csv
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from anatsim.errors import Cancelled, InputError
from anatsim.geometry import FLIP_RAS_LPS
from anatsim.host.entrances import open_panel
from anatsim.io.volume import Volume
from anatsim.scene import volumes
from anatsim.scene.owned import Owned
from FeatureManifoldLib import dicom
from FeatureManifoldLib.logic import sampleFolder
from FeatureManifoldLib.parameters import Scans

_MARKUP = "<b>B</b>"


class FeatureManifoldTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        from DICOMLib import DICOMUtils

        slicer.mrmlScene.Clear()
        self._stack = ExitStack()
        self.folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))).resolve()
        self._stack.enter_context(DICOMUtils.TemporaryDICOMDatabase(str(self.folder / "database")))
        self.library = self.folder / "scans.anatsim"
        self.panel = open_panel("FeatureManifold")
        self.panel.enter()
        self.logic, self.ui = self.panel.logic, self.panel.ui
        self.ui.libraryEdit.currentPath = str(self.library)

    def tearDown(self) -> None:
        slicer.mrmlScene.Clear()
        self._stack.close()

    def runTest(self) -> None:
        for name in self.moduleTestNames:
            self.setUp()
            try:
                getattr(self, name)()
            finally:
                self.tearDown()

    def test_a_misfiled_scan_is_found_shown_marked_and_exported(self) -> None:
        from anatsim.images.phantoms import head

        self._import({"A": head(1), _MARKUP: head(1, scan=1), "C": head(2)})
        self._click(self.ui.auditButton)
        table = self.panel.review.view.table
        self.assertEqual([row[0] for row in table.rows], ["One person, several IDs"])
        self.assertEqual(set(table.rows[0][1].split(", ")), {"A", _MARKUP})
        self.assertIn(_MARKUP, self.ui.findingLabel.text)
        self.assertEqual(self.ui.findingLabel.textFormat, 0)
        self.assertLess(np.median(np.linalg.norm(self._centres("a") - self._centres("b"), axis=1)), 1)

        self.logic.showScan(next(one["id"] for one in self.logic.result()["images"] if one["subject"] == "C"))
        self.assertFalse(self.ui.confirmButton.enabled or self.ui.dismissButton.enabled)
        self.logic.showFinding(self.logic.result()["findings"][0])
        self._click(self.ui.confirmButton)
        self.assertEqual(len(self._groups()), 2)
        self._click(self.ui.dismissButton)
        self.assertEqual(len(self._groups()), 2)  # the match itself still stands, and is now the open finding
        self.panel.review.view.view.selectRow(0)
        self._settle()
        self._click(self.ui.dismissButton)
        self.assertEqual(len(self._groups()), 3)
        self.assertEqual([row[2] for row in self.panel.review.view.table.rows], ["dismissed"])
        self.assertIn("&lt;b&gt;B", self.logic.writeReport().read_text(encoding="utf-8"))

    def test_running_again_adds_nothing_and_a_saved_scene_carries_on(self) -> None:
        from anatsim.images.phantoms import head

        self._import({"A": head(1), "B": head(1, scan=1)})
        self._click(self.ui.auditButton)
        before = self._census()
        self._click(self.ui.auditButton)
        self.assertEqual(self.logic.result()["new"], [])
        self.logic.showFinding(self.logic.result()["findings"][0])
        self.assertEqual(self._census(), before)

        scene = str(self.folder / "scene.mrb")
        self.assertTrue(slicer.util.saveScene(scene))
        slicer.mrmlScene.Clear()
        self.assertFalse(self.panel.review.view.table.rows)
        slicer.util.loadScene(scene)
        self.assertEqual(len(self.panel.review.view.table.rows), 1)
        self.assertEqual(self.ui.libraryEdit.currentPath, str(self.library))
        self.assertEqual(self.panel.review.view.current, 0)
        self.logic.showFinding(self.panel.review.current)
        self.assertEqual(len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")), 2)

    def test_a_split_keeps_a_misfiled_person_together_and_a_delivery_is_checked(self) -> None:
        from anatsim.images.phantoms import head, write_series

        self._import({"A": head(1), "B": head(1, scan=1), "C": head(2), "D": head(3)})
        type(self.logic)().audit(library=self.library)  # as from the console, which the panel must follow
        self.assertEqual([row[1] for row in self.panel.people.table.rows], ["refuted"] * 2 + ["unchecked"] * 2)
        self.ui.sizesEdit.text = "train=0.5 test=0.5"
        with mock.patch("qt.QFileDialog") as dialog:
            dialog.getSaveFileName.return_value = str(self.folder / "split.csv")
            self._click(self.ui.splitButton)
        with (self.folder / "split.csv").open(encoding="utf-8-sig") as stream:
            sides = {row["subject"]: row["split"] for row in csv.DictReader(stream)}
        self.assertTrue(sides["A"] == sides["B"] != sides["C"] == sides["D"])
        self.assertIn("train: 2 scans", self.ui.splitLabel.text)
        self.assertEqual(self.logic.exportLabels(self.folder / "labels.csv").read_text().count("\n"), 5)

        write_series(head(2, scan=1), self.folder / "delivery", "E")
        (finding,) = self.logic.check(self.folder / "delivery")["findings"]
        self.assertIn("filed under E", finding["reason"])

    def test_a_path_field_can_be_cleared_in_both_modules(self) -> None:
        (self.folder / "labels.csv").touch()
        other = slicer.util.getModuleWidget("ShapeSimilarity")
        other.enter()
        for panel, name in [(self.panel, "labels"), (other, "pairs")]:
            edit = getattr(panel.ui, f"{name}Edit")
            edit.currentPath = str(self.folder / "labels.csv")
            edit.findChild(qt.QLineEdit).clear()
            panel.refresh()
            self.assertEqual((edit.currentPath, getattr(panel.parameters, name)), ("", ""))

    def test_the_relations_of_the_sample_go_with_its_labels(self) -> None:
        for folder, kept in [(sampleFolder(), False), (self.folder, True)]:
            self.panel.parameters.labels = str(folder / "labels.csv")
            self.panel.parameters.relations = str(folder / "relations.csv")
            self.ui.labelsEdit.currentPath = str(self.folder / "mine.csv")
            self.assertEqual(bool(self.panel.parameters.relations), kept)

    def test_only_the_chosen_patients_are_read_and_a_scan_can_be_removed(self) -> None:
        from anatsim.images.phantoms import head

        self._import({"A1": head(1), "A2": head(2), "B": head(3)})
        chooser = dicom.SeriesChooser([])
        chooser.search.text = "a2"
        chooser.tickShown(True)
        self.panel.parameters.scans = Scans.CHOSEN
        self.panel.parameters.series = " ".join(chooser.chosen() + dicom.seriesOfPatients(["B"]))
        self._click(self.ui.graphButton)
        self.assertEqual({row[1] for row in self.panel.scans.table.rows}, {"A2", "B"})
        self.assertEqual(len(self.panel.neighbours.table.rows), 2)

        self.ui.scansFilter.text = "A2"
        self.panel.scans.step(0)
        self._settle()
        with mock.patch("slicer.util.confirmOkCancelDisplay", return_value=True):
            self._click(self.ui.removeButton)
        self.ui.scansFilter.text = ""
        self.assertEqual([row[1] for row in self.panel.scans.table.rows], ["B"])
        self.assertEqual(self.logic.nodes.all("pair"), {})
        self.logic.remove([self.logic.result()["images"][0]["id"]])
        self.assertEqual((self.logic.nodes.all(), self.panel.scans.table.rows), ({}, []))

    def test_keypoints_sit_on_a_tilted_series_as_slicer_shows_it(self) -> None:
        from anatsim.images.phantoms import head

        upright = head(1)
        affine = upright.affine.copy()
        affine[1, 2] = 0.45
        tilted = Volume(upright.array, affine)
        self._import({"A": tilted})
        (image,) = self.logic.buildGraph(library=self.library)["images"]
        self.logic.showScan(image["id"])
        node = self.logic.nodes.find("pair/a/scan")
        # Slicer's own way from the screen to a voxel must end at the voxel where the keypoint was found.
        centres, local = self._centres("a"), [0.0, 0.0, 0.0]
        expected = np.linalg.solve(FLIP_RAS_LPS @ affine, np.column_stack([centres, np.ones(len(centres))]).T).T
        toVoxel = volumes.vtk_matrix(np.eye(4))
        node.GetRASToIJKMatrix(toVoxel)
        self.assertGreater(len(centres), 50)
        for centre, voxel in zip(centres, expected, strict=True):
            node.TransformPointFromWorld(centre, local)
            np.testing.assert_allclose(toVoxel.MultiplyPoint([*local, 1]), voxel, atol=0.05)

    def test_loaded_volumes_are_added_once_and_can_be_searched_for(self) -> None:
        from DICOMLib import DICOMUtils

        from anatsim.images.phantoms import head

        DICOMUtils.loadSeriesByUID(self._import({"A": head(1)}))
        mine = Owned(slicer.mrmlScene, "user")
        unsaved = volumes.volume_node(mine, "unsaved", "unsaved", head(2))
        self.panel.parameters.scans = Scans.VOLUMES
        self._click(self.ui.auditButton)
        sources = sorted(Path(image["source"]).name for image in self.logic.result()["images"])
        self.assertEqual(sources, ["0", "unsaved.nrrd"])
        slicer.util.saveNode(unsaved, str(self.folder / "saved.nrrd"))
        unsaved.SetName("renamed")
        self._click(self.ui.auditButton)
        self.assertEqual((self.logic.result()["new"], self.logic.result()["pairs"]), ([], []))

        rescan = volumes.volume_node(mine, "rescan", "rescan", head(2, scan=1))
        shift = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
        shift.SetMatrixTransformToParent(volumes.vtk_matrix(np.eye(4) + 300 * np.eye(4, k=3)))
        rescan.SetAndObserveTransformNodeID(shift.GetID())
        self.ui.querySelector.setCurrentNode(rescan)
        self._click(self.ui.searchButton)
        self.assertEqual([row[1] == "same-person" for row in self.panel.nextSteps.hits.table.rows], [True, False])
        self.assertIn("unsaved", self.panel.nextSteps.hits.table.rows[0][0])
        np.testing.assert_allclose(self._centres("b").mean(axis=0), (300, 0, 0), atol=15)
        self.assertEqual(rescan.GetParentTransformNode(), shift)

    def test_an_evaluation_becomes_tables_charts_and_volumes(self) -> None:
        from anatsim.images.phantoms import head

        self._import({f"S{number}": head(number, family=number // 2, kinship=1.0) for number in range(4)})
        labels, relations = self.folder / "labels.csv", self.folder / "relations.csv"
        labels.write_text("PatientID,subject\n" + "".join(f"S{number},S{number}\n" for number in range(4)))
        relations.write_text("subject_a,subject_b,relation\nS0,S1,MZ\nS2,S3,MZ\n")
        self.logic.buildGraph(library=self.library)
        self.ui.labelsEdit.currentPath, self.ui.relationsEdit.currentPath = str(labels), str(relations)
        self._click(self.ui.evaluateButton)
        twins = next(row for row in self.panel.nextSteps.relations.table.rows if row[0] == "MZ")
        self.assertEqual((twins[2], twins[5]), (2, 1.0))
        figures = [self.ui.figureBox.itemText(index) for index in range(self.ui.figureBox.count)]
        self.assertLessEqual({"ROC", "Density of matches, MZ"}, set(figures))

    def test_bad_input_and_cancelling_leave_the_panel_ready(self) -> None:
        with self.assertRaisesRegex(InputError, "database is empty"):
            self.logic.audit()
        with self.assertRaisesRegex(InputError, "no such file or folder"):
            self.logic.audit(self.folder / "missing", self.library)
        with self.assertRaisesRegex(InputError, "DICOM database's folder"):
            self.logic.audit(self.folder, self.folder / "database" / "scans.anatsim")
        job = self.logic.audit(self.folder, self.library, wait=False)
        self.assertTrue(self.ui.runArea.isHidden())
        self.panel.progress.cancel_button.click()
        self.assertRaises(Cancelled, job.wait)
        self.assertFalse(self.ui.runArea.isHidden())

    def _import(self, scans: dict[str, Volume]) -> list[str]:
        """Import a series for each PatientID, and return their UIDs."""
        from DICOMLib import DICOMUtils

        from anatsim.images.phantoms import write_series

        written = [
            write_series(volume, self.folder / "dicom" / str(number), patient)
            for number, (patient, volume) in enumerate(scans.items())
        ]
        DICOMUtils.importDicom(str(self.folder / "dicom"))
        return [series.series_uid for series in written]

    def _click(self, button: Any) -> None:
        self.assertTrue(button.enabled)
        earlier = self.logic.job
        button.click()
        self.assertIsNot(self.logic.job, earlier)
        self._settle()

    def _settle(self) -> None:
        while self.logic.busy:
            self.logic.job.wait()

    def _centres(self, side: str) -> np.ndarray:
        """(n, 3) the spheres' centres, in RAS, as displayed."""
        node = self.logic.nodes.find(f"pair/{side}/keypoints")
        spheres = slicer.util.arrayFromModelPoints(node).reshape(len(self.logic.shownPair()[side]["scales"]), -1, 3)
        centres = spheres.mean(axis=1).astype(float)
        for centre in centres:
            node.TransformPointToWorld(centre.copy(), centre)
        return centres

    def _groups(self) -> set[str]:
        with self.logic.exportGroups(self.folder / "groups.csv").open(encoding="utf-8") as stream:
            return {row["group"] for row in csv.DictReader(stream)}

    def _census(self) -> tuple[list[str], int]:
        classes = sorted(node.GetClassName() for node in slicer.mrmlScene.GetNodes())
        return classes, slicer.mrmlScene.GetSubjectHierarchyNode().GetNumberOfItems()
