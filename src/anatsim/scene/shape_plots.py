"""The charts of the `anatsim shape` commands' records. Each function redraws the one chart of the role "plot"."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anatsim.scene.owned import Owned
from anatsim.scene.plots import PALETTE, Colour, Series, chart_node
from anatsim.shape.model import ShapeModel

Record = dict[str, Any]

_BLACK, _GREY = (0.0, 0.0, 0.0), (0.6, 0.6, 0.6)
_BLUES = ((0.72, 0.83, 0.92), (0.5, 0.69, 0.85), (0.25, 0.5, 0.75))
_QUALITY_AXES = {"compactness": "share of the variance", "generalisation": "mm", "specificity": "mm"}


def noise_chart(nodes: Owned, record: Record, model: int, in_spacings: bool = False) -> Any:
    """One compared model's overlap with itself against noise, with its pairs' equivalent noise marked."""
    name, calibration = record["models"][model]["name"], record["models"][model]["calibration"]
    step, mark = ("noise_in_spacings", "equivalent_spacings") if in_spacings else ("noise", "equivalent_noise")
    unit = calibration["spacing_unit"] if in_spacings else "mm"
    series, end = _floor_curves(calibration, "noise", step), max(row[step] for row in calibration["noise"])
    for number, pair in enumerate(pair for pair in record["pairs"] if name in (pair["a"], pair["b"])):
        level, other = (pair[mark], pair["b"]) if pair["a"] == name else (pair[f"{mark}_b"], pair["a"])
        overlap, colour = pair["overlap"], PALETTE[1 + number % 4]
        if level is None:
            series.append(Series(f"{other}: not reached", [0, end], [overlap] * 2, "dash", colour=colour))
        else:
            label = f"{other}: {level:.3g} {unit}"
            series.append(Series(label, [0, level, level], [overlap, overlap, 0], marker="circle", colour=colour))
    title = f"Noise added to {'shapes drawn from ' * calibration['drawn']}{name}"
    return _overlap_chart(nodes, title, f"noise SD ({unit})", series)


def leave_out_chart(nodes: Owned, record: Record, model: int) -> Any:
    """One compared model's overlap with itself as shapes are replaced, and that between its halves."""
    name, calibration = record["models"][model]["name"], record["models"][model]["calibration"]
    series = _floor_curves(calibration, "leave_out", "replaced")
    ends = [0, max((row["replaced"] for row in calibration["leave_out"]), default=1)]
    for row in calibration["halves"][:1]:
        series.append(Series("two halves", ends, [row["overlap"]] * 2, colour=PALETTE[4]))
        series.append(_band("90 % of halvings", ends, [row["low"]] * 2, [row["high"]] * 2, PALETTE[4]))
    title = f"Shapes replaced in {name}" if series else f"{name} has too few shapes to leave some out"
    return _overlap_chart(nodes, title, f"shapes replaced, of {calibration['leave_out_base']}", series)


def sweep_chart(nodes: Owned, record: Record, setting: str) -> Any:
    """Each pair's overlap against "modes" or against "floor"."""
    series = []
    for pair in record["pairs"]:
        x, y = _columns(pair[f"by_{setting}"], setting, "overlap")
        series.append(Series(f"{pair['a']} and {pair['b']}", x, y, marker="circle"))
    series.append(Series("used", [record[setting]] * 2, [0, 1], "dash", colour=_GREY))
    if setting == "modes":
        return _overlap_chart(nodes, f"Overlap at a floor of {record['floor']:.4g} mm²", "modes kept", series)
    return _overlap_chart(nodes, f"Overlap with {record['modes']} modes", "floor (mm²)", series, log_x=True)


def quality_chart(nodes: Owned, records: Sequence[Record], measure: str) -> Any:
    """The "compactness", "generalisation" or "specificity" of evaluated models, with its standard error."""
    series = []
    for number, record in enumerate(records):
        colour = PALETTE[number % len(PALETTE)]
        if rows := [row for row in record["measures"] if row[measure] is not None]:
            modes, values = _columns(rows, "modes", measure)
            series.append(Series(record["name"], modes, values, marker="circle", colour=colour))
            if measure != "compactness":
                (errors,) = _columns(rows, f"{measure}_error")
                series.append(_band("± standard error", modes, values - errors, values + errors, colour))
    title = f"{measure.capitalize()} ({'higher' if measure == 'compactness' else 'lower'} is better)"
    return _chart(nodes, title, ("modes kept", _QUALITY_AXES[measure]), series)


