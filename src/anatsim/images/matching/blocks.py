"""Finding where blocks of 8 x 8 x 8 signs of one sketch lie in another, by counting equal bits.

The correlation's sign is dropped, so tissue that is bright in one contrast and dark in the other still matches.
"""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numba
import numpy as np
from numba import uintp
from numba.extending import intrinsic

from anatsim import geometry
from anatsim.images.kernel import inlined_helper, kernel

SIDE, STEP = 8, 6
FLAT_SHARE = 0.25
"""Of a layer's places, which are no corners."""

_MIDDLE = (SIDE - 1) / 2
_BITS = np.indices((SIDE,) * 3).reshape(3, -1)[[1, 0, 2]] - _MIDDLE  # the i, j and k of each bit of a block
_PAD = 12  # room for a search around any block whose centre lies in the layer
_FULL = 0.7  # the share of a block that must be known for it to be looked for; of the fullest, in a thin scan
_FEW_PLACES = 100
_OVERLAPPING = 0.5  # the same, at the place where it is looked for


class Layer:
    """One layer of a sketch, ready to give blocks and to be searched. Places are (..., 3) LPS millimetres."""

    def __init__(self, read_signs: Callable[[], np.ndarray], affine: np.ndarray) -> None:
        self._read_signs, self.affine, self.inverse = read_signs, affine, np.linalg.inv(affine)
        self.pitch = float(np.linalg.norm(affine[:3, 0]))
        self._evenness = np.zeros(0)

    @cached_property
    def signs(self) -> np.ndarray:
        return np.ascontiguousarray(self._read_signs())

    @cached_property
    def step(self) -> int:
        """Voxels from one block to the next. Blocks overlap by a quarter, or by half where a scan has few."""
        return STEP if np.count_nonzero(self._full) > 2000 else SIDE // 2

    @cached_property
    def places(self) -> np.ndarray:
        """The centres of blocks that are mostly known, shuffled, so that the first n cover the scan evenly."""
        random, cells = np.random.default_rng(0), self.step // 2
        voxels = self.step * random.permutation(np.argwhere(self._full[::cells, ::cells, ::cells])[:, ::-1])
        # Off the grid, or two scans that share a grid would agree better than two that do not.
        return geometry.apply(self.affine, voxels + random.random(voxels.shape))

    def corners(self, count: int) -> np.ndarray:
        """About `count` of the `places`, without those that vary least evenly: a block on a flat edge can slide."""
        places = self.places[: round(count / (1 - FLAT_SHARE))]
        if len(places) <= _FEW_PLACES:
            return places
        if len(evenness := self._evenness) < len(places):
            moments = np.zeros((len(places), 3, 3), np.float32)
            _gradient_moments(self.signs, geometry.apply(self.inverse, places).astype(np.int64), moments)
            least, _, most = np.linalg.eigvalsh(moments).T
            evenness = self._evenness = least / (most + 1)
        evenness = evenness[: len(places)]
        return places[evenness >= np.quantile(evenness, FLAT_SHARE)]

    @cached_property
    def middle(self) -> np.ndarray:
        """Of what is known."""
        counts = [np.count_nonzero(self.signs, axis=others) + 1e-9 for others in ((0, 1), (0, 2), (1, 2))]
        return geometry.apply(self.affine, np.array([np.arange(len(along)) @ along / along.sum() for along in counts]))

    def blocks(self, places: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """(m * n, 2, 8) words: the signs, and which are known, around n places on each of m grids with these `axes`."""
        blocks = np.empty((len(axes) * len(places), 2, SIDE), np.uint64)
        centres = geometry.apply(self.inverse, places).astype(np.float32)
        offsets = (self.inverse[:3, :3] @ axes @ _BITS).astype(np.float32)
        room = np.empty((3, SIDE**3), np.float32), np.empty(SIDE**3, np.uint32)
        _sample(self._cubes, self.signs.shape, centres, offsets, *room, blocks.view(np.uint32))
        return blocks

    def covers(self, places: np.ndarray) -> np.ndarray:
        """Whether enough is known around each place to find a block there."""
        cells = np.rint((geometry.apply(self.inverse, places) - 0.5) / 2).astype(np.intp)
        inside = cells.clip(0, np.array(self._fill.shape[::-1]) - 1)
        return self._overlapping[inside[..., 2], inside[..., 1], inside[..., 0]] & (cells == inside).all(axis=-1)

    @cached_property
    def _cubes(self) -> np.ndarray:
        """For each voxel, the eight signs that interpolation needs, plus one, in two bits each. The last is unknown."""
        _, height, width = self.signs.shape
        cubes = (self.signs.ravel() + 1).astype(np.uint16)
        for step, bits in ((1, 2), (width, 4), (width * height, 8)):
            cubes[:-step] |= cubes[step:] << bits
        cubes[-1] = 0x5555
        return cubes

    @cached_property
    def strips(self) -> np.ndarray:
        """(k, j, i) bytes, each with the signs of 8 voxels along k. Eight bytes in a row are one slice of a block.

        What is unknown is filled with noise, which matches nothing.
        """
        padded = np.pad(self.signs, _PAD)
        noise = np.resize(_noise(), padded.shape)
        strips = ((padded + noise) > 0).view(np.uint8)
        for planes in (1, 2, 4):
            strips[:-planes] |= strips[planes:] * np.uint8(1 << planes)
        return strips

    @cached_property
    def _overlapping(self) -> np.ndarray:
        return self._fill > _OVERLAPPING * self._fill.max()

    @cached_property
    def _full(self) -> np.ndarray:
        return self._fill > _FULL * self._fill.max()

    @cached_property
    def _fill(self) -> np.ndarray:
        """For every second voxel along each axis, how many of those in the block around it are known."""
        counts = np.pad((self.signs[::2, ::2, ::2] != 0).view(np.uint8), (1, 2))
        for _ in range(3):
            counts = np.moveaxis(counts[:-3] + counts[1:-2] + counts[2:-1] + counts[3:], 0, 2)
        return counts


class Search:
    """The correlations of some blocks of `source` with `target`, around where each of some poses puts them.

    Parameters
    ----------
    places : (n, 3), the blocks' centres in the source.
    poses : (m, 4, 4), from the source to the target. They also turn and stretch the blocks.
    reach : how far to look along each axis, in the target's voxels.
    expected : (m, n, 3), where to look, if not where the poses say.

    Attributes
    ----------
    chance : (m, n), each block's mean correlation over its search.
    covered : (m, n), whether the target shows that place at all.
    """

    def __init__(
        self,
        source: Layer,
        target: Layer,
        places: np.ndarray,
        poses: np.ndarray,
        reach: int,
        expected: np.ndarray | None = None,
    ) -> None:
        expected = geometry.apply(poses, places) if expected is None else expected
        blocks = source.blocks(places, np.linalg.inv(poses[:, :3, :3]) @ target.affine[:3, :3])
        corners = np.rint(geometry.apply(target.inverse, expected) - _MIDDLE).astype(np.int64)
        strips = target.strips
        words = np.ndarray(strips.size - SIDE + 1, np.uint64, strips, strides=(1,))
        self._correlations = np.zeros((len(blocks), (2 * reach + 1) ** 3), np.float32)
        plane = np.empty((2 * reach + SIDE) ** 2, np.uint64)
        _correlate(words, strips.shape, blocks, corners.reshape(-1, 3) + _PAD, reach, plane, self._correlations)
        self._target, self._reach, self._middles = target, reach, corners + _MIDDLE
        self.places, self.pitch = places, target.pitch
        self.chance = self._correlations.mean(axis=1).reshape(expected.shape[:2])
        self.covered = target.covers(expected)

    def best(self, expected: np.ndarray, pull: float) -> tuple[np.ndarray, np.ndarray]:
        """Each block's best (m, n, 3) place in the target, and its (m, n) correlation there.

        A correlation d voxels from the `expected` place is divided by 1 + pull * d², so with no pull all count alike.
        """
        wanted = (geometry.apply(self._target.inverse, expected) - self._middles).reshape(-1, 3).astype(np.float32)
        shifts, peaks = np.empty_like(wanted), np.empty(len(wanted), np.float32)
        _peaks(self._correlations, _shifts(self._reach), self._reach, wanted, np.float32(pull), shifts, peaks)
        found = geometry.apply(self._target.affine, self._middles + shifts.reshape(expected.shape))
        return found, peaks.reshape(expected.shape[:2])

    def trusted(self, expected: np.ndarray, pull: float) -> tuple[np.ndarray, np.ndarray]:
        """The places of `best`, and their weights in a fit: high for a clear peak near the expected place."""
        found, peaks = self.best(expected, pull)
        misses = ((found - expected) ** 2).sum(axis=-1) / self.pitch**2
        return found, (np.maximum(peaks - self.chance, 0) / (1 + 3 * pull * misses)) ** 2 * self.covered + 1e-9


@cache
def _noise() -> np.ndarray:
    return np.random.default_rng(0).integers(0, 2, 100_003, np.int8)


@cache
def _shifts(reach: int) -> np.ndarray:
    """(3, count): the i, j and k of a search's correlations, in the order in which `_correlate` stores them."""
    return np.ascontiguousarray(np.indices([2 * reach + 1] * 3).reshape(3, -1)[::-1] - reach, np.float32)


def _population_count(context: Any, word: Any) -> Any:
    return numba.int64(numba.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


_count_bits: Any = intrinsic(_population_count)


@kernel
def _gradient_moments(signs: np.ndarray, centres: np.ndarray, moments: np.ndarray) -> None:
    depth, height, width = signs.shape
    for n in range(len(centres)):
        xx = xy = xz = yy = yz = zz = 0
        for k in range(max(1, centres[n, 2] - 3), min(depth - 1, centres[n, 2] + 5)):
            for j in range(max(1, centres[n, 1] - 3), min(height - 1, centres[n, 1] + 5)):
                for i in range(max(1, centres[n, 0] - 3), min(width - 1, centres[n, 0] + 5)):
                    x = signs[k, j, i + 1] - signs[k, j, i - 1]
                    y = signs[k, j + 1, i] - signs[k, j - 1, i]
                    z = signs[k + 1, j, i] - signs[k - 1, j, i]
                    xx, xy, xz, yy, yz, zz = xx + x * x, xy + x * y, xz + x * z, yy + y * y, yz + y * z, zz + z * z
        # Only the lower triangle is read.
        moments[n, 0, 0], moments[n, 1, 0], moments[n, 1, 1] = xx, xy, yy
        moments[n, 2, 0], moments[n, 2, 1], moments[n, 2, 2] = xz, yz, zz


@kernel
def _sample(
    cubes: np.ndarray,
    shape: tuple,
    centres: np.ndarray,
    offsets: np.ndarray,
    fractions: np.ndarray,
    found: np.ndarray,
    blocks: np.ndarray,
) -> None:
    """Fill ``blocks[:, 0]`` with the interpolated signs as bits, and ``blocks[:, 1]`` with which of them are known.

    `fractions` and `found` are room to work in. With the look-ups in a loop of their own, the others are vectorised.
    """
    depth, height, width = shape
    for n in range(len(blocks)):
        pose, place = n // len(centres), n % len(centres)
        i, j, k = centres[place, 0], centres[place, 1], centres[place, 2]
        for at in range(SIDE**3):
            x, y, z = i + offsets[pose, 0, at], j + offsets[pose, 1, at], k + offsets[pose, 2, at]
            u, v, w = np.int32(x), np.int32(y), np.int32(z)
            fractions[0, at], fractions[1, at] = x - np.float32(u), y - np.float32(v)
            fractions[2, at] = z - np.float32(w)
            inside = (min(x, y, z) >= 0) & (u < width - 1) & (v < height - 1) & (w < depth - 1)
            found[at] = (w * height + v) * width + u if inside else len(cubes) - 1
        for at in range(SIDE**3):
            found[at] = cubes[found[at]]
        for word in range(blocks.shape[2]):
            bright = known = np.uint32(0)
            for bit in range(32):
                value = _interpolated(found, fractions, uintp(32 * word + bit))
                bright = np.uint32(bright | np.uint32(np.uint32(value > 0) << np.uint32(bit)))
                known = np.uint32(known | np.uint32(np.uint32(value != 0) << np.uint32(bit)))
            blocks[n, 0, word], blocks[n, 1, word] = bright, known


@inlined_helper
def _interpolated(cubes: np.ndarray, fractions: np.ndarray, at: int) -> np.float32:
    x, y, z = fractions[0, at], fractions[1, at], fractions[2, at]
    value, one = np.float32(0), np.float32(1)
    for corner in range(8):
        weight = (z if corner & 4 else one - z) * (y if corner & 2 else one - y) * (x if corner & 1 else one - x)
        value += weight * (np.float32(np.int32(cubes[at] >> 2 * corner & 3)) - one)
    return value


@kernel
def _correlate(
    words: np.ndarray,
    shape: tuple,
    blocks: np.ndarray,
    corners: np.ndarray,
    reach: int,
    plane: np.ndarray,
    correlations: np.ndarray,
) -> None:
    """`plane` is room for the words of one k of a search. Side by side, they are compared in vectors."""
    depth, height, width = shape
    span = 2 * reach + 1
    for n in range(len(blocks)):
        i, j, k = corners[n, 0] - reach, corners[n, 1] - reach, corners[n, 2] - reach
        if min(i, j, k) < 0 or i + span + SIDE > width or j + span + SIDE > height or k + span > depth:
            continue
        known = 0
        for row in range(SIDE):
            known += _count_bits(blocks[n, 1, row])
        share = np.float32(1 / max(known, SIDE**3 // 4))
        for level in range(span):
            for line in range(span + SIDE - 1):
                start = ((k + level) * height + j + line) * width + i
                for shift in range(span):
                    plane[uintp(line * span + shift)] = words[uintp(start + shift)]
            for at in range(span * span):
                unequal = 0
                for row in range(SIDE):
                    unequal += _count_bits((plane[uintp(at + row * span)] ^ blocks[n, 0, row]) & blocks[n, 1, row])
                correlations[n, uintp(level * span * span + at)] = np.float32(abs(known - 2 * unequal)) * share


@kernel
def _peaks(
    correlations: np.ndarray,
    shifts: np.ndarray,
    reach: int,
    wanted: np.ndarray,
    pull: np.float32,
    found: np.ndarray,
    peaks: np.ndarray,
) -> None:
    for n in range(len(correlations)):
        # The place is kept in the low bits of the value, so that one maximum finds both.
        best, i, j, k = np.int32(0), wanted[n, 0], wanted[n, 1], wanted[n, 2]
        for at in range(correlations.shape[1]):
            miss = (shifts[0, at] - i) ** 2 + (shifts[1, at] - j) ** 2 + (shifts[2, at] - k) ** 2
            value = np.int32(np.float32(1 << 16) * correlations[n, at] / (np.float32(1) + pull * miss))
            best = max(best, np.int32(value << 12 | at))
        at, stride = int(best & 4095), 1
        peaks[n] = peak = correlations[n, at]
        for axis in range(3):
            found[n, axis] = shifts[axis, at]
            if abs(shifts[axis, at]) < reach:
                before, after = correlations[n, at - stride], correlations[n, at + stride]
                if peak >= max(before, after) and 2 * peak > before + after:
                    found[n, axis] += (after - before) / (2 * (2 * peak - before - after))
            stride *= 2 * reach + 1
