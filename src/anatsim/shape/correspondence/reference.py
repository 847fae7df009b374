"""Choosing the subject that is most like all the others, in time that grows in step with their number."""

from collections.abc import Sequence

import numpy as np

from anatsim.progress import Progress
from anatsim.shape.correspondence.pose import Outline, best_pose, closest_offsets, find_poses
from anatsim.shape.correspondence.subjects import Subject
from anatsim.shape.correspondence.threads import run_each


def choose_reference(subjects: Sequence[Subject], search: bool, threads: int, progress: Progress) -> Subject:
    """The subject nearest to the median shape, among those with the usual topology, which every mesh inherits.

    Every subject is laid over one of middling proportions, and described by its offsets from that one's surface.
    So no pair of subjects needs comparing, and a few odd ones do not move the choice.
    """
    outlines = [subject.outline for subject in subjects]
    spreads = [np.linalg.eigvalsh(np.cov(outline.points.reshape(-1, 3).T)) for outline in outlines]
    pivot = outlines[_most_central(np.log(spreads), np.ones(len(subjects), bool))]

    def offsets(outline: Outline) -> np.ndarray:
        return closest_offsets(pivot, outline, best_pose(find_poses(pivot, outline, search))).ravel()

    topologies = np.array([subject.topology for subject in subjects])
    oddness = np.abs(topologies - np.quantile(topologies, 0.5, axis=0, method="higher")).sum(axis=1)
    shapes = np.array(run_each(offsets, outlines, threads, "Choosing the reference", progress))
    return subjects[_most_central(shapes, oddness == oddness.min())]


def _most_central(rows: np.ndarray, eligible: np.ndarray) -> int:
    distances = np.where(eligible, np.linalg.norm(rows - np.median(rows, axis=0), axis=1), np.inf)
    return int(np.argmax(distances <= distances.min() * (1 + 1e-9)))  # of a tie, as between two subjects, the first
