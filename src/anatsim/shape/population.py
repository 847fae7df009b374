"""Shapes in point-to-point correspondence, and the limits on their size."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from anatsim.errors import InputError, listing

MAX_POINTS = 2_000_000
MAX_SHAPES = 20_000
MAX_POINTS_IN_ALL = 200_000_000
MAX_COORDINATE = 1e12
MAX_FILE_BYTES = 1 << 29

RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])


def no_triangles() -> np.ndarray:
    return np.empty((0, 3), np.int64)


@dataclass(frozen=True)
class Shape:
    """One file's `points` (n, 3) in LPS, `triangles` (t, 3) and, if it says so, each point's structure (n,)."""

    points: np.ndarray
    triangles: np.ndarray = field(default_factory=no_triangles)
    structures: np.ndarray | None = None


@dataclass(frozen=True)
class Population:
    """Shapes whose points correspond by index.

    `names` has one entry per shape; `points` is (shapes, n, 3), in LPS millimetres; `triangles` is (t, 3), and empty
    for landmarks; `structures` labels each of the n points. `files` were read to make it, and `notes` tell the user
    of choices made in reading them.
    """

    names: Sequence[str]
    points: np.ndarray
    triangles: np.ndarray = field(default_factory=no_triangles)
    structures: np.ndarray | None = None
    name: str = "shapes"
    files: Sequence[Path] = ()
    notes: Sequence[str] = ()

    def __post_init__(self) -> None:
        if np.ndim(self.points) != 3 or np.shape(self.points)[::2] != (len(self.names), 3):
            raise InputError(f"{self.name}: expected points of shape ({len(self.names)} names, points, 3).")
        if twice := [name for name, uses in Counter(self.names).items() if uses > 1]:
            raise InputError(f"{self.name}: more than one shape is named {listing(twice)}. Give each its own name.")
        check_size(self.name, *self.points.shape[:2])
        for name, points in zip(self.names, self.points, strict=True):
            check_points(f"{self.name}: {name}", points)
        check_topology(self.name, self.points.shape[1], self.triangles, self.structures)

    def select(self, rows: Sequence[int] | np.ndarray) -> "Population":
        """The population of some of the shapes."""
        return replace(self, names=tuple(self.names[row] for row in rows), points=self.points[np.asarray(rows)])


def check_size(source: object, shapes: int, points: int) -> None:
    if points > MAX_POINTS or shapes > MAX_SHAPES or shapes * points > MAX_POINTS_IN_ALL:
        raise InputError(
            f"{source}: {shapes:,} × {points:,} points is past the limit of {MAX_SHAPES:,} shapes, {MAX_POINTS:,} "
            f"points each and {MAX_POINTS_IN_ALL:,} in all. Use fewer shapes or coarser meshes."
        )


def check_points(source: object, points: np.ndarray) -> None:
    if len(points) < 3:
        raise InputError(f"{source}: holds {len(points)} points, and a shape needs 3 or more. Check the file.")
    if not -MAX_COORDINATE < points.min() <= points.max() < MAX_COORDINATE:
        first = np.flatnonzero(~(np.abs(points) < MAX_COORDINATE).all(axis=1))[0]
        raise InputError(f"{source}: point {first + 1} is missing or not a usable number. Place it, or drop the shape.")


def check_topology(source: object, points: int, triangles: np.ndarray, structures: np.ndarray | None) -> None:
    well_formed = triangles.dtype.kind in "iu" and triangles.shape[1:] == (3,)
    if not well_formed or (triangles.size and not 0 <= triangles.min() <= triangles.max() < points):
        raise InputError(f"{source}: its triangles do not refer to its points. Export it again.")
    if structures is not None and structures.shape != (points,):
        raise InputError(f"{source}: its structure labels are not one per point. Export it again.")


def subject_name(file_name: str) -> str:
    """A file's name without its folder, its extension and what ShapeWorks or Deformetrica add to it."""
    name = re.split(r"[\\/]", file_name)[-1]
    name = re.sub(r"(?i)((_world|_local)?\.particles|\.(mrk\.json|json|fcsv|[lw]?pts|vtk|vtp|ply|stl|obj))$", "", name)
    return name.partition("__subject_")[2] or name
