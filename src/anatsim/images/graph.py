"""The Jaccard distance between images, and the sparse graph of their nearest neighbours.

An image is the set of its rotated descriptors. Each of A's rows has a nearest descriptor in the other images, and
"hits" every image that holds that descriptor. |A ∩ B| is the number of distinct descriptors of B that A hits, averaged
with the number of A's that B hits. So it is symmetric, at most the mean of |A| and |B|, and |A| for an exact copy.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from anatsim.images.index import Index, update
from anatsim.images.library import Image, Library
from anatsim.progress import Progress, silent

NEIGHBOURS = 10

GROWTH_NOTE = (
    "Jaccard distances depend on the whole library: they rise as it grows, so compare them only within one result."
)


@dataclass(frozen=True)
class Edge:
    """Image `b` is the `rank`-th nearest neighbour of image `a`, counting from 1; both by id."""

    a: int
    b: int
    distance: float
    rank: int


@dataclass(frozen=True)
class Graph:
    """`similarity` is sparse and symmetric: 1 - Jaccard distance, with rows and columns in the order of `images`."""

    index: Index
    similarity: sparse.csr_array

    @property
    def images(self) -> list[Image]:
        return self.index.images

    def neighbours(self, place: int, count: int = NEIGHBOURS) -> tuple[np.ndarray, np.ndarray]:
        """The places in `images` of one image's nearest neighbours, nearest first, and their distances."""
        stored = slice(*self.similarity.indptr[place : place + 2])
        others, distances = self.similarity.indices[stored], 1 - self.similarity.data[stored]
        if len(distances) > count:
            close = distances <= np.partition(distances, count - 1)[count - 1]
            others, distances = others[close], distances[close]
        # Ties go by content, not by the order of adding.
        order = np.lexsort(([self.images[other].digest for other in others], distances))[:count]
        return others[order], distances[order]

    def edges(self, count: int = NEIGHBOURS) -> list[Edge]:
        """From each image to its `count` nearest neighbours. Images with nothing in common have no edge."""
        return [
            Edge(image.id, self.images[other].id, float(distance), rank)
            for place, image in enumerate(self.images)
            for rank, (other, distance) in enumerate(zip(*self.neighbours(place, count), strict=True), 1)
        ]


def neighbour_graph(library: Library, progress: Progress = silent) -> Graph:
    """The graph of a whole library. Only what was added since the last time is searched."""
    return jaccard_graph(update(library, progress))


def jaccard_graph(index: Index) -> Graph:
    """The similarity of every two images that share a nearest descriptor."""
    descriptor = np.unique(index.rows.hashes, return_inverse=True)[1].astype(np.int32)
    shape = (len(descriptor), len(index.images))
    matched = index.nearest.rows >= 0
    holds = _membership(descriptor, index.rows.owners, shape)
    hits = _membership(descriptor[index.nearest.rows[matched]], index.rows.owners[matched], shape)
    votes = hits.T @ holds
    common = ((votes + votes.T) / 2).tocoo()
    apart = common.row != common.col
    a, b, shared = common.row[apart], common.col[apart], common.data[apart]
    sizes = np.bincount(holds.indices)
    similarity = sparse.csr_array((shared / (sizes[a] + sizes[b] - shared), (a, b)), shape=common.shape)
    return Graph(index, similarity)


def _membership(descriptors: np.ndarray, images: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """A one for each distinct (descriptor, image)."""
    return sparse.csr_array((np.ones(len(images), bool), (descriptors, images)), shape=shape).astype(np.int32)
