"""Audit a folder of scans, or a Slicer DICOM database, without Slicer's window.

    Slicer --no-main-window --python-script audit_scans.py SCANS RESULTS [--labels CSV] [--install]

RESULTS gets the library, report.html and the tables. Running again reads only what is new.
"""

import argparse
import traceback
from pathlib import Path


def main() -> None:
    import FeatureManifold

    parser = argparse.ArgumentParser(prog="audit_scans.py")
    parser.add_argument("scans", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--labels", type=Path)
    parser.add_argument("--install", action="store_true", help="download the Python packages, if they are missing")
    args = parser.parse_args()

    logic = FeatureManifold.FeatureManifoldLogic()
    if args.install:
        logic.installPackages()
    result = logic.audit(args.scans, args.results / "scans.anatsim", labels=args.labels)
    print(result["summary"])
    print(logic.writeReport(args.results))


try:
    main()
except Exception:  # without an exit, Slicer would wait for ever
    traceback.print_exc()
    raise SystemExit(1) from None
raise SystemExit(0)
