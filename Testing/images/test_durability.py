import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import faults
import numpy as np
import psutil
import pytest
from faults import checked_contents, command, kill_when
from scan_builders import random_features, rescan

from anatsim import parallel
from anatsim.images import Library, add, audit_library, neighbour_graph, write_key
from anatsim.images.library import ingest
from anatsim.images.matching import verifier
from anatsim.io import Volume, write_file
from anatsim.progress import silent

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

COUNT = 40


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for i in range(COUNT - 1):
        write_key(folder / f"{i:02}.key", random_features(i, 600))
    write_key(folder / "again.key", rescan(random_features(0, 600), 0))
    return folder


@pytest.fixture(scope="module")
def whole(keys, tmp_path_factory):
    with Library(tmp_path_factory.mktemp("whole") / "library", create=True) as library:
        add(library, [keys])
    return checked_contents(library.path)


@pytest.fixture
def scan(tmp_path):
    """A tiny one. Its format needs processes; without it, .key files are read in threads."""
    voxels = np.random.default_rng(0).random((8, 8, 8), np.float32)
    write_file(tmp_path / "g.nrrd", Volume(voxels, np.eye(4)))
    return tmp_path / "g.nrrd"


def size(path):
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return -1


def test_a_killed_run_leaves_a_sound_library_and_the_next_carries_on(keys, whole, tmp_path):
    path, kept = tmp_path / "library", {}
    for grown in (0, 1 << 20, 2 << 20):
        assert kill_when(command("add", path, keys), lambda grown=grown: size(path) >= grown)
        contents = checked_contents(path)
        assert kept.items() <= contents.items() <= whole.items()
        kept = contents
    assert 0 < len(kept) < COUNT
    subprocess.run(command("add", path, keys), check=True, capture_output=True)
    assert checked_contents(path) == whole


def test_workers_do_not_outlive_a_killed_run(keys, scan, tmp_path):
    process = subprocess.Popen(command("add", tmp_path / "library", keys, scan), stderr=subprocess.DEVNULL)
    while size(tmp_path / "library") < 1 << 20:
        assert process.poll() is None
        time.sleep(0.002)
    workers = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.wait()
    assert workers
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in psutil.wait_procs(workers, timeout=20)[1])


def test_a_full_disk_gives_a_message_and_keeps_what_was_finished(keys, whole, tmp_path):
    import resource

    path = tmp_path / "library"
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (2 << 20, 2 << 20))
    run = subprocess.run(command("add", path, keys), preexec_fn=limit, capture_output=True, text=True)
    assert run.returncode == 2
    assert "disk has room" in run.stderr and "Traceback" not in run.stderr
    kept = checked_contents(path)
    assert kept and kept.items() < whole.items()


def test_a_decoder_that_crashes_costs_only_its_own_file(tmp_path, scan, monkeypatch):
    for i, name in enumerate(["a", "b", "crash", "d", "e", "f"]):
        write_key(tmp_path / f"{name}.key", random_features(i))
    monkeypatch.setattr(ingest, "describe", faults.describe_or_crash)
    with Library(tmp_path / "library", create=True) as library:
        add(library, [tmp_path])
        assert [image.label for image in library.images()] == ["a.key", "b.key", "d.key", "e.key", "f.key", "g.nrrd"]
        (skip,) = library.skipped()
    assert skip.source.endswith("crash.key") and "crashed" in skip.reason


def test_two_runs_at_once_store_each_image_once(keys, whole, tmp_path):
    runs = [subprocess.Popen(command("audit", tmp_path / "library", keys), stdout=subprocess.PIPE) for _ in range(2)]
    results = [json.loads(run.communicate()[0]) for run in runs]
    assert checked_contents(tmp_path / "library") == whole
    assert [(len(result["images"]), len(result["pairs"])) for result in results] == [(COUNT, 1)] * 2


def test_the_result_is_the_same_on_one_core(keys, tmp_path, cli, monkeypatch):
    everything = cli("images", "audit", tmp_path / "a", keys)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    alone = cli("images", "audit", tmp_path / "b", keys)
    assert alone | {"library": ""} == everything | {"library": ""}


def test_pairs_verified_in_processes_give_the_same_audit(keys, tmp_path, cli, monkeypatch):
    in_threads = cli("images", "audit", tmp_path / "a", keys)
    monkeypatch.setattr(verifier, "_SECONDS_FOR_PROCESSES", 0)
    assert cli("images", "audit", tmp_path / "b", keys) | {"library": ""} == in_threads | {"library": ""}
    assert len(in_threads["pairs"]) == 1


def test_tasks_run_together_only_while_they_fit_in_memory():
    running, peaks, lock = [], [], threading.Lock()

    def hold(claim):
        with lock:
            running.append(claim)
            peaks.append(list(running))
        time.sleep(0.02)
        with lock:
            running.remove(claim)

    @contextmanager
    def start():
        with ThreadPoolExecutor(8) as executor:
            yield executor, 8

    claims = [3, 3, 3, 3, 25, 6, 6, 1, 1]
    done = parallel.run_tasks(
        parallel.Pool(start, 10), claims, lambda claim: partial(hold, claim), "", silent, size=float
    )
    assert sorted(claim for claim, _ in done) == sorted(claims)
    assert all(sum(peak) <= 10 or peak == [25] for peak in peaks)


def test_a_cluster_that_loses_a_worker_gives_the_local_result(keys, whole, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 2, "threads_per_worker": 1}
    with distributed.LocalCluster(**options) as cluster, Library(tmp_path / "library", create=True) as library:
        victims = [next(iter(cluster.workers.values())).pid]

        def kill_one(stage, done, total):
            if stage == "Extracting features" and done >= 5 and victims:
                psutil.Process(victims.pop()).kill()

        add(library, [keys], scheduler=cluster.scheduler_address, progress=kill_one)
        graph = neighbour_graph(library, scheduler=cluster.scheduler_address)
        remote = audit_library(library, graph, scheduler=cluster.scheduler_address)
    assert not victims
    assert checked_contents(library.path) == whole
    with Library(tmp_path / "local", create=True) as library:
        add(library, [keys])
        assert audit_library(library, neighbour_graph(library)) == remote
    assert len(remote.pairs) == 1
