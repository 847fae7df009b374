"""The commands that have no peer, on real data: as a whole command, and again in a Python that has run them before.

Usage: python benchmarks/commands.py [small] [large]; both by default.
"""

import io
import os
import shutil
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from measure import DATA, anatsim, heading, row, timed

from anatsim import cli

SIZES = {"small": (4, 6), "large": (28, 30)}
"""The numbers of heads and of label maps."""


def commands(size, inputs, out):
    """Each one's name and arguments, in an order in which they can run. They write only under `out`."""
    heads, labels = SIZES[size]
    *scans, new, other = sorted((DATA / "heads/ixi").glob("*.nii.gz"))[: heads + 2]
    maps = sorted((DATA / "shapes/hippocampus-labels").glob("*.nii.gz"))[:labels]
    folder, library = inputs / "heads", out / "library"
    if not folder.exists():
        folder.mkdir()
        for scan in scans:
            shutil.copy(scan, folder)
        shutil.make_archive(folder, "zip", folder)
    dicom = DATA / ("dicom/decubitus" if size == "small" else "dicom")
    groups = (
        ("spokes/caudate-neg", "spokes/caudate-pos")
        if size == "small"
        else ("left-atrium/run-2021", "left-atrium/run-2022")
    )
    shapes = [DATA / "shapes" / group for group in groups]
    return {
        f"add {heads} heads": ["images", "add", library, folder],
        "add them from a zip archive": ["images", "add", out / "zipped", inputs / "heads.zip"],
        f"add {dicom.relative_to(DATA)}": ["images", "add", out / "dicom", dicom],
        "first audit": ["images", "audit", library],
        "audit again, with its report": ["images", "audit", library, "-o", out / "audit"],
        "split": ["images", "split", library, "--sizes", "train=0.7", "test=0.3", "-o", out / "split.csv"],
        "check two heads": ["images", "check", library, new, other],
        "query": ["images", "query", library, new],
        "pair, with its report": ["images", "pair", library, 1, 2, "-o", out / "pair"],
        f"correspond {labels} label maps": ["shape", "correspond", *maps, "--union", "-o", out / "meshes"],
        f"compare {' and '.join(groups)}": ["shape", "compare", *shapes],
        "the same, with its report": ["shape", "compare", *shapes, "-o", out / "comparison"],
    }


def in_python(arguments):
    """Wall seconds, and CPU seconds with those of its workers."""
    before = sum(os.times()[:4])
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        seconds, status = timed(cli.main, list(map(str, arguments)))
    assert status == 0, errors.getvalue()
    return seconds, sum(os.times()[:4]) - before


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        (scratch / "small").mkdir()
        (scratch / "large").mkdir()
        for arguments in commands("small", scratch / "small", scratch / "warming").values():
            in_python(arguments)
        for size in sys.argv[1:] or SIZES:
            heading(size, "command s", "CPU s", "MB", "in Python s", "CPU s")
            whole, warm = (commands(size, scratch / size, scratch / size / way) for way in ("command", "python"))
            for name, arguments in whole.items():
                cost = anatsim(*arguments)
                row(name, cost.seconds, cost.cpu, cost.megabytes, *in_python(warm[name]))
