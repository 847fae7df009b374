"""What anatomy and the user's marks say of pairs of scans. Images go by id."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, islice, product

from anatsim.images.audit.candidates import find_matches
from anatsim.images.audit.joining import Link, Numbering, members, numbering, values_of
from anatsim.images.audit.labels import Labels, Relations
from anatsim.images.audit.marks import CONFIRMED, DISMISSED, Mark, MarkIndex
from anatsim.images.graph import Graph
from anatsim.images.library import Image, Library
from anatsim.images.matching import ALIKE, DIFFERENT, MATCHES, SAME_IMAGE, Evidence, Verifier, content_of
from anatsim.progress import Progress

MAX_CHECKS = 300
"""Pairs verified for one claimed identity or visit, so that an ID shared by an archive does not cost its square."""

MAX_LISTED = 200
"""The most pairs listed within a set of identical files, or between two sets. Beyond it, one file stands for all."""

_LIKE_DETAIL = 0.9
"""Copies show as much as the fullest if they have this share of its features. Turning a scan changes a few."""

_JOINING_MARKS = ("pair", "copies", "repeat", "undecided")


@dataclass(frozen=True)
class MatchedPair:
    """Two images that show one person. `finding` is the name under which it is marked; `review` is that mark."""

    a: int
    b: int
    evidence: Evidence
    finding: str
    review: str


@dataclass(frozen=True)
class Links:
    """The verified pairs, by what they show.

    Attributes
    ----------
    pairs
        The matches, dismissed ones included.
    relatives
        Matches between declared relatives, which are not among `pairs`.
    alike, different
        The pairs that have those verdicts. Two people of whom some scans are alike are not taken to differ.
    confirmed
        The marks by which the user has joined scans that do not match.
    copies
        Joins the scans that are the same image.
    matched
        Joins the scans that match.
    proven
        Also joins those that the user confirmed.
    reduced
        The copies that show less than another of the same image, as a crop does.
    """

    pairs: list[MatchedPair]
    relatives: list[Link]
    alike: list[Link]
    different: list[Link]
    confirmed: list[Mark]
    copies: Numbering
    matched: Numbering
    proven: Numbering
    reduced: set[int]


def find_links(
    library: Library,
    graph: Graph,
    images: Sequence[Image],
    labels: Labels,
    relations: Relations,
    marks: Sequence[Mark],
    verifier: Verifier,
    progress: Progress,
) -> Links:
    """Verify the pairs within each claimed identity and visit, and those that the graph proposes.

    `images` are those of the graph that count.
    """
    files = _Files(images, verifier)
    claims = [*members(labels.subjects).values(), *members(labels.visits).values()]
    files.verify([link for ids in claims for link in files.checks(ids)])
    find_matches(library, graph, verifier, progress)
    files.verify(_cross_checks(files, labels))

    found = files.matches()
    # A mark on two files holds for their exact copies. But one on two exact copies says nothing of a third.
    by_id = MarkIndex(marks, ("pair", "copies"), {i: i for i in files.by_id})
    by_file = MarkIndex(marks, ("pair", "copies"), {image.id: image.digest for image in graph.images})
    pairs = [
        _marked((a, b), evidence, by_id if files.by_id[a].digest == files.by_id[b].digest else by_file)
        for (a, b), evidence in found.items()
        if evidence.verdict == SAME_IMAGE
    ]
    copies = numbering(files.by_id, _standing(pairs))
    # A mark on a deleted scan passes to its remaining copies.
    originals = {image.id: copies[ids[0]] for image in graph.images if (ids := files.sets.get(image.digest))} | copies

    on_matches = [mark for mark in marks if _applies_to_matches(mark, originals, labels)]
    match_marks = MarkIndex(on_matches, _JOINING_MARKS, originals)
    relatives = []
    for (a, b), evidence in found.items():
        if evidence.verdict == SAME_IMAGE:
            continue
        if relations.of(labels.subjects.get(a), labels.subjects.get(b)):
            relatives.append((a, b))
        else:
            pairs.append(_marked((a, b), evidence, by_file if copies[a] == copies[b] else match_marks))
    matched = numbering(files.by_id, _standing(pairs))

    confirmed = []
    for mark in marks:
        ids = sorted({i if i in copies else originals[i] for i in mark.images if i in originals})
        if mark.review == CONFIRMED and mark.kind in _JOINING_MARKS and len({matched[i] for i in ids}) > 1:
            confirmed.append(Mark(mark.name, mark.kind, ids, mark.review))
    proven = numbering(matched, [*matched.items(), *((mark.images[0], i) for mark in confirmed for i in mark.images)])
    pairs.sort(key=lambda pair: (pair.a, pair.b))
    alike = files.with_verdict([ALIKE])
    # A scan that was warped to a template is still alike to its original, but can differ from another contrast.
    in_doubt = {frozenset(map(proven.get, link)) for link in alike}
    different = [link for link in files.with_verdict([DIFFERENT]) if frozenset(map(proven.get, link)) not in in_doubt]
    return Links(pairs, relatives, alike, different, confirmed, copies, matched, proven, _reduced(copies, files.by_id))


class _Files:
    """The images in sets of identical files. One of each set is verified, and what is found holds for all."""

    def __init__(self, images: Sequence[Image], verifier: Verifier) -> None:
        self.by_id = {image.id: image for image in images}
        self.sets = members({image.id: image.digest for image in images})
        self._verifier = verifier

    def checks(self, ids: Iterable[int]) -> list[Link]:
        """The pairs of some scans, those near each other in path order first, and at least a chain of all."""
        distinct = {self.by_id[i].digest: self.by_id[i] for i in ids}.values()
        order = [image.id for image in sorted(distinct, key=lambda image: (image.source, image.part))]
        by_gap = (link for gap in range(1, len(order)) for link in zip(order, order[gap:], strict=False))
        return list(islice(by_gap, max(MAX_CHECKS, len(order))))

    def verify(self, links: Iterable[Link]) -> None:
        self._verifier.verify([(self.by_id[a], self.by_id[b]) for a, b in links])

    def with_verdict(self, verdicts: Iterable[str]) -> list[Link]:
        """The pairs of different files that have one of these verdicts, lower id first."""
        links: list[Link] = []
        for a, b in self._verifier.pairs_with(verdicts, [self.by_id[ids[0]] for ids in self.sets.values()]):
            of_a, of_b = self.sets[a.digest], self.sets[b.digest]
            links += product(of_a, of_b) if len(of_a) * len(of_b) <= MAX_LISTED else [(a.id, b.id)]
        return [(min(link), max(link)) for link in links]

    def matches(self) -> dict[Link, Evidence]:
        links = self.with_verdict(MATCHES)
        for ids in self.sets.values():
            few = len(ids) * (len(ids) - 1) // 2 <= MAX_LISTED
            links += combinations(ids, 2) if few else product(ids[:1], ids[1:])
        self.verify(links)
        return {(a, b): self._verifier.evidence(self.by_id[a], self.by_id[b]) for a, b in sorted(links)}


def _reduced(copies: Numbering, images: Mapping[int, Image]) -> set[int]:
    """Features decide first, since a copy that was padded or enlarged has more voxels and shows no more.

    Exact copies show the same, however many features their headers give them.
    """
    exact = members({i: content_of(image) for i, image in images.items()})
    most_features = {content: max(images[i].features for i in ids) for content, ids in exact.items()}
    features = {i: most_features[content_of(image)] for i, image in images.items()}
    reduced = set()
    for ids in members(copies).values():
        fullest = max(features[i] for i in ids)
        reduced |= {i for i in ids if features[i] < _LIKE_DETAIL * fullest}
        voxels = {i: math.prod(images[i].shape) for i in ids if i not in reduced and images[i].shape}
        most = max(voxels.values(), default=0)
        reduced |= {i for i, count in voxels.items() if count < most}
    return reduced


def _cross_checks(files: _Files, labels: Labels) -> Iterator[Link]:
    """Where scans of two IDs match, the other scans of those IDs may tell whose they are."""
    claimed = members(labels.subjects)
    for ids in members(numbering(files.by_id, files.matches())).values():
        if len(subjects := values_of(labels.subjects, ids)) > 1:
            others = sorted({i for subject in subjects for i in claimed[subject]}.difference(ids))
            yield from islice(product(others, ids), MAX_CHECKS)


def _applies_to_matches(mark: Mark, originals: Numbering, labels: Labels) -> bool:
    """Dismissing an undecided case says that its two people differ. Of more, or of one ID, it says nothing so exact."""
    if mark.kind != "undecided" or mark.review == CONFIRMED:
        return True
    claims = {labels.subjects.get(i, i) for i in mark.images}
    return len({originals.get(i, i) for i in mark.images}) == 2 and len(claims) > 1


def _marked(link: Link, evidence: Evidence, marks: MarkIndex) -> MatchedPair:
    mark = marks.find("pair", link)
    return MatchedPair(*link, evidence, mark.name, mark.review)


def _standing(pairs: Iterable[MatchedPair]) -> list[Link]:
    return [(pair.a, pair.b) for pair in pairs if pair.review != DISMISSED]
