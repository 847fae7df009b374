"""Matching two scans' keypoints, and the poses that they propose, with no starting guess."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from anatsim import geometry
from anatsim.images.features import BRIGHT, MIRROR, NEGATE, Features, permute_bins
from anatsim.images.kernel import inlined_helper, kernel
from anatsim.images.search import mutual

MAX_ROWS = 20_000
"""A larger scan, such as a whole-body CT, is matched by its largest keypoints: matching costs the square."""

AGREEING_DEGREES = 35
"""Between the rotations that two matches propose."""

_PROPOSALS = 400  # the closest matches, each of which proposes a pose
_SLACK, _SLACK_PER_MM = 5.0, 0.35  # how far a match may lie from a proposal: in spacings, and more with distance
_SAME_SIZE = 1.5  # keypoints' scales are rough, so a smaller ratio than this is taken for none
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)
_FLIP = geometry.MIRROR_X[:3, :3].astype(np.float32)


@dataclass(frozen=True)
class Matches:
    """Rows of two scans, `a[i]` with `b[i]`, and the `distances` of their descriptors, closest first."""

    a: Features
    b: Features
    distances: np.ndarray

    def __len__(self) -> int:
        return len(self.distances)

    def __getitem__(self, rows: np.ndarray) -> "Matches":
        return Matches(self.a[rows], self.b[rows], self.distances[rows])

    def errors(self, transform: np.ndarray) -> np.ndarray:
        """Millimetres from each keypoint of b to its match in a, carried by a (4, 4) transform."""
        return np.linalg.norm(geometry.apply(transform, self.a.positions) - self.b.positions, axis=1)

    def distinct(self) -> "Matches":
        """One match for each keypoint, which can have several rows: the closest."""
        of_a = np.sort(first_rows(self.a.positions))
        return self[of_a[np.sort(first_rows(self.b.positions[of_a]))]]


def first_rows(positions: np.ndarray) -> np.ndarray:
    """The first row of each keypoint, from the rows' (n, 3) float32 positions."""
    x, y, z = positions.view(np.uint32).T.astype(np.uint64)
    return np.unique((x << 32 | y) ^ z * _SCRAMBLE, return_index=True)[1]  # one number sorts far quicker than three


def mirror_image(features: Features) -> Features:
    """The rotated rows of the scan with left and right exchanged (x negated)."""
    frames = (features.frames @ _FLIP) * np.array([[1], [1], [-1]], np.float32)
    return replace(
        features,
        positions=features.positions @ _FLIP,
        frames=frames,
        descriptors=permute_bins(features.descriptors, MIRROR),
    )


def negative(features: Features) -> Features:
    """The rotated rows of the scan with bright and dark exchanged, roughly as T2 is to T1."""
    return replace(
        features,
        frames=features.frames * np.array([[-1], [-1], [1]], np.float32),
        flags=features.flags ^ np.uint8(BRIGHT),
        descriptors=permute_bins(features.descriptors, NEGATE),
    )


def largest(features: Features, count: int) -> Features:
    """At most `count` rows, of the largest keypoints."""
    return features if len(features) <= count else features[np.argsort(-features.scales, kind="stable")[:count]]


def match(a: Features, b: Features) -> Matches:
    """The rows of two scans whose descriptors are each other's nearest, bright with bright and dark with dark."""
    a, b = largest(a, MAX_ROWS), largest(b, MAX_ROWS)
    found = []
    for polarity in (0, BRIGHT):
        of_a, of_b = (np.flatnonzero(f.flags & BRIGHT == polarity) for f in (a, b))
        rows_a, rows_b, distances = mutual(a.descriptors[of_a], b.descriptors[of_b])
        found.append((of_a[rows_a], of_b[rows_b], distances))
    rows_a, rows_b, distances = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(distances, kind="stable")
    return Matches(a[rows_a[order]], b[rows_b[order]], distances[order])


def consensus(matches: Matches, spacing: float) -> Matches:
    """The largest set of matches that roughly agree on one pose."""
    return next(agreeing_sets(matches, spacing), matches)


