"""The 11 x 11 x 11 patch around a keypoint, its gradients, and the tests that a keypoint must pass."""

import numpy as np
from numba import uintp

from anatsim.images.sift.extrema import Keypoints
from anatsim.images.sift.kernel import helper, kernel
from anatsim.images.sift.layout import MARGIN

SIDE = 11
SAMPLES = SIDE**3
STEP = 0.4
"""From one sample to the next, in scales."""

MAX_ELONGATION = 140
"""The limit on (l1 + l2 + l3)^3 / (l1 l2 l3) for the moments' eigenvalues. A sphere has 27; edges and tubes exceed it."""

OFFSETS = np.ascontiguousarray(np.indices((SIDE,) * 3).reshape(3, -1)[::-1] - SIDE // 2, np.float32)
"""(3, SAMPLES): each sample's steps from the centre along the patch's three axes, the first fastest."""

BALL = np.flatnonzero((OFFSETS**2).sum(axis=0) < 25)
"""The samples that decide a keypoint's shape and orientation."""


def clear_of_border(keypoints: Keypoints, shape: tuple[int, ...]) -> np.ndarray:
    """Which keypoints' unrotated patches lie within an octave of this (k, j, i) shape."""
    reach = np.floor(2 * keypoints.scales + 2)[:, None]
    return ((keypoints.positions >= reach) & (keypoints.positions + reach < shape[::-1])).all(axis=1)


def patch_gradients(level: np.ndarray, first_plane: int, keypoints: Keypoints, frames: np.ndarray) -> np.ndarray:
    """(n, 3, SAMPLES) gradients of the normalised patches, along their own axes. The outer shell's mean nothing.

    `level` is stored with margins and begins at the octave's plane `first_plane`. `frames` (n, 3, 3) has axes as rows.
    """
    steps = (STEP * keypoints.scales[:, None, None] * frames).astype(np.float32)
    gradients = np.empty((len(steps), 3, SAMPLES), np.float32)
    cells, fractions = np.empty((3, SAMPLES), np.int32), np.empty((4, SAMPLES), np.float32)
    patch = np.zeros(SAMPLES + 2 * SIDE**2, np.float32)
    _gradients(level.ravel(), level.shape, first_plane, keypoints.positions, steps, cells, fractions, patch, gradients)
    return gradients


def moments(gradients: np.ndarray) -> np.ndarray:
    """(n, 3, 3) sums of the gradients' outer products over the ball."""
    sums = np.empty((len(gradients), 3, 3))
    _moments(gradients, sums)
    return sums


def is_blob(moments: np.ndarray) -> np.ndarray:
    """Which patches vary enough in all three directions to fix a position."""
    return np.trace(moments, axis1=1, axis2=2) ** 3 < MAX_ELONGATION * np.linalg.det(moments)


@helper
def _locate(centre: float, steps: np.ndarray, low: int, high: int, cells: np.ndarray, fractions: np.ndarray) -> None:
    """Along one image axis: the voxel before each sample and the way from it to the next, clamped to low..high."""
    a, b, c = steps[0], steps[1], steps[2]
    first, last = np.float32(low), np.float32(high)
    for n in range(SAMPLES):
        index = centre + (a * OFFSETS[0, n] + b * OFFSETS[1, n] + c * OFFSETS[2, n]) - np.float32(0.5)
        cell = np.floor(index)
        cell = first if cell < first else last - np.float32(1) if cell >= last else cell
        cells[n] = np.int32(cell)
        fractions[n] = index - cell


@helper
def _mix(a: float, b: float, fraction: float) -> float:
    return a + fraction * (b - a)


@helper
def _clamp(fraction: float) -> float:
    return np.float32(0) if fraction < 0 else np.float32(1) if fraction > 1 else fraction


@kernel
def _gradients(
    level: np.ndarray,
    shape: tuple,
    first_plane: int,
    positions: np.ndarray,
    steps: np.ndarray,
    cells: np.ndarray,
    fractions: np.ndarray,
    patch: np.ndarray,
    gradients: np.ndarray,
) -> None:
    depth, height, width = shape
    size, pad = height * width, SIDE**2
    lows = (0, 0, first_plane)
    highs = (width - MARGIN - 1, height - 1, first_plane + depth - 2 * MARGIN - 1)
    for row in range(len(positions)):
        for axis in range(3):
            _locate(positions[row, axis], steps[row, :, axis], lows[axis], highs[axis], cells[axis], fractions[axis])
        total = 0.0
        for n in range(SAMPLES):
            at = (cells[2, n] - first_plane + MARGIN) * size + cells[1, n] * width + cells[0, n]
            x, y, z = _clamp(fractions[0, n]), _clamp(fractions[1, n]), _clamp(fractions[2, n])
            a = _mix(level[uintp(at)], level[uintp(at + 1)], x)
            b = _mix(level[uintp(at + width)], level[uintp(at + width + 1)], x)
            c = _mix(level[uintp(at + size)], level[uintp(at + size + 1)], x)
            d = _mix(level[uintp(at + size + width)], level[uintp(at + size + width + 1)], x)
            # As in featExtract, a sample beyond the first axis reads zero, while the other two are clamped.
            value = _mix(_mix(a, b, y), _mix(c, d, y), z) if -0.5 <= fractions[0, n] < 1.5 else np.float32(0)
            patch[pad + n] = value
            total += value
        mean, squares = np.float32(total / SAMPLES), 0.0
        for n in range(pad, pad + SAMPLES):
            patch[n] -= mean
            squares += np.float64(patch[n]) ** 2
        gain = np.float32(1 / np.sqrt(squares)) if squares > 1e-70 else np.float32(0)
        for n in range(pad, pad + SAMPLES):
            patch[n] *= gain
        for n in range(SAMPLES):
            gradients[row, 0, n] = patch[pad + n + 1] - patch[pad + n - 1]
            gradients[row, 1, n] = patch[pad + n + SIDE] - patch[pad + n - SIDE]
            gradients[row, 2, n] = patch[pad + n + pad] - patch[n]


@kernel
def _moments(gradients: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(gradients)):
        xx = xy = xz = yy = yz = zz = 0.0
        for n in BALL:
            x, y, z = gradients[row, 0, n], gradients[row, 1, n], gradients[row, 2, n]
            xx, xy, xz, yy, yz, zz = xx + x * x, xy + x * y, xz + x * z, yy + y * y, yz + y * z, zz + z * z
        for n, total in enumerate((xx, xy, xz, xy, yy, yz, xz, yz, zz)):
            sums[row, n // 3, n % 3] = total
