"""From a measurement to a verdict. benchmarks/identity_model.py fits the numbers, and docs/matching.md explains them.

Strangers' anatomy corresponds too, and the more alike two strangers look, the more of their blocks agree by chance.
So a pair's agreement is set against that of strangers who are as alike as the two scans are; and against its own with
one scan mirrored, which stands in for a stranger where anatomy hardly varies, as in inbred mice.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from anatsim.images.matching import evidence as words
from anatsim.images.matching.dense import steadied
from anatsim.images.matching.evidence import Evidence
from anatsim.images.matching.keypoints import SURE_MATCHES, KeypointLook
from anatsim.images.matching.measurement import Measurement
from anatsim.images.matching.refutation import refutes


@dataclass(frozen=True)
class Strangers:
    """Their `steadied` share is normal, with a mean of ``level + slope * (likeness - TYPICAL_LIKENESS)``."""

    level: float
    slope: float
    spread: float


STRANGERS = {
    "rigid": Strangers(0.111, 0.84, 0.026),
    "affine": Strangers(0.146, 1.31, 0.027),
    "smooth": Strangers(0.171, 1.45, 0.02),
    "supple": Strangers(0.2, 1.59, 0.02),
    "keypoints": Strangers(0.281, 0.0, 0.02),
}
"""For the blocks under each hypothesis, and for the keypoints that lie where their neighbours put them."""

TYPICAL_LIKENESS = 0.35
LIKENESS_RANGE = (0.28, 0.48)
"""That of the strangers to which the lines were fitted. Beyond it they stay level."""

SMALL_OVERLAP = 250
"""In fewer blocks, even a rigid motion fits strangers as closely as the supple bending does."""

REGISTERED = 0.04
"""Scans on one grid may have been bent to one template. Strangers then lie this far above the supple level."""

COARSE = 0.3
"""Strangers lie this much higher where the sketches are coarse."""

SAMPLING_VARIANCE = 0.25
"""Of a steadied share of one trial. Few blocks can all agree by luck."""

RING_WEIGHTS = (2.06, -0.64, -3.11)
POSE_COST = 10.0
"""Without sketches, the score is the weighted count of exact, near and far matches, less this for each map fitted."""

SURE_SHARE = 0.2
"""Of the keypoints. A shared template or object makes up to a sixth of strangers' keypoints coincide."""

SAME_IMAGE_ERROR = 0.12
"""In spacings. A second acquisition moves keypoints by 0.3 or more."""

MARGIN = 2.5
"""What a score must have beyond the logarithm of the number of scans, any of which could be a scan's partner."""

ALIKE_SCORE = 2.0
ALIKE_SHARE = 0.2
"""Of the keypoints. Fewer than this agree loosely between strangers."""

GLANCE_DEVIATION = 1.5
"""A glance is noisy, so a pair that lies this far above strangers already gets the thorough look."""

_WIDEST = 15


def deviations(found: Measurement, strangers: Mapping[str, Strangers] = STRANGERS) -> dict[str, float]:
    """For each hypothesis, by how many standard deviations two sketches agree better than strangers'."""
    look, points = found.dense, found.keypoints
    assert look
    likeness = min(max(look.likeness, LIKENESS_RANGE[0]), LIKENESS_RANGE[1]) - TYPICAL_LIKENESS
    extra = REGISTERED * look.shared_grid + COARSE * look.is_coarse
    result = {}
    for name, share in look.shares.items():
        usual = strangers["supple" if look.shared_grid or look.blocks < SMALL_OVERLAP else name]
        mirrored = steadied(found.control.shares[name]) if found.control else 0
        level = max(usual.level + usual.slope * likeness + extra, mirrored)
        result[name] = _deviation(share, look.blocks, level, usual.spread)
    if points.bendable >= SURE_MATCHES:
        # Two witnesses of one bending say more than either, but only as far as both go.
        result["keypoints"] = math.sqrt(2) * min(_bent_deviation(points, strangers["keypoints"]), result["supple"])
    return result


