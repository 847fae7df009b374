"""A scan's sketch: whether each place inside the body is brighter or darker than its surroundings, at three scales.

That is enough to tell people apart in any contrast, and small enough to keep in the library. The outer 8 mm of the
body are left out, so no face can be drawn from it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from isal import isal_zlib

from anatsim import geometry
from anatsim.images import sketch_loops as loops
from anatsim.io import Volume

LAYERS = 3
THUMBNAIL = 8
"""The side of a thumbnail, in cells."""

HALVING = np.array([[2, 0, 0, 0.5], [0, 2, 0, 0.5], [0, 0, 2, 0.5], [0, 0, 0, 1]])
"""From the indices of a layer to those of the finer one before it."""

_MAX_VOXELS = 1 << 25  # of the finest layer: a larger scan than 500 x 500 x 1,070 mm is sketched at 4 mm
_SMALL_GRID = 130**3
_AIR_LEVEL = 0.12  # of the way from the darkest places to the mean of the bright ones
_SKIN_BLUR, _SKIN_LEVEL = 1.5, 0.06  # blurred air falls to this level a good two voxels of the middle layer inwards
_SKIN_REACH = 4  # of that blur, in voxels

_HEADER = np.dtype(
    [
        ("shapes", "<i4", (LAYERS, 3)),
        ("lengths", "<i4", LAYERS),
        ("affine", "<f8", (4, 4)),
        ("voxel_axes", "<f8", (3, 3)),
        ("boxes", "<f8", (2, 4, 4)),
        ("blur", "<f8"),
        ("cut", "<f8"),
        ("volume", "<f8"),
        ("thumbnails", "u1", (2, THUMBNAIL, THUMBNAIL, THUMBNAIL)),
    ]
)
"""Of a stored sketch. Libraries hold it, so it may not change."""


@dataclass(frozen=True)
class Sketch:
    """What the library keeps of a scan's voxels.

    Attributes
    ----------
    layers : (k, j, i) int8 arrays, each with voxels twice as large as the last: 2, 4 and 8 mm for a head. A voxel is 1
        where the scan is brighter than its surroundings, -1 where it is darker, and 0 where it is left out.
    affine : (4, 4), from the finest layer's (i, j, k) to LPS millimetres.
    voxel_axes : (3, 3), the steps from one of the scan's own voxels to the next, as columns.
    boxes : (2, 4, 4), from the cube [-1, 1] to the field of view, and to the box around the body.
    thumbnails : (2, 8, 8, 8) uint8, the mean brightness in those boxes. Resizing a scan does not change them.
    blur : the correlation of the finest layer with itself, two voxels along its blurriest axis.
    cut : the share of the body's outline that is the edge of the scan, and not skin or a mask.
    volume : of what the finest layer shows, in cubic millimetres.
    """

    layers: Sequence[np.ndarray]
    affine: np.ndarray
    voxel_axes: np.ndarray
    boxes: np.ndarray
    thumbnails: np.ndarray
    blur: float
    cut: float
    volume: float

    def affine_of(self, layer: int) -> np.ndarray:
        return self.affine @ np.linalg.matrix_power(HALVING, layer)

    def to_bytes(self) -> bytes:
        """The `_HEADER`, and then each layer by itself, as most uses need only the coarse ones."""
        packed = [isal_zlib.compress(np.packbits([layer != 0, layer > 0]).data, 1) for layer in self.layers]
        fields = {"shapes": [layer.shape for layer in self.layers], "lengths": list(map(len, packed))} | vars(self)
        return np.array(tuple(fields[name] for name in _HEADER.names or ()), _HEADER).tobytes() + b"".join(packed)

    @classmethod
    def from_bytes(cls, content: bytes) -> "Sketch":
        (header,) = np.frombuffer(content, _HEADER, 1).copy()
        ends = np.cumsum([_HEADER.itemsize, *header["lengths"]])
        layers = _PackedLayers([content[start:stop] for start, stop in pairwise(ends)], header["shapes"])
        arrays = [header[name] for name in ("affine", "voxel_axes", "boxes", "thumbnails")]
        numbers = [float(header[name]) for name in ("blur", "cut", "volume")]
        return cls(layers, *arrays, *numbers)


class _PackedLayers(Sequence[np.ndarray]):
    """Unpacks a layer when it is asked for."""

    def __init__(self, contents: list[bytes], shapes: np.ndarray) -> None:
        self._contents, self._shapes = contents, shapes

    def __len__(self) -> int:
        return len(self._contents)

    def __getitem__(self, layer: Any) -> Any:
        bits, shape = np.frombuffer(isal_zlib.decompress(self._contents[layer]), np.uint8), self._shapes[layer]
        known, signs = np.unpackbits(bits, count=2 * shape.prod()).view(np.int8).reshape(2, *shape)
        signs += signs
        return signs - known


def sketch_of(standard: Volume, voxel_axes: np.ndarray) -> Sketch:
    """Sketch a scan that `sift.standardise` has brought to cubic voxels and a background of zero."""
    values, unmasked, affine = _finest(standard, _halvings(standard, voxel_axes))
    middle = _halved(values)
    air_level = _air_level(middle)
    size = np.array(standard.array.shape[::-1])
    boxes = np.array([_box(standard.affine, np.zeros(3), size), _box(affine, *_extent(values > air_level))])
    thumbnails = np.array([_thumbnail(middle, np.linalg.solve(affine @ HALVING, box)) for box in boxes])
    body, inner = _body((middle < air_level) | (middle == 0))

    # Only the box around the body is kept, in whole voxels of the coarsest layer.
    first, last = _extent(inner)
    first, last = np.maximum(first // 2 - 1, 0), last // 2 + 2
    fine, half = (tuple(slice(n * a, n * b) for a, b in zip(first[::-1], last[::-1], strict=True)) for n in (4, 2))
    values, unmasked, within = values[fine], unmasked[fine], (middle * body)[half]
    # A mask is no anatomy, and strangers can share it. So each layer is blind to what was masked out.
    layers = (
        _signs(values, unmasked, _doubled(inner[half], values.shape) & (unmasked > 0.5)),
        _signs(within, body[half].astype(np.float32), inner[half]),
        _signs(_halved(within), _halved(body[half]), _halved(inner[half]) > 0.4),
    )
    affine = affine @ geometry.transform_of(np.eye(3), np.zeros(3), 4 * first)
    volume = np.count_nonzero(layers[0]) * float(np.linalg.norm(affine[:3, 0])) ** 3
    return Sketch(layers, affine, voxel_axes, boxes, thumbnails, _blur_of(layers[0]), _cut_of(inner), volume)


def has_unit_voxels(voxel_axes: np.ndarray) -> bool:
    """Voxels of 1 mm are what a lost header leaves, so their true size is in doubt."""
    return bool(np.allclose(np.linalg.norm(voxel_axes, axis=0), 1))


def _halvings(standard: Volume, voxel_axes: np.ndarray) -> int:
    """Mostly one. None for a small grid whose voxels are coarse, or may be; and more for a very large one."""
    spacing = standard.spacing[0]
    may_be_coarse = spacing > 1.4 or (spacing > 0.9 and has_unit_voxels(voxel_axes))
    if may_be_coarse and standard.array.size <= _SMALL_GRID:
        return 0
    return max(1, math.ceil(math.log(standard.array.size / _MAX_VOXELS, 8)))


def _finest(standard: Volume, halvings: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The finest layer's means, the share of each voxel that is not masked out, and its affine."""
    if not halvings:
        return standard.array, (standard.array != 0).astype(np.float32), standard.affine
    (values, unmasked), affine = loops.halved(standard.array), standard.affine @ HALVING
    for _ in range(1, halvings):
        values, unmasked, affine = _halved(values), _halved(unmasked), affine @ HALVING
    return values, unmasked, affine


