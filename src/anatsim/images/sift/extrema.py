"""Keypoints: the extrema of the differences of Gaussians, over space and scale."""

from dataclasses import dataclass

import numpy as np
from numba import uintp

from anatsim.images.kernel import helper, kernel
from anatsim.images.lanes import LANES, first_lane, load, prefetch
from anatsim.images.sift.layout import MARGIN, Level

LOCAL_NOISE = 2.0**-18
"""Differences that vary by less than this share of the intensity there are flat, but for the blur's rounding."""

SCAN_NOISE = 2.0**-23
"""The same as a share of the scan's bright values, for the rounding that other programs leave in a background."""

_AROUND = np.indices((3, 3, 3)).reshape(3, -1).T - 1
_AHEAD = 16 * LANES


@dataclass(frozen=True)
class Keypoints:
    """Extrema in raster order.

    Attributes
    ----------
    positions : (n, 3) float32 (i, j, k) in the octave's voxels, where the centre of the first voxel is 0.5.
    scales : (n,) float32, twice the blob's sigma.
    bright : (n,) bool, true at a maximum.
    """

    positions: np.ndarray
    scales: np.ndarray
    bright: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "Keypoints":
        return Keypoints(self.positions[rows], self.scales[rows], self.bright[rows])


def noise_floor(scan: np.ndarray) -> float:
    """The contrast that an extremum must exceed anywhere in this scan."""
    return SCAN_NOISE * float(np.quantile(np.abs(scan[::4, ::4, ::4].astype(np.float32)), 0.999))


def find_keypoints(
    levels: list[Level], sigmas: np.ndarray, noise: float, spans: np.ndarray, first_plane: int, planes: range
) -> Keypoints:
    """The voxels that lie above or below all 80 neighbours, in the middle difference of four levels.

    `sigmas` are those of the first three levels. The levels begin at the octave's plane `first_plane`. Outside the
    `spans` of the third, the two finer differences are both zero, so neither lies above the other.
    """
    shape = levels[0].stored.shape
    _, height, width = shape
    flat = tuple(level.stored.ravel() for level in levels)
    around = _AROUND @ (height * width, width, 1)
    # No two maxima touch, nor two minima.
    found = np.empty((len(planes) + 1) * (height + 1) * width // 4, np.intp)
    start = planes.start - first_plane + MARGIN
    spans = spans[start - MARGIN :][: len(planes)].clip(1, height - 1)
    count = _search(flat, height, width, levels[0].columns, start, spans, noise, around, found)
    at = found[:count]

    def difference(level: int, offset: int = 0) -> np.ndarray:
        return (flat[level][at + offset] - flat[level + 1][at + offset]).astype(float)

    centre = difference(1)
    k, j, i = np.unravel_index(at, shape)
    shifts = [_vertex(difference(1, -step), centre, difference(1, step), 1, 1) for step in (1, width, height * width)]
    positions = np.column_stack([i, j, k - MARGIN + first_plane]) + np.column_stack(shifts) + 0.5
    scales = 2 * (sigmas[1] + _vertex(difference(0), centre, difference(2), *np.diff(sigmas)))
    return Keypoints(positions.astype(np.float32), scales.astype(np.float32), centre > difference(0))


def _vertex(before: np.ndarray, centre: np.ndarray, after: np.ndarray, back: float, forth: float) -> np.ndarray:
    """Where the parabola through (-back, before), (0, centre) and (forth, after) turns."""
    rise, fall = (centre - before) / back, (centre - after) / forth
    return 0.5 * (rise * forth - fall * back) / (rise + fall)


@helper
def _is_extremum(levels: tuple, at: int, around: np.ndarray, noise: float) -> bool:
    centre = levels[1][uintp(at)] - levels[2][uintp(at)]
    sign = np.float32(1 if centre > levels[1][uintp(at + 1)] - levels[2][uintp(at + 1)] else -1)
    contrast = np.float32(0)
    for level in (1, 0, 2):
        fine, coarse, beaten = levels[level], levels[level + 1], 0
        for offset in around:
            lead = sign * (centre - (fine[uintp(at + offset)] - coarse[uintp(at + offset)]))
            beaten += lead > 0
            contrast = lead if lead > contrast else contrast
        if beaten < len(around) - (level == 1):
            return False
    return contrast > noise + LOCAL_NOISE * abs(levels[1][uintp(at)])


@kernel
def _search(
    levels: tuple,
    height: int,
    width: int,
    columns: int,
    start: int,
    spans: np.ndarray,
    noise: float,
    around: np.ndarray,
    found: np.ndarray,
) -> int:
    size, count, fine, coarse = height * width, 0, levels[1], levels[2]
    for k in range(len(spans)):
        stop = (start + k) * size + spans[k, 1] * width
        for first in range((start + k) * size + spans[k, 0] * width, stop, LANES):
            prefetch(fine, first + size + _AHEAD)
            prefetch(coarse, first + size + _AHEAD)
            # Few voxels lie above or below even their nearest neighbours, which two of the levels suffice to tell.
            highest = lowest = load(fine, first + 1) - load(coarse, first + 1)
            for offset in (-1, -width, width, -size, size):
                other = load(fine, first + offset) - load(coarse, first + offset)
                highest, lowest = max(highest, other), min(lowest, other)
            centre = load(fine, first) - load(coarse, first)
            marks = (centre > highest) | (lowest > centre)
            while marks:
                at = first + first_lane(marks)
                marks &= marks - np.uint64(1)
                if at < stop and 0 < at % width < columns - 1 and _is_extremum(levels, at, around, noise):
                    found[count] = at
                    count += 1
    return count
