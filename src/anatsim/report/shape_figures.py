"""The pictures of surfaces and landmarks in the shape reports."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from anatsim.report.page import new_figure, plain
from anatsim.report.shape_drawing import (
    BONE,
    MOST_VECTOR_MARKS,
    PRINT_WIDTH,
    Skin,
    coarsened,
    draw_points,
    finish,
    views_of,
)
from anatsim.results.charts import GREY, PALETTE
from anatsim.shape import EXTREME, ShapeModel
from anatsim.shape.inference import LEVEL
from anatsim.shape.surfaces import Surface

MODES_DRAWN = 3
_POINTS_IN_SMALL_PICTURES = 3000
_MOST_LABELS = 15
_TRUE_TO_SCALE: Any = {"angles": "xy", "scale_units": "xy", "scale": 1, "zorder": 2, "minlength": 0}


def differences_figure(model: ShapeModel, maps: Mapping[str, np.ndarray], carried: Surface | None) -> Figure:
    """A mean shape, coloured by where a pair's means and variances differ. `maps` are from `Pair.maps`."""
    least = 1e-6 * np.ptp(model.mean)  # so that rounding is not drawn as a difference
    distances, variances = maps["MeanDistance"], maps["VarianceDifference"]
    far = ScalarMappable(Normalize(0, max(distances.max(), least)), "viridis")
    wide = _signed_scale(variances, least**2)
    rows = [(distances, far, "distance between means (mm)"), (variances, wide, "variance difference (mm²)")]
    figure, views = new_figure(PRINT_WIDTH, 4), views_of(model)
    for panels, (values, scale, label) in zip(figure.subplots(2, len(views), squeeze=False), rows, strict=True):
        _draw_views(panels, views, model, _colours(scale, values), carried)
        figure.colorbar(scale, ax=panels, label=label, shrink=0.9)
    return figure


def significance_figure(model: ShapeModel, maps: Mapping[str, np.ndarray], carried: Surface | None) -> Figure:
    """Where a pair's means differ significantly: a signed map on a surface, and arrows on landmarks."""
    views, significant = views_of(model), maps["PValue"] <= LEVEL
    figure = new_figure(PRINT_WIDTH, 2.8 if len(model.triangles) else 3.6)
    panels = figure.subplots(1, len(views), squeeze=False)[0]
    if len(model.triangles):
        scale = _signed_scale(maps["Difference"], 1e-6 * np.ptp(model.mean))
        colours = np.where(significant[:, None], _colours(scale, maps["Difference"]), GREY)
        _draw_views(panels, views, model, colours, carried)
        figure.colorbar(scale, ax=panels, label="inward or outward (mm)", shrink=0.8)
        return figure
    size = np.ptp(model.mean @ views[0], axis=0).max()
    factor = _round(size / 4 / max(maps["Difference"].max(), 1e-3 * size))
    colours = np.where(significant[:, None], PALETTE[1], GREY)
    _draw_views(panels, views, model, colours, carried)
    for panel, view in zip(panels, views, strict=True):
        starts, arrows = model.mean @ view, factor * maps["Displacement"] @ view
        panel.quiver(*starts[:, :2].T, *arrows[:, :2].T, color=colours, width=0.005, **_TRUE_TO_SCALE)
        panel.update_datalim((starts + arrows)[:, :2])
        for point in np.flatnonzero(significant).tolist() if significant.sum() <= _MOST_LABELS else ():
            name = model.label(point) if len(model.label(point)) <= 12 else str(point + 1)
            panel.annotate(plain(name), starts[point, :2], (3, -7), textcoords="offset points", fontsize=7)
        finish(panel)
    figure.supxlabel(f"Arrows are drawn at {factor:g} × their length.", fontsize=8)
    return figure


def modes_figure(model: ShapeModel, shapes: np.ndarray, triangles: np.ndarray) -> Figure:
    """The first modes at minus and plus EXTREME standard deviations, either side of the mean, all at one scale.

    `shapes` (1 + modes, m, 3) are the mean and the modes of the model itself, or of a surface that it carries.
    """
    kept, triangles = coarsened(shapes[0], triangles, _POINTS_IN_SMALL_PICTURES)
    turned, skin = shapes[:, kept] @ views_of(model)[0], Skin(triangles)
    mean, steps = turned[0] - (turned[0].min(axis=0) + turned[0].max(axis=0)) / 2, EXTREME * turned[1 : 1 + MODES_DRAWN]
    width, height, _ = (2.1 if len(triangles) else 2.5) * (np.abs(mean) + np.abs(steps).max(axis=0)).max(axis=0)
    height = max(height, width / 4)
    figure = new_figure(PRINT_WIDTH, min(0.4 + (PRINT_WIDTH - 1.3) * len(steps) * height / (3 * width), 7))
    panel = figure.subplots()
    scale = ScalarMappable(Normalize(0, np.linalg.norm(steps, axis=2).max()), "YlOrRd")
    for row, step in enumerate(steps):
        for place, sign in enumerate((-1, 0, 1)):
            start = mean + np.array([place * width, -row * height, 0])
            points, colours = start + sign * step, _colours(scale, np.linalg.norm(step, axis=1)) if sign else BONE
            if len(triangles):
                skin.draw(panel, points, colours)
            else:
                arrows = panel.quiver(
                    *start[:, :2].T, *(sign * step)[:, :2].T, color=GREY, width=0.001, headwidth=1, **_TRUE_TO_SCALE
                )
                arrows.set_rasterized(len(start) > MOST_VECTOR_MARKS)
                draw_points(panel, points, 0.85 * colours)
        label = f"mode {row + 1}\n{model.variances[row] / model.variances.sum():.0%}"
        panel.text(-0.52 * width, -row * height, label, ha="right", va="center")
    for place, title in enumerate((f"−{EXTREME} SD", "mean", f"+{EXTREME} SD")):
        panel.text(place * width, 0.52 * height, title, ha="center", va="bottom")
    panel.update_datalim([(-0.75 * width, 0.6 * height), (2.5 * width, (0.5 - len(steps)) * height)])
    finish(panel)
    figure.colorbar(scale, ax=panel, label="distance from the mean (mm)", shrink=0.7)
    return figure


def _draw_views(
    panels: Any, views: list[np.ndarray], model: ShapeModel, colours: np.ndarray, carried: Surface | None
) -> None:
    """A carried surface lies behind the landmarks."""
    skin = Skin(carried.triangles if carried and not len(model.triangles) else model.triangles)
    for panel, view in zip(panels, views, strict=True):
        if len(model.triangles):
            skin.draw(panel, model.mean @ view, colours)
        else:
            if carried:
                skin.draw(panel, carried.points @ view)
            draw_points(panel, model.mean @ view, colours)
        finish(panel)


def _signed_scale(values: np.ndarray, least: float) -> ScalarMappable:
    top = max(np.abs(values).max(), least)
    return ScalarMappable(Normalize(-top, top), "coolwarm")


def _colours(scale: ScalarMappable, values: np.ndarray) -> np.ndarray:
    return np.asarray(scale.to_rgba(values))[:, :3]


def _round(factor: float) -> float:
    """The largest of 1, 2, 5, 10, 20 and so on that is at most `factor`; and at least 1."""
    return max(step for step in (1, 2, 5, 10, 20, 50, 100) if step <= max(factor, 1))