def _air_level(values: np.ndarray) -> float:
    darkest = float(np.percentile(values[::2, ::2, ::2], 1))
    return darkest + _AIR_LEVEL * (float(values[values >= values.mean()].mean()) - darkest)


def _body(is_dark: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All but the air around the body; and that without its outer part. Lungs, sinuses and dark bone are in both."""
    outside = _grown(loops.flooded(~_grown(~is_dark)))
    # The air reaches further, into the folds of a face and between it and the edge of the scan.
    near_air = _grown(_grown(outside)) & is_dark
    return ~outside, (_spread(near_air) < _SKIN_LEVEL) & ~_grown(outside)


def _signs(sums: np.ndarray, weights: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Whether each voxel's mean, `sums` over `weights`, lies above or below that of its surroundings."""
    own = sums * loops.blurred(weights)
    difference = own - weights * loops.blurred(sums)
    margin = np.abs(own) * np.float32(1e-5)  # where all is flat, the sign would be that of a rounding error
    return ((difference > margin).view(np.int8) - (difference < -margin).view(np.int8)) * known


def _spread(mask: np.ndarray) -> np.ndarray:
    """By a Gaussian of `_SKIN_BLUR` voxels. Beyond the edges, the outer voxels repeat."""
    offsets = np.arange(-_SKIN_REACH, _SKIN_REACH + 1)
    taps = np.exp(-0.5 * (offsets / _SKIN_BLUR) ** 2)
    values = mask.astype(np.float32)
    for side in mask.shape:  # each product also moves its axis to the end
        weights, places = np.zeros((side, side), np.float32), np.arange(side)[:, None]
        np.add.at(weights, ((places + offsets).clip(0, side - 1), places), taps / taps.sum())
        values = np.tensordot(values, weights, (0, 0))
    return values


def _neighbours(values: np.ndarray, axis: int, part: slice) -> np.ndarray:
    return values[(slice(None),) * axis + (part,)]


def _halved(values: np.ndarray) -> np.ndarray:
    return loops.halved(values)[0]


def _doubled(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    for axis in (2, 1, 0):
        mask = mask.take(np.arange(shape[axis]) // 2, axis, mode="clip")
    return mask


def _grown(mask: np.ndarray) -> np.ndarray:
    """By one voxel, diagonals included."""
    mask = np.pad(mask, 1)
    for axis in (0, 0, 1, 1, 2, 2):
        mask = _neighbours(mask, axis, slice(1, None)) | _neighbours(mask, axis, slice(None, -1))
    return mask


def _extent(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first (i, j, k) of the box around a mask, and the first beyond it."""
    used = [np.asarray(mask.any(axis=others)) for others in ((0, 1), (0, 2), (1, 2))]
    return np.array([row.argmax() for row in used]), np.array([len(row) - row[::-1].argmax() for row in used])


def _box(affine: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    return affine @ geometry.transform_of(np.diag((stop - start) / 2), np.zeros(3), (start + stop - 1) / 2)


def _thumbnail(values: np.ndarray, box: np.ndarray) -> np.ndarray:
    """`box` leads to the indices of `values`. Each cell is the mean of 4 x 4 x 4 samples."""
    steps = (np.arange(4 * THUMBNAIL) + 0.5) / (2 * THUMBNAIL) - 1
    for axis in range(3):
        places = box[2 - axis, 3] + box[2 - axis, 2 - axis] * steps
        places = places.clip(0, values.shape[axis] - 1)
        weights = np.maximum(1 - np.abs(places[:, None] - np.arange(values.shape[axis])), 0)
        values = np.moveaxis(np.tensordot(weights.reshape(THUMBNAIL, 4, -1).mean(axis=1), values, (1, axis)), 0, axis)
    return np.rint(255 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.uint8)


def _cut_of(region: np.ndarray) -> float:
    at_edges = sum(np.count_nonzero(region.take([0, -1], axis)) for axis in range(3))
    within = sum(np.count_nonzero(np.diff(region, axis=axis)) for axis in range(3))
    return at_edges / max(1, at_edges + within)


def _blur_of(signs: np.ndarray) -> float:
    products = (_neighbours(signs, n, slice(2, None)) * _neighbours(signs, n, slice(None, -2)) for n in range(3))
    return max(2 * int(np.count_nonzero(p > 0)) / max(1, int(np.count_nonzero(p))) - 1 for p in products)
