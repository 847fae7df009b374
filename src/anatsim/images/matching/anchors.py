"""Laying each scan of a library on the template of its anatomy, and keeping its edges there as an *edge map*.

A template draws a scan into place only from nearby. So a scan is first posed on an *anchor*, a scan of the library
whose own place on a template is known. A scan that fits no template so far is a *stray*. While there are strays, more
anchors are tried: first a template's least typical members, which are of other contrasts; then a stray, which may be of
other anatomy, and founds a template of its own.
"""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import numpy as np

from anatsim import geometry
from anatsim.images.library import Cache, Image
from anatsim.images.matching import measurement
from anatsim.images.matching.edges import MAX_CELLS, EdgeTemplate
from anatsim.images.matching.measure import find_pose
from anatsim.images.matching.scan import Packed, unpacked
from anatsim.images.matching.verifier import Verifier

FITS = 0.33
"""The correlation with a template above which a scan lies right. Wrong poses and other anatomy reach about 0.25."""

FITS_WELL = 0.45
"""A scan that fits less well also tries the later anchors, since a head in MR fits a template of CT heads too."""

MAX_ANCHORS, MEAN_TRIES = 24, 5
"""No anchor is added past so many; and no template if the scans would then have tried more on average."""

LENGTH = 4096
"""Of an edge map, whose cells are summed at random into so many numbers."""

_LIES_RIGHT = (FITS + FITS_WELL) / 2  # surely enough to be an anchor
_WELL_POSED = 0.025  # the fit of blocks above which a stranger's pose is rarely wrong
_FOUNDERS, _ROUNDS = 24, 2  # the scans that are averaged into a template, and how often they are laid on it anew
_ANCHORS_OF_ONE, _TRIES_FOR_A_MEMBER = 5, 3  # limits on a template's anchors, and on the tries at its later ones
_GAINING_SHARE = 0.25  # of the witnesses: if so many fit well by way of a new anchor, all the rest try it too
_MAX_VOLUME_RATIO, _MAX_STRETCH = 12, 1.7  # between two scans of like anatomy
_SECONDS = 0.02


@dataclass(frozen=True)
class EdgeMap:
    """A scan on a template: its `pose` there, its correlation with it, and its `edges`. The fit is 0 without a pose."""

    pose: np.ndarray
    fit: float
    edges: np.ndarray

    def to_bytes(self) -> bytes:
        return np.append(self.pose, self.fit).astype("<f4").tobytes() + self.edges.tobytes()

    @classmethod
    def from_bytes(cls, content: bytes) -> "EdgeMap":
        numbers = np.frombuffer(content, "<f4", 17).astype(float)
        return cls(numbers[:16].reshape(4, 4), numbers[16], np.frombuffer(content, np.int8, offset=4 * 17))


@dataclass(frozen=True)
class _Anchor:
    """A scan's digest, and its `pose` on a template. That is named by the digest of its first anchor, the `founder`.

    Its `cost` is how many scans tried it when it was chosen. Those added since do not count, or a library's first few
    scans could use up the tries of all later ones.
    """

    digest: str
    pose: np.ndarray
    founder: str
    template: EdgeTemplate
    cost: int

    def to_bytes(self) -> bytes:
        stream = io.BytesIO()
        edges = self.template.edges.astype("<f2")
        np.savez(stream, [self.digest, self.founder], self.pose, self.template.grid, edges, self.cost)
        return stream.getvalue()


@lru_cache(4)  # many tasks come with one anchor, and its template keeps what it has worked out
def _anchor_in(content: bytes) -> _Anchor:
    (digest, founder), pose, grid, edges, cost = np.load(io.BytesIO(content)).values()
    return _Anchor(str(digest), pose, str(founder), EdgeTemplate(grid, edges.astype(np.float32)), int(cost))


_ANCHORS = Cache[bytes]("anchors", measurement.VERSION)
_EDGE_MAPS = Cache[bytes]("edge maps", measurement.VERSION)


def edge_maps(verifier: Verifier, images: Sequence[Image]) -> list[dict[Image, EdgeMap]]:
    """For each template, the images that fit it, and the strays that fit none. Founders are taken in this order."""
    placing = _Placing(verifier, images)
    stored = verifier.library.recall(_ANCHORS)
    for number in sorted(stored, key=int):
        placing.try_anchor(stored[number], {})
    while found := placing.next_anchor():
        number, (anchor, poses) = str(len(stored)), found
        stored[number] = anchor.to_bytes()
        verifier.keep(_ANCHORS, {number: stored[number]})
        placing.try_anchor(stored[number], poses)
    return [
        {image: found for image, found in maps.items() if found.fit >= FITS or placing.best[image] < FITS}
        for maps in placing.maps.values()
    ]


