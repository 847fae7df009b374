from dataclasses import replace
from itertools import combinations

import distortions
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scan_builders import library_of, random_features, rescan, rows_of
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from sklearn.metrics import roc_auc_score

from anatsim.errors import Cancelled, InputError
from anatsim.geometry import apply, fit_rigid
from anatsim.images import evaluate_library, neighbour_graph
from anatsim.images.audit.labels import Labels, Relations
from anatsim.images.evaluation import study
from anatsim.images.evaluation.curve import error_curve
from anatsim.images.evaluation.density import DensityGrid
from anatsim.images.evaluation.kinship import Kinship, subgraph
from anatsim.images.evaluation.space import ScanPlacement, Space, common_space
from anatsim.images.evaluation.table import summarise
from anatsim.images.features import Features

COMMON = random_features(1000, 150)


def person(number, family=None):
    """Synthetic: loosely placed features that everyone has, some of the family's, and some of their own."""
    shared = Features.joined([COMMON, random_features(2000 + (number if family is None else family), 60)])
    rng = np.random.default_rng(number)
    loose = replace(shared, positions=(shared.positions + rng.normal(0, 3, (len(shared), 3))).astype(np.float32))
    return rescan(Features.joined([loose, random_features(number, 150)]), number, noise=10)


def evaluated(path, scans, relations=(), **options):
    """A scan's subject is its name, up to any hyphen."""
    with library_of(path, scans) as library:
        labels = Labels({i: name.split("-")[0] for i, name in enumerate(scans, 1) if name != "unlabelled"})
        between = Relations({frozenset((a, b)): name for a, b, name in relations})
        return evaluate_library(library, neighbour_graph(library), labels, between, **options)


def rows_by_relation(result):
    return {row.relation: row for part in result.comparisons for row in part.rows}


@pytest.fixture(scope="module")
def people():
    return {"a": person(1, 50), "b": person(2, 50), "c": person(3), "d": person(4), "e": person(5)}


@given(st.integers(0, 10_000), st.floats(0, 1))
def test_the_table_from_a_sparse_graph_is_that_of_the_dense_matrix(seed, filled):
    rng = np.random.default_rng(seed)
    similarity = np.triu(rng.integers(1, 9, (9, 9)) / 8 * (rng.random((9, 9)) < filled), 1)  # many ties
    similarity += similarity.T
    families = np.array([0, 0, 0, 1, 1, 2, 3, 4, -1])
    pairs = {"twin": np.array([[0, 1], [3, 4]]), "sibling": np.array([[0, 2], [1, 2]])}
    *rows, strangers = summarise(sparse.csr_array(similarity), Kinship(pairs, families), list(pairs))

    distance = 1 - similarity
    unrelated = [distance[a, b] for a, b in combinations(range(8), 2) if families[a] != families[b]]
    found = strangers.distances
    assert (found.count, found.mean, found.sd) == pytest.approx((24, np.mean(unrelated), np.std(unrelated, ddof=1)))
    edges = np.linspace(0, 1, 6)
    assert found.histogram(edges).tolist() == np.histogram(unrelated, edges)[0].tolist()
    for row, its in zip(rows, pairs.values(), strict=True):
        related = distance[its[:, 0], its[:, 1]]
        auc = roc_auc_score([0] * 2 + [1] * 24, [*related, *unrelated])
        area = np.trapezoid(row.roc.true_positive_rate, row.roc.false_positive_rate)
        assert (row.distances.mean, row.auc, area) == pytest.approx((related.mean(), auc, auc))
        correct, strict = [], []
        for scan in np.unique(its):
            partners = set(its[(its == scan).any(axis=1)].ravel()) - {scan}
            best = min(distance[scan, other] for other in partners)
            correct.append(all(best < distance[scan, i] for i in range(8) if families[i] != families[scan]))
            strict.append(all(best < distance[scan, i] for i in set(range(9)) - partners - {scan}))
        assert (row.correct_nearest, row.strictly_nearest) == pytest.approx((np.mean(correct), np.mean(strict)))


