"""What it takes to call two scans that do not match different people. A failure to match is not enough."""

import numpy as np

from anatsim import geometry
from anatsim.images.matching.dense import DenseLook, steadied
from anatsim.images.matching.measurement import Measurement

SAME_ANATOMY, SAME_PLACES = 0.045, 0.02
"""The share of the middle layer's blocks that agree in a right pose: once bent, and rigidly."""

LUCKY_BLOCKS = 12
"""A bending can make about so many more agree in any pose, which matters in a small piece."""

STRETCH, STRETCH_FOR_SHARE = 1.1, 3.0
"""A right pose stretches by less than this, and so much more for the share of those blocks that agree rigidly. Two
heads can differ by a third in size, but then agree well. One part of a head fits another only when it is forced."""

EITHER_HAND = 0.6
"""Whole heads fit about as well mirrored. Two scans that fit by less than this share of that show opposite sides."""

MIN_BLOCKS = 30

MAX_CUT, MAX_LITRES = 0.35, 6.0
"""A head is small, and lies whole in its scan. A trunk, or a slab of one, has organs that can move past recognition."""

FEW_BLOCKS, MAX_CUT_OF_FEW = 200, 0.05
"""Less than an adult's brain must not be cut at all: a piece of one lobe passes for a stranger's piece of another."""

MAX_BLUR = 0.4
"""Heads in 5 mm slices are sharper than this. Thick projections and PET lack the detail that tells."""

OTHER_SHAPE = 0.85
"""One head fits itself rigidly in any contrast. Two fit by at most this share of how they do when bent."""

MIRROR_SLACK, MIRROR_SLOPE = 0.05, 0.3
"""Strangers' detail agrees no better than with one of them mirrored, but for this: a slack, and a part of what their
common anatomy gains, if that is not symmetric."""

MIN_KEYPOINTS, MAX_BENT = 50, 0.15
"""Without sketches: so many loose matches show one anatomy and contrast, and so few of them follow one bending."""


def refutes(found: Measurement) -> bool:
    """Whether two scans show the same anatomy, in one pose and in enough detail, and it disagrees."""
    look, control = found.dense, found.control
    if not look:
        return found.keypoints.bendable >= MIN_KEYPOINTS and found.keypoints.bent < MAX_BENT * found.keypoints.bendable
    fine_gain = steadied(look.shares["supple"]) - steadied(control.shares["supple"] if control else 0)
    coarse_gain = steadied(look.coarse_smooth) - steadied(control.coarse_smooth if control else 0)
    is_head_like = look.cut < (MAX_CUT_OF_FEW if look.blocks < FEW_BLOCKS else MAX_CUT) and look.litres < MAX_LITRES
    is_detailed = look.blocks >= MIN_BLOCKS and look.blur < MAX_BLUR and not look.is_coarse
    return (
        is_head_like
        and is_detailed
        and _is_one_anatomy(look, control)
        and look.coarse_rigid < OTHER_SHAPE * look.coarse_smooth
        and fine_gain < MIRROR_SLACK + MIRROR_SLOPE * max(coarse_gain, 0)
    )


def _is_one_anatomy(look: DenseLook, control: DenseLook | None) -> bool:
    """Any two parts of a body can be bent until some blocks agree, so that alone does not show a right pose."""
    return (
        look.coarse_smooth > SAME_ANATOMY + LUCKY_BLOCKS / look.blocks
        and look.coarse_smooth > EITHER_HAND * (control.coarse_smooth if control else 0)
        and look.coarse_rigid > SAME_PLACES
        and geometry.stretch(np.array(look.affine)) < STRETCH + STRETCH_FOR_SHARE * look.coarse_rigid
    )
