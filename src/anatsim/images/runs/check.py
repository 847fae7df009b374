"""The audit of a delivery against an archive, which does not change."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from anatsim.errors import InputError, listing
from anatsim.images.audit.candidates import candidates_in
from anatsim.images.audit.labels import read_labels
from anatsim.images.library import Image, Library, finding_name, parse_finding
from anatsim.images.matching import content_of
from anatsim.images.records import outdated
from anatsim.images.runs.audit import audited
from anatsim.images.runs.contents import DEFAULTS, RunOptions, Sources, check_inputs
from anatsim.images.runs.survey import prepare, survey
from anatsim.progress import Progress, silent
from anatsim.results.audit import AuditRecord, FindingRecord, MatchRecord, summary
from anatsim.results.scans import outdated_warnings


@dataclass(frozen=True)
class DeliveryCheck:
    """A check's record, and the scratch library of the scans that it names, from which its report is drawn."""

    record: AuditRecord
    library: Library


@contextmanager
def run_check(
    archive: str | Path, sources: Sources, options: RunOptions = DEFAULTS, progress: Progress = silent
) -> Iterator[DeliveryCheck]:
    """Audit new scans among themselves and against a library, without adding them to it.

    They go in a scratch library, with those of the archive that they resemble or share an ID with. That is audited,
    and is deleted when the `with` block ends. The archive's images keep their ids, and the delivery's lie above them.

    Examples
    --------
    >>> from anatsim import images
    >>> with images.run_check("scans.anatsim", ["delivery"]) as check:
    ...     [finding["kind"] for finding in check.record["findings"]]
    ['repeat']
    """
    check_inputs(sources, options)
    with (
        Library(archive, read_only=True) as stored,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        Library(Path(scratch, "delivery.anatsim"), stored.spacing, create=True) as library,
    ):
        library.copy_from(stored, [])  # so that no id is used in both
        contents = prepare(library, sources, options, progress)
        contents["library"] = str(stored.path)
        if not (delivery := library.images()):
            reasons = [f"{skip['source']}: {skip['reason']}" for skip in contents["skipped"]]
            raise InputError(f"No scan of the delivery could be read. Skipped {listing(reasons, 3)}")
        places, everything = {image.place for image in delivery}, stored.images()
        others = [image for image in everything if image.place not in places]
        if known := len(everything) - len(others):
            contents["warnings"].append(f"{known} scans of the delivery are in the library already, at the same paths.")
        contents["outdated"] = outdated(others)
        contents["warnings"] += outdated_warnings(contents["outdated"])

        labels = read_labels(options.labels, [*others, *delivery], options.split)
        subjects = {labels.subjects[image.id] for image in delivery if image.id in labels.subjects}
        candidates = candidates_in(stored, library, progress, options.scheduler) if others else []
        resembling = {image.id for image in candidates}
        related = [image for image in others if image.id in resembling or labels.subjects.get(image.id) in subjects]
        library.copy_from(stored, related)
        _copy_marks(stored, library, related)

        ids = frozenset(image.id for image in delivery)
        found = survey(library, contents, options, progress, labels)
        searched = len({content_of(image) for image in [*others, *delivery]})
        _, record = audited(library, found, options, progress, ids, searched)
        record["searched"] = searched
        yield DeliveryCheck(_about(record, ids), library)


def _copy_marks(archive: Library, library: Library, images: list[Image]) -> None:
    copied = {image.id for image in images}
    for name, review in archive.marks().items():
        kind, ids = parse_finding(name)
        if len(kept := copied.intersection(ids)) > 1:
            library.mark(finding_name(kind, kept), review)


def _about(record: AuditRecord, delivery: frozenset[int]) -> AuditRecord:
    """Leave out what concerns the archive alone."""
    record["delivery"] = sorted(delivery)
    record["pairs"] = [pair for pair in record["pairs"] if delivery & {pair["a"], pair["b"]}]
    record["findings"] = [one for one in record["findings"] if delivery.intersection(one["images"])]
    for one in record["findings"]:
        if delivery.isdisjoint(one["shown"]):
            one["shown"] = _with_delivered(one, record["pairs"], delivery)
    record["people"] = [one for one in record["people"] if delivery.intersection(one["images"])]
    record["leaks"] = [one for one in record["leaks"] if delivery.intersection(one["images"])]
    for kind in ("conflicts", "undecided"):
        record[kind] = [one for one in record[kind] if delivery.intersection(one["images"])]
    originals = {one["original"] for one in record["copies"] if one["id"] in delivery}
    record["copies"] = [one for one in record["copies"] if one["id"] in delivery or one["id"] in originals]
    record["summary"] = summary(record)
    return record


def _with_delivered(finding: FindingRecord, pairs: list[MatchRecord], delivery: frozenset[int]) -> list[int]:
    """Two scans to show, of which one was delivered: the finding's first among the delivery's `pairs`, if any."""
    ids = set(finding["images"])
    matched = ([pair["a"], pair["b"]] for pair in pairs if pair["a"] in ids and pair["b"] in ids)
    return next(matched, [finding["shown"][0], min(delivery & ids)])
