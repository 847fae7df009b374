"""Measuring a pair of scans: find their pose, and look at their sketches and keypoints in it."""

from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from anatsim import geometry
from anatsim.images.matching import align, dense, keypoints, model, pose
from anatsim.images.matching.align import Matches
from anatsim.images.matching.dense import DenseLook
from anatsim.images.matching.evidence import Agreement
from anatsim.images.matching.measurement import Measurement
from anatsim.images.matching.scan import Scan

Lead: TypeAlias = Literal["plain", "mirrored", "resized", "none"] | np.ndarray
"""Why a pair is tried: its keypoints, as they are or mirrored; its layout; nothing; or a (4, 4) pose from a to b."""

_GLANCES = (150, 600)  # blocks
_MIRROR_MATCHES = 6  # fewer agreeing keypoints than this are no reason to try the mirror image
_SURE_POSE_MATCHES = 15  # so many leave no need for other guesses in a glance
_UNMISTAKABLE = 0.5  # a body matches its own mirror image weakly, but not at this share of its keypoints


def measure(a: Scan, b: Scan, lead: Lead | None = None) -> Measurement:
    """Measure two scans, with transforms from a to b.

    With a `lead`, glances come first, which settle most pairs of strangers. Any other pair gets the thorough look, in
    all of its views and from all guesses.
    """
    if _shows_more(a, b):
        return measure(b, a, np.linalg.inv(lead) if isinstance(lead, np.ndarray) else lead).reversed()
    pair = _Pair(a, b)
    if lead is not None and (settled := pair.settle(lead)):
        return settled
    direct = pair.look(mirrored=False)
    if _coincide(direct, _UNMISTAKABLE):
        return direct
    mirrored = pair.look(mirrored=True, other=direct.dense)
    direct, mirrored = _controlled(direct, mirrored), _controlled(mirrored, direct)
    return mirrored if model.score(mirrored) > max(model.score(direct), model.threshold(2)) else direct


def agreement(a: Scan, b: Scan, found: Measurement) -> Agreement:
    """Where two measured scans agree: at their exact keypoints if those are many, and else at their blocks."""
    if _shows_more(a, b):
        back = agreement(b, a, found.reversed())
        return Agreement(back.b, back.a, back.scales_b, back.scales_a)
    is_loose = found.keypoints.exact < keypoints.SURE_MATCHES or (found.dense and found.dense.is_deformed)
    if is_loose and found.dense and (looked := dense.look(a, b, np.array(found.dense.affine))):
        return looked[1]
    pair, transform = _Pair(a, b), np.array(found.keypoints.transform)
    matches = pair.matches(found.mirrored, found.negated)
    if found.keypoints.exact < keypoints.SURE_MATCHES / 2:
        matches = align.consensus(matches, pair.spacing).distinct()
    else:
        matches = keypoints.exact_matches(matches, transform @ _flip(found.mirrored), pair.spacing)
    in_a = geometry.apply(_flip(found.mirrored), matches.a.positions)
    return Agreement(in_a, matches.b.positions, matches.a.scales, matches.b.scales)


def find_pose(a: Scan, b: Scan, enough: float) -> tuple[np.ndarray | None, float]:
    """The unmirrored affine pose from a to b, which may be strangers, and how well it fits. Both need a sketch.

    The plain keypoints are tried first, and other guesses only if their fit is not `enough`.
    """
    if _shows_more(a, b):
        back, fit = find_pose(b, a, enough)
        return None if back is None else np.linalg.inv(back), fit
    pair = _Pair(a, b)
    found = pose.best_pose(a, b, pose.keypoint_guesses(pair.matches(False, False), pair.spacing, 1))
    return found if found[1] >= enough else pose.best_pose(a, b, pair.guesses(mirrored=False))


def _coincide(found: Measurement, share: float) -> bool:
    return found.keypoints.share > share and found.keypoints.exact >= keypoints.SURE_MATCHES


def _controlled(found: Measurement, other_hand: Measurement) -> Measurement:
    """With the look of the other handedness as its control, unless the keypoints clearly prefer this one."""
    if _coincide(found, model.SURE_SHARE) and found.keypoints.exact > 2 * other_hand.keypoints.exact:
        return found
    return replace(found, control=other_hand.dense)


def _shows_more(a: Scan, b: Scan) -> bool:
    """Blocks are taken from the scan that shows less."""
    return bool(a.layers and b.layers) and a.volume > b.volume


