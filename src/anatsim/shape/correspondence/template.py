"""A structure of the reference subject: its mesh, and the working grid on which every subject is fitted.

The grid's voxel is the unit of length of all three methods. It follows the structure's size, so they do too.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from anatsim.errors import InputError
from anatsim.shape.correspondence.distance import distance_map, interpolate
from anatsim.shape.correspondence.pose import Outline
from anatsim.shape.correspondence.remesh import remesh
from anatsim.shape.correspondence.surface import Surface, contour, dot, transform, unit

COARSEST_AREA, FINEST_AREA = 1200, 10_000
"""The structure's area in working voxels. Within these bounds they are as large as the label map's own."""
MAX_GRID_VOXELS = 1_000_000
BLUR = 0.7
"""In voxels: enough to take the steps, and tunnels one voxel wide, out of the reference."""


@dataclass(frozen=True)
class Shape:
    """A `surface`, and its signed `distance` map, on the working grid."""

    surface: Surface
    distance: np.ndarray


@dataclass(frozen=True)
class Template(Shape):
    """The even mesh of a reference structure. `to_world` (4, 4) leads from the grid to the reference's millimetres."""

    to_world: np.ndarray

    def target(self, surface: Surface, affine: np.ndarray) -> Shape:
        """A subject's surface on the grid, given the `affine` matrix from the reference to that subject."""
        surface = surface.transformed(np.linalg.inv(affine @ self.to_world))
        return Shape(surface, distance_map(surface, np.array(self.distance.shape)))


def build_template(surface: Surface, voxel: float, points: int) -> Template:
    """Mesh a smoothed surface, in millimetres, of a label map whose voxels are about `voxel` wide."""
    to_world, shape = _grid(surface, voxel)
    surface = surface.transformed(np.linalg.inv(to_world))
    distance = distance_map(surface, shape)
    blurred = ndimage.gaussian_filter(distance, BLUR)
    blurred += ndimage.gaussian_filter(distance - blurred, BLUR)  # gives back what a blur shrinks
    if blurred.min() >= 0:
        raise InputError("is too thin to mesh. Check the label.")

    def project(points: np.ndarray) -> np.ndarray:
        for _ in range(2):
            values, gradients = interpolate(blurred, points)
            points = points - unit(gradients) * np.clip(values, -0.5, 0.5)[:, None]
        return points

    fine = _without_crumbs(contour(-blurred, 0.0))
    while len(fine.points) < 4 * points:
        fine = _subdivided(fine)
    mesh = remesh(fine, points, project)
    if len(mesh.points) != points:
        raise InputError(f"has too many holes for {points} points. Give at least {2 * len(mesh.points)} to --points.")
    return Template(mesh, distance, to_world)


def _grid(surface: Surface, voxel: float) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and shape of a grid along the surface's principal axes, with room around it for other subjects."""
    outline, area = Outline.of([surface]), surface.areas.sum()
    axes = outline.axes()
    along = surface.points @ axes
    spacing = np.clip(voxel, np.sqrt(area / FINEST_AREA), np.sqrt(area / COARSEST_AREA))
    spacing = min(spacing, surface.volume / area)  # a plate stays two voxels thick
    extent = np.ptp(along, axis=0) + 0.4 * outline.radius
    spacing = max(spacing, np.cbrt(extent.prod() / MAX_GRID_VOXELS))
    shape = 4 * np.ceil((extent / spacing + 6) / 4).astype(int)
    to_world = np.eye(4)
    to_world[:3, :3] = axes * spacing
    middle = axes @ (along.min(axis=0) + along.max(axis=0)) / 2
    to_world[:3, 3] = middle - transform(to_world, (shape[None] - 1) / 2)[0]
    return to_world, shape


def _without_crumbs(surface: Surface) -> Surface:
    """Drop the specks and bubbles that blurring leaves of thin parts."""
    piece = connected_components(surface.adjacency())[1][surface.triangles[:, 0]]
    volumes = np.bincount(piece, dot(surface.centres, surface.area_vectors))
    used, triangles = np.unique(surface.triangles[volumes[piece] > 0.002 * volumes.max()], return_inverse=True)
    return Surface(surface.points[used], triangles.reshape(-1, 3))


def _subdivided(surface: Surface) -> Surface:
    """Split each triangle into four."""
    ends = np.sort(np.stack([surface.triangles, np.roll(surface.triangles, -1, axis=1)], axis=2), axis=2)
    edges, middles = np.unique(ends.reshape(-1, 2), axis=0, return_inverse=True)
    (a, b, c), (ab, bc, ca) = surface.triangles.T, middles.reshape(-1, 3).T + len(surface.points)
    triangles = np.hstack([(a, ab, ca), (b, bc, ab), (c, ca, bc), (ab, bc, ca)]).T
    return Surface(np.vstack([surface.points, surface.points[edges].mean(axis=1)]), triangles)