class _Placing:
    """The images' best `maps` so far on each template, by its founder; and each image's `best` fit."""

    def __init__(self, verifier: Verifier, images: Sequence[Image]) -> None:
        self.maps: dict[str, dict[Image, EdgeMap]] = defaultdict(dict)
        self.best = dict.fromkeys(images, 0.0)
        self._verifier, self._trying = verifier, list(images)
        self._unused = {image.digest: image for image in images if not verifier.is_guest(image)}
        self._templates: dict[str, EdgeTemplate] = {}
        self._tries: dict[str, list[int]] = defaultdict(list)  # the costs of each template's anchors

    def try_anchor(self, content: bytes, poses: Mapping[Image, np.ndarray | None]) -> None:
        """Lay all that do not yet fit well on a stored anchor's template. Some `poses` on it may be known."""
        anchor = _anchor_in(content)
        if not (scan := self._unused.pop(anchor.digest, None)):
            return
        self._templates[anchor.founder] = anchor.template
        self._tries[anchor.founder].append(anchor.cost)
        maps, (first, witnesses) = self.maps[anchor.founder], self._first_to_try()
        drawn = _drawn(self._verifier, content, scan, first + witnesses, poses)
        if sum(drawn[image].fit >= FITS_WELL for image in witnesses) >= _GAINING_SHARE * len(witnesses):
            drawn |= _drawn(self._verifier, content, scan, [image for image in self._trying if image not in drawn], {})
        for image, found in drawn.items():
            if found.fit > (maps[image].fit if image in maps else 0):
                maps[image], self.best[image] = found, max(self.best[image], found.fit)
        self._trying = [image for image in self._trying if self.best[image] < FITS_WELL]

    def next_anchor(self) -> tuple[_Anchor, dict[Image, np.ndarray | None]] | None:
        """Another anchor, with any poses on it that were found meanwhile; None if no more is worth its cost."""
        strays = [image for image in self._trying if self.best[image] < FITS and image.digest in self._unused]
        if not strays or sum(map(len, self._tries.values())) >= MAX_ANCHORS:
            return None
        cost = len(trying := self._first_to_try()[0])
        for founder, tries in self._tries.items():
            maps = self.maps[founder]
            members = [image for image in maps if maps[image].fit >= _LIES_RIGHT and image.digest in self._unused]
            is_affordable = sum(tries[1:]) + cost <= _TRIES_FOR_A_MEMBER * len(members)
            if is_affordable and len(tries) < _ANCHORS_OF_ONE:
                member = min(members, key=lambda image: maps[image].fit)
                return _Anchor(member.digest, maps[member].pose, founder, self._templates[founder], cost), {}
        if sum(tries[0] for tries in self._tries.values()) + cost > MEAN_TRIES * len(self.best):
            return None
        return _founded(self._verifier, strays[0], trying)

    def _first_to_try(self) -> tuple[list[Image], list[Image]]:
        """The strays, the guests, and a few of those that fit only fairly. Then as many more of those as witnesses.

        These have no part in a new template, and so show whether all the rest would gain by trying it.
        """
        fair = [image for image in self._trying if self.best[image] >= FITS and not self._verifier.is_guest(image)]
        later = sorted(fair, key=lambda image: image.digest)[_FOUNDERS:]
        left_out = set(later)
        return [image for image in self._trying if image not in left_out], later[:_FOUNDERS]


def _founded(verifier: Verifier, image: Image, others: list[Image]) -> tuple[_Anchor, dict[Image, np.ndarray | None]]:
    """An image as the anchor of a new template, which is averaged from some of the `others`; and their poses on it."""
    packed = verifier.packed(image)

    def task(other: Image) -> partial[tuple[np.ndarray | None, float]]:
        return partial(_pose_on, verifier.packed(other), packed)

    found = dict(verifier.run(others, task, "Posing scans to compare contrasts", _SECONDS))
    poses = {other: found[other][0] for other in others}
    alike = _spread([other for other in others if other != image and found[other][1] >= _WELL_POSED], _FOUNDERS)
    template, pose = _averaged([(packed, np.eye(4)), *((verifier.packed(other), found[other][0]) for other in alike)])
    return _Anchor(image.digest, pose, image.digest, template, len(others)), poses


