"""The audit: who is in a library twice, and where that contradicts the claimed identities. Images go by id."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from anatsim import parallel
from anatsim.errors import listing
from anatsim.images.audit.cases import Case, Cases
from anatsim.images.audit.joining import Link, Numbering, members, numbering, sharing, values_of
from anatsim.images.audit.labels import Labels, Relations, read_labels
from anatsim.images.audit.links import Links, MatchedPair, find_links
from anatsim.images.audit.marks import CONFIRMED, DISMISSED, OPEN, Mark, MarkIndex, read_marks
from anatsim.images.audit.people import find_people, rightful_ids
from anatsim.images.graph import Graph
from anatsim.images.library import Library, whereabouts_of
from anatsim.images.matching import Verifier
from anatsim.progress import Progress, silent

VERIFIED, REFUTED, UNCHECKED = "verified", "refuted", "unchecked"


@dataclass(frozen=True)
class Identity:
    """A claimed identity, its scans, and its `status`: VERIFIED, REFUTED or UNCHECKED."""

    subject: str
    images: list[int]
    status: str
    reason: str


@dataclass(frozen=True)
class Correction:
    """The ID under which a scan should be filed instead, and the conflict that shows it."""

    subject: str
    case: Case


@dataclass(frozen=True)
class Leak:
    """One person's scans that lie on several sides of a split. It is not `certain` if they are only alike."""

    group: int
    images: list[int]
    subjects: list[str]
    sides: list[str]
    certain: bool
    finding: str
    review: str


@dataclass(frozen=True)
class Audit:
    """What an audit found.

    Attributes
    ----------
    pairs
        The pairs of images that match.
    conflicts, undecided
        Where the people contradict the claimed identities, and what could not be decided.
    identities
        The verdict on each claimed identity.
    corrections
        For the images that are filed under the wrong ID.
    leaks
        The people who lie on several sides of the split.
    copies, people, groups
        Three numberings, each by the lowest id of a class. `copies` joins the same image, and `people` the images that
        match or are of one visit. `groups` also joins those with one claimed identity: split by these.
    reduced
        The copies that show less than another of the same image, as a crop does.
    states
        Whether each image's files are "present", "changed", "unreachable" or "foreign"; or "deleted", in which case
        the image is in none of the above.
    labels, sides, marks
        The claims, each image's sides of the split, and the review that were taken into account.
    """

    pairs: list[MatchedPair]
    conflicts: list[Case]
    undecided: list[Case]
    identities: list[Identity]
    corrections: dict[int, Correction]
    leaks: list[Leak]
    copies: Numbering
    people: Numbering
    groups: Numbering
    reduced: set[int]
    states: Mapping[int, str]
    labels: Labels
    sides: dict[int, list[str]]
    marks: list[Mark]

    def sides_of(self, images: Collection[int]) -> list[str]:
        return _sides_of(self.sides, images)

    def units(self) -> Numbering:
        """What a new split must keep together: all that may be one person, and each case of a training set.

        Undecided links count unless they were dismissed. A scan leaves a wrong ID only once that is confirmed.
        """
        subjects = self.confirmed_subjects()
        visits = {i: (visit, subjects.get(i)) for i, visit in self.labels.visits.items()}
        doubts = [case.images for case in self.undecided if case.review == OPEN and case.kind != "not-comparable"]
        links = sharing(self.people, subjects, visits, self.labels.cases)
        return numbering(self.people, [*links, *((ids[0], i) for ids in doubts for i in ids)])

    def confirmed_subjects(self) -> dict[int, str]:
        """The claimed identities, with the corrections that the user confirmed."""
        confirmed = {i: one.subject for i, one in self.corrections.items() if one.case.review == CONFIRMED}
        return self.labels.subjects | confirmed


def audit_library(
    library: Library,
    graph: Graph,
    labels: Labels | None = None,
    relations: Relations | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
    split: str = "split",
    searched: int = 0,
) -> Audit:
    """Audit a library against the claimed identities, honouring the review marks that are kept in it.

    Parameters
    ----------
    library, graph
        The library, and its `neighbour_graph`.
    labels, relations
        From `read_labels` and `read_relations`. By default, the claims are those of the headers and the folders.
    scheduler
        The address of a Dask cluster, on which to verify the pairs.
    split
        The column of the labels that holds each image's side.
    searched
        If the library's scans were picked from a larger one for their likeness, how many different scans there were
        in all. A match then needs as much evidence as it would among all of those.

    Examples
    --------
    >>> from anatsim import images
    >>> with images.Library("scans.anatsim") as library:
    ...     audit = images.audit_library(library, images.neighbour_graph(library))
    >>> [conflict.reason for conflict in audit.conflicts]
    ['One person is filed under 2 IDs: P001, P002.']
    """
    states = whereabouts_of(library, graph.images)
    images = [image for image in graph.images if states[image.id] != "deleted"]
    present = {image.id for image in images}
    labels, relations = _only(labels or read_labels(None, graph.images), present), relations or Relations()
    sides = {i: its for i, its in labels.sides(split).items() if i in present}
    marks = read_marks(library.marks())

    verifier = Verifier(library, scheduler, progress)
    verifier.scans = max(verifier.scans, searched)
    with parallel.keeping_processes():
        links = find_links(library, graph, images, labels, relations, marks, verifier, progress)
    people = find_people(links, labels)
    cases = Cases(links, people, labels, relations, marks)
    conflicts = [*cases.several_ids(), *cases.several_people()]
    undecided = [*cases.relatives(), *cases.not_comparable(), *cases.alike(), *cases.confirmed()]
    corrections = _corrections(cases, conflicts, links, people, labels)
    groups = numbering(present, sharing(people, labels.subjects))
    rightful = labels.subjects | {i: correction.subject for i, correction in corrections.items()}
    leaks = _leaks(numbering(present, sharing(people, rightful)), undecided, groups, labels, sides, marks)
    identities = _identities(labels, links, people, conflicts, undecided, corrections)
    return Audit(
        pairs=links.pairs,
        conflicts=conflicts,
        undecided=undecided,
        identities=identities,
        corrections=corrections,
        leaks=leaks,
        copies=links.copies,
        people=people,
        groups=groups,
        reduced=links.reduced,
        states=states,
        labels=labels,
        sides=sides,
        marks=marks,
    )


