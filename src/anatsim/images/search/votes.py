"""What the nearest descriptors say about images. A row votes for the image that holds its nearest descriptor.

Images go by their place in `index.images`, and rows by their number among an image's rotated rows.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from scipy import sparse

from anatsim.images.search.census import distinct
from anatsim.images.search.index import Index
from anatsim.images.search.nearest import (
    IDENTICAL,
    MAX_ROWS,
    NUMBER_BITS,
    TAG_BITS,
    Rows,
    distances_of,
    hashes_of,
    numbers_of,
)
from anatsim.progress import Progress, silent

T = TypeVar("T")

_COUNTED_AT_ONCE = 1 << 18  # votes
_FOR_A_TWIN = np.uint64(IDENTICAL << TAG_BITS)  # the least vote for an identical descriptor


def voters(index: Index, place: int, partners: np.ndarray) -> np.ndarray:
    """The rows of one image that vote for any of the images `partners`."""
    return np.flatnonzero(np.isin(_chosen(index, index.votes[index.census.span(place)]), partners))


def votes_between(index: Index, a: int, b: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The votes of two images for each other: a's rows, b's rows, and the distances of their descriptors."""
    starts = index.census.starts
    from_a, from_b = (starts[own] + voters(index, own, np.array([other])) for own, other in ((a, b), (b, a)))
    rows_a = np.concatenate([from_a, numbers_of(index.votes[from_b])]) - starts[a]
    rows_b = np.concatenate([numbers_of(index.votes[from_a]), from_b]) - starts[b]
    return rows_a, rows_b, distances_of(index.votes[np.concatenate([from_a, from_b])])


def vote_outside(
    index: Index,
    groups: Sequence[Sequence[int]],
    sample: int,
    count: int,
    change: Callable[[np.ndarray], np.ndarray] | None = None,
    progress: Progress = silent,
    least_lead: float = -np.inf,
) -> list[tuple[int, int]]:
    """Let each of some groups of images vote again, for images outside itself. Give all the groups in one call.

    Parameters
    ----------
    sample : int
        How many rows of each group vote.
    count : int
        How many winners each group has.
    change : callable, optional
        Applied to the (n, 64) descriptors before they vote, such as to mirror them.
    least_lead : float, optional
        By how many standard deviations a winner must beat the votes that its size would bring it by chance.

    Returns
    -------
    list of (int, int)
        For each winner, the member that gave it most votes, and the winner.
    """
    group_of, shares = np.arange(len(index.images)), _shares(index)
    for group in groups:
        group_of[list(group)] = group[0]

    def ballot(group: Sequence[int]) -> tuple[np.ndarray, Rows]:
        rows = index.census.rows(list({index.originals[place]: place for place in reversed(group)}.values()))
        rows = rows.take(np.argsort(hashes_of(rows.descriptors), kind="stable")[:sample])
        return rows.owners, Rows.of(change(rows.descriptors) if change else rows.descriptors, group[0])

    return [
        (int(np.bincount(members[chosen == winner]).argmax()), winner)
        for members, chosen in _poll(index, map(ballot, groups), group_of, progress)
        for winner in _winners(shares, chosen, count, least_lead)
    ]


def vote_from_outside(index: Index, scans: Iterable[np.ndarray], count: int, progress: Progress = silent) -> set[int]:
    """For each of some scans outside the index, the `count` images for which most of its (n, 64) descriptors vote."""
    ballots = ((None, Rows.of(descriptors, -1)) for descriptors in scans)
    polls, shares = _poll(index, ballots, None, progress), _shares(index)
    return {winner for _, chosen in polls for winner in _winners(shares, chosen, count)}


