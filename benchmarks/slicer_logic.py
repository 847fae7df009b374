"""The calls of both modules' Logic from start to end, in Slicer's main window, on small and large inputs.

Usage: python benchmarks/slicer_logic.py FOLDER, with the folder of benchmarks/library.py. It installs the worker's
packages if need be. The shapes are synthetic.
"""

import os
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parent))  # Slicer does not

from in_slicer import MODULES, ROOT, tabulate


def timed(name, action):
    """Wall seconds, and the CPU seconds of Slicer's main thread."""
    wall, cpu = time.perf_counter(), time.thread_time()
    action()
    return name, time.perf_counter() - wall, time.thread_time() - cpu


def scans(scratch, keys):
    import slicer

    slicer.util.selectModule("FeatureManifold")
    logic = slicer.util.getModuleLogic("FeatureManifold")
    logic.installPackages()
    data = Path(os.environ["ANATSIM_DATA"])
    warped = sorted(keys.glob("*.key"))[:500]
    logic.audit(warped[:25], scratch / "compiled")
    logic.audit(data / "featextract/ch2.nii.gz", scratch / "compiled")
    volume = slicer.util.loadVolume(str(data / "featextract/ch2.nii.gz"))
    for name, sources in [("16 brains", data / "heads/oasis"), ("500 .key files", warped)]:
        for step, action in {
            "audit": lambda sources=sources, name=name: logic.audit(sources, scratch / name),
            "audit again": lambda sources=sources, name=name: logic.audit(sources, scratch / name),
            "query": lambda: logic.query(volume),
            "showPair": lambda: logic.showPair(1, 2),
            "writeReport": logic.writeReport,
        }.items():
            yield timed(f"{name}: {step}", action)


def shapes(scratch):
    import slicer

    from anatsim.shape.synthetic import synthetic_populations, write_populations

    slicer.util.selectModule("ShapeSimilarity")
    logic, hierarchy = slicer.util.getModuleLogic("ShapeSimilarity"), slicer.mrmlScene.GetSubjectHierarchyNode()

    def load(folder):
        item = hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), folder.name)
        for path in sorted(folder.glob("*.vtk")):
            node = slicer.modules.models.logic().AddModel(str(path))
            node.SetDisplayVisibility(False)  # or the time would be that of drawing them without a graphics card
            hierarchy.CreateItem(item, node)
        return item

    logic.compare(*write_populations(synthetic_populations(8, 200), scratch / "warm"))
    for count, points in [(20, 1000), (1000, 4002), (37, 25_592)]:
        name = f"2 × {count:,} shapes of {points:,} points"
        folders = write_populations(synthetic_populations(count, points)[:2], scratch / str(count))
        yield timed(f"{name}: compare folders", lambda folders=folders: logic.compare(*folders))
        yield timed(f"{name}: evaluate", logic.evaluate)
    loaded = list(map(load, folders))
    yield timed(f"{name}: compare from the scene", lambda: logic.compare(*loaded))
    yield timed(f"{name}: setScores", lambda: logic.setScores([1, -1]))


if __name__ == "__main__":
    tabulate(
        __file__,
        lambda scratch, keys: [*scans(scratch, keys), *shapes(scratch)],
        ["call", "seconds", "CPU seconds of Slicer's main thread"],
        ["--additional-module-paths", *(ROOT / module for module in MODULES)],
    )
