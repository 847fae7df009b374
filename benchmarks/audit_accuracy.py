"""Whole audits of real scans, with default settings, neutral names, and headers turned and shifted at random.

Usage: python benchmarks/audit_accuracy.py [people] [impostors] [changes] [pieces] [copies] [strangers] [FOLDER...].
By default, all six parts. A further folder has a subjects.csv, and its scans are audited as those of `people` are.
"""

import sys
import tempfile
from collections import Counter, defaultdict
from itertools import combinations, cycle, product
from pathlib import Path

from measure import heading, row

import distortions
import numpy as np
from known_people import described, library_of, listed, piece, shared_scans, synthetic, training_copy

from anatsim import parallel
from anatsim.images import audit_library, neighbour_graph
from anatsim.images.audit.labels import Labels
from anatsim.images.matching import DIFFERENT, MATCHES, Verifier, model
from anatsim.images.matching.measure import measure
from anatsim.progress import silent

CHANGES = ["rotated", "halved", "thick", "gamma", "noisy", "stretched"]
IMPOSTORS, SYNTHETIC_HEADS, CUTS = 100, 5000, 8


def audited(scans, path):
    """Without IDs: the pairs of one person, of which those that share a `person`; and the strangers that do.

    Then with true IDs: how many people are called several. The candidates are those that had any look.
    """
    by_id = dict(enumerate(scans, 1))
    with library_of(path, scans) as library:
        graph = neighbour_graph(library)
        people = audit_library(library, graph, Labels({})).people
        verdicts = [*MATCHES, "alike", DIFFERENT, "unknown"]
        tried = {(a.id, b.id) for a, b in Verifier(library).pairs_with(verdicts, graph.images)}
        conflicts = audit_library(library, graph, Labels({i: scan.person for i, scan in by_id.items()})).conflicts
    true, joined = defaultdict(list), 0
    for a, b in combinations(by_id, 2):
        if by_id[a].person == by_id[b].person:
            kind = "one contrast" if by_id[a].contrast == by_id[b].contrast else "across contrasts"
            true[by_id[a].anatomy, kind].append(((a, b) in tried, people[a] == people[b]))
        else:
            joined += people[a] == people[b]
    return true, joined, sum(conflict.kind == "several-people" for conflict in conflicts)


def people(scans, scratch):
    heading("library", "pairs of one person", "", "were candidates", "share a person", "strangers joined", "accused")
    libraries = {name: [scan for scan in scans if scan.anatomy == name] for name in {scan.anatomy for scan in scans}}
    for name, some in [*sorted(libraries.items()), ("all", scans)]:
        true, joined, accused = audited(some, scratch / name)
        for (anatomy, kind), found in sorted(true.items()) or [((name, ""), np.zeros((0, 2), int))]:
            counts = np.sum(found, axis=0).tolist()
            row(f"{name} ({len(some)})", f"{anatomy}, {kind}", len(found), *counts, joined, accused)


def impostors(scans, scratch):
    """One stranger's head is filed under a person's ID, with all of that person's scans."""
    heads, rng = [scan for scan in scans if scan.anatomy == "heads"], np.random.default_rng(0)
    owners, caught = sorted({scan.person for scan in heads}), defaultdict(list)
    for number in range(IMPOSTORS):
        contrast = ["T1", "FLAIR", "T2"][number % 3]
        impostor = rng.choice([scan for scan in heads if scan.contrast == contrast])
        owner = rng.choice([person for person in owners if person != impostor.person])
        filed = [impostor, *(scan for scan in heads if scan.person == owner)]
        with library_of(scratch / f"impostor {number}", filed) as library:
            labels = Labels(dict.fromkeys(range(1, len(filed) + 1), "P"))
            conflicts = audit_library(library, neighbour_graph(library), labels).conflicts
        caught[any(scan.contrast == contrast for scan in filed[1:])].append(bool(conflicts))
    heading("the person has a scan of the stranger's contrast", "trials", "called several people")
    for has_contrast, results in sorted(caught.items()):
        row("yes" if has_contrast else "no", len(results), sum(results))


