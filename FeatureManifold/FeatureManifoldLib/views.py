"""The layout: the graph, beside scans A and B in linked slice and 3D views. Without a main window, nothing is done."""

from typing import Any

import numpy as np
import qt
import slicer
import vtk

from anatsim.host.layouts import Layouts, plot_view
from anatsim.host.widgets import pixel_ratio, repair_after_loading
from anatsim.scene.pair import COLOURS, bounds_of, centre_of

LAYOUT, _CHART_LAYOUT, _VOLUME_LAYOUT = 7301, 7302, 7303
GRAPH_VIEW, _CHART_VIEW = "FeatureManifold", "FeatureManifoldChart"
_GROUP = 73
_ORIENTATIONS = ("Axial", "Sagittal")
_DENSITY_ORIENTATIONS = ("Axial", "Sagittal", "Coronal")


def _tag(name: str, side: str) -> str:
    return f"{name}Scan{side.upper()}"


def _view(kind: str, side: str, name: str, more: str = "") -> str:
    return f"""<item><view class="{kind}" singletontag="{_tag(name, side)}">{more}
        <property name="viewlabel" action="default">{side.upper()}</property>
        <property name="viewcolor" action="default">{qt.QColor.fromRgbF(*COLOURS[side]).name()}</property>
        <property name="viewgroup" action="default">{_GROUP}</property></view></item>"""


def _column(side: str) -> str:
    slices = [
        _view("vtkMRMLSliceNode", side, name, f'<property name="orientation" action="default">{name}</property>')
        for name in _ORIENTATIONS
    ]
    return f'<layout type="vertical">{"".join(slices)}{_view("vtkMRMLViewNode", side, "3D")}</layout>'


def _plot(tag: str, label: str) -> str:
    return f"""<view class="vtkMRMLPlotViewNode" singletontag="{tag}">
        <property name="viewlabel" action="default">{label}</property></view>"""


def _densitySlice(name: str) -> str:
    return f"""<item><view class="vtkMRMLSliceNode" singletontag="{name}Density">
        <property name="orientation" action="default">{name}</property>
        <property name="viewlabel" action="default">D</property>
        <property name="viewgroup" action="default">{_GROUP + 1}</property></view></item>"""


LAYOUTS = Layouts(
    "FeatureManifold",
    {
        LAYOUT: f"""<layout type="horizontal" split="true">
            <item splitSize="620"><layout type="horizontal">
                <item>{_column("a")}</item><item>{_column("b")}</item></layout></item>
            <item splitSize="380">{_plot(GRAPH_VIEW, "G")}</item></layout>""",
        _CHART_LAYOUT: f'<layout type="horizontal"><item>{_plot(_CHART_VIEW, "E")}</item></layout>',
        _VOLUME_LAYOUT: f'<layout type="horizontal">{"".join(map(_densitySlice, _DENSITY_ORIENTATIONS))}</layout>',
    },
)


def register() -> None:
    LAYOUTS.register()
    repair_after_loading("FeatureManifold", [_tag("3D", side) for side in "ab"])


def showGraph(chart: Any) -> None:
    """Places in the graph have no unit, so its axes are left blank. Its legend stands below, covering no scan."""
    if LAYOUTS.show(LAYOUT):
        slicer.mrmlScene.GetSingletonNode(GRAPH_VIEW, "vtkMRMLPlotViewNode").SetPlotChartNodeID(chart.GetID())
        drawn = plot_view(GRAPH_VIEW).chart()
        legend = drawn.GetLegend()
        legend.SetInline(False)
        legend.SetHorizontalAlignment(legend.CENTER)
        legend.SetVerticalAlignment(legend.BOTTOM)
        for axis in map(drawn.GetAxis, (vtk.vtkAxis.LEFT, vtk.vtkAxis.BOTTOM)):
            axis.SetLabelsVisible(False)
            axis.SetTicksVisible(False)
            axis.SetAxisVisible(False)


