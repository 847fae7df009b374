"""The host layer's tests, which test_in_slicer.py runs inside Slicer, on real processes and the real pip."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import unittest
import zipfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import qt
import slicer

from anatsim.errors import Cancelled, InputError
from anatsim.host import interpreters, packages
from anatsim.host.jobs import in_thread
from anatsim.host.module import Logic
from anatsim.host.process import Program, WorkerError
from anatsim.host.table_view import TableView
from anatsim.host.widgets import ProgressRow
from anatsim.io.tables import Table

PATH = [Path(__file__).parent, packages.PACKAGE.parent]


def stand_in(*arguments):
    return Program("stand_in", list(map(str, arguments)), PATH, cooperative=True, repeatable=True)


def only(program):
    return (yield program)


def until(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        slicer.app.processEvents()
        time.sleep(0.005)


def freeze():
    return subprocess.check_output([sys.executable, "-m", "pip", "freeze", "--all"])


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.logic = Logic()


class Jobs(Case):
    def test_long_and_foreign_arguments_arrive_whole(self):
        text = "--help 脳 'é\" " * 20_000
        self.assertEqual(self.logic.run(only(stand_in("echo", text))), text)

    def test_options_are_named_by_their_labels_in_a_panel_and_as_keywords_in_a_script(self):
        self.logic.optionLabels = {"keep_all": "Keep all", "align": "Take out", "align=rigid": "Pose"}
        self.assertEqual(self.logic.run(only(stand_in("name"))), "`keepAll` align='rigid'")
        job = self.logic.run(only(stand_in("name")), wait=False)
        self.assertEqual(job.wait(), '"Keep all" "Take out" set to Pose')

    def test_a_command_that_fails_on_a_finding_still_gives_its_result(self):
        self.assertEqual(self.logic.run(only(stand_in("found"))), "result")

    def test_a_worker_that_fails_or_dies_gives_a_readable_error(self):
        with self.assertRaisesRegex(WorkerError, "ZeroDivisionError: the cause"):
            self.logic.run(only(stand_in("raise")))
        with self.assertRaisesRegex(WorkerError, "killed or crashed"):
            self.logic.run(only(stand_in("die")))

    def test_progress_shows_the_time_left_and_cancel_lets_the_worker_stop_itself(self):
        row, ticks, timer = ProgressRow(), [], qt.QTimer()
        timer.connect("timeout()", lambda: ticks.append(1))
        timer.start(10)
        self.logic.onJobChanged = row.show
        job = self.logic.run(only(stand_in("count", self.folder / "stopped")), wait=False)
        until(lambda: "left" in row.label.text)
        timer.stop()
        self.assertRegex(row.label.text, r"Counting: \d+ of 1200, about \d+ min left")
        self.assertGreater(len(ticks), 10)
        self.assertRaises(InputError, self.logic.run, only(stand_in("echo", "")))
        row.cancel_button.click()
        self.assertRaises(Cancelled, job.wait)
        self.assertTrue((self.folder / "stopped").exists())
        self.assertTrue(row.widget.isHidden())

    def test_the_event_loop_turns_while_a_thread_works_and_a_cancel_waits_for_it(self):
        self.assertEqual(self.logic.run(in_thread("Adding", sum, [1, 2])), 3)
        self.assertRaises(ValueError, self.logic.run, in_thread("Failing", int, "x"))
        released = threading.Event()
        job = self.logic.run(in_thread("Waiting", released.wait, 60), wait=False)
        until(lambda: job.stage.name == "Waiting")
        job.cancel()
        qt.QTimer.singleShot(200, released.set)
        self.assertRaises(Cancelled, job.wait)
        self.assertTrue(released.is_set())

    @unittest.skipIf(sys.platform == "win32", "os.kill cannot probe a process there")
    def test_a_worker_that_ignores_cancel_is_killed(self):
        job = self.logic.run(only(stand_in("hang")), wait=False)
        until(lambda: job.stage.name == "Hanging")
        pid = job.process.pid
        job.cancel()
        until(lambda: not job.running)
        self.assertIsInstance(job.error, Cancelled)
        self.assertRaises(ProcessLookupError, os.kill, pid, 0)


@unittest.skipIf(sys.platform == "win32", "os.kill cannot probe a process there")
class Resting(Case):
    def pid(self):
        return int(self.logic.run(only(stand_in("hold", self.folder / "held"))))

    def check_ends(self, pid):
        with self.assertRaises(ProcessLookupError):
            until(lambda: os.kill(pid, 0))

    def test_a_worker_is_used_again_after_a_success_and_holds_no_file(self):
        first = self.pid()
        self.assertEqual((self.folder / "held").read_text(), "closed")
        self.assertEqual(self.pid(), first)
        self.assertRaises(WorkerError, self.logic.run, only(stand_in("raise")))
        self.assertNotEqual(self.pid(), first)

    def test_a_changed_environment_or_a_killed_worker_gives_a_new_one(self):
        first = self.pid()
        with mock.patch.dict(os.environ, {"LOKY_MAX_CPU_COUNT": "77"}):
            self.assertNotEqual(self.pid(), first)
        self.assertEqual(self.pid(), first)
        os.kill(first, signal.SIGKILL)
        time.sleep(0.5)  # without the event loop
        self.assertNotEqual(self.pid(), first)

    def test_a_worker_ends_when_it_has_rested_long_or_is_dismissed(self):
        with mock.patch.object(interpreters, "REST_SECONDS", 0.1):
            self.check_ends(self.pid())
        pid = self.pid()
        interpreters.dismiss_all()
        self.assertRaises(ProcessLookupError, os.kill, pid, 0)


class Tables(Case):
    def test_rows_keep_their_numbers_when_sorted_and_only_the_user_opens_one(self):
        view, chosen = qt.QTableView(), []
        table = TableView(view, chosen.append, tips=["Who"], numberFormat=".3g")
        table.show(Table("", ["name", "overlap"], [["a", 0.5], ["b", None], ["c", 1e-9]]))
        view.horizontalHeader().setSortIndicator(1, qt.Qt.AscendingOrder)
        table.fitHeight(2)
        self.assertEqual(view.model().data(view.model().index(0, 1), qt.Qt.DisplayRole), "1e-09")
        self.assertEqual(view.model().headerData(0, qt.Qt.Horizontal, qt.Qt.ToolTipRole), "Who")
        table.choose(2)
        table.step(1)
        self.assertEqual((table.current, chosen), (0, [0]))


class Packages(Case):
    """pip sees only a folder with one wheel: an older six than Slicer's, as macOS needs an older numpy."""

    def setUp(self):
        super().setUp()
        with zipfile.ZipFile(self.folder / "six-0.1-py3-none-any.whl", "w") as wheel:
            wheel.writestr("six.py", "")
            wheel.writestr("six-0.1.dist-info/METADATA", "Metadata-Version: 2.1\nName: six\nVersion: 0.1\n")
            wheel.writestr("six-0.1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr("six-0.1.dist-info/RECORD", "")
        self.requirements = self.folder / "requirements.txt"
        self.requirements.write_text("six<0.2\nnumpy>=1\n")
        self.enterContext(mock.patch.object(packages, "REQUIREMENTS", self.requirements))
        environment = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": self.folder, "ANATSIM_PACKAGES": self.folder / "private"}
        self.enterContext(mock.patch.dict(os.environ, {name: str(value) for name, value in environment.items()}))

    def test_only_what_is_lacking_is_installed_and_only_the_worker_sees_it(self):
        before = freeze()
        self.logic.installPackages()
        self.assertTrue(packages.is_installed())
        self.assertEqual(freeze(), before)
        self.assertFalse((packages.folder() / "numpy").exists())
        worker = packages.worker(["locate"])
        found = self.logic.run(only(replace(worker, module="stand_in", path=[*worker.path, *PATH])))
        self.assertEqual(found.splitlines(), [str(packages.folder() / "six.py")] * 2)

        receipt = packages.folder() / "installed.json"
        self.assertIn("numpy", receipt.read_text())
        receipt.write_text('{"numpy": "0.9"}')
        self.assertFalse(packages.is_installed())
        self.logic.installPackages()
        self.assertTrue(packages.is_installed())

    def test_an_interrupted_install_does_not_count(self):
        job = self.logic.installPackages(wait=False)
        until(lambda: job.stage.name.startswith("Downloading") and job.process)
        job.cancel()
        self.assertRaises(Cancelled, job.wait)
        self.assertFalse(packages.is_installed())
        self.assertEqual(list(packages.folder().parent.iterdir()), [])

    def test_a_failed_install_says_why(self):
        self.requirements.write_text("six==0.2\n")
        with self.assertRaisesRegex(WorkerError, "(?s)could not be installed.*six==0.2"):
            self.logic.installPackages()
        self.assertFalse(packages.is_installed())
