"""The `anatsim` command as a process of its own: its signals, its standard streams and its exit."""

import atexit
import gc
import os
import signal
import sys
import threading
from contextlib import suppress

from anatsim import cli
from anatsim.tuning import release_memory, tune_process

GRACE_SECONDS = 2.0
"""How long a command that is told to stop has to tidy up. It may be waiting for threads, which cannot be stopped."""


def run() -> int:
    """Run the command of `sys.argv`, and return its exit status."""
    tune_process()
    atexit.register(gc.freeze)  # else all that is imported is searched for garbage once more
    received: list[int] = []

    def stop(number: int, _frame: object) -> None:
        if received:
            return
        received.append(number)
        deadline = threading.Timer(GRACE_SECONDS, os._exit, [128 + number])
        deadline.daemon = True
        deadline.start()
        raise KeyboardInterrupt

    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, stop)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # the caller closed it
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    try:
        status = cli.main()
    except BaseException:
        if not received:  # an interrupt can come out of compiled code as any other error
            raise
    finally:
        _flush_streams()
        release_memory()
    return 128 + received[0] if received else status


def _flush_streams() -> None:
    """Drop what cannot be written, of which Python would complain at the exit."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


if __name__ == "__main__":
    sys.exit(run())