def hits(index: Index, place: int | None = None) -> sparse.csr_array:
    """[a, b] is the number of b's distinct descriptors that are the nearest of some row of a.

    Copies are left out: the row and column of each would be its original's. With `place`, it is quicker, and only the
    row and column of that image's original are complete.
    """
    census, count = index.census, len(index.images)
    is_original = index.originals == np.arange(count)
    # A descriptor goes by the first row that has it. The rows of later images vote for that one.
    twins = np.flatnonzero(index.votes >= _FOR_A_TWIN)
    twins = twins[is_original[census.owners(twins)]]
    later = twins[numbers_of(index.votes[twins]) < twins]
    shared, which = np.unique(numbers_of(index.votes[later]), return_inverse=True)
    holders = sparse.csr_array((np.ones(len(later), bool), (which, census.owners(later))), (len(shared), count))

    def counted(voting: np.ndarray) -> sparse.csr_array:
        voting = voting[index.votes[voting] > 0]
        owners, targets = census.owners(voting), numbers_of(index.votes[voting])
        twin = np.flatnonzero(index.votes.take(targets) >= _FOR_A_TWIN)
        targets[twin] = np.minimum(targets[twin], numbers_of(index.votes[targets[twin]]))
        pairs = distinct((owners.astype(np.uint64) << NUMBER_BITS | targets.view(np.uint64))[is_original[owners]])
        owners, targets = (pairs >> NUMBER_BITS).astype(np.int32), (pairs & MAX_ROWS).view(np.int64)
        is_shared = np.isin(targets, shared)
        of_shared = _ones(owners[is_shared], shared.searchsorted(targets[is_shared]), (count, len(shared)))
        return _ones(owners, census.owners(targets), (count, count)) + of_shared @ holders

    if place is not None:
        return counted(_concerning(index, index.originals[place], later))
    batches = list(census.batches(np.arange(count), _COUNTED_AT_ONCE))
    parts = [counted(census.numbers(batch[is_original[batch]]))[batch[0] : batch[-1] + 1] for batch in batches]
    return sparse.vstack(parts, format="csr")


def distinct_descriptors(index: Index) -> np.ndarray:
    """How many each image has."""
    return index.census.counts["distinct"]


def _concerning(index: Index, place: int, later: np.ndarray) -> np.ndarray:
    """The rows of one image, and those that may hit it, also through a `later` twin. A few too many do no harm."""
    own = index.census.span(place)
    is_hit = np.zeros(len(index.votes) + 1, bool)
    is_hit[own] = is_hit[numbers_of(index.votes[own][index.votes[own] >= _FOR_A_TWIN])] = True
    is_hit[later] |= is_hit[numbers_of(index.votes[later])]
    found = [np.flatnonzero(is_hit)]
    for start in range(0, len(index.votes), _COUNTED_AT_ONCE):
        found.append(start + np.flatnonzero(is_hit.take(numbers_of(index.votes[start : start + _COUNTED_AT_ONCE]))))
    return np.concatenate(found)


def _ones(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """How often each (row, column) is listed."""
    return sparse.csr_array((np.ones(len(rows), np.int32), (rows, columns.astype(np.int32))), shape)


def _poll(
    index: Index, ballots: Iterable[tuple[T, Rows]], owners: np.ndarray | None, progress: Progress
) -> Iterator[tuple[T, np.ndarray]]:
    """For the rows of each ballot, the images that they vote for. Many ballots share one pass over the shards."""
    for batch in _batched(ballots, index.batch_rows):
        notes, parts = zip(*batch, strict=True)
        chosen = _chosen(index, index.search(Rows.joined(parts), owners, progress))
        yield from zip(notes, np.split(chosen, np.cumsum([len(part) for part in parts])), strict=False)


def _batched(ballots: Iterable[tuple[T, Rows]], limit: int) -> Iterator[list[tuple[T, Rows]]]:
    batch, rows = [], 0
    for ballot in ballots:
        batch.append(ballot)
        rows += len(ballot[1])
        if rows >= limit:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch


def _chosen(index: Index, votes: np.ndarray) -> np.ndarray:
    """The image that each vote is for; -1 for none."""
    return index.census.owners(numbers_of(votes))


def _shares(index: Index) -> np.ndarray:
    """Of the votes, what each image would get by chance."""
    sizes = distinct_descriptors(index)
    return sizes / max(sizes.sum(), 1)


def _winners(shares: np.ndarray, chosen: np.ndarray, count: int, least_lead: float = -np.inf) -> list[int]:
    """Those furthest ahead of chance. By votes alone, a whole-body CT would win every poll."""
    places, votes = np.unique(chosen[chosen >= 0], return_counts=True)
    by_chance = votes.sum() * shares[places]
    leads = (votes - by_chance) / np.sqrt(by_chance + 1)
    return [int(places[n]) for n in np.argsort(-leads, kind="stable")[:count] if leads[n] > least_lead]
