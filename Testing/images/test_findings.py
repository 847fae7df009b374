"""From verdicts on pairs to people, findings and marks. The verdicts are scripted, so that each rule is seen alone."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scan_builders import random_features

from anatsim.images import Library, audit_library
from anatsim.images.audit import findings, links
from anatsim.images.audit.copies import keep_or_drop
from anatsim.images.audit.joining import members
from anatsim.images.audit.labels import Labels
from anatsim.images.audit.triage import triage
from anatsim.images.library import Image
from anatsim.images.matching import Evidence

ROWS = random_features(0, 2)


def verdict(a, b):
    """A scan's label is "PERSON CONTRAST TAKE". Only scans of one contrast can be compared; "~" bends a body."""
    (person_a, contrast_a, _), (person_b, contrast_b, _) = a.label.split(), b.label.split()
    if a.label == b.label:
        return "same-image"
    if contrast_a != contrast_b:
        return "unknown"
    if person_a.strip("~") == person_b.strip("~"):
        return "same-person" if person_a == person_b else "alike"
    return "different"


class ScriptedVerifier:
    def __init__(self, *_):
        self.scans = 0
        self.verify = lambda *_, **__: None

    def evidence(self, a, b):
        return Evidence(verdict(a, b), 0, 0, 0.0, 0.0, np.eye(4).tolist(), False, False, "sketch", 0.0, 0.0, False)

    def pairs_with(self, verdicts, images):
        return [pair for pair in combinations(images, 2) if verdict(*pair) in verdicts]


class Archive:
    """Scans are given as "PERSON CONTRAST TAKE: ID SIDE VISIT", with "-" or nothing for what is not claimed."""

    def __init__(self, path, *scans):
        self.library, self.labels = Library(path, create=True), Labels({})
        self.add(*scans)

    def add(self, *scans):
        with self.library.transaction():
            for i, scan in zip(self.library.reserve_ids(len(scans)), scans, strict=True):
                label, _, claims = scan.partition(":")
                self.library.put(Image(i, f"/synthetic/{i}", label=label, digest=label, features=2), [], ROWS)
                subject, side, visit = [*claims.split(), "-", "-", "-"][:3]
                self.labels.cells[i] = {"split": side.strip("-")}
                self.labels.subjects.update({} if subject == "-" else {i: subject})
                self.labels.visits.update({} if visit == "-" else {i: visit})
        return self.audit()

    def audit(self):
        images = {image.id: image for image in self.library.images()}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(findings, "Verifier", ScriptedVerifier)
            patch.setattr(links, "find_matches", lambda *_: None)
            self.result = audit_library(self.library, SimpleNamespace(images=list(images.values())), self.labels)
        self.copies = keep_or_drop(self.result, self.library)
        self.findings = triage(self.result, {i: f"scan{i}" for i in images}, self.copies, images)
        return self

    def mark(self, name, review):
        self.library.mark(name, review)
        return self.audit()

    @property
    def rows(self):
        return [(one["kind"], one["images"], one["sides"], one["review"]) for one in self.findings]

    @property
    def people(self):
        return list(members(self.result.people).values())

    @property
    def statuses(self):
        return {one.subject: one.status for one in self.result.identities}

    @property
    def corrections(self):
        return {i: one.subject for i, one in self.result.corrections.items()}


@pytest.fixture
def archive(tmp_path):
    made = []
    yield lambda *scans: made.append(Archive(tmp_path / str(len(made)), *scans)) or made[-1]
    for one in made:
        one.library.close()


BOTH = ["test", "train"]


def test_rescans_under_the_right_id_are_no_finding_and_only_what_was_compared_is_verified(archive):
    found = archive("p T1 1: A", "p T1 2: A", "q T1 1: B", "r T1 1: C", "r PET 1: C", "s T1 1: D - v", "s PET 1: D - v")
    assert found.findings == []
    assert found.statuses == {"A": "verified", "B": "unchecked", "C": "unchecked", "D": "unchecked"}
    assert len({one.reason for one in found.result.identities}) == 4


