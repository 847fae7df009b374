"""Choosing the pairs of a library that are worth verifying."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import combinations
from typing import Literal

from anatsim.images.audit.joining import members, numbering
from anatsim.images.features import MIRROR, permute_bins
from anatsim.images.graph import Graph
from anatsim.images.library import Cache, Image, Library
from anatsim.images.matching import ALIKE, FULL_GROUP, MATCHES, ImagePair, Lead, Verifier, content_of, find_lookalikes
from anatsim.images.search import Index, index_of, vote_from_outside, vote_outside
from anatsim.progress import Progress, silent

ALL_PAIRS = 16
"""Among up to this many different scans, every pair is measured."""

NEIGHBOURS = 4
MIRROR_CANDIDATES = 1

_MIRROR_ROWS = 150
_MIRROR_LEAD = 3.5  # standard deviations. The luckiest of 500 strangers seldom has more, and a rescan has 5 to 60
_GROUP_ROWS = 2000
_HEADERS = 3
_SEARCHED = Cache[str]("searched", 2)


def find_matches(library: Library, graph: Graph, verifier: Verifier, progress: Progress = silent) -> None:
    """Verify every pair that may show one person.

    The graph alone is not enough. It cannot see another contrast, or a mirrored or resized scan. And two near copies
    take all of each other's votes, hiding a third scan. So each group of matching scans searches again, outside itself,
    until no group grows.
    """
    graph.read_from(library)
    images = _searching(_typical_first(graph))
    first_with = {image.digest: image for image in reversed(graph.images)}
    distinct, same_digest = list(first_with.values()), [(first_with[image.digest], image) for image in graph.images]
    verifier.verify((a, b) for a, b in same_digest if a != b)
    if len(images) <= ALL_PAIRS:
        verifier.follow(dict.fromkeys(combinations(images, 2), "none"))
        return
    place = {image: n for n, image in enumerate(graph.images)}
    near = [(a, graph.images[b]) for a in images for b in graph.neighbours(place[a], NEIGHBOURS)[0]]
    verifier.follow(dict.fromkeys(near, "plain"))
    searched = library.remembered(_SEARCHED)
    by_id = {image.id: image for image in graph.images}

    def groups_by(verdicts: Iterable[str]) -> list[list[Image]]:
        links = [(a.id, b.id) for a, b in same_digest + verifier.pairs_with(verdicts, distinct)]
        return [[by_id[i] for i in ids] for ids in members(numbering(by_id, links)).values()]

    while True:
        # One weak link between two groups is a reason to try all the others.
        circles = [_searching(circle) for circle in groups_by([*MATCHES, ALIKE])]
        verifier.verify(pair for circle in circles if len(circle) <= FULL_GROUP for pair in combinations(circle, 2))
        fresh = {key: group for group in groups_by(MATCHES) if (key := _group_key(group)) not in searched}
        if not fresh:
            return
        groups = list(fresh.values())
        verifier.follow(_beyond(graph.index, [group for group in groups if len(group) > 1], "plain", progress))
        verifier.follow(_beyond(graph.index, groups, "mirrored", progress))
        for leads in find_lookalikes(verifier, images, groups):
            verifier.follow(leads)
        library.remember(_SEARCHED, dict.fromkeys(fresh, ""))
        searched.update(fresh)


def find_matches_of(
    guest: Image, index: Index, nearest: list[Image], verifier: Verifier, progress: Progress = silent
) -> list[Image]:
    """Verify a guest of the index against its `nearest` images, and any other that may match. Returns them all."""
    others = [image for image in index.images if image != guest]
    if len(_searching(others)) < ALL_PAIRS:
        verifier.verify((guest, image) for image in others)
        return others
    tried = dict.fromkeys(image for image in others if content_of(image) == content_of(guest))

    def follow(leads: Mapping[ImagePair, Lead]) -> None:
        own = {(guest, image): lead for (_, image), lead in leads.items()}
        verifier.follow(own)
        tried.update(dict.fromkeys(image for _, image in own))

    def matched() -> list[Image]:
        return [image for image in tried if verifier.evidence(guest, image).is_match]

    follow({(guest, image): "plain" for image in nearest})
    follow(_beyond(index, [[guest]], "mirrored", progress))
    searched = None
    while (group := [guest, *matched()]) != searched and len(group) <= len(nearest) + 1:
        searched = group
        if len(group) > 1:
            follow(_beyond(index, [group], "plain", progress))
        if guest.voxels:
            for leads in find_lookalikes(verifier, _searching([guest, *others]), [group]):
                follow({pair: lead for pair, lead in leads.items() if pair[0] == guest})
    # A stranger who was tried only mirrored is no neighbour.
    return [image for image in tried if (found := verifier.evidence(guest, image)).is_match or not found.mirrored]


def candidates_in(
    archive: Library, delivery: Library, progress: Progress = silent, scheduler: str | None = None
) -> list[Image]:
    """The archive's images that may match a scan of the delivery. Nothing is verified, and nothing is stored."""
    index, scans = index_of(archive, progress, scheduler), delivery.images()
    verifier = Verifier(archive, scheduler, progress)
    if len(_searching(index.images)) < ALL_PAIRS:
        return index.images
    contents = {content_of(scan) for scan in scans} | {scan.digest for scan in scans}
    found = {image for image in index.images if image.digest in contents or image.voxels in contents}
    for scan in scans:
        verifier.admit(delivery.entry(scan))
    views = (view for rows in map(delivery.descriptors, scans) for view in (rows, permute_bins(rows, MIRROR)))
    found.update(index.images[place] for place in vote_from_outside(index, views, NEIGHBOURS, progress))
    for leads in find_lookalikes(verifier, _searching([*scans, *index.images]), [scans]):
        found.update(image for _, image in leads)
    return sorted(found, key=lambda image: image.id)


