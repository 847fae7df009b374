"""The record of a library's neighbour graph, with its tables and charts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NotRequired, TypedDict

import numpy as np

from anatsim.io.tables import Table
from anatsim.results.charts import BLACK, GREY, PALETTE, Axis, Chart, Colour, Marker, Series
from anatsim.results.scans import Contents, ImageRecord

HIGHLIGHT = 1
"""The place in the graph's chart of the series that marks the scans on show."""

_MARKERS: Sequence[Marker] = ("circle", "square", "diamond")
_COLOURS = PALETTE[:6]
_LIGHT_GREY = (0.8, 0.82, 0.85)
_FEW_POINTS = 80
_BINS = 40
_GAP = 0.05
"""The space between two scans of one person, as a share of the picture's size."""
_WIDEST_RING = 0.08


class GraphImage(ImageRecord):
    """An image with its claimed identity and its place in the picture. An audit adds the other fields."""

    subject: str | None
    colour: str | None
    position: list[float]
    person: NotRequired[int]
    group: NotRequired[int]
    visit: NotRequired[int]
    split: NotRequired[str | None]
    sides: NotRequired[list[str]]
    corrected_subject: NotRequired[str | None]


class EdgeRecord(TypedDict):
    """Image `b` is the `rank`-th nearest neighbour of image `a`."""

    a: int
    b: int
    distance: float
    rank: int


class GraphRecord(Contents):
    """The result of `graph`."""

    images: list[GraphImage]
    edges: list[EdgeRecord]
    colour_by: str | None
    note: str


def scan_name(image: GraphImage) -> str:
    """A scan as its owner knows it: its file, and whose it is said to be."""
    return f"{image['name']} ({image['subject']})" if image["subject"] else image["name"]


def scan_names(record: GraphRecord) -> dict[int, str]:
    return {image["id"]: scan_name(image) for image in record["images"]}


def images_table(record: GraphRecord) -> Table:
    rows = [dict(image, x=image["position"][0], y=image["position"][1]) for image in record["images"]]
    for row in rows:
        row["left_and_right"] = "known" if row["oriented"] else "unknown"
    columns = ["id", "label", "subject", "features", "imported", "x", "y", "source", "name", "left_and_right"]
    return Table.of("images", columns, rows)


def edges_table(record: GraphRecord) -> Table:
    labels, names = {image["id"]: image["label"] for image in record["images"]}, scan_names(record)
    rows = [
        [a := edge["a"], b := edge["b"], edge["distance"], edge["rank"], labels[a], labels[b], names[a], names[b]]
        for edge in sorted(record["edges"], key=lambda edge: edge["distance"])
    ]
    columns = ["a", "b", "distance", "rank", "label_a", "label_b", "name_a", "name_b"]
    return Table("edges", columns, rows, "Closest first.")


def nearest_edges(record: GraphRecord) -> list[EdgeRecord]:
    """From each image to its nearest neighbour."""
    return [edge for edge in record["edges"] if edge["rank"] == 1]


def people_together(record: GraphRecord) -> GraphRecord:
    """A record in which each person's scans stand in a small ring, around the middle of their own positions."""
    if not (images := [image.copy() for image in record["images"]]):
        return record
    size = np.ptp([image["position"] for image in images], axis=0).max() or 1.0
    people = defaultdict(list)
    for image in images:
        people[image.get("person", image["id"])].append(image)
    gap = size * min(_GAP, 0.3 / np.sqrt(len(images)))
    for scans in (scans for scans in people.values() if len(scans) > 1):
        centre = np.mean([scan["position"] for scan in scans], axis=0)
        radius = min(gap / 2 / np.sin(np.pi / len(scans)), _WIDEST_RING * size)
        for scan, angle in zip(scans, np.linspace(0, 2 * np.pi, len(scans), endpoint=False), strict=True):
            scan["position"] = (centre + radius * np.array([np.cos(angle), np.sin(angle)])).tolist()
    together = record.copy()
    together["images"] = images
    return together


