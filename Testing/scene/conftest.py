import pytest


@pytest.fixture
def scene():
    """An empty scene of real MRML classes, from the slicer-core wheel."""
    slicer = pytest.importorskip("slicer")
    scene = slicer.vtkMRMLScene()
    for name in ("MarkupsFiducial", "MarkupsFiducialDisplay", "ColorLegendDisplay", "SequenceBrowser"):
        if not scene.IsNodeClassRegistered(f"vtkMRML{name}Node"):
            scene.RegisterNodeClass(getattr(slicer, f"vtkMRML{name}Node")())
    return scene