class _Pair:
    """Two scans, and their keypoints' matches in each view of a: as it is, mirrored, negated, or both."""

    def __init__(self, a: Scan, b: Scan) -> None:
        self.a, self.b, self.spacing = a, b, max(a.spacing, b.spacing)
        self._hints: list[np.ndarray] = []
        self._sketched = bool(a.layers and b.layers)
        self._matches: dict[tuple[bool, bool], Matches] = {}

    def matches(self, mirrored: bool, negated: bool) -> Matches:
        if (mirrored, negated) not in self._matches:
            b = self.b.largest if negated else self.b.rows
            self._matches[mirrored, negated] = align.match(self.a.view(mirrored, negated), b)
        return self._matches[mirrored, negated]

    def guesses(self, mirrored: bool) -> list[np.ndarray]:
        fewest = _MIRROR_MATCHES if mirrored else 1
        guesses = [
            guess @ _flip(mirrored)
            for negated in (False, True)
            for guess in pose.keypoint_guesses(self.matches(mirrored, negated), self.spacing, fewest)
        ]
        guesses += pose.copy_guesses(self.a, self.b) + ([] if mirrored else pose.grid_guesses(self.a, self.b))
        return [guess for guess in [*self._hints, *guesses] if (np.linalg.det(guess) < 0) == mirrored]

    def settle(self, lead: Lead) -> Measurement | None:
        """A glance that leaves no doubt that these are strangers, if one does.

        The first is at the keypoints, if the lead came from them. Then come ever more blocks, in the lead's pose.
        """
        view = lead if isinstance(lead, str) else None
        if view in ("plain", "mirrored") and model.are_strangers(glance := self._keypoint_glance(view == "mirrored")):
            return glance
        if view == "none":
            # Only where the keypoints give a sure pose can a glance stand in for all the guesses.
            loose = align.consensus(self.matches(False, False), self.spacing).distinct()
            if not (len(loose) >= keypoints.SURE_MATCHES and model.are_strangers(self._keypoint_glance(mirrored=True))):
                return None
            lead = "plain"
        for blocks in _GLANCES:
            if not model.deserves_more(glance := self._glance(lead, blocks)):
                return glance
            if not glance.dense or glance.keypoints.exact >= keypoints.SURE_MATCHES:
                break
        return None

    def _keypoint_glance(self, mirrored: bool) -> Measurement:
        found = keypoints.glance(self.a.rows, self.b.rows, self.matches(mirrored, False), self.spacing)
        found = replace(found, transform=(np.array(found.transform) @ _flip(mirrored)).tolist())
        return Measurement(found, None, self.spacing, mirrored, negated=False, thorough=False)

    def _glance(self, lead: Lead, blocks: int) -> Measurement:
        mirrored, looked = isinstance(lead, str) and lead == "mirrored", None
        if self._sketched:
            looked = self._dense_look(self._hints or self._guesses_from(lead), blocks)
        if looked:
            self._hints, mirrored = [np.array(looked.affine)], bool(np.linalg.det(looked.affine) < 0)
        return replace(self._measurement(looked, mirrored, views=[False]), thorough=False)

    def _guesses_from(self, lead: Lead) -> list[np.ndarray]:
        if isinstance(lead, np.ndarray):
            return [lead]
        if lead == "resized":
            return pose.copy_guesses(self.a, self.b)
        matches, flip = self.matches(lead == "mirrored", False), _flip(lead == "mirrored")
        if sure := pose.keypoint_guesses(matches, self.spacing, _SURE_POSE_MATCHES):
            return [sure[0] @ flip]
        weak = [guess @ flip for guess in pose.keypoint_guesses(matches, self.spacing, 1)]
        return weak if lead == "mirrored" else weak + pose.grid_guesses(self.a, self.b)

    def look(self, mirrored: bool, other: DenseLook | None = None) -> Measurement:
        """The thorough look with one handedness. The look with the `other` gives more guesses."""
        if other:
            self._hints += pose.mirror_guesses(self.a, self.b, np.array(other.affine))
        looked = self._dense_look(self.guesses(mirrored), dense.BLOCKS) if self._sketched else None
        return self._measurement(looked, mirrored, views=[False, True])

    def _dense_look(self, guesses: list[np.ndarray], blocks: int) -> DenseLook | None:
        best = pose.best_pose(self.a, self.b, guesses)[0]
        looked = None if best is None else dense.look(self.a, self.b, best, blocks)
        return looked[0] if looked else None

    def _measurement(self, looked: DenseLook | None, mirrored: bool, views: list[bool]) -> Measurement:
        """With the keypoints of whichever of the `views`, negated or not, has more matches."""
        flip, rows = _flip(mirrored), self.a.view(mirrored and not looked, negated=False)
        results = []
        for negated in views:
            matches = self.matches(mirrored, negated)
            if looked:
                start = np.array(looked.affine if looked.is_stretched else looked.rigid) @ flip
                found = keypoints.look_from(
                    rows, self.b.rows, matches, self.b.layers[0], start, looked.is_stretched, self.spacing
                )
            else:
                found = keypoints.look_alone(
                    align.negative(rows) if negated else rows, self.b.rows, matches, self.spacing
                )
            found = replace(found, transform=(np.array(found.transform) @ flip).tolist())
            results.append(Measurement(found, looked, self.spacing, mirrored, negated))
        return max(results, key=lambda result: result.keypoints.exact + result.keypoints.loose)


def _flip(mirrored: bool) -> np.ndarray:
    return geometry.MIRROR_X if mirrored else np.eye(4)
