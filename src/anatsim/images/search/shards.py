"""The rows of an index, by shard, and the one search over them. A shard is the rows of one district of cells.

A row is compared with the rows of its closest cells. Its search is thus a visit to a few shards, and each shard's
visits are one task, which needs nothing else: it runs in a thread, or on a cluster.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from anatsim import parallel
from anatsim.images.features import DESCRIPTOR_LENGTH
from anatsim.images.search.cells import Cells
from anatsim.images.search.nearest import TAG_BITS, Groups, Rows, compare, numbers_of
from anatsim.images.search.shelf import Shelf
from anatsim.progress import Progress, silent

SEGMENT_ROWS = 2_000_000
"""The newest rows stay in memory until there are this many. They then go on the shelf, as one piece of each shard."""

_BATCH_VISITS = 100_000_000  # of rows to cells, at 6 bytes each
_ROUTED_AT_ONCE = 1 << 15
_TASKS_AT_ONCE = 20  # however large a cluster is: this process holds their shards until they are done
_ROW_BYTES = DESCRIPTOR_LENGTH + 12
_NO_ROWS = Rows(np.zeros((0, DESCRIPTOR_LENGTH), np.uint8), np.zeros(0, np.int32), np.zeros(0, np.uint64))


@dataclass(frozen=True)
class Shards:
    """Rows, each with its home cell above its tag. Adding rows gives new Shards, and no stored piece ever changes.

    Attributes
    ----------
    segments : the names of those on the shelf.
    newest : the rows of no segment yet, by ascending tag, and so by cell.
    scheduler : the address of the Dask cluster that searches, if any.
    """

    cells: Cells
    shelf: Shelf
    scheduler: str | None = None
    segments: tuple[str, ...] = ()
    newest: Rows = _NO_ROWS

    def batch_rows(self, probes: int) -> int:
        """How many rows may search at once. Each search reads its shards anew, so the more, the better."""
        return min(SEGMENT_ROWS, _BATCH_VISITS // probes)

    def route(self, rows: Rows, probes: int, progress: Progress = silent) -> np.ndarray:
        """(n, probes) uint16: the cells that each row visits. The first is its home."""
        probed = np.empty((len(rows), probes), np.uint16)

        def task(start: int) -> Callable[[], np.ndarray]:
            return partial(self.cells.closest, rows.descriptors[start : start + _ROUTED_AT_ONCE], probes)

        starts = range(0, len(rows), _ROUTED_AT_ONCE)
        for start, closest in self._run(starts, task, "Sorting features into cells", progress):
            probed[start : start + _ROUTED_AT_ONCE] = closest
        return probed

    def with_rows(self, rows: Rows, homes: np.ndarray) -> "Shards":
        """These shards with more rows, each in its home cell."""
        rows = replace(rows, tags=homes.astype(np.uint64) << TAG_BITS | rows.tags)
        rows = Rows.joined([self.newest, rows]) if len(self.newest) else rows
        grown = replace(self, newest=rows.take(np.argsort(rows.tags)))
        if len(grown.newest) < SEGMENT_ROWS:
            return grown
        # Named by content, so that two runs at once agree, and a killed run's pieces are written over by the next.
        name = hashlib.sha256(grown.newest.tags.data).hexdigest()[:16]
        self.shelf.put({piece_name(name, n): _packed(piece) for n, piece in enumerate(grown._newest_pieces)})
        return replace(self, segments=(*self.segments, name), newest=_NO_ROWS)

    def search(
        self,
        guests: Rows,
        probed: np.ndarray,
        progress: Progress = silent,
        owners: np.ndarray | None = None,
        back: np.ndarray | None = None,
    ) -> np.ndarray:
        """Each guest's vote among the rows of its `probed` cells. Only the shards of those cells are read.

        Parameters
        ----------
        owners
            For each owner of the shards' rows, the one that it counts as.
        back
            The votes of the shards' rows, by number. Each comparison then serves both sides, and improves them too. The
            guests' tags must ascend.
        """
        each, votes = self.cells.each, np.zeros(len(guests), np.uint64)
        visits = Groups.by(probed, self.cells.districts * each)
        visitors: dict[int, np.ndarray] = {}
        places = np.empty(len(guests), np.int32)

        def task(district: int) -> Callable[[], Any]:
            starts = visits.starts[district * each : (district + 1) * each + 1]
            rows = visits.rows[starts[0] : starts[-1]].astype(np.intp)
            comes = np.zeros(len(guests), bool)
            comes[rows] = True
            visitors[district] = chosen = np.flatnonzero(comes)
            places[chosen] = np.arange(len(chosen), dtype=np.int32)
            own = Groups(places.take(rows), starts - starts[0])
            pieces = self._pieces(district)
            return partial(_visit, pieces, district * each, guests.take(chosen), own, owners, back is not None)

        visited = np.flatnonzero(np.diff(visits.starts[::each])).tolist()
        for district, (found, hosts, for_hosts) in self._run(visited, task, "Finding nearest features", progress):
            improve(votes, visitors.pop(district), found)
            if back is not None:
                improve(back, hosts, for_hosts)
        return votes

    def _pieces(self, district: int) -> list[Rows]:
        stored = self.shelf.get([piece_name(name, district) for name in self.segments])
        return [*map(_unpacked, stored), self._newest_pieces[district]]

    @cached_property
    def _newest_pieces(self) -> list[Rows]:
        starts = _cell_starts(self.newest.tags, self.cells.each * np.arange(self.cells.districts + 1))
        return [self.newest[start:stop] for start, stop in pairwise(starts)]

    def _run(
        self, items: Sequence[int], task: Callable[[int], Callable[[], Any]], stage: str, progress: Progress
    ) -> Iterator[tuple[int, Any]]:
        """Each item with the result of its task."""
        pool = parallel.cluster(self.scheduler) if self.scheduler else parallel.threads()
        pool = replace(pool, memory=_TASKS_AT_ONCE)  # counted in tasks
        for item, future in parallel.run_tasks(pool, items, task, stage, progress, size=lambda _: 1):
            yield item, future.result()


def piece_name(segment: str, district: int) -> str:
    """The name on the shelf of the rows that a segment has in one shard."""
    return f"{segment} shard {district}"


def improve(votes: np.ndarray, numbers: np.ndarray, offered: np.ndarray) -> None:
    """Let the rows with some distinct `numbers` take the votes offered to them, where those are better."""
    votes[numbers] = np.maximum(votes.take(numbers), offered)


def _visit(
    pieces: list[Rows], first_cell: int, guests: Rows, visits: Groups, owners: np.ndarray | None, both_ways: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compare a shard's cells with their guests. Returns the guests' votes; and the hosts' numbers and votes."""
    if len(pieces) == 1:
        hosts, order, tags = pieces[0], np.arange(len(pieces[0])), pieces[0].tags
    else:
        hosts = Rows.joined(pieces)
        order = np.argsort(hosts.tags)
        tags = hosts.tags.take(order)
    if owners is not None:
        hosts = replace(hosts, owners=owners.take(hosts.owners).astype(np.int32))
    members = Groups(order.astype(np.int32), _cell_starts(tags, first_cell + np.arange(len(visits.starts))))
    for_hosts, for_guests = compare(hosts, guests, members, visits)
    answered = slice(None if both_ways else 0)
    return for_guests, numbers_of(hosts.tags[answered]), for_hosts[answered]


def _cell_starts(tags: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return tags.searchsorted(cells.astype(np.uint64) << TAG_BITS).astype(np.int32)


def _packed(rows: Rows) -> bytes:
    return rows.descriptors.tobytes() + rows.tags.astype("<u8").tobytes() + rows.owners.astype("<i4").tobytes()


def _unpacked(piece: bytes) -> Rows:
    count = len(piece) // _ROW_BYTES
    descriptors = np.frombuffer(piece, np.uint8, count * DESCRIPTOR_LENGTH).reshape(count, DESCRIPTOR_LENGTH)
    tags = np.frombuffer(piece, "<u8", count, descriptors.nbytes)
    return Rows(descriptors, np.frombuffer(piece, "<i4", count, descriptors.nbytes + tags.nbytes), tags)
