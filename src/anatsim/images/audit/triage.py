"""One finding for each mistake, worst first.

A misfiled scan shows in an audit as a pair, two conflicts and perhaps a leak. Here its cause becomes the finding, and
the rest is its evidence and its consequence. What is as it should be, such as a person's rescans, is no finding.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from anatsim.errors import listing
from anatsim.images.audit.cases import Case
from anatsim.images.audit.findings import Audit, Leak
from anatsim.images.audit.joining import Link, members, values_of
from anatsim.images.audit.links import MatchedPair
from anatsim.images.audit.marks import CONFIRMED, DISMISSED, OPEN, Mark, MarkIndex
from anatsim.images.matching import SAME_IMAGE
from anatsim.results.audit import TITLES, CopyRecord, FindingRecord

_MOST_NAMED = 3
_MOST_PAIRS = 10
_SPLIT_AGAIN = "Then mend the split, so that this person lies on one side."


def triage(
    audit: Audit, names: Mapping[int, str], copies: Sequence[CopyRecord], oriented: Collection[int]
) -> list[FindingRecord]:
    """The findings of an audit. `names` are the scans', and `oriented` are those that tell left from right."""
    sorter = _Triage(audit, names, copies)
    # Each step leaves out what those before it have explained.
    sorter.add_conflicts()
    sorter.add_copies(copies)
    sorter.add_repeats()
    sorter.add_undecided()
    sorter.add_leaks()
    sorter.add_mirrors(oriented)
    sorter.add_dismissed_pairs()
    rank = list(TITLES)
    return sorted(
        sorter.findings,
        key=lambda one: (
            one["review"] == DISMISSED,
            not one["certain"],
            not one["sides"],
            rank.index(one["kind"]),
            one["images"],
        ),
    )


