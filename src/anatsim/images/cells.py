"""Approximate search through k-means cells: a row is compared only with the rows of the cells closest to it.

Cells stay small as a library grows. So that finding the closest of many stays cheap, they come in districts. The
powers below are empirical: 19 rows in 20 should find their true nearest, which benchmarks/search.py measures.
"""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from anatsim.images import pool
from anatsim.images.features import DESCRIPTOR_LENGTH
from anatsim.images.nearest import IDENTICAL, Groups, Nearest, Rows, compare, improve
from anatsim.progress import Progress, silent, track

EXACT_ROWS = 40_000
"""Up to this many rows (about 20 heads) there is one cell, and the search is exact."""

_SAMPLE_PER_CELL = 100
_MAX_SIDE = 255  # districts, and cells in each, so that a cell's number fits 16 bits
_BATCH = 1 << 17  # queries are taken in batches, which bounds memory
_TASK_PRODUCTS = 10_000_000
_TASK = 4096


@dataclass(frozen=True)
class Cells:
    """`centres` (districts, cells in each, 64) float32, and `of_rows` (n,) uint16: the cell of each row."""

    centres: np.ndarray
    of_rows: np.ndarray

    @property
    def count(self) -> int:
        return math.prod(self.centres.shape[:2])

    @property
    def probes(self) -> int:
        """How many cells a row visits."""
        return round(3.1 * self.count**0.25)

    @cached_property
    def members(self) -> Groups:
        return _by_cell(self.of_rows[:, None], self.count)


def find_centres(rows: Rows, progress: Progress = silent) -> np.ndarray:
    """Cluster a sample of the rows into districts, and each district into cells."""
    if len(rows) <= EXACT_ROWS:
        return np.zeros((1, 1, DESCRIPTOR_LENGTH), np.float32)
    side = min(math.ceil(0.28 * len(rows) ** 0.4), _MAX_SIDE)
    _, distinct = np.unique(rows.hashes, return_index=True)  # in hash order: random, yet free of the order of adding
    sample = rows.descriptors[distinct[: side * side * _SAMPLE_PER_CELL]]
    districts = _k_means(sample[: 1000 * side], side)
    parts = [sample[rows] for rows in _by_cell(closest_cells(sample, districts[None], 1), side).lists() if len(rows)]
    with warnings.catch_warnings(action="ignore"):  # of too few distinct rows, which only leave cells empty
        return np.stack([_k_means(part, side) for part in track(parts, "Drawing search cells", progress)])


def _k_means(sample: np.ndarray, count: int) -> np.ndarray:
    from sklearn.cluster import KMeans

    sample = np.resize(sample, (max(count, len(sample)), DESCRIPTOR_LENGTH)).astype(np.float32)
    return KMeans(count, init=sample[:count], n_init=1, max_iter=15).fit(sample).cluster_centers_


def closest_cells(descriptors: np.ndarray, centres: np.ndarray, count: int, progress: Progress = silent) -> np.ndarray:
    """(n, count) uint16: each descriptor's closest cells, the closest of all first."""
    districts, each, _ = centres.shape
    visited = min(districts, round(2.7 * districts**0.25))
    closest = np.zeros((len(descriptors), min(count, visited * each)), np.uint16)
    middles = centres.mean(axis=1)

    def fill(start: int) -> None:
        values = descriptors[start : start + _TASK].astype(np.float32)
        near = _smallest(_remoteness(values, middles), visited)
        remoteness = np.empty((near.size, each), np.float32)
        for district, places in enumerate(_by_cell(near.reshape(-1, 1), districts).lists()):
            remoteness[places] = _remoteness(values[places // visited], centres[district])
        best = _smallest(remoteness.reshape(len(values), -1), closest.shape[1])
        closest[start : start + _TASK] = np.take_along_axis(near, best // each, axis=1) * each + best % each

    pool.each(fill, range(0, len(closest), _TASK), "Sorting features into cells", progress)
    return closest


def _remoteness(values: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(values, centres) squared distances, plus one to keep them above zero."""
    products = values @ (-2 * centres.T)
    products += np.square(centres).sum(axis=1) + (IDENTICAL + 1)
    return products


def _smallest(table: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` smallest values, smallest first."""
    # Positive floats sort as their bits do. With the column in the lowest bits, sorting needs no slow argsort.
    low = (1 << table.shape[1].bit_length()) - 1
    keys = table.view(np.int32)
    keys &= ~low
    keys |= np.arange(table.shape[1], dtype=np.int32)
    keys.partition(count - 1, axis=1)
    return np.sort(keys[:, :count], axis=1) & low


def search(
    rows: Rows, cells: Cells, queries: Rows, probed: np.ndarray, progress: Progress, back: Nearest | None = None
) -> Nearest:
    """Each query's nearest row in its `probed` cells.

    With `back`, the queries are the last of the rows. Each comparison then serves both sides, and improves `back`.
    """
    # Exact search is also free of the order of adding, down to its ties.
    members = cells.members if cells.count > 1 else Groups.one(np.argsort(rows.hashes))
    nearest = Nearest.none(len(queries))

    def visit(batch: np.ndarray, batched: Rows, visits: Groups, first: int) -> None:
        """Make `step` of the `visits`, from the `first` on."""
        last = min(first + step, len(visits.rows))
        visited = slice(visits.starts.searchsorted(first, "right") - 1, visits.starts.searchsorted(last) + 1)
        guests = Groups(visits.rows[first:last], visits.starts[visited].clip(first, last) - first)
        starts = members.starts[visited]
        hosts = Groups(members.rows[starts[0] : starts[-1]], starts - starts[0])
        for_hosts, for_guests = compare(rows, batched, hosts, guests)
        improve(nearest, batch[guests.rows], for_guests, rows.hashes)
        if back is not None:
            partners = batch[for_hosts.rows] + (len(rows) - len(queries))
            improve(back, hosts.rows, Nearest(partners, for_hosts.dots), rows.hashes)

    def report(before: int, stage: str, done: int, total: int) -> None:
        progress(stage, before + min(size, len(order) - before) * done // total, len(order))

    # In the order of their cells: a batch then visits few cells, with many guests for each.
    order = np.lexsort((queries.hashes, probed[:, 0])).astype(np.int32)
    size, step = max(_BATCH, 50 * cells.count), _TASK_PRODUCTS * cells.count // len(rows)
    for before in range(0, len(order), size):
        batch = order[before : before + size]
        visits = _by_cell(probed[batch], cells.count)
        tasks = range(0, len(visits.rows), step)
        pool.each(
            partial(visit, batch, queries[batch], visits), tasks, "Finding nearest features", partial(report, before)
        )
    return nearest


def _by_cell(cells: np.ndarray, count: int) -> Groups:
    """From each row's (n, k) cells to each of `count` cells' rows."""
    starts = np.arange(0, cells.size + 1, cells.shape[1], dtype=np.int32)
    table = sparse.csc_array((np.ones(cells.size, bool), cells.ravel(), starts), (count, len(cells))).tocsr()
    return Groups(table.indices, table.indptr)
