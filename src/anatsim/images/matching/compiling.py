"""Compiling this package's kernels ahead of their first use."""

import numpy as np

from anatsim.images.features import DESCRIPTOR_LENGTH, Features
from anatsim.images.matching import align
from anatsim.images.matching.blocks import Search
from anatsim.images.matching.edges import EdgeTemplate
from anatsim.images.matching.scan import Scan
from anatsim.images.sketch import LAYERS, Sketch


def warm_up() -> None:
    """Call each kernel once, on a tiny scan whose arrays have the types of a real one's."""
    ones = np.ones((1, 3), np.float32)
    flags, descriptors = np.zeros(1, np.uint8), np.zeros((1, DESCRIPTOR_LENGTH), np.uint8)
    rows = Features(ones, ones[:, 0], np.eye(3, dtype=np.float32)[None], ones, flags, descriptors)
    align.consensus(align.Matches(rows, rows, np.zeros(1))[np.array([0])], 1.0)
    layers = (np.ones((32, 32, 32), np.int8),) * LAYERS  # a smaller one has too few places to choose corners from
    sketch = Sketch(layers, np.eye(4), np.eye(3), np.zeros(0), np.zeros(0), 0, 0, 0)
    scan = Scan(rows, sketch, 1.0)
    layer = scan.layers[0]
    corners = layer.corners(len(layer.places))
    Search(layer, layer, corners, np.eye(4)[None], reach=1).best(corners[None], pull=0)
    EdgeTemplate.of(scan)
