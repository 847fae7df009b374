"""The first steps of every analysis of a whole library: adding, the graph, and the labels."""

from dataclasses import dataclass

from anatsim.errors import InputError, listing
from anatsim.images.audit.labels import Labels, read_labels
from anatsim.images.graph import GROWTH_NOTE, Edge, Graph, neighbour_graph
from anatsim.images.kernel import warming_up
from anatsim.images.library import Library
from anatsim.images.manifold import embed
from anatsim.images.records import image_records
from anatsim.images.runs.contents import DEFAULTS, RunOptions, Sources, update
from anatsim.images.search import warm_up
from anatsim.progress import Progress, silent
from anatsim.results.graph import GraphRecord
from anatsim.results.scans import Contents, orientation_warnings


@dataclass(frozen=True)
class Survey:
    """A library's graph and labels, and their record."""

    graph: Graph
    edges: list[Edge]
    labels: Labels
    record: GraphRecord


def run_graph(
    library: Library, sources: Sources = (), options: RunOptions = DEFAULTS, progress: Progress = silent
) -> GraphRecord:
    """Add what is new among the sources, and find each scan's nearest neighbours."""
    return survey(library, prepare(library, sources, options, progress), options, progress).record


def prepare(library: Library, sources: Sources, options: RunOptions, progress: Progress) -> Contents:
    """Add the sources, and meanwhile start the search's compiled code."""
    with warming_up(warm_up, _warm_up_matching):
        return update(library, sources, options, progress)


def _warm_up_matching() -> None:
    from anatsim.images import matching  # which a graph alone need not import

    matching.warm_up()


def survey(
    library: Library, contents: Contents, options: RunOptions, progress: Progress, labels: Labels | None = None
) -> Survey:
    """`contents` is from `prepare`. The labels are read as the options say, unless they are given."""
    if contents["skipped"] and not library.images():
        reasons = [f"{skip['source']}: {skip['reason']}" for skip in contents["skipped"]]
        raise InputError(f"{library.path}: no scan could be added. Skipped {listing(reasons, 3)}")
    graph = neighbour_graph(library, progress, options.scheduler)
    labels = labels or read_labels(options.labels, graph.images, options.split)
    images = image_records(graph.images)
    colours = labels.required_column(options.colour_by) if options.colour_by else {}
    edges = graph.edges(options.neighbours)
    positions = embed([image.id for image in graph.images], edges).tolist()
    record: GraphRecord = {
        **contents,
        "warnings": contents["warnings"] + labels.warnings + orientation_warnings(images),
        "images": [
            {**image, "subject": labels.subjects.get(image["id"]), "colour": colours.get(image["id"]), "position": xy}
            for image, xy in zip(images, positions, strict=True)
        ],
        "edges": [{"a": edge.a, "b": edge.b, "distance": edge.distance, "rank": edge.rank} for edge in edges],
        "colour_by": options.colour_by,
        "note": GROWTH_NOTE,
    }
    return Survey(graph, edges, labels, record)
