"""The stages in order: octave by octave, slab by slab and level by level, with each step shared among threads."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from anatsim import parallel
from anatsim.images.features import BRIGHT, DESCRIPTOR_LENGTH, ROTATED, Features
from anatsim.images.sift import layout, patches, pyramid
from anatsim.images.sift.descriptor import describe
from anatsim.images.sift.extrema import Keypoints, find_keypoints, noise_floor
from anatsim.images.sift.orientation import find_frames

MIN_SIDE = 19
"""The smallest patch does not fit in a shorter octave."""

KEYPOINTS_PER_TASK = 256
FEWEST_PLANES, MOST_PLANES = 8, 64
"""In one task."""

Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]

NO_FEATURES = Features(
    np.empty((0, 3), np.float32),
    np.empty(0, np.float32),
    np.empty((0, 3, 3), np.float32),
    np.empty((0, 3), np.float32),
    np.empty(0, np.uint8),
    np.empty((0, DESCRIPTOR_LENGTH), np.uint8),
)


@dataclass(frozen=True)
class _Slab:
    """Some `planes` of an octave's `array`, the same `with_halo`, whether the array is the scan, and its noise."""

    array: np.ndarray
    planes: range
    with_halo: range
    is_scan: bool
    noise: float


def run(array: np.ndarray, threads: int) -> Features:
    """The features of a (k, j, i) array, in its voxels, ordered by octave, level, polarity and then position."""
    if min(array.shape) < MIN_SIDE:
        return NO_FEATURES
    groups = defaultdict(list)
    octave, noise = 0, noise_floor(array)
    with parallel.thread_pool(threads) as pool:
        each: Map = pool.map if threads > 1 else map  # type: ignore[assignment]
        while min(array.shape) >= MIN_SIDE:
            halved = np.empty([side // 2 for side in array.shape], np.float32)
            for planes, with_halo in layout.slabs(array.shape):
                for level, found in _search_slab(
                    _Slab(array, planes, with_halo, octave == 0, noise), halved, each, threads
                ):
                    found = replace(found, positions=found.positions * 2**octave, scales=found.scales * 2**octave)
                    for polarity in (0, BRIGHT):
                        groups[octave, level, polarity].append(found[found.flags & BRIGHT == polarity])
            array, octave = halved, octave + 1
    return _join([part for key in sorted(groups) for part in groups[key]])


def _search_slab(slab: _Slab, halved: np.ndarray, each: Map, threads: int) -> Iterator[tuple[int, Features]]:
    """Yield a slab's features with the number of their level, and fill its part of the next octave."""
    first, source = slab.with_halo.start, slab.array[slab.with_halo.start : slab.with_halo.stop]
    # The newest level is last; the oldest is overwritten by the next.
    levels = [layout.Level.zeros(source.shape) for _ in range(layout.LEVELS_HELD)]
    levels[-1].interior[:] = source
    spans = layout.spans_of(source)
    for newest in range(0 if slab.is_scan else 1, len(pyramid.SIGMAS)):
        levels.append(levels.pop(0))
        taps = pyramid.TAPS[newest]
        spans_before, spans = spans, layout.widened(spans, len(taps) - 1)
        list(each(partial(pyramid.blur, levels[-2], levels[-1], taps, spans), _split(range(len(source)), threads)))
        if newest == 3:
            own = halved[slab.planes.start // 2 : slab.planes.stop // 2]
            pyramid.halve(levels[-1].stored, slab.planes.start - first, own)
        if newest >= 3:
            find = partial(find_keypoints, levels, pyramid.SIGMAS[newest - 3 : newest], slab.noise, spans_before, first)
            keypoints = _join(list(each(find, _split(slab.planes, threads))))
            keypoints = keypoints[patches.clear_of_border(keypoints, slab.array.shape)]
            starts = range(0, len(keypoints.scales), KEYPOINTS_PER_TASK)
            batches = [keypoints[start : start + KEYPOINTS_PER_TASK] for start in starts]
            yield newest - 2, _join([NO_FEATURES, *each(partial(_describe_keypoints, levels[1], first), batches)])


def _describe_keypoints(level: layout.Level, first_plane: int, keypoints: Keypoints) -> Features:
    """For each keypoint that is a blob: its unrotated row, and then a row for each of its frames."""
    upright = patches.sample(level, first_plane, keypoints, np.eye(3))
    gradients, moments = patches.ball_gradients(upright)
    blobs = np.flatnonzero(patches.is_blob(moments))
    keypoints, upright = keypoints[blobs], upright[blobs]
    eigenvalues, eigenvectors = np.linalg.eigh(moments[blobs])
    owners, frames = find_frames(gradients[blobs])
    rotated = patches.sample(level, first_plane, keypoints[owners], frames)
    rows = np.concatenate([np.arange(len(upright)), owners])
    return Features(
        keypoints.positions[rows],
        keypoints.scales[rows],
        np.concatenate([eigenvectors[:, :, ::-1], frames], dtype=np.float32),
        eigenvalues[rows, ::-1].astype(np.float32),
        (BRIGHT * keypoints.bright[rows] + ROTATED * (np.arange(len(rows)) >= len(upright))).astype(np.uint8),
        np.concatenate([describe(upright), describe(rotated)]),
    )[np.argsort(rows, kind="stable")]


def _split(planes: range, threads: int) -> list[range]:
    """Several tasks for each thread, so that none waits long for another. A single thread gets large ones."""
    size = MOST_PLANES if threads == 1 else min(max(len(planes) // (4 * threads), FEWEST_PLANES), MOST_PLANES)
    return [planes[start : start + size] for start in range(0, len(planes), size)]


def _join(parts: list[Any]) -> Any:
    """Concatenate dataclasses of parallel arrays."""
    return type(parts[0])(
        *(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(parts[0]))
    )
