"""One 1 mm head (ch2), beside featExtract: a warm process, the whole command, and the first run ever."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

HEAD = Path(os.environ["ANATSIM_DATA"]) / "featextract/ch2.nii.gz"
REPEATS = 5


def whole_process(command, **environment):
    """Wall seconds, CPU seconds and peak resident megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    resident = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, resident


def warm_process(threads):
    """Wall seconds, CPU seconds and the peak megabytes of the arrays, the scan's own included."""
    # Imported late: a child's peak memory is never reported as less than its parent's size.
    from anatsim.images import read_image, sift

    volume = read_image(HEAD)

    def timed():
        wall, cpu = time.perf_counter(), time.process_time()
        sift.extract(volume, threads=threads)
        return time.perf_counter() - wall, time.process_time() - cpu

    best = min(timed() for _ in range(REPEATS + 1))
    tracemalloc.start()
    sift.extract(volume, threads=threads)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return *best, (peak + volume.array.nbytes) / 2**20


def main():
    with tempfile.TemporaryDirectory() as folder:
        peer = min(whole_process(["featExtract", HEAD, f"{folder}/peer.key"]) for _ in range(REPEATS))
        command = [sys.executable, "-m", "anatsim", "images", "extract", HEAD, "-o", f"{folder}/ours.key"]
        first, *later = (whole_process(command, NUMBA_CACHE_DIR=f"{folder}/cache") for _ in range(REPEATS + 1))
    rows = {
        "featExtract, whole command": peer,
        "warm process, one thread (memory: arrays)": warm_process(1),
        f"warm process, {os.cpu_count()} threads (memory: arrays)": warm_process(None),
        "`anatsim images extract`, whole command": min(later),
        "the same on its first run, compiling included": first,
    }
    print("| ch2 | wall s | CPU s | peak MB | speed-up, wall | speed-up, CPU |\n|---|---|---|---|---|---|")
    for name, (wall, cpu, memory) in rows.items():
        print(f"| {name} | {wall:.2f} | {cpu:.2f} | {memory:.0f} | {peer[0] / wall:.1f}× | {peer[1] / cpu:.1f}× |")


if __name__ == "__main__":
    main()