def changes(scans, scratch):
    """Every head is changed; then only the later scan of each pair."""
    plain = [scan for scan in scans if scan.anatomy == "heads" and scan.folder not in ("t1-flair", "clinical-t2")]
    firsts = {(scan.person, scan.contrast): scan for scan in reversed(plain)}
    repeated = {key for key, scan in firsts.items() if sum((s.person, s.contrast) == key for s in plain) > 1}
    heading("change", "made to", "pairs of one contrast", "share a person", "strangers joined", "accused")
    for change in CHANGES:
        changed = described(plain, change)
        mixed = [
            old if (key := (old.person, old.contrast)) in repeated and firsts[key] is old else new
            for old, new in zip(plain, changed, strict=True)
        ]
        for made_to, some in [("one of a pair", mixed), ("both", changed)]:
            true, joined, accused = audited(some, scratch / f"{change} {made_to}")
            found = true["heads", "one contrast"]
            row(change, made_to, len(found), sum(shares for _, shares in found), joined, accused)


def pieces(scans, _):
    """Two pieces of one person's head, from any two of their scans, on either side of a cut."""
    heads, rng = [scan for scan in scans if scan.anatomy == "heads" and scan.path.is_file()], np.random.default_rng(0)
    pairs = [(a, rng.choice([b for b in heads if b.person == a.person])) for a in heads * CUTS]
    verdicts = parallel.map_threads(lambda n: _verdict_on_pieces(*pairs[n], n), range(len(pairs)), "", silent)
    heading("verdict", "pairs of pieces of one person")
    for verdict, count in Counter(verdicts).most_common():
        row(verdict, count)


def _verdict_on_pieces(a, b, seed):
    """The cut is along the body's axes or oblique, and leaves a gap or an overlap of up to 30 mm."""
    rng = np.random.default_rng([seed, 1])
    normal = rng.normal(size=3) if rng.random() < 0.25 else np.eye(3)[rng.integers(3)]
    offset, gap = rng.uniform(-25, 25), rng.uniform(-15, 15)
    sides = [piece(scan, sign * normal, sign * offset + gap, rng) for scan, sign in ((a, 1), (b, -1))]
    return model.judge(measure(*sides), 2).verdict


def copies(scans, scratch):
    """Among all heads, one scan of each person has a copy that was made for training, each kind in turn."""
    heads = [scan for scan in scans if scan.anatomy == "heads" and scan.path.is_file()]
    kinds = list(product(distortions.TRAINING_COPIES, (True, False)))
    originals = {scan.person: number for number, scan in enumerate(heads)}.values()
    made = list(zip(originals, cycle(kinds)))
    with library_of(scratch / "copies", heads + [training_copy(heads[n], *kind) for n, kind in made]) as library:
        people = audit_library(library, neighbour_graph(library), Labels({})).people
    found = defaultdict(list)
    for copy, (number, kind) in enumerate(made, len(heads) + 1):
        found[kind].append(people[copy] == people[number + 1])
    heading("copy", "has its header", "copies", "share a person with the original")
    for kind, results in found.items():
        row(*kind, len(results), sum(results))


def strangers(_, scratch):
    """Among many synthetic heads, of which one in a hundred is a rescan."""
    true, joined, accused = audited(synthetic(SYNTHETIC_HEADS), scratch / "synthetic")
    (found,) = true.values()
    heading("synthetic heads", "rescans", "were candidates", "share a person", "strangers joined", "accused")
    row(SYNTHETIC_HEADS, len(found), *np.sum(found, axis=0).tolist(), joined, accused)


if __name__ == "__main__":
    everything = described(shared_scans())
    with tempfile.TemporaryDirectory() as temporary:
        for part in (people, impostors, changes, pieces, copies, strangers):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(everything, Path(temporary))
        for folder in filter(lambda path: (path / "subjects.csv").is_file(), map(Path, sys.argv[1:])):
            people(described(listed(folder)), Path(tempfile.mkdtemp(dir=temporary)))
