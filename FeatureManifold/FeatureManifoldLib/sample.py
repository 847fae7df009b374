"""Write the synthetic cohort into a folder. It runs as a worker, on Slicer's own packages alone."""

import argparse
from pathlib import Path

from anatsim.cli.feedback import Worker
from anatsim.images.phantoms import write_cohort

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--worker")
    args = parser.parse_args()
    write_cohort(args.folder, Worker(args.worker).progress)
