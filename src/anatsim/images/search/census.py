"""The images of an index, and the numbers of their rotated rows."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anatsim.errors import InputError
from anatsim.images.features import DESCRIPTOR_LENGTH
from anatsim.images.library import Image
from anatsim.images.search.nearest import MAX_ROWS, Rows, hashes_of
from anatsim.progress import Progress, silent, track

Reader = Callable[[Image], np.ndarray]
"""Gives an image's (n, 64) rotated descriptors."""

COUNTS = np.dtype([("rows", "<i8"), ("distinct", "<i8"), ("content", "<u8")])
"""Of an image: its rotated rows, its distinct descriptors, and a hash of all of them."""


@dataclass(frozen=True)
class Census:
    """Images, which go by their place, with their COUNTS."""

    images: list[Image]
    counts: np.ndarray
    read: Reader

    @classmethod
    def of(cls, images: list[Image], read: Reader) -> "Census":
        return cls([], np.zeros(0, COUNTS), read).with_images(images)

    def with_images(self, images: list[Image], progress: Progress = silent) -> "Census":
        counts = [_counts_of(self.read(image)) for image in track(images, "Reading features", progress)]
        grown = Census([*self.images, *images], np.concatenate([self.counts, np.array(counts, COUNTS)]), self.read)
        if grown.starts[-1] > MAX_ROWS:
            raise InputError(f"The scans have over {MAX_ROWS:,} features. Divide them between several libraries.")
        return grown

    @cached_property
    def starts(self) -> np.ndarray:
        """The rows of image i have the numbers from ``starts[i]`` to ``starts[i + 1]``."""
        return np.append(0, np.cumsum(self.counts["rows"]))

    @cached_property
    def originals(self) -> np.ndarray:
        """For each image, the place of the first that has the same descriptors: its own, unless it is a copy."""
        _, firsts, kinds = np.unique(self.counts["content"], return_index=True, return_inverse=True)
        return firsts[kinds]

    @cached_property
    def idle(self) -> np.ndarray:
        """Which images are third or later copies. They could find nothing nearer, and offer nothing new.

        So they neither search nor are found, which would compare every two copies.
        """
        idle = self.originals != np.arange(len(self.images))
        copies = np.flatnonzero(idle)
        idle[copies[np.unique(self.originals[copies], return_index=True)[1]]] = False
        return idle

    def span(self, place: int) -> slice:
        """The numbers of one image's rows."""
        return slice(*self.starts[place : place + 2])

    def numbers(self, places: np.ndarray) -> np.ndarray:
        """The numbers of some images' rows."""
        sizes = self.counts["rows"][places]
        return np.arange(sizes.sum()) + np.repeat(self.starts[places] - (np.cumsum(sizes) - sizes), sizes)

    def owners(self, numbers: np.ndarray) -> np.ndarray:
        """The places of the images that have these rows; -1 for the number -1."""
        return self.starts.searchsorted(numbers, "right") - 1

    def rows(self, places: Sequence[int] | np.ndarray) -> Rows:
        """Read the rows of some images."""
        places = np.asarray(places, np.intp)
        sizes = self.counts["rows"][places]
        descriptors = np.empty((sizes.sum(), DESCRIPTOR_LENGTH), np.uint8)
        for place, end, size in zip(places, np.cumsum(sizes), sizes, strict=True):
            descriptors[end - size : end] = self.read(self.images[place])
        return Rows.of(descriptors, np.repeat(places.astype(np.int32), sizes), self.numbers(places))

    def searching(self, first: int = 0) -> np.ndarray:
        """The places, from the `first` on, that are not idle."""
        return first + np.flatnonzero(~self.idle[first:])

    def batches(self, places: np.ndarray, rows: int) -> Iterator[np.ndarray]:
        """Some places in runs, each of which ends as soon as it has so many `rows`."""
        ends = np.append(0, np.cumsum(self.counts["rows"][places]))
        start = 0
        while start < len(places):
            stop = int(ends.searchsorted(ends[start] + rows))
            yield places[start:stop]
            start = stop


def _counts_of(descriptors: np.ndarray) -> tuple[int, int, int]:
    hashes = hashes_of(descriptors)
    content = int.from_bytes(hashlib.sha256(hashes.data).digest()[:8])
    return len(hashes), len(distinct(hashes)), content


def distinct(values: np.ndarray) -> np.ndarray:
    """As np.unique, which in NumPy 2.3 and later is many times slower for integers."""
    values = np.sort(values)
    is_new = np.ones(len(values), bool)
    is_new[1:] = values[1:] != values[:-1]
    return values[is_new]
