"""The record of an audit or a check, with its tables and sentences. docs/audit.md explains the fields."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NotRequired, TypedDict

from anatsim.errors import listing
from anatsim.io.tables import Table
from anatsim.results.graph import GraphImage, GraphRecord
from anatsim.results.scans import MATRIX_COLUMNS, EvidenceRecord, counted, matrix_cells

TITLES = {
    "misfiled": "Filed under another person",
    "several-people": "One ID, several people",
    "several-ids": "One person, several IDs",
    "leak": "One person across the split",
    "copy": "Copies",
    "mirrored": "Left and right swapped",
    "repeat": "One person, without an ID",
    "alike": "Alike",
    "relatives": "Relatives who match",
}
"""The kinds of finding, the worst first."""

FAILURES = ("leak", "conflict", "copy")
"""What an audit can be asked to fail on."""


class MatchRecord(EvidenceRecord):
    """Two images that show one person."""

    a: int
    b: int
    finding: str
    review: str


class CaseRecord(TypedDict):
    """A conflict, or an undecided case."""

    kind: str
    images: list[int]
    reason: str
    shown: list[int]
    finding: str
    review: str


class FindingRecord(CaseRecord):
    """One mistake. `pairs` are its evidence. It has `sides` if it puts one person on several sides of the split."""

    cure: str
    pairs: list[list[int]]
    sides: list[str]
    certain: bool


class LeakRecord(TypedDict):
    group: int
    images: list[int]
    subjects: list[str]
    sides: list[str]
    certain: bool
    finding: str
    review: str


class IdentityRecord(TypedDict):
    """A claimed identity, whose `status` is "verified", "refuted" or "unchecked"."""

    subject: str
    status: str
    reason: str
    images: list[int]


class CopyRecord(TypedDict):
    """Whether to keep a scan that has copies. `original` is the best of them.

    `caution` is empty unless deleting the file of a copy to drop would lose another scan too.
    """

    id: int
    original: int
    keep: bool
    reason: str
    caution: str


class AuditRecord(GraphRecord):
    """The result of `audit`; or of `check`, which names the images of its `delivery`.

    A check's `searched` is the number of different scans in the library and the delivery together.
    """

    summary: str
    notes: list[str]
    findings: list[FindingRecord]
    people: list[IdentityRecord]
    pairs: list[MatchRecord]
    conflicts: list[CaseRecord]
    undecided: list[CaseRecord]
    leaks: list[LeakRecord]
    copies: list[CopyRecord]
    deleted: list[int]
    split_column: str
    delivery: NotRequired[list[int]]
    searched: NotRequired[int]


def failures(record: AuditRecord, wanted: Collection[str] = FAILURES) -> list[str]:
    """Those of `wanted` that the audit found, and that were not dismissed."""
    found = {
        "leak": any(leak["review"] != "dismissed" for leak in record["leaks"]),
        "conflict": any(case["review"] != "dismissed" for case in record["conflicts"]),
        "copy": any(not copy["keep"] for copy in record["copies"]),
    }
    return [kind for kind in FAILURES if kind in wanted and found[kind]]


def not_checked(record: AuditRecord, wanted: Collection[str] = FAILURES) -> list[str]:
    """Those of `wanted` that the audit could not have found: leaks without a split, and conflicts without IDs."""
    needs = {"leak": "sides", "conflict": "subject"}
    images = audited_images(record)
    return [kind for kind in needs if kind in wanted and not any(image.get(needs[kind]) for image in images)]


def with_review(record: AuditRecord, finding: str, review: str) -> AuditRecord:
    """A record that shows a new mark at once. What follows from the mark takes another audit."""
    marked = record.copy()
    marked["findings"] = [{**one, "review": review} if one["finding"] == finding else one for one in record["findings"]]
    marked["pairs"] = [{**one, "review": review} if one["finding"] == finding else one for one in record["pairs"]]
    marked["leaks"] = [{**one, "review": review} if one["finding"] == finding else one for one in record["leaks"]]
    for kind in ("conflicts", "undecided"):
        marked[kind] = [{**one, "review": review} if one["finding"] == finding else one for one in record[kind]]
    return marked


def audited_images(record: AuditRecord) -> list[GraphImage]:
    """The images that the record is about: not the deleted ones, and of a check only the delivery."""
    wanted = set(record.get("delivery", [image["id"] for image in record["images"]])).difference(record["deleted"])
    return [image for image in record["images"] if image["id"] in wanted]


def unread(record: AuditRecord) -> int:
    """How many scans were skipped."""
    return sum(not skip["harmless"] for skip in record["skipped"])


def matched(record: AuditRecord) -> list[tuple[int, int]]:
    """The matching pairs that were not dismissed."""
    return [(pair["a"], pair["b"]) for pair in record["pairs"] if pair["review"] != "dismissed"]


def in_conflict(record: AuditRecord) -> list[int]:
    """The images of the conflicts that were not dismissed."""
    return [i for case in record["conflicts"] if case["review"] != "dismissed" for i in case["images"]]


def title(finding: FindingRecord) -> str:
    """The kind of a finding in words, with the sides that it joins."""
    across = f", in {' and '.join(finding['sides'])}" if finding["sides"] else ""
    return "One person" + across if finding["kind"] == "leak" and across else TITLES[finding["kind"]] + across


def how_much_was_checked(record: AuditRecord) -> str:
    """The first sentence of every summary."""
    images = audited_images(record)
    skipped, claimed = unread(record), sum(bool(image["subject"]) for image in images)
    featureless = sum(not image["features"] for image in images)
    sentence = f"Checked {len(images):,} of {counted(len(images) + skipped, 'scan')}"
    gaps = [f"{skipped:,} skipped"] if skipped else []
    if featureless:
        gaps.append(f"{featureless:,} without keypoints, whose matches may be missed")
    if outdated := len(record["outdated"]):
        whose = "of the library's " if "delivery" in record else ""
        gaps.append(f"{outdated:,} {whose}without a sketch, whose matches in other contrasts may be missed")
    if gaps:
        sentence += f" ({'; '.join(gaps)})"
    if not claimed:
        return f"{sentence}, but no identity, as none of them has an ID or a label."
    statuses = Counter(person["status"] for person in record["people"])
    verdicts = ", ".join(f"{statuses[status]:,} {status}" for status in ("verified", "refuted", "unchecked"))
    sentence += f" and {counted(len(record['people']), 'ID')}: {verdicts}"
    if single := sum(one["status"] == "unchecked" and len(one["images"]) == 1 for one in record["people"]):
        sentence += f" ({single:,} with only one scan)"
    return (
        f"{sentence}; only {claimed:,} of {len(images):,} scans have an ID."
        if claimed < len(images)
        else f"{sentence}."
    )


def summary(record: AuditRecord) -> str:
    """How much was checked, then what was found. It is an all-clear only if nothing went unchecked."""
    images, sentences = audited_images(record), [how_much_was_checked(record)]
    complete = not (unread(record) or record["outdated"]) and all(one["subject"] and one["features"] for one in images)
    if record["deleted"]:
        sentences.append(f"Left out: {counted(len(record['deleted']), 'scan')} deleted from the audited folders.")

    standing = [one for one in record["findings"] if one["review"] != "dismissed"]
    if standing:
        kinds = Counter(TITLES[one["kind"]] for one in standing)
        listed = "; ".join(f"{kind[0].lower()}{kind[1:]}: {count:,}" for kind, count in kinds.items())
        sentences.append(f"{counted(len(standing), 'finding')} ({listed}).")
    elif not complete or any(person["status"] == "unchecked" for person in record["people"]):
        sentences.append("What could be checked shows no mistake, but the rest may hold some.")
    else:
        sentences.append("No mistake was found.")
    if any(image.get("sides") for image in images):
        sentences.append(_leak_sentence(record, sum(not image.get("sides") for image in images)))
    return " ".join(sentences)


def next_steps(record: AuditRecord) -> list[str]:
    """What to do, in order."""
    steps = []
    if skipped := unread(record):
        steps.append(f"Mend or remove {counted(skipped, 'skipped scan')}. Nothing is known of what was skipped.")
    if waiting := sum(one["review"] == "open" for one in record["findings"]):
        marking = "" if "delivery" in record else " Confirm or dismiss each; the library keeps your marks."
        steps.append(f"Look at {counted(waiting, 'open finding')}, from the top.{marking}")
    if corrected := sum(bool(image.get("corrected_subject")) for image in record["images"]):
        steps.append(f"Correct the ID of {counted(corrected, 'scan')}. corrected-labels.csv proposes how.")
    if dropped := sum(not copy["keep"] for copy in record["copies"]):
        steps.append(f"Drop {counted(dropped, 'copy', 'copies')}. copies.csv says which, and why.")
    if "delivery" not in record and failures(record, ["leak"]):
        steps.append("Mend the split with anatsim images split, and audit the new one.")
    return steps


def findings_table(record: AuditRecord) -> Table:
    images = {image["id"]: image for image in record["images"]}
    rows = []
    for one in record["findings"]:
        subjects = list(dict.fromkeys(images[i]["subject"] or "no ID" for i in one["images"]))
        names = listing([images[i]["name"] for i in one["images"]], 5)
        cells = [title(one), listing(subjects, 5), names, one["reason"], one["cure"], one["review"], one["finding"]]
        rows.append([*cells, _joined(one["images"])])
    return Table("findings", ["what", "subjects", "scans", "reason", "cure", "review", "finding", "images"], rows)


def people_table(record: AuditRecord) -> Table:
    """The refuted IDs first, then the unchecked ones that have several scans."""
    order = {"refuted": 0, "unchecked": 1, "verified": 2}
    people = sorted(record["people"], key=lambda one: (order[one["status"]], len(one["images"]) == 1))
    rows = [[one["subject"], one["status"], len(one["images"]), one["reason"]] for one in people]
    return Table("people", ["subject", "status", "scans", "reason"], rows)


def copies_table(record: AuditRecord) -> Table:
    images = {image["id"]: image for image in record["images"]}
    rows = []
    for one in record["copies"]:
        image, best, action = images[one["id"]], images[one["original"]], "keep" if one["keep"] else "drop"
        advice = [one["reason"], one["caution"]]
        rows.append([one["id"], action, image["name"], best["name"], *advice, image["source"], image["part"]])
    columns = ["id", "action", "name", "best_copy", "reason", "caution", "file", "part"]
    return Table("copies", columns, rows, "Nothing is deleted for you.")


def corrected_labels_table(record: AuditRecord) -> Table:
    """A labels file with every correction that was not dismissed. An image on two sides has two rows."""
    rows = []
    for image in audited_images(record):
        subject, visit = image["corrected_subject"] or image["subject"], f"visit-{image['visit']}"
        rows += [
            [image["source"], image["part"], subject, image["subject"], side, visit] for side in image["sides"] or [""]
        ]
    return Table("corrected-labels", ["file", "part", "subject", "filed_under", record["split_column"], "visit"], rows)


def pairs_table(record: AuditRecord) -> Table:
    images = {image["id"]: image for image in record["images"]}
    rows = [
        dict(pair, subject_a=a["subject"], subject_b=b["subject"], source_a=a["source"], source_b=b["source"])
        | ({"mirrored": "unknown"} if pair["mirrored"] is None else {})
        for pair in record["pairs"]
        for a, b in [(images[pair["a"]], images[pair["b"]])]
    ]
    evidence = ["verdict", "matches", "mirrored", "affine", "review"]
    return Table.of("pairs", ["a", "b", "subject_a", "subject_b", *evidence, "source_a", "source_b", "finding"], rows)


def transforms_table(record: AuditRecord) -> Table:
    rows = [[pair["a"], pair["b"], *matrix_cells(pair["transform"])] for pair in record["pairs"]]
    return Table("transforms", ["a", "b", *MATRIX_COLUMNS], rows)


def cases_table(name: str, cases: list[CaseRecord]) -> Table:
    """Of the conflicts, or of the undecided cases."""
    rows = [[case["finding"], _joined(case["images"]), case["reason"], case["review"]] for case in cases]
    return Table(name, ["finding", "images", "reason", "review"], rows)


def leaks_table(record: AuditRecord) -> Table:
    rows = [
        dict(leak, subjects=_joined(leak["subjects"]), sides=_joined(leak["sides"]), images=_joined(leak["images"]))
        for leak in record["leaks"]
    ]
    return Table.of("leaks", ["group", "subjects", "sides", "images", "certain", "review"], rows)


def groups_table(record: AuditRecord) -> Table:
    advice = "A person is the scans that match or are of one visit. A group also joins those that share an ID."
    columns = ["id", "group", "person", "subject", "split", "source", "visit"]
    return Table.of("groups", columns, audited_images(record), advice)


def _leak_sentence(record: AuditRecord, sideless: int) -> str:
    certain = [leak["certain"] for leak in record["leaks"] if leak["review"] != "dismissed"]
    sentence = f"People found on more than one side of the split: {sum(certain):,}"
    if not all(certain):
        sentence += f", and perhaps {certain.count(False):,} more"
    return f"{sentence}; on no side: {counted(sideless, 'scan')}." if sideless else f"{sentence}."


def _joined(values: Iterable[int | str]) -> str:
    return ", ".join(map(str, values))
