"""All of the paper's analyses of one library, each on the scans that keep it honest."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from anatsim.errors import InputError, listing
from anatsim.geometry import apply
from anatsim.images.audit.findings import Audit, audit_library
from anatsim.images.audit.labels import Labels, Relations
from anatsim.images.evaluation import density, table
from anatsim.images.evaluation.curve import CurvePoint, error_curve
from anatsim.images.evaluation.kinship import Kinship, kinship, subgraph
from anatsim.images.evaluation.space import Space, common_space
from anatsim.images.features import Features
from anatsim.images.graph import NEIGHBOURS, Graph
from anatsim.images.library import Library
from anatsim.images.matching import SAME_IMAGE, Matches
from anatsim.images.search import voters
from anatsim.io import Volume
from anatsim.progress import Progress, silent, track
from anatsim.results.relations import SAME_SUBJECT, UNRELATED

MAX_PEOPLE = 512
MAX_DENSITY_PAIRS = 100
EVERY_SCAN, ONE_EACH = "every scan", "one scan per person"


@dataclass(frozen=True)
class RelatedPair:
    """Two images, by id. `geodesic` is None where no path joins them."""

    relation: str
    a: int
    b: int
    distance: float
    geodesic: float | None


@dataclass(frozen=True)
class BasisTable:
    """Part of Table 1, measured on the graph of the `images` with these ids. `basis` is EVERY_SCAN or ONE_EACH."""

    basis: str
    images: list[int]
    rows: list[table.Summary]
    pairs: list[RelatedPair]


@dataclass(frozen=True)
class ClosestPair:
    """The closest two images of a relation, by id, and their nearest-neighbour matches, each in its own scan."""

    relation: str
    a: int
    b: int
    distance: float
    matches: Matches


@dataclass(frozen=True)
class Density:
    """Matches per cubic centimetre and per pair, in the common space, averaged over `pairs` pairs."""

    relation: str
    pairs: int
    matches_per_pair: float
    volume: Volume


@dataclass(frozen=True)
class ErrorCurve:
    """Figure 2, of the `images` with these ids. It has no points unless they are two or more."""

    images: list[int]
    points: list[CurvePoint]


@dataclass(frozen=True)
class LibraryEvaluation:
    """Table 1 (`comparisons`), Figure 2 and Figure 3. Images go by id.

    `curve` is of the rotated descriptors, which the graph uses. `upright_curve` is of the unrotated ones, which
    match strangers far better, but only in scans that lie alike.
    """

    comparisons: list[BasisTable]
    space: Space
    curve: ErrorCurve
    upright_curve: ErrorCurve
    closest: list[ClosestPair]
    densities: list[Density]
    notes: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class _Part:
    """A graph, and the relations that are measured on it."""

    basis: str
    graph: Graph
    kin: Kinship
    relations: list[str]

    @property
    def ids(self) -> np.ndarray:
        return np.array([image.id for image in self.graph.images])


def evaluate_library(
    library: Library,
    graph: Graph,
    labels: Labels,
    relations: Relations | None = None,
    neighbours: int = NEIGHBOURS,
    seed: int = 1,
    progress: Progress = silent,
) -> LibraryEvaluation:
    """Measure how well the features tell the claimed subjects and relations. Geodesics use `neighbours` edges an image.

    A person's own scans take nearly all of each other's matches, which would hide their relatives. So relatives are
    measured with one scan per person, as in the paper. The audit tells who is one person under several IDs.
    """
    between = (relations or Relations()).between
    relations = Relations({pair: name for pair, name in between.items() if name.casefold() != UNRELATED})
    kin = kinship(graph.images, labels, relations)
    if (kin.families >= 0).sum() < 2:
        raise InputError("Fewer than two scans have a subject. Give the labels file a subject column that names them.")
    audit = audit_library(library, graph, labels, relations, progress=progress)
    people = _people(graph, kin, audit)
    copies = _copies(audit, labels)

    parts = [_part(ONE_EACH, {scans[0] for scans in people}, graph, labels, relations, progress)]
    if SAME_SUBJECT in kin.pairs:
        every_scan = _part(
            EVERY_SCAN, {image.id for image in graph.images} - copies, graph, labels, relations, progress
        )
        parts = [every_scan, *parts] if every_scan.relations else parts
    random = np.random.default_rng(seed)
    drawn = [people[i] for i in np.sort(random.permutation(len(people))[:MAX_PEOPLE])]
    sampled = {name: random.permutation(p.kin.pairs[name])[:MAX_DENSITY_PAIRS] for p in parts for name in p.relations}
    by_id = {image.id: image for image in graph.images}
    features = lru_cache(64)(lambda image_id: library.features(by_id[image_id]))
    others = [i for p in parts for name in p.relations for i in p.ids[sampled[name]].ravel().tolist()]
    space = common_space(features, [scans[0] for scans in drawn], others, library.spacing, progress)

    poses = space.transforms
    positions = {i: apply(poses[i], features(i).positions) for i in track(poses, "Moving features", progress)}
    shown = [i for scans in drawn for i in [scan for scan in scans if scan in poses][:1]]
    upright = {image.id for image in graph.images if not image.imported}  # a .key file's follow its own voxel axes
    grid = density.DensityGrid.around(np.concatenate(list(positions.values())), library.spacing)
    densities = [_density(p, name, sampled[name], positions, grid) for p in parts for name in p.relations]
    densities.append(_unrelated_density(parts[-1], set(shown), positions, grid))
    closest = [_closest(p, name, features) for p in parts for name in p.relations]
    closest.append(_closest(parts[-1], UNRELATED, features))

    return LibraryEvaluation(
        [_compare(p, neighbours, progress) for p in parts],
        space,
        _curve(library, shown, poses, True, seed, progress),
        _curve(library, space.lying_alike([i for i in shown if i in upright]), poses, False, seed, progress),
        [pair for pair in closest if pair],
        [found for found in densities if found],
        _notes(parts, copies, len(people)),
        _warnings(audit, kin, parts[-1].kin, relations, space),
    )


def _part(basis: str, ids: set[int], graph: Graph, labels: Labels, relations: Relations, progress: Progress) -> _Part:
    smaller = subgraph(graph, [place for place, image in enumerate(graph.images) if image.id in ids], progress)
    kin = kinship(smaller.images, labels, relations)
    return _Part(basis, smaller, kin, [name for name in kin.pairs if (name == SAME_SUBJECT) == (basis == EVERY_SCAN)])


def _curve(
    library: Library, ids: list[int], poses: dict[int, np.ndarray], rotated: bool, seed: int, progress: Progress
) -> ErrorCurve:
    descriptors, places = [], []
    for i in track(ids, "Reading features", progress):
        rows = library.features(library.image(i), rotated)
        descriptors.append(rows.descriptors)
        places.append(apply(poses[i], rows.positions))
    return ErrorCurve(ids, error_curve(descriptors, places, seed, progress) if len(ids) > 1 else [])


def _copies(audit: Audit, labels: Labels) -> set[int]:
    """The images that only repeat another. A copy under another subject stays: it is a fault of the labels."""
    copies = set()
    for pair in audit.pairs:
        a, b = labels.subjects.get(pair.a), labels.subjects.get(pair.b)
        if pair.evidence.verdict == SAME_IMAGE and pair.review != "dismissed" and (a == b or None in (a, b)):
            copies.add(pair.a if a is None and b is not None else pair.b)
    return copies


def _people(graph: Graph, kin: Kinship, audit: Audit) -> list[list[int]]:
    """Each person's image ids, the one that stands for them first; the most typical people come first.

    A scan is typical if it has much in common with strangers, which favours the library's usual contrast and takes
    no account of how close it is to relatives.
    """
    groups = np.array([audit.groups.get(image.id, image.id) for image in graph.images])
    # Of copies that are labelled alike, one stands for all.
    traits = np.column_stack([graph.index.originals, groups, kin.families])
    _, ones, kinds, copies = np.unique(traits, axis=0, return_index=True, return_inverse=True, return_counts=True)
    links = graph.similarity_of(ones).tocoo()
    a, b = ones[links.row], ones[links.col]
    apart = ((kin.families[a] != kin.families[b]) | (kin.families[a] < 0)) & (groups[a] != groups[b])
    typical = np.bincount(links.row, links.data * copies[links.col] * apart, len(ones))[kinds.ravel()]
    related = {place for name, pairs in kin.pairs.items() if name != SAME_SUBJECT for place in pairs.ravel().tolist()}
    members = defaultdict(list)
    for place in sorted(range(len(groups)), key=lambda i: (-typical[i], graph.images[i].digest)):
        members[groups[place]].append(place)
    return [
        [graph.images[i].id for i in sorted(places, key=lambda i: (i not in related, kin.families[i] < 0))]
        for places in members.values()
    ]


def _compare(part: _Part, neighbours: int, progress: Progress) -> BasisTable:
    ids, similarity = part.ids.tolist(), part.graph.similarity
    partners = defaultdict(list)
    for name in part.relations:
        places = part.kin.pairs[name]
        for (a, b), distance in zip(places.tolist(), table.pair_distances(similarity, places).tolist(), strict=True):
            partners[a].append((name, b, distance))
    edges = part.graph.edges(neighbours) if partners else []
    paths = table.geodesic_rows(ids, edges, [ids[a] for a in partners], progress)
    pairs = [
        RelatedPair(name, ids[a], ids[b], distance, float(row[b]) if np.isfinite(row[b]) else None)
        for a, row in zip(partners, paths, strict=True)
        for name, b, distance in partners[a]
    ]
    pairs.sort(key=lambda pair: pair.distance)
    return BasisTable(part.basis, ids, table.summarise(similarity, part.kin, part.relations), pairs)


def _closest(part: _Part, relation: str, features: Callable[[int], Features]) -> ClosestPair | None:
    if relation == UNRELATED:
        links = part.graph.similarity.tocoo()
        pairs = np.column_stack([links.row, links.col])[part.kin.unrelated(links.row, links.col)]
    else:
        pairs = part.kin.pairs[relation]
    if not len(pairs):
        return None
    distances = table.pair_distances(part.graph.similarity, pairs)
    a, b = pairs[distances.argmin()]
    matches = density.pair_matches(part.graph.index, a, b, features)
    return ClosestPair(relation, int(part.ids[a]), int(part.ids[b]), float(distances.min()), matches)


def _density(
    part: _Part, relation: str, pairs: np.ndarray, positions: dict[int, np.ndarray], grid: density.DensityGrid
) -> Density | None:
    pairs = pairs[np.isin(part.ids[pairs], list(positions)).all(axis=1)]
    links = np.concatenate([pairs, pairs[:, ::-1]])
    partners = {place: links[links[:, 0] == place, 1] for place in np.unique(pairs)}
    return _smoothed(part, relation, partners, len(pairs), positions, grid)


def _unrelated_density(
    part: _Part, among: set[int], positions: dict[int, np.ndarray], grid: density.DensityGrid
) -> Density | None:
    places = np.flatnonzero(np.isin(part.ids, list(among)))
    partners = {place: places[part.kin.unrelated(place, places)] for place in places.tolist()}
    return _smoothed(part, UNRELATED, partners, part.kin.count_unrelated(places), positions, grid)


def _smoothed(
    part: _Part,
    relation: str,
    partners: dict[int, np.ndarray],
    pairs: int,
    positions: dict[int, np.ndarray],
    grid: density.DensityGrid,
) -> Density | None:
    """Each direction of a pair counts half, as in the Jaccard distance."""
    if not pairs:
        return None
    index = part.graph.index
    points = np.concatenate(
        [positions[index.images[place].id][voters(index, place, others)] for place, others in partners.items()]
    )
    return Density(relation, pairs, len(points) / (2 * pairs), grid.density(points, 1 / (2 * pairs)))


def _notes(parts: list[_Part], copies: set[int], people: int) -> list[str]:
    """What was sampled or left out."""
    notes = []
    if copies:
        notes.append(f"Copies of another scan, left out of Table 1: {listing(sorted(copies), 12)}.")
    if people > MAX_PEOPLE:
        notes.append(f"The common space and Figure 2 use a random {MAX_PEOPLE} of {people} people.")
    for part in parts:
        for name in part.relations:
            if (count := len(part.kin.pairs[name])) > MAX_DENSITY_PAIRS:
                notes.append(f"The density of {name} uses a random {MAX_DENSITY_PAIRS} of {count} pairs.")
    if undeclared := _undeclared(parts[-1].kin):
        notes.append(f"{undeclared} pairs within families have no declared relation. They do not count as unrelated.")
    return notes


def _undeclared(kin: Kinship) -> int:
    labelled = int((kin.families >= 0).sum())
    return labelled * (labelled - 1) // 2 - kin.count_unrelated() - sum(map(len, kin.pairs.values()))


def _warnings(audit: Audit, every: Kinship, one_each: Kinship, relations: Relations, space: Space) -> list[str]:
    warnings = []
    if conflicts := [case.finding for case in audit.conflicts if case.review != "dismissed"]:
        warnings.append(
            f"The scans contradict the labels ({listing(conflicts, 12)}); an audit explains. The rows for "
            f'"{EVERY_SCAN}" take the labels as they are. Elsewhere, scans that match count as one person.'
        )
    if lost := len(relations.between) - sum(map(len, one_each.pairs.values())):
        warnings.append(
            f"{lost} of {len(relations.between)} declared pairs are left out: their scans are copies of each other, "
            "or match those of another subject."
        )
    if not every.pairs:
        warnings.append("No subject has two scans, and no relation is declared: there are only unrelated pairs.")
    if unplaced := sorted(space.placements.keys() - space.transforms.keys()):
        warnings.append(
            f"Left out of Figures 2 and 3, having too little in common with the reference, as with another body part "
            f"or contrast: images {listing(unplaced, 12)}."
        )
    return warnings
