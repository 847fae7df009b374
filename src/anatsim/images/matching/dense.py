"""The dense second look: how exactly the blocks of two posed sketches agree. It measures, and decides nothing."""

import math
from dataclasses import dataclass

import numpy as np

from anatsim import geometry
from anatsim.images.matching.blocks import FLAT_SHARE, SIDE, STEP, Search
from anatsim.images.matching.evidence import Agreement
from anatsim.images.matching.fitting import RIGID, fit_poses, fit_smooth
from anatsim.images.matching.scan import Scan, layer_shift, paired_layers

BLOCKS = 1000
MIN_BLOCKS = 10

TOLERANCE = 0.4
"""In voxels of the sketch. A block that lies d from where it should agrees by exp(-d² / (2 TOLERANCE²))."""

HYPOTHESES = ("rigid", "affine", "smooth", "supple")
"""How one person's two scans may differ. The last two bend within `_WIDTHS` voxels."""

_WIDTHS = {"smooth": 11.0, "supple": 7.0}
_SPARE = 2.25  # so many times the wanted blocks are tried, as the other scan may not show them all
_COARSE_WIDTH = 5.0
_COARSE_BLOCKS = 500  # they are twice as wide, so fewer cover a scan
_SHARED_GRID_DEGREES = 1.0
_CLEAR_GAIN = 1.3
_COARSE_PITCH = 2.8  # millimetres


@dataclass(frozen=True)
class DenseLook:
    """What two sketches, a and b, show in one pose.

    Attributes
    ----------
    blocks : how many of the fine layer were compared; fewer where they overlapped more than usual.
    pitch : the size of their voxels, in millimetres, by the header that makes them larger.
    likeness : their mean correlation with the best place near their own, wherever exactly that is.
    shares : for each of HYPOTHESES, the share of the blocks whose best place is where the hypothesis puts them.
    coarse_rigid, coarse_smooth : such shares in the middle layer, which shows the anatomy that all people have.
    rigid, affine : 4 x 4, from a's LPS millimetres to b's. Both reflect if the pose did.
    blur, cut, litres : the larger of the two sketches'; the last is the volume that it shows.
    shared_grid : whether the pose leaves the grid unturned, as for scans that were registered to one template.
    """

    blocks: float
    pitch: float
    likeness: float
    shares: dict[str, float]
    coarse_rigid: float
    coarse_smooth: float
    rigid: list[list[float]]
    affine: list[list[float]]
    blur: float
    cut: float
    litres: float
    shared_grid: bool

    @property
    def is_coarse(self) -> bool:
        """Whether the voxels are too large to show much of what sets a person apart."""
        return self.pitch > _COARSE_PITCH

    @property
    def is_stretched(self) -> bool:
        """Whether an affine map fits clearly better than a rigid one."""
        return self.shares["affine"] > _CLEAR_GAIN * self.shares["rigid"] + 0.02

    @property
    def is_deformed(self) -> bool:
        """Whether bending fits clearly better than either."""
        return max(self.shares.values()) > _CLEAR_GAIN * max(self.shares["rigid"], self.shares["affine"]) + 0.02


def steadied(share: float) -> float:
    """A share on the scale on which its sampling error is the same everywhere."""
    return math.asin(math.sqrt(share))


def look(a: Scan, b: Scan, pose: np.ndarray, blocks: int = BLOCKS) -> tuple[DenseLook, Agreement] | None:
    """Compare two sketches from an affine pose, and say where they agree. None if they overlap too little."""
    assert a.sketch and b.sketch
    if not (layers := paired_layers(a, b, layer_shift(a, b, pose))):
        return None
    (source, target), middle = layers[:2]
    corners = source.corners(round(_SPARE * blocks))
    places = corners[target.covers(geometry.apply(pose, corners))][:blocks]
    if len(places) < MIN_BLOCKS:
        return None
    poses, posed = pose[None], geometry.apply(pose, places)[None]
    rigid = _without_stretch(pose, places)[None]
    # Fewer blocks lie further apart, so each must listen to neighbours further away.
    sparseness = max(1.0, np.cbrt(min((1 - FLAT_SHARE) * len(source.places), BLOCKS) / blocks))

    few = min(len(places), _COARSE_BLOCKS)
    coarse = Search(*middle, places[:few], poses, reach=4)
    bent = fit_smooth(coarse, posed[0], posed, _COARSE_WIDTH * sparseness)
    found = coarse.best(bent[:, :few], pull=0)[0]
    rigid = fit_poses(coarse, rigid, RIGID)
    coarse_rigid, coarse_smooth = (
        float(_agreeing(found, expected[:, :few], coarse.pitch).mean())
        for expected in (geometry.apply(rigid, places), bent)
    )

    fine = Search(source, target, places, poses, reach=4, expected=bent)
    found, peaks = fine.best(bent, pull=0)
    rigid, affine = fit_poses(fine, rigid, RIGID), fit_poses(fine, poses, stiffness=0.001)
    expected = {"rigid": geometry.apply(rigid, places), "affine": geometry.apply(affine, places)}
    expected |= {name: fit_smooth(fine, posed[0], bent, width * sparseness) for name, width in _WIDTHS.items()}
    agreeing = {name: _agreeing(found, expected[name], fine.pitch) for name in HYPOTHESES}

    turn = geometry.nearest_rotation((target.inverse @ affine[0] @ source.affine)[:3, :3], reflect=True)
    result = DenseLook(
        blocks=len(places) * (source.step / STEP) ** 3,
        pitch=max(source.pitch, target.pitch),
        likeness=float(peaks.mean()),
        shares={name: float(agreeing[name].mean()) for name in HYPOTHESES},
        coarse_rigid=coarse_rigid,
        coarse_smooth=coarse_smooth,
        rigid=rigid[0].tolist(),
        affine=affine[0].tolist(),
        blur=max(a.sketch.blur, b.sketch.blur),
        cut=max(a.sketch.cut, b.sketch.cut),
        litres=max(a.sketch.volume, b.sketch.volume) / 1e6,
        shared_grid=bool(np.abs(turn).max(axis=0).sum() > geometry.rotation_trace(_SHARED_GRID_DEGREES)),
    )
    agreed = max(agreeing.values(), key=np.sum) > 0.25
    radii = [np.full(agreed.sum(), SIDE * layer.pitch / 4) for layer in (source, target)]
    return result, Agreement(places[agreed], found[0, agreed], *radii)


def _agreeing(found: np.ndarray, expected: np.ndarray, pitch: float) -> np.ndarray:
    return np.exp(-((found - expected)[0] ** 2).sum(axis=1) / (2 * (TOLERANCE * pitch) ** 2))


def _without_stretch(pose: np.ndarray, places: np.ndarray) -> np.ndarray:
    middle = places.mean(axis=0)
    turn = geometry.nearest_rotation(pose[:3, :3], reflect=True)
    return geometry.transform_of(turn, middle, geometry.apply(pose, middle))
