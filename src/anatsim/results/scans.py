"""The records of a library, a query and a pair of scans, with their tables and sentences."""

from collections.abc import Mapping, Sequence
from typing import NotRequired, TypedDict

from anatsim.errors import listing
from anatsim.io.tables import Table

Matrix = list[list[float]]

PRIVACY = "This report and the library can identify people. Keep and share them as you would the scans."

_MIN_POSE_AGREEMENT = 0.03
_MIN_POSE_MATCHES = 10
"""With fewer rough matches, the pose that the evidence gives may be an accident."""


class ImageRecord(TypedDict):
    """An image of a library. Its `name` is the shortest end of its path that tells it from the others listed."""

    id: int
    name: str
    source: str
    part: str
    label: str
    features: int
    imported: bool
    oriented: bool
    site: str | None
    tags: dict[str, str]


class SkipRecord(TypedDict):
    """Something that was left out. It is `harmless` if it is no scan, such as a label map."""

    source: str
    reason: str
    harmless: bool


class Contents(TypedDict):
    """What every result on a whole library has.

    `outdated` are the ids of the scans that a library of format 1 left without a sketch. The other lists of ids are
    there if sources were given.
    """

    library: str
    spacing: float
    skipped: list[SkipRecord]
    outdated: list[int]
    warnings: list[str]
    found: NotRequired[list[int]]
    new: NotRequired[list[int]]
    changed: NotRequired[list[int]]
    moved: NotRequired[list[int]]
    report: NotRequired[str]


class LibraryRecord(Contents):
    """The result of `add`, `list` and `remove`."""

    images: list[ImageRecord]
    removed: NotRequired[list[int]]


class EvidenceRecord(TypedDict):
    """What is known of two scans. `anatsim.images.matching.Evidence` explains the fields.

    `mirrored` is None if left and right are unknown in either scan.
    """

    verdict: str
    matches: int
    loose_matches: int
    share: float
    error: float
    transform: Matrix
    affine: bool
    mirrored: bool | None
    method: str
    score: float
    agreement: float
    deformed: bool


class HitRecord(ImageRecord, EvidenceRecord):
    distance: float


class QueryRecord(TypedDict):
    query: str
    features: int
    warnings: list[str]
    neighbours: list[HitRecord]


class SavedVoxels(TypedDict):
    """A scan's voxels in a .npy file, and their affine."""

    file: str
    affine: Matrix


class ComparedScan(ImageRecord):
    """One of two compared scans, and the places at which it agrees with the other, in its own LPS millimetres."""

    files: list[str]
    positions: Matrix
    scales: list[float]
    voxels: NotRequired[SavedVoxels]


class TwoScansRecord(EvidenceRecord):
    """The result of `pair`."""

    a: ComparedScan
    b: ComparedScan
    report: NotRequired[str]


def has_pose(evidence: EvidenceRecord) -> bool:
    """Whether two scans have enough in common to be aligned."""
    is_posed = evidence["loose_matches"] >= _MIN_POSE_MATCHES or evidence["agreement"] >= _MIN_POSE_AGREEMENT
    return evidence["verdict"] != "unknown" or is_posed


def counted(count: int, one: str, many: str = "") -> str:
    """A number with its noun.

    Examples
    --------
    >>> counted(1, "scan"), counted(1200, "scan"), counted(2, "person", "people")
    ('1 scan', '1,200 scans', '2 people')
    """
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def verdict_words(evidence: EvidenceRecord) -> str:
    """The verdict in short, for a table."""
    if evidence["mirrored"] is None:
        return f"{evidence['verdict']}, left and right unknown"
    return f"{evidence['verdict']}, mirrored" if evidence["mirrored"] else evidence["verdict"]


