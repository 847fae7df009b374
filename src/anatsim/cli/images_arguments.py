"""The arguments of the `anatsim images` commands."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from typing import Any

from anatsim.cli.command import Commands, add_command, positive

_SOURCE = "an image, a .key file, a folder, a zip file, a Slicer DICOM database or another library"
_RELATIONS = "declared relatives: subject_a, subject_b, relation"
_IMAGE = "an image file, or one DICOM series' folder"
_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}


def add_commands(commands: Commands) -> None:
    """Declare the commands."""

    def on_library(name: str, handler: str, summary: str) -> ArgumentParser:
        parser = add_command(commands, name, f"anatsim.cli.{handler}", summary)
        parser.add_argument("library", metavar="LIBRARY", help="the library's file, such as scans.anatsim")
        return parser

    extract = add_command(commands, "extract", "anatsim.cli.library:extract", "write one scan's features as .key")
    extract.add_argument("image", metavar="IMAGE", help=_IMAGE)
    extract.add_argument("-o", "--output", metavar="OUT.key", required=True)
    grid = extract.add_mutually_exclusive_group()
    grid.add_argument("--as-stored", action="store_true", help="take the array as it is, and write voxel positions")
    grid.add_argument("--spacing", type=positive(float), default=1.0, metavar="MM", help="resample to this (default 1)")

    _add_sources(on_library("add", "library:add", "add scans to a library, making it if need be"), "+")

    graph = on_library("graph", "images:graph", "find each scan's nearest neighbours")
    _add_sources(graph, "*")
    _add_graph_options(graph)

    audit = on_library("audit", "images:audit", "find copies, repeat scans and wrong IDs")
    _add_sources(audit, "*")
    _add_graph_options(audit)
    _add_audit_options(audit)
    _add_fail_on(audit)

    check = on_library("check", "images:check", "audit a delivery against a library, without changing the library")
    _add_sources(check, "+", new_library=False)
    _add_graph_options(check)
    _add_audit_options(check)
    _add_fail_on(check)

    split = on_library("split", "images:split", "make or mend a split on which nobody lies on two sides")
    split.add_argument("-o", "--output", metavar="SPLIT.csv", required=True, help="a row for each image")
    sizes = "each side's share, such as train=0.7 test=0.3; without them, the existing split is mended"
    split.add_argument("--sizes", type=_size, metavar="NAME=SHARE", help=sizes, **_SEVERAL)
    split.add_argument("--balance", metavar="COLUMN", help="give each side like shares of its values", **_SEVERAL)
    split.add_argument("--folds", type=positive(int), metavar="K", help="divide the first side into this many folds")
    split.add_argument("--fresh", action="store_true", help="do not keep scans on the sides that they are on")
    split.add_argument("--seed", type=_seed, default=1, help="of the random choices (default 1)")
    split.add_argument("--nnunet", metavar="JSON", help="also write the folds as nnU-Net's splits_final.json")
    split.add_argument("--labels", metavar="CSV", help="claimed subjects (default: those of the latest audit)")
    _add_audit_options(split)

    evaluate = on_library("evaluate", "evaluate:run", "measure distances by relation, and the error of matches")
    _add_graph_options(evaluate, labelled=True)
    evaluate.add_argument("--relations", metavar="CSV", help=_RELATIONS)
    evaluate.add_argument("--geodesics", action="store_true", help="also write every geodesic distance, as a matrix")
    evaluate.add_argument("--seed", type=positive(int), default=1, help="of the random draws (default 1)")

    query = on_library("query", "images:query", "rank the library against one scan, without changing it")
    query.add_argument("image", metavar="IMAGE", help=f"{_IMAGE}, or a .key file")
    _add_neighbours(query)
    _add_axis_order(query)

    pair = on_library("pair", "images:pair", "show the evidence on two scans, and where their matches lie")
    pair.add_argument("a", metavar="A", help="an image's id, as 7 or id:7; or the path of a scan outside the library")
    pair.add_argument("b", metavar="B", type=int, help="an image's id")
    pair.add_argument("--voxels", metavar="DIR", help=SUPPRESS)  # for the Slicer panel
    _add_output(pair)
    _add_axis_order(pair)

    on_library("list", "library:show", "list a library's images and what was skipped")

    remove = on_library("remove", "library:remove", "erase images from a library; their source files stay")
    remove.add_argument("ids", metavar="ID", type=int, nargs="+")

    mark = on_library("mark", "library:mark", "record your review of one of the audit's findings")
    mark.add_argument("finding", metavar="FINDING", help="as the audit names it, such as pair-3-7")
    mark.add_argument("mark", choices=["confirmed", "dismissed", "open"])


def _add_sources(parser: ArgumentParser, how_many: str, new_library: bool = True) -> None:
    parser.add_argument("sources", metavar="SOURCE", nargs=how_many, help=_SOURCE)
    if new_library:
        parser.add_argument("--spacing", type=positive(float), metavar="MM", help="a new library's voxel size")
    parser.add_argument("--series", metavar="CSV", help="from a database, take only this file's SeriesInstanceUIDs")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="extract, search and verify on this Dask cluster")
    _add_axis_order(parser)


def _add_graph_options(parser: ArgumentParser, labelled: bool = False) -> None:
    claims = "claimed subjects, by file, SeriesInstanceUID or PatientID"
    parser.add_argument("--labels", metavar="CSV", required=labelled, help=claims)
    parser.add_argument("--colour-by", metavar="COLUMN", help="the column of the labels that colours the picture")
    _add_neighbours(parser)
    _add_output(parser)


def _add_audit_options(parser: ArgumentParser) -> None:
    parser.add_argument("--relations", metavar="CSV", help=_RELATIONS)
    parser.add_argument("--split", metavar="COLUMN", help="the labels' column of sides (default: split, if any)")


def _add_fail_on(parser: ArgumentParser) -> None:
    about = "exit with status 3 if one of these is found and not dismissed"
    parser.add_argument("--fail-on", choices=["leak", "conflict", "copy"], help=about, **_SEVERAL)


def _size(text: str) -> tuple[str, float]:
    name, _, share = text.rpartition("=")
    try:
        return name.strip(), float(share.removesuffix("%").replace(",", "."))
    except ValueError:
        raise ArgumentTypeError(f"{text} is not a side and its share, such as train=0.7") from None


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text} is not a whole number, 0 or more")
    return int(text)


def _add_neighbours(parser: ArgumentParser) -> None:
    parser.add_argument("--neighbours", type=positive(int), default=10, metavar="K", help="how many (default 10)")


def _add_axis_order(parser: ArgumentParser) -> None:
    parser.add_argument("--axis-order", metavar="AXES", help="of .key files in voxel coordinates, such as RAS or LAS")


def _add_output(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="DIR", help="write report.html and the tables here")
