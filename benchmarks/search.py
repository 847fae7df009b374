"""Cells against pynndescent, on warped heads. Only other people count: a head's own warps are easy to find.

Usage: python benchmarks/search.py FOLDER, with the folder of benchmarks/library.py.
"""

import math
import sys
from pathlib import Path

from measure import heading, recall, row, timed

import numpy as np
from index_builders import indexed
from warped_heads import key_files, people

from anatsim.images import read_key
from anatsim.images.search import index


def main():
    sets = [read_key(path).rotated().descriptors for path in key_files(Path(sys.argv[1]).resolve(), 500)]
    count = len(people())

    def build(images):
        """With all the warps of a person as one image."""
        merged = [np.concatenate(sets[person:images:count]) for person in range(min(count, images))]
        return timed(indexed, merged)

    heading("method", "rows", "seconds", "true nearest found")
    for method, index.DESCENT_ROWS in [("cells", math.inf), ("pynndescent", 0)]:
        build(25)  # compile
        for images in (50, 150, 500):
            seconds, found = build(images)
            row(method, f"{len(found.votes):,}", seconds, f"{recall(found):.1%}")


if __name__ == "__main__":
    main()