def showPair(scans: dict[str, Any], keypoints: dict[str, Any]) -> None:
    """Show each side's volume and keypoints, if it has them, all centred on the same place."""
    for side, node in keypoints.items():  # never in the user's own views
        sliceIDs = [f"vtkMRMLSliceNode{_tag(name, side)}" for name in _ORIENTATIONS]
        node.GetDisplayNode().SetViewNodeIDs([f"vtkMRMLViewNode{_tag('3D', side)}", *sliceIDs])
        node.GetDisplayNode().SetSliceIntersectionThickness(round(pixel_ratio()))
    if not LAYOUTS.show(LAYOUT):
        return
    layouts = slicer.app.layoutManager()
    # The matches frame the anatomy better than the volume's box does, if they spread over much of it.
    framed = scans["a"] or scans["b"]
    spheres = keypoints.get("a")
    if spheres and spheres.GetPolyData().GetNumberOfPoints() and (not framed or _size(spheres) > _size(framed) / 2):
        framed = spheres
    centre, size = (centre_of(framed), 1.25 * _size(framed)) if framed else (np.zeros(3), 250.0)
    widgets = {side: [layouts.sliceWidget(_tag(name, side)) for name in _ORIENTATIONS] for side in "ab"}
    layers = [widget.mrmlSliceCompositeNode() for side in "ab" for widget in widgets[side]]
    for node in layers:
        node.SetLinkedControl(False)
    for side in "ab":
        view = slicer.mrmlScene.GetSingletonNode(_tag("3D", side), "vtkMRMLViewNode")
        slices = [
            _showSlice(widget, name, scans[side], centre, size)
            for widget, name in zip(widgets[side], _ORIENTATIONS, strict=True)
        ]
        for node in slices:
            node.AddThreeDViewID(view.GetID())
        slices[-1].SetSliceVisible(scans[side] is not None)
        view.SetLayoutColor(*COLOURS[side])  # closing a scene resets it
        _aim(view, centre, size)
    for node in layers:
        node.SetLinkedControl(True)
        node.SetHotLinkedControl(True)


def blend(over: Any, amount: float) -> None:
    """Show a volume over scan A in its slice views, with an opacity from 0 to 1."""
    for name in _ORIENTATIONS:
        if layers := slicer.mrmlScene.GetSingletonNode(_tag(name, "a"), "vtkMRMLSliceCompositeNode"):
            layers.SetForegroundVolumeID(over.GetID() if over and amount else None)
            layers.SetForegroundOpacity(amount)


def showFigure(node: Any) -> None:
    """Show one of an evaluation's charts or density volumes."""
    if node.IsA("vtkMRMLPlotChartNode"):
        if LAYOUTS.show(_CHART_LAYOUT):
            slicer.mrmlScene.GetSingletonNode(_CHART_VIEW, "vtkMRMLPlotViewNode").SetPlotChartNodeID(node.GetID())
    elif LAYOUTS.show(_VOLUME_LAYOUT):
        display = node.GetDisplayNode()
        display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeFileInferno.txt")
        display.SetAutoWindowLevel(False)
        display.SetWindowLevelMinMax(0, node.GetImageData().GetScalarRange()[1])
        for name in _DENSITY_ORIENTATIONS:
            widget = slicer.app.layoutManager().sliceWidget(f"{name}Density")
            _showSlice(widget, name, node, centre_of(node), _size(node))


def _size(node: Any) -> float:
    return float(np.ptp(bounds_of(node), axis=1).max())


def _showSlice(widget: Any, orientation: str, volume: Any, centre: np.ndarray, size: float) -> Any:
    layers = widget.mrmlSliceCompositeNode()
    layers.SetDoPropagateVolumeSelection(False)  # else loading any volume would replace this one
    layers.SetBackgroundVolumeID(volume.GetID() if volume else None)
    layers.SetForegroundVolumeID(None)
    node = widget.mrmlSliceNode()
    node.SetOrientation(orientation)
    width, height = (max(1, pixels) for pixels in node.GetDimensions()[:2])
    node.SetFieldOfView(size * width / min(width, height), size * height / min(width, height), 1)
    node.SetXYZOrigin(0, 0, 0)
    node.JumpSliceByCentering(*centre)
    node.SetSliceEdgeVisibility3D(False)
    return node


def _aim(view: Any, centre: np.ndarray, size: float) -> None:
    view.SetBoxVisible(False)
    view.SetAxisLabelsVisible(False)
    view.SetBackgroundColor(0, 0, 0)
    view.SetBackgroundColor2(0, 0, 0)
    view.SetLinkedControl(True)
    camera = slicer.modules.cameras.logic().GetViewActiveCameraNode(view)
    camera.SetFocalPoint(*centre)
    camera.SetPosition(*(centre + size * np.array([-1.75, 0.45, 0.3])))
    camera.SetViewUp(0, 0, 1)
    camera.ResetClippingRange()