def agreeing_sets(matches: Matches, spacing: float) -> Iterator[Matches]:
    """Sets of matches that each roughly agree on one pose, the largest first.

    A single match proposes a whole pose through its two frames and scales. Another agrees if its frames turn alike and
    it lands near its partner, with a slack that grows with distance and so admits a scan that was stretched or bent.
    """
    sizes = matches.b.scales / matches.a.scales
    sizes[np.abs(np.log(sizes)) < np.log(_SAME_SIZE)] = 1
    agree = np.empty((min(len(matches), _PROPOSALS), len(matches)), np.float32)
    limits = np.array([geometry.rotation_trace(AGREEING_DEGREES), _SLACK * spacing, _SLACK_PER_MM], np.float32)
    columns = (matches.a.positions, matches.b.positions, _turns(matches).reshape(-1, 9))
    _agree(*(np.array(rows.T, order="C") for rows in columns), sizes, limits, agree)
    # A keypoint's several rows are not several witnesses.
    _, keypoint, rows = np.unique(matches.a.positions[:, 0], return_inverse=True, return_counts=True)
    weights = (rows[keypoint] ** -0.7).astype(np.float32)
    while weights[: len(agree)].any():
        members = agree[np.argmax((agree @ weights) * (weights[: len(agree)] > 0))] * weights > 0
        yield matches[members]
        weights[members] = 0


def rough_pose(agreed: Matches, spacing: float) -> np.ndarray:
    """The pose of a set of agreeing matches. Their frames count too, so that even a single match gives one."""
    a, b = agreed.a.positions.astype(float), agreed.b.positions.astype(float)
    start, end = a.mean(axis=0), b.mean(axis=0)
    rotation = geometry.nearest_rotation((b - end).T @ (a - start) + (10 * spacing) ** 2 * _turns(agreed).sum(axis=0))
    size = float(np.median(agreed.b.scales / agreed.a.scales))
    return geometry.transform_of(rotation * (size if max(size, 1 / size) > np.sqrt(_SAME_SIZE) else 1), start, end)


def fit_plausible(a: np.ndarray, b: np.ndarray, fewest: int = 8, max_stretch: float = 1.6) -> np.ndarray:
    """The closest affine map; or the rigid one, if the points are too few or it stretches more than anatomy does."""
    if len(a) >= fewest and geometry.stretch(transform := geometry.fit_affine(a, b)) < max_stretch:
        return transform
    return geometry.fit_rigid(a, b)


def _turns(matches: Matches) -> np.ndarray:
    return matches.b.frames.transpose(0, 2, 1) @ matches.a.frames


@kernel
def _agree(
    a: np.ndarray, b: np.ndarray, turns: np.ndarray, sizes: np.ndarray, limits: np.ndarray, agree: np.ndarray
) -> None:
    """The matches run along the last axis of each array, so that the loop over them is vectorised."""
    least_trace, slack, slack_per_mm = limits[0], limits[1], limits[2]
    for i in range(len(agree)):
        size, line = sizes[i], agree[i]
        x_row = turns[0, i], turns[1, i], turns[2, i]
        y_row = turns[3, i], turns[4, i], turns[5, i]
        z_row = turns[6, i], turns[7, i], turns[8, i]
        start, end = (a[0, i], a[1, i], a[2, i]), (b[0, i], b[1, i], b[2, i])
        for j in range(len(line)):
            trace = _dot(x_row, (turns[0, j], turns[1, j], turns[2, j]))
            trace += _dot(y_row, (turns[3, j], turns[4, j], turns[5, j]))
            trace += _dot(z_row, (turns[6, j], turns[7, j], turns[8, j]))
            way = size * (a[0, j] - start[0]), size * (a[1, j] - start[1]), size * (a[2, j] - start[2])
            x, y, z = _dot(x_row, way), _dot(y_row, way), _dot(z_row, way)
            miss = x - (b[0, j] - end[0]), y - (b[1, j] - end[1]), z - (b[2, j] - end[2])
            is_near = np.sqrt(_dot(miss, miss)) < slack + slack_per_mm * np.sqrt(_dot(way, way))
            line[j] = (trace > least_trace) & is_near
        line[i] = 1


@inlined_helper
def _dot(a: tuple, b: tuple) -> np.float32:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