def test_a_subgraph_is_the_graph_of_a_library_of_those_scans(tmp_path, people):
    with library_of(tmp_path / "all", {"again": rescan(people["a"], 9), **people, "copy": people["c"]}) as library:
        smaller = subgraph(neighbour_graph(library), range(1, 6))
    with library_of(tmp_path / "few", people) as library:
        expected = neighbour_graph(library)
    assert np.array_equal(smaller.similarity.toarray(), expected.similarity.toarray())
    assert np.array_equal(smaller.index.votes, expected.index.votes)


def test_copies_under_any_name_change_neither_relatives_nor_the_curve(tmp_path, people):
    twins = [("a", "b", "MZ")]
    clean = evaluated(tmp_path / "clean", people, twins)
    copies = {"a-copy": people["a"], "misfiled": people["b"], "unlabelled": people["c"]}
    copied = evaluated(tmp_path / "copied", people | copies, twins)
    assert rows_by_relation(copied)["MZ"].distances.mean == rows_by_relation(clean)["MZ"].distances.mean
    assert "same subject" not in rows_by_relation(copied)
    assert len(copied.curve.images) == 5
    assert copied.curve.points[-1].mean == pytest.approx(clean.curve.points[-1].mean, rel=0.05)
    assert "contradict the labels" in copied.warnings[0]


def test_rescans_do_not_hide_a_twin(tmp_path, people):
    rescans = {f"{name}-again": rescan(people[name], 7, noise=2) for name in "ab"}
    result = evaluated(tmp_path / "library", people | rescans, [("a", "b", "MZ")])
    rows = rows_by_relation(result)
    assert [(rows[name].distances.count, rows[name].correct_nearest) for name in ("same subject", "MZ")] == [
        (2, 1),
        (1, 1),
    ]
    assert rows["MZ"].distances.mean < rows["unrelated"].distances.listed[0]
    assert len(result.curve.images) == 5


def test_relatives_of_relatives_are_not_unrelated(tmp_path, people):
    result = evaluated(tmp_path / "library", people, [("a", "b", "MZ"), ("b", "c", "sibling"), ("d", "e", "Unrelated")])
    assert {name: row.distances.count for name, row in rows_by_relation(result).items()} == {
        "MZ": 1,
        "sibling": 1,
        "unrelated": 7,
    }
    assert "no declared relation" in result.notes[0]


def test_a_sample_is_declared_and_a_foreign_scan_is_named(tmp_path, people, monkeypatch):
    result = evaluated(tmp_path / "foreign", people | {"knee": random_features(77)})
    assert sorted(result.curve.images) == [1, 2, 3, 4, 5]
    assert result.warnings[-1].endswith("images 6.")
    monkeypatch.setattr(study, "MAX_PEOPLE", 3)
    result = evaluated(tmp_path / "sampled", people)
    assert len(result.curve.images) == 3
    assert "3 of 5 people" in result.notes[0]


def test_a_density_shows_where_only_the_twins_match(tmp_path):
    spot = random_features(60, 80)
    spot = replace(spot, positions=spot.positions / 6 + np.float32([40, -30, 20]))
    rng = np.random.default_rng(0)

    def scan(number, *more):
        rows = Features.joined([COMMON, *more])
        return rescan(replace(rows, positions=rows.positions + rng.normal(0, 3, (len(rows), 3))), number)

    scans = {"a": scan(1, spot), "b": scan(2, spot), "c": scan(3), "d": scan(4)}
    result = evaluated(tmp_path / "library", scans, [("a", "b", "MZ")])
    volume = result.densities[0].volume
    peak = apply(volume.affine, np.array(np.unravel_index(volume.array.argmax(), volume.array.shape)[::-1]))
    pose = fit_rigid(COMMON.positions, [*scans.values()][result.space.reference - 1].positions[: len(COMMON)])
    assert np.linalg.norm(peak - apply(pose, np.array([40, -30, 20]))) < 6