def _beyond(
    index: Index, groups: list[list[Image]], view: Literal["plain", "mirrored"], progress: Progress
) -> dict[ImagePair, Lead]:
    """Pair each group with the outside images that most of a sample of its rows, in this view, are nearest to."""
    place = {image: n for n, image in enumerate(index.images)}
    places = [[place[image] for image in group] for group in groups if any(image.features for image in group)]
    if view == "mirrored":
        mirror = partial(permute_bins, elements=MIRROR)
        found = vote_outside(index, places, _MIRROR_ROWS, MIRROR_CANDIDATES, mirror, progress, _MIRROR_LEAD)
    else:
        found = vote_outside(index, places, _GROUP_ROWS, NEIGHBOURS, progress=progress)
    return {(index.images[a], index.images[b]): view for a, b in found}


def _typical_first(graph: Graph) -> list[Image]:
    """The images, first the central ones of the commonest kinds. Images of a kind are each other's neighbours.

    The kinds take turns in proportion to their sizes. Counting neighbours alone would favour noisy scans.
    """
    places = range(len(graph.images))
    chosen = {(a, int(b)) for a in places for b in graph.neighbours(a, NEIGHBOURS)[0]}
    votes = Counter(b for _, b in chosen)
    weight: dict[int, float] = {}
    for kind in members(numbering(places, [(a, b) for a, b in chosen if (b, a) in chosen])).values():
        kind.sort(key=lambda place: (-votes[place], graph.images[place].digest))
        weight |= {place: len(kind) / turn for turn, place in enumerate(kind, 1)}
    return [graph.images[place] for place in sorted(places, key=lambda n: (-weight[n], graph.images[n].digest))]


def _searching(images: list[Image]) -> list[Image]:
    """The images that search on behalf of their exact copies: one under each header, as some headers may be wrong."""
    chosen: dict[str, Image] = {}
    headers: Counter[str] = Counter()
    for image in images:
        if image.digest not in chosen and headers[content_of(image)] < _HEADERS:
            chosen[image.digest] = image
            headers[content_of(image)] += 1
    return list(chosen.values())


def _group_key(group: list[Image]) -> str:
    return hashlib.sha256(" ".join(sorted({image.digest for image in group})).encode()).hexdigest()
