"""Compare shape models, and export the results, without Slicer's window.

    Slicer --no-main-window --python-script compare_shapes.py MODEL MODEL [MODEL ...] RESULTS [--install]

RESULTS gets report.html, the tables, the means and their modes at ±2.5 SD.
"""

import argparse
import sys
import traceback


def main() -> None:
    import ShapeSimilarity

    parser = argparse.ArgumentParser(prog="compare_shapes.py")
    parser.add_argument("models", nargs="+")
    parser.add_argument("results")
    parser.add_argument("--install", action="store_true", help="download the Python packages, if they are missing")
    args = parser.parse_args()

    logic = ShapeSimilarity.ShapeSimilarityLogic()
    if args.install:
        logic.installPackages()
    print(*logic.compare(*args.models)["sentences"], sep="\n")
    print(logic.export(args.results))


try:
    main()
except Exception:  # without an exit, Slicer would wait for ever
    traceback.print_exc()
    sys.exit(1)
sys.exit(0)
