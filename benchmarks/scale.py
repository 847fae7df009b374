"""Graph and audit of up to 5,000 images and 10 million rows.

Usage: python benchmarks/scale.py FOLDER [PLOT.png], with the folder of benchmarks/library.py.
"""

import sys
import tempfile
from itertools import islice
from pathlib import Path

from measure import anatsim, heading, recall, row

import numpy as np
from scan_builders import put
from warped_heads import ROWS, chimeras, key_files

from anatsim.images import Library, index
from anatsim.report.page import new_figure

SIZES = (200, 500, 1500, 5000)


def grow(keys, path):
    heading("images", "rows", "graph s", "MB", "audit s", "MB", "true nearest found", "planted pairs found", "others")
    made, seconds = chimeras(keys, max(SIZES)), []
    for size in SIZES:
        with Library(path, create=True) as library:
            with library.transaction():
                for number, features in islice(enumerate(made, len(library.images())), size - len(library.images())):
                    put(library, str(number), features)
            library.remove([])  # forget the index and the verified pairs
        graph, audit = anatsim("images", "graph", path), anatsim("images", "audit", path)
        with Library(path) as library:
            found = f"{recall(index.update(library), 1000):.1%}"
        pairs = {(pair["a"], pair["b"]) for pair in audit.result["pairs"]}
        planted = {(image - 1, image) for image in range(100, size + 1, 100)}
        costs = [graph.seconds, graph.megabytes, audit.seconds, audit.megabytes]
        row(size, f"{size * ROWS:,}", *costs, found, f"{len(pairs & planted)} of {len(planted)}", len(pairs - planted))
        seconds.append((graph.seconds, audit.seconds))
    return np.transpose(seconds)


def plot(graph, audit, path):
    figure, rows = new_figure(5.5, 3.6), np.array(SIZES) * ROWS
    axes, n_log_n = figure.subplots(), rows * np.log(rows)
    axes.loglog(SIZES, graph, "o-", label="graph")
    axes.loglog(SIZES, audit, "s-", label="audit, after the graph")
    axes.loglog(SIZES, n_log_n * graph[1] / n_log_n[1], "k:", label="N log N")
    axes.set(xlabel=f"synthetic images of {ROWS:,} rows", ylabel="seconds, whole command")
    axes.set_xticks(SIZES, map(str, SIZES))
    axes.set_xticks([], minor=True)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        curves = grow(key_files(Path(sys.argv[1]).resolve(), 500), Path(temporary) / "library")
    if sys.argv[2:]:
        plot(*curves, sys.argv[2])
