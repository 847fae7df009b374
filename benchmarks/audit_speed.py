"""Adding and auditing heads, and querying them, as whole commands and beside another version of anatsim.

Usage: python benchmarks/audit_speed.py FOLDER OTHER_SRC. The warped heads are kept in the folder between runs.
OTHER_SRC is the `src` folder of the other version's checkout.
"""

import compileall
import sys
import tempfile
from pathlib import Path

from measure import DATA, anatsim, heading, row

from warped_heads import volume_files


def main(folder, other, scratch):
    compileall.compile_dir(other, quiet=1)
    oasis = sorted((DATA / "heads/oasis").iterdir())
    sets = {
        "compiling": oasis[:2] + sorted((DATA / "heads/ixi").iterdir())[:16],
        "16 OASIS brains": oasis,
        "77 real heads": [DATA / "heads", DATA / "people/t1-flair", DATA / "people/clinical-t2"],
        "500 warped heads": volume_files(folder, 500),
    }
    heading("scans", "version", "add s", "audit s", "both s", "CPU s", "audit MB", "library MB", "pairs", "query s")
    for name, sources in sets.items():
        for version, source in [("other", other), ("this", Path(__file__).parents[1] / "src")]:
            library, path = scratch / f"{name} {version}", str(source.resolve())
            added = anatsim("images", "add", library, *sources, PYTHONPATH=path)
            audit = anatsim("images", "audit", library, PYTHONPATH=path)
            query = anatsim("images", "query", library, DATA / "featextract/ch2.nii.gz", PYTHONPATH=path)
            times = [added.seconds, audit.seconds, added.seconds + audit.seconds, added.cpu + audit.cpu]
            size = library.stat().st_size / 2**20
            row(name, version, *times, audit.megabytes, size, len(audit.result["pairs"]), query.seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]), Path(temporary))
