"""The Jaccard distance between images, and the sparse graph of their nearest neighbours.

An image is the set of its rotated descriptors. Each of A's rows has a nearest descriptor in the other images, and
"hits" every image that holds that descriptor. |A ∩ B| is the number of distinct descriptors of B that A hits, averaged
with the number of A's that B hits. So it is symmetric, at most the mean of |A| and |B|, and |A| for an exact copy.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from anatsim.images.library import Image, Library
from anatsim.images.search import Index, distinct_descriptors, hits, index_of
from anatsim.progress import Progress, silent

Row = tuple[np.ndarray, np.ndarray]
"""The places of some originals, and an image's distances to them."""

NEIGHBOURS = 10

GROWTH_NOTE = (
    "Jaccard distances depend on the whole library: they rise as it grows, so compare them only within one result."
)

_IMAGES_AT_ONCE = 256


@dataclass(frozen=True)
class Edge:
    """Image `b` is the `rank`-th nearest neighbour of image `a`, counting from 1; both by id."""

    a: int
    b: int
    distance: float
    rank: int


@dataclass(frozen=True)
class Graph:
    """Images go by their place in `images`. Only each one's closest neighbours are held, until more are asked for."""

    index: Index
    _closest: dict[int, list[Row]] = field(default_factory=dict, repr=False)

    @property
    def images(self) -> list[Image]:
        return self.index.images

    def read_from(self, library: Library) -> None:
        """Let further searches read this library, which was perhaps opened anew since the graph was made of it."""
        self.index.shards.shelf.library = library

    @cached_property
    def similarity(self) -> sparse.csr_array:
        """Sparse and symmetric: 1 - Jaccard distance, for every two images with anything in common.

        That includes every two copies, so for a library with many, ask `similarity_of` for fewer images.
        """
        return self.similarity_of(np.arange(len(self.images)))

    def similarity_of(self, places: np.ndarray) -> sparse.csr_array:
        """The rows and columns of `similarity` at some distinct places."""
        originals = self.index.originals[places]
        of_originals = sparse.vstack(list(_blocks(self.index)), format="csr")
        whole = of_originals[originals][:, originals].tocoo()
        apart = whole.row != whole.col
        return sparse.csr_array((whole.data[apart], (whole.row[apart], whole.col[apart])), shape=whole.shape)

    def neighbours(self, place: int, count: int = NEIGHBOURS) -> tuple[np.ndarray, np.ndarray]:
        """The places in `images` of one image's nearest neighbours, nearest first, and their distances."""
        if count > max(self._closest, default=-1):
            held = max(count, NEIGHBOURS)
            self._closest[held] = [row for block in _blocks(self.index) for row in _closest_rows(block, held)]
        return self._ranked(place, self._closest[max(self._closest)][self.index.originals[place]], count)

    def _ranked(self, place: int, row: Row, count: int) -> tuple[np.ndarray, np.ndarray]:
        # Ties go by content, not by the order of adding.
        found = sorted(
            (distance, digest, other)
            for original, distance in zip(row[0].tolist(), row[1].tolist(), strict=True)
            for digest, other in self._copies[original][: count + 1]
            if other != place
        )[:count]
        return np.array([other for _, _, other in found], np.intp), np.array([distance for distance, _, _ in found])

    @cached_property
    def _copies(self) -> list[list[tuple[str, int]]]:
        """For each original, the sorted digests and places of itself and its copies."""
        copies: list[list[tuple[str, int]]] = [[] for _ in self.images]
        for digest, place in sorted((image.digest, place) for place, image in enumerate(self.images)):
            copies[self.index.originals[place]].append((digest, place))
        return copies

    def edges(self, count: int = NEIGHBOURS) -> list[Edge]:
        """From each image to its `count` nearest neighbours. Images with nothing in common have no edge."""
        return [
            Edge(image.id, self.images[other].id, float(distance), rank)
            for place, image in enumerate(self.images)
            for rank, (other, distance) in enumerate(zip(*self.neighbours(place, count), strict=True), 1)
        ]


def neighbour_graph(library: Library, progress: Progress = silent, scheduler: str | None = None) -> Graph:
    """The graph of a whole library. Only what was added since the last time is searched.

    With the address of a Dask `scheduler`, its cluster does this search, and those of an audit of the graph.
    """
    return Graph(index_of(library, progress, scheduler))


def distances_from(index: Index, place: int) -> dict[Image, float]:
    """One image's distance to each that it has anything in common with, nearest first, without the whole graph."""
    votes, original = hits(index, place), index.originals[place]
    block = _similarities(index, votes, votes.T.tocsr(), original, original + 1)
    others, distances = Graph(index)._ranked(place, (block.indices, 1 - block.data), len(index.images))
    return {index.images[other]: float(distance) for other, distance in zip(others, distances, strict=True)}


def _blocks(index: Index) -> Iterator[sparse.csr_array]:
    """The similarities of the originals, some rows at a time. On the diagonal is that of an image to its copies."""
    votes = hits(index)
    back = votes.T.tocsr()
    for start in range(0, len(index.images), _IMAGES_AT_ONCE):
        yield _similarities(index, votes, back, start, min(start + _IMAGES_AT_ONCE, len(index.images)))


def _similarities(
    index: Index, votes: sparse.csr_array, back: sparse.csr_array, start: int, stop: int
) -> sparse.csr_array:
    both, sizes = votes[start:stop] + back[start:stop], distinct_descriptors(index)
    shared, together = both.data / 2, np.repeat(sizes[start:stop], np.diff(both.indptr)) + sizes[both.indices]
    return sparse.csr_array((shared / (together - shared), both.indices, both.indptr), shape=both.shape)


def _closest_rows(block: sparse.csr_array, count: int) -> Iterator[Row]:
    """Of each row, what may be among `count` neighbours: ties, and one more, as the image itself may be there."""
    for start, stop in pairwise(block.indptr):
        originals, distances = block.indices[start:stop], 1 - block.data[start:stop]
        close = distances <= (np.partition(distances, count)[count] if len(distances) > count else 1)
        yield originals[close], distances[close]
