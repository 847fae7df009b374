"""Fit and time of `anatsim shape correspond` on real hippocampi, and its correspondence error on synthetic shapes."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from anatsim.shape.correspondence import METHODS, correspond

sys.path.insert(0, str(Path(__file__).parents[1] / "Testing"))
from synthetic_labels import Synthetic, correspondence_error, random_turn

SUBJECTS = 37
BONE = [
    ((0, 0, 0), (0.07, 1, 0.07)),
    ((0, 0.5, 0), (0.06, 0.45, 0.06)),
    ((0, -0.5, 0), (0.07, 0.45, 0.07)),
    ((0.2, 0.98, 0), (0.11, 0.11, 0.11)),
    ((0.08, 0.88, 0), (0.16, 0.08, 0.07)),
    ((-0.05, 0.88, 0), (0.08, 0.12, 0.08)),
    ((0.09, -0.92, 0.04), (0.09, 0.12, 0.15)),
    ((-0.08, -0.92, 0.04), (0.09, 0.11, 0.13)),
]
COHORTS = {
    "40 mm organ, 1 mm voxels": (6, {"size": 20, "bend": 0.05}, (1.0, 1.0, 1.0)),
    "the same, bent more": (6, {"size": 20, "bend": 0.08}, (1.0, 1.0, 1.0)),
    "70 mm organ, 0.7 × 0.7 × 2.5 mm": (6, {"size": 35, "bend": 0.05}, (0.7, 0.7, 2.5)),
    "2.4 mm organ, 0.05 mm": (6, {"size": 1.2, "bend": 0.05}, (0.05, 0.05, 0.05)),
    "450 mm long bone, 1.5 mm": (3, {"size": 210, "bend": 0.025, "parts": BONE}, (1.5, 1.5, 1.5)),
}


def hippocampi(folder):
    files = sorted(Path(os.environ["ANATSIM_DATA"], "shapes/hippocampus-labels").glob("*.nii.gz"))[:SUBJECTS]
    print("| structures | method | subjects | median Dice | lowest Dice | median distance (mm) | flipped triangles |")
    print("|---|---|---|---|---|---|---|")
    times = []
    for name, options in [("union", ["--union"]), ("labels 1 and 2", [])]:
        command = [sys.executable, "-m", "anatsim", "shape", "correspond", *files, *options, "-o", folder, "--json"]
        start, before = time.perf_counter(), os.times()
        data = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        cpu = sum(os.times()[2:4]) - sum(before[2:4])
        times.append(f"| {name} | {time.perf_counter() - start:.0f} | {cpu:.0f} |")
        for row in data["methods"]:
            flipped = sum(fit["flipped_triangles"] for fit in data["fits"] if fit["method"] == row["method"])
            print(
                f"| {name} | {row['method']} | {len(data['subjects'])} of {len(files)} | {row['median_dice']:.3f} |"
                f" {row['lowest_dice']:.3f} | {row['median_distance']:.2f} | {flipped} |"
            )
    print("\n| all three methods, whole command | wall (s) | CPU (s) |\n|---|---|---|", *times, sep="\n")


def synthetic(folder):
    print(f"\n| synthetic cohort | subjects | affine alone (mm) | {' | '.join(METHODS)} | CPU (s) a subject |")
    print("|---" * (4 + len(METHODS)) + "|")
    for number, (name, (count, shape, spacing)) in enumerate(COHORTS.items()):
        seeds = 100 * (number + 1) + np.arange(count)
        truth = {f"s{seed}": Synthetic(seed, turn=random_turn(seed), **shape) for seed in seeds}
        files = [subject.write(folder / f"{key}.nrrd", spacing=spacing) for key, subject in truth.items()]
        start = time.process_time()
        result = correspond(files, union=True)
        cpu = (time.process_time() - start) / count
        errors = [correspondence_error(result, meshes, truth) for meshes in (result.affine, *result.points.values())]
        print(f"| {name} | {len(result.names)} of {count} | {' | '.join(f'{e:.3g}' for e in errors)} | {cpu:.1f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        hippocampi(Path(scratch, "meshes"))
        synthetic(Path(scratch))
