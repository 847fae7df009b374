"""One 1 mm head (ch2), beside featExtract: a warm process, the whole command, and the first run ever."""

import tempfile
import tracemalloc

from measure import DATA, anatsim, heading, row, run, timed

from anatsim.images import read_image, sift

HEAD = DATA / "featextract/ch2.nii.gz"
REPEATS = 5


def warm_process(threads):
    """Seconds, and the peak megabytes of the arrays, the scan's own included."""
    volume = read_image(HEAD)
    best = min(timed(sift.extract, volume, 1.0, threads)[0] for _ in range(REPEATS + 1))
    tracemalloc.start()
    sift.extract(volume, threads=threads)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return best, (peak + volume.array.nbytes) / 2**20


def main():
    with tempfile.TemporaryDirectory() as folder:
        peer = min(run("featExtract", HEAD, f"{folder}/peer.key") for _ in range(REPEATS))
        command = ["images", "extract", HEAD, "-o", f"{folder}/ours.key"]
        first, *later = (anatsim(*command, NUMBA_CACHE_DIR=f"{folder}/cache") for _ in range(REPEATS + 1))
    rows = {
        "featExtract, whole command": (peer.seconds, peer.megabytes),
        "warm process, one thread (memory: arrays)": warm_process(1),
        "warm process, all cores (memory: arrays)": warm_process(None),
        "`anatsim images extract`, whole command": (min(later).seconds, min(later).megabytes),
        "the same on its first run, compiling included": (first.seconds, first.megabytes),
    }
    heading("ch2", "seconds", "peak MB", "speed-up")
    for name, (seconds, megabytes) in rows.items():
        row(name, seconds, megabytes, f"{peer.seconds / seconds:.1f}×")


if __name__ == "__main__":
    main()
