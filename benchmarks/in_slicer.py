"""Running a benchmark's own file inside Slicer. SLICER names the launcher; on a server, use xvfb-run."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MODULES = ["FeatureManifold", "ShapeSimilarity"]


def tabulate(script, rows_of, columns, options=()):
    """Print the rows that ``rows_of(scratch, *arguments)`` gives inside Slicer: a name, and then seconds."""
    if hasattr(sys.modules.get("slicer"), "app"):
        scratch, *arguments = map(Path, sys.argv[1:])
        (scratch / "rows.json").write_text(json.dumps(list(rows_of(scratch, *arguments))))
        return
    with tempfile.TemporaryDirectory() as scratch:
        launcher = os.environ.get("SLICER") or sys.exit("Set SLICER to Slicer's launcher.")
        command = [launcher, "--no-splash", "--testing", *options, "--python-script", script, scratch, *sys.argv[1:]]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if not (file := Path(scratch, "rows.json")).exists():
            sys.exit(done.stdout + done.stderr)
        print(f"| {' | '.join(columns)} |\n{'| --- ' * len(columns)}|")
        for name, *seconds in json.loads(file.read_text()):
            print(f"| {name} | {' | '.join(f'{each:.2f}' for each in seconds)} |")