def graph_chart(
    record: GraphRecord,
    matched: Sequence[tuple[int, int]] = (),
    in_conflict: Iterable[int] = (),
    label: Callable[[GraphImage], str] = scan_name,
) -> Chart:
    """Each scan, joined to its nearest neighbour and to those with which it is `matched`.

    One person's scans stand together. A point's colour is by a column of the labels if one was chosen, or else by what
    the audit found.
    """
    record = people_together(record)
    images = {image["id"]: image for image in record["images"]}
    size = 12 if len(images) <= _FEW_POINTS else 6

    def lines(name: str, colour: Colour, links: Sequence[tuple[int, int]]) -> Series:
        ends = [(_place(images[a]), _place(images[b]), (np.nan, np.nan)) for a, b in links]
        x, y = np.reshape(ends, (-1, 2))[:-1].T
        return Series(name, x, y, colour=colour, labels=[label(images[i]) for a, b in links for i in (a, b, b)][:-1])

    series = [lines("nearest", _LIGHT_GREY, [(edge["a"], edge["b"]) for edge in nearest_edges(record)])]
    series.append(Series("shown", [], [], "none", "plus", BLACK, size + 16, []))
    if matched:
        series.append(lines("one person", PALETTE[0], matched))
    for name, colour, marker, members in _classes(record, matched, in_conflict):
        series.append(Series(name, *places(members), "none", marker, colour, size, list(map(label, members))))
    title = f"Neighbour graph, by {record['colour_by']}" if record["colour_by"] else "Neighbour graph"
    few = len(images) <= _FEW_POINTS
    return Chart(title, Axis(ticks=()), Axis(ticks=()), series, show_labels=few, equal_scales=True)


def nearest_chart(record: GraphRecord) -> Chart:
    """A histogram of each scan's distance to its nearest neighbour."""
    counts, edges = np.histogram([edge["distance"] for edge in nearest_edges(record)], _BINS, (0, 1))
    series = [Series.histogram("scans", edges, counts)]
    return Chart("Nearest neighbours", Axis("Jaccard distance"), Axis("scans", whole=True), series, legend=False)


def places(images: Sequence[GraphImage]) -> tuple[np.ndarray, np.ndarray]:
    """The x and the y of scans in the chart."""
    x, y = np.reshape([_place(image) for image in images], (-1, 2)).T
    return x, y


def _place(image: GraphImage) -> list[float]:
    """The embedding's longer axis is drawn upright, as Slicer's view is tall."""
    return image["position"][::-1]


def _classes(
    record: GraphRecord, matched: Sequence[tuple[int, int]], in_conflict: Iterable[int]
) -> list[tuple[str, Colour, Marker, list[GraphImage]]]:
    """The name, colour, marker and scans of each class that has any."""
    styles: dict[str, tuple[Colour, Marker]]
    if record["colour_by"]:
        classes = {image["id"]: image["colour"] for image in record["images"] if image["colour"]}
        common = Counter(classes.values()).most_common(len(_COLOURS) * len(_MARKERS))
        styles = {
            name: (_COLOURS[number % len(_COLOURS)], _MARKERS[number // len(_COLOURS)])
            for number, name in enumerate(sorted(dict(common)))
        }
    else:
        styles = {"matched": (PALETTE[0], "circle"), "in conflict": (PALETTE[1], "diamond")}
        classes = {i: "matched" for pair in matched for i in pair} | dict.fromkeys(in_conflict, "in conflict")
    members = defaultdict(list)
    for image in record["images"]:
        name = classes.get(image["id"])
        members[name if name in styles else None].append(image)
    found = [(name, *style, members[name]) for name, style in styles.items() if name in members]
    if None in members:
        found.insert(0, ("other" if found else "scans", GREY, "circle", members[None]))
    return found
