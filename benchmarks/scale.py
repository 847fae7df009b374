"""How graph, audit, adding, query and check grow with the library, up to 20,000 synthetic scans.

Usage: python benchmarks/scale.py FOLDER [SCANS ...], with the folder of benchmarks/library.py. The scans are perturbed
rows of its warped heads, and have no sketches. 20,000 of them take about 40 core-minutes and 9 GB in the temporary
folder.
"""

import sys
import tempfile
from pathlib import Path

from measure import anatsim, heading, recall, row

from mixed_heads import PLANTED, MixedHeads
from warped_heads import key_files

from anatsim.images import Library, write_key
from anatsim.images.search import index_of

SIZES = (500, 2000, 20_000)
ADDED = 100


def measure(heads, path, size):
    with Library(path, create=True) as library:
        heads.fill(library, size)
        library.forget_all()

    def step(name, *arguments):
        run = anatsim("images", *arguments)
        row(size, name, run.seconds, run.cpu, run.megabytes)
        return run.result

    step("graph", "graph", path)
    pairs = {(pair["a"], pair["b"]) for pair in step("audit, after it", "audit", path)["pairs"]}
    planted = {(image - 1, image) for image in range(PLANTED, size + 1, PLANTED)}
    with Library(path) as library:
        share = recall(index_of(library), 2000)
    found = f"{len(pairs & planted)} of {len(planted)} planted pairs, {len(pairs - planted)} others"
    row(size, f"recall {share:.1%}; {found}; library of {path.stat().st_size / 1e6:,.0f} MB", "", "", "")

    step("graph, with nothing new", "graph", path)
    keys = [path.with_name(f"{number}.key") for number in range(size + 1, size + ADDED + 1)]
    for key in keys:
        write_key(key, heads.scan(int(key.stem)))
    step("query", "query", path, keys[0])
    step("check of 10", "check", path, *keys[:10])
    step(f"add {ADDED}, and graph", "graph", path, *keys)
    step("audit, after that", "audit", path)


if __name__ == "__main__":
    mixed = MixedHeads(key_files(Path(sys.argv[1]).resolve(), 500))
    heading("scans", "whole command", "seconds", "CPU s", "MB")
    with tempfile.TemporaryDirectory() as temporary:
        for count in [int(size) for size in sys.argv[2:]] or SIZES:
            measure(mixed, Path(temporary) / "library", count)
