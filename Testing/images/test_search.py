from unittest.mock import Mock, patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from index_builders import census_of, indexed, nearest_dots, true_dots
from scan_builders import jumbled, random_features
from scipy.spatial.distance import cdist

from anatsim.images import read_key
from anatsim.images.search import descent, index, mutual, nearest_in, shards, vote_from_outside, vote_outside
from anatsim.images.search.cells import Cells
from anatsim.images.search.nearest import Rows, distances_of, dots_of, numbers_of
from anatsim.images.search.shelf import Shelf


@given(st.lists(st.integers(1, 700), min_size=2, max_size=4), st.integers(0, 99))
def test_exact_search_finds_the_nearest_row_of_another_image(sizes, seed):
    sets = [random_features(seed + i, size).descriptors for i, size in enumerate(sizes)]
    found, owners = indexed(sets), np.repeat(np.arange(len(sizes)), sizes)
    table = cdist(np.concatenate(sets), np.concatenate(sets))
    table[owners[:, None] == owners] = np.inf
    assert np.array_equal(table[np.arange(len(table)), numbers_of(found.votes)], table.min(axis=1))
    assert np.allclose(distances_of(found.votes), table.min(axis=1))


@pytest.mark.parametrize("method", ["cells", pytest.param("pynndescent", marks=pytest.mark.slow)])
def test_approximate_search_finds_the_true_nearest_of_real_rows(data, monkeypatch, method):
    monkeypatch.setattr(index, "EXACT_ROWS", 100)
    if method == "pynndescent":
        monkeypatch.setattr(index, "DESCENT_ROWS", 100)
    monkeypatch.setattr(descent, "votes_among", descents := Mock(wraps=descent.votes_among))
    names = ["ch2.key", "1000_SS.key", "short-header.key"]
    sets = [read_key(data / "featextract" / name, "RAS").rotated().descriptors for name in names]
    found, descriptors = indexed(sets), np.concatenate(sets).astype(int)
    nearest = numbers_of(found.votes)
    assert not found.shards.cells.is_exact
    assert descents.call_count == (method == "pynndescent")
    assert np.all(found.census.owners(nearest) != found.census.owners(np.arange(len(nearest))))
    assert np.array_equal((descriptors * descriptors[nearest]).sum(axis=1), nearest_dots(found))
    assert np.mean(nearest_dots(found)[::3] == true_dots(sets, slice(None, None, 3))) > 0.98


@given(st.integers(0, 99), st.integers(1, 4), st.integers(1, 4), st.sampled_from([1, 150, 1000]))
def test_shards_give_the_nearest_of_the_rows_that_meet_however_they_are_stored(seed, districts, each, segment_rows):
    rng, count = np.random.default_rng(seed), districts * each
    rows = Rows.of(random_features(seed, 300).descriptors, rng.integers(4, size=300))
    guests = rows.take(200 + np.argsort(rows.tags[200:]))
    homes = rng.integers(0, count, 300) // 2 * 2  # every other cell is empty
    probed = rng.random((100, count)).argsort(axis=1)[:, :3]
    stored, back = shards.Shards(Cells(np.ones((districts, each, 64))), Shelf()), np.zeros(300, np.uint64)
    with patch.object(shards, "SEGMENT_ROWS", segment_rows):
        for start in (0, 100, 200):
            stored = stored.with_rows(rows[start : start + 100], homes[start : start + 100])
    assert len(stored.segments) == {1: 3, 150: 1, 1000: 0}[segment_rows]
    found = stored.search(guests, probed, back=back)
    meet = (probed[:, :, None] == homes).any(axis=1) & (guests.owners[:, None] != rows.owners)
    dots = np.zeros((300, 300), int)
    dots[numbers_of(guests.tags)] = meet * (guests.descriptors.astype(int) @ rows.descriptors.T)
    for votes, table in [(found, dots[numbers_of(guests.tags)]), (back, dots.T)]:
        met = votes > 0
        assert np.array_equal(dots_of(votes), table.max(axis=1)) and np.array_equal(met, table.any(axis=1))
        assert np.array_equal(table[met, numbers_of(votes[met])], dots_of(votes[met]))


def overlapping(seed, count):
    """Sets that share rows, with a row twice in one set, an empty set, and three copies."""
    rows = random_features(seed, 60 * count + 20).descriptors
    sets = [rows[60 * n : 60 * n + 80] for n in range(count)]
    return [*sets[:3], sets[1], rows[:0], rows[[5, 5, 70, 130]], sets[1], *sets[3:]]


