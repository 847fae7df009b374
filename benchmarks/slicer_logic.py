"""The calls of both modules' Logic from start to end, in Slicer's main window, on a small and a larger input.

Usage: python benchmarks/slicer_logic.py. It installs the worker's packages if need be. The shapes are synthetic.
"""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

sys.path.append(str(Path(__file__).parent))  # Slicer does not

from in_slicer import MODULES, ROOT, tabulate


def cpu_seconds():
    """Those of Slicer and its workers, which share a process group. It needs Linux."""
    ticks = 0
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = file.read_text().rpartition(")")[2].split()
            ticks += sum(map(int, fields[11:15])) if int(fields[2]) == os.getpgrp() else 0
    return ticks / os.sysconf("SC_CLK_TCK")


def timed(name, action):
    """The time until the views are drawn, and the longest that a timer had to wait. Each in wall and CPU seconds."""
    import numpy as np
    import qt
    import slicer

    beats, timer = [], qt.QTimer()

    def beat():
        beats.append((time.perf_counter(), time.thread_time()))

    timer.connect("timeout()", beat)
    timer.start(5)
    before = cpu_seconds()
    beat()
    action()
    slicer.app.processEvents()
    beat()
    slicer.util.forceRenderAllViews()
    beat()
    timer.stop()
    return name, beats[-1][0] - beats[0][0], cpu_seconds() - before, *np.diff(beats, axis=0).max(axis=0)


def scans(scratch):
    import slicer

    slicer.util.selectModule("FeatureManifold")
    logic = slicer.util.getModuleLogic("FeatureManifold")
    logic.installPackages()
    data = Path(os.environ["ANATSIM_DATA"])
    logic.audit(sorted((data / "heads/oasis").glob("100[0-2]*")), scratch / "compiled")
    volume = slicer.util.loadVolume(str(data / "featextract/ch2.nii.gz"))
    volume.GetImageData().Modified()  # as if edited, so that it has to be saved
    for name, sources in [("16 brains", data / "heads/oasis"), ("all heads", data / "heads")]:
        for step, action in {
            "audit": lambda sources=sources, name=name: logic.audit(sources, scratch / name),
            "audit again": lambda sources=sources, name=name: logic.audit(sources, scratch / name),
            "query": lambda: logic.query(volume),
            "showPair": lambda: logic.showPair(1, 2),
            "mark": lambda: logic.mark("pair-{a}-{b}".format(**logic.result()["pairs"][0]), "confirmed"),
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
    for count, points in [(20, 1000), (100, 25_592)]:
        name = f"2 × {count:,} shapes of {points:,} points"
        folders = write_populations(synthetic_populations(count, points)[:2], scratch / str(count))
        loaded = list(map(load, folders))
        for step, action in {
            "compare folders": lambda folders=folders: logic.compare(*folders),
            "evaluate": logic.evaluate,
            "compare from the scene": lambda loaded=loaded: logic.compare(*loaded),
            "project": lambda folders=folders: logic.project(folders[0], next(folders[1].glob("*.vtk"))),
            "showSubject": logic.showSubject,
            "setScores": lambda: logic.setScores([1, -1]),
            "export": lambda: logic.export(scratch / "export"),
        }.items():
            slicer.app.processEvents()
            yield timed(f"{name}: {step}", action)
    slicer.mrmlScene.Clear()
    yield timed("makeSampleShapes", logic.makeSampleShapes)
    folder = logic.makeSampleSegmentations(4)
    yield timed("4 segmentations in the scene: makeModels", lambda: logic.makeModels(folder, scratch / "m", points=200))


def large(scratch):
    """Inputs of the size of a body CT: 512 × 512 × 400 voxels."""
    import numpy as np
    import SimpleITK as sitk
    import slicer
    from ShapeSimilarityLib.inputs import saveSegmentation

    slicer.mrmlScene.Clear()
    logic, size = slicer.util.getModuleLogic("ShapeSimilarity"), (512, 512, 400)
    z, y, x = np.ogrid[-1:1:400j, -1:1:512j, -1:1:512j]
    ball = (x * x + y * y + z * z < 0.6).astype(np.uint8)
    labels = slicer.util.addVolumeFromArray(ball, nodeClassName="vtkMRMLLabelMapVolumeNode")
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    slicer.modules.segmentations.logic().ImportLabelmapToSegmentationNode(labels, node)
    for source in ("a label map", "a surface"):
        slicer.app.processEvents()
        yield timed(f"large, saving {source}", lambda: logic.run(saveSegmentation(node, scratch / "a.seg.nrrd")))
        node.CreateClosedSurfaceRepresentation()
        node.SetDisplayVisibility(False)
        node.SetSourceRepresentationToClosedSurface()
        node.RemoveBinaryLabelmapRepresentation()

    slicer.mrmlScene.Clear()
    slicer.util.selectModule("FeatureManifold")
    logic = slicer.util.getModuleLogic("FeatureManifold")
    head = sitk.ReadImage(Path(os.environ["ANATSIM_DATA"], "featextract/ch2.nii.gz"), sitk.sitkInt16)
    grid = {"outputOrigin": head.GetOrigin(), "outputDirection": head.GetDirection()}
    fine = sitk.Resample(head, size, outputSpacing=np.divide(head.GetSize(), size).tolist(), **grid)
    files = [scratch / "a.nii", scratch / "b.nii"]
    for offset, file in enumerate(files):
        sitk.WriteImage(fine[offset:], file)
    logic.audit(files, scratch / "large")
    slicer.app.processEvents()
    yield timed("large, showPair", lambda: logic.showPair(1, 2))


if __name__ == "__main__":
    tabulate(
        __file__,
        lambda scratch: [*scans(scratch), *shapes(scratch), *large(scratch)],
        ["call", "seconds", "CPU seconds", "longest stall", "its CPU seconds on the main thread"],
        ["--additional-module-paths", *(ROOT / module for module in MODULES)],
    )