def training_scores(model: ShapeModel) -> list[Record]:
    """The `name` and the first two `scores`, in standard deviations, of each training shape."""
    scores = (model.scores() / np.sqrt(model.variances))[:, :2].tolist()
    return [{"name": name, "scores": own} for name, own in zip(model.names, scores, strict=False)]


def scores_chart(nodes: Owned, record: Record) -> Any:
    """Projected shapes among the record's `training` shapes, which are from `training_scores`."""
    count, angles = min(2, record["modes"]), np.linspace(0, 2 * np.pi, 73)
    series = [Series("2 SD from the mean", 2 * np.cos(angles), 2 * np.sin(angles), "dash", colour=_GREY)]
    for name, shapes, colour in [
        ("training shapes", record["training"], _GREY),
        ("projected", record["projections"], PALETTE[1]),
    ]:
        if shapes:
            x, y = np.transpose([[*shape["scores"][:count], 0][:2] for shape in shapes])
            series.append(Series(name, x, y, "none", "circle", colour, 10, [shape["name"] for shape in shapes]))
    return _chart(nodes, f"Scores in {record['name']}", ("mode 1 (SD)", "mode 2 (SD)" * (count == 2)), series)


def _floor_curves(calibration: Record, curve: str, step: str) -> list[Series]:
    series: list[Series] = []
    blues = iter(_BLUES)
    for floor in sorted(calibration["floors"]):
        if rows := [row for row in calibration[curve] if row["floor"] == floor]:
            x, y, low, high = _columns(rows, step, "overlap", "low", "high")
            if floor == calibration["floor"]:
                series.insert(0, _band("range of repeats (used floor)", x, low, high, _GREY))
                series.append(Series(f"floor {floor:.4g} mm² (used)", x, y, colour=_BLACK))
            else:
                series.append(Series(f"floor {floor:.4g} mm²", x, y, colour=next(blues, _GREY)))
    return series


def _band(name: str, x: Any, low: Any, high: Any, colour: Colour) -> Series:
    """Two dashed lines as one series, since a chart cannot fill between them."""
    return Series(name, [*x, np.nan, *x], [*low, np.nan, *high], "dash", colour=colour)


def _columns(rows: Sequence[Record], *fields: str) -> list[np.ndarray]:
    return [np.array([row[field] for row in rows], float) for field in fields]


def _overlap_chart(nodes: Owned, title: str, x_title: str, series: list[Series], log_x: bool = False) -> Any:
    chart = _chart(nodes, title, (x_title, "overlap"), series, log_x)
    chart.SetYAxisRange(0, 1.02)
    return chart


def _chart(nodes: Owned, title: str, axes: tuple[str, str], series: list[Series], log_x: bool = False) -> Any:
    """The ranges are set here, to leave room on the right for the legend, which cannot be moved."""
    series = series or [Series("too few shapes", [0, 1], [0, 1], "none")]  # an empty chart is drawn black
    chart = chart_node(nodes, "plot", title, axes, series, log_x)
    chart.SetLegendVisibility(True)
    x, y = (np.concatenate([getattr(one, axis) for one in series]) for axis in "xy")
    left, right, bottom, top = np.nanmin(x), np.nanmax(x), np.nanmin(y), np.nanmax(y)
    width, margin = right - left or 1, 0.06 * (top - bottom) or 1
    chart.SetXAxisRangeAuto(False)
    chart.SetYAxisRangeAuto(False)
    if log_x:
        chart.SetXAxisRange(left, right * (right / left) ** 0.3)
    else:
        chart.SetXAxisRange(left and left - 0.03 * width, right + 0.3 * width)
    chart.SetYAxisRange(bottom - margin, top + margin)
    return chart