def test_a_misfiled_scan_is_one_finding_and_its_leak_is_of_one_person(archive):
    found = archive("p T1 1: A train", "q T1 1: A train", "q T1 2: B test", "q T1 3: B test")
    assert found.rows == [("misfiled", [2, 3, 4], BOTH, "open")]
    assert found.findings[0]["reason"].startswith("scan2 (filed under A) is B's")
    assert [case.kind for case in found.result.conflicts] == ["several-ids", "several-people"]
    assert (found.corrections, found.statuses) == ({2: "B"}, {"A": "refuted", "B": "verified"})
    assert [(leak.images, leak.certain) for leak in found.result.leaks] == [([2, 3, 4], True)]
    assert set(found.result.units().values()) == {1}
    assert found.mark(found.findings[0]["finding"], "confirmed").result.units() == {1: 1, 2: 2, 3: 2, 4: 2}


def test_a_copy_without_an_id_is_one_finding_though_it_matches_the_rescans_of_its_original(archive):
    assert archive("p T1 1: A", "p T1 2: A", "p T1 2").rows == [("copy", [2, 3], [], "open")]
    assert archive("p T1 1: - - v", "p T1 2: - - v", "p T1 2").rows == [("copy", [2, 3], [], "open")]
    assert [row[0] for row in archive("p T1 1: A", "p T1 2", "p T1 2").rows] == ["copy", "repeat"]


def test_two_swapped_scans_go_back_to_their_owners(archive):
    found = archive("p T1 1: A", "p T1 2: A", "p T1 3: B", "q T1 1: B", "q T1 2: B", "q T1 3: A")
    assert ([row[0] for row in found.rows], found.corrections) == (["misfiled"] * 2, {3: "A", 6: "B"})


def test_a_stranger_who_matches_nobody_gets_an_unused_id_and_is_no_leak(archive):
    found = archive("q T1 1: A test", "p T1 1: A train", "p T1 2: A train", "r T1 1: A-2 train")
    assert (found.rows, found.corrections) == ([("several-people", [1, 2, 3], [], "open")], {1: "A-3"})
    assert found.result.leaks == []


def test_an_id_is_not_corrected_where_its_other_scans_could_not_be_compared(archive):
    found = archive("p T1 1: A", "a PET 1: A", "p T1 2: B", "b CT 1: B")
    assert ([row[0] for row in found.rows], found.corrections) == (["several-ids"], {})


def test_a_visit_is_one_person_and_its_stranger_is_not(archive):
    assert archive("p T1 1: A - v", "p PET 1: A - v", "p CT 1: A - v").people == [[1, 2, 3]]
    found = archive("q T1 1: A - v", "p T1 1: A - v", "p T1 2: A - v", "p PET 1: A - v")
    assert found.people == [[1], [2, 3, 4]]
    assert archive("q T1 1: - - v", "p T1 1: - - v", "p PET 1: - - v").people == [[1], [2], [3]]


def test_a_visit_does_not_chain_two_people_through_a_scan_that_cannot_be_compared(archive):
    found = archive("p T1 1: A - v", "q PET 1: A - v", "q PET 2: B - w", "q CT 1: B - w")
    assert found.people == [[1], [2, 3], [4]]


def test_a_visit_that_was_copied_whole_or_in_part_is_one_finding(archive):
    study = ["p T1 1: A - v", "p PET 1: A - v"]
    assert archive(*study, "p T1 1: B - w", "p PET 1: B - w").rows == [("several-ids", [1, 2, 3, 4], [], "open")]
    assert archive(*study, "p T1 1: B - w").corrections == {3: "A"}


def test_a_leak_of_scans_that_are_only_alike_is_not_certain_and_a_split_joins_them(archive):
    found = archive("p T1 1: A train", "p~ T1 1: B test")
    assert (found.rows, found.result.leaks[0].certain) == ([("alike", [1, 2], BOTH, "open")], False)
    assert (found.result.groups, found.result.units()) == ({1: 1, 2: 2}, {1: 1, 2: 1})
    found.mark("undecided-1-2", "dismissed").add("p T1 1: A train", "p T1 2: A train")
    assert (found.result.leaks, found.result.units()[2]) == ([], 2)


def test_a_confirmed_link_joins_its_scans_after_a_copy_arrives(archive):
    found = archive("p T1 1: A train", "p~ T1 1: B test").mark("undecided-1-2", "confirmed").add("p T1 1: A train")
    assert found.people == [[1, 2, 3]]
    assert found.rows == [("several-ids", [1, 2, 3], BOTH, "confirmed"), ("copy", [1, 3], [], "open")]
    assert [(leak.images, leak.certain) for leak in found.result.leaks] == [([1, 2, 3], True)]
    assert [(case.finding, case.review) for case in found.result.undecided] == [("undecided-1-2", "confirmed")]
    assert found.mark("undecided-1-2", "open").people == [[1, 3], [2]]