@settings(max_examples=10)
@given(st.integers(0, 99), st.integers(50, 400), st.integers(500, 5000))
def test_the_votes_do_not_depend_on_the_size_of_segments_and_batches(seed, segment_rows, visits):
    def votes():
        sets = overlapping(seed, 10)
        first = indexed(sets[:10])
        return first.votes.tolist(), index.extend(first, census_of(sets)).votes.tolist()

    with patch.object(index, "EXACT_ROWS", 100):
        expected = votes()
        with patch.multiple(shards, SEGMENT_ROWS=segment_rows, _BATCH_VISITS=visits, _ROUTED_AT_ONCE=77):
            assert votes() == expected


@given(st.integers(0, 99), st.sets(st.integers(0, 7), min_size=1))
def test_a_subset_finds_what_an_index_of_those_images_finds(seed, places):
    sets = overlapping(seed, 5)
    found, kept = indexed(sets).subset(sorted(places)), [sets[place] for place in sorted(places)]
    rows, met = np.concatenate(kept).astype(int), found.votes > 0
    assert np.array_equal(nearest_dots(found), nearest_dots(indexed(kept)))
    assert np.array_equal((rows[met] * rows[numbers_of(found.votes[met])]).sum(axis=1), nearest_dots(found)[met])


def test_scans_from_outside_vote_each_for_their_own_also_in_several_passes(monkeypatch):
    sets = [random_features(seed, 50).descriptors for seed in range(6)]
    found, rng = indexed(sets), np.random.default_rng(0)
    monkeypatch.setattr(shards, "SEGMENT_ROWS", 70)
    scans = [jumbled(sets[4], rng, 5), sets[0][:0], jumbled(sets[1], rng, 5), jumbled(sets[2][:9], rng, 5)]
    assert vote_from_outside(found, iter(scans), 1) == {1, 2, 4}


@given(st.integers(0, 99), st.integers(1, 4), st.integers(1, 255), st.integers(1, 130))
def test_the_closest_cells_are_those_of_brute_force_where_all_districts_are_visited(seed, districts, each, count):
    centres = random_features(seed, districts * each).descriptors
    centres[::3] = centres[0]  # ties
    descriptors = np.concatenate([random_features(seed + 1, 20).descriptors, centres[:1]])
    count = min(count, districts * each)
    closest = Cells(centres.reshape(districts, each, 64)).closest(descriptors, count)
    squares = cdist(descriptors, centres, "sqeuclidean")
    assert np.array_equal(np.take_along_axis(squares, closest, axis=1), np.sort(squares)[:, :count])
    assert all(len(set(row)) == len(row) for row in closest)


def test_mutual_matches_are_nearest_both_ways():
    a = random_features(0, 600).descriptors
    b = jumbled(a, np.random.default_rng(1), 25)[:550]
    table = cdist(a, b)
    rows, partners, found = mutual(a, b)
    assert len(rows) > 300
    assert np.allclose(found, table[rows].min(axis=1))
    assert np.allclose(found, table[:, partners].min(axis=0))
    nearest, distances = nearest_in(b, a)
    assert np.allclose(distances, table.min(axis=1)) and np.allclose(distances, table[np.arange(600), nearest])


def test_a_group_votes_past_its_own_members():
    rows = random_features(0, 200).descriptors
    rescanned, stranger = jumbled(rows, np.random.default_rng(1), 10), random_features(1, 200).descriptors
    found = indexed([stranger, rows[:20], rows, rescanned, rows[:, ::-1]])
    assert vote_outside(found, [[1, 2]], 100, 1) == [(2, 3)]
    assert vote_outside(found, [[2]], 100, 1, lambda descriptors: descriptors[:, ::-1]) == [(2, 4)]


def test_a_very_large_scan_does_not_win_a_poll_by_its_size():
    rows, giant = random_features(0, 200).descriptors, random_features(1, 5000).descriptors
    partner = np.concatenate([rows[:30], random_features(2, 170).descriptors])
    found = indexed([rows, giant, partner])
    assert np.bincount(found.census.owners(numbers_of(found.votes[:200]))).argmax() == 1
    assert vote_outside(found, [[0]], 200, 1) == vote_outside(found, [[0]], 200, 2, least_lead=3) == [(0, 2)]
