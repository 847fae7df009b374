"""Every rotated row of some images, with its vote for the nearest row in another of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import psutil

from anatsim.images.library import Image
from anatsim.images.search import descent
from anatsim.images.search.cells import EXACT, draw_cells
from anatsim.images.search.census import Census
from anatsim.images.search.nearest import IDENTICAL, TAG_BITS, Rows, numbers_of, renumbered
from anatsim.images.search.shards import Shards, improve
from anatsim.images.search.shelf import Shelf
from anatsim.progress import Progress, silent

EXACT_ROWS = 40_000
"""Up to this many rows (about 20 heads), the search is exact."""

DESCENT_ROWS = 150_000_000
"""Cells can multiply only up to half this many rows. Beyond it pynndescent is quicker, where the memory allows."""

# Of the usual number of cells:
_ONE_WAY = 2.5  # how far a row looks when the others do not come looking for it as well
_CLOSE = 0.3  # how far it looks for a partner in another scan of the same person, which lies closer than a stranger's
_REGROW = 1.5  # the growth after which the cells are drawn anew


@dataclass(frozen=True)
class Index:
    """Outside this package, read only `images` and `originals`, and ask the functions of `votes` for the rest.

    Attributes
    ----------
    votes : (rows,) uint64, by the numbers of the `census`. They are all that memory holds of every row.
    limit : the number of rows up to which the cells serve.
    """

    census: Census
    shards: Shards
    votes: np.ndarray
    limit: int

    @property
    def images(self) -> list[Image]:
        return self.census.images

    @property
    def originals(self) -> np.ndarray:
        """For each image, the place of the first that has the same descriptors: its own, unless it is a copy."""
        return self.census.originals

    @property
    def batch_rows(self) -> int:
        """How many rows `search` should be given at once."""
        return self.shards.batch_rows(self.shards.cells.probes(_CLOSE))

    def search(self, queries: Rows, owners: np.ndarray | None = None, progress: Progress = silent) -> np.ndarray:
        """Each query's vote among the close rows of the images whose entry in `owners` is not the query's owner."""
        probed = self.shards.route(queries, self.shards.cells.probes(_CLOSE), progress)
        return self.shards.search(queries, probed, progress, owners)

    def subset(self, places: Sequence[int], progress: Progress = silent) -> "Index":
        """The index of only these images, in their present order. Only rows that lose their nearest search again."""
        old, kept = self.census, np.unique(places)
        census = Census([old.images[place] for place in kept], old.counts[kept], old.read)
        shards = Shards(self.shards.cells, Shelf(), self.shards.scheduler)
        batches = list(census.batches(census.searching(), self.batch_rows))
        index = Index(census, _housed(census, shards, batches, progress), np.zeros(census.starts[-1], np.uint64), 0)
        stays, shift = np.isin(np.arange(len(old.images)), kept), np.zeros(len(old.images), np.int64)
        shift[kept] = census.starts[:-1] - old.starts[kept]
        for batch in batches:
            votes, numbers = self.votes[old.numbers(kept[batch])], census.numbers(batch)
            owners = old.owners(numbers_of(votes))
            index.votes[numbers] = renumbered(votes, numbers_of(votes) + shift[owners])
            lost = np.flatnonzero((owners < 0) | ~stays[owners])
            index.votes[numbers[lost]] = index.search(census.rows(batch).take(lost), progress=progress)
        _settle_copies(index, 0)
        return index


def build(census: Census, shelf: Shelf, scheduler: str | None = None, progress: Progress = silent) -> Index:
    """Index some images from nothing."""
    rows, cells, limit = int(census.starts[-1]), EXACT, EXACT_ROWS
    if rows > EXACT_ROWS:
        originals = np.unique(census.originals)
        sets = (census.read(census.images[place]) for place in originals)
        cells, limit = draw_cells(sets, census.counts["distinct"][originals].sum(), progress), int(_REGROW * rows)
    index = Index(census, Shards(cells, shelf, scheduler), np.zeros(rows, np.uint64), limit)
    if scheduler or rows <= DESCENT_ROWS or rows * descent.BYTES_PER_ROW > psutil.virtual_memory().available:
        return _searched(index, 0, cells.probes(), progress)
    progress("Finding nearest features with pynndescent, which takes minutes and cannot be interrupted", 0, 0)
    index.votes[census.numbers(census.searching())] = descent.votes_among(census.rows(census.searching()))
    return _searched(index, 0, cells.probes(_CLOSE), progress)  # for identical rows, and those left without a vote


def extend(index: Index, census: Census, progress: Progress = silent, to_be_found: bool = True) -> Index:
    """The index of a census that has more images at its end. Only their rows search.

    A single image need not be put where it is `to_be_found`, which saves a query from sorting the newest rows again.
    """
    votes = np.zeros(census.starts[-1], np.uint64)
    votes[: len(index.votes)] = index.votes
    grown = replace(index, census=census, votes=votes)
    return _searched(grown, len(index.images), index.shards.cells.probes(_ONE_WAY), progress, to_be_found)


def _searched(index: Index, first: int, probes: int, progress: Progress, to_be_found: bool = True) -> Index:
    """Put the images from the `first` on in the shards, and then let them search, a batch at a time.

    Each comparison serves both sides, so old rows find new ones too.
    """
    census, shards = index.census, index.shards
    batches = list(census.batches(census.searching(first), shards.batch_rows(probes)))
    shards = _housed(census, shards, batches[:-1], progress)
    # The last batch searches first, since routing it for that also finds its homes.
    for done, batch in enumerate(reversed(batches)):
        told = partial(_of_batches, progress, done, len(batches))
        guests = census.rows(batch)
        guests = guests.take(np.argsort(guests.tags))
        probed = shards.route(guests, probes, told if len(batches) > 1 else progress)
        if done == 0 and to_be_found:
            shards = shards.with_rows(guests, probed[:, 0])
        improve(index.votes, numbers_of(guests.tags), shards.search(guests, probed, told, back=index.votes))
        del guests, probed
    _settle_copies(index, first)
    return replace(index, shards=shards)


def _housed(census: Census, shards: Shards, batches: list[np.ndarray], progress: Progress) -> Shards:
    """The shards with the rows of some batches of images."""
    for done, batch in enumerate(batches):
        rows = census.rows(batch)
        homes = shards.route(rows, 1, partial(_of_batches, progress, done, len(batches)))
        shards = shards.with_rows(rows, homes[:, 0])
    return shards


def _settle_copies(index: Index, first: int) -> None:
    """Let the rows of idle images vote for their original's."""
    census, settled = index.census, {}
    for place in (first + np.flatnonzero(census.idle[first:])).tolist():
        if (original := census.originals[place]) not in settled:
            settled[original] = census.rows([original]).tags | np.uint64(IDENTICAL << TAG_BITS)
        index.votes[census.span(place)] = settled[original]


def _of_batches(progress: Progress, batch: int, batches: int, stage: str, done: int, total: int) -> None:
    progress(stage, batch * total + done, batches * total)
