"""Drawing surfaces and landmarks with matplotlib, and figures at print size."""

import io
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import matplotlib
import numpy as np
from matplotlib.collections import TriMesh
from matplotlib.figure import Figure
from matplotlib.tri import Triangulation

from anatsim.report.page import Picture
from anatsim.shape import ShapeModel
from anatsim.shape.surfaces import Surface, edges_of

PRINT_WIDTH = 7.1
"""In inches: 180 mm, the width of a journal's page."""

PRINT_STYLE: Any = {"font.size": 8, "axes.titlesize": 9, "svg.fonttype": "none"}
"""Text in points at print size. In SVG it stays text, so that it can be edited."""

MOST_VECTOR_MARKS = 300
"""More dots or arrows than this are drawn as pixels, since SVG would list each."""

BONE = np.array([0.86, 0.85, 0.82])
_DPI = 300


def print_picture(figure: Figure, caption: str, name: str) -> Picture:
    """A figure as a 300 dpi PNG and as SVG."""
    png, svg = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=_DPI, pil_kwargs={"compress_level": 1})
    figure.set_layout_engine(None)  # laying it out again would take as long as drawing it
    with matplotlib.rc_context(PRINT_STYLE):
        figure.savefig(svg, format="svg", dpi=_DPI // 2)
    return Picture(png.getvalue(), caption, name, svg.getvalue())


def views_of(model: ShapeModel) -> list[np.ndarray]:
    """Matrices (3, 3) that turn points to show a model's broadest side, and its back or, for landmarks, its top."""
    if model.dimension < model.mean.size:
        return [np.eye(3)]
    centred = model.mean - model.mean.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
    front = axes * [1, 1, np.sign(np.linalg.det(axes))]
    return [front, front * [1, -1, -1] if len(model.triangles) else front[:, [0, 2, 1]] * [1, -1, 1]]


@dataclass(frozen=True)
class Skin:
    """The `triangles` (t, 3) of a mesh that is to be drawn, perhaps in several shapes and from several sides."""

    triangles: np.ndarray

    @cached_property
    def is_closed(self) -> bool:
        return 2 * len(edges_of(self.triangles)) == 3 * len(self.triangles)

    def draw(self, panel: Any, points: np.ndarray, colours: np.ndarray = BONE) -> None:
        """Draw turned `points` (n, 3), seen from +z, in `colours` (n, 3) that darken where the surface turns away."""
        surface = Surface(points, self.triangles)
        light = 0.45 + 0.55 * np.abs(surface.normals[:, 2:])
        shown = self.triangles
        if self.is_closed:  # its far side is hidden
            shown = shown[surface.area_vectors[:, 2] * surface.volume > 0]
        back_to_front = shown[np.argsort(points[shown, 2].sum(axis=1))]
        if len(back_to_front):
            mesh = TriMesh(Triangulation(points[:, 0], points[:, 1], back_to_front), facecolors=colours * light)
            mesh.set_rasterized(True)
            panel.add_collection(mesh, autolim=False)
        panel.update_datalim(points[:, :2])


def draw_points(panel: Any, points: np.ndarray, colours: np.ndarray) -> None:
    """Draw turned landmarks or particles (n, 3) as dots."""
    order, area = np.argsort(points[:, 2]), np.clip(6000 / len(points), 1.5, 16)
    dots = np.broadcast_to(colours, points.shape)[order]
    panel.scatter(
        *points[order, :2].T, c=dots, s=area, linewidths=0, rasterized=len(points) > MOST_VECTOR_MARKS, zorder=3
    )


def finish(panel: Any) -> None:
    """Show all that was drawn, at equal scales and without axes."""
    panel.set_aspect("equal")
    panel.set_axis_off()
    panel.margins(0.03)
    panel.autoscale_view()


def coarsened(points: np.ndarray, triangles: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """About `most` of a mesh's points, by number, and the triangles between them: one point for each cell of a grid."""
    if len(points) <= 2 * most or not len(triangles):
        return np.arange(len(points)), triangles
    side = np.sqrt(1.5 * Surface(points, triangles).areas.sum() / most)
    cells = ((points - points.min(axis=0)) // side).astype(np.int64)
    _, kept, places = np.unique(np.ravel_multi_index(cells.T, cells.max(axis=0) + 1), True, True)
    merged = places[triangles]
    return kept, merged[(merged != np.roll(merged, 1, axis=1)).all(axis=1)]
