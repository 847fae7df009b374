"""The search's k-means cells, and which of them are closest to a descriptor.

Cells stay small as a library grows. So that finding the closest of many stays cheap, they come in districts. The
powers are empirical, and benchmarks/search.py measures their recall.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import uintp
from scipy import sparse

from anatsim import parallel
from anatsim.images.features import DESCRIPTOR_LENGTH
from anatsim.images.kernel import helper, kernel
from anatsim.images.search.nearest import IDENTICAL, Groups, hashes_of
from anatsim.images.search.products import PANEL, ROWS, WORDS, empty, gather, multiply, panels_of
from anatsim.progress import Progress, silent

_SAMPLE_PER_CELL = 100
_STEPS = 10  # of k-means
_MAX_SIDE = 255  # districts, and cells in each, so that a cell's number fits 16 bits
_COLUMN_BITS = 12  # enough for the cells of all the districts that a row looks at
_COLUMN = (1 << _COLUMN_BITS) - 1
_AT_ONCE = 2048


@dataclass(frozen=True)
class Cells:
    """`centres` is (districts, cells in each, 64) uint8. Cells are numbered district by district."""

    centres: np.ndarray

    @property
    def districts(self) -> int:
        return len(self.centres)

    @property
    def each(self) -> int:
        return self.centres.shape[1]

    @property
    def is_exact(self) -> bool:
        """Whether every row visits every cell. The cells then only share out the work, and their centres are zero."""
        return not self.centres.any()

    def probes(self, reach: float = 1.0) -> int:
        """How many cells a row visits. At a `reach` of 1, 49 in 50 find their true nearest."""
        if self.is_exact:
            return self.districts
        return min(max(1, round(reach * round(4 * (self.districts * self.each) ** 0.25))), self._visited * self.each)

    def closest(self, descriptors: np.ndarray, count: int) -> np.ndarray:
        """(n, count) uint16: each descriptor's closest cells. The first is its home."""
        if self.is_exact:
            homes = (hashes_of(descriptors) % self.districts).astype(np.uint16)
            return (homes[:, None] + np.arange(count, dtype=np.uint16)) % self.districts
        middles, cells = self._levels
        closest = np.empty((len(descriptors), count), np.uint16)
        for start in range(0, len(closest), _AT_ONCE):
            batch = descriptors[start : start + _AT_ONCE]
            closest[start : start + _AT_ONCE] = cells.closest(batch, count, middles.closest(batch, self._visited))
        return closest

    @property
    def _visited(self) -> int:
        """In how many districts a row looks for its closest cells."""
        return min(self.districts, round(3.5 * self.districts**0.25))

    @cached_property
    def _levels(self) -> tuple["_Level", "_Level"]:
        return _Level(np.rint(self.centres.mean(axis=1))[None]), _Level(self.centres)


EXACT = Cells(np.zeros((8, 1, DESCRIPTOR_LENGTH), np.uint8))


def draw_cells(sets: Iterable[np.ndarray], distinct: int, progress: Progress = silent) -> Cells:
    """Cluster a sample of some sets of descriptors, with about so many `distinct` ones, into districts and cells."""
    side = min(math.ceil(0.18 * distinct**0.4), _MAX_SIDE)
    # The rows with the lowest hashes: random, yet free of the order of adding.
    share = side * side * _SAMPLE_PER_CELL / distinct
    sample = np.concatenate([descriptors[hashes_of(descriptors) <= share * 2.0**64] for descriptors in sets])
    sample = sample.take(np.unique(hashes_of(sample), return_index=True)[1], axis=0)
    districts = _k_means(sample[: 1000 * side], side)
    members = Groups.by(Cells(districts[None]).closest(sample, 1), side)
    parts = [rows for rows in np.split(members.rows, members.starts[1:-1]) if len(rows)]
    cells = parallel.map_threads(lambda rows: _k_means(sample[rows], side), parts, "Drawing search cells", progress)
    return Cells(np.stack(cells))


