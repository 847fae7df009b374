"""How exactly two scans' matched keypoints coincide. It measures, and decides nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from anatsim import geometry
from anatsim.images.features import Features
from anatsim.images.matching import align
from anatsim.images.matching.align import Matches
from anatsim.images.matching.blocks import Layer
from anatsim.images.matching.fitting import Smoother

RINGS = (1.5, 5.0, 12.0)
"""In spacings, the distances from a match's place up to which it is exact, near and far."""

SURE_MATCHES = 22
"""This many exact matches fix a pose better than a sketch does."""

_TOLERANCES = (12.0, 8.0, 5.0, 3.0, 2.0, 2.0)  # in spacings, from one fit to the next
_STRETCH_GAIN = 1.3  # an affine map is taken if it makes this many times as many matches exact
_LIKE_SIZE = 1.3  # two people differ by less, along any line
_BEND_WIDTH, _MAX_BEND = 20.0, 25.0  # in spacings
_SHARED_FRAME_DEGREES = 1.0
_MAX_CLUSTERING = 2.5


@dataclass(frozen=True)
class KeypointLook:
    """What the keypoints of two scans, a and b, show in one pose. All counts are of distinct keypoints.

    Attributes
    ----------
    exact, near, far : the matches in each of the RINGS.
    loose : the matches that roughly agree on some pose.
    fewer, more : the keypoints of the scan that has fewer, and of the other.
    error : the exact matches' median distance, in spacings.
    transform : 4 x 4, from a's LPS millimetres to b's. Rigid, unless `affine`.
    bent, bendable : of so many loose matches within the body, those that lie exactly where their neighbours put them.
    shared : whether a template or an object, not one person, could account for the exact matches. It is asked only
        of scans without sketches, since a sketch leaves objects out.
    """

    exact: int
    near: int
    far: int
    loose: int
    fewer: int
    more: int
    error: float
    transform: list[list[float]]
    affine: bool
    bent: int
    bendable: int
    shared: bool = False

    @property
    def share(self) -> float:
        return self.exact / self.fewer


def look_from(
    a: Features, b: Features, matches: Matches, inside: Layer, pose: np.ndarray, affine: bool, spacing: float
) -> KeypointLook:
    """The keypoints in the pose that the sketches found, which they refine if they are many. `inside` is b's body."""
    refined = _refine(pose, matches, _TOLERANCES[-2:], spacing, affine)
    if len(exact_matches(matches, refined, spacing)) >= max(SURE_MATCHES, len(exact_matches(matches, pose, spacing))):
        pose = refined
    loose = align.consensus(matches, spacing).distinct()
    bendable = loose[inside.covers(loose.b.positions) & (loose.errors(pose) < _MAX_BEND * spacing)]
    return _count(a, b, matches, loose, bendable, pose, affine, spacing)


def glance(a: Features, b: Features, matches: Matches, spacing: float) -> KeypointLook:
    """The keypoints in the rough pose on which most agree. That is enough to tell how many follow one bending.

    None counts as bendable if one scan was resized, since that makes its keypoints less exact.
    """
    loose = align.consensus(matches, spacing).distinct()
    places = loose.a.positions, loose.b.positions
    is_like_size = len(loose) >= SURE_MATCHES and geometry.stretch(geometry.fit_affine(*places)) < _LIKE_SIZE
    bendable = loose[np.full(len(loose), is_like_size)]
    return _count(a, b, matches, loose, bendable, geometry.fit_rigid(*places), False, spacing)


def look_alone(a: Features, b: Features, matches: Matches, spacing: float) -> KeypointLook:
    """The keypoints in their own best pose, for scans that have no sketch."""
    loose = align.consensus(matches, spacing)
    rigid, stretched = (
        _refine(fit(loose.a.positions, loose.b.positions), matches, _TOLERANCES, spacing, fit is align.fit_plausible)
        for fit in (geometry.fit_rigid, align.fit_plausible)
    )
    counts = [len(exact_matches(matches, transform, spacing)) for transform in (rigid, stretched)]
    affine = counts[1] >= _STRETCH_GAIN * max(counts[0], SURE_MATCHES)
    transform = stretched if affine else rigid
    loose = loose.distinct()
    result = _count(a, b, matches, loose, loose, transform, affine, spacing)
    if result.exact <= result.near / 3 or result.exact < SURE_MATCHES / 2:
        return result
    exact = exact_matches(matches, transform, spacing)
    # A table, a coil or a cut can match while the body between them does not. Then look at the body alone.
    smaller, matched = (a, exact.a) if len(a) <= len(b) else (b, exact.b)
    in_core = _core(smaller, spacing)
    expected = result.share * in_core(smaller[align.first_rows(smaller.positions)]).sum()
    if expected >= 6 and in_core(matched).sum() < expected / 3:
        a, b = (rows[_core(rows, spacing)(rows)] for rows in (a, b))
        return look_alone(a, b, align.match(a, b), spacing)
    return replace(result, shared=_is_unmoved(exact, spacing) or _is_packed(a, b, exact, transform, spacing))


