"""Fitting a pose, or a smooth deformation, to blocks of which many are found in the wrong place.

Each fit takes turns between choosing every block's place and fitting to those places. The pull towards the last fit
grows from turn to turn, so a block on a flat edge, which could lie anywhere along it, ends where the others put it.
"""

import numpy as np

from anatsim import geometry
from anatsim.images.matching.blocks import Search

PULLS = (0.003, 0.015, 0.05, 0.15)
RIGID = np.inf
_TILT_STIFFNESS = 0.3  # keeps a local fit from tilting wildly at the edge of a scan


def fit_poses(search: Search, poses: np.ndarray, stiffness: float) -> np.ndarray:
    """Improve each of (m, 4, 4) poses by a motion that is `RIGID`, or else affine with this stiffness."""
    for pull in PULLS:
        expected = geometry.apply(poses, search.places)
        found, weights = search.trusted(expected, pull)
        if stiffness == RIGID:
            poses = geometry.fit_rigid(expected, found, weights=weights) @ poses
        else:
            poses = geometry.fit_affine(expected, found, weights, stiffness) @ poses
    return poses


def fit_smooth(search: Search, posed: np.ndarray, expected: np.ndarray, width: float) -> np.ndarray:
    """Where each block's neighbours, within about `width` voxels, say that it lies. A block has no say on itself.

    `posed` is the (n, 3) places before bending, and `expected` the (1, n, 3) guess to start from, as is the result.
    The search may be of the first few of these blocks only.
    """
    searched = len(search.places)
    smoother = Smoother(posed, width * search.pitch, searched)
    for pull in PULLS:
        found, weights = search.trusted(expected[:, :searched], pull)
        expected = (posed + smoother.from_others(found[0] - posed[:searched], weights[0]))[None]
    return expected


class Smoother:
    """Local linear regression among (n, 3) places, with a Gaussian window of `width` millimetres.

    Shifts are measured at the first `count` of them.
    """

    def __init__(self, places: np.ndarray, width: float, count: int) -> None:
        self._places = ((places - places.mean(axis=0)) / width).astype(np.float32)
        halves, ones = -(self._places**2).sum(axis=1) / 2, np.ones(len(places), np.float32)
        window = np.column_stack([self._places, halves, ones]) @ np.column_stack([self._places, ones, halves])[:count].T
        np.maximum(window, -30, out=window)  # smaller numbers would slow the products down
        self._window = np.exp(window, out=window)
        np.fill_diagonal(self._window, 0)

    def from_others(self, shifts: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each place's (n, 3) shift, as the weighted shifts of the others predict it."""
        terms = np.column_stack([np.ones(len(shifts)), self._places[: len(shifts)]])
        products = (weights / weights.mean())[:, None, None] * terms[:, :, None] * np.hstack([terms, shifts])[:, None]
        sums = (self._window @ products.reshape(len(shifts), -1).astype(np.float32)).reshape(-1, 4, 7).astype(float)
        # With a little weight on no shift at all, a place without neighbours stays where it is.
        total = sums[:, :1, :1]
        centre, mean = sums[:, :1, 1:4] / total, sums[:, :1, 4:] / (total + 0.05)
        spread = sums[:, 1:, 1:4] / total - centre.swapaxes(1, 2) * centre + _TILT_STIFFNESS * np.eye(3)
        trend = sums[:, 1:, 4:] / (total + 0.05) - centre.swapaxes(1, 2) * mean
        return (mean + (self._places[:, None] - centre) @ np.linalg.solve(spread, trend))[:, 0]
