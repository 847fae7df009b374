"""The index in a library's cache, with segments so small that a few synthetic scans fill several."""

import sqlite3
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import psutil
import pytest
from scan_builders import library_of, put, random_features, rescan

from anatsim import Cancelled, InputError, parallel
from anatsim.images import Library, audit_library, neighbour_graph, query_library
from anatsim.images.search import index, index_of, shards, storage, vote_from_outside, vote_outside
from anatsim.images.search.shelf import INDEX

SCANS = {f"s{i}": random_features(i, 200) for i in range(14)}


@pytest.fixture(autouse=True)
def small_segments(monkeypatch):
    monkeypatch.setattr(index, "EXACT_ROWS", 100)
    monkeypatch.setattr(shards, "SEGMENT_ROWS", 700)
    monkeypatch.setattr(storage, "_VOTES_A_STEP", 500)


@pytest.fixture
def library(tmp_path):
    with library_of(tmp_path / "library", SCANS) as library:
        yield library


def reopened(library, **options):
    with Library(library.path, **options) as again:
        return index_of(again)


def searches(monkeypatch):
    """From now on, the number of rows in each search."""
    counts, search = [], shards.Shards.search
    monkeypatch.setattr(
        shards.Shards, "search", lambda self, rows, *a, **k: counts.append(len(rows)) or search(self, rows, *a, **k)
    )
    return counts


def test_only_new_rows_search_and_what_was_stored_is_not_written_again(library, monkeypatch):
    assert len(index_of(library).shards.segments) == 3
    searched = searches(monkeypatch)
    for seed in range(3):
        before = library.recall(INDEX)
        put(library, f"again {seed}", rescan(SCANS["s2"], seed))
        grown, after = index_of(library), library.recall(INDEX)
        read = reopened(library)
        assert np.array_equal(read.votes, grown.votes) and read.shards.segments == grown.shards.segments
        assert np.array_equal(read.shards.newest.tags, grown.shards.newest.tags)
        assert {key for key in before if before[key] != after[key]} == {"head", "counts", "homes"}
    assert searched == [200] * 3 and len(grown.shards.segments) == 4


def test_a_search_reads_only_the_shards_of_the_cells_that_it_visits(library, monkeypatch):
    found, row = index_of(library), SCANS["s0"].descriptors[:1]
    cells = found.shards.cells
    visited = set((cells.closest(row, cells.probes(index._CLOSE))[0] // cells.each).tolist())
    monkeypatch.setattr(library, "recall", recall := Mock(wraps=library.recall))
    assert vote_from_outside(found, [row], 1) == {0}
    read = {int(key.split()[-1]) for call in recall.call_args_list for key in call.args[1]}
    assert read == visited and len(read) < cells.districts


def test_a_read_only_library_has_the_same_index_and_stays_as_it_is(library):
    for stage in ("without an index", "with an outdated one"):
        before = library.path.read_bytes()
        votes = reopened(library, read_only=True).votes
        assert library.path.read_bytes() == before
        assert np.array_equal(index_of(library).votes, votes)
        for seed in (20, 21, 22):
            put(library, f"{stage} {seed}", random_features(seed + len(stage), 200))


@pytest.mark.parametrize("lost", ["% shard 1", "% votes", "homes"])
def test_an_index_that_lost_a_part_is_built_again(library, lost):
    expected = index_of(library).votes
    with closing(sqlite3.connect(library.path)) as db, db:
        assert db.execute("DELETE FROM cache WHERE key LIKE ?", [lost]).rowcount
    with Library(library.path) as again:
        assert np.array_equal(index_of(again).votes, expected)
        assert query_library(again, rescan(SCANS["s2"], 0))[0].image.label == "s2"


@pytest.mark.parametrize("read_only", [False, True])
def test_a_graph_serves_an_audit_after_its_library_was_closed_and_opened_again(library, read_only):
    for seed in (20, 21, 22):  # too many for every pair to be tried
        put(library, str(seed), random_features(seed, 200))
    again = put(library, "again", rescan(SCANS["s2"], 0))
    with Library(library.path, read_only=read_only) as first:
        graph = neighbour_graph(first)
    assert [(pair.a, pair.b) for pair in audit_library(library, graph).pairs] == [(3, again)]


def test_a_cancelled_build_leaves_nothing_behind_in_the_next(library, tmp_path):
    def cancel(stage, done, total):
        if stage == "Finding nearest features":
            raise Cancelled

    with pytest.raises(Cancelled):
        index_of(library, cancel)
    assert library.remembered(INDEX)
    put(library, "more", more := random_features(20, 900))
    with library_of(tmp_path / "fresh", SCANS | {"more": more}) as fresh:
        assert np.array_equal(index_of(library).votes, index_of(fresh).votes)
        assert library.recall(INDEX) == fresh.recall(INDEX)


def test_an_image_that_another_run_erases_meanwhile_is_not_stored_in_a_shard(library):
    def erase(stage, done, total):
        if stage == "Sorting features into cells" and len(library.images()) == len(SCANS):
            with Library(library.path) as other:
                other.remove([1])

    with pytest.raises(InputError, match="another run"):
        index_of(library, erase)
    assert SCANS["s0"].descriptors[7].tobytes() not in library.path.read_bytes()


def test_a_cluster_that_loses_a_worker_finds_the_local_votes_and_candidates(library, monkeypatch):
    distributed = pytest.importorskip("distributed")
    put(library, "again", rescan(SCANS["s2"], 0))
    groups = [[place] for place in range(15)]
    with Library(library.path, read_only=True) as local:
        expected = neighbour_graph(local)
        candidates = vote_outside(expected.index, groups, 50, 2)
    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 2, "threads_per_worker": 1}
    monkeypatch.setattr(parallel, "threads", Mock(side_effect=AssertionError("searched on this machine")))
    with distributed.LocalCluster(**options) as cluster:
        victims = [next(iter(cluster.workers.values())).pid]

        def kill_one(stage, done, total):
            if stage == "Finding nearest features" and done and victims:
                psutil.Process(victims.pop()).kill()

        remote = neighbour_graph(library, kill_one, cluster.scheduler_address)
        assert vote_outside(remote.index, groups, 50, 2) == candidates
    assert not victims and (2, 14) in candidates
    assert np.array_equal(remote.index.votes, expected.index.votes) and remote.edges() == expected.edges()
