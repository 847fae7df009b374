"""The `anatsim images` commands that compare scans. A report's code is imported only when it is wanted: it is slow."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from anatsim import images
from anatsim.cli.command import FOUND, Outcome
from anatsim.cli.library import contents_lines, describe, first_of, open_library, options_of, skipped_lines
from anatsim.errors import InputError
from anatsim.output import OutputFolder
from anatsim.progress import Progress
from anatsim.results.audit import AuditRecord, failures, not_checked, title
from anatsim.results.graph import nearest_edges, scan_names
from anatsim.results.scans import Contents, TwoScansRecord, evidence_sentence, verdict_words
from anatsim.results.split import split_sentences

_LONGEST_NAME = 60


def graph(args: Namespace, progress: Progress) -> Outcome:
    if args.output:
        from anatsim.report.images import GRAPH_FILES, write_graph

        folder = output_folder(args, *GRAPH_FILES)
    with open_library(args) as library:
        record = images.run_graph(library, args.sources, options_of(args), progress)
    if args.output:
        record["report"] = str(write_graph(record, folder))
    names = scan_names(record)
    closest = {frozenset((edge["a"], edge["b"])): edge for edge in nearest_edges(record)}
    lines = [
        f"{edge['distance']:.4f}  {names[edge['a']]} and {names[edge['b']]}"
        for edge in sorted(closest.values(), key=lambda edge: edge["distance"])
    ]
    head = [*contents_lines(record, len(names)), "Nearest neighbours, by Jaccard distance:"]
    return outcome(record, *head, *first_of(lines), record["note"])


def audit(args: Namespace, progress: Progress) -> Outcome:
    if args.output:
        from anatsim.report.audit import AUDIT_FILES, write_audit

        folder = output_folder(args, *AUDIT_FILES)
    with open_library(args) as library:
        record = images.run_audit(library, args.sources, options_of(args), progress)
        if args.output:
            record["report"] = str(write_audit(record, library, folder, progress))
    return _audit_outcome(record, args)


def check(args: Namespace, progress: Progress) -> Outcome:
    if args.output:
        from anatsim.report.audit import AUDIT_FILES, write_audit

        folder = output_folder(args, *AUDIT_FILES)
    with images.run_check(args.library, args.sources, options_of(args), progress) as done:
        if args.output:
            done.record["report"] = str(write_audit(done.record, done.library, folder, progress))
    return _audit_outcome(done.record, args)


def split(args: Namespace, progress: Progress) -> Outcome:
    if len(sizes := dict(args.sizes)) < len(args.sizes):
        raise InputError("Two of --sizes have one name. Rename one.")
    plan = images.SplitPlan(
        sizes=sizes,
        folds=args.folds,
        balance=args.balance,
        fresh=args.fresh,
        keep_test=bool(args.nnunet),
        seed=args.seed,
    )
    for path in map(Path, filter(None, [args.output, args.nnunet])):
        OutputFolder(path.parent, options_of(args).tables).check(path.name)
    with images.open_library(args.library, options=options_of(args)) as library:
        record = images.run_split(library, plan, options_of(args), progress)
    images.write_split(record, args.output, args.nnunet)
    written = " and ".join(filter(None, [args.output, args.nnunet]))
    return Outcome(record, "\n".join([*split_sentences(record), f"Wrote {written}."]))


def query(args: Namespace, progress: Progress) -> Outcome:
    with images.Library(args.library) as library:
        record = images.run_query(library, args.image, options_of(args), progress)
    lines = [
        f"{hit['id']:>6} {hit['distance']:8.4f} {hit['matches']:>7}  {verdict_words(hit):<22} {describe(hit)}"
        for hit in record["neighbours"]
    ]
    return Outcome(record, "\n".join([f"    id distance matches  {'verdict':<22} source", *lines]))


def pair(args: Namespace, progress: Progress) -> Outcome:
    if args.output:
        from anatsim.report.images import write_pair

        folder = output_folder(args, "report.html")
    with images.Library(args.library) as library:
        first, voxels = _id_or_path(args.a, library), bool(args.output or args.voxels)
        exhibit = images.run_pair(library, first, args.b, options_of(args), voxels, progress)
    record = exhibit.record
    if args.voxels:
        images.save_voxels(exhibit, args.voxels)
    if args.output:
        record["report"] = str(write_pair(exhibit, folder))
    return outcome(record, f"{record['a']['name']} and {record['b']['name']}", evidence_sentence(record))


def _audit_outcome(record: AuditRecord, args: Namespace) -> Outcome:
    lines = []
    for one in record["findings"]:
        name = one["finding"] if len(one["finding"]) <= _LONGEST_NAME else f"{one['finding'][:_LONGEST_NAME]}..."
        mark = "" if "delivery" in record else f" [{name}, {one['review']}]"
        lines.append(f"{title(one)}{mark}\n    {one['reason']} {one['cure']}".rstrip())
    text = [record["summary"], *record["notes"], *first_of(lines), *skipped_lines(record)]
    if failed := failures(record, args.fail_on):
        text.append(f"Failed on: {', '.join(failed)}.")
    if unchecked := " or ".join(not_checked(record, args.fail_on)):
        gap = f"No {unchecked} could have been found, as the scans have no split or no IDs."
        record["warnings"].append(gap)
        if not (failed or args.labels):
            with images.Library(args.library, read_only=True) as library:
                labels = images.latest_labels(library)
            if labels:
                raise InputError(f"{gap} An earlier audit had labels. Give them again: --labels {labels}")
    return replace(outcome(record, *text), status=FOUND if failed else 0)


def _id_or_path(word: str, library: images.Library) -> int | str:
    """A number may be either, since folders of DICOM files are often named so."""
    if not (number := word.removeprefix("id:")).isdecimal():
        return word
    if number != word or not Path(word).exists():
        return int(number)
    if any(image.id == int(number) for image in library.images()):
        raise InputError(f"{word}: is both a path and an image's id. Write ./{word} or id:{word}.")
    return word


def output_folder(args: Namespace, *names: str) -> OutputFolder:
    """The folder of -o. A user's own file in the way of `names` is refused before any work."""
    folder = OutputFolder(args.output, options_of(args).tables)
    folder.check(*names)
    return folder


def outcome(record: Contents | TwoScansRecord, *lines: str) -> Outcome:
    return Outcome(record, "\n".join([*lines, *([f"Report: {record['report']}"] if "report" in record else [])]))