def test_a_density_integrates_to_its_weighted_points():
    points = np.random.default_rng(0).uniform(-20, 50, (70, 3)) * [1, 2, 3]
    volume = DensityGrid.around(points, 1.0).density(points, 0.25)
    assert volume.array.sum() * volume.spacing.prod() / 1000 == pytest.approx(17.5, rel=1e-4)


def test_the_ends_of_the_curve_are_those_of_a_plain_search():
    scans = [random_features(seed, 80) for seed in range(6)]
    points = error_curve([scan.descriptors for scan in scans], [scan.positions for scan in scans])

    def errors(own, others):
        rest = Features.joined(others)
        nearest = cdist(own.descriptors, rest.descriptors).argmin(axis=1)
        return np.linalg.norm(own.positions - rest.positions[nearest], axis=1)

    every = np.concatenate([errors(scans[i], scans[:i] + scans[i + 1 :]) for i in range(6)])
    assert [point.images for point in points] == [2, 3, 4, 5, 6]
    assert (points[-1].mean, points[-1].median) == pytest.approx((every.mean(), np.median(every)), rel=0.005)
    two = error_curve([scan.descriptors for scan in scans[:2]], [scan.positions for scan in scans[:2]])
    assert two[0].mean == pytest.approx(np.mean([errors(scans[0], scans[1:2]), errors(scans[1], scans[:1])]))


def test_the_curve_falls_as_the_chance_of_sharing_a_feature_rises():
    """Each scan has a third of the features, so the error is (2/3)^(N-1) of a wrong match's."""
    rng, modes = np.random.default_rng(0), random_features(0, 600)
    scans = [modes[rng.permutation(600)[:200]] for _ in range(12)]
    wrong = cdist(modes.positions, modes.positions).mean()
    for point in error_curve([scan.descriptors for scan in scans], [scan.positions for scan in scans]):
        assert point.mean / wrong == pytest.approx((2 / 3) ** (point.images - 1), abs=0.04)


def test_only_scans_in_like_poses_lie_alike():
    poses = np.tile(np.eye(4), (4, 1, 1))
    poses[:, :3, :3] = Rotation.from_euler("x", [[0], [90], [100], [80]], degrees=True).as_matrix() * 1.2
    space = Space(0, [0], {i: ScanPlacement(pose, 50) for i, pose in enumerate(poses)})
    assert (space.lying_alike([0, 1, 2, 3]), space.lying_alike([])) == ([1, 2, 3], [])


def test_real_heads_land_in_one_place_from_any_pose_and_an_abdomen_is_left_out(data):
    heads = [distortions.load(path) for path in sorted((data / "heads/ixi").glob("*.nii.gz"))[:6]]
    scans = [*map(rows_of, heads), rows_of(distortions.load(data / "body/example_mr_sm.nii.gz"))]
    turns = Rotation.random(2, random_state=0).as_matrix()
    scans += [rows_of(distortions.transformed(head, turn)) for head, turn in zip(heads[4:], turns, strict=True)]
    poses = common_space(scans.__getitem__, [0, 1, 2, 3], range(4, 9), 1.0).transforms
    assert sorted(poses) == [0, 1, 2, 3, 4, 5, 7, 8]
    for own, turned, turn in zip((4, 5), (7, 8), turns, strict=True):
        points, centre = scans[turned].positions, distortions.centre(heads[own])
        expected = apply(poses[own], (points - centre) @ turn.T + centre)
        assert np.linalg.norm(apply(poses[turned], points) - expected, axis=1).mean() < 4


@pytest.mark.parametrize("stage", ["Choosing a reference", "Placing scans", "Measuring the error", "Finding geodesic"])
def test_each_long_stage_can_be_cancelled(tmp_path, people, stage):
    def progress(name, done, total):
        if name.startswith(stage):
            raise Cancelled

    with pytest.raises(Cancelled):
        evaluated(tmp_path / "library", people, [("a", "b", "MZ")], progress=progress)


def test_one_subject_cannot_be_declared_as_a_relation(tmp_path, people):
    with pytest.raises(InputError, match="one subject in the labels"):
        evaluated(tmp_path / "library", people, [("a", "b", "Same subject")])