def evidence_sentence(evidence: EvidenceRecord) -> str:
    """The verdict, and what it rests on."""
    openings = {
        "same-image": "The same image",
        "same-person": "The same person",
        "alike": "Alike, but short of a match",
        "different": "The same body part, but not the same person",
        "unknown": "Too little in common to tell",
    }
    grounds = {
        "voxels": "the voxels are equal.",
        "sketch": "{agreement:.0%} of the places compared agree exactly.",
        "keypoints": "{matches} keypoints coincide, and {loose_matches} agree roughly. Keypoints alone were compared.",
    }
    if evidence["verdict"] == "same-person":
        grounds["sketch"] = "{agreement:.0%} of the places compared agree exactly, which is far more than in strangers."
    sentences = [f"{openings[evidence['verdict']]}: {grounds[evidence['method']].format(**evidence)}"]
    if not has_pose(evidence):
        sentences.append("The scans could not be aligned.")
    if evidence["mirrored"] is None:
        sentences.append("Left and right are unknown, since a scan has no orientation.")
    elif evidence["mirrored"]:
        sentences.append("One is the other's mirror image.")
    if evidence["deformed"] and evidence["verdict"] not in ("different", "unknown"):
        sentences.append("They agree only once one is bent, so the alignment is approximate.")
    elif evidence["affine"]:
        sentences.append("One is stretched to fit the other.")
    return " ".join(sentences)


def contents_sentence(record: Contents, images: int) -> str:
    """How many images a library holds, and what the run changed."""
    changes = {"new": record.get("new"), "changed": record.get("changed"), "moved": record.get("moved")}
    listed = ", ".join(f"{len(ids)} {kind}" for kind, ids in changes.items() if ids)
    sentence = f"{counted(images, 'image')}{f' ({listed})' if listed else ''}, {len(record['skipped'])} skipped."
    if "found" in record and (earlier := images - len(record["found"])) > 0:
        sentence += f" {earlier} are not among these sources, but in the library from earlier runs."
    return sentence


def orientation_warnings(images: Sequence[ImageRecord]) -> list[str]:
    if not (names := [image["name"] for image in images if not image["oriented"]]):
        return []
    return [f"Left and right are unknown in {counted(len(names), 'scan')} without orientation: {listing(names, 8)}."]


def outdated_warnings(ids: Sequence[int]) -> list[str]:
    warning = (
        f"The library has {counted(len(ids), 'scan')} from anatsim 0.1, which keypoints alone can compare. Add the "
        "sources again to match them across contrasts and postures. Ids and marks are kept."
    )
    return [warning] if ids else []


def skipped_table(record: Contents) -> Table:
    return Table.of("skipped", ["source", "reason", "harmless"], record["skipped"], "What is harmless is no scan.")


def hits_table(record: QueryRecord, names: Mapping[int, str] | None = None) -> Table:
    """What a query found, best first. `names`, by id, are shown in place of the images' own."""
    rows = [
        [hit["id"], (names or {}).get(hit["id"], hit["name"]), verdict_words(hit), hit["matches"], hit["distance"]]
        for hit in record["neighbours"]
    ]
    return Table("hits", ["id", "name", "verdict", "matches", "distance"], rows)


def matches_table(record: TwoScansRecord) -> Table:
    a, b = record["a"], record["b"]
    places = zip(a["positions"], a["scales"], b["positions"], b["scales"], strict=True)
    rows = [[*in_a, scale_a, *in_b, scale_b] for in_a, scale_a, in_b, scale_b in places]
    columns = [f"{name}_{side}" for side in "ab" for name in ("x", "y", "z", "scale")]
    return Table("matches", columns, rows, "The places that agree, each in its own scan's LPS millimetres.")


MATRIX_COLUMNS = [f"m{row}{column}" for row in (1, 2, 3) for column in (1, 2, 3, 4)]


def matrix_cells(transform: Matrix) -> list[float]:
    """The cells of `MATRIX_COLUMNS`."""
    return [value for row in transform[:3] for value in row]


def excerpt(table: Table, headings: Mapping[str, str]) -> Table:
    """Some columns of a table, under headings for a panel. The rows keep their order."""
    places = [table.columns.index(column) for column in headings]
    rows: Sequence[Sequence[object]] = [[row[place] for place in places] for row in table.rows]
    return Table(table.name, list(headings.values()), rows, table.caption)
