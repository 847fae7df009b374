"""Reading label maps, and the segments of Slicer's .seg.nrrd files."""

import gzip
import math
import re
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from anatsim.errors import InputError
from anatsim.shape.correspondence.mask import Mask, bounding_box

MAX_VOXELS = 1 << 30
MAX_LABELS = 64

Label = int | str
"""A label value, or the name of a segment."""


@dataclass(frozen=True)
class Segment:
    """One label of one file. `name` is empty unless Slicer wrote it; `mask` is None unless it was asked for."""

    value: int
    name: str
    mask: Mask | None


@dataclass(frozen=True)
class LabelMap:
    """The segments of an image of `size` voxels, whose indices `to_world` (4, 4) takes to LPS millimetres.

    `cropped` says that the labels reach all six sides, as in a file that was cut down to their extent.
    """

    segments: tuple[Segment, ...]
    to_world: np.ndarray
    size: tuple[int, ...]
    cropped: bool


def count_voxels(path: Path) -> int:
    """The number of voxels that a file's header claims, in all its layers. More than the limit are refused."""
    return _voxels(_open(path))


def read_label_map(path: Path, wanted: Collection[Label] = ()) -> LabelMap:
    """Read a file, with the masks of the `wanted` labels, or of all. An InputError leaves naming it to the caller."""
    reader = _open(path)
    try:
        _check_nifti_length(path, reader)
        image = reader.Execute()
    except (RuntimeError, OSError, EOFError, zlib.error) as error:
        raise _unreadable(error) from error
    size = image.GetSize()
    layers = sitk.GetArrayViewFromImage(image).reshape(*size[::-1], -1).T
    declared = _declared_segments(reader)
    if len(layers) > 1 and not declared:
        raise InputError("has several values per voxel, and is no Slicer segmentation. Save it as a plain label map.")
    if any(not 0 <= layer < len(layers) for layer, _ in declared):
        raise InputError("its header names a layer that it does not hold. Save it again from Slicer.")
    segments, boxes = [], []
    for number, layer in enumerate(layers):
        if not layer.any():
            continue
        boxes.append(box := bounding_box(layer))
        voxels, start = layer[box], np.array([side.start for side in box])
        for value in _values(voxels, limited=not wanted):
            name = declared.get((number, value), declared.get((number, None), ""))
            needed = not wanted or value in wanted or name in wanted
            segments.append(Segment(value, name, Mask.of(voxels == value, start) if needed else None))
    if not segments:
        raise InputError("is empty: every voxel is 0. Check that the segmentation was saved.")
    to_world = np.eye(4)
    to_world[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    to_world[:3, 3] = image.GetOrigin()
    if not np.isfinite(to_world).all() or np.linalg.matrix_rank(to_world[:3, :3]) < 3:
        raise InputError("its header has no valid spacing, origin and orientation. Export it again.")
    cropped = all(
        min(side.start for side in sides) == 0 and max(side.stop for side in sides) == length
        for length, *sides in zip(size, *boxes, strict=True)
    )
    return LabelMap(tuple(segments), to_world, size, cropped)


def _open(path: Path) -> sitk.ImageFileReader:
    if re.search("[\ud800-\udfff]", str(path)):  # SimpleITK aborts the process on a name that is not valid Unicode
        raise InputError("its path has characters that cannot be read. Rename it.")
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
    except RuntimeError as error:
        raise _unreadable(error) from error
    if _voxels(reader) > MAX_VOXELS:
        raise InputError(f"its header claims {_voxels(reader):,} voxels, over the limit of {MAX_VOXELS:,}. Crop it.")
    if reader.GetDimension() != 3:
        raise InputError(f"has {reader.GetDimension()} dimensions. Save one 3D label map per file.")
    return reader


def _voxels(reader: sitk.ImageFileReader) -> int:
    return int(math.prod(reader.GetSize()) * reader.GetNumberOfComponents())


def _check_nifti_length(path: Path, reader: sitk.ImageFileReader) -> None:
    """SimpleITK fills the missing part of a truncated NIfTI file with zeros."""
    if path.name.lower().endswith((".nii", ".nii.gz")) and reader.GetNumberOfComponents() == 1:
        length = int(float(reader.GetMetaData("vox_offset"))) + _voxels(reader) * int(reader.GetMetaData("bitpix")) // 8
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
            stream.seek(max(length - 1, 0))
            if not stream.read(2):  # reading past the end has gzip verify its checksum
                raise EOFError("it is shorter than its header says")


def _unreadable(error: Exception) -> InputError:
    cause = re.sub(r"^.*(ERROR: |\(0x\w+\): )", "", str(error).strip().splitlines()[-1])
    return InputError(f"cannot be read ({cause}). Export it again.")


def _declared_segments(reader: sitk.ImageFileReader) -> dict[tuple[int, int | None], str]:
    """Segment names by layer and value. Before version 4.11, Slicer gave each segment a layer, and no value."""
    fields: dict[str, str] = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    numbers: list[str] = [match[1] for key in fields if (match := re.fullmatch(r"Segment(\d+)_ID", key))]
    declared = {}
    for number in numbers:
        layer, value = fields.get(f"Segment{number}_Layer", number), fields.get(f"Segment{number}_LabelValue")
        try:
            declared[int(layer), None if value is None else int(value)] = fields.get(f"Segment{number}_Name", "")
        except ValueError as error:
            raise InputError(f"the header of segment {number} is damaged. Save it again from Slicer.") from error
    return declared


def _values(voxels: np.ndarray, limited: bool) -> list[int]:
    values = np.unique(voxels.T[voxels.T != 0])
    if np.iscomplexobj(values) or not np.all((np.abs(values) < 2**31) & (values == np.round(values))):
        raise InputError("has values that are not whole numbers, as a scan or a probability map has. Threshold it.")
    if limited and len(values) > MAX_LABELS:
        raise InputError(f"has {len(values)} different values. If it is a label map, choose some with --label.")
    return [int(value) for value in values]
