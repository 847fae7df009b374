"""Method `mesh`: a deformable surface, pulled to the boundary under smoothness and spacing forces.

It deforms no space, and its forces come from no distance map. Lengths are in working voxels.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from anatsim.shape.correspondence.quality import flipped
from anatsim.shape.correspondence.surface import Surface, dot, unit
from anatsim.shape.correspondence.template import Shape

FINEST_REACH = 1.1
STAGES, STEPS = 6, 16
SPACING = 0.05
MOMENTUM = 0.85
FACING = 1.5
"""In finding a partner, a normal that differs by 60° counts as this much distance: no point takes the far side."""


def fit(reference: Shape, target: Shape) -> np.ndarray:
    """The reference's points (n, 3) on the target. The surface starts stiff, and softens as far as it stays unfolded.

    The internal forces act on the displacement. One resists its bending, and keeps the surface as smooth as the
    reference; the other resists its stretching, and keeps the points spaced as they are there.
    """
    mesh = reference.surface
    count, area = len(mesh.points), mesh.areas.sum()
    chosen = target.surface.sample(max(3 * count, int(area)))
    boundary, normals = target.surface.centres[chosen], unit(target.surface.area_vectors[chosen])
    tree = KDTree(np.hstack([boundary, FACING * normals]))
    adjacency = mesh.adjacency()
    laplacian = (sparse.diags_array(adjacency.sum(axis=1)) - adjacency) * (count / area / np.sqrt(3))
    surface, stages = mesh, []
    for reach in np.geomspace(np.sqrt(area) / 6, FINEST_REACH, STAGES):
        stiffness = SPACING * reach**2 * laplacian + reach**4 / 4 * laplacian @ laplacian
        solve = splu(sparse.csc_array(sparse.eye_array(count) + stiffness)).solve
        previous = surface.points
        for _ in range(STEPS):
            # Pulls act along the normals, so without momentum the surface would hardly slide into place.
            ahead = mesh.at(surface.points + MOMENTUM * (surface.points - previous))
            pulled, previous = ahead.points + _pull(ahead, tree, boundary, normals), surface.points
            surface = mesh.at(mesh.points + solve(pulled - mesh.points))
        stages.append(surface)
    return next((stage for stage in reversed(stages) if not flipped(mesh, stage, target).any()), surface).points


def _pull(surface: Surface, tree: KDTree, boundary: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Each point's mean pull (n, 3): to its nearest boundary, and from the boundary to which it is nearest."""
    count = len(surface.points)
    placed = np.hstack([surface.points, FACING * surface.normals])
    points = np.concatenate([np.arange(count), KDTree(placed).query(tree.data[:count])[1]])
    partners = np.concatenate([tree.query(placed)[1], np.arange(count)])
    directions = unit(normals[partners] + surface.normals[points])
    pulls = directions * dot(boundary[partners] - surface.points[points], directions)[:, None]
    return np.column_stack([np.bincount(points, axis) for axis in pulls.T]) / np.bincount(points)[:, None]
