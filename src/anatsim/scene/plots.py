"""Curves and point clouds as chart nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anatsim.scene.owned import Owned
from anatsim.scene.tables import columns_node

Colour = tuple[float, float, float]

PALETTE: Sequence[Colour] = (
    (0.00, 0.45, 0.70),
    (0.84, 0.37, 0.00),
    (0.00, 0.62, 0.45),
    (0.80, 0.47, 0.65),
    (0.90, 0.62, 0.00),
    (0.34, 0.71, 0.91),
    (0.94, 0.89, 0.26),
    (0.00, 0.00, 0.00),
)
"""Okabe and Ito's colours, which colour-blind readers can tell apart."""


@dataclass(frozen=True)
class Series:
    """Points `x`, `y`, both (n,). `line` is "solid", "dash", "dot" or "none"; `marker` is "circle", "square",
    "diamond", "cross", "plus" or "none". `labels` are the points' tooltips. The colour is the palette's by default."""

    name: str
    x: Any
    y: Any
    line: str = "solid"
    marker: str = "none"
    colour: Colour | None = None
    size: float = 8
    labels: Sequence[str] | None = None


def chart_node(
    nodes: Owned, role: str, title: str, axes: tuple[str, str], series: Sequence[Series], log_x: bool = False
) -> Any:
    """Fill the chart node of a role. Series n has the role `role`/n, and its table `role`/n/table."""
    chart = nodes.node(role, "vtkMRMLPlotChartNode", title)
    for number in reversed(range(len(series), chart.GetNumberOfPlotSeriesNodes())):
        chart.RemoveNthPlotSeriesNodeID(number)
        nodes.remove(f"{role}/{number}")
    modifying = chart.StartModify()
    for number, one in enumerate(series):
        node = _series_node(nodes, f"{role}/{number}", f"{title} - {one.name}", one)
        node.SetColor(*(one.colour or PALETTE[number % len(PALETTE)]))
        chart.SetAndObserveNthPlotSeriesNodeID(number, node.GetID())
    chart.SetTitle(title)
    chart.SetXAxisTitle(axes[0])
    chart.SetYAxisTitle(axes[1])
    chart.SetXAxisLogScale(log_x)
    chart.SetLegendVisibility(len(series) > 1)
    chart.SetTitleFontSize(16)
    chart.SetAxisTitleFontSize(14)
    chart.SetLegendFontSize(12)
    chart.SetEnablePointMoveAlongX(False)
    chart.SetEnablePointMoveAlongY(False)
    chart.EndModify(modifying)
    return chart


def restore_series(nodes: Owned) -> None:
    """Give each chart all its series again. Slicer can drop one of the chart in view when it loads a scene."""
    owned = nodes.all()
    for role, node in owned.items():
        if node.IsA("vtkMRMLPlotChartNode"):
            number = 0
            while series := owned.get(f"{role}/{number}"):
                node.SetAndObserveNthPlotSeriesNodeID(number, series.GetID())
                number += 1


def points_node(nodes: Owned, role: str, name: str, series: Series) -> Any:
    """Fill the table node behind a series."""
    x, y, labels = np.asarray(series.x, float), np.asarray(series.y, float), series.labels
    if len(x) < 2:  # VTK logs an error each time that it draws fewer
        x, y = (np.full(2, values[0] if len(values) else np.nan) for values in (x, y))
        labels = None if labels is None else 2 * [*labels] or ["", ""]
    return columns_node(nodes, role, name, {"x": x, "y": y} | ({} if labels is None else {"label": labels}))


def _series_node(nodes: Owned, role: str, table_name: str, series: Series) -> Any:
    table = points_node(nodes, f"{role}/table", table_name, series)
    node = nodes.node(role, "vtkMRMLPlotSeriesNode", series.name)
    node.SetPlotType(node.PlotTypeScatter)
    node.SetAndObserveTableNodeID(table.GetID())
    node.SetXColumnName("x")
    node.SetYColumnName("y")
    node.SetLabelColumnName("" if series.labels is None else "label")
    node.SetLineStyle(node.GetLineStyleFromString(series.line))
    node.SetMarkerStyle(node.GetMarkerStyleFromString(series.marker))
    node.SetMarkerSize(series.size)
    return node
