"""Bringing a scan to the grid on which features are comparable: RAS axis order, cubic voxels, zero background."""

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from anatsim.errors import InputError
from anatsim.io import Volume, voxels
from anatsim.options import option

MAX_GRID_VOXELS = 1 << 30
"""Twice a 512 x 512 x 2000 grid."""

MIN_THICKNESS = 20
MIN_WIDTH = 40
"""In new voxels: the shortest side must hold a keypoint's patch, and the other two enough of them to match."""

TOLERANCE = 1e-3
"""Relative errors of spacing, and shears, below this come from rounding in headers."""

_AMPLE_SIDE, _BARE_SIDE = 100, 64  # in new voxels
_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0])

_Taps = tuple[np.ndarray, np.ndarray]


class TooSmall(InputError):
    """A scan has too few voxels, at some spacing, to hold features."""


@dataclass(frozen=True)
class _Grid:
    """A new grid. Everything is in (i, j, k) order.

    Attributes
    ----------
    turn : (3, 3) signed permutation; column n is the stored axis that is nearest to R, A or S.
    order : the turned axes from first to last orthogonalised; the last is the one across slices.
    steps : (3, 3); column n is one step along new axis n, in turned voxels. Upper triangular in that order.
    size : the new voxel counts. The centres of the two grids coincide.
    """

    turn: np.ndarray
    order: np.ndarray
    steps: np.ndarray
    size: np.ndarray


def standardise(volume: Volume, spacing: float) -> Volume:
    """The scan as float32, on an orthogonal, right-handed grid of `spacing` millimetres with the same centre.

    The grid keeps the scan's own axes, ordered and directed as near to R, A and S as they go. An axis that has the
    spacing already is not interpolated. The background's value is subtracted, so that it equals the blur's padding.
    """
    grid = _plan(volume.array.shape, volume.affine, spacing)
    stored_axes = np.abs(grid.turn).argmax(axis=0)
    array = volume.array
    if voxels.is_padded_ct(array):  # The readers have filled it already, but a caller's own array may have it.
        array = array.copy()
        voxels.fill_ct_padding(array)
    array = array.transpose(2 - stored_axes[::-1])
    array = np.flip(array, tuple(2 - np.flatnonzero(grid.turn.sum(axis=0) < 0)))
    result = np.empty(grid.size[::-1], np.float32)
    axes = 2 - grid.order[::-1]
    steps = grid.steps[np.ix_(grid.order, grid.order)]
    _resample(array.transpose(axes), steps, result.transpose(axes), _background(array))
    affine = np.eye(4)
    affine[:3, :3] = volume.affine[:3, :3] @ grid.turn @ grid.steps
    centre = volume.affine[:3] @ [*(np.array(volume.array.shape[::-1]) - 1) / 2, 1]
    affine[:3, 3] = centre - affine[:3, :3] @ (grid.size - 1) / 2
    return Volume(result, affine)


def spacing_for(shape: tuple[int, ...], affine: np.ndarray, coarsest: float) -> float:
    """The spacing for a (k, j, i) scan: the `coarsest`, halved until small anatomy has as many voxels as a head.

    Halving keeps the keypoints' scales comparable between scans. The result is not much finer than the scan's own
    voxels, unless the scan would then be too small to hold keypoints: for that, it may be half of their size.

    Examples
    --------
    >>> [spacing_for(shape, np.diag([voxel, voxel, voxel, 1]), 1.0) for shape, voxel in
    ...  [((180, 220, 180), 1.0), ((35, 50, 35), 1.0), ((120, 180, 100), 0.1)]]
    [1.0, 0.5, 0.125]
    """
    voxel = np.linalg.norm(affine[:3, :3], axis=0)
    side, spacing = np.cbrt(np.prod(voxel * shape[::-1])), coarsest
    for enough, finest in (_AMPLE_SIDE, 0.75 * voxel.min()), (_BARE_SIDE, 0.4 * voxel.min()):
        while side < enough * spacing and spacing / 2 >= finest > 0:
            spacing /= 2
    return spacing