def exact_matches(matches: Matches, transform: np.ndarray, spacing: float) -> Matches:
    return matches[matches.errors(transform) < RINGS[0] * spacing].distinct()


def _refine(
    transform: np.ndarray, matches: Matches, tolerances: tuple[float, ...], spacing: float, affine: bool
) -> np.ndarray:
    fit = align.fit_plausible if affine else geometry.fit_rigid
    for tolerance in tolerances:
        near = matches.errors(transform) < tolerance * spacing
        if near.sum() < 4:
            break
        transform = fit(geometry.apply(transform, matches.a.positions[near]), matches.b.positions[near]) @ transform
    return transform


def _count(
    a: Features,
    b: Features,
    matches: Matches,
    loose: Matches,
    bendable: Matches,
    transform: np.ndarray,
    affine: bool,
    spacing: float,
) -> KeypointLook:
    errors = matches.errors(transform) / spacing
    rings = [matches[errors < ring].distinct() for ring in RINGS]
    exact, near, far = np.diff([0, *map(len, rings)]).tolist()
    places = (align.largest(rows, align.MAX_ROWS).positions for rows in (a, b))
    fewer, more = sorted(max(1, len(align.first_rows(own))) for own in places)
    error = float(np.median(rings[0].errors(transform))) / spacing if exact else 0.0
    bent = _bent(bendable, spacing)
    return KeypointLook(
        exact, near, far, len(loose), fewer, more, error, transform.tolist(), affine, bent, len(bendable)
    )


def _bent(loose: Matches, spacing: float) -> int:
    if len(loose) < SURE_MATCHES:
        return 0
    posed = geometry.apply(geometry.fit_affine(loose.a.positions, loose.b.positions), loose.a.positions)
    shifts, smoother = loose.b.positions - posed, Smoother(posed, _BEND_WIDTH * spacing, len(posed))
    misses = np.zeros(len(loose))
    for tolerance in _TOLERANCES[:4]:
        predicted = smoother.from_others(shifts, 1 / (1 + (misses / tolerance) ** 2) ** 2)
        misses = np.linalg.norm(shifts - predicted, axis=1) / spacing
    return int(np.sum(misses < RINGS[0]))


def _is_unmoved(exact: Matches, spacing: float) -> bool:
    """Whether the scans were aligned already, as they are after registration to one template."""
    turn = np.trace(geometry.fit_rigid(exact.a.positions, exact.b.positions)[:3, :3])
    return bool(
        turn > geometry.rotation_trace(_SHARED_FRAME_DEGREES) or np.median(exact.errors(np.eye(4))) < 2 * spacing
    )


def _is_packed(a: Features, b: Features, exact: Matches, transform: np.ndarray, spacing: float) -> bool:
    """One person's matches are spread over all that both scans show. An object's are packed together."""
    from scipy.spatial import KDTree

    of_a, of_b = (rows.positions[align.first_rows(rows.positions)] for rows in (a, b))
    in_both = of_b[KDTree(geometry.apply(transform, of_a)).query(of_b)[0] < 8 * spacing]
    matched = KDTree(exact.b.positions).query(in_both)[0] == 0
    neighbours = KDTree(in_both).query(in_both[matched], 9)[1][:, 1:]
    return bool(matched[neighbours].mean() > _MAX_CLUSTERING * matched.mean())


def _core(features: Features, spacing: float) -> Callable[[Features], np.ndarray]:
    """A test of which rows lie deep in the thickest part of a scan's cloud of keypoints, unlike any slab or shell."""
    from scipy import ndimage

    step = max(5 * spacing, float(np.ptp(features.positions, axis=0).max()) / 100)
    corner = features.positions.min(axis=0) - 3 * step

    def cells(rows: Features) -> tuple[np.ndarray, ...]:
        return tuple(np.rint((rows.positions - corner) / step).astype(int).T)

    empty = np.ones([axis.max() + 4 for axis in cells(features)], bool)
    empty[cells(features)] = False
    solid = ndimage.binary_fill_holes(ndimage.distance_transform_edt(empty) <= 2.3)
    depth = ndimage.gaussian_filter(solid.astype(np.float32), 4, mode="constant")
    deep = depth >= 0.8 * depth.max()
    return lambda rows: deep[cells(rows)]
