"""A keypoint's frames: the peaks of its gradient directions, then of what remains across each peak."""

import numpy as np
from numba import uintp

from anatsim.images.kernel import helper, kernel

MAX_FRAMES = 11
FIRST_AXIS_SHARE = 0.8
SECOND_AXIS_SHARE = 0.5
"""A peak counts if it has at least this share of the highest one."""

BINS = 11
"""Directions are binned in a cube of this side, around the unit sphere."""

_ROW = BINS + 1
_PLANE = _ROW**2
_CELLS = (BINS + 3) * _PLANE
"""The cube is stored flat, from cell _PLANE on, with a spare cell after each row and a spare row after each plane."""

_INNER = np.zeros(_CELLS, np.bool_)
_INNER.reshape(-1, _ROW, _ROW)[2:BINS, 1 : BINS - 1, 1 : BINS - 1] = True
_NEIGHBOURS = np.delete((np.indices((3, 3, 3)).reshape(3, -1).T - 1) @ (_PLANE, _ROW, 1), 13)
_SIDE_TAP, _CENTRE_TAP = np.float32(0.106507), np.float32(0.786986)


def find_frames(gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's keypoint (m,) and the right-handed frames (m, 3, 3), axes as rows, of (n, 3, samples) gradients."""
    every = np.arange(len(gradients))
    keypoints, first = _peak_directions(gradients, every, np.zeros((len(every), 3), np.float32), FIRST_AXIS_SHARE)
    chosen, second = _peak_directions(gradients, keypoints, first, SECOND_AXIS_SHARE)
    keypoints, first = keypoints[chosen], first[chosen]
    second = _unit(second - first * (first * second).sum(axis=1, keepdims=True))
    frames = np.stack([first, second, np.cross(first, second)], axis=1)
    kept = np.arange(len(keypoints)) - np.searchsorted(keypoints, keypoints) < MAX_FRAMES
    kept &= np.isfinite(frames).all(axis=(1, 2))
    return keypoints[kept], frames[kept]


def _unit(vectors: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _peak_directions(
    gradients: np.ndarray, rows: np.ndarray, across: np.ndarray, share: float
) -> tuple[np.ndarray, np.ndarray]:
    """The commonest directions in some `rows` of gradients, less their parts along `across`: (indices, directions)."""
    histograms = np.zeros((len(rows), _CELLS), np.float32)
    found = np.empty(len(rows) * 5**3, np.intp)
    scratch = np.empty((4, gradients.shape[2]), np.float32), np.zeros(_CELLS, np.float32), np.zeros(_CELLS, np.bool_)
    found = found[: _find_peaks(gradients, rows, across, *scratch, histograms, found)]
    cells = histograms.ravel()
    found = found[np.lexsort((-cells[found], found // _CELLS))]
    sets = found // _CELLS
    strong = cells[found] >= np.float32(share) * cells[found[np.searchsorted(sets, sets)]]
    found, sets = found[strong, None], sets[strong]
    strides = np.array([1, _ROW, _PLANE])
    rise, fall = cells[found] - cells[found - strides], cells[found] - cells[found + strides]
    indices = (found % _CELLS - _PLANE) // strides % _ROW
    return sets, _unit(indices + 0.5 * (rise - fall) / (rise + fall) - BINS // 2).astype(np.float32)


@helper
def _directions(gradients: np.ndarray, across: np.ndarray, points: np.ndarray) -> None:
    """Fill `points` (4, samples) with each direction's place in the cube, and its gradient's length."""
    a, b, c, half = across[0], across[1], across[2], np.float32(BINS // 2)
    for n in range(gradients.shape[1]):
        x, y, z = gradients[0, n], gradients[1, n], gradients[2, n]
        points[3, n] = np.sqrt(x * x + y * y + z * z)
        along = a * x + b * y + c * z
        x, y, z = x - along * a, y - along * b, z - along * c
        length = np.sqrt(x * x + y * y + z * z)
        gain = half / length if length > 0 else np.float32(0)
        points[0, n] = half + (x * gain if length > 0 else half)
        points[1, n] = half + y * gain
        points[2, n] = half + z * gain


@helper
def _spread(points: np.ndarray, histogram: np.ndarray) -> None:
    one = np.float32(1)
    for n in range(points.shape[1]):
        x, y, z, weight = points[0, n], points[1, n], points[2, n], points[3, n]
        if 0 < weight < np.inf and x < BINS and y < BINS and z < BINS:
            i, j, k = np.int32(x), np.int32(y), np.int32(z)
            x, y, z = x - np.float32(i), y - np.float32(j), z - np.float32(k)
            at = (k + 1) * _PLANE + j * _ROW + i
            for corner in range(4):
                part = weight * (z if corner & 2 else one - z) * (y if corner & 1 else one - y)
                cell = at + (corner >> 1) * _PLANE + (corner & 1) * _ROW
                histogram[uintp(cell)] += part * (one - x)
                histogram[uintp(cell + 1)] += part * x


@helper
def _smooth(source: np.ndarray, stride: int, target: np.ndarray) -> None:
    for n in range(_PLANE, _CELLS - _PLANE):
        target[n] = _CENTRE_TAP * source[n] + _SIDE_TAP * (source[uintp(n - stride)] + source[uintp(n + stride)])


@kernel
def _find_peaks(
    gradients: np.ndarray,
    rows: np.ndarray,
    across: np.ndarray,
    points: np.ndarray,
    spare: np.ndarray,
    marks: np.ndarray,
    histograms: np.ndarray,
    found: np.ndarray,
) -> int:
    count = 0
    for row in range(len(rows)):
        cells = histograms[row]
        for n in range(_CELLS):
            spare[n] = 0
        _directions(gradients[rows[row]], across[row], points)
        _spread(points, spare)
        _smooth(spare, np.intp(1), cells)
        _smooth(cells, np.intp(_ROW), spare)
        _smooth(spare, np.intp(_PLANE), cells)
        for n in range(2 * _PLANE, BINS * _PLANE):
            centre = cells[n]
            peak = _INNER[n] & (centre > cells[n - 1]) & (centre > cells[n + 1])
            peak &= (centre > cells[n - _ROW]) & (centre > cells[n + _ROW])
            marks[n] = peak & (centre > cells[n - _PLANE]) & (centre > cells[n + _PLANE])
        for n in range(2 * _PLANE, BINS * _PLANE):
            if marks[n]:
                peak = True
                for offset in _NEIGHBOURS:
                    peak &= cells[n] > cells[uintp(n + offset)]
                if peak:
                    found[count] = row * _CELLS + n
                    count += 1
    return count
