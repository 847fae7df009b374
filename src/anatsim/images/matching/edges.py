"""A scan's *edges*: which way they run at each place, without their signs. They look much the same in any contrast.

Their mean over some people is a *template*. A scan is laid on it by the affine map that makes its edges most like it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import uintp

from anatsim import geometry
from anatsim.images.kernel import kernel
from anatsim.images.matching.blocks import Layer
from anatsim.images.matching.scan import Scan

MAX_CELLS = 24**3
"""Of a template. Each is two samples wide, and holds the five parts of a gradient's product with itself."""

_CELL = np.array([[2, 0, 0, 2], [0, 2, 0, 2], [0, 0, 2, 2], [0, 0, 0, 1.0]])  # from cells to samples
_OUTSKIRTS = 0.005  # the share of a body that is left out on each side
_STEPS, _SETTLED = 10, 0.02  # of a fit; and the step, in cells, at which it ends early
_STIFFNESS = 0.01
_LEAST_SHARE = 0.4  # of a template: a scan that covers less is taken to miss the rest of this


@dataclass(frozen=True, eq=False)
class EdgeTemplate:
    """The mean (k, j, i, 5) `edges` of some scans. `grid` leads from the samples behind its cells to millimetres."""

    grid: np.ndarray
    edges: np.ndarray

    @classmethod
    def of(cls, scan: Scan) -> "EdgeTemplate":
        """One scan's own edges, in the box around its body."""
        layer = scan.layers[1]
        voxels = np.argwhere(layer.signs)[:, ::-1] if layer.signs.any() else np.zeros((1, 3))
        low, high = np.quantile(voxels, [_OUTSKIRTS, 1 - _OUTSKIRTS], axis=0)
        sides = high - low + 1
        step = max(1.0, np.cbrt(sides.prod() / MAX_CELLS) / 2)
        grid = layer.affine @ geometry.transform_of(step * np.eye(3), np.zeros(3), low - step)
        blank = cls(grid, np.zeros((*np.maximum(sides[::-1] // (2 * step), 2).astype(int), 5), np.float32))
        return blank.mean_of([(scan, np.eye(4))])

    def mean_of(self, posed: Sequence[tuple[Scan, np.ndarray]]) -> "EdgeTemplate":
        """The template, on this grid, of some scans with their poses."""
        return EdgeTemplate(self.grid, np.mean([self.draw(scan, pose) for scan, pose in posed], axis=0))

    def draw(self, scan: Scan, pose: np.ndarray) -> np.ndarray:
        """A scan's edges in the cells of this template, to which `pose` carries it. They are zero where unknown."""
        to_scan = np.linalg.solve(pose, self.grid)
        layer = _layer_for(scan, np.cbrt(abs(np.linalg.det(to_scan))))
        samples = 2 * np.array(self.edges.shape[:3]) + 3
        signs = _resampled(layer.signs[..., None].astype(np.float32), layer.inverse @ to_scan, samples)[..., 0]
        edges = np.zeros_like(self.edges)
        _add_edges(signs, edges)
        strength = np.sqrt(np.einsum("...c,...c", edges, edges))[..., None]
        edges /= strength + strength.mean() + np.float32(1e-9)
        # Thick slices turn all edges one way, in anyone.
        known = strength > 0
        return edges - known * (edges.sum(axis=(0, 1, 2)) / (known.sum(dtype=np.float32) or 1))

    def refine(self, scan: Scan, pose: np.ndarray) -> np.ndarray:
        """The best pose near this one, by Gauss-Newton steps. It is found from about two cells away."""
        drawn = self.draw(scan, pose)
        known = drawn.any(axis=-1, keepdims=True)
        slopes = self._slopes[:, known.repeat(5)]
        normal = (slopes @ slopes.T).astype(float)
        normal += np.diag([_STIFFNESS * np.trace(normal[:12, :12]) / 12] * 12 + [0]) + 1e-6 * np.eye(13)
        solver, moved = np.linalg.inv(normal), np.eye(4)
        drawn, strength = np.concatenate([drawn, known], axis=-1), 0.5
        for _ in range(_STEPS):
            shown = _resampled(drawn, np.linalg.inv(moved), drawn.shape[:3])
            misses = shown[..., :5] - strength * shown[..., 5:] * self.edges
            terms = solver @ (self._slopes @ misses.ravel())
            # The last term mends the strength of the scan's edges. One that is unlike the template moves no faster.
            strength += float(terms[12])
            step = np.clip(terms[:12] / max(strength, 0.3), -0.3, 0.3).reshape(3, 4)
            moved = (np.eye(4) + np.vstack([step @ self._centring, np.zeros(4)])) @ moved
            if np.abs(step).max() < _SETTLED:
                break
        cells = self.grid @ _CELL
        return cells @ moved @ np.linalg.solve(cells, pose)

    def fit(self, drawn: np.ndarray) -> float:
        """The correlation of some edges with the template's, where they are known. A small piece fits anywhere."""
        own = np.linalg.norm(self.edges[drawn.any(axis=-1)])
        own = max(own, np.sqrt(_LEAST_SHARE) * np.linalg.norm(self.edges))
        return float(np.vdot(drawn, self.edges) / (np.linalg.norm(drawn) * own + 1e-9))

    @cached_property
    def _centring(self) -> np.ndarray:
        """From cells to places that lie within about 1 of the middle."""
        half = np.array(self.edges.shape[2::-1]) / 2
        return geometry.transform_of(np.eye(3) * 1.5 / half.max(), half - 0.5, np.zeros(3))

    @cached_property
    def _slopes(self) -> np.ndarray:
        """(13, edges): how the edges change with each term of an affine map, and last with their strength."""
        cells = np.indices(self.edges.shape[:3])[::-1].reshape(3, -1)
        places = (self._centring @ np.vstack([cells, np.ones(cells.shape[1])])).astype(np.float32).repeat(5, axis=1)
        gradients = np.array(np.gradient(self.edges, axis=(2, 1, 0))).reshape(3, 1, -1)
        return np.vstack([(gradients * places).reshape(12, -1), self.edges.reshape(1, -1)])


def _layer_for(scan: Scan, pitch: float) -> Layer:
    """The coarsest layer whose voxels are not much larger than `pitch`."""
    return next((layer for layer in scan.layers[::-1] if layer.pitch < 1.4 * pitch), scan.layers[0])


def _resampled(values: np.ndarray, transform: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """(k, j, i, channels) values at the (i, j, k) to which a transform takes those of a new grid; 0 outside."""
    result = np.zeros((*shape, values.shape[3]), np.float32)
    _interpolate(values, transform.astype(np.float32), result)
    return result


@kernel
def _interpolate(values: np.ndarray, transform: np.ndarray, result: np.ndarray) -> None:
    depth, height, width, channels = values.shape
    one = np.float32(1)
    for k in range(result.shape[0]):
        for j in range(result.shape[1]):
            for i in range(result.shape[2]):
                a, b, c = np.float32(i), np.float32(j), np.float32(k)
                x = transform[0, 0] * a + transform[0, 1] * b + transform[0, 2] * c + transform[0, 3]
                y = transform[1, 0] * a + transform[1, 1] * b + transform[1, 2] * c + transform[1, 3]
                z = transform[2, 0] * a + transform[2, 1] * b + transform[2, 2] * c + transform[2, 3]
                if 0 <= x < width - 1 and 0 <= y < height - 1 and 0 <= z < depth - 1:
                    u, v, w = np.int32(x), np.int32(y), np.int32(z)
                    x, y, z = x - np.float32(u), y - np.float32(v), z - np.float32(w)
                    for channel in range(channels):
                        value = np.float32(0)
                        for row in range(4):
                            line = values[uintp(w + (row >> 1)), uintp(v + (row & 1))]
                            along = line[uintp(u), channel] * (one - x) + line[uintp(u + 1), channel] * x
                            value += (z if row & 2 else one - z) * (y if row & 1 else one - y) * along
                        result[k, j, i, channel] = value


@kernel
def _add_edges(signs: np.ndarray, edges: np.ndarray) -> None:
    """Each cell sums the 27 samples around its middle, with the taps 1 2 1 along each axis."""
    for k in range(1, signs.shape[0] - 1):
        for j in range(1, signs.shape[1] - 1):
            for i in range(1, signs.shape[2] - 1):
                left, front, below = signs[k, j, i - 1], signs[k, j - 1, i], signs[k - 1, j, i]
                right, back, above = signs[k, j, i + 1], signs[k, j + 1, i], signs[k + 1, j, i]
                if left * front * below * right * back * above == 0:
                    continue
                x, y, z = right - left, back - front, above - below
                weight = np.float32((2 - (k & 1)) * (2 - (j & 1)) * (2 - (i & 1)))
                flat, upright = (x * x - y * y) * np.float32(1 / 2), (x * x + y * y - 2 * z * z) * np.float32(12**-0.5)
                for w in range(max(0, (k - 2) >> 1), min(edges.shape[0], (k + 1) >> 1)):
                    for v in range(max(0, (j - 2) >> 1), min(edges.shape[1], (j + 1) >> 1)):
                        for u in range(max(0, (i - 2) >> 1), min(edges.shape[2], (i + 1) >> 1)):
                            cell = edges[uintp(w), uintp(v), uintp(u)]
                            cell[0] += weight * flat
                            cell[1] += weight * upright
                            cell[2] += weight * x * y
                            cell[3] += weight * x * z
                            cell[4] += weight * y * z