def score(found: Measurement, strangers: Mapping[str, Strangers] = STRANGERS) -> float:
    """The log-likelihood ratio of one person against two."""
    if not found.dense:
        return _keypoint_score(found.keypoints)
    # One person's deviation is taken to lie anywhere from 0 to _WIDEST, under any of the hypotheses.
    ratios = [
        z * abs(z) / 2 + math.log(math.sqrt(2 * math.pi) / _WIDEST) for z in deviations(found, strangers).values()
    ]
    return max(ratios) + math.log(sum(math.exp(ratio - max(ratios)) for ratio in ratios) / len(ratios))


def threshold(scans: int) -> float:
    """The score that makes a match in a library of this many scans."""
    return MARGIN + math.log(max(scans, 2))


def deserves_more(glance: Measurement) -> bool:
    """Whether a glance at a pair leaves it possible that it shows one person."""
    points = glance.keypoints
    if _many_keypoints_agree(points) or points.exact >= SURE_MATCHES:
        return True
    if points.bendable >= SURE_MATCHES and _bent_deviation(points, STRANGERS["keypoints"]) > 2 * GLANCE_DEVIATION:
        return True  # a few blocks cannot follow a breathing liver
    return max(deviations(glance).values()) > GLANCE_DEVIATION if glance.dense else score(glance) > -POSE_COST / 2


def are_strangers(glance: Measurement) -> bool:
    """Whether keypoints alone settle a pair: many match, so both show one anatomy and contrast, but none closely."""
    points = glance.keypoints
    if points.bendable < SURE_MATCHES or deserves_more(glance):
        return False
    return _bent_deviation(points, STRANGERS["keypoints"]) < GLANCE_DEVIATION


def judge(found: Measurement, scans: int, strangers: Mapping[str, Strangers] = STRANGERS) -> Evidence:
    """The evidence on a pair from a library of this many scans."""
    points, look, odds = found.keypoints, found.dense, score(found, strangers)
    unmoved = points.error < SAME_IMAGE_ERROR
    if unmoved and points.exact >= max(4, 0.9 * points.more):
        verdict = words.SAME_IMAGE  # however small it is
    elif odds > threshold(scans) and not (points.shared and points.share < SURE_SHARE):
        verdict = words.SAME_IMAGE if unmoved and points.exact >= SURE_MATCHES / 2 else words.SAME_PERSON
    elif odds > ALIKE_SCORE or _many_keypoints_agree(points):
        verdict = words.ALIKE
    elif found.thorough and odds < 0 and refutes(found):
        verdict = words.DIFFERENT
    else:
        verdict = words.UNKNOWN
    return Evidence(
        verdict=verdict,
        matches=points.exact,
        loose_matches=points.loose,
        share=points.share,
        error=points.error * found.spacing,
        transform=points.transform,
        affine=points.affine,
        mirrored=found.mirrored,
        method=words.BY_SKETCH if look else words.BY_KEYPOINTS,
        score=odds,
        agreement=max(look.shares.values()) if look else 0.0,
        deformed=bool(look and look.is_deformed),
    )


def _many_keypoints_agree(points: KeypointLook) -> bool:
    return points.loose >= max(2 * SURE_MATCHES, ALIKE_SHARE * points.fewer)


def _keypoint_score(points: KeypointLook) -> float:
    counts = points.exact, points.near, points.far
    return sum(map(math.prod, zip(RING_WEIGHTS, counts, strict=True))) - POSE_COST * (1 + points.affine)


def _bent_deviation(points: KeypointLook, usual: Strangers) -> float:
    return _deviation(points.bent / points.bendable, points.bendable, usual.level, usual.spread)


def _deviation(share: float, trials: float, level: float, spread: float) -> float:
    return (steadied(share) - level) / math.sqrt(spread**2 + SAMPLING_VARIANCE / trials)
