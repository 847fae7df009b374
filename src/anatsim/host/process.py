"""One run of a program in a child process. It speaks the protocol of `anatsim.cli.feedback.Worker`."""

import json
import logging
import os
import shutil
import signal
import tempfile
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import qt
from slicer.i18n import tr as _

from anatsim import options
from anatsim.cli.command import BAD_INPUT, FOUND
from anatsim.errors import InputError
from anatsim.host import interpreters

GRACE_SECONDS = 3.0
"""How long a cancelled worker has to stop by itself."""


class WorkerError(RuntimeError):
    """A process failed, for another reason than bad input. `log` is the end of what it printed."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


@dataclass(frozen=True)
class Stage:
    """What is being done. A `total` of 0 means that the steps are not counted."""

    name: str
    done: int = 0
    total: int = 0


@dataclass(frozen=True)
class Program:
    """`python -m module arguments`, with `path` before all else on its path.

    One that is `cooperative` takes `--worker CANCEL_FILE`; any other is cancelled by killing it. One that is
    `repeatable` leaves nothing open, so that after a success its interpreter can run it again.
    """

    module: str
    arguments: Sequence[str]
    path: Sequence[Path] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    cooperative: bool = False
    repeatable: bool = False


class Process:
    """A running Program. Call `poll` from the event loop until it returns True, and then `finish`.

    Its warnings are logged at `warning_level`.
    """

    def __init__(self, program: Program, warning_level: int = logging.WARNING) -> None:
        self._warning_level = warning_level
        self.stage: Stage | None = None
        self._cooperative = program.cooperative
        self._may_rest = program.repeatable
        self._succeeded = False
        self._deadline: float | None = None
        self._error = ""
        self._log: deque[str] = deque(maxlen=200)
        self._partial_line = b""
        self._folder = Path(tempfile.mkdtemp(prefix="anatsim-"))
        self._cancel_file, self._output = self._folder / "cancel", self._folder / "output"

        request = {
            "module": program.module,
            "arguments": [*program.arguments, *(["--worker", str(self._cancel_file)] if program.cooperative else [])],
            "path": list(map(str, program.path)),
            "environment": {options.VARIABLE: os.environ[options.VARIABLE]},
            "output": str(self._output),
        }
        (file := self._folder / "request.json").write_text(json.dumps(request))
        self._interpreter = interpreters.take(program.environment, (program.module, program.path, program.repeatable))
        self._interpreter.send(file, last=not program.repeatable)
        self._process = self._interpreter.process

    @property
    def pid(self) -> int | None:
        return self._interpreter.pid

    def poll(self) -> bool:
        """Take in what the program has said, and return whether it has ended."""
        *lines, self._partial_line = (self._partial_line + self._process.readAllStandardError().data()).split(b"\n")
        for line in lines:
            self._hear(line.decode(errors="replace").rstrip())
        if not self._interpreter.running or (self._succeeded and self._may_rest):
            return True
        if self._deadline is not None and time.monotonic() >= self._deadline and self.pid is not None:
            with suppress(OSError):  # it has just ended
                os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            self._interpreter.pid, self._may_rest = None, False
        return False

    def cancel(self) -> None:
        """Ask the program to stop. `poll` kills it if it does not."""
        if self._deadline is None:
            self._cancel_file.touch()
            self._deadline = time.monotonic() + GRACE_SECONDS * self._cooperative

    def abandon(self) -> None:
        """Cancel, and block until the process has ended, without the event loop."""
        self._may_rest = False
        self._process.closeWriteChannel()
        self.cancel()
        while not self.poll():
            self._process.waitForFinished(20)

    def finish(self) -> str:
        """Clear up, and return the standard output. Raises InputError or WorkerError if the program failed."""
        if self._interpreter.running:
            self._interpreter.rest()
        try:
            if self._process.error() == qt.QProcess.FailedToStart:
                raise WorkerError(_("PythonSlicer could not be started. Install Slicer again."))
            status = self._process.exitCode() if self._process.exitStatus() == qt.QProcess.NormalExit else None
            if self._succeeded or (status in (0, FOUND) and self._cooperative and self._printed_a_result()):
                return self._output.read_text(encoding="utf-8")
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)
        if status == BAD_INPUT and self._cooperative and (self._error or self._log):
            raise InputError(self._error or self._log[-1].partition("error: ")[2] or self._log[-1])
        log = "\n".join(self._log)
        cause = self._log[-1] if "Traceback" in log else _("It was killed or crashed, perhaps for lack of memory.")
        message = _("The background process stopped unexpectedly. Finished work is kept.\n{cause}")
        raise WorkerError(message.format(cause=cause), log)

    def _printed_a_result(self) -> bool:
        """On Windows, a crash can end in the same status as a finding."""
        return self._output.is_file() and self._output.stat().st_size > 0

    def _hear(self, line: str) -> None:
        message = None
        with suppress(ValueError):  # libraries print too
            message = json.loads(line)
        match message:
            case {"pid": int(pid)}:
                self._interpreter.pid = pid
            case {"succeeded": True}:
                self._succeeded = True
            case {"stage": name, "done": done, "total": total}:
                self.stage = Stage(name, done, total)
            case {"error": error}:
                self._error = error
            case {"warning": warning}:
                logging.log(self._warning_level, warning)
            case _ if line:
                self._log.append(line)