class _Triage:
    def __init__(self, audit: Audit, names: Mapping[int, str], copies: Sequence[CopyRecord]) -> None:
        self.findings: list[FindingRecord] = []
        self._audit, self._names, self._subjects = audit, names, audit.labels.subjects
        self._pairs: dict[int, list[MatchedPair]] = defaultdict(list)
        for pair in audit.pairs:
            if pair.review != DISMISSED:
                self._pairs[audit.people[pair.a]].append(pair)
        self._unexplained = {leak.finding: leak for leak in audit.leaks}
        self._leak_of = {i: leak for leak in audit.leaks if leak.review != DISMISSED for i in leak.images}
        self._with_several_ids: set[int] = set()
        self._cautions = {row["id"]: row["caution"] for row in copies if row["caution"]}

    def add_conflicts(self) -> None:
        corrections = self._audit.corrections
        mixed = [case for case in self._audit.conflicts if case.kind == "several-people"]
        refuted = {self._subjects[case.images[0]] for case in mixed if case.review != DISMISSED}
        for case in self._audit.conflicts:
            moved = [i for i in case.images if i in corrections and corrections[i].case is case]
            if case.kind == "several-ids":
                self._add_several_ids(case, moved, refuted)
            elif moved or case.review == DISMISSED or corrections.keys().isdisjoint(case.images):
                self._add_several_people(case, moved)

    def add_copies(self, copies: Sequence[CopyRecord]) -> None:
        surplus = members({row["id"]: row["original"] for row in copies if not row["keep"]})
        for original, dropped in surplus.items():
            ids = sorted([original, *dropped])
            if self._audit.people[original] in self._with_several_ids and len(values_of(self._subjects, ids)) > 1:
                continue
            pairs = self._pairs_among(ids)
            reason = f"{self._filed(dropped)} {_verb(dropped, 'is a copy', 'are copies')} of {self._filed([original])}."
            cure = f"Keep {self._names[original]}, and drop {_verb(dropped, 'the other', 'the others')}."
            cure += self._caution(ids)
            self._add("copy", ids, (original, dropped[0]), reason, cure, _mark_of("copies", ids, pairs), pairs)

    def add_repeats(self) -> None:
        """The matches that no ID or visit announces. What is claimed of a scan is claimed of its copies."""
        copies = self._audit.copies
        sets = members(copies)
        subjects = {first: set(values_of(self._subjects, ids)) for first, ids in sets.items()}
        visits = {first: set(values_of(self._audit.labels.visits, ids)) for first, ids in sets.items()}

        def is_claimed(a: int, b: int) -> bool:
            claims = subjects if subjects[copies[a]] and subjects[copies[b]] else visits
            return not claims[copies[a]].isdisjoint(claims[copies[b]])

        for person, its in self._pairs.items():
            pairs = [pair for pair in its if copies[pair.a] != copies[pair.b] and not is_claimed(pair.a, pair.b)]
            if pairs and person not in self._with_several_ids:
                ids = sorted({i for pair in pairs for i in (pair.a, pair.b)})
                reason = f"{self._filed(ids)} show one person, though no ID says so."
                cure = "If they are one person, give them one ID, or split by group."
                self._add("repeat", ids, (pairs[0].a, pairs[0].b), reason, cure, _mark_of("repeat", ids, pairs), pairs)

    def add_undecided(self) -> None:
        """An ID whose scans could not be compared is no mistake. The audit lists it as unchecked."""
        listed = {one["finding"] for one in self.findings}
        for case in self._audit.undecided:
            if case.kind != "not-comparable" and case.finding not in listed:
                cure = "Look at the scans. Confirm if they show one person, and dismiss if they do not."
                cure = "Give them one ID." if case.review == CONFIRMED else cure
                reason = f"{self._filed(case.images)}: {case.reason[0].lower()}{case.reason[1:]}"
                self._add(case.kind, case.images, case.shown, reason, cure, _mark_of_case(case), [])

    def add_leaks(self) -> None:
        """Those that come from the claims alone: one ID, one visit or one file on several sides."""
        for leak in list(self._unexplained.values()):
            who = listing(leak.subjects, _MOST_NAMED) or "One person"
            places = [
                f"{self._listed([i for i in leak.images if side in self._audit.sides.get(i, ())])} in {side}"
                for side in leak.sides
            ]
            reason = f"{who} lies on more than one side of the split: {'; '.join(places)}."
            cure = "Mend the split, so that this person lies on one side."
            mark = Mark(leak.finding, "leak", leak.images, leak.review)
            self._add("leak", leak.images, self._across(leak), reason, cure, mark, self._pairs_among(leak.images))

    def add_mirrors(self, oriented: Collection[int]) -> None:
        """A mirrored pair is worth a sentence in a finding that has it, and otherwise a finding of its own."""
        marks = MarkIndex(self._audit.marks, ["mirror"], self._audit.copies)
        standing = {i: one for one in self.findings if one["review"] != DISMISSED for i in one["images"]}
        for its in self._pairs.values():
            pairs = [pair for pair in its if pair.evidence.mirrored and pair.a in oriented and pair.b in oriented]
            if not pairs:
                continue
            a, b = pairs[0].a, pairs[0].b
            reason = f"{self._names[a]} and {self._names[b]} are mirror images, so one header swaps left and right."
            if a in standing and b in standing[a]["images"]:
                standing[a]["reason"] += f" {reason}"
            else:
                ids = sorted({i for pair in pairs for i in (pair.a, pair.b)})
                cure = "Find out which is right, from the scanner's own files, and convert the other again."
                self._add("mirrored", ids, (a, b), reason, cure, marks.find("mirror", ids), pairs)

    def add_dismissed_pairs(self) -> None:
        """They stay listed, so that they can be reopened."""
        by_mark = defaultdict(list)
        for pair in self._audit.pairs:
            if pair.review == DISMISSED:
                by_mark[pair.finding].append(pair)
        for name, pairs in by_mark.items():
            ids = sorted({i for pair in pairs for i in (pair.a, pair.b)})
            kind = "copy" if pairs[0].evidence.verdict == SAME_IMAGE else "repeat"
            reason = f"{self._filed(ids)} match, but you dismissed that, so it joins nobody."
            self._add(kind, ids, (pairs[0].a, pairs[0].b), reason, "", Mark(name, "pair", ids, DISMISSED), pairs)

    def _add_several_ids(self, case: Case, moved: list[int], refuted: set[str]) -> None:
        kind, reason = "several-ids", f"{self._filed(case.images)} show one person."
        cure = "Either the IDs are one person's, or these scans are misfiled. Their other scans do not tell which."
        if moved:
            owner = self._audit.corrections[moved[0]].subject
            rest = sorted(set(case.images).difference(moved))
            originals = {self._audit.copies[i] for i in rest}
            copied = all(self._audit.copies[i] in originals for i in moved)
            why = _verb(moved, "it matches", "they match")
            if copied:
                why = _verb(moved, "it is a copy of", "they are copies of")
            elif case.finding in {undecided.finding for undecided in self._audit.undecided}:
                why = "you confirmed that it is the person of"
            if rest:
                reason = f"{self._filed(moved)} {_verb(moved, 'is', 'are')} {owner}'s: {why} {self._listed(rest)}."
            cure = f"File {_verb(moved, 'it', 'them')} under {owner}{', or drop the copy' if copied else ''}."
            cure += self._caution(case.images) if copied else ""
            if lost := sorted(refuted.intersection(values_of(self._subjects, moved))):
                kind = "misfiled"
                reason += f" The other scans under {listing(lost, _MOST_NAMED)} are someone else's."
        if case.review != DISMISSED:
            self._with_several_ids.add(self._audit.people[case.images[0]])
        pairs = [
            pair for pair in self._pairs_among(case.images) if len(values_of(self._subjects, [pair.a, pair.b])) > 1
        ]
        self._add(kind, case.images, case.shown, reason, cure, _mark_of_case(case), pairs)

    def _add_several_people(self, case: Case, moved: list[int]) -> None:
        subject = self._subjects[case.images[0]]
        reason, cure = case.reason, "Find out whose each scan is."
        if moved:
            rest = [i for i in case.images if i not in self._audit.corrections]
            reason = (
                f"{self._filed(moved)} {_verb(moved, 'shows', 'show')} someone other than {self._listed(rest)}, and "
                f"{_verb(moved, 'matches', 'match')} nobody else."
            )
            cure = f"Find out who of them is {subject}. Give the rest IDs of their own, or drop their scans."
        self._add("several-people", case.images, case.shown, reason, cure, _mark_of_case(case), [])

    def _add(
        self, kind: str, ids: list[int], shown: Link, reason: str, cure: str, mark: Mark, pairs: list[MatchedPair]
    ) -> None:
        sides: list[str] = []
        leak = self._leak_of.get(ids[0])
        if leak and mark.review != DISMISSED and kind not in ("several-people", "mirrored"):
            if kind == "leak":
                sides = leak.sides
            elif len(self._audit.sides_of(ids)) > 1 and set(ids) <= set(leak.images):
                sides = self._audit.sides_of(ids)
                self._unexplained.pop(leak.finding, None)
                cure = cure if kind == "copy" else f"{cure} {_SPLIT_AGAIN}"
        self.findings.append(
            {
                "kind": kind,
                "images": ids,
                "shown": list(shown),
                "reason": reason,
                "cure": cure,
                "pairs": [[pair.a, pair.b] for pair in pairs[:_MOST_PAIRS]],
                "sides": sides,
                "certain": kind not in ("alike", "relatives") or mark.review == CONFIRMED,
                "finding": mark.name,
                "review": mark.review,
            }
        )

    def _caution(self, ids: list[int]) -> str:
        """What to add to a cure that drops copies. copies.csv has the caution of each."""
        return next((f" {self._cautions[i]}" for i in ids if i in self._cautions), "")

    def _pairs_among(self, ids: list[int]) -> list[MatchedPair]:
        among, people = set(ids), sorted({self._audit.people[i] for i in ids})
        return [pair for person in people for pair in self._pairs.get(person, ()) if {pair.a, pair.b} <= among]

    def _across(self, leak: Leak) -> Link:
        """A scan from each of two sides. They are one, if a file is listed on both."""
        a, b = (next(i for i in leak.images if side in self._audit.sides.get(i, ())) for side in leak.sides[:2])
        return a, b

    def _listed(self, ids: Iterable[int]) -> str:
        return listing([self._names[i] for i in ids], _MOST_NAMED)

    def _filed(self, ids: Iterable[int]) -> str:
        """Scans with the IDs under which they are filed."""
        by_subject = members({i: self._subjects.get(i, "") for i in ids})
        parts = [self._listed(its) + (f" (filed under {name})" if name else "") for name, its in by_subject.items()]
        return " and ".join(parts) if len(parts) == 2 else listing(parts, _MOST_NAMED)


def _verb(ids: Collection[int], one: str, many: str) -> str:
    return one if len(ids) == 1 else many


def _mark_of_case(case: Case) -> Mark:
    return Mark(case.finding, case.kind, case.images, case.review)


def _mark_of(kind: str, ids: list[int], pairs: list[MatchedPair]) -> Mark:
    """Of a finding that is nothing but its pairs. A mark on it is a mark on each of them."""
    review = CONFIRMED if pairs and all(pair.review == CONFIRMED for pair in pairs) else OPEN
    names = {pair.finding for pair in pairs}
    return Mark(names.pop() if len(names) == 1 else Mark.unset(kind, ids).name, kind, ids, review)
