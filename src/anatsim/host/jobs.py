"""Long work, written as a generator and run in the event loop.

The generator yields a `Program` to run it and get its output back, or a `Stage` to show progress and let the
application breathe. Yielding the same Stage again waits a moment. Failures and `Cancelled` are raised at the `yield`,
so `with` and `finally` clear up as usual.
"""

import logging
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import wait
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

import qt
import slicer
from slicer.i18n import tr as _

from anatsim import options
from anatsim.errors import Cancelled
from anatsim.host.process import Process, Program, Stage
from anatsim.parallel import thread_pool
from anatsim.progress import Gradual

T = TypeVar("T")
Steps: TypeAlias = Generator[Program | Stage, str, T]

_POLL_MILLISECONDS = 10


def in_thread(stage: str, function: Callable[..., T], *arguments: object) -> Steps[T]:
    """In a job, `yield from` this to work on arrays or files that are too large for one step.

    The function must leave the scene, VTK and Qt alone. It cannot be stopped, so a cancel waits for it.
    """
    with thread_pool(1) as thread:
        future = thread.submit(function, *arguments)
        # Slicer's event loop holds the GIL, so the thread runs only during these waits.
        while not wait([future], _POLL_MILLISECONDS / 1000).done:
            with suppress(Cancelled):  # it is raised again at each yield
                yield Stage(stage)
    yield Stage(stage)
    return future.result()


def gradually(stage: str, work: Gradual[T]) -> Steps[T]:
    """In a job, `yield from` this to do work that needs the scene or VTK, and so the main thread, in small steps."""
    try:
        while True:
            yield Stage(stage, *next(work))
    except StopIteration as end:
        return end.value


class Job:
    """Work in progress. `on_change(job)` is called when it starts, moves on and ends.

    Its messages, and those of the programs that it starts, name options by `labels`, or else as a Logic's keywords.

    Attributes
    ----------
    running, cancelling : its state.
    blocking : whether its caller waits for it, and so hears of an error directly.
    stage : what it is doing.
    result, error : how it ended. `error` is `anatsim.Cancelled` after a cancel, and None after success.
    """

    def __init__(
        self, steps: Steps[Any], blocking: bool, on_change: Callable[["Job"], None], labels: Mapping[str, str]
    ) -> None:
        self.running = True
        self.cancelling = False
        self.blocking = blocking
        self.stage = Stage(_("Starting"))
        self.result: Any = None
        self.error: Exception | None = None
        self.process: Process | None = None
        self._steps = steps
        self._is_of_panel = bool(labels)
        self._option_names = labels or options.KEYWORDS
        self._on_change = on_change
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)  # so that a step which opens a dialog is not entered twice
        self._timer.connect("timeout()", self._tick)
        self._timer.start(0)
        slicer.app.connect("aboutToQuit()", self._abandon)

    def cancel(self) -> None:
        """Stop soon. What the worker has finished is kept."""
        if self.running:
            self.cancelling = True
            if self.process:
                self.process.cancel()
            self._on_change(self)

    def wait(self) -> Any:
        """Block until the end, keeping the application alive, and return the result or raise the error."""
        while self.running:
            slicer.app.processEvents(qt.QEventLoop.WaitForMoreEvents)
        if self.error:
            raise self.error
        return self.result

    def _tick(self) -> None:
        before = self.stage
        if self.process is None or self.process.poll():
            self._advance()
        elif self.process.stage:
            self.stage = self.process.stage
        if self.running:
            self._timer.start(_POLL_MILLISECONDS if self.process or self.stage is before else 0)
        self._on_change(self)

    def _advance(self) -> None:
        process, self.process = self.process, None
        output: Any = None
        error: Exception | None = None
        try:
            output = process.finish() if process else None
        except Exception as failure:
            error = failure
        if self.cancelling:
            error = Cancelled(_("Cancelled. Finished work is kept."))
        try:
            with options.named_as(self._option_names):
                step = self._steps.throw(error) if error else self._steps.send(output)
                if isinstance(step, Stage):
                    self.stage = step
                else:
                    # A panel shows the warnings itself, and Slicer's log would raise its sign for errors.
                    self.process = Process(step, logging.INFO if self._is_of_panel else logging.WARNING)
        except StopIteration as end:
            self.result = end.value
            self._end()
        except Exception as failure:
            self.error = failure
            self._end()

    def _end(self) -> None:
        self.running = False
        self._timer.stop()
        self._timer.disconnect("timeout()", self._tick)
        slicer.app.disconnect("aboutToQuit()", self._abandon)

    def _abandon(self) -> None:
        """Leave no process behind when the application quits."""
        self.cancel()
        if self.process:
            self.process.abandon()
            self._advance()
