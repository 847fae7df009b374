"""What a run returns."""

from dataclasses import dataclass

import numpy as np

from anatsim.shape.correspondence.quality import Quality
from anatsim.shape.correspondence.sources import Source
from anatsim.shape.correspondence.structures import Structure
from anatsim.shape.correspondence.subjects import Subject


@dataclass(frozen=True)
class Fit:
    """How well one method fitted one structure of one subject. `fault` is empty unless it failed."""

    subject: str
    structure: Structure
    method: str
    quality: Quality
    fault: str


@dataclass(frozen=True)
class Failure:
    """A subject that is left out of every method's meshes, and why."""

    source: Source
    reason: str


@dataclass(frozen=True)
class Meshed:
    """A subject that went through, and how its pose was found.

    It is `turned` by so many degrees from the reference. The next best pose has `pose_margin` times the misfit;
    that is None if there was no other. Unless `posed_by_shape`, the way it lay in the scanner decided.
    """

    subject: Subject
    turned: float
    pose_margin: float | None
    posed_by_shape: bool


@dataclass(frozen=True)
class Correspondence:
    """Meshes with one list of `triangles` (m, 3), whose points belong to the structures `point_structure` (n,).

    `points[method]` is (subjects, n, 3), each subject in its own LPS millimetres, with x negated if it is mirrored.
    `affine` is the same for affine alignment alone, where the methods start. `fits` includes the failed ones.
    """

    structures: list[Structure]
    reference: str
    subjects: list[Meshed]
    triangles: np.ndarray
    point_structure: np.ndarray
    points: dict[str, np.ndarray]
    affine: np.ndarray
    fits: list[Fit]
    failures: list[Failure]
    warnings: list[str]

    @property
    def names(self) -> list[str]:
        return [meshed.subject.source.name for meshed in self.subjects]
