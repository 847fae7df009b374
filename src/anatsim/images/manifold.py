"""The image manifold: geodesic distances along the neighbour graph, and a 2D picture of them."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from anatsim.images.graph import Edge

LANDMARKS = 200


def geodesics(ids: Sequence[int], edges: Sequence[Edge], starts: Sequence[int] | None = None) -> np.ndarray:
    """(starts, ids): the shortest path's length, over edges in either direction; inf where there is none."""
    place = {image_id: i for i, image_id in enumerate(ids)}
    ends = ([place[edge.a] for edge in edges], [place[edge.b] for edge in edges])
    lengths = sparse.csr_matrix(([edge.distance for edge in edges], ends), shape=(len(ids), len(ids)))
    return csgraph.dijkstra(lengths, directed=False, indices=[place[i] for i in (ids if starts is None else starts)])


def embed(ids: Sequence[int], edges: Sequence[Edge], seed: int = 0) -> np.ndarray:
    """(ids, 2) positions whose distances approximate the geodesics: Isomap, from at most LANDMARKS images."""
    landmarks = np.sort(np.random.default_rng(seed).permutation(len(ids))[:LANDMARKS])
    distances = geodesics(ids, edges, [ids[i] for i in landmarks])
    joined = np.isfinite(distances)
    squares = np.square(np.where(joined, distances, distances[joined].max() + 1))
    offsets = squares - squares[:, landmarks].mean(axis=1, keepdims=True)
    inner = offsets[:, landmarks]
    values, vectors = np.linalg.eigh(-0.5 * (inner - inner.mean(axis=0)))
    positions = np.zeros((len(ids), 2))
    for axis, (value, vector) in enumerate(zip(values[:-3:-1], vectors.T[:-3:-1], strict=True)):
        if value > 1e-9:
            positions[:, axis] = -0.5 * np.sign(vector[np.abs(vector).argmax()]) * vector @ offsets / np.sqrt(value)
    return positions
