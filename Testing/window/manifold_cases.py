"""Feature Manifold in the main window, on its synthetic heads. test_in_slicer.py runs these inside Slicer."""

import csv
from unittest import mock

import numpy as np
import qt
import slicer
from DICOMLib import DICOMUtils
from window import user

from anatsim.host.inspection import click, flaws, is_in_sight, press


class ManifoldWindow(user.WindowCase):
    module = "FeatureManifold"
    folded = "optionsSection moreSection"

    def audit_sample(self):
        self.push(self.ui.sampleButton)
        self.push(self.ui.auditButton)
        return self.logic.result()

    def shown(self):
        return [self.logic.shownPair()[side]["id"] for side in "ab"]

    def answer(self):
        names = "auditButton summaryLabel findingsView confirmButton detailsArea reportButton exportButton"
        return [getattr(self.ui, name) for name in names.split()]

    def save_as(self, name):
        dialog = self.enterContext(mock.patch("qt.QFileDialog"))
        dialog.getSaveFileName.return_value = str(self.folder / name)

    def rows_of(self, name):
        with (self.folder / name).open(encoding="utf-8-sig") as stream:
            return list(csv.DictReader(stream))

    def test_1_the_tutorial_leads_from_the_sample_to_a_split(self):
        ui, red = self.ui, self.layouts.sliceWidget("Red").mrmlSliceCompositeNode()
        self.check_looks(ui.sampleButton, ui.auditButton)
        self.picture("feature-manifold-start")
        findings = self.audit_sample()["findings"]
        self.picture("FeatureManifold")
        self.check_looks(*self.answer())
        self.assertEqual(self.shown(), findings[0]["shown"])
        self.assertEqual(user.loose_items(), ["Feature Manifold results"])
        self.assertEqual((len(user.offered("vtkMRMLTableNode")), user.offered("vtkMRMLPlotSeriesNode")), (5, []))

        while self.logic.pairStore.busy:
            user.pause()
        click(ui.confirmButton)
        self.assertEqual(self.shown(), findings[1]["shown"])  # at once, while the mark is still being written
        self.settle()
        self.assertEqual(self.logic.result()["findings"][0]["review"], "confirmed")
        click(ui.previousButton)
        self.assertEqual((self.shown(), ui.reopenButton.enabled), (findings[0]["shown"], True))
        self.check_layout_is_given_back()
        self.assertIsNone(red.GetBackgroundVolumeID())

        self.save_as("groups.csv")
        self.on_next_popup(qt.QApplication.activePopupWidget, lambda menu: user.choose_in_menu(menu, "Groups"))
        self.push(ui.exportButton)
        self.assertEqual(len({row["group"] for row in self.rows_of("groups.csv")}), 9)
        self.unfold(ui.moreSection)
        self.save_as("split.csv")
        self.push(ui.splitButton, scroll=True)
        sides = {(row["group"], row["split"]) for row in self.rows_of("split.csv")}
        self.assertEqual(len(sides), len(dict(sides)))
        self.panel.scrollTo(ui.moreTabs)
        slicer.util.showStatusMessage("")
        self.picture("feature-manifold-split")
        self.check_flaws()

    def test_every_tab_fits_and_its_table_filters_and_copies(self):
        ui = self.ui
        self.audit_sample()
        for tab in reversed(range(ui.tabs.count)):
            click(ui.tabs.tabBar(), ui.tabs.tabBar().tabRect(tab).center())
            self.assertEqual(ui.tabs.currentIndex, tab)
            self.check_flaws()
        ui.tabs.setCurrentWidget(ui.scansTab)
        ui.scansFilter.text = "SYNTH-03"
        user.pause()
        self.click_row(ui.scansView, 0)
        self.settle()
        self.assertEqual(len(set(self.shown())), 2)
        self.assertIn("A = SYNTH-03", ui.pairLabel.text)
        ui.scansView.actions()[0].trigger()
        heading, row = qt.QApplication.clipboard().text().splitlines()
        self.assertEqual((heading.split("\t")[1], row.split("\t")[1]), ("Filed under", "SYNTH-03"))
        ui.scansFilter.text = ""
        self.assertIn("Click it first", ui.confirmButton.toolTip)

        ui.pairLabel.setFixedHeight(5)  # the check must be able to fail
        user.pause()
        self.assertIn("pairLabel is clipped", "".join(flaws(self.panel.parent)))
        ui.pairLabel.maximumHeight = 10_000

    def test_cancel_and_graph_only_keep_the_results(self):
        ui, record = self.ui, self.audit_sample()
        shown = self.shown()
        self.cancel(ui.auditButton)
        self.assertEqual((self.logic.result(), self.shown()), (record, shown))
        self.unfold(ui.inputSection)
        self.unfold(ui.optionsSection)
        self.check_flaws()
        self.push(ui.graphButton, scroll=True)
        self.assertEqual(self.logic.result()["findings"], record["findings"])
        self.assertFalse(ui.outcomeLabel.visible)

        self.unfold(ui.inputSection)
        field = ui.labelsEdit.findChild(qt.QLineEdit)
        field.selectAll()
        press(field, qt.Qt.Key_Delete)
        ui.optionsSection.collapsed = True
        self.push(ui.auditButton, scroll=True)
        self.assertEqual((field.text, self.logic.result()["leaks"], bool(record["leaks"])), ("", [], True))

    def test_the_panel_follows_the_console_and_a_job_leaves_other_modules_alone(self):
        sample = self.logic.makeSampleData()
        slicer.util.selectModule("Data")
        type(self.logic)().audit(sample / "dicom", neighbours=3, wait=False).wait()
        self.assertEqual((self.ui.neighboursBox.value, self.ui.labelsEdit.currentPath), (3, ""))
        self.assertEqual(len(self.panel.scans.table.rows), 12)
        slicer.mrmlScene.Clear()

        self.push(self.ui.sampleButton)
        self.layouts.setLayout(user.USERS_LAYOUT)
        click(self.ui.auditButton)
        slicer.util.selectModule("Data")
        self.settle()
        self.assertEqual((slicer.util.selectedModule(), self.layouts.layout), ("Data", user.USERS_LAYOUT))
        self.open()
        self.settle()
        self.assertNotEqual(self.layouts.layout, user.USERS_LAYOUT)
        # The sample's library keeps the marks of other tests.
        first_open = next(one for one in self.logic.result()["findings"] if one["review"] == "open")
        self.assertEqual(self.shown(), first_open["shown"])
        self.ui.findingsFilter.text = "no such finding"
        for finding in self.logic.result()["findings"][:-3:-1]:
            type(self.logic)().showFinding(finding)
            self.assertEqual((self.panel.review.current, self.shown()), (finding, finding["shown"]))

    def test_drops_and_context_menus_lead_here(self):
        record = self.audit_sample()
        scans = self.panel.parameters.folder
        slicer.mrmlScene.Clear()
        slicer.util.selectModule("Data")
        self.assertIn("DICOM", self.drop(scans, "Feature Manifold")[0])
        self.assertEqual((slicer.util.selectedModule(), self.ui.folderEdit.currentPath), (self.module, scans))
        self.drop(record["library"], "Feature Manifold")
        self.assertEqual(len(self.logic.result()["images"]), 12)

        database = self.enterContext(DICOMUtils.TemporaryDICOMDatabase(str(self.folder / "database")))
        DICOMUtils.importDicom(f"{scans}/SYNTH-03")
        series = database.seriesForStudy(database.studiesForPatient(database.patients()[0])[0])
        volume = slicer.mrmlScene.GetNodeByID(DICOMUtils.loadSeriesByUID(list(series))[0])
        self.choose_in_data_module(slicer.mrmlScene.GetSubjectHierarchyNode().GetItemByDataNode(volume), "Search for")
        self.assertIn("SYNTH-03", self.panel.nextSteps.hits.table.rows[0][0])
        self.check_flaws()

        slicer.util.selectModule("DICOM")
        tables = slicer.util.getModuleWidget("DICOM").browserWidget.dicomBrowser.dicomTableManager()
        tables.updateTableViews()
        for table in (tables.patientsTable(), tables.studiesTable(), tables.seriesTable()):
            table.selectFirst()
        self.on_next_popup(qt.QApplication.activePopupWidget, lambda menu: user.choose_in_menu(menu, "Audit 1 series"))
        tables.seriesRightClicked(qt.QPoint(600, 400))
        self.settle()
        self.assertEqual([image["subject"] for image in self.logic.result()["images"]], ["SYNTH-03"])

    def test_the_visual_browser_audits_what_is_clicked(self):
        scans = self.logic.makeSampleData() / "dicom"
        database = self.enterContext(DICOMUtils.TemporaryDICOMDatabase(str(self.folder / "database")))
        for name in ("SYNTH-03", "SYNTH-04"):
            DICOMUtils.importDicom(str(scans / name))
        slicer.util.selectModule("DICOM")
        module = slicer.util.getModuleWidget("DICOM")
        module.ui.showVisualBrowserButton.checked = True
        self.addCleanup(module.ui.showVisualBrowserButton.setChecked, False)
        browser = module.browserWidget.dicomVisualBrowser
        browser.setDatabaseDirectory(str(self.folder / "database"))  # it may still have an earlier case's open
        browser.refreshBrowser()
        user.pause(1)
        view = browser.patientView()
        view.selectPatientUID(view.patientUID(view.model().index(0, 0)))
        patient = view.patientUID(other := view.model().index(1, 0))  # not the one that is selected
        (study,) = database.studiesForPatient(patient)
        (series,) = database.seriesForStudy(study)
        tab = qt.QPoint(view.visualRect(other).center().x(), 10)
        right_click = qt.QContextMenuEvent(qt.QContextMenuEvent.Mouse, tab)
        for open_menu in [
            lambda: view.studyListView().seriesContextMenuRequested(qt.QPoint(600, 400), [series]),
            lambda: view.studyListView().studyContextMenuRequested(qt.QPoint(600, 400), [study]),
            lambda: qt.QApplication.sendEvent(view.viewport(), right_click),
        ]:
            self.logic.getParameterNode().series = ""
            slicer.util.selectModule("DICOM")
            self.on_next_popup(qt.QApplication.activePopupWidget, lambda menu: user.choose_in_menu(menu, "Audit in"))
            user.pause()
            open_menu()
            self.settle()
            self.assertEqual((slicer.util.selectedModule(), self.panel.parameters.series), (self.module, series))
        self.assertIn(database.fieldForPatient("PatientID", patient), str(self.logic.result()["images"]))

    def test_a_search_shows_its_warnings(self):
        self.audit_sample()
        ramp = np.add.outer(np.add.outer(np.arange(60.0), np.arange(60)), np.arange(60))
        self.panel.nextSteps.search(slicer.util.addVolumeFromArray(ramp, name="ramp"))
        self.settle()
        self.settle()
        self.assertTrue(is_in_sight(self.ui.searchLabel) and is_in_sight(self.ui.hitsView))
        self.assertRegex(self.ui.searchLabel.text, "^ramp: is too small or too smooth")

    def test_the_evaluation_and_a_delivery_use_only_our_views(self):
        ui, red = self.ui, self.layouts.sliceWidget("Red").mrmlSliceCompositeNode()
        self.audit_sample()
        with mock.patch("FeatureManifoldLib.next_steps.open_file") as opened, mock.patch("qt.QFileDialog") as dialog:
            dialog.getExistingDirectory.return_value = f"{self.panel.parameters.folder}/SYNTH-03"
            self.push(ui.checkButton)
            self.push(ui.reportButton)
        self.assertEqual([str(call.args[0])[-11:] for call in opened.call_args_list], ["report.html"] * 2)
        self.unfold(ui.moreSection)
        ui.moreTabs.setCurrentWidget(ui.evaluateTab)
        self.push(ui.evaluateButton, scroll=True)
        self.check_flaws()
        self.assertIn("Density", ui.figureBox.itemText(last := ui.figureBox.count - 1))
        ui.figureBox.activated(last)
        self.check_layout_is_given_back()
        self.assertIsNone(red.GetBackgroundVolumeID())
        ui.moreTabs.currentIndex = 0

    def test_z_a_reopened_scene_and_a_reloaded_module_carry_on(self):
        findings = self.audit_sample()["findings"]
        series = self.plotted("graph")
        for step in (self.reopen_loose_files, self.reopen_bundle, self.reload):
            step()
            self.assertEqual(user.loose_items(), ["Feature Manifold results"])
            self.assertEqual(self.plotted("graph"), series)
            self.assertEqual(self.panel.review.current["shown"], self.shown())
            self.click_row(self.ui.findingsView, 1)
            self.settle()
            self.assertEqual(self.shown(), findings[1]["shown"])
            self.check_flaws()
            self.check_layout_is_given_back()
