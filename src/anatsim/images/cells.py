"""Approximate search through k-means cells: a row is compared only with the rows of the cells closest to it.

Cells stay small as a library grows. So that finding the closest of many stays cheap, they come in districts. The
powers below are empirical: 19 rows in 20 should find their true nearest, which benchmarks/search.py measures.
"""

import math
import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np

from anatsim.images import pool
from anatsim.images.features import DESCRIPTOR_LENGTH
from anatsim.images.nearest import IDENTICAL, Nearest, Rows, compare
from anatsim.progress import Progress, silent, track

EXACT_ROWS = 40_000
"""Up to this many rows (about 20 heads) there is one cell, and the search is exact."""

_SAMPLE_PER_CELL = 100
_MAX_SIDE = 255  # districts, and cells in each, so that a cell's number fits 16 bits
_BATCH = 1 << 17  # queries are taken in batches, which bounds memory
_TASKS = 100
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


def find_centres(rows: Rows, progress: Progress = silent) -> np.ndarray:
    """Cluster a sample of the rows into districts, and each district into cells."""
    if len(rows) <= EXACT_ROWS:
        return np.zeros((1, 1, DESCRIPTOR_LENGTH), np.float32)
    side = min(math.ceil(0.28 * len(rows) ** 0.4), _MAX_SIDE)
    _, distinct = np.unique(rows.hashes, return_index=True)  # in hash order: random, yet free of the order of adding
    sample = rows.descriptors[distinct[: side * side * _SAMPLE_PER_CELL]]
    districts = _k_means(sample[: 1000 * side], side)
    members = _by_cell(closest_cells(sample, districts[None], 1)[:, 0])
    parts = [sample[rows] for rows in members.values()]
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
        for district, places in _by_cell(near.ravel()).items():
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
    rows: Rows, nearest: Nearest, cells: Cells, queries: np.ndarray, probed: np.ndarray, progress: Progress = silent
) -> None:
    """Compare the rows `queries` with the rows of their `probed` cells, and improve `nearest` on both sides."""
    # Exact search is also free of the order of adding, down to its ties.
    members = _by_cell(cells.of_rows) if cells.count > 1 else {0: np.argsort(rows.hashes[: len(cells.of_rows)])}
    # In the order of their cells: a batch then visits few cells, with many guests for each.
    order = np.lexsort((rows.hashes[queries], probed[:, 0]))

    def visit(guests: np.ndarray, visits: list[tuple[np.ndarray, np.ndarray]]) -> None:
        for places, hosts in visits:
            compare(rows, nearest, guests[places // probed.shape[1]], hosts)

    batches = range(0, len(order), max(_BATCH, 50 * cells.count))

    def report(number: int, stage: str, done: int, total: int) -> None:
        progress(stage, number * _TASKS + done * _TASKS // total, len(batches) * _TASKS)

    for number, first in enumerate(batches):
        batch = order[first : first + batches.step]
        visits = [
            (places[start : start + _TASK], members[cell])
            for cell, places in _by_cell(probed[batch].ravel()).items()
            for start in range(0, len(places) if cell in members else 0, _TASK)
        ]
        tasks = [visits[start::_TASKS] for start in range(min(_TASKS, len(visits)))]
        pool.each(partial(visit, queries[batch]), tasks, "Finding nearest features", partial(report, number))


def _by_cell(cells: np.ndarray) -> dict[int, np.ndarray]:
    """For each cell that occurs in `cells`, where it stands."""
    counts = np.bincount(cells)
    order, ends = np.argsort(cells.astype(np.uint16), kind="stable"), np.cumsum(counts).tolist()
    return {
        cell: order[end - count : end]
        for cell, (count, end) in enumerate(zip(counts.tolist(), ends, strict=True))
        if count
    }
