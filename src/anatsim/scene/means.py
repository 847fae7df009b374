"""Mean shapes side by side, coloured and moved along their modes; and a projected shape.

A mean's mesh carries its modes and its pairs' maps as point arrays, so a saved scene needs no other file.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkFiltersCore import vtkGlyph3D, vtkTriangleMeshPointNormals
from vtkmodules.vtkFiltersSources import vtkArrowSource, vtkSphereSource

from anatsim.geometry import flip_ras_lps
from anatsim.progress import Gradual
from anatsim.results.charts import PALETTE
from anatsim.results.shape_schema import CompareRecord, ModelPairRecord, ProjectedRow, SubjectRow
from anatsim.scene.owned import Owned
from anatsim.shape import EXTREME, SHOWN_MODES, ShapeModel
from anatsim.shape.formats import polydata, read_with_arrays, shape_of

COLOURINGS = ("MeanDistance", "Significance", "VarianceDifference", "None")
_TITLES = {
    "MeanDistance": "Distance (mm)",
    "Significance": "Significant\nB - A (mm)",
    "VarianceDifference": "Variance B - A (mm²)",
}
_VIRIDIS, _BLUE_RED = "vtkMRMLColorTableNodeFileViridis.txt", "vtkMRMLColorTableNodeFileDivergingBlueRed.txt"
_LEGEND = "vtkMRMLColorLegendDisplayNode"
_INK = (0.1, 0.1, 0.1)
_MOST_BALLS = 3000
"""Up to so many points without triangles are drawn as balls; more are drawn as dots."""


class MeanAndModes(NamedTuple):
    """What is drawn of a model, in RAS. Each of the `modes` is the step of one standard deviation."""

    mean: np.ndarray
    modes: np.ndarray
    triangles: np.ndarray


def read_means(record: CompareRecord) -> list[MeanAndModes]:
    """Read the models of `anatsim shape compare`. Their files hold every shape, so this may take long."""
    models, count = (_load(own["files"]["model"]) for own in record["models"]), min(record["modes"], SHOWN_MODES)
    return [MeanAndModes(flip_ras_lps(own.mean), flip_ras_lps(own.factor(count)), own.triangles) for own in models]


def read_subject(record: CompareRecord, subject: SubjectRow) -> MeanAndModes:
    """The same for one compared shape: the mean of its model, with the step from there to it as the only mode."""
    model = _load(next(own["files"]["model"] for own in record["models"] if own["name"] == subject["model"]))
    deviation = model.deviations[list(model.names).index(subject["name"])]
    return MeanAndModes(flip_ras_lps(model.mean), flip_ras_lps(deviation[None]), model.triangles)


def add_means(nodes: Owned, record: CompareRecord, models: Sequence[MeanAndModes]) -> Gradual[None]:
    """Make the model nodes "means/N/shape", from a record and what `read_means` gives for it.

    `nodes` has no means yet. They are hidden until `colour_pair`.
    """
    names = [own["name"] for own in record["models"]]
    low, high = np.full(3, np.inf), np.full(3, -np.inf)
    for number, (own, (mean, modes, triangles)) in enumerate(zip(record["models"], models, strict=True)):
        step = number, len(models)
        reach = EXTREME * np.abs(modes).max(axis=0)
        low, high = np.minimum(low, (mean - reach).min(axis=0)), np.maximum(high, (mean + reach).max(axis=0))
        arrays = {f"Mode{mode}": vectors for mode, vectors in enumerate(modes, 1)}
        for pair in record["pairs"]:
            if pair["a"] == own["name"]:
                mesh, other = pair["files"]["mean_a"], names.index(pair["b"]) + 1
                yield step
                maps = read_with_arrays(mesh)[1]
                arrays |= {f"{name}To{other}": maps[name] for name in _TITLES if name in maps}
                if pair["local"] and not len(triangles):
                    arrows = flip_ras_lps(maps["Displacement"]) * (maps["Significance"] > 0)[:, None]
                    arrays[f"ArrowTo{other}"] = arrows
        yield step
        node = _shape_node(nodes, f"means/{number}/shape", f"{own['name']} mean", mean, triangles, arrays)
        _set_array(node, "Mean", vtk_to_numpy(node.GetPolyData().GetPoints().GetData()))
        if "surface" in own["files"]:
            yield step
            points = _add_surface(nodes, f"means/{number}/surface", f"{own['name']} surface", own["files"]["surface"])
            low, high = np.minimum(low, points.min(axis=0)), np.maximum(high, points.max(axis=0))
    if not record["models"][0]["triangles"]:
        _shape_node(nodes, "means/arrows", "Significant differences", mean[:3], np.array([[0, 1, 2]]), {})
    yield from _lay_out(nodes, names, low, high)


def mean_nodes(nodes: Owned) -> dict[int, Any]:
    """The means by their model's number, from 0. The user may have deleted some."""
    return {int(role.split("/")[1]): node for role, node in nodes.all("means").items() if role.endswith("/shape")}


