"""Libraries of any size, whose synthetic scans are perturbed real rows."""

from dataclasses import replace

import numpy as np
from scan_builders import put, rescan

from anatsim.images import Features, read_key

NOISE = 7.0
"""The standard deviation that is added to each rank. Two rows of one source then lie about as far apart as a real row
and its nearest in a stranger."""

PLANTED = 100
"""Every hundredth scan takes a fifth of its rows from a rescan of the one before."""


class MixedHeads:
    """A scan has the keypoints of one head, with descriptors drawn from all. Its number, from 1, seeds it."""

    def __init__(self, keys):
        self._heads = [read_key(path).rotated() for path in keys]
        self._descriptors = np.concatenate([head.descriptors for head in self._heads])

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
        rows = self._heads[number % len(self._heads)]
        drawn = self._descriptors[rng.integers(len(self._descriptors), size=len(rows))]
        noisy, ranks = drawn + NOISE * rng.standard_normal(drawn.shape, np.float32), np.empty_like(drawn)
        np.put_along_axis(ranks, noisy.argsort(axis=1), np.arange(64, dtype=np.uint8), axis=1)
        return replace(rows, descriptors=ranks)
