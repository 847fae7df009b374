"""All that was measured of a pair of scans. A library keeps this, and the model judges it afresh at each audit."""

import json
from dataclasses import dataclass, replace

import numpy as np

from anatsim.images.matching.dense import DenseLook
from anatsim.images.matching.keypoints import KeypointLook

VERSION = 4
"""Raise it when a change to this package changes what is measured."""


@dataclass(frozen=True)
class Measurement:
    """Two scans, a and b, in their best pose.

    Attributes
    ----------
    keypoints : what their keypoints show.
    dense : what their sketches show; None if one has none, or they overlap too little.
    spacing : the millimetres in which the keypoints' distances are counted.
    mirrored, negated : the view of a in which the keypoints were matched.
    thorough : False if only a glance was taken.
    control : what the sketches show with one of them mirrored: the same anatomy and contrasts, but not the same folds.
        None if no such pose was found, or the keypoints left no doubt.
    """

    keypoints: KeypointLook
    dense: DenseLook | None
    spacing: float
    mirrored: bool
    negated: bool
    thorough: bool = True
    control: DenseLook | None = None

    def reversed(self) -> "Measurement":
        """The same, with the transforms of its pose from b to a."""
        keypoints = replace(self.keypoints, transform=_inverse(self.keypoints.transform))
        dense = self.dense and replace(self.dense, rigid=_inverse(self.dense.rigid), affine=_inverse(self.dense.affine))
        return replace(self, keypoints=keypoints, dense=dense)

    def to_json(self) -> str:
        return json.dumps(self, default=vars)

    @classmethod
    def from_json(cls, text: str) -> "Measurement":
        fields = json.loads(text)
        looks = {name: fields[name] and DenseLook(**fields[name]) for name in ("dense", "control")}
        return cls(**fields | looks | {"keypoints": KeypointLook(**fields["keypoints"])})


def _inverse(transform: list[list[float]]) -> list[list[float]]:
    return np.linalg.inv(transform).tolist()
