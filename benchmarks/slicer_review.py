"""Stepping through Feature Manifold's findings in the main window, from the click until the views are drawn.

Usage: python benchmarks/slicer_review.py. Each figure is the median of several steps.
"""

import os
import statistics
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parent))  # Slicer does not

from in_slicer import MODULES, ROOT, tabulate

ROUNDS = 5


def review(scratch):
    import qt
    import slicer

    slicer.util.mainWindow().resize(1366, 768)
    slicer.util.selectModule("FeatureManifold")
    panel = slicer.util.getModuleWidget("FeatureManifold")
    logic = panel.logic

    def wait_while(condition):
        while condition():
            slicer.app.processEvents(qt.QEventLoop.WaitForMoreEvents)

    def step(read_ahead):
        panel.review.view.view.selectRow(0)
        wait_while(lambda: logic.busy or logic.pairStore.busy)  # as while the user looks at this finding
        slicer.app.processEvents()
        if not read_ahead:
            logic.pairStore.clear()
        wall, cpu = time.perf_counter(), time.thread_time()
        panel.ui.nextButton.click()
        wait_while(lambda: logic.busy)
        loaded = time.perf_counter() - wall
        slicer.util.forceRenderAllViews()
        return time.perf_counter() - wall, loaded, time.thread_time() - cpu

    brains = sorted(Path(os.environ["ANATSIM_DATA"], "heads/oasis").glob("10[02][345]*"))
    for name, scans in [("synthetic heads, 2 mm", logic.makeSampleData() / "dicom"), ("real brains, 1 mm", brains)]:
        logic.audit(scans, scratch / name)
        for how, read_ahead in [("read ahead", True), ("not read ahead", False)]:
            steps = [step(read_ahead) for _ in range(ROUNDS)]
            yield f"{name}, {how}", *map(statistics.median, zip(*steps, strict=True))


if __name__ == "__main__":
    columns = ["step", "seconds", "of those, before drawing", "CPU seconds of Slicer's main thread"]
    tabulate(__file__, review, columns, ["--additional-module-paths", *(ROOT / module for module in MODULES)])
