"""Who is related to whom among the scans of a graph, and graphs of fewer scans."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from anatsim.errors import InputError
from anatsim.images.audit.labels import Labels, Relations
from anatsim.images.graph import Graph
from anatsim.images.library import Image
from anatsim.progress import Progress, silent
from anatsim.results.relations import SAME_SUBJECT

MAX_SUBJECT_PAIRS = 500_000


@dataclass(frozen=True)
class Kinship:
    """What the labels say of some images, by their places in a list.

    Attributes
    ----------
    pairs : for SAME_SUBJECT and each declared relation that occurs, (n, 2) places.
    families : a number for each image, shared by all whom a chain of relations joins; -1 without a subject.
    """

    pairs: dict[str, np.ndarray]
    families: np.ndarray

    def unrelated(self, a: np.ndarray | int, b: np.ndarray) -> np.ndarray:
        """Which pairs of places are known to be of different families."""
        return (self.families[a] != self.families[b]) & (self.families[a] >= 0) & (self.families[b] >= 0)

    def count_unrelated(self, places: np.ndarray | slice = slice(None)) -> int:
        """How many pairs among these places are unrelated."""
        families = self.families[places]
        sizes = np.bincount(families[families >= 0])
        return int(sizes.sum() ** 2 - np.square(sizes).sum()) // 2


def kinship(images: Sequence[Image], labels: Labels, relations: Relations) -> Kinship:
    """Sort the pairs of `images` by relation."""
    scans = defaultdict(list)
    for place, image in enumerate(images):
        if image.id in labels.subjects:
            scans[labels.subjects[image.id]].append(place)
    if sum(len(own) * (len(own) - 1) // 2 for own in scans.values()) > MAX_SUBJECT_PAIRS:
        largest = max(scans, key=lambda subject: len(scans[subject]))
        raise InputError(f"{len(scans[largest])} scans have the subject {largest!r}. Give each person their own.")
    pairs = defaultdict(list, {SAME_SUBJECT: [pair for own in scans.values() for pair in combinations(own, 2)]})
    kin = DisjointSet(sorted(set(labels.subjects.values())))
    for subjects, relation in relations.between.items():
        a, b = min(subjects), max(subjects)
        if relation.casefold() == SAME_SUBJECT:
            raise InputError(f"{a} and {b} have the relation {relation!r}. Give them one subject in the labels.")
        kin.merge(a, b)
        pairs[relation] += product(scans[a], scans[b])
    families = np.full(len(images), -1)
    for number, family in enumerate(kin.subsets()):
        families[[place for subject in family for place in scans[subject]]] = number
    return Kinship({name: np.sort(found, axis=1) for name, found in pairs.items() if found}, families)


def subgraph(graph: Graph, places: Sequence[int], progress: Progress = silent) -> Graph:
    """The graph that a library of only these images would have. Only rows that lose their nearest search again."""
    if len(places) == len(graph.images):
        return graph
    return Graph(graph.index.subset(places, progress))
