"""Choosing the subject that is most like all the others, in time that grows in step with their number."""

from collections.abc import Sequence

import numpy as np

from anatsim.progress import Progress
from anatsim.shape.correspondence.pose import Outline, best_pose, closest_offsets, find_poses
from anatsim.shape.correspondence.threads import run_each


def choose_reference(outlines: Sequence[Outline], search: bool, threads: int, progress: Progress) -> int:
    """The index of the subject nearest to the median shape.

    Every subject is laid over one of middling proportions, and described by its offsets from that one's surface.
    So no pair of subjects needs comparing, and a few odd ones do not move the choice.
    """
    spreads = [np.linalg.eigvalsh(np.cov(outline.points.reshape(-1, 3).T)) for outline in outlines]
    pivot = outlines[_most_central(np.log(spreads))]

    def offsets(outline: Outline) -> np.ndarray:
        return closest_offsets(pivot, outline, best_pose(find_poses(pivot, outline, search))).ravel()

    return _most_central(np.array(run_each(offsets, outlines, threads, "Choosing the reference", progress)))


def _most_central(rows: np.ndarray) -> int:
    distances = np.linalg.norm(rows - np.median(rows, axis=0), axis=1)
    return int(np.argmax(distances <= distances.min() * (1 + 1e-9)))  # of a tie, as between two subjects, the first
