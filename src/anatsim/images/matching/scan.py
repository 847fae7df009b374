"""A scan as it is compared."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np

from anatsim.images.features import Features
from anatsim.images.matching import align
from anatsim.images.matching.blocks import Layer
from anatsim.images.sketch import LAYERS, Sketch

_LARGEST_ROWS = 1500


class Scan:
    """A scan's rotated rows, and its sketch if it has one.

    Attributes
    ----------
    layers : the sketch's, finest first; none without a sketch.
    volume : what the sketch shows, in cubic millimetres.
    spacing : the voxel size at which the rows were extracted, in millimetres. Tolerances are multiples of it.
    """

    def __init__(self, rows: Features, sketch: Sketch | None, spacing: float) -> None:
        self.rows, self.sketch = rows, sketch
        self.layers = [_layer(sketch, n) for n in range(LAYERS)] if sketch else []
        self.volume = sketch.volume if sketch else 0.0
        self.spacing = min(spacing, self.layers[0].pitch / 2) if sketch else spacing
        self._views: dict[tuple[bool, bool], Features] = {(False, False): rows}

    def view(self, mirrored: bool, negated: bool) -> Features:
        """The rows with left and right exchanged, or bright and dark, or both. Only the largest are negated."""
        if (mirrored, negated) not in self._views:
            found = align.mirror_image(self.view(False, negated)) if mirrored else align.negative(self.largest)
            self._views[mirrored, negated] = found
        return self._views[mirrored, negated]

    @cached_property
    def largest(self) -> Features:
        """The rows that outlast a change of contrast."""
        return align.largest(self.rows, _LARGEST_ROWS)


@dataclass(frozen=True)
class Packed:
    """A scan as a library keeps it, small enough to send to another process."""

    digest: str
    sketch: bytes | None
    spacing: float
    rows: Features = field(compare=False)


@lru_cache(8)  # pairs come sorted, so the next one mostly has a scan of the last
def unpacked(packed: Packed) -> Scan:
    return Scan(packed.rows, None if packed.sketch is None else Sketch.from_bytes(packed.sketch), packed.spacing)


def _layer(sketch: Sketch, number: int) -> Layer:
    return Layer(lambda: sketch.layers[number], sketch.affine_of(number))


def layer_shift(a: Scan, b: Scan, pose: np.ndarray) -> int:
    """By how many layers a's sketch is finer than b's, once `pose` has carried it there."""
    scale = np.cbrt(abs(np.linalg.det(pose[:3, :3])))
    return round(float(np.log2(b.layers[0].pitch / (scale * a.layers[0].pitch))))


def paired_layers(a: Scan, b: Scan, shift: int) -> list[tuple[Layer, Layer]]:
    """The fine, middle and coarse layers of equal scale. Where two sketches share fewer, the coarsest is repeated."""
    pairs = list(zip(a.layers[max(shift, 0) :], b.layers[max(-shift, 0) :], strict=False))
    return (pairs + pairs[-1:] * LAYERS)[:LAYERS]
