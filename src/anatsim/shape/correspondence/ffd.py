"""Method `ffd`: B-spline free-form deformation of the distance maps, coarse to fine, with a bending penalty.

The levels are solved here, on the voxels near either surface: SimpleITK's B-spline registration has no
bending penalty, and pays for every control point at every sample. Lengths are in working voxels.
"""

import math
from functools import reduce

import numpy as np
from scipy import sparse
from scipy.interpolate import NdBSpline
from scipy.optimize import minimize

from anatsim.shape.correspondence.distance import interpolate
from anatsim.shape.correspondence.template import Shape

FINEST_SPACING = 3.0
BAND = 1.5
BENDING = 0.3
ITERATIONS = 25
MAX_SAMPLES = 20_000


def fit(reference: Shape, target: Shape) -> np.ndarray:
    """The reference's points (n, 3) on the target. Each level halves the spacing and adds to the displacement."""
    shape, mesh = reference.distance.shape, reference.surface.points
    band = np.flatnonzero(np.minimum(np.abs(reference.distance), np.abs(target.distance)) < BAND)
    chosen = np.sort(np.random.default_rng(0).permutation(band)[:MAX_SAMPLES])
    wanted = reference.distance.ravel()[chosen]
    samples = np.column_stack(np.unravel_index(chosen, shape)).astype(float)
    moved_samples, moved_mesh = samples, mesh
    for level in reversed(range(max(int(np.log2(max(shape) / FINEST_SPACING)), 2))):
        spacing = FINEST_SPACING * 2**level
        knots = tuple(spacing * np.arange(-3, math.ceil(length / spacing) + 4) for length in shape)
        weights = _weights(samples, knots)
        bending = _bending([len(axis) - 4 for axis in knots]) * (BENDING / spacing * len(chosen) / len(band))
        controls = _solve(weights, bending, moved_samples, wanted, target.distance)
        moved_samples = moved_samples + weights @ controls
        moved_mesh = moved_mesh + _weights(mesh, knots) @ controls
    return moved_mesh


def _weights(points: np.ndarray, knots: tuple[np.ndarray, ...]) -> sparse.csr_array:
    """The (points, control points) matrix of cubic B-spline weights."""
    weights = NdBSpline.design_matrix(points, knots, 3)
    weights.resize(len(points), math.prod(len(axis) - 4 for axis in knots))
    return weights


def _bending(counts: list[int]) -> sparse.csr_array:
    """The quadratic form that sums the squared second differences of a lattice of control points."""

    def squared_difference(count: int, order: int) -> sparse.csr_array:
        difference = np.diff(np.eye(count), order, axis=0)
        return sparse.csr_array(difference.T @ difference)

    axes = np.eye(3, dtype=int)
    terms = (
        (1 if a == b else 2) * reduce(sparse.kron, map(squared_difference, counts, axes[a] + axes[b]))
        for a in range(3)
        for b in range(a + 1)
    )
    return sparse.csr_array(sum(terms))


def _solve(
    weights: sparse.csr_array, bending: sparse.csr_array, points: np.ndarray, wanted: np.ndarray, distance: np.ndarray
) -> np.ndarray:
    """The displacements (k, 3) of the control points that take `points` to where `distance` is as `wanted`."""

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        controls = flat.reshape(-1, 3)
        values, gradients = interpolate(distance, points + weights @ controls)
        errors, bent = values - wanted, bending @ controls
        slope = weights.T @ (gradients * errors[:, None]) + bent
        return (errors @ errors + np.vdot(controls, bent)) / 2, slope.ravel()

    start = np.zeros(3 * weights.shape[1])
    return minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS}).x.reshape(-1, 3)
