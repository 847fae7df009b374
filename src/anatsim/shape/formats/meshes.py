"""Reading and writing surface meshes, with Slicer's convention for RAS and LPS."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkOutputWindow, vtkPoints, vtkStringOutputWindow
from vtkmodules.vtkCommonDataModel import VTK_TRIANGLE, vtkCellArray, vtkPolyData
from vtkmodules.vtkIOLegacy import vtkPolyDataReader, vtkPolyDataWriter, vtkUnstructuredGridReader

from anatsim.errors import InputError
from anatsim.geometry import flip_ras_lps
from anatsim.shape.formats.polygons import fans, read_obj, read_ply
from anatsim.shape.population import MAX_FILE_BYTES, MAX_POINTS, Shape, check_size, no_triangles

STRUCTURE_ARRAY = "Structure"
_HEADER_BYTES = 4096
_SECTIONS = {b"POINTS": 3, **dict.fromkeys([b"POLYGONS", b"TRIANGLE_STRIPS", b"LINES", b"VERTICES", b"CELLS"], 1)}
"""The geometry of a .vtk file. Each section has so many values for each of the last count on its first line."""


def read_mesh(path: str | Path) -> Shape:
    """Read a .vtk, .vtp, .ply, .stl or .obj file, keeping its point order. It is LPS unless tagged SPACE=RAS."""
    path = Path(path)
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MB. Use a coarser mesh.")
    with path.open("rb") as stream:
        header = stream.read(_HEADER_BYTES)
    ras = b"SPACE=RAS" in header
    _check_claims(path, header)
    if own_reader := {".obj": read_obj, ".ply": read_ply}.get(path.suffix.lower()):
        shape = own_reader(path)
    else:
        data = _read_with_vtk(path, header)
        space = data.GetFieldData().GetAbstractArray("SPACE")
        ras = ras or (space is not None and space.GetVariantValue(0).ToString() == "RAS")
        shape = shape_of(data)
    return replace(shape, points=flip_ras_lps(shape.points)) if ras else shape


def read_with_arrays(path: str | Path) -> tuple[Shape, dict[str, np.ndarray]]:
    """A mesh that `write_mesh` wrote, and its point arrays by name."""
    mesh = _read_with_vtk(Path(path), b"")
    arrays = map(mesh.GetPointData().GetArray, range(mesh.GetPointData().GetNumberOfArrays()))
    return shape_of(mesh), {array.GetName(): vtk_to_numpy(array) for array in arrays}


def shape_of(data: Any) -> Shape:
    """The points, triangles and structures of a vtkPolyData or vtkUnstructuredGrid, in its own coordinates."""
    labels = data.GetPointData().GetArray(STRUCTURE_ARRAY)
    return Shape(
        vtk_to_numpy(data.GetPoints().GetData()).astype(float),
        _triangles_of(data),
        None if labels is None else vtk_to_numpy(labels).astype(np.int64),
    )


def polydata(
    points: np.ndarray, triangles: np.ndarray | None, point_arrays: Mapping[str, np.ndarray] | None = None
) -> vtkPolyData:
    """A vtkPolyData of `points` (n, 3) and `triangles` (t, 3). Without triangles, each point is a vertex cell."""
    data, vertices, cells = vtkPolyData(), vtkPoints(), vtkCellArray()
    vertices.SetData(numpy_to_vtk(np.ascontiguousarray(points), deep=True))
    data.SetPoints(vertices)
    corners = triangles if triangles is not None and len(triangles) else np.arange(len(points))[:, None]
    offsets = np.arange(0, corners.size + 1, corners.shape[1])
    cells.SetData(*(numpy_to_vtkIdTypeArray(ids.astype(np.int64).ravel(), deep=True) for ids in (offsets, corners)))
    (data.SetPolys if corners is triangles else data.SetVerts)(cells)
    for name, values in (point_arrays or {}).items():
        array = numpy_to_vtk(values.astype(np.int32 if values.dtype.kind in "iub" else float), deep=True)
        array.SetName(name)
        data.GetPointData().AddArray(array)
    return data


def write_mesh(
    path: str | Path,
    points: np.ndarray,
    triangles: np.ndarray | None,
    point_arrays: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Write LPS `points` (n, 3) and `triangles` (t, 3) as binary legacy .vtk polydata, tagged SPACE=LPS."""
    writer = vtkPolyDataWriter()
    writer.SetInputData(polydata(points, triangles, point_arrays))
    writer.SetHeader("anatsim output. SPACE=LPS")
    writer.SetFileTypeToBinary()
    writer.SetFileVersion(42)  # tools built on VTK 8 or on ITK cannot read 5.1
    writer.SetFileName(str(path))
    if not writer.Write() or writer.GetErrorCode():
        raise OSError(f"{path}: could not be written. Check the folder and the free space.")