def companions(nodes: Owned) -> list[Any]:
    """What is shown beside the means: their names, their carried surfaces and the arrows."""
    return [node for role, node in nodes.all("means").items() if role.endswith(("/names", "/surface", "/arrows"))]


def hide(nodes: Owned) -> None:
    _show_only(nodes, "nothing")


def set_scores(nodes: Owned, scores: Sequence[float]) -> None:
    """Move every mean by so many standard deviations along each of its first modes."""
    for node in (node for role, node in nodes.all("means").items() if role.endswith(("/shape", "/surface"))):
        mesh = node.GetPolyData()
        points = _array(node, "Mean").copy()
        for mode, score in enumerate(scores, 1):
            points += score * _array(node, f"Mode{mode}")
        mesh.GetPoints().SetData(numpy_to_vtk(points, deep=True))
        _shade(mesh)
        mesh.Modified()


def colour_pair(nodes: Owned, record: CompareRecord, pair: ModelPairRecord, colouring: str) -> None:
    """Show the means, with those of one pair coloured by one of COLOURINGS."""
    names, means = [own["name"] for own in record["models"]], mean_nodes(nodes)
    a, b = names.index(pair["a"]), names.index(pair["b"])
    _show_only(nodes, "means")
    for node in means.values():
        node.GetDisplayNode().SetScalarVisibility(False)
    if arrows := nodes.find("means/arrows"):
        arrows.SetDisplayVisibility(False)
    if a not in means or not means[a].GetPolyData().GetPointData().HasArray(f"{colouring}To{b + 1}"):
        return
    values = _array(means[a], f"{colouring}To{b + 1}")
    for node in filter(None, [means[a], means.get(b)]):
        _set_array(node, colouring, values)
        _colour(node, colouring, signed=colouring != "MeanDistance")
    _add_legend(means[a], _TITLES[colouring])
    if colouring == "Significance" and arrows and means[a].GetPolyData().GetPointData().HasArray(f"ArrowTo{b + 1}"):
        _point_arrows(arrows, means[a], f"ArrowTo{b + 1}", record["models"][a]["points"])


def add_projection(nodes: Owned, projection: ProjectedRow) -> Any:
    """Show, in place of the means, the model's closest shape to a projected one, coloured by the residual."""
    name = f"{projection['name']} projected"
    return add_single(nodes, projection["files"]["projected"], name, "Residual", "Residual (mm)")


def add_single(nodes: Owned, file: str | Path, name: str, array: str, title: str) -> Any:
    """Show one mesh file in place of the means, coloured by one of its point arrays, as the node "projection"."""
    shape, arrays = read_with_arrays(file)
    node = _shape_node(nodes, "projection", name, flip_ras_lps(shape.points), shape.triangles, arrays)
    _show_only(nodes, "projection")
    _colour(node, array, signed=False)
    _add_legend(node, title)
    return node


def add_subject(nodes: Owned, name: str, subject: MeanAndModes) -> Any:
    """Show, in place of the means, a shape from `read_subject`, coloured by its distance from the mean of its model."""
    (step,) = subject.modes
    arrays = {"Distance": np.linalg.norm(step, axis=1)}
    node = _shape_node(nodes, "projection", name, subject.mean + step, subject.triangles, arrays)
    _show_only(nodes, "projection")
    _colour(node, "Distance", signed=False)
    _add_legend(node, "Distance from\nits mean (mm)")
    return node


