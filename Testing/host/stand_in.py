"""A worker that behaves as its first argument says."""

import os
import signal
import sys
import time
import weakref
from pathlib import Path

from anatsim.cli.feedback import Worker
from anatsim.errors import Cancelled
from anatsim.options import option

behaviour, feedback = sys.argv[1], Worker(sys.argv[-1])
if behaviour == "echo":
    print("noise from a library", file=sys.stderr)
    print(sys.argv[2], end="")
elif behaviour == "name":
    print(option("keep_all"), option("align", "rigid"), end="")
elif behaviour == "found":
    print("result", end="")
    sys.exit(3)
elif behaviour == "raise":
    raise ZeroDivisionError("the cause")
elif behaviour == "die":
    os.kill(os.getpid(), signal.SIGTERM)
elif behaviour == "hang":
    feedback.progress("Hanging", 1, 2)
    time.sleep(120)
elif behaviour == "count":
    try:
        for step in range(1200):
            feedback.progress("Counting", step, 1200)
            time.sleep(0.1)
    except Cancelled:
        open(sys.argv[2], "w").close()
elif behaviour == "locate":
    import subprocess

    import six

    print(six.__file__)
    print(subprocess.check_output([sys.executable, "-c", "import six; print(six.__file__)"], text=True), end="")
elif behaviour == "hold":
    garbage = [open(sys.argv[2], "w")]  # noqa: SIM115
    garbage.append(garbage)
    weakref.finalize(garbage[0], Path(sys.argv[2]).write_text, "closed")
    print(os.getpid(), end="")
