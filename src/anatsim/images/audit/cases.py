"""Where the people contradict the claimed identities, and where that could not be decided. Images go by id."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from anatsim.errors import listing
from anatsim.images.audit.joining import Link, Numbering, members, numbering, values_of
from anatsim.images.audit.labels import Labels, Relations
from anatsim.images.audit.links import Links
from anatsim.images.audit.marks import DISMISSED, OPEN, Mark, MarkIndex

_ALIKE = (
    "These scans are more alike than strangers usually are, but fall short of a match. They may show relatives, one "
    "person deformed, or scans warped to one template."
)


@dataclass(frozen=True)
class Case:
    """A conflict or an undecided case. `shown` are the two of its `images` to look at first.

    The `kind` of a conflict is "several-ids" or "several-people"; of an undecided case "relatives", "alike" or
    "not-comparable". `finding` is the name under which it is marked, and `review` is that mark.
    """

    kind: str
    images: list[int]
    reason: str
    shown: Link
    finding: str
    review: str


class Cases:
    """The cases of one audit, a method for each kind."""

    def __init__(
        self, links: Links, people: Numbering, labels: Labels, relations: Relations, marks: Sequence[Mark]
    ) -> None:
        self._links, self._people, self._subjects, self._relations = links, people, labels.subjects, relations
        self._claimed = members(labels.subjects)
        filed = {i: (people[i], subject) for i, subject in labels.subjects.items()}
        self._conflict_marks = MarkIndex(marks, ["conflict"], filed)
        dismissals = [mark for mark in marks if mark.review == DISMISSED]
        self._dismissals = MarkIndex(dismissals, ["undecided", "pair", "repeat"], people)
        self._claim_dismissals = MarkIndex(dismissals, ["undecided"], filed)
        self._differences = self._differences_by_subject()

    def several_ids(self) -> list[Case]:
        """A case for each person who is filed under more than one ID."""
        joins = [(pair.a, pair.b) for pair in self._links.pairs if pair.review != DISMISSED]
        joins += [(mark.images[0], i) for mark in self._links.confirmed for i in mark.images[1:]]
        telling: dict[int, Link] = {}  # for each person, a link between two IDs if there is one
        for link in sorted(joins, key=lambda link: -len(values_of(self._subjects, link))):
            telling.setdefault(self._people[link[0]], link)
        cases = []
        for person, ids in members(self._people).items():
            if len(names := values_of(self._subjects, ids)) > 1:
                reason = f"One person is filed under {len(names)} IDs: {listing(names)}."
                mark = self._conflict_marks.find("conflict", ids)
                if mark.review == OPEN:
                    mark = self._confirmation_of(ids) or mark
                cases.append(_case("several-ids", ids, reason, telling.get(person, (ids[0], ids[1])), mark))
        return cases

    def several_people(self) -> list[Case]:
        """A case for each ID under which people are filed who differ."""
        cases = []
        for subject, links in self._differences.items():
            involved = {self._people[i] for link in links for i in link}
            ids = [i for i in self._claimed[subject] if self._people[i] in involved]
            shown = max(links, key=lambda link: sum(self._subjects.get(i) == subject for i in link))
            reason = f"Scans filed under {subject} show the same body part, but of different people."
            cases.append(_case("several-people", ids, reason, shown, self._conflict_marks.find("conflict", ids)))
        return sorted(cases, key=lambda case: case.images)

    def strangers(self, case: Case) -> set[frozenset[int]]:
        """The pairs of people who differ in a case of several people."""
        return {self._both(link) for link in self._differences[self._subjects[case.images[0]]]}

    def not_comparable(self) -> list[Case]:
        """A case for each ID whose scans are neither all one person nor all known to differ."""
        dismissed = {self._both((pair.a, pair.b)) for pair in self._links.pairs if pair.review == DISMISSED}
        causes = dict.fromkeys(map(self._both, self._links.alike), "they are alike, but fall short of a match")
        causes |= dict.fromkeys(dismissed, "their match was dismissed")
        usual = "they have too little in common, as with another body part, little overlap or little detail"
        cases = []
        for subject, ids in self._claimed.items():
            firsts = [its[0] for its in members({i: self._people[i] for i in ids}).values()]
            settled = set(map(self._both, self._differences.get(subject, ())))
            # One scan that nothing is known of beside each person is enough, and keeps this linear.
            partners = (
                next(((a, b) for b in firsts if b != a and self._both((a, b)) not in settled), None) for a in firsts
            )
            if unsettled := [link for link in partners if link]:
                involved = {self._people[i] for link in unsettled for i in link}
                images = [i for i in ids if self._people[i] in involved]
                why = "; or ".join(sorted({causes.get(self._both(link), usual) for link in unsettled}))
                reason = f"Scans filed under {subject} could be neither confirmed nor refuted: {why}."
                mark = self._claim_dismissals.find("undecided", images)
                cases.append(_case("not-comparable", images, reason, unsettled[0], mark))
        return cases

    def relatives(self) -> list[Case]:
        """A case for each match between declared relatives."""
        return [
            _case("relatives", list(link), self._of_relatives(link), link, self._dismissals.find("undecided", link))
            for link in self._links.relatives
            if len(self._both(link)) > 1
        ]

    def alike(self) -> list[Case]:
        """A case for each set of scans that are alike. The links that one mark dismissed stay a case of their own."""
        by_mark: dict[str, list[Link]] = defaultdict(list)
        for link in self._links.alike:
            a, b = (self._subjects.get(i) for i in link)
            if len(self._both(link)) > 1 and (a is None or a != b) and not self._relations.of(a, b):
                mark = self._dismissals.find("undecided", link)
                by_mark[mark.name if mark.review == DISMISSED else OPEN].append(link)
        cases = []
        for name, links in by_mark.items():
            linked = {i: self._people[i] for link in links for i in link}
            of_people = numbering(set(linked.values()), [(linked[a], linked[b]) for a, b in links])
            shown = {of_people[linked[link[0]]]: link for link in reversed(links)}
            for number, ids in members({i: of_people[person] for i, person in linked.items()}).items():
                mark = (
                    Mark.unset("undecided", ids) if name == OPEN else self._dismissals.find("undecided", shown[number])
                )
                cases.append(_case("alike", ids, _ALIKE, shown[number], mark))
        return cases

    def confirmed(self) -> list[Case]:
        """The cases that the user decided. Their scans are now one person, but they stay listed, to be reopened."""
        cases = []
        for mark in self._links.confirmed:
            first, matched = mark.images[0], self._links.matched
            shown = first, next(i for i in mark.images if matched[i] != matched[first])
            a, b = (self._subjects.get(i) for i in shown)
            kind = "relatives" if self._relations.of(a, b) else "not-comparable" if a and a == b else "alike"
            reason = "The anatomy left it open, but you confirmed that these scans show one person."
            cases.append(_case(kind, mark.images, reason, shown, mark))
        return cases

    def _confirmation_of(self, ids: list[int]) -> Mark | None:
        """The user's mark, if that alone joins a person's IDs. The conflict is then no new question."""
        matched = {i: self._links.matched[i] for i in ids}
        if any(len(values_of(self._subjects, its)) > 1 for its in members(matched).values()):
            return None
        return next((mark for mark in self._links.confirmed if mark.images[0] in matched), None)

    def _of_relatives(self, link: Link) -> str:
        a, b = (self._subjects[i] for i in link)
        return (
            f"These scans match, but {a} and {b} are declared relatives ({self._relations.of(a, b)}), who may match "
            "without being one person."
        )

    def _differences_by_subject(self) -> dict[str, list[Link]]:
        """The pairs of scans that differ, though their two people have an ID in common."""
        claims = {person: set(values_of(self._subjects, ids)) for person, ids in members(self._people).items()}
        found = defaultdict(list)
        for a, b in self._links.different:
            if self._people[a] != self._people[b]:
                for subject in sorted(claims[self._people[a]] & claims[self._people[b]]):
                    found[subject].append((a, b))
        return dict(found)

    def _both(self, link: Link) -> frozenset[int]:
        return frozenset(self._people[i] for i in link)


def _case(kind: str, images: list[int], reason: str, shown: Link, mark: Mark) -> Case:
    return Case(kind, images, reason, shown, mark.name, mark.review)
