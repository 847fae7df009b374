"""The audit of a library, as a record."""

from pathlib import Path

from anatsim.errors import listing
from anatsim.images.audit.cases import Case
from anatsim.images.audit.copies import keep_or_drop
from anatsim.images.audit.findings import Audit, Leak, audit_library
from anatsim.images.audit.joining import numbering, sharing
from anatsim.images.audit.labels import read_relations
from anatsim.images.audit.links import MatchedPair
from anatsim.images.audit.triage import triage
from anatsim.images.library import Cache, Image, Library
from anatsim.images.records import evidence_record
from anatsim.images.runs.contents import DEFAULTS, RunOptions, Sources
from anatsim.images.runs.survey import Survey, prepare, survey
from anatsim.progress import Progress, silent
from anatsim.results.audit import AuditRecord, CaseRecord, LeakRecord, MatchRecord, summary

LATEST_CLAIMS: Cache[str] = Cache("latest claims", 1)
"""The labels, relations and split column of the latest audit that had any. A split takes them by default."""


def run_audit(
    library: Library, sources: Sources = (), options: RunOptions = DEFAULTS, progress: Progress = silent
) -> AuditRecord:
    """Add what is new among the sources, and find the library's copies, repeat scans, wrong IDs and leaks.

    Returns
    -------
    AuditRecord
        The JSON of `anatsim images audit`. `anatsim.report.audit.write_audit` makes the report from it.

    Examples
    --------
    >>> from anatsim import images
    >>> with images.Library("scans.anatsim") as library:
    ...     record = images.run_audit(library, options=images.RunOptions(labels="labels.csv"))
    >>> worst = record["findings"][0]
    >>> worst["kind"], worst["sides"]
    ('several-ids', ['test', 'train'])
    """
    found = survey(library, prepare(library, sources, options, progress), options, progress)
    audit, record = audited(library, found, options, progress)
    paths = {"labels": options.labels, "relations": options.relations}
    claims = {name: str(Path(path).absolute()) for name, path in paths.items() if path}
    if options.split:
        claims["split"] = options.split
    # An audit that knows of no split may have been run without its labels by mistake.
    if (claims or audit.sides) and claims != (earlier := library.recall(LATEST_CLAIMS)):
        library.remember(LATEST_CLAIMS, claims, outdated=earlier.keys() - claims.keys())
    return record


def latest_labels(library: Library) -> str | None:
    """The labels file of the library's latest audit that had one."""
    return library.recall(LATEST_CLAIMS).get("labels")


def audited(
    library: Library,
    found: Survey,
    options: RunOptions,
    progress: Progress,
    delivery: frozenset[int] = frozenset(),
    searched: int = 0,
) -> tuple[Audit, AuditRecord]:
    """The audit of a surveyed library, and its record. A check gives its `delivery`, and what it `searched`."""
    labels, column = found.labels, options.split or "split"
    relations = read_relations(options.relations, labels)
    if options.split:
        labels.required_column(options.split)
    audit = audit_library(library, found.graph, labels, relations, options.scheduler, progress, column, searched)
    images = {image.id: image for image in found.graph.images}
    names = {image["id"]: image["name"] for image in found.record["images"]}
    visits = numbering(images, sharing(audit.labels.visits))
    for image in found.record["images"]:
        i = image["id"]
        image["person"], image["group"], image["visit"] = audit.people.get(i, i), audit.groups.get(i, i), visits[i]
        image["sides"] = audit.sides.get(i, [])
        image["split"] = ", ".join(image["sides"]) or None
        image["corrected_subject"] = audit.corrections[i].subject if i in audit.corrections else None
    copies = keep_or_drop(audit, library, delivery)
    record: AuditRecord = {
        **found.record,
        "warnings": found.record["warnings"] + relations.warnings + _out_of_date(audit, names),
        "summary": "",
        "notes": labels.notes,
        "findings": triage(audit, names, copies, {i for i, image in images.items() if image.oriented}),
        "people": [
            {"subject": one.subject, "status": one.status, "reason": one.reason, "images": one.images}
            for one in audit.identities
        ],
        "pairs": [_pair_record(pair, images[pair.a], images[pair.b]) for pair in audit.pairs],
        "conflicts": [_case_record(case) for case in audit.conflicts],
        "undecided": [_case_record(case) for case in audit.undecided],
        "leaks": [_leak_record(leak) for leak in audit.leaks],
        "copies": copies,
        "deleted": [i for i, state in audit.states.items() if state == "deleted"],
        "split_column": column,
    }
    record["summary"] = summary(record)
    return audit, record


def _pair_record(pair: MatchedPair, a: Image, b: Image) -> MatchRecord:
    evidence = evidence_record(pair.evidence, a, b)
    return {"a": pair.a, "b": pair.b, **evidence, "finding": pair.finding, "review": pair.review}


def _case_record(case: Case) -> CaseRecord:
    return {
        "kind": case.kind,
        "images": case.images,
        "reason": case.reason,
        "shown": list(case.shown),
        "finding": case.finding,
        "review": case.review,
    }


def _leak_record(leak: Leak) -> LeakRecord:
    return {
        "group": leak.group,
        "images": leak.images,
        "subjects": leak.subjects,
        "sides": leak.sides,
        "certain": leak.certain,
        "finding": leak.finding,
        "review": leak.review,
    }


def _out_of_date(audit: Audit, names: dict[int, str]) -> list[str]:
    """A curator who has changed or moved a scan must learn why it is still found."""
    named = {i for pair in audit.pairs for i in (pair.a, pair.b)}
    named.update(i for case in audit.conflicts + audit.undecided for i in case.images)
    stale = [f"{i} ({names[i]})" for i in sorted(named) if audit.states[i] in ("changed", "unreachable")]
    warning = (
        f"Some scans that match have changed or cannot be reached, and count as they were added: {listing(stale, 8)}. "
        "Mount their disk and add their folder again, or remove them from the library."
    )
    return [warning] if stale else []
