"""What the benchmarks share: timing whole processes, and printing tables."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from anatsim.images.search.nearest import Groups, Rows, compare, dots_of

sys.path.append(str(Path(__file__).parents[1] / "Testing"))  # for the tests' builders of synthetic data

# As pip does on installing. An editable install lacks it for good where Python is told to write no bytecode.
compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=1)

DATA = Path(os.environ.get("ANATSIM_DATA") or sys.exit("Set ANATSIM_DATA to the folder of test data.")).resolve()


@dataclass(frozen=True, order=True)
class Run:
    """Wall seconds; the CPU seconds and peak resident megabytes of a process with its children; and what it printed."""

    seconds: float
    cpu: float
    megabytes: float
    output: str

    @property
    def result(self):
        return json.loads(self.output)


def run(*command, cwd=None, **environment):
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = psutil.Popen(
            list(map(str, command)), stdout=out, stderr=errors, cwd=cwd, env=os.environ | environment
        )
        peak, ended = [0], threading.Event()

        def watch():
            while not ended.wait(0.05):
                with suppress(psutil.Error):
                    peak.append(sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))

        threading.Thread(target=watch).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        ended.set()
        out.seek(0)
        errors.seek(0)
        if status:
            raise subprocess.SubprocessError(f"{command[:5]} failed: {errors.read()[-2000:]}")
        return Run(seconds, usage.ru_utime + usage.ru_stime, max(peak) / 2**20, out.read())


def anatsim(*arguments, **environment):
    return run(sys.executable, "-m", "anatsim", *arguments, "--json", **environment)


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def recall(found, samples=4000):
    """The share of a sample of rows whose nearest row is as near as the one that exact search finds."""
    census, exact = found.census, np.zeros(samples, np.int32)
    numbers = np.sort(np.random.default_rng(0).choice(len(found.votes), samples, replace=False))
    owners = census.owners(numbers)
    rows = [census.read(census.images[own])[n - census.starts[own]] for own, n in zip(owners, numbers, strict=True)]
    sample = Rows.of(np.array(rows), owners)
    for batch in census.batches(np.arange(len(census.images)), 1_000_000):
        others = census.rows(batch)
        _, votes = compare(others, sample, Groups.one(np.arange(len(others))), Groups.one(np.arange(samples)))
        exact = np.maximum(exact, dots_of(votes))
    return float(np.mean(dots_of(found.votes[numbers]) == exact))


def heading(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(_cell, cells)) + " |", flush=True)


def _cell(value):
    return format(value, ".3g" if value < 100 else ",.0f") if isinstance(value, float) else str(value)
