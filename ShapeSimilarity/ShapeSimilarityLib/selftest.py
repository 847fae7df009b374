"""The self-test, on synthetic shapes. It drives the Logic and the real widgets, with or without a main window."""

import shutil
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import qt
import slicer
import vtk
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from anatsim.errors import Cancelled, InputError
from anatsim.geometry import flip_ras_lps
from anatsim.host.entrances import open_panel
from anatsim.scene import means, shapes
from anatsim.shape.formats import read_mesh
from anatsim.shape.procrustes import misfit
from anatsim.shape.synthetic import synthetic_populations, write_populations

_SUBJECTS = 8


class ShapeSimilarityTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear()
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder, ignore_errors=True)
        self.panel = open_panel("ShapeSimilarity")
        self.panel.enter()
        self.ui, self.logic = self.panel.ui, self.panel.logic

    def runTest(self) -> None:
        for name in filter(lambda name: name.startswith("test_"), dir(self)):
            self.setUp()
            getattr(self, name)()
            self.doCleanups()

    def press(self, button: Any) -> Any:
        earlier = self.logic.job
        button.click()
        self.assertIsNot(self.logic.job, earlier, f"{button.text} started nothing")
        return self.logic.job.wait()

    def files(self) -> list[Path]:
        """The sample shapes as folders of files."""
        return write_populations(synthetic_populations(_SUBJECTS), self.folder)

    def points(self, model: int) -> np.ndarray:
        return flip_ras_lps(slicer.util.arrayFromModelPoints(means.mean_nodes(self.logic.nodes)[model]))

    def census(self) -> Counter[str]:
        return Counter(node.GetClassName() for node in slicer.mrmlScene.GetNodes())

    def test_the_panel_gives_the_numbers_of_the_command_and_leaves_no_strays(self) -> None:
        self.assertFalse(self.ui.compareButton.enabled)
        folders = self.logic.makeSampleShapes(_SUBJECTS)
        self.ui.modelsList.setCurrentRow(2)
        self.ui.removeButton.click()
        self.ui.modesBox.value = 2
        record = self.press(self.ui.compareButton)
        command = self.logic.run(self.logic.worker("shape", "compare", *self.files()[:2], "--modes", 2))
        (pair,), (expected,) = record["pairs"], command["pairs"]
        for field in ("overlap", "floor", "equivalent_noise"):
            self.assertAlmostEqual(pair[field], expected[field], places=9)
        self.assertEqual(self.ui.sentenceLabel.text, expected["sentence"])
        self.assertAlmostEqual(self.panel.results.pairs.table.rows[0][3], expected["overlap"])
        self.assertEqual(len(self.panel.results.sliders), 2)
        self.assertRaisesRegex(InputError, "no row 1", self.logic.showPair, 1)
        self.assertRaisesRegex(InputError, "its own quality report", self.logic.report, "quality")
        distances = slicer.util.arrayFromModelPointData(means.mean_nodes(self.logic.nodes)[1], "MeanDistance")
        np.testing.assert_allclose(distances, np.linalg.norm(self.points(0) - self.points(1), axis=1), atol=1e-9)
        if slicer.app.layoutManager():
            display = means.mean_nodes(self.logic.nodes)[0].GetDisplayNode()
            self.assertTrue(display.IsDisplayableInView("vtkMRMLViewNodeShapeSimilarity"))
            self.assertFalse(display.IsDisplayableInView("vtkMRMLViewNode3DScanA"))

        before = self.census()
        for row in range(self.ui.plotBox.count):
            self.ui.plotBox.currentIndex = row
            self.ui.plotBox.activated(row)
            self.assertEqual(self.logic.shown()["plot"], self.ui.plotBox.itemData(row))
        self.assertEqual(self.logic.nodes.find("plot").GetNumberOfPlotSeriesNodes(), 2)  # the pair, and the floor used
        self.assertEqual(self.logic.makeSampleShapes(_SUBJECTS), folders)
        self.logic.compare(*folders[:2], modes=2)
        self.assertEqual(self.census(), before)

    def test_a_saved_scene_keeps_its_list_results_and_sliders(self) -> None:
        folders = self.logic.makeSampleShapes(_SUBJECTS)
        slicer.mrmlScene.GetSubjectHierarchyNode().SetItemName(folders[1], "Fälle & <b>controls</b>")
        record = self.logic.compare(*folders)
        extremes = record["models"][2]["files"]["extremes"]
        self.ui.pairsTable.selectRow(2)
        self.panel.results.sliders[1].value = 2.5
        np.testing.assert_allclose(self.points(2), read_mesh(extremes[1]["plus"]).points, atol=1e-9)
        self.assertTrue(slicer.util.saveScene(str(self.folder / "scene.mrb")))
        slicer.mrmlScene.Clear()
        self.assertEqual((self.logic.result(), self.ui.modelsList.count), ({}, 0))
        slicer.util.loadScene(str(self.folder / "scene.mrb"))

        self.assertEqual(self.logic.result(), record)
        self.assertEqual(self.ui.sentenceLabel.text, record["pairs"][2]["sentence"])
        self.assertEqual([slider.value for slider in self.panel.results.sliders], [0, 2.5, 0])
        self.panel.results.sliders[1].value = 0
        self.panel.results.sliders[0].value = -2.5
        np.testing.assert_allclose(self.points(2), read_mesh(extremes[0]["minus"]).points, atol=1e-4)
        exported = self.logic.export(self.folder)
        self.assertEqual(exported, self.folder / "shape-results")
        self.assertEqual(len(list(exported.glob("meshes/*-mode?-*.vtk"))), 3 * 3 * 2)
        self.assertTrue((exported / "pairs.csv").is_file() and (exported / "report.html").is_file())
        before = self.census()
        again = self.press(self.ui.compareButton)
        self.assertAlmostEqual(again["pairs"][2]["overlap"], record["pairs"][2]["overlap"], places=5)
        self.assertEqual(self.census()["vtkMRMLModelNode"], before["vtkMRMLModelNode"])

    def test_a_training_shape_under_a_transform_projects_onto_itself(self) -> None:
        node = slicer.util.loadModel(str(self.files()[0] / "synthetic-003.vtk"))
        motion = vtk.vtkTransform()
        motion.RotateZ(40)
        motion.Translate(5, 60, 7)
        transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
        transform.SetAndObserveTransformToParent(motion)
        node.SetAndObserveTransformNodeID(transform.GetID())
        self.logic.addModels(self.folder / "synthetic-careful")
        self.ui.newShapeSelector.setCurrentNode(node)
        record = self.press(self.ui.projectButton)
        self.assertLess(record["projections"][0]["residual"], 1e-3)
        np.testing.assert_allclose(record["projections"][0]["scores"][:2], record["training"][2]["scores"], atol=1e-4)
        shown = [motion.TransformPoint(point) for point in slicer.util.arrayFromModelPoints(node)]
        projected = slicer.util.arrayFromModelPoints(self.logic.nodes.find("projection"))
        np.testing.assert_allclose(projected, shown, atol=1e-2)

        (quality,) = self.press(self.ui.qualityButton)
        chart = self.logic.showPlot("compactness")
        drawn = slicer.util.arrayFromTableColumn(chart.GetPlotSeriesNode().GetTableNode(), "y")
        self.assertEqual(drawn.tolist(), [row["compactness"] for row in quality["measures"]])
        self.assertEqual(self.logic.showTable("quality").GetNumberOfRows(), len(drawn))

    def test_one_button_makes_and_compares_three_models_of_segmentations(self) -> None:
        folder = self.logic.makeSampleSegmentations(5)
        shapes.children(slicer.mrmlScene, folder, ["vtkMRMLSegmentationNode"])[4].GetSegmentation().RemoveAllSegments()
        self.panel.refresh()
        self.ui.pointsBox.value = 300
        self.ui.meshesEdit.currentPath = str(self.folder)
        record = self.press(self.ui.makeButton)
        self.assertEqual(self.logic.models(), [str(self.folder / method) for method in ("ffd", "warp", "mesh")])
        self.assertIn("synthetic-005 is left out", self.ui.meshesWarningsLabel.text)
        self.assertEqual((len(self.panel.results.pairs.table.rows), record["points"]), (3, 300))
        truth = synthetic_populations(5)[0].points[1]
        for method in self.logic.models():
            mesh = read_mesh(Path(method, "synthetic-002.vtk")).points
            np.testing.assert_allclose([mesh.min(0), mesh.max(0)], [truth.min(0), truth.max(0)], atol=2.5)
        self.ui.showFitButton.click()
        miss = slicer.util.arrayFromModelPointData(self.logic.nodes.find("projection"), "Miss")
        self.assertAlmostEqual(miss.max(), max(fit["worst_miss"] for fit in record["fits"]), places=5)

    def test_a_segmentation_is_fitted_and_projected(self) -> None:
        folder = self.logic.makeSampleSegmentations(2)
        node = shapes.children(slicer.mrmlScene, folder, ["vtkMRMLSegmentationNode"])[1]
        record = self.logic.project(self.files()[0], node)
        self.assertEqual(record["projections"][0]["name"], "synthetic-002")
        closest, truth = (
            read_mesh(record["projections"][0]["files"]["projected"]),
            synthetic_populations(2)[0].points[1],
        )
        np.testing.assert_allclose(np.ptp(closest.points, axis=0), np.ptp(truth, axis=0), atol=3)

    def choose(self, box: Any, value: str) -> None:
        box.currentIndex = box.findData(value)
        box.activated(box.currentIndex)

    def test_a_table_of_subjects_gives_a_significance_map_and_scores_to_click(self) -> None:
        organs = synthetic_populations(16, 40)[0]
        organs.points[8:, 5] += 0.5 * (organs.points[8:, 5] - organs.points[8:].mean(axis=1))
        np.save(self.folder / "organs.npy", organs.points)
        rows = [f"{row + 1},{'ill' if row >= 8 else 'well'},{row % 5}" for row in range(16)]
        (self.folder / "subjects.csv").write_text("\n".join(["id,State,Age", *rows]))
        self.logic.addModels(self.folder / "organs.npy")
        self.assertFalse(self.ui.compareButton.enabled)
        self.ui.subjectsTableEdit.currentPath = str(self.folder / "subjects.csv")
        self.choose(self.ui.groupBox, "state")
        self.ui.covariatesBox.setCheckState(self.ui.covariatesBox.model().index(2, 0), qt.Qt.Checked)
        record = self.press(self.ui.compareButton)
        (pair,) = record["pairs"]
        self.assertEqual((pair["a"], pair["covariates"][0]["name"]), ("organs ill", "age"))
        self.assertIn(5, pair["local"]["points"])
        self.choose(self.ui.colourBox, "Significance")
        coloured = slicer.util.arrayFromModelPointData(means.mean_nodes(self.logic.nodes)[0], "Significance")
        self.assertEqual(np.flatnonzero(coloured.reshape(40, -1)[:, 0]).tolist(), pair["local"]["points"])
        self.assertTrue(self.logic.nodes.find("means/arrows").GetDisplayVisibility())
        self.assertEqual(self.logic.showTable("subjects").GetNumberOfRows(), 16)

        self.choose(self.ui.plotBox, "subjects")
        series, selection, selections = vtk.vtkStringArray(), vtk.vtkIdTypeArray(), vtk.vtkCollection()
        series.InsertNextValue(self.logic.nodes.find("plot").GetNthPlotSeriesNodeID(1))
        selection.InsertNextValue(2)
        selections.AddItem(selection)
        self.panel.results.onPointsSelected(series, selections)
        self.logic.job.wait()
        self.assertIn("Showing 3 of organs well", self.ui.shownSubjectLabel.text)
        shown = slicer.util.arrayFromModelPoints(self.logic.nodes.find("projection")).reshape(40, -1, 3).mean(axis=1)
        self.assertLess(misfit(flip_ras_lps(shown), organs.points[2]), 1e-5)

    def test_the_panel_follows_the_console_and_results_lie_in_one_folder(self) -> None:
        console = type(self.logic)()
        console.compare(*self.files()[:2], modes=2, align="similarity", permutations=99)
        console.setScores([1.5])
        self.assertEqual((self.ui.modesBox.value, self.ui.permutationsBox.value), (2, 99))
        self.assertTrue(self.ui.staleLabel.isHidden())
        self.assertEqual(self.panel.results.sliders[0].value, 1.5)
        tree, loose = slicer.mrmlScene.GetSubjectHierarchyNode(), list[int]()
        tree.GetItemChildren(tree.GetSceneItemID(), loose)
        self.assertEqual([tree.GetItemName(item) for item in loose], ["Shape Similarity results"])

    def test_bad_input_and_cancel_leave_the_scene_as_it_was(self) -> None:
        first, second, _third = self.files()
        before = self.census()
        with self.assertRaisesRegex(InputError, "nowhere: no such file"):
            self.logic.compare(first, self.folder / "nowhere")
        self.logic.setModels([first, second])
        self.ui.compareButton.click()
        self.assertFalse(self.ui.compareButton.enabled)
        while self.logic.busy and self.logic.job.process is None:
            slicer.app.processEvents()
        self.panel.progress.cancel_button.click()
        self.assertRaises(Cancelled, self.logic.job.wait)
        self.assertTrue(self.ui.compareButton.enabled)
        self.assertEqual((self.logic.result(), self.census()), ({}, before))