def _only(labels: Labels, ids: Collection[int]) -> Labels:
    def kept(column: dict[int, str]) -> dict[int, str]:
        return {i: value for i, value in column.items() if i in ids}

    return replace(labels, subjects=kept(labels.subjects), visits=kept(labels.visits), cases=kept(labels.cases))


def _corrections(
    cases: Cases, conflicts: Sequence[Case], links: Links, people: Numbering, labels: Labels
) -> dict[int, Correction]:
    standing = [case for case in conflicts if case.kind == "several-people" and case.review != DISMISSED]
    strangers = {pair for case in standing for pair in cases.strangers(case)}
    # A scan that is in both kinds of conflict is explained by the person to whom it belongs.
    reasons = {i: case for case in standing for i in case.images}
    reasons |= {i: case for case in conflicts if case.kind == "several-ids" for i in case.images}
    changes = rightful_ids(people, links, labels.subjects, strangers)
    return {i: Correction(subject, reasons[i]) for i, subject in changes.items() if reasons[i].review != DISMISSED}


def _leaks(
    persons: Numbering,
    undecided: Sequence[Case],
    groups: Numbering,
    labels: Labels,
    sides: Mapping[int, list[str]],
    marks: Sequence[Mark],
) -> list[Leak]:
    """`persons` joins the scans of one rightful ID, so that a misfiled scan does not chain two people together."""
    index = MarkIndex(marks, ["leak"], {i: (persons[i], *its) for i, its in sides.items()})

    def leak(ids: list[int], certain: bool) -> Leak:
        witnesses = {(persons[i], *sides[i]): i for i in reversed(ids) if i in sides}
        mark = index.find("leak", witnesses.values())
        subjects = values_of(labels.subjects, ids)
        return Leak(groups[ids[0]], ids, subjects, _sides_of(sides, ids), certain, mark.name, mark.review)

    leaks = [leak(ids, True) for ids in members(persons).values() if len(_sides_of(sides, ids)) > 1]
    known = {i for found in leaks for i in found.images}
    doubts: list[Link] = [
        (case.images[0], i) for case in undecided if case.kind == "alike" and case.review == OPEN for i in case.images
    ]
    for ids in members(numbering(persons, [*persons.items(), *doubts])).values():
        if known.isdisjoint(ids) and len(_sides_of(sides, ids)) > 1:
            leaks.append(leak(ids, False))
    return leaks


def _sides_of(sides: Mapping[int, list[str]], images: Collection[int]) -> list[str]:
    return sorted({side for i in images for side in sides.get(i, ())})


def _identities(
    labels: Labels,
    links: Links,
    people: Numbering,
    conflicts: Sequence[Case],
    undecided: Sequence[Case],
    corrections: Mapping[int, Correction],
) -> list[Identity]:
    refutations: dict[str, str] = {}
    doubts = {}
    standing = [case for case in conflicts if case.review != DISMISSED]
    mixed = {labels.subjects[case.images[0]]: case.reason for case in standing if case.kind == "several-people"}
    for case in (case for case in standing if case.kind == "several-ids"):
        # It is not held against an ID that its owner's scans were also misfiled under other people's.
        rest = values_of(
            labels.subjects, [i for i in case.images if not (i in corrections and labels.subjects[i] in mixed)]
        )
        if len(rest) > 1:
            reason = f"The same person is filed under {listing(rest, 5)}."
            refutations |= dict.fromkeys(rest, reason)
    refutations |= mixed
    for case in undecided:
        if case.kind == "not-comparable" and case.review != CONFIRMED:
            doubts[labels.subjects[case.images[0]]] = case.reason

    def verdict(subject: str, ids: list[int]) -> tuple[str, str]:
        if subject in refutations:
            return REFUTED, refutations[subject]
        if len({links.copies[i] for i in ids}) == 1:
            return UNCHECKED, "It has only one image, so there is nothing to compare that with."
        if len({links.matched[i] for i in ids}) == 1:
            return VERIFIED, f"Its {len(ids)} scans match."
        if len({links.proven[i] for i in ids}) == 1:
            return VERIFIED, "You confirmed that its scans show one person."
        if len({people[i] for i in ids}) == 1:
            return UNCHECKED, "Some of its scans count as one person only because they are of one visit."
        return UNCHECKED, doubts.get(subject, "Its scans seem to show different people, but you dismissed that.")

    return [Identity(subject, ids, *verdict(subject, ids)) for subject, ids in sorted(members(labels.subjects).items())]
