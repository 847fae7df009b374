"""Shape Similarity in the main window, on its synthetic shapes. test_in_slicer.py runs these inside Slicer."""

import shutil
from unittest import mock

import numpy as np
import qt
import SimpleITK as sitk
import slicer
from ShapeSimilarityLib import inputs
from window import user

from anatsim import Cancelled
from anatsim.host.inspection import click, is_in_sight, press
from anatsim.host.widgets import panel_scroller
from anatsim.scene import segmentations, shapes
from anatsim.shape import save_population
from anatsim.shape.formats import polydata
from anatsim.shape.synthetic import sphere, synthetic_populations, write_populations


class ShapeWindow(user.WindowCase):
    module = "ShapeSimilarity"
    folded = "makeSection moreGroup subjectsSection optionsSection plotsSection projectSection"

    def answer(self):
        names = "compareButton sentenceLabel pairsTable detailsArea reportButton exportButton"
        return [getattr(self.ui, name) for name in names.split()]

    def test_1_the_tutorial_leads_from_the_sample_to_an_export(self):
        ui = self.ui
        self.check_looks(ui.sampleButton, ui.compareButton)
        self.assertIn("List two or more", ui.compareButton.toolTip)
        self.push(ui.sampleButton)
        self.picture("shape-similarity-start")
        self.push(ui.compareButton)
        self.picture("ShapeSimilarity")
        self.check_looks(*self.answer())
        self.assertEqual(user.loose_items()[3:], ["Shape Similarity results"])
        self.assertEqual(user.offered("vtkMRMLTableNode") + user.offered("vtkMRMLPlotSeriesNode"), [])
        self.click_row(ui.pairsTable, 2)
        self.assertEqual(ui.sentenceLabel.text, self.logic.result()["pairs"][2]["sentence"])

        mean = self.logic.nodes.find("means/0/shape")
        before = slicer.util.arrayFromModelPoints(mean).copy()
        self.panel.scrollTo(ui.slidersArea)
        press(self.panel.results.sliders[0].findChild(qt.QSlider), qt.Qt.Key_End)
        self.assertGreater(np.abs(slicer.util.arrayFromModelPoints(mean) - before).max(), 1)
        self.picture("shape-similarity-modes")
        self.check_layout_is_given_back()
        self.assertFalse(mean.GetDisplayNode().IsDisplayableInView("vtkMRMLViewNode1"))
        with mock.patch("qt.QFileDialog") as dialog:
            dialog.getExistingDirectory.return_value = str(self.folder)
            self.push(ui.exportButton, scroll=True)
        self.assertEqual(len((self.folder / "pairs.csv").read_text(encoding="utf-8").splitlines()), 4)
        self.assertIn(str(self.folder), ui.exportLabel.text)

    def test_every_section_fits_and_cancel_keeps_the_results(self):
        ui = self.ui
        record = type(self.logic)().compare(*write_populations(synthetic_populations(8), self.folder), modes=2)
        self.assertEqual((ui.modesBox.value, ui.sentenceLabel.text), (2, record["pairs"][0]["sentence"]))
        user.pause()
        self.cancel(ui.compareButton)
        self.assertEqual((self.logic.result(), ui.resultArea.visible), (record, True))
        for name in ["inputSection", *self.folded.split()]:
            self.unfold(getattr(ui, name))
        self.check_flaws()
        self.push(ui.qualityButton, scroll=True)
        self.assertEqual(self.logic.shown()["plot"], "generalisation")

    def test_drops_and_context_menus_lead_here_and_shapes_are_given_back(self):
        first = self.logic.makeSampleShapes(8)[0]
        self.logic.setModels([])
        node = shapes.children(slicer.mrmlScene, first)[0]
        node.SetDisplayVisibility(True)
        self.choose_in_data_module(first, "List as a model")
        save_population(synthetic_populations(8)[1], self.folder / "other.npz")
        slicer.util.selectModule("Data")
        self.drop(self.folder / "other.npz", "Shape Similarity")
        self.assertEqual((slicer.util.selectedModule(), self.ui.modelsList.count), (self.module, 2))
        self.push(self.ui.compareButton)
        self.assertFalse(node.GetDisplayVisibility())
        slicer.util.selectModule("Data")
        self.assertTrue(node.GetDisplayVisibility())

        tree = slicer.mrmlScene.GetSubjectHierarchyNode()
        tree.SetItemExpanded(first, True)
        self.choose_in_data_module(tree.GetItemByDataNode(node), "Project into")
        self.push(self.ui.projectButton)
        self.assertLess(self.logic.result("projection")["projections"][0]["residual"], 1e-3)
        self.check_flaws()

    def test_leaving_while_the_panel_is_about_to_scroll_does_no_harm(self):
        self.panel.scrollTo(self.ui.projectSection)
        slicer.util.selectModule("Data")
        user.pause()
        self.assertEqual(panel_scroller().verticalScrollBar().value, 0)

    def test_a_dropped_transform_still_goes_to_slicers_own_reader(self):
        transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
        self.assertTrue(slicer.util.saveNode(transform, str(self.folder / "shift.h5")))
        slicer.mrmlScene.Clear()
        self.assertEqual(self.drop(self.folder / "shift.h5"), ["Add data into the scene"])
        self.assertEqual((user.offered("vtkMRMLTransformNode"), self.logic.models()), (["shift"], []))

    def test_many_pairs_can_be_filtered(self):
        ui = self.ui
        folders = write_populations(synthetic_populations(8, 200), self.folder)
        self.logic.compare(*folders, shutil.copytree(folders[0], self.folder / "again"), permutations=9)
        self.check_looks(ui.pairsFilter, *self.answer())
        ui.pairsFilter.text = "again"
        self.assertEqual(ui.pairsTable.model().rowCount(), 3)
        self.click_row(ui.pairsTable, 1)
        self.assertIn("synthetic-sliding and again", ui.sentenceLabel.text)

    def test_models_are_made_from_a_folder_of_segmentations(self):
        ui = self.ui
        self.choose_in_data_module(self.logic.makeSampleSegmentations(4), "Make shape models")
        self.panel.parameters.points = 200
        click(ui.makeButton)
        user.pause(1)
        self.assertNotEqual(is_in_sight(self.panel.progress.cancel_button), self.panel.statusProgress.widget.visible)
        slicer.util.selectModule("Data")
        user.pause()
        self.assertTrue(self.panel.statusProgress.widget.visible)
        self.open()
        self.settle()
        self.assertFalse(self.panel.statusProgress.widget.visible)
        self.assertEqual(len(self.panel.results.pairs.table.rows), 3)
        self.check_looks(*self.answer())
        self.push(ui.showFitButton, scroll=True)
        self.assertEqual(user.loose_items(), ["synthetic-segmentations", "Shape Similarity results"])
        self.logic.showSubject(1)
        self.logic.showFit(*self.logic.fittedMeshes()[2], measure="Stretch")
        self.assertEqual((ui.fitBox.currentIndex, ui.measureBox.currentData), (2, "Stretch"))
        self.assertEqual((ui.tableBox.currentData, ui.shownSubjectLabel.text), ("fits", ""))

    def test_a_cancel_while_drawing_keeps_the_earlier_means(self):
        folders = write_populations(synthetic_populations(8, 200), self.folder)
        record = self.logic.compare(*folders[:2], permutations=9)
        nodes, models = self.logic.nodes.all(), user.offered("vtkMRMLModelNode")
        job = self.logic.compare(*folders, permutations=9, wait=False)
        while job.running and len(user.offered("vtkMRMLModelNode")) == len(models):
            slicer.app.processEvents()
        job.cancel()
        self.assertRaises(Cancelled, job.wait)
        self.assertEqual((self.logic.result(), self.logic.nodes.all()), (record, nodes))
        self.assertEqual(user.offered("vtkMRMLModelNode"), models)
        self.assertTrue(nodes["means/0/shape"].GetDisplayVisibility())
        job = self.logic.compare(*folders, permutations=9, wait=False)
        while job.running and job.stage.name != "Clearing up":
            slicer.app.processEvents()
        self.assertEqual((job.running, len(self.panel.results.pairs.table.rows)), (True, 3))
        job.wait()
        self.assertEqual(len(user.offered("vtkMRMLModelNode")), len(models) + 1)
        self.assertEqual(user.loose_items(), ["Shape Similarity results"])

    def test_the_worker_fills_surfaces_as_slicer_itself_does(self):
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "surfaces")
        node.SetSourceRepresentationToClosedSurface()
        directions, triangles = sphere(300)
        for name, centre in [("große", 0), ("overlapping", 6)]:
            node.AddSegmentFromClosedSurfaceRepresentation(polydata(10 * directions + centre, triangles), name)
        node.GetSegmentation().SetConversionParameter("Oversampling factor", "0.5")
        for name in ("first", "again"):
            self.logic.run(inputs.saveSegmentation(node, self.folder / f"{name}.seg.nrrd"))
        self.assertTrue(segmentations.has_only_surfaces(node))
        segmentations.write_segmentation(node, self.folder / "own.seg.nrrd")
        own, *others = (sitk.ReadImage(self.folder / f"{name}.seg.nrrd") for name in ("own", "first", "again"))
        for other in others:
            np.testing.assert_equal(sitk.GetArrayFromImage(other), sitk.GetArrayFromImage(own))
            self.assertEqual((other.GetOrigin(), other.GetSpacing()), (own.GetOrigin(), own.GetSpacing()))
            for key in (f"Segment{number}_{field}" for number in (0, 1) for field in ("Name", "Layer", "LabelValue")):
                self.assertEqual(other.GetMetaData(key), own.GetMetaData(key))

    def test_z_a_reopened_scene_and_a_reloaded_module_carry_on(self):
        record = self.logic.compare(*write_populations(synthetic_populations(8), self.folder))
        series = self.plotted("plot")
        for step in (self.reopen_loose_files, self.reopen_bundle, self.reload):
            step()
            self.assertEqual(user.loose_items(), ["Shape Similarity results"])
            self.assertEqual(self.plotted("plot"), series)
            self.click_row(self.ui.pairsTable, 1)
            self.assertEqual(self.ui.sentenceLabel.text, record["pairs"][1]["sentence"])
            self.check_flaws()
            self.check_layout_is_given_back()
