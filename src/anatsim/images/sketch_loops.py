"""The compiled loops that make a sketch."""

import math

import numpy as np
from numba import uintp

from anatsim.images.kernel import kernel
from anatsim.images.lanes import LANES, load, repeat, store


def halved(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The float32 means of 2 x 2 x 2 blocks, and the share of each that is not zero. An odd last plane is left out."""
    means, shares = (np.empty([side // 2 for side in values.shape], np.float32) for _ in range(2))
    _halve(np.ascontiguousarray(values, np.float32), means, shares)
    return means, shares


def blurred(values: np.ndarray) -> np.ndarray:
    """By the taps 1 4 6 4 1, a Gaussian of one voxel. Beyond the edges, the outer voxels repeat."""
    depth, height, width = values.shape
    shape = depth + 4, height + 4, width + 4
    flat = np.zeros(math.prod(shape) + 2 * LANES, np.float32)
    padded = flat[: math.prod(shape)].reshape(shape)
    padded[2:-2, 2:-2, 2:-2] = values
    for planes in (padded, padded.swapaxes(0, 1), padded.swapaxes(0, 2)):
        planes[:2], planes[-2:] = planes[2], planes[-3]
    for stride in (shape[1] * shape[2], shape[2], 1):
        _blur_onwards(flat, stride, padded.size - 4 * stride)
    return padded[:depth, :height, :width]


def flooded(mask: np.ndarray) -> np.ndarray:
    """The part of a mask that can be reached from outside the array, from face to face."""
    # The flood starts in a shell of the mask, and a second shell keeps it within the array.
    before = np.pad(np.pad(mask, 1, constant_values=True), 1)
    left, steps = before.copy(), np.array(before.strides)
    _flood(left.ravel(), steps.sum(), np.concatenate([steps, -steps]), np.empty(left.size, np.intp))
    return (before & ~left)[2:-2, 2:-2, 2:-2]


@kernel
def _halve(values: np.ndarray, means: np.ndarray, shares: np.ndarray) -> None:
    for k in range(means.shape[0]):
        for j in range(means.shape[1]):
            for i in range(means.shape[2]):
                total, count = np.float32(0), np.float32(0)
                for side in range(2):
                    column = uintp(2 * i + side)
                    a, b = values[2 * k, 2 * j, column], values[2 * k + 1, 2 * j, column]
                    c, d = values[2 * k, 2 * j + 1, column], values[2 * k + 1, 2 * j + 1, column]
                    total += (a + b) + (c + d)
                    count += np.float32(a != 0) + np.float32(b != 0) + np.float32(c != 0) + np.float32(d != 0)
                means[k, j, i], shares[k, j, i] = total * np.float32(1 / 8), count * np.float32(1 / 8)


@kernel
def _blur_onwards(flat: np.ndarray, stride: int, count: int) -> None:
    """Replace each value by the blur of itself and the next four. The taps come from adding neighbours four times."""
    for n in range(0, count, LANES):
        a, b, c = load(flat, n), load(flat, n + stride), load(flat, n + 2 * stride)
        d, e = load(flat, n + 3 * stride), load(flat, n + 4 * stride)
        a, b, c, d = a + b, b + c, c + d, d + e
        a, b, c = a + b, b + c, c + d
        store(flat, n, ((a + b) + (b + c)) * repeat(1 / 16))


@kernel
def _flood(mask: np.ndarray, start: int, steps: np.ndarray, stack: np.ndarray) -> None:
    """Clear all of the mask that `steps` lead to. SciPy could, but takes as long to import as a head to extract."""
    mask[start], stack[0], count = False, start, 1
    while count:
        count -= 1
        at = stack[count]
        for step in steps:
            if mask[at + step]:
                mask[at + step], stack[count] = False, at + step
                count += 1
