"""Kill an audit of synthetic scans 100 times, at random moments, and check the library after each."""

import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

from measure import heading, row, timed

from faults import checked_contents, command, kill_when
from scan_builders import random_features, rescan, save_head

from anatsim.images import write_key

KILLS = 100


def findings(library, folder):
    result = json.loads(subprocess.run(command("audit", library, folder), capture_output=True, check=True).stdout)
    source = {image["id"]: image["source"] for image in result["images"]}
    return {(frozenset([source[pair["a"]], source[pair["b"]]]), pair["verdict"]) for pair in result["pairs"]}


def main(scratch):
    folder = scratch / "scans"
    for number in range(4):
        save_head(folder / f"{number}.nii.gz", number // 2, number)
    for number in range(30):
        write_key(folder / f"{number}.key", rescan(random_features(number // 2, 600), number))
    findings(scratch / "warm", folder)
    seconds, expected = timed(findings, scratch / "whole", folder)
    whole, rng = checked_contents(scratch / "whole"), random.Random(0)
    kills = libraries = 0
    while kills < KILLS:
        library, kept = scratch / f"library{libraries}", {}
        for _ in range(min(3, KILLS - kills)):  # each library is killed up to three times, and then finished
            moment = time.monotonic() + rng.uniform(0.1, seconds * (0.6 if kept else 1))
            kills += kill_when(command("audit", library, folder), lambda moment=moment: time.monotonic() > moment)
            contents = checked_contents(library)
            assert kept.items() <= contents.items() <= whole.items()
            kept = contents
        assert findings(library, folder) == expected
        assert checked_contents(library) == whole
        libraries += 1
    heading("kills, each leaving a sound library that lost nothing", "libraries finished, with the unkilled result")
    row(kills, libraries)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