def viewpoint(node: Any) -> tuple[np.ndarray, np.ndarray]:
    """The RAS axes towards the viewer and upwards that show a shape's broadest side. Its sliders do not count."""
    data = node.GetPolyData()
    points = data.GetPointData().GetArray("Mean") or data.GetPoints().GetData()
    axis = int(np.argmin(vtk_to_numpy(points).std(axis=0)))
    return np.eye(3)[axis], np.eye(3)[1 if axis == 2 else 2]


def _load(file: str) -> ShapeModel:
    from anatsim.shape import load_model  # it imports much of SciPy, and this file is imported when Slicer starts

    return load_model(file)


def _lay_out(nodes: Owned, names: list[str], low: np.ndarray, high: np.ndarray) -> Gradual[None]:
    """Shift each mean, by a transform, to a place of its own above its name. All fit between `low` and `high`."""
    means = mean_nodes(nodes)
    towards, up = viewpoint(means[0])
    size, right = high - low, np.cross(up, towards)
    width, height = size @ np.abs(right), size @ up
    columns = len(names) if len(names) <= 4 else int(np.ceil(np.sqrt(2 * len(names))))
    yield 0, len(means)
    labels = nodes.node("means/names", "vtkMRMLMarkupsFiducialNode", "Names of the means")
    labels.CreateDefaultDisplayNodes()
    labels.SetDisplayVisibility(False)
    for number, node in means.items():
        yield number, len(means)
        shift = 1.1 * width * (number % columns) * right - 1.3 * height * (number // columns) * up
        matrix = vtkMatrix4x4()
        for axis in range(3):
            matrix.SetElement(axis, 3, shift[axis])
        place = nodes.node(f"means/{number}/place", "vtkMRMLLinearTransformNode", f"{names[number]} place", helper=True)
        place.SetMatrixTransformToParent(matrix)
        for placed in filter(None, [node, nodes.find(f"means/{number}/surface")]):
            placed.SetAndObserveTransformNodeID(place.GetID())
        below = (low + high) / 2 + shift - 0.62 * height * up - 0.3 * width * right
        labels.AddControlPoint(below.tolist(), names[number])
    labels.SetLocked(True)
    display = labels.GetDisplayNode()
    display.SetGlyphScale(0.01)
    display.SetSelectedColor(_INK)
    display.GetTextProperty().SetShadow(False)
    display.SetTextScale(3)
    display.SetVisibility2D(False)
    display.SetOccludedVisibility(True)
    display.SetOccludedOpacity(1)


def _add_surface(nodes: Owned, role: str, name: str, file: str) -> np.ndarray:
    """Make the node of a carried surface, through which its landmarks show, and return its points."""
    surface, steps = read_with_arrays(file)
    points = flip_ras_lps(surface.points)
    arrays = {key: flip_ras_lps(step) for key, step in steps.items()} | {"Mean": points}
    _shape_node(nodes, role, name, points, surface.triangles, arrays).GetDisplayNode().SetOpacity(0.45)
    return points


def _point_arrows(arrows: Any, mean: Any, array: str, count: int) -> None:
    """Draw arrows from a mean's `count` landmarks, which may be balls. The longest is a sixth of the shape."""
    starts, vectors = (_array(mean, name).reshape(count, -1, 3).mean(axis=1) for name in ("Mean", array))
    if not (shown := vectors.any(axis=1)).any():
        return
    data, arrow, glyphs = polydata(starts[shown], None, {"Arrow": vectors[shown]}), vtkArrowSource(), vtkGlyph3D()
    data.GetPointData().SetActiveVectors("Arrow")
    glyphs.SetInputData(data)
    glyphs.SetSourceConnection(arrow.GetOutputPort())
    glyphs.SetScaleModeToScaleByVector()
    glyphs.SetScaleFactor(np.linalg.norm(np.ptp(starts, axis=0)) / 6 / np.linalg.norm(vectors, axis=1).max())
    glyphs.Update()
    arrows.SetAndObservePolyData(glyphs.GetOutput())
    arrows.SetAndObserveTransformNodeID(mean.GetTransformNodeID())
    arrows.GetDisplayNode().SetColor(PALETTE[1])
    arrows.SetDisplayVisibility(True)


def _shape_node(
    nodes: Owned, role: str, name: str, points: np.ndarray, triangles: np.ndarray, arrays: Mapping[str, np.ndarray]
) -> Any:
    if not len(triangles) and len(points) <= _MOST_BALLS:
        corners, faces = _ball(9 if len(points) <= 300 else 5)
        radius = np.linalg.norm(np.ptp(points, axis=0)) * min(0.016, 0.3 / np.sqrt(len(points)))
        triangles = (faces + len(corners) * np.arange(len(points))[:, None, None]).reshape(-1, 3)
        points = (points[:, None] + radius * corners).reshape(-1, 3)
        arrays = {key: np.repeat(values, len(corners), axis=0) for key, values in arrays.items()}
    mesh = polydata(points, triangles, arrays)
    _shade(mesh)
    node = nodes.node(role, "vtkMRMLModelNode", name)
    node.SetAndObservePolyData(mesh)
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetVisibility(False)
    display.SetColor(0.78, 0.76, 0.72)
    display.SetAmbient(0.25)
    display.SetDiffuse(0.8)
    display.SetBackfaceCulling(False)
    display.SetPointSize(4)
    return node


def _ball(steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The points and triangles of a ball of unit radius."""
    source = vtkSphereSource()
    source.SetRadius(1)
    source.SetThetaResolution(steps)
    source.SetPhiResolution(steps)
    source.Update()
    ball = shape_of(source.GetOutput())
    return ball.points, ball.triangles


def _shade(mesh: Any) -> None:
    if mesh.GetNumberOfPolys():
        mesh.GetPointData().RemoveArray("Normals")
        normals = vtkTriangleMeshPointNormals()
        normals.SetInputData(mesh)
        normals.Update()
        mesh.GetPointData().SetNormals(normals.GetOutput().GetPointData().GetNormals())


def _show_only(nodes: Owned, under: str) -> None:
    for role, node in (nodes.all("means") | nodes.all("projection")).items():
        for display in map(node.GetNthDisplayNode, range(node.GetNumberOfDisplayNodes())):
            display.SetVisibility(role.startswith(under) and not display.IsA(_LEGEND))


def _colour(node: Any, name: str, signed: bool) -> None:
    least = 1e-6 * node.GetPolyData().GetLength()  # so that rounding is not drawn as a difference
    top = max(np.abs(_array(node, name)).max(), least**2 if signed else least)
    display = node.GetDisplayNode()
    display.SetActiveScalarName(name)
    display.SetAndObserveColorNodeID(_BLUE_RED if signed else _VIRIDIS)
    display.SetScalarRangeFlag(display.UseManualScalarRange)
    display.SetScalarRange(-top if signed else 0, top)
    display.SetScalarVisibility(True)


def _add_legend(node: Any, title: str) -> None:
    if node.GetNumberOfDisplayNodes() == 1:
        legend = node.GetScene().AddNewNodeByClass(_LEGEND)
        legend.SetAndObservePrimaryDisplayNode(node.GetDisplayNode())
        node.AddAndObserveDisplayNodeID(legend.GetID())
    legend = node.GetNthDisplayNode(1)
    legend.SetTitleText(title)
    legend.SetLabelFormat("%.3g")
    legend.SetSize(0.055, 0.55)  # the text grows to fill it
    legend.SetPosition(0.985, 0.5)
    for text in (legend.GetTitleTextProperty(), legend.GetLabelTextProperty()):
        text.SetFontFamilyToArial()
        text.SetColor(_INK)
        text.SetShadow(False)
    legend.SetVisibility2D(False)
    legend.SetVisibility(True)


def _array(node: Any, name: str) -> np.ndarray:
    return vtk_to_numpy(node.GetPolyData().GetPointData().GetArray(name))


def _set_array(node: Any, name: str, values: np.ndarray) -> None:
    array = numpy_to_vtk(values, deep=True)
    array.SetName(name)
    node.GetPolyData().GetPointData().AddArray(array)
    node.GetPolyData().Modified()