class _Level:
    """(districts, each, 64) centres, laid out for multiplying."""

    def __init__(self, centres: np.ndarray) -> None:
        self.panels = panels_of(centres)
        self.squares = np.square(centres.astype(np.int32)).sum(axis=2, dtype=np.int32)

    def closest(self, descriptors: np.ndarray, count: int, districts: np.ndarray | None = None) -> np.ndarray:
        """(n, count): the closest centres in each descriptor's (n, v) `districts`, by default in the first."""
        if districts is None:
            districts = np.zeros((len(descriptors), 1), np.int32)
        each = self.squares.shape[1]
        visits = Groups.by(districts.reshape(-1, 1), len(self.squares))
        rows, slots = np.divmod(visits.rows, districts.shape[1])
        keys = np.empty((len(descriptors), districts.shape[1] * each), np.int32)
        words = np.require(descriptors, np.uint8, ["C", "W"]).view(np.int32)
        room = empty(ROWS, WORDS), empty(ROWS, self.panels.shape[1] * PANEL)
        _keys(words, rows, slots, visits.starts, self.panels, self.squares, *room, keys)
        if count == 1:
            slots, places = np.divmod(keys.min(axis=1, keepdims=True) & _COLUMN, each)
            return np.take_along_axis(districts, slots, axis=1) * each + places
        closest = np.empty((len(keys), count), np.int32)
        _smallest(keys, districts, *np.empty((3, keys.shape[1]), np.int32), closest)
        return closest


def _k_means(sample: np.ndarray, count: int) -> np.ndarray:
    """Lloyd's steps, from the first rows. In whole numbers, they end at the same centres on every machine."""
    centres = np.resize(sample, (count, DESCRIPTOR_LENGTH))
    ones, values = np.ones(len(sample), np.int32), sample.astype(np.int32)
    for _ in range(_STEPS):
        homes = _Level(centres[None]).closest(sample, 1)[:, 0]
        sums = sparse.csc_array((ones, homes, np.arange(len(sample) + 1)), (count, len(sample))) @ values
        sizes = np.bincount(homes, minlength=count)
        centres[sizes > 0] = np.rint(sums[sizes > 0] / sizes[sizes > 0, None])
    return centres


@kernel
def _keys(
    words: np.ndarray,
    rows: np.ndarray,
    slots: np.ndarray,
    starts: np.ndarray,
    panels: np.ndarray,
    squares: np.ndarray,
    few: np.ndarray,
    dots: np.ndarray,
    keys: np.ndarray,
) -> None:
    """For each descriptor, its squared distance to each centre of the districts it visits, above that column's number.

    A district's visitors are the `rows` between its `starts`. Their `slots` say which of their visits it is.
    """
    each = squares.shape[1]
    for district in range(len(squares)):
        for first in range(starts[district], starts[district + 1], ROWS):
            visitors = rows[first : min(first + ROWS, starts[district + 1])]
            gather(words, visitors, few)
            multiply(few, panels[district], dots)
            for i in range(len(visitors)):
                row, column = uintp(visitors[i]), slots[first + i] * each
                for j in range(each):
                    distance = IDENTICAL + squares[district, j] - 2 * dots[i, j]
                    keys[row, uintp(column + j)] = distance << _COLUMN_BITS | column + j


@kernel
def _smallest(
    keys: np.ndarray, districts: np.ndarray, least: np.ndarray, few: np.ndarray, ordered: np.ndarray, cells: np.ndarray
) -> None:
    """Fill in the cells of each row's smallest keys, smallest first. Quicker than np.partition."""
    width, count = keys.shape[1], cells.shape[1]
    each, piles = np.uint32(width // districts.shape[1]), min(width, 16 * (count // 6 + 1))
    for i in range(len(keys)):
        # Deal the row into piles. The `count` piles with the least keys hold all that are wanted.
        row, found = keys[i], np.intp(0)
        for j in range(piles):
            least[j] = row[j]
        for start in range(piles, width, piles):
            for j in range(min(piles, width - start)):
                least[j] = min(least[j], row[uintp(start + j)])
        _sort(least, piles, ordered)
        for key in ordered[:count]:
            for column in range(np.uint32(key & _COLUMN) % np.uint32(piles), width, piles):
                few[uintp(found)] = row[uintp(column)]
                found += row[uintp(column)] <= ordered[count - 1]
        _sort(few, found, ordered)
        for j in range(count):
            chosen = np.uint32(ordered[j] & _COLUMN)
            cells[i, j] = districts[i, chosen // each] * each + chosen % each


@helper
def _sort(keys: np.ndarray, count: int, ordered: np.ndarray) -> None:
    """Of a few distinct keys, by counting the smaller ones, which vectorises."""
    for i in range(count):
        rank = np.int32(0)
        for j in range(count):
            rank = np.int32(rank + (keys[j] < keys[i]))
        ordered[uintp(rank)] = keys[i]
