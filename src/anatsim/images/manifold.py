"""The image manifold: geodesic distances along the neighbour graph, and a 2D picture of them."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from anatsim.images.graph import Edge

LANDMARKS = 200
_RELAXATIONS = 25


def geodesics(ids: Sequence[int], edges: Sequence[Edge], starts: Sequence[int] | None = None) -> np.ndarray:
    """(starts, ids): the shortest path's length, over edges in either direction; inf where there is none."""
    place = {image_id: i for i, image_id in enumerate(ids)}
    ends = ([place[edge.a] for edge in edges], [place[edge.b] for edge in edges])
    lengths = sparse.csr_matrix(([edge.distance for edge in edges], ends), shape=(len(ids), len(ids)))
    return csgraph.dijkstra(lengths, directed=False, indices=[place[i] for i in (ids if starts is None else starts)])


def embed(ids: Sequence[int], edges: Sequence[Edge], seed: int = 0) -> np.ndarray:
    """(ids, 2) positions whose distances approximate the geodesics: relaxed Isomap, on at most LANDMARKS images."""
    landmarks = np.sort(np.random.default_rng(seed).permutation(len(ids))[:LANDMARKS])
    distances = geodesics(ids, edges, [ids[i] for i in landmarks])
    joined = np.isfinite(distances)
    distances = np.where(joined, distances, distances[joined].max() + 1)
    squares = np.square(distances)
    offsets = squares - squares[:, landmarks].mean(axis=1, keepdims=True)
    inner = offsets[:, landmarks]
    values, vectors = np.linalg.eigh(-0.5 * (inner - inner.mean(axis=0)))
    positions = np.zeros((len(ids), 2))
    for axis, (value, vector) in enumerate(zip(values[:-3:-1], vectors.T[:-3:-1], strict=True)):
        if value > 1e-9:
            positions[:, axis] = -0.5 * np.sign(vector[np.abs(vector).argmax()]) * vector @ offsets / np.sqrt(value)
    return _relax(positions, landmarks, distances)


def _relax(positions: np.ndarray, landmarks: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Stress majorisation. Strangers are all about equally far apart, so a projection alone heaps them in one spot."""
    for _ in range(_RELAXATIONS):
        anchors = positions[landmarks]
        gaps = np.sqrt(np.square(positions.T[:, None, :] - anchors.T[:, :, None]).sum(axis=0))
        stretch = np.divide(distances, gaps, out=np.zeros_like(gaps), where=gaps > 1e-9)
        pushes = stretch.sum(axis=0)[:, None] * positions - stretch.T @ anchors
        positions = anchors.mean(axis=0) + pushes / len(anchors)
    return positions
