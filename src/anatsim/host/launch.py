"""Run as `PythonSlicer launch.py REQUEST.json`: like `python -m`, with some folders first on the path.

PYTHONPATH alone would not do, as Slicer's launcher puts its own packages before it. The arguments come in a file, so
that no limit on a command line's length or encoding applies.
"""

import json
import os
import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    # Killing PythonSlicer would stop only the launcher.
    print(json.dumps({"pid": os.getpid()}), file=sys.stderr, flush=True)
    request = json.loads(Path(sys.argv[1]).read_bytes())
    sys.path[:0] = request["path"]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*request["path"], os.environ.get("PYTHONPATH")]))
    sys.argv[1:] = request["arguments"]
    runpy.run_module(request["module"], run_name="__main__", alter_sys=True)
