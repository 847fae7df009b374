"""An even mesh with an exact number of points, made from a finer one without changing its topology."""

import heapq
import math
from collections.abc import Callable

import numpy as np

from anatsim.shape.correspondence.surface import Surface, dot

Rings = dict[int, dict[int, int]]
"""A mesh that can be edited: rings[a][b] is c for each triangle (a, b, c), and for its rotations."""


def remesh(fine: Surface, count: int, project: Callable[[np.ndarray], np.ndarray]) -> Surface:
    """Reduce a closed surface to `count` points, or as near as its topology allows, and spread them evenly.

    `project` takes points (n, 3) near the true surface onto it.
    """
    surface = fine
    while len(surface.points) > count:
        before = len(surface.points)
        surface = _flip(_collapse(surface, max(count, before // 2)))
        for _ in range(2):
            surface = _relax(surface, project)
        if len(surface.points) == before:
            break
    for _ in range(8):
        surface = _flip(surface)
        for _ in range(4):
            surface = _relax(surface, project)
    return surface


def _relax(surface: Surface, project: Callable[[np.ndarray], np.ndarray]) -> Surface:
    """Slide each point towards the centre of the area around it."""
    weights = surface.areas[:, None] + 1e-12
    shift = surface.sum_at_points(surface.centres * weights) / surface.sum_at_points(weights) - surface.points
    return surface.at(project(surface.points + shift - surface.normals * dot(shift, surface.normals)[:, None]))


def _collapse(surface: Surface, count: int) -> Surface:
    """Merge the ends of the shortest edge until `count` points are left."""
    rings, points = _rings(surface), surface.points.tolist()
    edges = [(math.dist(points[a], points[b]), a, b) for a in rings for b in rings[a] if a < b]
    heapq.heapify(edges)
    while edges and len(rings) > count:
        length, a, b = heapq.heappop(edges)
        if b not in rings.get(a, ()) or length != math.dist(points[a], points[b]):
            continue
        if len(rings[a].keys() & rings[b].keys()) != 2 or len(rings[a]) + len(rings[b]) < 7:
            continue  # the merge would pinch the surface
        around = list(rings[b].items())
        for c, d in around:
            _remove(rings, b, c, d)
        for c, d in around:
            if a not in (c, d):
                _add(rings, a, c, d)
        del rings[b]
        points[a] = [(p + q) / 2 for p, q in zip(points[a], points[b], strict=True)]
        for c in rings[a]:
            heapq.heappush(edges, (math.dist(points[a], points[c]), a, c))
    return _surface(rings, np.array(points))


def _flip(surface: Surface) -> Surface:
    """Swap the shared edge of two triangles wherever its opposite angles sum to more than 180°."""
    rings, points = _rings(surface), surface.points.tolist()

    def cosine(a: int, apex: int, b: int) -> float:
        p, q, r = (math.dist(points[i], points[j]) for i, j in ((a, apex), (b, apex), (a, b)))
        return (p * p + q * q - r * r) / (2 * p * q + 1e-12)

    edges = [(a, b) for a in rings for b in rings[a] if a < b]
    for a, b in edges:
        c, d = rings[a][b], rings[b][a]
        if d not in rings[c] and min(len(rings[a]), len(rings[b])) > 3 and cosine(a, c, b) + cosine(a, d, b) < 0:
            _remove(rings, a, b, c)
            _remove(rings, b, a, d)
            _add(rings, a, d, c)
            _add(rings, b, c, d)
    return _surface(rings, surface.points)


def _rings(surface: Surface) -> Rings:
    rings: Rings = {point: {} for point in range(len(surface.points))}
    for a, b, c in surface.triangles.tolist():
        _add(rings, a, b, c)
    return rings


def _add(rings: Rings, a: int, b: int, c: int) -> None:
    rings[a][b], rings[b][c], rings[c][a] = c, a, b


def _remove(rings: Rings, a: int, b: int, c: int) -> None:
    del rings[a][b], rings[b][c], rings[c][a]


def _surface(rings: Rings, points: np.ndarray) -> Surface:
    triangles = [(a, b, c) for a, ring in rings.items() for b, c in ring.items() if a < b and a < c]
    kept = np.array(list(rings))
    return Surface(points[kept], np.searchsorted(kept, triangles))
