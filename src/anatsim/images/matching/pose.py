"""Bringing two scans into one pose: many rough guesses, of which the sketches choose and improve the best."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice, permutations, product

import numpy as np

from anatsim import geometry
from anatsim.images.matching import align
from anatsim.images.matching.blocks import Layer, Search
from anatsim.images.matching.fitting import RIGID, fit_poses
from anatsim.images.matching.scan import Scan, layer_shift, paired_layers
from anatsim.images.sketch import Sketch, has_unit_voxels

AXIS_ORDERS = [(order, signs) for order in permutations(range(3)) for signs in product((1, -1), repeat=3)]
"""The 48 ways to store a grid: which axis comes where, and in which direction."""

SAME_LAYOUT = 0.8
"""The correlation of two thumbnails above which one scan may be the other, resized."""

_TURNS = np.array([np.eye(3)[list(order)] * np.array(signs)[:, None] for order, signs in AXIS_ORDERS])
_KEYPOINT_GUESSES = 3
_FEW_BLOCKS = 12
_SHIFTED, _SHIFT = 2, 5  # how many of the best poses are also tried this many voxels aside
_STAGES = (
    # layer, blocks, stiffness, poses kept
    (2, 40, RIGID, 8),
    (1, 60, 2.0, 3),
    (1, 150, 0.5, 1),
)


def keypoint_guesses(matches: align.Matches, spacing: float, fewest: int) -> list[np.ndarray]:
    """The poses on which most matches agree, and at least the `fewest`."""
    best = islice(align.agreeing_sets(matches, spacing), _KEYPOINT_GUESSES)
    return [align.rough_pose(agreed, spacing) for agreed in best if len(agreed) >= fewest]


def grid_guesses(a: Scan, b: Scan) -> list[np.ndarray]:
    """What the headers say; and, as scans are mostly taken along the body's axes, each way to lay grid on grid."""
    (source, target), turns = (a.layers[1], b.layers[1]), _TURNS[np.linalg.det(_TURNS) > 0]
    rotations = target.affine[:3, :3] / target.pitch @ turns @ source.inverse[:3, :3] * source.pitch
    return [np.eye(4), *geometry.transform_of(np.array([np.eye(3), *rotations]), _middle(a), _middle(b))]


def copy_guesses(a: Scan, b: Scan) -> list[np.ndarray]:
    """Poses under which b is a copy of a that was resized, or has lost its header. They may mirror."""
    assert a.sketch and b.sketch
    guesses = [
        b.sketch.boxes[box_b] @ geometry.transform_of(_TURNS[turn], np.zeros(3), np.zeros(3)) @ np.linalg.inv(box)
        for box, thumbnail in zip(a.sketch.boxes, a.sketch.thumbnails, strict=True)
        for box_b, turn in _like_layouts(thumbnail, b.sketch)
    ]
    if has_unit_voxels(a.sketch.voxel_axes) != has_unit_voxels(b.sketch.voxel_axes):
        orders = np.array([np.eye(3), np.eye(3)[::-1]])
        voxel_for_voxel = b.sketch.voxel_axes @ orders @ np.linalg.inv(a.sketch.voxel_axes)
        guesses += list(geometry.transform_of(voxel_for_voxel, _middle(a), _middle(b)))
    return guesses


def mirror_guesses(a: Scan, b: Scan, pose: np.ndarray) -> list[np.ndarray]:
    """Poses of the other hand: this one, after mirroring a or before mirroring b. Some exchange left and right."""
    return [*(pose @ _mirrors(a)), *(_mirrors(b) @ pose)]


def best_pose(a: Scan, b: Scan, guesses: Iterable[np.ndarray]) -> tuple[np.ndarray | None, float]:
    """The affine pose, from a to b, that the best of the guesses leads to, and how well it fits: 0 for not at all."""
    by_shift = defaultdict(list)
    for guess in guesses:
        by_shift[layer_shift(a, b, guess)].append(guess)
    results = [_improve(a, b, shift, np.array(poses)) for shift, poses in by_shift.items()]
    return max(results, key=lambda result: result[1], default=(None, 0.0))


def _in_every_axis_order(thumbnail: np.ndarray) -> np.ndarray:
    """(48, cells), a thumbnail as each of AXIS_ORDERS stores it."""
    by_ijk = thumbnail.T
    return np.array([by_ijk.transpose(order)[::i, ::j, ::k].T.ravel() for order, (i, j, k) in AXIS_ORDERS])


def standardised(rows: np.ndarray) -> np.ndarray:
    """Rows whose products are correlations."""
    centred = (rows - rows.mean(axis=-1, keepdims=True)).astype(np.float32)
    return centred / (np.linalg.norm(centred, axis=-1, keepdims=True) + 1e-9)


def _like_layouts(thumbnail: np.ndarray, other: Sketch) -> list[tuple[int, int]]:
    """The other's box, and the axis order, in which it looks most like a thumbnail, if it does."""
    correlations = standardised(other.thumbnails.reshape(2, -1)) @ standardised(_in_every_axis_order(thumbnail)).T
    # A body is so symmetric that the runner-up, its mirror image, may be the right one.
    best = np.argsort(-correlations, axis=None)[:2]
    return [divmod(int(n), len(_TURNS)) for n in best if correlations.flat[n] > SAME_LAYOUT]


def _mirrors(scan: Scan) -> np.ndarray:
    """(6, 4, 4), across the middle of a scan: along each axis of its grid, and of its body."""
    layer = scan.layers[0]
    spread = np.cov(layer.places.T) if len(layer.places) > 1 else np.eye(3)
    axes = np.vstack([layer.affine[:3, :3].T / layer.pitch, np.linalg.eigh(spread)[1].T])
    return geometry.transform_of(np.eye(3) - 2 * axes[:, :, None] * axes[:, None], _middle(scan), _middle(scan))


def _middle(scan: Scan) -> np.ndarray:
    return scan.layers[1].middle


def _with_shifts(poses: np.ndarray, target: Layer) -> np.ndarray:
    """A slab of a neck or a head fits almost as well a little further along."""
    steps = _SHIFT * np.vstack([target.affine[:3, :3].T, -target.affine[:3, :3].T])
    shifts = geometry.transform_of(np.tile(np.eye(3), (len(steps), 1, 1)), np.zeros(3), steps)
    return np.concatenate([poses, *(shifts @ pose for pose in poses[:_SHIFTED])])


def _improve(a: Scan, b: Scan, shift: int, poses: np.ndarray) -> tuple[np.ndarray | None, float]:
    layers = paired_layers(a, b, shift)
    fit, is_wide = 0.0, len(poses) > len(_TURNS) // 2
    for layer, blocks, stiffness, kept in _STAGES if layers else ():
        # Small anatomy is only a few blocks wide in its coarser layers.
        source, target = next((pair for pair in layers[layer::-1] if len(pair[0].places) >= _FEW_BLOCKS), layers[0])
        if not len(source.places):
            break
        if is_wide and layer == 1:
            poses, is_wide = _with_shifts(poses, target), False
        search = Search(source, target, source.places[:blocks], poses, reach=3)
        poses = fit_poses(search, poses, stiffness)
        peaks = search.best(geometry.apply(poses, search.places), pull=0.3)[1]
        fits = (np.maximum(peaks - search.chance, 0) ** 2 * search.covered).mean(axis=1)
        fits[np.abs(np.linalg.det(poses)) < 1e-9] = 0
        poses, fit = poses[np.argsort(-fits, kind="stable")[:kept]], float(fits.max())
        if not fit:
            break
    return (poses[0], fit) if fit else (None, 0.0)
