"""Draws a `Chart` as Slicer's plot nodes."""

from dataclasses import replace
from typing import Any

import numpy as np

from anatsim.results.charts import Axis, Chart, Guide, Series
from anatsim.scene.owned import Owned
from anatsim.scene.tables import columns_node

_MARGIN = 0.04
_LINE_WIDTH = 2
_LEGEND_ROOM = 0.3
"""The share of the x axis that is added on the right for the legend, which Slicer cannot move."""


def chart_node(nodes: Owned, role: str, chart: Chart, legend_inside: bool = True, pixel_ratio: float = 1) -> Any:
    """Fill the chart node of a role.

    Series n has the role `role`/n, and its table `role`/n/table. Guides and bands follow as further series.
    """
    series = _plain_series(chart)
    node = nodes.node(role, "vtkMRMLPlotChartNode", chart.title)
    for number in reversed(range(len(series), node.GetNumberOfPlotSeriesNodes())):
        node.RemoveNthPlotSeriesNodeID(number)
        nodes.remove(f"{role}/{number}")
    modifying = node.StartModify()
    for number, one in enumerate(series):
        drawn = _series_node(nodes, f"{role}/{number}", f"{chart.title} - {one.name}", one)
        drawn.SetMarkerSize(one.size * pixel_ratio)
        drawn.SetLineWidth(_LINE_WIDTH * pixel_ratio)
        node.SetAndObserveNthPlotSeriesNodeID(number, drawn.GetID())
    node.SetTitle(chart.title)
    node.SetXAxisTitle(_title(chart.x))
    node.SetYAxisTitle(_title(chart.y))
    node.SetXAxisLogScale(chart.x.log)
    node.SetYAxisLogScale(chart.y.log)
    node.SetXAxisRangeAuto(False)
    node.SetYAxisRangeAuto(False)
    node.SetXAxisRange(*_range(chart.x, chart.extent("x"), _LEGEND_ROOM if chart.legend and legend_inside else 0))
    node.SetYAxisRange(*_range(chart.y, chart.extent("y"), 0))
    node.SetGridVisibility(chart.x.ticks is None)
    node.SetLegendVisibility(chart.legend)
    node.SetTitleFontSize(16)
    node.SetAxisTitleFontSize(14)
    node.SetLegendFontSize(12)
    node.SetEnablePointMoveAlongX(False)
    node.SetEnablePointMoveAlongY(False)
    node.EndModify(modifying)
    return node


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
        if labels is not None:
            labels = [labels[0] if labels else ""] * 2
    columns = {"x": x, "y": y} | ({} if labels is None else {"label": labels})
    return columns_node(nodes, role, name, columns, helper=True)


def _plain_series(chart: Chart) -> list[Series]:
    """Slicer draws only lines and markers, so a guide becomes a series, and a band two dotted lines."""
    series = [replace(one, colour=chart.colour_of(number)) for number, one in enumerate(chart.series)]
    series += [_across(chart, guide, guide.name, [guide.at]) for guide in chart.guides]
    for one in list(series):
        if one.band is not None:
            x, y = np.r_[one.x, np.nan, one.x], np.r_[one.band[0], np.nan, one.band[1]]
            series.append(Series(f"{one.name}: range", x, y, "dot", colour=one.colour))
    for guide in chart.guides:
        if guide.band is not None:
            series.append(_across(chart, replace(guide, line="dot"), f"{guide.name}: range", list(guide.band)))
    return series or [Series("nothing to draw", [0, 1], [0, 1], "none")]  # an empty chart is drawn black


def _across(chart: Chart, guide: Guide, name: str, values: list[float]) -> Series:
    ends = chart.extent("y" if guide.axis == "x" else "x")
    at, along = np.repeat(values, 3)[:-1], np.tile([*ends, np.nan], len(values))[:-1]
    x, y = (at, along) if guide.axis == "x" else (along, at)
    return Series(name, x, y, guide.line, colour=guide.colour)


def _title(axis: Axis) -> str:
    """Slicer cannot name ticks, so the title does."""
    names = ", ".join(f"{place}: {name}" for place, name in enumerate(axis.ticks or ()))
    return f"{axis.title} ({names})".strip() if names else axis.title


def _range(axis: Axis, extent: tuple[float, float], room: float) -> tuple[float, float]:
    low, high = np.log(extent) if axis.log else extent
    width = high - low or 1
    margin = 0 if axis.limits else _MARGIN
    low, high = low - margin * width, high + (margin + room) * width
    return (np.exp(low), np.exp(high)) if axis.log else (low, high)


def _series_node(nodes: Owned, role: str, table_name: str, series: Series) -> Any:
    table = points_node(nodes, f"{role}/table", table_name, series)
    node = nodes.node(role, "vtkMRMLPlotSeriesNode", series.name, helper=True)
    node.SetPlotType(node.PlotTypeScatter)
    node.SetAndObserveTableNodeID(table.GetID())
    node.SetXColumnName("x")
    node.SetYColumnName("y")
    node.SetLabelColumnName("" if series.labels is None else "label")
    node.SetLineStyle(node.GetLineStyleFromString(series.line))
    node.SetMarkerStyle(node.GetMarkerStyleFromString(series.marker))
    if series.colour:
        node.SetColor(*series.colour)
    return node