def test_a_confirmed_pair_joins_scans_that_no_longer_match(archive):
    assert archive("p T1 1", "p PET 1").mark("pair-1-2", "confirmed").people == [[1, 2]]


def test_a_dismissed_doubt_holds_when_its_scans_come_to_match(archive):
    found = archive("p T1 1: A", "p T1 2: B").mark("undecided-1-2", "dismissed")
    assert (found.people, found.result.conflicts) == ([[1], [2]], [])


@pytest.mark.parametrize("second", ["p T1 2: B", "q T1 1: A"])
def test_a_dismissed_conflict_reopens_for_a_new_fact_but_not_for_a_copy_or_a_rescan(archive, second):
    found = archive("p T1 1: A", second).mark("conflict-1-2", "dismissed").add("p T1 1: A", "p T1 3: A")
    assert [(case.finding, case.review) for case in found.result.conflicts] == [("conflict-1-2", "dismissed")]
    assert found.corrections == {}
    found.add("p T1 4: C" if second.endswith("B") else "r T1 1: A")
    assert [case.review for case in found.result.conflicts] == ["open"]


def test_a_dismissed_pair_is_not_joined_again_through_a_copy(archive):
    found = archive("p T1 1: A", "p T1 2: B").mark("pair-1-2", "dismissed").add("p T1 1: A")
    assert found.people == [[1, 3], [2]]


def test_a_thousand_copies_are_one_finding_with_a_pair_for_each(archive):
    found = archive(*["p T1 1: A"] * 1000, "p T1 2: A")
    assert [(kind, len(images)) for kind, images, *_ in found.rows] == [("copy", 1000)]
    assert len(found.result.pairs) == 1000
    assert [row["id"] for row in found.copies if row["keep"]] == [1]
    assert found.mark(found.findings[0]["finding"], "confirmed").rows[0][3] == "confirmed"


def test_the_copy_under_the_right_id_is_kept(archive):
    found = archive("p T1 1: B", "q T1 1: B", "p T1 1: A", "p T1 2: A")
    assert [(row["id"], row["keep"]) for row in found.copies] == [(1, False), (3, True)]
    assert "right ID" in found.copies[0]["reason"]


def test_one_id_on_two_sides_is_a_leak_that_can_be_dismissed(archive):
    found = archive("p T1 1: A train", "p PET 1: A test")
    assert found.rows == [("leak", [1, 2], BOTH, "open")]
    assert found.mark("leak-1-2", "dismissed").add("p T1 2: A train").rows == [("leak", [1, 2, 3], [], "dismissed")]
    assert found.add("p T1 3: A val").rows[0][3] == "open"


SCANS = st.tuples(*map(st.sampled_from, ["pqr", ["T1", "PET"], "12", "ABC-", BOTH]))


@given(st.lists(SCANS, min_size=1, max_size=8))
def test_whatever_is_claimed_strangers_stay_apart_and_the_corrections_leave_none_under_one_id(tmp_path_factory, scans):
    def audit_of(subjects):
        rows = [f"{p} {c} {take}: {subjects[i]} {side}" for i, (p, c, take, _, side) in enumerate(scans, 1)]
        found = Archive(tmp_path_factory.mktemp("claims") / "library", *rows)
        found.library.close()
        return found

    claimed = {i: scan[3] for i, scan in enumerate(scans, 1)}
    found = audit_of(claimed)
    assert all(len({scans[i - 1][0] for i in person}) == 1 for person in found.people)
    assert all(
        any(set(leak.images) & set(one["images"]) and one["sides"] for one in found.findings)
        for leak in found.result.leaks
    )
    assert "several-people" not in [case.kind for case in audit_of(claimed | found.corrections).result.conflicts]


def test_two_people_of_whom_some_scans_are_alike_are_not_said_to_differ(tmp_path, monkeypatch):
    scripted = {("T1", "FLAIR"): "same-person", ("FLAIR", "warped"): "different"}
    monkeypatch.setitem(globals(), "verdict", lambda a, b: scripted.get((a.label, b.label), "unknown"))
    archive = Archive(tmp_path / "library", "T1: A", "FLAIR: A", "warped: A")
    assert [case.kind for case in archive.result.conflicts] == ["several-people"]
    scripted["T1", "warped"] = "alike"
    result = archive.audit().result
    assert (result.conflicts, [case.kind for case in result.undecided]) == ([], ["not-comparable"])
