"""Candidates that the graph cannot see: a person's scans in other contrasts, and copies that were resized.

A scan's nearest neighbours by keypoints are strangers of its own contrast. But its edge map, less what the library's
scans have in common, sets a person apart in any contrast. Its *layout* does the same for a resized copy.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import permutations, product

import numpy as np

from anatsim import parallel
from anatsim.images.library import Cache, Image
from anatsim.images.matching import measurement
from anatsim.images.matching.anchors import edge_maps
from anatsim.images.matching.measure import Lead
from anatsim.images.matching.pose import standardised
from anatsim.images.matching.verifier import ImagePair, Verifier
from anatsim.images.sketch import THUMBNAIL, Sketch

LIKE_EDGES = 0.12
"""The scan with the most alike edges is always a candidate, and the second above this correlation.

One person's heads reach 0.15 in any two contrasts, and one pair of strangers in a hundred reaches 0.11.
"""

SAME_LAYOUT = 0.55
"""The correlation of two layouts that makes a candidate. One head in ten has so alike a stranger."""

_SAMPLE = 256  # vectors, from which to learn what is common
_COMMON = 3.0  # a pattern is toned down to the weight that it would have if only about so many of those had it
_BLOCK = 2048  # vectors on each side of one product
_PRODUCT_SECONDS, _LAYOUT_SECONDS = 0.3, 0.002
_COSINES = np.cos(np.pi / THUMBNAIL * np.outer(np.arange(6), np.arange(THUMBNAIL) + 0.5))  # scipy.fft is slow to import
_COSINES /= np.linalg.norm(_COSINES, axis=1, keepdims=True)
_LAYOUTS = Cache[bytes]("layouts", measurement.VERSION)


@parallel.libraries_on_one_thread()
def find_lookalikes(
    verifier: Verifier, images: Sequence[Image], groups: Sequence[Sequence[Image]]
) -> list[dict[ImagePair, Lead]]:
    """Pair each member of some `groups` with a few images outside its group that may show the same person.

    `images` are the ones to choose from, with the most typical first: templates are founded in their order.
    The leads by edges and those by layout come apart, since a pair may have both and only one be right.
    """
    layouts = _layouts(verifier, images)
    if len(layouts) < 3:
        return []
    group_of = {image: number for number, group in enumerate(groups) for image in group}
    leads: dict[ImagePair, Lead] = {}
    for maps in edge_maps(verifier, list(layouts)):
        edges = {image: edge_map.edges for image, edge_map in maps.items()}
        for a, b, rank, correlation in _most_alike(verifier, edges, group_of):
            if (rank == 0 or correlation > LIKE_EDGES) and (b, a) not in leads:
                leads.setdefault((a, b), np.linalg.solve(maps[b].pose, maps[a].pose))
    resized: dict[ImagePair, Lead] = {}
    for box in range(2):
        for a, b, rank, correlation in _most_alike(verifier, {i: boxes[box] for i, boxes in layouts.items()}, group_of):
            if rank == 0 and correlation > SAME_LAYOUT:
                resized[a, b] = "resized"
    return [leads, resized]


def _most_alike(
    verifier: Verifier, vectors: dict[Image, np.ndarray], group_of: dict[Image, int]
) -> Iterator[tuple[Image, Image, int, float]]:
    """Each member of a group with its two best outsiders: the member, the outsider, its rank and their correlation."""
    images = list(vectors)
    members = [image for image in images if image in group_of]
    if not members or len(images) < 2:
        return
    common = _Common(np.array([vectors[image] for image in images[:: -(-len(images) // _SAMPLE)]], np.float32))

    def task(starts: tuple[int, int]) -> partial[tuple[np.ndarray, np.ndarray]]:
        sides = members[starts[0] :][:_BLOCK], images[starts[1] :][:_BLOCK]
        rows, columns = (np.array([vectors[image] for image in side]) for side in sides)
        groups = [np.array([group_of.get(image, -1) for image in side]) for side in sides]
        return partial(_best_two, common, rows, columns, *groups)

    blocks = list(product(range(0, len(members), _BLOCK), range(0, len(images), _BLOCK)))
    found = dict(verifier.run(blocks, task, "Comparing contrasts", _PRODUCT_SECONDS * min(1, len(members) / _BLOCK)))
    for row in range(0, len(members), _BLOCK):
        places = np.hstack([start + found[row, start][0] for start in range(0, len(images), _BLOCK)])
        values = np.hstack([found[row, start][1] for start in range(0, len(images), _BLOCK)])
        for member, its_places, its_values in zip(members[row:], places, values, strict=False):
            for rank, n in enumerate(np.argsort(-its_values, kind="stable")[:2]):
                if its_values[n] > -np.inf:
                    yield member, images[its_places[n]], rank, float(its_values[n])


class _Common:
    """What many vectors of a sample share: their mean, and patterns such as those of a contrast or a scanner."""

    def __init__(self, sample: np.ndarray) -> None:
        self._mean = sample.mean(axis=0)
        rows = standardised(sample - self._mean)
        weights, mixtures = np.linalg.eigh(rows @ rows.T)
        weights, mixtures = weights[weights > _COMMON], mixtures[:, weights > _COMMON]
        self._patterns = standardised(mixtures.T @ rows)
        self._excess = 1 - np.sqrt(_COMMON / weights)

    def without(self, vectors: np.ndarray) -> np.ndarray:
        """What sets each of these vectors apart, ready to be correlated."""
        own = vectors - self._mean
        own -= (own @ self._patterns.T * self._excess) @ self._patterns
        return standardised(own)


def _best_two(
    common: _Common, rows: np.ndarray, columns: np.ndarray, row_groups: np.ndarray, column_groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the two columns of other groups that are most like it, and their correlations; or -inf."""
    correlations = common.without(rows) @ common.without(columns).T
    correlations[row_groups[:, None] == column_groups] = -np.inf
    best = np.argpartition(-correlations, min(1, len(columns) - 1), axis=1)[:, :2]
    return best, np.take_along_axis(correlations, best, axis=1)


def _layouts(verifier: Verifier, images: Sequence[Image]) -> dict[Image, np.ndarray]:
    """For each image with a sketch, its two thumbnails in a form that does not depend on the order of the axes."""
    known = verifier.library.recall(_LAYOUTS)

    def task(image: Image) -> partial[bytes]:
        return partial(_layout, verifier.sketch(image))

    missing = [image for image in images if image.digest not in known]
    fresh = {image.digest: found for image, found in verifier.run(missing, task, "Reading sketches", _LAYOUT_SECONDS)}
    verifier.keep(_LAYOUTS, fresh)
    known |= fresh
    return {image: np.frombuffer(known[image.digest], "<f4").reshape(2, -1) for image in images if known[image.digest]}


def _layout(content: bytes | None) -> bytes:
    if content is None:
        return b""
    sketch = Sketch.from_bytes(content)
    # Reversing an axis changes only the signs of the cosine terms, and exchanging axes only their order.
    thumbnails = standardised(sketch.thumbnails.reshape(2, -1)).reshape(sketch.thumbnails.shape)
    terms = np.abs(np.einsum("nkji,zk,yj,xi->nzyx", thumbnails, _COSINES, _COSINES, _COSINES, optimize=True))
    i, j, k = np.indices(terms.shape[1:])
    orders = np.array([terms.transpose(0, *order) for order in permutations((1, 2, 3))])[..., (i <= j) & (j <= k)]
    return np.sqrt(np.sort(orders, axis=0)).swapaxes(0, 1).astype("<f4").tobytes()
