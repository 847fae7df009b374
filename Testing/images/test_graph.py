from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from index_builders import indexed, nearest_dots, true_dots
from scan_builders import library_of, put, random_features, rescan
from scipy.spatial.distance import cdist, pdist

from anatsim.images import graph as graphs
from anatsim.images import query_library
from anatsim.images.graph import Edge, Graph, distances_from, neighbour_graph
from anatsim.images.manifold import embed, geodesics
from anatsim.images.search import hits, index, index_of, shards, votes
from anatsim.images.search.nearest import numbers_of


def distances(sets):
    return 1 - Graph(indexed(sets)).similarity.toarray()


def test_the_distance_is_jaccards_on_sets_that_share_rows():
    rows = random_features(0, 400).descriptors
    a, b = rows[:200], rows[100:300]
    # Each row that a and b do not share has its twin in a third image, and so casts no vote between them.
    third = np.concatenate([rows[:100], rows[200:]])
    assert distances([a, b, third])[0, 1] == pytest.approx(1 - 100 / 300)


@given(st.integers(0, 99), st.integers(1, 300))
def test_a_repeated_descriptor_counts_once(seed, extra):
    rows = random_features(seed, 400).descriptors
    repeats = rows[np.random.default_rng(seed).integers(200, size=extra)]
    sets = [np.concatenate([rows[:200], repeats]), rows[100:300], np.concatenate([rows[:100], rows[200:]])]
    assert distances(sets)[0, 1] == pytest.approx(1 - 100 / 300)


@given(st.lists(st.integers(1, 80), min_size=1, max_size=4), st.integers(2, 4), st.integers(0, 99))
def test_the_distance_is_symmetric_bounded_and_zero_between_copies(sizes, copies, seed):
    sets = [random_features(seed + i, size).descriptors for i, size in enumerate(sizes)]
    table = distances([sets[0]] * copies + sets[1:])
    assert np.array_equal(table, table.T)
    assert table.min() >= 0 and table.max() <= 1
    assert np.all(table[:copies, :copies][~np.eye(copies, dtype=bool)] == 0)


@given(st.integers(0, 4), st.integers(0, 99))
def test_one_images_distances_are_its_row_of_the_graph(place, seed):
    sets = [random_features(seed + i, 200).descriptors for i in (0, 1, 2, 3, 0)]
    found = {image.id: distance for image, distance in distances_from(indexed(sets), place).items()}
    assert found == {i: distance for i, distance in enumerate(distances(sets)[place]) if distance < 1}


@given(st.lists(st.integers(0, 4), min_size=2, max_size=14), st.integers(1, 6), st.integers(0, 99))
def test_copies_change_no_distance_from_its_definition_and_ties_go_by_digest(kinds, count, seed):
    rows = random_features(seed, 70).descriptors
    sets = [rows[12 * kind : 12 * kind + 20 * (kind > 0)] for kind in kinds]  # neighbours share rows; one is empty
    sets += [rows[[0, 1, 2, 1, 30, 30]], rows[65:]]
    graph = Graph(found := indexed(sets))
    assert np.array_equal(nearest_dots(found), true_dots(sets))
    held = [set(map(bytes, own)) for own in sets]
    chosen = np.concatenate(sets)[numbers_of(found.votes)]
    hit = [set(map(bytes, own)) for own in np.split(chosen, found.census.starts[1:-1])]
    for a in range(len(sets)):
        shared = {b: (len(hit[a] & held[b]) + len(hit[b] & held[a])) / 2 for b in range(len(sets)) if b != a}
        expected = {b: 1 - both / (len(held[a]) + len(held[b]) - both) for b, both in shared.items() if both}
        assert {b: 1 - value for b, value in enumerate(graph.similarity.toarray()[a]) if value} == expected
        assert {image.id: distance for image, distance in distances_from(found, a).items()} == expected
        nearest = sorted(expected.items(), key=lambda item: (item[1], found.images[item[0]].digest))[:count]
        assert list(zip(*graph.neighbours(a, count), strict=True)) == nearest


def test_many_copies_are_neither_compared_nor_stored_pair_by_pair(monkeypatch):
    monkeypatch.setattr(shards, "compare", compared := Mock(wraps=shards.compare))
    graph = Graph(indexed([random_features(0, 50).descriptors] * 300))
    assert sum(len(call.args[2].rows) * len(call.args[3].rows) for call in compared.call_args_list) == 100 * 100
    assert hits(graph.index).nnz == 1 and graph.similarity_of(np.array([7, 200])).sum() == 2
    assert [edge.distance for edge in graph.edges(3)] == [0] * 900


