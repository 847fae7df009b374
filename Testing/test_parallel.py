import os
import time
from concurrent.futures import BrokenExecutor
from functools import partial

import psutil
import pytest

from anatsim import Cancelled, InputError, parallel
from anatsim.progress import silent


def test_a_task_that_hangs_or_crashes_costs_only_itself():
    tasks = {"a": partial(abs, -1), "hang": partial(time.sleep, 600), "crash": partial(os._exit, 1), "b": int}
    pool = parallel.processes(2, patience=4)
    done = dict(parallel.run_tasks(pool, list(tasks), tasks.get, "", silent))
    assert (done["a"].result(), done["b"].result()) == (1, 0)
    assert isinstance(done["hang"].exception(), parallel.Hung)
    assert isinstance(done["crash"].exception(), BrokenExecutor)
    assert not isinstance(done["crash"].exception(), parallel.Hung)


def test_a_cancel_drops_the_calls_that_have_not_started():
    started = []

    def cancel(stage, done, total):
        if done:
            raise Cancelled

    with pytest.raises(Cancelled):
        parallel.map_threads(lambda i: (started.append(i), time.sleep(0.01)), range(1000), "", cancel, threads=2)
    assert 0 < len(started) < 1000


def test_the_environment_sets_the_count_of_cores(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert parallel.cores() == 1
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "all")
    with pytest.raises(InputError, match="whole number"):
        parallel.cores()


def test_kept_processes_serve_again_until_one_crashes_or_hangs_and_end_with_the_block():
    def run(work, patience=60):
        ((_, future),) = parallel.run_tasks(parallel.processes(1, patience), [work], lambda work: work, "", silent)
        return future.exception() or future.result()

    with parallel.keeping_processes():
        first = run(os.getpid)
        assert run(os.getpid) == first
        assert isinstance(run(partial(os._exit, 1)), BrokenExecutor)
        second = run(os.getpid)
        assert isinstance(run(partial(time.sleep, 600), patience=0.3), parallel.Hung)
        third = run(os.getpid)
    assert len({first, second, third}) == 3
    assert not any(map(psutil.pid_exists, (first, second, third)))
