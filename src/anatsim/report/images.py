"""The reports on a library's graph, and on two scans."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from anatsim.images import Exhibit
from anatsim.output import OutputFolder
from anatsim.report.charts import chart_figure
from anatsim.report.graphml import graphml
from anatsim.report.page import Picture, Section, write_report
from anatsim.report.scans import evidence_picture
from anatsim.results import graph, scans

GRAPH_FILES = ("report.html", "images.csv", "edges.csv", "skipped.csv", "graph.graphml")

Output = str | Path | OutputFolder


def write_graph(record: graph.GraphRecord, output: Output) -> Path:
    """Write the report on the result of `run_graph` into a folder, and return the path of report.html."""
    lead = [f"{len(record['images'])} scans, each linked to its nearest neighbours.", scans.PRIVACY]
    with folder_of(output) as folder:
        sections = [*graph_sections(folder, record), Section("Skipped", [scans.skipped_table(record)])]
        return write_report(folder, "Neighbour graph", lead, sections, record["warnings"])


def write_pair(exhibit: Exhibit, output: Output) -> Path:
    """Write the report on the result of `run_pair` into a folder, and return the path of report.html."""
    sections = [Section("Evidence", [evidence_picture(exhibit, "pair"), scans.matches_table(exhibit.record)])]
    return write_report(folder_of(output), "Two scans compared", [scans.PRIVACY], sections)


def folder_of(output: Output) -> OutputFolder:
    return output if isinstance(output, OutputFolder) else OutputFolder(output)


def graph_sections(
    folder: OutputFolder,
    record: graph.GraphRecord,
    matched: Sequence[tuple[int, int]] = (),
    in_conflict: Iterable[int] = (),
    folded: bool = False,
) -> list[Section]:
    """The graph's part of a report. Also writes graph.graphml."""
    folder.write("graph.graphml", graphml(record))
    caption = (
        "Left: the scans, by id, laid out by their distances along the graph, with a line to each one's nearest "
        "neighbour. After an audit, each person's scans are drawn together. Right: the distance to that neighbour. "
        "Copies and repeat scans stand apart from the rest."
    )
    layout = graph.graph_chart(record, matched, in_conflict, label=lambda image: str(image["id"]))
    figure = chart_figure([layout, graph.nearest_chart(record)], 9, 4.8, ratios=[2, 1])
    return [
        Section(
            "The graph", [Picture.of(figure, caption, "manifold"), record["note"], graph.edges_table(record)], folded
        ),
        Section("Images", [graph.images_table(record)], folded),
    ]
