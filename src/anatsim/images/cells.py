"""Approximate search through k-means cells: a row is compared only with the rows of the cells closest to it."""

import math
from dataclasses import dataclass

import numba
import numpy as np

from anatsim.images import pool
from anatsim.images.features import DESCRIPTOR_LENGTH
from anatsim.images.nearest import Nearest, Rows, compare
from anatsim.progress import Progress, silent

EXACT_ROWS = 40_000
"""Up to this many rows (about 20 heads) there is one cell, and the search is exact."""

_SAMPLE_PER_CELL = 30
_BATCH = 1 << 20  # queries sorted into cells at once, which bounds memory
_TASK = 8192
_CHUNK = 256


@dataclass(frozen=True)
class Cells:
    """`centres` (cells, 64) float32, and `of_rows` (n,) uint16: the cell of each row."""

    centres: np.ndarray
    of_rows: np.ndarray

    @property
    def probes(self) -> int:
        """How many cells a row visits: enough to find the true nearest row for 19 rows in 20."""
        return max(1, round(0.47 * math.sqrt(len(self.centres))))


def find_centres(rows: Rows, progress: Progress = silent) -> np.ndarray:
    """Centres for about 2 sqrt(n) cells, which balances the cost of choosing cells against that of searching them."""
    if len(rows) <= EXACT_ROWS:
        return np.zeros((1, DESCRIPTOR_LENGTH), np.float32)
    progress("Drawing search cells", 0, 1)
    from sklearn.cluster import KMeans

    count = min(round(2 * math.sqrt(len(rows))), np.iinfo(np.uint16).max)
    _, distinct = np.unique(rows.hashes, return_index=True)  # in hash order: random, yet free of the order of adding
    sample = rows.descriptors[distinct[: count * _SAMPLE_PER_CELL]].astype(np.float32)
    count = min(count, len(sample))
    return KMeans(count, init=sample[:count], n_init=1, max_iter=8).fit(sample).cluster_centers_


def closest_cells(descriptors: np.ndarray, centres: np.ndarray, count: int, progress: Progress = silent) -> np.ndarray:
    """(n, count) uint16: each descriptor's closest cells, closest first."""
    closest = np.zeros((len(descriptors), min(count, len(centres))), np.uint16)
    half_squares = 0.5 * np.square(centres).sum(axis=1)

    def fill(start: int) -> None:
        for first in range(start, min(start + _TASK, len(closest)), _CHUNK):
            chunk = slice(first, first + _CHUNK)
            _highest(descriptors[chunk].astype(np.float32) @ centres.T, half_squares, closest[chunk])

    if len(centres) > 1:
        pool.each(fill, range(0, len(closest), _TASK), "Sorting features into cells", progress)
    return closest


def search(
    rows: Rows, nearest: Nearest, cells: Cells, queries: np.ndarray, probed: np.ndarray, progress: Progress = silent
) -> None:
    """Compare the rows `queries` with the rows of their `probed` cells, and improve `nearest` on both sides."""
    members = _by_cell(cells.of_rows, len(cells.centres))
    batches = range(0, len(queries), _BATCH)
    for number, first in enumerate(batches):
        batch = probed[first : first + _BATCH]
        visits = [
            (queries[first + places[start : start + _TASK] // batch.shape[1]], hosts)
            for places, hosts in zip(_by_cell(batch.ravel(), len(members)), members, strict=True)
            for start in range(0, len(places), _TASK)
        ]
        stage = "Finding nearest features" + (f", part {number + 1} of {len(batches)}" if len(batches) > 1 else "")
        pool.each(lambda visit: compare(rows, nearest, *visit), visits, stage, progress)


def _by_cell(cells: np.ndarray, count: int) -> list[np.ndarray]:
    """For each cell, where it stands in `cells`."""
    return np.split(np.argsort(cells, kind="stable"), np.cumsum(np.bincount(cells, minlength=count))[:-1])


@numba.njit(cache=True, nogil=True)
def _highest(dots: np.ndarray, half_squares: np.ndarray, closest: np.ndarray) -> None:
    count = closest.shape[1]
    kept = np.empty(count, np.float32)
    for row in range(len(dots)):
        kept[:] = least = np.float32(-np.inf)
        for cell in range(dots.shape[1]):
            score = dots[row, cell] - half_squares[cell]
            if score > least:
                place = count - 1
                while place > 0 and kept[place - 1] < score:
                    kept[place], closest[row, place] = kept[place - 1], closest[row, place - 1]
                    place -= 1
                kept[place], closest[row, place] = score, cell
                least = kept[count - 1]
