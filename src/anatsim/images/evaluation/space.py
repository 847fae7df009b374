"""A common space for scans of different people, found from their features alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from anatsim import geometry, parallel
from anatsim.images.features import Features
from anatsim.images.matching import Matches, consensus, first_rows, fit_plausible, match
from anatsim.progress import Progress, silent, track

ANCHORS = 6
"""Every scan is fitted to this many people at once, so that no one person's anatomy decides its pose."""

TOLERANCE = 8.0
"""How near to its match a keypoint must land, in units of the library's spacing. Strangers agree only loosely."""

MIN_MATCHES = 20
"""Distinct keypoints that must agree on the pose. Across contrasts or body parts, fewer than ten usually do."""

ALIKE_DEGREES = 20.0

_CANDIDATES, _JUDGES, _STEADY = 6, 16, 3
_TOLERANCES = (2 * TOLERANCE, 1.5 * TOLERANCE, TOLERANCE, TOLERANCE, TOLERANCE)
_MAX_STRETCH = 1.4
_AGREEING_DEGREES = 35  # between a match's rotation and the pose's


@dataclass(frozen=True)
class ScanPlacement:
    """`transform` (4, 4) takes a scan's LPS millimetres to the common space; None if too few `matches` agree."""

    transform: np.ndarray | None
    matches: int


@dataclass(frozen=True)
class Space:
    """The LPS millimetres of the `reference` scan. Scans are named as they were given; `anchors` include it."""

    reference: int
    anchors: list[int]
    placements: dict[int, ScanPlacement]

    @property
    def transforms(self) -> dict[int, np.ndarray]:
        """Of the scans that could be placed."""
        return {scan: found.transform for scan, found in self.placements.items() if found.transform is not None}

    def lying_alike(self, scans: Sequence[int]) -> list[int]:
        """The most of these placed scans whose poses in their own files are within ALIKE_DEGREES of one of them."""
        transforms = self.transforms
        turns = np.array([_rotation(transforms[scan]).ravel() for scan in scans]).reshape(-1, 9)
        alike = turns @ turns.T > geometry.rotation_trace(ALIKE_DEGREES)
        return [scans[i] for i in np.flatnonzero(max(alike, key=np.sum, default=[])).tolist()]


def common_space(
    features: Callable[[int], Features],
    people: Sequence[int],
    others: Sequence[int],
    spacing: float,
    progress: Progress = silent,
) -> Space:
    """Place scans in one space by affine maps, whatever their poses.

    Parameters
    ----------
    features : gives a scan's rotated rows.
    people : one scan of each person, most typical first. The reference and the other anchors are chosen from them.
    others : further scans to place.
    """
    judges = {people[i]: features(people[i]) for i in _spread(len(people), _JUDGES)}
    trials = {}
    for candidate in track(
        [people[i] for i in _spread(-(-len(people) // 2), _CANDIDATES)], "Choosing a reference", progress
    ):
        target = [features(candidate)]
        trials[candidate] = {scan: place(rows, target, spacing) for scan, rows in judges.items() if scan != candidate}
    # Capped, so that many fair fits count for more than one twin.
    reference = max(trials, key=lambda scan: sum(min(fit.matches, 2 * MIN_MATCHES) for fit in trials[scan].values()))

    anchors = {reference: features(reference)}
    # The best fits steady the space. The weakest that still fit bring in the other scanners and kinds of head.
    ranked = sorted(trials[reference], key=lambda scan: -trials[reference][scan].matches)
    for scan in ranked[:_STEADY] + ranked[_STEADY:][::-1]:
        if len(anchors) < ANCHORS and (pose := place(judges[scan], [*anchors.values()], spacing).transform) is not None:
            anchors[scan] = _moved(judges[scan], pose)

    def task(scan: int) -> Callable[[], ScanPlacement]:
        rows, targets = features(scan), [rows for anchor, rows in anchors.items() if anchor != scan]
        return lambda: place(rows, targets, spacing)

    scans = [scan for scan in dict.fromkeys([*people, *others]) if scan != reference]
    done = {
        scan: fit.result()
        for scan, fit in parallel.run_tasks(parallel.threads(), scans, task, "Placing scans", progress)
    }
    own = ScanPlacement(np.eye(4), len(first_rows(anchors[reference].positions)))
    return Space(reference, list(anchors), {reference: own} | {scan: done[scan] for scan in scans})


def place(rows: Features, anchors: Sequence[Features], spacing: float) -> ScanPlacement:
    """Fit one scan's rotated rows to those of some scans that already lie in one space."""
    parts = [match(rows, anchor) for anchor in anchors]
    matches = Matches(
        Features.joined([part.a for part in parts]),
        Features.joined([part.b for part in parts]),
        np.concatenate([part.distances for part in parts]),
    )
    matches = matches[np.argsort(matches.distances, kind="stable")]
    agreed = consensus(matches, spacing)
    transform = geometry.fit_rigid(agreed.a.positions, agreed.b.positions)
    turns = matches.b.frames.transpose(0, 2, 1) @ matches.a.frames
    for tolerance in _TOLERANCES:
        turned_alike = np.einsum("nij,ij->n", turns, _rotation(transform)) > geometry.rotation_trace(_AGREEING_DEGREES)
        agreed = matches[turned_alike & (matches.errors(transform) < tolerance * spacing)]
        a, b = agreed.a.positions.astype(float), agreed.b.positions.astype(float)
        transform = fit_plausible(a, b, MIN_MATCHES, _MAX_STRETCH)
    count = len(agreed.distinct())
    return ScanPlacement(transform if count >= MIN_MATCHES else None, count)


def _rotation(transform: np.ndarray) -> np.ndarray:
    return geometry.nearest_rotation(transform[:3, :3])


def _moved(rows: Features, transform: np.ndarray) -> Features:
    positions, frames = geometry.apply(transform, rows.positions), rows.frames @ _rotation(transform).T
    return replace(rows, positions=positions.astype(np.float32), frames=frames.astype(np.float32))


def _spread(count: int, most: int) -> list[int]:
    """Up to `most` evenly spaced places below `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()
