"""Nearest descriptors between two blocks of rows: the step that every search and every match is made of.

Descriptors are permutations of 0..63, so the nearest has the largest dot product, which float32 holds exactly.
"""

from dataclasses import dataclass

import numba
import numpy as np

IDENTICAL = sum(rank * rank for rank in range(64))
"""A descriptor's dot product with itself. The squared distance of two is 2 * (IDENTICAL - dot)."""

_BLOCK = 512  # rows a side: the block of products stays in the processor's cache
_PLACE_BITS = 9


@dataclass(frozen=True)
class Rows:
    """Descriptors to be matched. Rows of one owner never match each other.

    Attributes
    ----------
    descriptors : (n, 64) uint8.
    owners : (n,) int32, such as each row's image.
    hashes : (n,) uint64, equal for equal descriptors. They break ties.
    """

    descriptors: np.ndarray
    owners: np.ndarray
    hashes: np.ndarray

    @classmethod
    def of(cls, descriptors: np.ndarray, owners: np.ndarray | int) -> "Rows":
        descriptors = np.require(descriptors, np.uint8, ["C", "W"])
        return cls(descriptors, np.full(len(descriptors), owners, np.int32), _hashes(descriptors.view(np.uint64)))

    def __len__(self) -> int:
        return len(self.owners)

    def __add__(self, more: "Rows") -> "Rows":
        return Rows(*map(np.concatenate, zip(vars(self).values(), vars(more).values(), strict=True)))


@dataclass(frozen=True)
class Nearest:
    """For each of some rows, the best match so far: `rows` (int32; -1 for none) and `dots` (int32). Filled in place."""

    rows: np.ndarray
    dots: np.ndarray

    @classmethod
    def none(cls, count: int) -> "Nearest":
        return cls(np.full(count, -1, np.int32), np.zeros(count, np.int32))


def compare(rows: Rows, nearest: Nearest, some: np.ndarray, others: np.ndarray) -> None:
    """Compare `some` of the rows with `others`, and improve the nearest of both. Thread-safe.

    If both lists are in the order of their hashes, ties fall the same way however the rows are numbered.
    """
    right = [(block, *_gather(rows.descriptors, rows.owners, block)) for block in _blocks(others)]
    for block in _blocks(some):
        values, owners = _gather(rows.descriptors, rows.owners, block)
        for other_block, other_values, other_owners in right:
            best, other_best = _largest(values @ other_values.T, owners, other_owners)
            _improve(nearest.rows, nearest.dots, rows.hashes, block, best, other_block)
            _improve(nearest.rows, nearest.dots, rows.hashes, other_block, other_best, block)


def mutual(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of two (n, 64) descriptor arrays that are each other's nearest, and their distances."""
    rows = Rows.of(np.concatenate([a, b]), np.repeat([0, 1], [len(a), len(b)]))
    nearest = Nearest.none(len(rows))
    compare(rows, nearest, np.arange(len(a)), np.arange(len(a), len(rows)))
    found = np.flatnonzero(nearest.rows[: len(a)] >= 0)
    found = found[nearest.rows[nearest.rows[found]] == found]
    return found, nearest.rows[found] - len(a), np.sqrt(2.0 * (IDENTICAL - nearest.dots[found]))


def _blocks(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK)]


@numba.njit(cache=True, nogil=True)
def _hashes(words: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(words), np.uint64)
    for row in range(len(words)):
        mixed = np.uint64(0)
        for word in range(8):
            mixed = (mixed ^ words[row, word]) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(29)
        hashes[row] = mixed
    return hashes


@numba.njit(cache=True, nogil=True)
def _gather(descriptors: np.ndarray, owners: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # Bytes first: a loop this short lets the processor fetch many scattered rows at once.
    words, packed = descriptors.view(np.uint64), np.empty((len(rows), 8), np.uint64)
    for i in range(len(rows)):
        for word in range(8):
            packed[i, word] = words[rows[i], word]
    return packed.view(np.uint8).astype(np.float32), owners[rows]


@numba.njit(cache=True, nogil=True, fastmath=True)
def _largest(dots: np.ndarray, owners_a: np.ndarray, owners_b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's and each column's largest product, with its place in the low bits, so that one maximum finds both."""
    best_a, best_b = np.zeros(len(owners_a), np.int32), np.zeros(len(owners_b), np.int32)
    for i in range(len(owners_a)):
        best, owner, row = np.int32(0), owners_a[i], dots[i]
        for j in range(len(owners_b)):
            dot = np.int32(np.int32(row[j]) << _PLACE_BITS)
            dot = np.int32(0) if owners_b[j] == owner else dot
            best = max(best, np.int32(dot | j))
            best_b[j] = max(best_b[j], np.int32(dot | i))
        best_a[i] = best
    return best_a, best_b


@numba.njit(cache=True)  # holds the GIL, which keeps threads from writing at once
def _improve(
    rows: np.ndarray, dots: np.ndarray, hashes: np.ndarray, own: np.ndarray, best: np.ndarray, others: np.ndarray
) -> None:
    for i in range(len(own)):
        row, dot, other = own[i], best[i] >> _PLACE_BITS, others[best[i] & (_BLOCK - 1)]
        if dot > dots[row] or (dot > 0 and dot == dots[row] and hashes[other] > hashes[rows[row]]):
            rows[row], dots[row] = other, dot
