"""Nearest descriptors between groups of rows: the step that every search and every match is made of.

Descriptors are permutations of 0..63, so the nearest has the largest dot product.

A row's *tag* holds 15 bits of its descriptor's hash above its number, which is counted downwards. A *vote* for a row
holds the dot product above that row's tag, and is 0 where there is no row to vote for. So the better of two votes is
the larger, and results can be merged in any order. Of equally near rows, the choice goes by content and not by the
order of adding; of identical ones, the first wins.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import uintp

from anatsim.images.features import DESCRIPTOR_LENGTH
from anatsim.images.kernel import helper, kernel
from anatsim.images.search.products import PANEL, ROWS, WORDS, empty, gather, multiply

IDENTICAL = sum(rank * rank for rank in range(DESCRIPTOR_LENGTH))
"""A descriptor's dot product with itself. The squared distance of two is 2 * (IDENTICAL - dot)."""

NUMBER_BITS = 32
TAG_BITS = 47
MAX_ROWS = (1 << NUMBER_BITS) - 1

_TAG = np.uint64((1 << TAG_BITS) - 1)
_PLACE_BITS = 9
_BLOCK = 1 << _PLACE_BITS  # rows a side: a block of descriptors stays in the processor's cache


@dataclass(frozen=True)
class Rows:
    """Descriptors to be matched. Rows of one owner never match each other.

    Attributes
    ----------
    descriptors : (n, 64) uint8.
    owners : (n,) int32, such as each row's image.
    tags : (n,) uint64. Votes ignore what lies above their TAG_BITS, where a shard keeps each row's cell.
    """

    descriptors: np.ndarray
    owners: np.ndarray
    tags: np.ndarray

    @classmethod
    def of(cls, descriptors: np.ndarray, owners: np.ndarray | int, numbers: np.ndarray | None = None) -> "Rows":
        """The rows are numbered from 0, unless their `numbers` are given."""
        descriptors = np.require(descriptors, np.uint8, ["C", "W"])
        numbers = np.arange(len(descriptors)) if numbers is None else numbers
        ties = hashes_of(descriptors) >> (64 - TAG_BITS + NUMBER_BITS)
        tags = ties << NUMBER_BITS | (MAX_ROWS - numbers.astype(np.uint64))
        return cls(descriptors, np.full(len(descriptors), owners, np.int32), tags)

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        return cls(
            np.concatenate([part.descriptors for part in parts]),
            np.concatenate([part.owners for part in parts]),
            np.concatenate([part.tags for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, rows: slice) -> "Rows":
        return Rows(self.descriptors[rows], self.owners[rows], self.tags[rows])

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(self.descriptors.take(rows, axis=0), self.owners.take(rows), self.tags.take(rows))


class Groups(NamedTuple):
    """Lists of row numbers: group g is ``rows[starts[g] : starts[g + 1]]``. Both are int32."""

    rows: np.ndarray
    starts: np.ndarray

    @classmethod
    def one(cls, rows: np.ndarray) -> "Groups":
        return cls(rows.astype(np.int32), np.array([0, len(rows)], np.int32))

    @classmethod
    def by(cls, numbers: np.ndarray, count: int) -> "Groups":
        """`count` groups of ascending rows, from the (n, k) `numbers` of the groups that each row is in."""
        rows, starts = np.empty(numbers.size, np.int32), np.zeros(count + 2, np.int32)
        _deal(np.require(numbers, np.uint16, ["C", "W"]), rows, starts)
        return cls(rows, starts[:-1])


class _Side(NamedTuple):
    """Rows, their Groups and their votes, as compiled code takes them."""

    words: np.ndarray
    owners: np.ndarray
    tags: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    votes: np.ndarray


class _Room(NamedTuple):
    """Working space for a block of each side."""

    rows: np.ndarray
    panels: np.ndarray
    dots: np.ndarray
    owners_a: np.ndarray
    owners_b: np.ndarray
    best_a: np.ndarray
    best_b: np.ndarray


def dots_of(votes: np.ndarray) -> np.ndarray:
    """The dot product of each vote; 0 where there is none."""
    return (votes >> TAG_BITS).astype(np.int32)


def numbers_of(votes: np.ndarray) -> np.ndarray:
    """The number of the row that each vote is for, or that each tag is of; -1 where there is none."""
    return np.where(votes > 0, (~votes & MAX_ROWS).view(np.int64), -1)


def renumbered(votes: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """The same votes, where the rows that they are for have other numbers."""
    return (votes | MAX_ROWS) - numbers.astype(np.uint64)


def hashes_of(descriptors: np.ndarray) -> np.ndarray:
    """(n,) uint64, equal for equal descriptors."""
    hashes = np.empty(len(descriptors), np.uint64)
    _hash(np.require(descriptors, np.uint8, ["C", "W"]).view(np.uint64), hashes)
    return hashes


def compare(a: Rows, b: Rows, of_a: Groups, of_b: Groups) -> tuple[np.ndarray, np.ndarray]:
    """Compare each group of a's rows with the same group of b's. Within a group, the tags must ascend.

    Returns the vote of each row of a for a row of b, and of each of b for one of a.
    """
    votes = np.zeros(len(a), np.uint64), np.zeros(len(b), np.uint64)
    sides = []
    for rows, groups, own in zip((a, b), (of_a, of_b), votes, strict=True):
        # What came from a file or another machine may be read-only, for which numba would compile again.
        arrays = (rows.descriptors.view(np.int32), rows.owners, rows.tags, *groups)
        sides.append(_Side._make([*(np.require(array, None, ["C", "A", "W"]) for array in arrays), own]))
    room = _Room(empty(_BLOCK, WORDS), empty(_BLOCK // PANEL, WORDS, PANEL), empty(ROWS, _BLOCK), *empty(4, _BLOCK))
    _compare(*sides, room)
    return votes


def nearest_in(rows: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By exact search between (n, 64) descriptors: each query's nearest row, and its distance."""
    return _both_ways(queries, rows)[0]


def mutual(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of two (n, 64) descriptor arrays that are each other's nearest, and their distances."""
    (in_b, distances), (in_a, _) = _both_ways(a, b)
    found = np.flatnonzero(in_b >= 0)
    found = found[in_a[in_b[found]] == found]
    return found, in_b[found], distances[found]


def distances_of(votes: np.ndarray) -> np.ndarray:
    """How far each vote's descriptor lies from the voter's."""
    return np.sqrt(2.0 * (IDENTICAL - dots_of(votes)))


def _both_ways(a: np.ndarray, b: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each side, its nearest rows in the other and their distances. Here a row's place, from 1, is its tag."""
    side_a, side_b = (
        Rows(np.require(own, np.uint8, "C"), np.full(len(own), n, np.int32), np.arange(len(own), dtype=np.uint64) + 1)
        for n, own in enumerate((a, b))
    )
    both = compare(side_a, side_b, Groups.one(np.arange(len(a))), Groups.one(np.arange(len(b))))
    return [((votes & _TAG).astype(np.int32) - 1, distances_of(votes)) for votes in both]


def warm_up() -> None:
    """Start numba, which takes a third of a second in each process, and after an installation compile the search."""
    rows = Rows.of(np.zeros((1, DESCRIPTOR_LENGTH), np.uint8), 0)
    only = Groups.by(np.zeros((1, 1)), 1)
    compare(rows, rows, only, only)


@kernel
def _deal(numbers: np.ndarray, rows: np.ndarray, starts: np.ndarray) -> None:
    """A counting sort. While group g is filled, ``starts[g + 1]`` moves from its start to its end."""
    for row in range(len(numbers)):
        for column in range(numbers.shape[1]):
            starts[uintp(numbers[row, column] + 2)] += 1
    for group in range(2, len(starts)):
        starts[group] += starts[group - 1]
    for row in range(len(numbers)):
        for column in range(numbers.shape[1]):
            end = uintp(numbers[row, column] + 1)
            rows[uintp(starts[end])] = row
            starts[end] += 1


@kernel
def _hash(words: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(words)):
        mixed = np.uint64(0)
        for word in range(8):
            mixed = (mixed ^ words[row, word]) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(29)
        hashes[row] = mixed


@kernel
def _compare(a: _Side, b: _Side, room: _Room) -> None:
    """Blocks of a's rows become columns, which b's rows then pass."""
    for group in range(len(a.starts) - 1):
        if b.starts[group] == b.starts[group + 1]:
            continue
        for first_a in range(a.starts[group], a.starts[group + 1], _BLOCK):
            rows_a = a.rows[first_a : min(first_a + _BLOCK, a.starts[group + 1])]
            _load(a, rows_a, room.rows, room.owners_a)
            panels = room.panels[: (len(rows_a) + PANEL - 1) // PANEL]
            _turn(room.rows, len(rows_a), panels)
            for first_b in range(b.starts[group], b.starts[group + 1], _BLOCK):
                rows_b = b.rows[first_b : min(first_b + _BLOCK, b.starts[group + 1])]
                _load(b, rows_b, room.rows, room.owners_b)
                _largest(len(rows_b), panels, room)
                _keep(a, rows_a, room.best_a, b, rows_b)
                _keep(b, rows_b, room.best_b, a, rows_a)


@helper
def _load(side: _Side, chosen: np.ndarray, rows: np.ndarray, owners: np.ndarray) -> None:
    gather(side.words, chosen, rows)
    for i in range(len(chosen)):
        owners[i] = side.owners[uintp(chosen[i])]


@helper
def _turn(rows: np.ndarray, count: int, panels: np.ndarray) -> None:
    for panel in range(len(panels)):
        for column in range(PANEL):
            row = uintp(panel * PANEL + column)
            for word in range(WORDS):
                panels[panel, word, column] = rows[row, word] if row < count else 0


@helper
def _largest(count: int, panels: np.ndarray, room: _Room) -> None:
    """Each row's and each column's largest product, with its place in the low bits, so that one maximum finds both."""
    width, dots, owners_a, best_a = len(panels) * PANEL, room.dots, room.owners_a, room.best_a
    for j in range(width):
        best_a[j] = 0
    for i in range(count):
        if i % ROWS == 0:
            multiply(room.rows[i:], panels, dots)
        best, owner = np.int32(0), room.owners_b[i]
        for j in range(width):
            dot = np.int32(dots[i % ROWS, j] << _PLACE_BITS)
            dot = np.int32(0) if owners_a[j] == owner else dot
            best = max(best, np.int32(dot | j))
            best_a[j] = max(best_a[j], np.int32(dot | i))
        room.best_b[i] = best


@helper
def _keep(side: _Side, rows: np.ndarray, best: np.ndarray, other: _Side, others: np.ndarray) -> None:
    for i in range(len(rows)):
        row, dot = uintp(rows[i]), np.uint64(best[i] >> _PLACE_BITS)
        if dot > 0:
            tag = other.tags[uintp(others[uintp(best[i] & (_BLOCK - 1))])] & _TAG
            side.votes[row] = max(side.votes[row], dot << np.uint64(TAG_BITS) | tag)
