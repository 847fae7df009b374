"""The 11 x 11 x 11 patch around a keypoint, its gradients, and the tests that a keypoint must pass."""

import numpy as np
from numba import uintp

from anatsim.images.kernel import helper, inlined_helper, kernel, summing_helper
from anatsim.images.lanes import prefetch_voxel
from anatsim.images.sift.extrema import Keypoints
from anatsim.images.sift.layout import MARGIN, Level

SIDE = 11
SAMPLES = SIDE**3
STEP = 0.4
"""From one sample to the next, in scales."""

MAX_ELONGATION = 140
"""The limit on (l1 + l2 + l3)^3 / (l1 l2 l3) for the moments' eigenvalues. A sphere has 27, an edge far more."""

OFFSETS = np.ascontiguousarray(np.indices((SIDE,) * 3).reshape(3, -1)[::-1] - SIDE // 2, np.float32)
"""(3, SAMPLES): each sample's steps from the centre along the patch's three axes, the first fastest."""

BALL = np.flatnonzero((OFFSETS**2).sum(axis=0) < 25).astype(np.uint16)
"""The samples that decide a keypoint's shape and orientation."""


def clear_of_border(keypoints: Keypoints, shape: tuple[int, ...]) -> np.ndarray:
    """Which keypoints' unrotated patches lie within an octave of this (k, j, i) shape."""
    reach = np.floor(2 * keypoints.scales + 2)[:, None]
    return ((keypoints.positions >= reach) & (keypoints.positions + reach < shape[::-1])).all(axis=1)


def sample(level: Level, first_plane: int, keypoints: Keypoints, frames: np.ndarray) -> np.ndarray:
    """(n, SAMPLES) patches, each with zero mean and unit length.

    `level` begins at the octave's plane `first_plane`. `frames` (n, 3, 3) has axes as rows.
    """
    steps = (STEP * keypoints.scales[:, None, None] * frames).astype(np.float32)
    patches = np.empty((len(steps), SAMPLES), np.float32)
    cells, weights = np.empty(SAMPLES, np.uintp), np.empty((4, SAMPLES), np.float32)
    corners = np.empty((4, 2 * SAMPLES), np.float32)
    # Each voxel with the next one, so that one load fetches both.
    pairs = np.ndarray(level.stored.size - 1, np.uint64, level.stored, strides=[level.stored.itemsize])
    shape = (*level.stored.shape, level.columns)
    _sample(
        level.stored,
        pairs,
        shape,
        first_plane,
        keypoints.positions,
        steps,
        cells,
        weights,
        corners.view(np.uint64),
        corners,
        patches,
    )
    return patches


def ball_gradients(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradients (n, 3, len(BALL)) along the patches' own axes, and the sums (n, 3, 3) of their outer products."""
    gradients, moments = np.empty((len(patches), 3, len(BALL)), np.float32), np.empty((len(patches), 3, 3))
    _ball_gradients(patches, BALL, gradients, moments)
    return gradients, moments


def is_blob(moments: np.ndarray) -> np.ndarray:
    """Which patches vary enough in all three directions to fix a position."""
    return np.trace(moments, axis1=1, axis2=2) ** 3 < MAX_ELONGATION * np.linalg.det(moments)


@helper
def _split(index: np.float32, first: np.float32, last: np.float32) -> tuple[np.int32, np.float32]:
    """The voxel before an index that is clamped to first..last, and the way from it to the next."""
    index = first if index < first else index
    index = last if index > last else index
    cell = np.int32(index)
    return cell, index - np.float32(cell)


@helper
def _locate(
    shape: tuple, first_plane: int, centre: np.ndarray, steps: np.ndarray, cells: np.ndarray, weights: np.ndarray
) -> None:
    """Fill in each sample's first voxel in the flat level, its three fractions, and whether it reads anything."""
    depth, height, width, columns = shape
    zero, half = np.float32(0), np.float32(0.5)
    last_i, last_j = np.float32(columns - 1), np.float32(height - 1)
    first_k, last_k = np.float32(first_plane), np.float32(first_plane + depth - 2 * MARGIN - 1)
    x0, xa, xb, xc = centre[0] - half, steps[0, 0], steps[1, 0], steps[2, 0]
    y0, ya, yb, yc = centre[1] - half, steps[0, 1], steps[1, 1], steps[2, 1]
    z0, za, zb, zc = centre[2] - half, steps[0, 2], steps[1, 2], steps[2, 2]
    for n in range(SAMPLES):
        a, b, c = OFFSETS[0, n], OFFSETS[1, n], OFFSETS[2, n]
        x = x0 + (a * xa + b * xb + c * xc)
        i, weights[0, n] = _split(x, zero, last_i)
        j, weights[1, n] = _split(y0 + (a * ya + b * yb + c * yc), zero, last_j)
        k, weights[2, n] = _split(z0 + (a * za + b * zb + c * zc), first_k, last_k)
        # As in featExtract, a sample beyond the first axis reads zero, while the other two are clamped.
        weights[3, n] = (x >= -half) & (x < last_i + half)
        cells[n] = ((k - first_plane + MARGIN) * height + j) * width + i


@helper
def _mix(a: np.float32, b: np.float32, fraction: np.float32) -> np.float32:
    return a + fraction * (b - a)


@helper
def _normalise(patch: np.ndarray) -> None:
    """Give the samples zero mean and unit length."""
    mean = np.float32(_sums(patch)[0] / SAMPLES)
    for n in range(SAMPLES):
        patch[n] -= mean
    squares = _sums(patch)[1]
    gain = np.float32(1 / np.sqrt(squares) if squares > 1e-70 else 0)
    for n in range(SAMPLES):
        patch[n] *= gain


@summing_helper
def _sums(patch: np.ndarray) -> tuple[float, float]:
    total = squares = 0.0
    for n in range(SAMPLES):
        value = np.float64(patch[n])
        total, squares = total + value, squares + value * value
    return total, squares


@inlined_helper
def gradient(patches: np.ndarray, row: int, n: int) -> tuple[np.float32, np.float32, np.float32]:
    """At a sample that is not in the patch's outer shell."""
    return (
        patches[row, uintp(n + 1)] - patches[row, uintp(n - 1)],
        patches[row, uintp(n + SIDE)] - patches[row, uintp(n - SIDE)],
        patches[row, uintp(n + SIDE**2)] - patches[row, uintp(n - SIDE**2)],
    )


@kernel
def _sample(
    voxels: np.ndarray,
    pairs: np.ndarray,
    shape: tuple,
    first_plane: int,
    positions: np.ndarray,
    steps: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
    corner_pairs: np.ndarray,
    corners: np.ndarray,
    patches: np.ndarray,
) -> None:
    width, size = uintp(shape[2]), uintp(shape[1] * shape[2])
    for row in range(len(positions)):
        _locate(shape, first_plane, positions[row], steps[row], cells, weights)
        # Only this loop reads scattered voxels; the arithmetic is kept out of it, so that it can be vectorised.
        for n in range(SAMPLES):
            later = np.intp(cells[uintp(min(n + 2 * SIDE**2, SAMPLES - 1))]) + (n & 1) * np.intp(size)
            prefetch_voxel(voxels, later)
            prefetch_voxel(voxels, later + np.intp(width))
            at = cells[n]
            corner_pairs[0, n], corner_pairs[1, n] = pairs[at], pairs[at + width]
            corner_pairs[2, n], corner_pairs[3, n] = pairs[at + size], pairs[at + size + width]
        for n in range(SAMPLES):
            x, y, z = weights[0, n], weights[1, n], weights[2, n]
            a, b = _mix(corners[0, 2 * n], corners[0, 2 * n + 1], x), _mix(corners[1, 2 * n], corners[1, 2 * n + 1], x)
            c, d = _mix(corners[2, 2 * n], corners[2, 2 * n + 1], x), _mix(corners[3, 2 * n], corners[3, 2 * n + 1], x)
            patches[row, n] = weights[3, n] * _mix(_mix(a, b, y), _mix(c, d, y), z)
        _normalise(patches[row])


@kernel
def _ball_gradients(patches: np.ndarray, ball: np.ndarray, gradients: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(patches)):
        xx = xy = xz = yy = yz = zz = 0.0
        for n in range(len(ball)):
            x, y, z = gradient(patches, row, np.intp(ball[n]))
            gradients[row, 0, n], gradients[row, 1, n], gradients[row, 2, n] = x, y, z
            xx, xy, xz, yy, yz, zz = xx + x * x, xy + x * y, xz + x * z, yy + y * y, yz + y * z, zz + z * z
        for entry, total in enumerate((xx, xy, xz, xy, yy, yz, xz, yz, zz)):
            sums[row, entry // 3, entry % 3] = total
