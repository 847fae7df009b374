"""The Gaussian scale space: separable blurs with zero padding, and halving from one octave to the next."""

import numpy as np
from numba import uintp

from anatsim.images.kernel import inlined_helper, kernel
from anatsim.images.lanes import LANES, Lanes, add_product, load, prefetch, repeat, store
from anatsim.images.sift.layout import MARGIN, Level, aligned_zeros

SIGMAS = 1.6 * 2 ** (np.arange(6) / 3)
"""The blur of an octave's six levels, in its own voxels."""

INPUT_SIGMA = 0.5
"""The blur that a scan is assumed to have already."""

_STRIP = 16  # rows that stay in the processor's nearest cache from one pass to the next
_STACK = 4  # planes that are blurred together, because they read mostly the same planes


def gaussian_taps(sigma: float) -> np.ndarray:
    """Weights at offsets 0, 1, ... of a Gaussian, cut where it holds 99 % of its sum and then scaled to sum to 1."""
    taps = np.exp(-0.5 * (np.arange(4 * MARGIN) / sigma) ** 2)
    sums = 2 * np.cumsum(taps) - taps[0]
    radius = np.argmax(sums > 0.99 * sums[-1])
    return (taps[: radius + 1] / sums[radius]).astype(np.float32)


TAPS = [gaussian_taps(sigma) for sigma in np.sqrt(np.diff(SIGMAS**2, prepend=INPUT_SIGMA**2))]
"""``TAPS[n]`` makes level n from the one before it; ``TAPS[0]`` from the scan."""


def blur(source: Level, target: Level, taps: np.ndarray, spans: np.ndarray, planes: range) -> None:
    """Blur some planes of one level into another. Outside the result's `spans`, that must hold zeros already.

    A span that is not empty must have at least four rows, as any that was widened has.
    """
    _, height, width = source.stored.shape
    along_k, along_j = aligned_zeros((_STACK, height + 2 * MARGIN, width)), aligned_zeros((_STRIP + 2, width))
    spans = spans[planes.start : planes.stop].clip(0, height)
    _blur(source.stored, target.stored, source.columns, taps, spans, planes.start + MARGIN, along_k, along_j)


@inlined_helper
def _weighted(source: np.ndarray, at: int, stride: int, taps: np.ndarray) -> Lanes:
    total = repeat(taps[1]) * (load(source, at - stride) + load(source, at + stride))
    total = add_product(total, repeat(taps[0]), load(source, at))
    for t in range(2, len(taps)):
        total = add_product(total, repeat(taps[t]), load(source, at - t * stride) + load(source, at + t * stride))
    return total


@kernel
def _blur(
    source: np.ndarray,
    target: np.ndarray,
    columns: int,
    taps: np.ndarray,
    spans: np.ndarray,
    first_plane: int,
    along_k: np.ndarray,
    along_j: np.ndarray,
) -> None:
    """`along_k` takes a stack of planes after the first pass, and `along_j` a strip after the second, amid zeros.

    A last strip or last lanes that would stick out overlap the ones before.
    """
    _, height, width = source.shape
    size, margin = height * width, MARGIN * width
    ahead = (_STACK + len(taps) - 1) * size  # to what the next stack reads, and this one does not
    for first in range(0, len(spans), _STACK):
        stack, top, bottom = min(_STACK, len(spans) - first), height, 0
        for plane in range(first, first + stack):
            top, bottom = min(top, spans[plane, 0]), max(bottom, spans[plane, 1])
        start, count = (first_plane + first) * size + top * width, (bottom - top) * width
        for n in range(0, count, LANES):  # along k
            n = min(n, count - LANES)
            for plane in range(stack):
                to = plane * (size + 2 * margin) + margin
                store(along_k, to + n, _weighted(source, start + plane * size + n, size, taps))
        for plane in range(stack if count > 0 else 0):
            at, to, strip = plane * (size + 2 * margin) + margin, start + plane * size, min(_STRIP * width, count)
            for n in range(0, margin, LANES):
                store(along_k, at + count + n, repeat(0))
            for done in range(0, count, strip):
                done = min(done, count - strip)
                for n in range(0, strip, LANES):  # along j, which leaves time to fetch what comes next
                    n = min(n, strip - LANES)
                    prefetch(source, to + done + n + ahead)
                    prefetch(target, to + done + n)
                    store(along_j, width + n, _weighted(along_k, at + done + n, width, taps))
                for n in range(0, strip, LANES):  # along i, which spills into the margins
                    n = min(n, strip - LANES)
                    store(target, to + done + n, _weighted(along_j, width + n, np.intp(1), taps))
                for j in range(top + done // width, top + (done + strip) // width):
                    for i in range(columns, width):
                        target[uintp(first_plane + first + plane), uintp(j), uintp(i)] = 0


@kernel
def halve(level: np.ndarray, start: int, halved: np.ndarray) -> None:
    """Fill `halved` with the means of 2 x 2 x 2 blocks of a stored level, from its plane `start` on."""
    for k in range(halved.shape[0]):
        for j in range(halved.shape[1]):
            for i in range(halved.shape[2]):
                total = np.float32(0)
                for n in range(8):
                    total += level[
                        uintp(MARGIN + start + 2 * k + n // 4), uintp(2 * j + n // 2 % 2), uintp(2 * i + n % 2)
                    ]
                halved[k, j, i] = total * np.float32(0.125)
