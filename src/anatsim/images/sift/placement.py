"""Moving features from one system of coordinates to another."""

from dataclasses import replace

import numpy as np

from anatsim import geometry
from anatsim.images.features import ROTATED, Features


def transform(features: Features, affine: np.ndarray) -> Features:
    """Features under a (4, 4) map; frames take its orthogonal part. A reflection leaves them left-handed."""
    linear = affine[:3, :3]
    lengths = np.linalg.norm(linear, axis=0)
    turn = geometry.nearest_rotation(linear / lengths, reflect=True).astype(np.float32)
    frames = (features.frames.reshape(-1, 3) @ turn.T).reshape(-1, 3, 3)
    # An unrotated row holds eigenvectors as columns.
    unrotated = features.flags & ROTATED == 0
    frames[unrotated] = turn @ features.frames[unrotated]
    return replace(
        features,
        positions=(features.positions @ linear.T + affine[:3, 3]).astype(np.float32),
        scales=(features.scales * lengths.mean()).astype(np.float32),
        frames=frames,
    )


def place(features: Features, affine: np.ndarray) -> Features:
    """From voxel positions, where the first voxel's centre is 0.5, to the space into which `affine` maps indices."""
    from_corner = affine.astype(float)
    from_corner[:3, 3] -= affine[:3, :3].sum(axis=1) / 2
    return transform(features, from_corner)