def _check_claims(path: Path, header: bytes) -> None:
    """VTK allocates whatever a header claims."""
    size = path.stat().st_size
    for claim in re.findall(rb'(?:POINTS|element vertex|NumberOfPoints=")\s*(\d{1,30})', header):
        check_size(path, 1, int(claim))
    faces = [int(claim) for claim in re.findall(rb'(?:element face|NumberOfPolys=")\s*(\d{1,30})', header)]
    if path.suffix.lower() == ".stl" and b"facet" not in header.lower():
        faces = [int.from_bytes(header[80:84], "little")]
        if 84 + 50 * faces[0] > size:
            raise InputError(f"{path}: shorter than its header says. Copy or export it again.")
    if path.suffix.lower() == ".vtk":
        content = path.read_bytes()
        for keyword in _SECTIONS:
            start = content.find(b"\n" + keyword + b" ") + 1
            line = content[start : start + 80].partition(b"\n")[0] if start else b""
            if any(int(word) > size for word in line.split() if word.isdigit()):
                raise InputError(f"{path}: shorter than its header says. Copy or export it again.")
        if re.search(rb"(?m)^ASCII\s*$", header) and _is_cut_short(content):
            raise InputError(f"{path}: not a complete .vtk mesh. Copy or export it again.")
    if max(faces, default=0) > 4 * MAX_POINTS:
        raise InputError(f"{path}: more faces than the limit of {4 * MAX_POINTS:,}. Use a coarser mesh.")


def _is_cut_short(text: bytes) -> bool:
    """Whether a text .vtk file ends before its last section is full. VTK 9.7 silently makes up the missing values."""
    start, keyword = max((text.rfind(b"\n" + keyword + b" "), keyword) for keyword in _SECTIONS)
    line, _, values = text[start + 1 :].partition(b"\n")
    counts = [int(word) for word in line.split() if word.isdigit()]
    return start >= 0 and bool(counts) and len(values.split()) < _SECTIONS[keyword] * counts[-1]


def _read_with_vtk(path: Path, header: bytes) -> Any:
    reader: Any
    match path.suffix.lower():
        case ".vtp":
            from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

            reader = vtkXMLPolyDataReader()
        case ".stl":
            from vtkmodules.vtkIOGeometry import vtkSTLReader

            reader = vtkSTLReader()
        case _:
            reader = vtkUnstructuredGridReader() if b"UNSTRUCTURED_GRID" in header else vtkPolyDataReader()
            reader.ReadAllScalarsOn()
    reader.SetFileName(str(path))
    with _vtk_messages() as messages:
        reader.Update()
    data = reader.GetOutput()
    if re.search(r"(?i)error|premature|unexpected", messages.GetOutput().replace(str(path), "")) or not (
        data and data.GetNumberOfPoints()
    ):
        raise InputError(f"{path}: not a complete {path.suffix} mesh. Copy or export it again.")
    return data


@contextmanager
def _vtk_messages() -> Iterator[vtkStringOutputWindow]:
    """VTK's readers report a damaged file only in the output window."""
    previous, window = vtkOutputWindow.GetInstance(), vtkStringOutputWindow()
    vtkOutputWindow.SetInstance(window)
    try:
        yield window
    finally:
        vtkOutputWindow.SetInstance(previous)


def _triangles_of(data: Any) -> np.ndarray:
    if not isinstance(data, vtkPolyData):
        if not data.GetNumberOfCells() or not data.IsHomogeneous() or data.GetCellType(0) != VTK_TRIANGLE:
            return no_triangles()
        return fans(*_cell_arrays(data.GetCells()))
    triangles = fans(*_cell_arrays(data.GetPolys()))
    if data.GetNumberOfStrips():
        from vtkmodules.vtkFiltersCore import vtkTriangleFilter

        strips, splitter = vtkPolyData(), vtkTriangleFilter()
        strips.SetPoints(data.GetPoints())
        strips.SetStrips(data.GetStrips())
        splitter.SetInputData(strips)
        splitter.Update()
        triangles = np.concatenate([triangles, fans(*_cell_arrays(splitter.GetOutput().GetPolys()))])
    return triangles


def _cell_arrays(cells: vtkCellArray) -> tuple[np.ndarray, np.ndarray]:
    return vtk_to_numpy(cells.GetOffsetsArray()), vtk_to_numpy(cells.GetConnectivityArray()).astype(np.int64)