def _averaged(founders: list[tuple[Packed, np.ndarray]]) -> tuple[EdgeTemplate, np.ndarray]:
    """The template of some scans that are posed on the first, and the pose of that one on it."""
    posed = [(unpacked(packed), pose) for packed, pose in founders]
    template = EdgeTemplate.of(posed[0][0]).mean_of(posed)
    for _ in range(_ROUNDS):
        posed = [(scan, template.refine(scan, pose)) for scan, pose in posed]
        drawn = [template.draw(scan, pose) for scan, pose in posed]
        total = np.sum(drawn, axis=0)
        fits = [EdgeTemplate(template.grid, total - own).fit(own) for own in drawn]
        kept = [n for n, fit in enumerate(fits) if n == 0 or fit >= FITS]
        posed, template = (
            [posed[n] for n in kept],
            EdgeTemplate(template.grid, np.mean([drawn[n] for n in kept], axis=0)),
        )
    return template, posed[0][1]


def _drawn(
    verifier: Verifier, content: bytes, scan: Image, images: list[Image], poses: Mapping[Image, np.ndarray | None]
) -> dict[Image, EdgeMap]:
    """The images' edge maps by way of a stored anchor, which is this `scan`. Some `poses` on it may be known."""
    keys = {image: f"{scan.digest[:24]} {image.digest[:24]}" for image in images}
    known, fresh = verifier.library.recall(_EDGE_MAPS, keys.values()), {}

    def task(image: Image) -> partial[bytes]:
        if image in poses:
            return partial(_edge_map, verifier.packed(image), content, poses[image])
        return partial(_by_way_of, verifier.packed(image), content, verifier.packed(scan))

    missing = [image for image, key in keys.items() if key not in known]
    try:
        for image, edge_map in verifier.run(missing, task, "Drawing edges to compare contrasts", _SECONDS):
            fresh[keys[image]] = edge_map
    finally:
        verifier.keep(_EDGE_MAPS, fresh)
    known |= fresh
    return {image: EdgeMap.from_bytes(known[key]) for image, key in keys.items()}


def _pose_on(packed: Packed, anchor: Packed) -> tuple[np.ndarray | None, float]:
    scans = unpacked(packed), unpacked(anchor)
    smaller, larger = sorted(scan.volume for scan in scans)
    if larger > _MAX_VOLUME_RATIO * smaller:
        return None, 0.0
    pose, fit = find_pose(*scans, 2 * _WELL_POSED)
    return (pose, fit) if pose is not None and geometry.stretch(pose) < _MAX_STRETCH else (None, 0.0)


def _by_way_of(packed: Packed, content: bytes, scan: Packed) -> bytes:
    return _edge_map(packed, content, _pose_on(packed, scan)[0])


def _edge_map(packed: Packed, content: bytes, pose: np.ndarray | None) -> bytes:
    """Lay a scan on the template of a stored anchor, from a rough pose on that anchor."""
    if pose is None:
        return EdgeMap(np.zeros((4, 4)), 0.0, np.zeros(0, np.int8)).to_bytes()
    scan, anchor = unpacked(packed), _anchor_in(content)
    pose = anchor.template.refine(scan, anchor.pose @ pose)
    drawn = anchor.template.draw(scan, pose)
    slots, flips = _hashing()
    edges = np.bincount(slots[: drawn.size], flips[: drawn.size] * drawn.ravel(), LENGTH)
    return EdgeMap(pose, anchor.template.fit(drawn), np.rint(40 * edges).clip(-127, 127).astype(np.int8)).to_bytes()


def _spread(images: list[Image], count: int) -> list[Image]:
    """At most `count` images, evenly from the first to the last."""
    return [images[n] for n in np.linspace(0, len(images) - 1, min(count, len(images))).astype(int)]


@cache
def _hashing() -> tuple[np.ndarray, np.ndarray]:
    """For each cell of an edge map, the number to which it is added, and with which sign. This keeps products."""
    random, cells = np.random.RandomState(0), 2 * 5 * MAX_CELLS  # this generator's stream never changes
    return random.randint(LENGTH, size=cells), random.choice([-1.0, 1.0], cells)
