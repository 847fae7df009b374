"""The report of an audit or a check, for triage: what to do first, each finding, and what was not checked."""

import os
import shlex
import subprocess
from pathlib import Path

from anatsim.images import Library, exhibits
from anatsim.io.tables import Table
from anatsim.progress import Progress, silent, track
from anatsim.report.images import GRAPH_FILES, Output, folder_of, graph_sections
from anatsim.report.page import Card, Part, Picture, Section, Steps, write_report, write_tables
from anatsim.report.scans import evidence_picture
from anatsim.results import audit, scans
from anatsim.results.audit import AuditRecord, FindingRecord
from anatsim.results.graph import GraphImage

MAX_PICTURES = 100
MAX_CARDS = 1000
MAX_ROWS = 5000
"""Of the table of identities, which is searched more than read."""

AUDIT_FILES = (
    *GRAPH_FILES,
    *("findings.csv", "people.csv", "copies.csv"),
    *("conflicts.csv", "undecided.csv", "pairs.csv", "groups.csv", "transforms.csv"),
)

_CORRECTED = "corrected-labels.csv"
_SCANS_IN_A_CARD = 12


def write_audit(record: AuditRecord, library: Library, output: Output, progress: Progress = silent) -> Path:
    """Write the report on the result of `run_audit` or `run_check` into a folder, and return the path of report.html.

    Examples
    --------
    >>> from anatsim import images
    >>> with images.Library("scans.anatsim") as library:
    ...     write_audit(images.run_audit(library), library, "audit").name  # doctest: +SKIP
    'report.html'
    """
    steps = audit.next_steps(record)
    sections = [Section("What to do", [Steps(steps)])] if steps else []
    sections += [
        Section("Findings", _cards(record, library, progress)),
        Section("Skipped", [scans.skipped_table(record)], folded=all(skip["harmless"] for skip in record["skipped"])),
        Section("Each claimed identity", [audit.people_table(record)], folded=True, rows=MAX_ROWS),
        Section("Copies: keep or drop", [audit.copies_table(record)], folded=True),
        Section("Undecided", [audit.cases_table("undecided", record["undecided"])], folded=True),
        Section("Matching pairs", [audit.pairs_table(record)], folded=True),
        Section("Groups", [audit.groups_table(record)], folded=True),
    ]
    tables = [audit.findings_table(record), audit.cases_table("conflicts", record["conflicts"])]
    tables.append(audit.transforms_table(record))
    if any(image["sides"] for image in record["images"]):
        tables.append(audit.leaks_table(record))
    title = "Check of a delivery" if "delivery" in record else "Audit of a library of scans"
    with folder_of(output) as folder:
        folder.discard("leaks.csv")
        # The corrected labels of an earlier audit may be this one's labels, or may have been edited.
        if not (folder.path / _CORRECTED).exists() or folder.is_ours(folder.path / _CORRECTED):
            tables.append(audit.corrected_labels_table(record))
        write_tables(folder, tables)
        sections += graph_sections(folder, record, audit.matched(record), audit.in_conflict(record), folded=True)
        lead = [record["summary"], *record["notes"], scans.PRIVACY]
        return write_report(folder, title, lead, sections, record["warnings"], searchable=True)


def _cards(record: AuditRecord, library: Library, progress: Progress) -> list[Part]:
    findings, images = record["findings"][:MAX_CARDS], {image["id"]: image for image in record["images"]}
    shown = [(one["shown"][0], one["shown"][1]) for one in findings if one["review"] != "dismissed"]
    drawn = list(dict.fromkeys((a, b) for a, b in shown if a != b))[:MAX_PICTURES]
    evidence = exhibits(library, track(drawn, "Drawing the evidence", progress), record.get("searched", 0))
    pictures = {pair: evidence_picture(exhibit) for pair, exhibit in zip(drawn, evidence, strict=True)}
    pairs = {(pair["a"], pair["b"]): pair for pair in record["pairs"]}
    parts: list[Part] = []
    for one in findings:
        a, b = one["shown"]
        content: list[str | Picture | Table] = [one["reason"], _scans_table(one, images)]
        if (a, b) in pictures:
            content.append(pictures[a, b])
        if len(one["pairs"]) > 1:
            its = [pairs[i, j] for i, j in one["pairs"] if (i, j) in pairs]
            content.append(_pairs_table(its, images, can_mark="delivery" not in record))
        commands = _commands(record, one, can_draw=a != b and (a, b) not in pictures)
        parts.append(Card(audit.title(one), audit.TITLES[one["kind"]], one["review"], content, one["cure"], commands))
    if len(record["findings"]) > MAX_CARDS:
        parts.append(f"These are the first {MAX_CARDS:,} of {len(record['findings']):,}. All are in findings.csv.")
    return parts or ["None."]


def _scans_table(finding: FindingRecord, images: dict[int, GraphImage]) -> Table:
    ids = list(dict.fromkeys([*finding["shown"], *finding["images"]]))
    rows = [
        {
            "scan": image["name"],
            "filed under": image["subject"],
            "side": image["split"],
            "date": _date(image["tags"].get("StudyDate", "")),
            "series": " ".join(image["tags"].get(name, "") for name in ("Modality", "SeriesNumber")).strip(),
            "left and right": None if image["oriented"] else "unknown",
            "id": image["id"],
            "path": image["source"],
        }
        for image in (images[i] for i in ids[:_SCANS_IN_A_CARD])
    ]
    more = f"And {len(ids) - len(rows):,} more, which findings.csv lists." if len(ids) > len(rows) else ""
    return Table.of("", [column for column in rows[0] if any(row[column] for row in rows)], rows, more)


def _pairs_table(pairs: list[audit.MatchRecord], images: dict[int, GraphImage], can_mark: bool) -> Table:
    rows = [
        [images[pair["a"]]["name"], images[pair["b"]]["name"], scans.verdict_words(pair), pair["finding"]]
        for pair in pairs
    ]
    columns = ["this scan", "matches", "as", "to mark it alone"][: None if can_mark else -1]
    return Table("", columns, [row[: len(columns)] for row in rows])


def _commands(record: AuditRecord, finding: FindingRecord, can_draw: bool) -> list[str]:
    """A delivery's scans are in no library, so nothing can be marked or drawn later."""
    if "delivery" in record:
        return []
    reviews = ["confirmed", "dismissed"] if finding["review"] == "open" else ["open"]
    commands = [["mark", record["library"], finding["finding"], review] for review in reviews]
    if can_draw:
        commands.append(
            ["pair", record["library"], f"id:{finding['shown'][0]}", str(finding["shown"][1]), "-o", "pair"]
        )
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return [join(["anatsim", "images", *words]) for words in commands]


def _date(text: str) -> str:
    return f"{text[:4]}-{text[4:6]}-{text[6:]}" if len(text) == 8 and text.isdecimal() else text