def standard_shape(shape: tuple[int, ...], affine: np.ndarray, spacing: float) -> tuple[int, ...]:
    """The (k, j, i) shape that `standardise` gives a scan, or the InputError that it raises."""
    return tuple(_plan(shape, affine, spacing).size[::-1].tolist())


def turn_to_ras(axes: np.ndarray) -> np.ndarray:
    """The signed permutation P for which ``axes @ P`` is right-handed and nearest to R, A, S. Columns are LPS axes."""
    directions = _LPS_TO_RAS @ axes / np.linalg.norm(axes, axis=0)
    orders, signs = itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)
    turns = np.array([np.eye(3)[:, order] * sign for order, sign in itertools.product(orders, signs)])
    turns = turns[np.linalg.det(directions @ turns) > 0]
    turned = directions @ turns
    closeness = np.trace(turned, axis1=1, axis2=2)
    # At 45 degrees two are equally near. The directions themselves decide then, and never the storage order.
    nearest = np.flatnonzero(closeness > closeness.max() - 1e-5)
    return turns[max(nearest, key=lambda n: turned[n].round(3).tolist())]


def _plan(shape: tuple[int, ...], affine: np.ndarray, spacing: float) -> _Grid:
    if not 0 < spacing < math.inf:
        raise InputError(f"a spacing of {spacing:g} mm is impossible. Give {option('spacing')} a positive number.")
    lengths = np.linalg.norm(affine[:3, :3], axis=0)
    if not (np.isfinite(affine).all() and abs(np.linalg.det(affine[:3, :3])) > TOLERANCE * lengths.prod()):
        raise InputError("its voxel axes do not span a volume. Repair the spacing and orientation in its header.")
    turn = turn_to_ras(affine[:3, :3])
    axes, counts, lengths = affine[:3, :3] @ turn, shape[::-1] @ np.abs(turn), lengths @ np.abs(turn)
    sheared = np.abs(np.triu((axes / lengths).T @ (axes / lengths), 1)).max() > TOLERANCE
    # A tilted stack keeps the plane of its slices, whose axes are the finer ones.
    order = np.argsort(np.log(lengths).round(3), kind="stable") if sheared else np.arange(3)
    upper = np.linalg.qr(axes[:, order], mode="r")
    upper *= np.sign(np.diag(upper))[:, None]
    upper[np.abs(upper) <= TOLERANCE * lengths[order]] = 0
    extent = np.abs(upper) @ counts[order]
    _check_size(extent, lengths.min(), spacing)
    steps = np.linalg.inv(upper) * spacing
    steps[np.eye(3, dtype=bool) & (np.abs(steps - 1) < TOLERANCE)] = 1
    # Rounded, so that the last digits of a header, which change with the storage order, do not change the voxels.
    steps = np.array([[float(f"{step:.5g}") for step in row] for row in np.triu(steps)])
    size = np.rint(np.abs(np.linalg.inv(steps)) @ counts[order]).astype(int)
    back = np.argsort(order)
    return _Grid(turn, order, steps[np.ix_(back, back)], size[back])


def _check_size(extent: np.ndarray, finest: float, spacing: float) -> None:
    """Refuse a scan whose sides, `extent` millimetres long, give too few or too many voxels."""
    described = "it measures {:.4g} x {:.4g} x {:.4g} mm".format(*extent)
    thickness, width, _ = np.sort(extent)
    coarsest = min(thickness / (MIN_THICKNESS - 0.5), width / (MIN_WIDTH - 0.5))
    if spacing > coarsest:
        # About as many voxels as a head has at 1 mm, but none finer than the scan's own.
        advised = float(f"{max(finest, coarsest / 4):.2g}")
        if advised > coarsest:
            raise TooSmall(f"{described} and has too few voxels to hold features at any spacing. Use a 3D scan.")
        raise TooSmall(f"{described}, too small for a spacing of {spacing:g} mm. Use {option('spacing', advised)}.")
    finest_allowed = np.cbrt(extent).prod() / np.cbrt(MAX_GRID_VOXELS)
    if spacing < finest_allowed:
        advised = float(f"{1.1 * finest_allowed:.2g}")
        raise InputError(
            f"{described}, which at a spacing of {spacing:g} mm passes the limit of {MAX_GRID_VOXELS:,} voxels. "
            f"Check the units in its header, or use {option('spacing', advised)} or more."
        )


