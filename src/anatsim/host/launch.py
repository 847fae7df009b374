"""Run as `PythonSlicer launch.py`: like `python -m`, for each request that is named on a line of the standard input.

It ends with the first request that fails, and when its input is closed, as it is if Slicer crashes. A request is a
JSON file, so that no limit on a command line's length or encoding applies. Its `path` goes before all else on Python's
path. PYTHONPATH alone would not do, as Slicer's launcher puts its own packages before that.
"""

import gc
import json
import os
import runpy
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any


def tell(**message: object) -> None:
    print(f"\n{json.dumps(message)}", file=sys.stderr, flush=True)  # a library may have left a line open


def run(request: dict[str, Any]) -> None:
    if sys.path[: len(path := request["path"])] != path:
        sys.path[:0] = path
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*path, os.environ.get("PYTHONPATH")]))
    os.environ.update(request["environment"])
    sys.argv[1:] = request["arguments"]
    with open(request["output"], "w", encoding="utf-8", errors="replace") as output, redirect_stdout(output):
        try:
            runpy.run_module(request["module"], run_name="__main__", alter_sys=True)
        except SystemExit as end:
            if end.code:
                raise


if __name__ == "__main__":
    tell(pid=os.getpid())  # killing PythonSlicer would stop only the launcher
    with open(os.dup(0), "rb") as requests, open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)  # what is run, and its children, must not wait on the requests
        for line in requests:
            run(json.loads(Path(json.loads(line)).read_bytes()))
            gc.collect()  # garbage may hold a file, which Windows would keep locked
            gc.freeze()  # the imports are not searched again
            tell(succeeded=True)
