"""The sums from which a fingerprint is made. Libraries hold fingerprints, so the sums may not change."""

import numpy as np

from anatsim.images.kernel import kernel

_ODD = np.uint32(0x9E3779B1), np.uint32(0x85EBCA6B)
_NEGATIVE_ZERO = np.uint32(1 << 31)
_PLANES = 4  # converted at once, so that they stay in the processor's cache


def projections_of(array: np.ndarray) -> list[np.ndarray]:
    """The sums of the scrambled 32-bit floats along each axis, which keeps a length of 1."""
    depth, rows, columns = array.shape
    sums = [np.zeros(shape, np.uint32) for shape in ((rows, columns), (depth, columns), (depth, rows))]
    for start in range(0, depth, _PLANES):
        bits = np.array(array[start : start + _PLANES], np.float32, order="C").view(np.uint32)
        _project(bits, sums[0], sums[1][start:], sums[2][start:])
    return [np.expand_dims(along, axis) for axis, along in enumerate(sums)]


@kernel
def _project(bits: np.ndarray, along_k: np.ndarray, along_j: np.ndarray, along_i: np.ndarray) -> None:
    for k in range(bits.shape[0]):
        for j in range(bits.shape[1]):
            total = np.uint32(0)
            for i in range(bits.shape[2]):
                value = np.uint32(0) if bits[k, j, i] == _NEGATIVE_ZERO else bits[k, j, i]
                for factor in _ODD:
                    value = np.uint32(np.uint32(value ^ (value >> np.uint32(16))) * factor)
                along_k[j, i] += value
                along_j[k, i] += value
                total = np.uint32(total + value)
            along_i[k, j] = total
