"""Deciding each subject's pose, and refusing to guess it.

A mesh that is fitted end for end has a good Dice and a wrong correspondence, and no figure of the fit shows it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anatsim.errors import InputError
from anatsim.shape.correspondence.pose import DISTINCT_DEGREES, Outline, Pose, best_pose, find_poses

CLEAR = 1.3
"""A pose is clearly better than one with this many times its misfit."""
TIED = 1.1
CERTAIN = 2.0
NOISE = 0.02
"""Misfits are told apart only above this level, which voxels and sampling alone can cause."""
UNLIKE = 2.5
"""A subject with this many times the usual misfit, or size, is not the same structure."""


@dataclass(frozen=True)
class Candidates:
    """A subject's possible `poses`, the best pose of its `mirror` image, and its `size` over the reference's."""

    poses: list[Pose]
    mirror: Pose
    size: float

    @classmethod
    def of(cls, reference: Outline, subject: Outline, search: bool) -> "Candidates":
        mirror = best_pose(find_poses(reference, subject.mirrored(), search))
        return cls(find_poses(reference, subject, search), mirror, subject.radius / reference.radius)

    @property
    def best(self) -> Pose:
        return best_pose(self.poses)

    @property
    def margin(self) -> float:
        """How many times worse the best really different pose fits."""
        rivals = [pose for pose in self.poses if pose.degrees_from(self.best.rotation) > DISTINCT_DEGREES]
        return min((self.excess(pose) for pose in rivals), default=np.inf)

    def excess(self, pose: Pose) -> float:
        return float(np.hypot(pose.misfit, NOISE) / np.hypot(self.best.misfit, NOISE))

    def near(self, rotation: np.ndarray, tolerance: float) -> Pose | None:
        """The pose closest to a rotation, of those near it whose misfit is within `tolerance` times the best."""
        poses = [pose for pose in self.poses if self.excess(pose) <= tolerance]
        pose = min(poses, key=lambda pose: pose.degrees_from(rotation))
        return pose if pose.degrees_from(rotation) <= DISTINCT_DEGREES else None


@dataclass(frozen=True)
class Cohort:
    """What is usual among the subjects other than the reference. `rotation` is None unless most lie alike."""

    rotation: np.ndarray | None
    misfit: float
    margin: float

    @classmethod
    def of(cls, subjects: Sequence[Candidates]) -> "Cohort":
        def support(rotation: np.ndarray) -> int:
            return sum(subject.near(rotation, CLEAR) is not None for subject in subjects)

        # The reference itself may be the one that lies differently.
        rotations = [np.eye(3), *(subject.best.rotation for subject in subjects[:5] if len(subjects) > 3)]
        return cls(
            next((rotation for rotation in rotations if 3 * support(rotation) >= 2 * len(subjects)), None),
            float(np.median([subject.best.misfit for subject in subjects])),
            float(np.median([subject.margin for subject in subjects])),
        )


@dataclass(frozen=True)
class Placement:
    """The chosen `pose`. It was decided `by_shape`, or else by the way the subject lay in the scanner."""

    pose: Pose
    by_shape: bool


def place(subject: Candidates, cohort: Cohort, same_pose: bool) -> Placement:
    """Choose a subject's pose, or raise an InputError that says why none can be trusted."""
    if not 1 / UNLIKE < subject.size < UNLIKE:
        raise InputError(f"is {subject.size:.3g} times as large as the reference. Check its spacing, units and label.")
    if subject.excess(subject.mirror) < 1 / (CLEAR if cohort.margin >= CLEAR and not same_pose else CERTAIN):
        raise InputError(
            "fits the reference clearly better when mirrored. If it is from the other side of the body, or its header"
            " swaps left and right, change whether it is listed under --mirror."
        )
    if subject.best.misfit > UNLIKE * max(cohort.misfit, 2 * NOISE):
        raise InputError("is far less like the reference than the other subjects are. Check its label and extent.")
    if same_pose:
        return Placement(subject.best, by_shape=False)
    usual = None if cohort.rotation is None else subject.near(cohort.rotation, TIED)
    # Where shape seldom tells the pose, it can favour a wrong one by chance: a lone turned subject needs more proof.
    doubtful = cohort.rotation is not None and usual is None and cohort.margin < CLEAR
    if subject.margin >= (CERTAIN if doubtful else CLEAR):
        return Placement(usual or subject.best, by_shape=True)
    if usual:
        return Placement(usual, by_shape=False)
    raise InputError(
        "its pose is ambiguous: the reference fits it almost as well when turned another way. Add a neighbouring"
        " structure with --label or, if all subjects lay alike in the scanner, use --same-pose."
    )