def test_the_graph_is_the_same_however_many_images_are_counted_at_once(monkeypatch):
    rows = random_features(0, 900).descriptors
    found = indexed([rows[start : start + 70] for start in [*range(0, 800, 50), 100, 100]])
    whole = Graph(found)
    expected = whole.edges(2), whole.edges(15), whole.similarity.toarray()
    monkeypatch.setattr(votes, "_COUNTED_AT_ONCE", 100)
    monkeypatch.setattr(graphs, "_IMAGES_AT_ONCE", 5)
    assert (Graph(found).edges(2), Graph(found).edges(15)) == expected[:2]
    assert np.array_equal(Graph(found).similarity.toarray(), expected[2])


def test_two_strangers_alone_are_not_at_distance_zero():
    assert distances([random_features(seed).descriptors for seed in (0, 1)])[0, 1] > 0.4


def test_the_graph_is_the_same_in_any_order_of_adding_and_when_grown(tmp_path):
    scans = {f"s{i}": random_features(i, 900) for i in range(6)}

    def named_edges(library):
        graph = neighbour_graph(library)
        names = {image.id: image.label for image in graph.images}
        return sorted((names[edge.a], edge.rank, names[edge.b], edge.distance) for edge in graph.edges(3))

    with library_of(tmp_path / "all", scans) as whole, library_of(tmp_path / "grown", {}) as grown:
        for name in reversed(scans):
            put(grown, name, scans[name])
            edges = named_edges(grown)
        assert edges == named_edges(whole)
        assert len(edges) == 18


def test_an_image_added_to_a_library_of_cells_is_found_from_both_sides(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "EXACT_ROWS", 100)
    scans = {f"s{i}": random_features(i) for i in range(8)}
    with library_of(tmp_path / "library", scans) as library:
        centres = index_of(library).shards.cells.centres
        new = put(library, "again", rescan(scans["s2"], 0))
        graph = neighbour_graph(library)
    assert np.array_equal(graph.index.shards.cells.centres, centres)
    assert {(edge.a, edge.b) for edge in graph.edges(1) if edge.distance < 0.1} == {(3, new), (new, 3)}


@pytest.mark.parametrize("exact_rows", [100, index.EXACT_ROWS])
@pytest.mark.parametrize("indexed_before", [False, True])
def test_a_query_gives_the_distances_that_adding_would(tmp_path, monkeypatch, exact_rows, indexed_before):
    monkeypatch.setattr(index, "EXACT_ROWS", exact_rows)
    scans = {f"s{i}": random_features(i) for i in range(8)}
    scan = rescan(scans["s2"][:200], 0)
    with library_of(tmp_path / "library", scans) as library:
        if indexed_before:
            neighbour_graph(library)
        before = library.path.read_bytes()
        hits = query_library(library, scan)
        assert library.path.read_bytes() == before
        new = put(library, "again", scan)
        edges = [edge for edge in neighbour_graph(library).edges() if edge.a == new]
    assert hits[0].image.label == "s2"
    assert {hit.image.id: hit.distance for hit in hits if hit.distance < 1} == {edge.b: edge.distance for edge in edges}


def test_geodesics_follow_edges_even_of_no_length():
    edges = [Edge(1, 2, 0.0, 1), Edge(3, 2, 0.5, 1), Edge(3, 7, 0.75, 2)]
    assert geodesics([1, 2, 3, 7, 9], edges, [1]).tolist() == [[0, 0, 0.5, 1.25, np.inf]]


def test_strangers_are_spread_out_and_copies_stay_together():
    rng = np.random.default_rng(0)
    edges = [Edge(a, b, rng.uniform(0.97, 0.99), 1) for a in range(8) for b in range(a)]
    positions = embed(range(11), edges + [Edge(copy, copy - 8, 0.0, 1) for copy in (8, 9, 10)])
    assert np.allclose(positions[8:], positions[:3])
    assert pdist(positions[:8]).min() > 0.2


@pytest.mark.parametrize("count", [1, 2, 12, 230])
def test_points_of_a_plane_are_laid_out_as_they_were(count):
    points = np.random.default_rng(0).random((count, 2))
    table = cdist(points, points)
    edges = [Edge(a, b, table[a, b], 1) for a in range(count) for b in range(a)]
    assert np.allclose(pdist(embed(range(count), edges)), pdist(points), atol=1e-6)
