"""Libraries of any size, whose synthetic scans are perturbed real rows."""

from dataclasses import replace

import numpy as np
from scan_builders import put, rescan

from anatsim.images import Features, read_key

RUNS, RUN = 100, 20
"""A scan is so many runs of so many consecutive rows, each run from a warped head chosen at random."""

NOISE = 4.0
"""The standard deviation that is added to each rank of a descriptor, before it is ranked again."""

PLANTED = 100
"""Every hundredth scan takes a fifth of its rows from a rescan of the one before."""


class MixedHeads:
    """Scan number n, counting from 1, is the same in every run."""

    def __init__(self, keys):
        self._rows = Features.joined([read_key(path).rotated() for path in keys])

    def fill(self, library, count):
        """Add scans until the library has so many."""
        for first in range(len(library.images()) + 1, count + 1, 100):
            with library.transaction():
                for number in range(first, min(first + 100, count + 1)):
                    put(library, f"{number:06}", self.scan(number))

    def scan(self, number):
        own = self._stranger(number)
        if number % PLANTED:
            return own
        shared = rescan(self._stranger(number - 1)[::5], number)
        # Within the head: the audit rightly ignores an object beside it.
        shared.positions[:] += own.positions.mean(axis=0) - shared.positions.mean(axis=0)
        return Features.joined([shared, own[len(shared) :]])

    def _stranger(self, number):
        rng = np.random.default_rng(number)
        rows = self._rows[(rng.integers(len(self._rows) - RUN, size=(RUNS, 1)) + np.arange(RUN)).ravel()]
        noisy = rows.descriptors + NOISE * rng.standard_normal(rows.descriptors.shape, np.float32)
        ranks = np.empty_like(rows.descriptors)
        np.put_along_axis(ranks, noisy.argsort(axis=1), np.arange(64, dtype=np.uint8), axis=1)
        return replace(rows, descriptors=ranks)
