"""Adding, graph, query and audit, beside featExtract and featMatchMultiple.

Usage: python benchmarks/library.py FOLDER [PART ...]. The warped heads are kept in the folder between runs. The parts
are start, add, busy, recall, graph and large; all by default.
"""

import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median, median_low

from measure import DATA, anatsim, heading, recall, row, run, timed

from warped_heads import key_files, people

from anatsim import parallel
from anatsim.images import Library, extract, query_library, read_image
from anatsim.images.search import index_of, warm_up

TURNS = 3


def start_up(scratch):
    heading("start-up", "seconds", "CPU s")
    quickest = min(run(sys.executable, "-m", "anatsim", "--help") for _ in range(5))
    row("`anatsim --help`", quickest.seconds, quickest.cpu)
    heads = sorted((DATA / "heads/oasis").iterdir())[:6]
    first = anatsim("images", "audit", scratch / "first", *heads, NUMBA_CACHE_DIR=str(scratch / "numba"))
    row("first run ever, compiling included: audit of 6 heads", first.seconds, first.cpu)
    anatsim("images", "audit", scratch / "warm", *heads)


def adding(scratch, title="add a folder", repeats=TURNS):
    heading(title, "featExtract s", "CPU s", "anatsim s", "CPU s", "speed-up", "again, nothing new s")
    scratch = Path(tempfile.mkdtemp(dir=scratch))
    ch2 = scratch / "ch2"
    ch2.mkdir()
    for copy in range(40):
        shutil.copy(DATA / "featextract/ch2.nii.gz", ch2 / f"{copy}.nii.gz")
    anatsim("images", "add", scratch / "compiled", ch2 / "0.nii.gz")
    for name, folder in [("16 OASIS brains", DATA / "heads/oasis"), ("ch2, a whole head, 40 times", ch2)]:
        turns = [add_both_ways(folder, scratch / f"{folder.name}-{turn}") for turn in range(repeats)]
        peer, peer_cpu, ours, cpu, again = map(median, zip(*turns, strict=True))
        row(name, peer, peer_cpu, ours, cpu, f"{peer / ours:.1f}×", again)


def adding_while_busy(scratch):
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(parallel.cores())]
    try:
        adding(scratch, "the same, with an endless loop on each core", repeats=1)
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def add_both_ways(folder, scratch):
    scratch.mkdir()
    with ThreadPoolExecutor(parallel.cores()) as workers:
        calls = workers.map(lambda path: run("featExtract", path, scratch / f"{path.name}.key"), folder.iterdir())
        peer, runs = timed(list, calls)
    ours, again = (anatsim("images", "add", scratch / "library", folder) for _ in range(2))
    return peer, sum(each.cpu for each in runs), ours.seconds, ours.cpu, again.seconds


def graphs(scratch, keys):
    heading("images", "rows", "featMatchMultiple s", "CPU s", "MB", "anatsim s", "CPU s", "MB", "speed-up", "recall")
    for count in (50, 250, 500):
        (scratch / "list.txt").write_text("".join(f"{path}\n" for path in keys[:count]))
        peer = run("featMatchMultiple", "-n", 30, "-f", "list.txt", cwd=scratch)
        paths = [scratch / f"{count}", *(scratch / f"{count}-{turn}" for turn in range(1, TURNS))]
        ours = median_low(anatsim("images", "graph", path, *keys[:count]) for path in paths)
        with Library(scratch / f"{count}") as library:
            found = index_of(library)
            share = recall(found)
        speed_up = f"{peer.seconds / ours.seconds:.1f}×"
        costs = [cost for each in (peer, ours) for cost in (each.seconds, each.cpu, each.megabytes)]
        row(count, f"{len(found.votes):,}", *costs, speed_up, f"{share:.1%}")


def on_500(scratch, keys):
    path, scan = scratch / "500", DATA / "featextract/ch2.nii.gz"
    anatsim("images", "graph", path, *keys)
    heading("on 500 images", "seconds")
    row("first audit, after the graph", anatsim("images", "audit", path).seconds)
    row("audit again, nothing new", anatsim("images", "audit", path).seconds)
    labels, relations, count = scratch / "labels.csv", scratch / "relations.csv", len(people())
    labels.write_text("file,subject\n" + "".join(f"{i:04}.key,S{i}\n" for i in range(500)))
    relations.write_text("subject_a,subject_b,relation\n" + "".join(f"S{i},S{i + count},warp\n" for i in range(count)))
    tables = ["--labels", labels, "--relations", relations]
    row("evaluate, with its report", anatsim("images", "evaluate", path, *tables, "-o", scratch / "study").seconds)
    features = extract(read_image(scan))
    with Library(path) as library:
        warm_up()
        row(
            "query, extraction aside, in Python: the first of an open library",
            timed(query_library, library, features)[0],
        )
        row("each later one", median(timed(query_library, library, features)[0] for _ in range(9)))
    row("query, whole command", anatsim("images", "query", path, scan).seconds)
    copies = (shutil.copy(path, scratch / "copy") for _ in range(2 * TURNS - 1))
    added = median(anatsim("images", "audit", copy, scan).seconds for copy in copies)
    row("add one head, and update graph and audit", added)
    row("audit with its report", anatsim("images", "audit", path, "-o", scratch / "report").seconds)


def real_recall(scratch):
    heading("real heads, unwarped", "rows", "true nearest found")
    anatsim("images", "graph", scratch / "real", DATA / "heads")
    with Library(scratch / "real") as library:
        found = index_of(library)
        row(len(found.images), f"{len(found.votes):,}", f"{recall(found):.1%}")


if __name__ == "__main__":
    warped = key_files(Path(sys.argv[1]).resolve(), 500)
    with tempfile.TemporaryDirectory() as temporary:
        parts = {
            "start": start_up,
            "add": adding,
            "busy": adding_while_busy,
            "recall": real_recall,
            "graph": partial(graphs, keys=warped),
            "large": partial(on_500, keys=warped),
        }
        for name in sys.argv[2:] or parts:
            parts[name](Path(temporary))
