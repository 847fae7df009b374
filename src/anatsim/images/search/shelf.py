"""Where an index keeps what does not fit in memory."""

import os
import tempfile
import weakref
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import IO, Any

import numpy as np

from anatsim.errors import InputError
from anatsim.images.library import Cache, Image, Library, ReadOnly

INDEX = Cache[Any]("index", 2)


class Shelf:
    """Bytes by name, in a library's cache or else in a temporary file.

    Nothing is written to the library unless the `images` are given from which the bytes are derived.
    """

    def __init__(self, library: Library | None = None, images: Sequence[Image] = ()) -> None:
        self.library, self._images = library, images
        self._scratch: IO[bytes] | None = None
        self._spans: dict[str, tuple[int, int]] = {}

    def descriptors(self, image: Image) -> np.ndarray:
        """Of one of the library's images."""
        assert self.library
        return self.library.descriptors(image)

    def keep(self, values: dict[str, Any], outdated: Collection[str] = ()) -> bool:
        """Write to the library, unless it is read-only, or another run has meanwhile erased one of the images."""
        if self.library and self._images:
            with suppress(ReadOnly), self.library.transaction():
                if self.library.digests()[: len(self._images)] == [image.digest for image in self._images]:
                    self.library.remember(INDEX, values, outdated)
                    return True
        return False

    def put(self, values: dict[str, bytes]) -> None:
        if self.keep(values):
            return
        if self._scratch is None:
            self._scratch = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._scratch.close)
        for name, value in values.items():
            self._spans[name] = self._scratch.seek(0, os.SEEK_END), self._scratch.write(value)

    def get(self, names: Sequence[str]) -> list[bytes]:
        values = {}
        for name in names:
            if self._scratch and name in self._spans:
                start, size = self._spans[name]
                self._scratch.seek(start)
                values[name] = self._scratch.read(size)
        if self.library and (stored := [name for name in names if name not in values]):
            values |= self.library.recall(INDEX, stored)
            if len(values) < len(names):
                raise InputError(f"{self.library.path}: another run has just changed its images. Run this again.")
        return [values[name] for name in names]
