"""Child processes of PythonSlicer, which run launch.py. Starting one takes a second, so one that is done can rest.

A resting interpreter holds its imports and compiled code, and nothing of the user's: each command opens its files anew.
"""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

import qt
import slicer

from anatsim import options

REST_SECONDS = 600.0
"""An interpreter that has had no work for this long ends, and gives its memory back."""
_MOST_RESTING = 2
"""One for the user's jobs, and one for reading ahead."""
_ENVIRONMENT = {"PYTHONSAFEPATH": "1", "PYTHONIOENCODING": "utf-8", "PYTHONFAULTHANDLER": "1"}
_EXIT_MILLISECONDS = 3000

_resting: list["Interpreter"] = []
_ending: list["Interpreter"] = []


class Interpreter:
    """`process` is the launcher's QProcess, and `pid` is that of Python itself, once it has said so.

    `setting` is all that was fixed at its start. It takes further work only in the same setting.
    """

    def __init__(self, environment: object, setting: object) -> None:
        self.setting = setting
        self.pid: int | None = None
        self.process = qt.QProcess()
        self.process.setProcessEnvironment(environment)
        self.process.setStandardOutputFile(qt.QProcess.nullDevice())
        self.process.start(shutil.which("PythonSlicer") or "PythonSlicer", [str(Path(__file__).with_name("launch.py"))])
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)

    @property
    def running(self) -> bool:
        return self.process.state() != qt.QProcess.NotRunning

    def send(self, request: Path, last: bool) -> None:
        """Have it run a request; and then end, if that is the `last`."""
        self.process.write(qt.QByteArray(f"{json.dumps(str(request))}\n".encode()))
        if last:
            self.process.closeWriteChannel()

    def rest(self) -> None:
        """Wait for `take`."""
        _resting.append(self)
        self._timer.connect("timeout()", self.dismiss)
        self._timer.start(round(1000 * REST_SECONDS))
        if len(_resting) > _MOST_RESTING:
            _resting[0].dismiss()

    def wake(self) -> None:
        _resting.remove(self)
        self._timer.stop()
        self._timer.disconnect("timeout()", self.dismiss)

    def dismiss(self) -> None:
        """Let a resting one end. It is held until it has, as Qt kills the launcher of a QProcess that is deleted."""
        self.wake()
        self.process.closeWriteChannel()
        _ending[:] = [*(other for other in _ending if other.running), self]


def take(variables: Mapping[str, str], purpose: object) -> Interpreter:
    """An interpreter in Slicer's environment and current folder, with some more variables. It is new unless one with
    the same `purpose` is resting."""
    environment = qt.QProcessEnvironment.systemEnvironment()
    environment.remove(options.VARIABLE)  # each request has its own
    for name, value in {**_ENVIRONMENT, **variables}.items():
        environment.insert(name, value)
    setting = purpose, sorted(environment.toStringList()), qt.QDir.currentPath()
    for interpreter in reversed(_resting):
        interpreter.process.waitForFinished(0)  # Qt may not have heard yet that it was killed
        if interpreter.running and interpreter.setting == setting:
            interpreter.wake()
            return interpreter
    return Interpreter(environment, setting)


def dismiss_all() -> None:
    """End those that rest, and wait for that: their code is about to change, or Slicer to quit."""
    while _resting:
        _resting[0].dismiss()
    while _ending:
        _ending.pop().process.waitForFinished(_EXIT_MILLISECONDS)


slicer.app.connect("aboutToQuit()", dismiss_all)