def _background(array: np.ndarray) -> float:
    """The commonest value on the volume's faces, or their median if none is common."""
    faces = np.concatenate([np.moveaxis(array, axis, 0)[end].ravel() for axis in range(3) for end in (0, -1)])
    values, counts = np.unique(faces.astype(np.result_type(faces.dtype, np.float32)), return_counts=True)
    common = counts.max() >= 0.05 * faces.size
    background = values[counts.argmax() if common else np.searchsorted(counts.cumsum(), faces.size / 2)]
    return float(background)


def _resample(source: np.ndarray, steps: np.ndarray, target: np.ndarray, background: float) -> None:
    """Fill `target`, plane by plane, so that a long scan is never copied whole. `steps` is upper triangular."""
    if source.shape == target.shape and np.array_equal(steps, np.eye(3)):
        np.subtract(source, background, out=target, dtype=np.result_type(source.dtype, np.float32))
        return
    counts, size = np.array(source.shape[::-1]), np.array(target.shape[::-1])
    i, j, k = (np.arange(n) - (n - 1) / 2 for n in size)
    middle = (counts - 1) / 2
    across = _taps(middle[2] + steps[2, 2] * k, counts[2], steps[2, 2])

    @lru_cache(maxsize=1)
    def taps_within(shift_i: float, shift_j: float) -> tuple[_Taps, _Taps]:
        shear = steps[0, 1] * j[:, None] if steps[0, 1] else 0
        return (
            _taps(middle[0] + shift_i + steps[0, 0] * i + shear, counts[0], steps[0, 0]),
            _taps(middle[1] + shift_j + steps[1, 1] * j, counts[1], steps[1, 1]),
        )

    @lru_cache(maxsize=len(across[0]))
    def plane(index: int) -> np.ndarray:
        values = np.subtract(source[index], background, dtype=np.result_type(source.dtype, np.float32), order="C")
        values = values.astype(np.float32, copy=False)
        along_i, along_j = taps_within(*steps[:2, 2] * (index - middle[2]) / steps[2, 2])
        return _interpolate(_interpolate(values, along_j, 0), along_i, 1)

    for result, indices, weights in zip(target, across[0].T, across[1].T, strict=True):
        result[:] = 0
        for index, weight in zip(indices, weights, strict=True):
            if weight:
                result += weight * plane(index)


def _taps(positions: np.ndarray, count: int, step: float) -> _Taps:
    """Indices and weights, both (taps, *positions.shape), that sample an axis of `count` voxels every `step`.

    The kernel is a triangle: linear interpolation, widened against aliasing where the step is more than a voxel.
    The outer voxels reach half a voxel beyond their centres, and further out all weights are zero.
    """
    radius = max(step, 1)
    indices = np.add.outer(np.arange(math.ceil(2 * radius)), np.floor(positions - radius).astype(int) + 1)
    weights = np.maximum(radius - np.abs(indices - positions), 0)
    weights *= (np.abs(positions - (count - 1) / 2) <= count / 2) / weights.sum(axis=0)
    used = weights.reshape(len(weights), -1).any(axis=1)
    used[0] = True
    return indices[used].clip(0, count - 1), weights[used].astype(np.float32)


def _interpolate(plane: np.ndarray, taps: _Taps, axis: int) -> np.ndarray:
    indices, weights = taps
    if np.array_equal(indices, [np.arange(plane.shape[axis])]) and weights.all():
        return plane
    if axis == 0:
        return np.einsum("tj,tji->ji", weights, plane[indices])
    if indices.ndim == 2:
        return np.einsum("ti,jti->ji", weights, plane.take(indices, axis=1))
    return np.einsum("tji,tji->ji", weights, np.take_along_axis(plane[None], indices, axis=2))
