"""A library: scans' features and sketches, where they came from, and the user's review marks."""

import json
import math
import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from anatsim.errors import InputError
from anatsim.images.features import DESCRIPTOR_LENGTH, ROTATED, Features
from anatsim.images.library.database import Database, ReadOnly
from anatsim.images.library.marks import MARKS, finding_name, parse_finding, without_images
from anatsim.images.library.records import Cache, Entry, Image
from anatsim.images.sources import Skip
from anatsim.io import long_path
from anatsim.options import option

T = TypeVar("T")

DEFAULT_SPACING = 1.0

_ARRAYS: dict[str, tuple[str, tuple[int, ...]]] = {
    "positions": ("<f4", (3,)),
    "scales": ("<f4", ()),
    "frames": ("<f4", (3, 3)),
    "eigenvalues": ("<f4", (3,)),
    "flags": ("u1", ()),
    "descriptors": ("u1", (DESCRIPTOR_LENGTH,)),
}
_FIELDS = [field.name for field in fields(Image)]
_COLUMNS = ", ".join("path" if name == "source" else name for name in _FIELDS)


class Library:
    """An open library. Use it from one thread, in a `with` block.

    Parameters
    ----------
    path : its file.
    spacing : the voxel size, in millimetres, at which a new library extracts features; 1 by default. An existing
        library refuses any other than its own.
    create : make the file if it is missing.
    read_only : never write to the file, not even what would speed up the next run.

    Examples
    --------
    >>> with Library("new.anatsim", create=True) as library:
    ...     library.spacing, library.images()
    (1.0, [])
    """

    def __init__(
        self, path: str | Path, spacing: float | None = None, create: bool = False, read_only: bool = False
    ) -> None:
        self.path = Path(path).absolute()
        self._decoded: dict[tuple[Any, ...], Image] = {}  # by their rows, as a run lists the images many times
        self.in_memory: dict[str, Any] = {}  # what was made of a cache, by its name, for as long as the file is open
        if spacing is not None and not 0 < spacing < math.inf:
            raise InputError(f"The spacing must be a number of millimetres above zero, not {spacing}.")
        if os.path.isdir(long_path(path)):
            raise InputError(f"{path}: is a folder, but a library is one file. Name it first, such as scans.anatsim.")
        if not os.path.exists(long_path(path)) and not create:
            raise InputError(f"{path}: no such library. Check the path, or give the scans to make it from.")
        os.makedirs(long_path(self.path.parent), exist_ok=True)
        self._db = Database(self.path, (spacing or DEFAULT_SPACING) if create else None, read_only)
        self.spacing: float = self._db.run("SELECT spacing FROM settings")[0][0]
        if spacing is not None and not math.isclose(spacing, self.spacing):
            self.close()
            raise InputError(
                f"{self.path}: holds features extracted at {self.spacing:g} mm, which cannot be compared with "
                f"features at {spacing:g} mm. Leave out {option('spacing')}, or start another library."
            )

    def __enter__(self) -> "Library":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file. Everything has been written already."""
        self.in_memory.clear()
        self._db.close()

    def transaction(self, write: bool = True) -> AbstractContextManager[None]:
        """All or nothing, and unseen by other runs until it ends. An inner transaction joins the outer one."""
        return self._db.transaction(write)

    def images(self) -> list[Image]:
        """All images, by id."""
        rows = self._db.run(f"SELECT {_COLUMNS} FROM images ORDER BY id")
        self._decoded = {row: self._decoded.get(row) or _decode_image(row) for row in rows}
        return list(self._decoded.values())

    def digests(self) -> list[str]:
        """The digests of all images, by id."""
        return [digest for (digest,) in self._db.run("SELECT digest FROM images ORDER BY id")]

    def image(self, image_id: int) -> Image:
        """The image with an id. InputError is raised if there is none."""
        if abs(image_id) < 1 << 63 and (found := self._images("WHERE id = ?", image_id)):
            return found[0]
        raise InputError(f"{self.path}: has no image {image_id}. List the library to see its ids.")

    def image_at(self, source: str, part: str) -> Image | None:
        """The image at a place, if any."""
        return next(iter(self._images("WHERE path = ? AND part = ?", source, part)), None)

    def image_with(self, digest: str) -> Image | None:
        """An image with this digest that was read in full, so that its features and sketch serve a copy; or None."""
        return next(iter(self._images("WHERE digest = ? AND voxels != '' LIMIT 1", digest)), None)

    def files(self, image: Image) -> list[str]:
        """The files from which an image was read."""
        return json.loads(self._rows_of(image, "SELECT paths FROM files WHERE image = ?")[0][0])

    def features(self, image: Image, rotated: bool = True) -> Features:
        """An image's rotated rows, which are the ones matched, or its unrotated rows. There may be none."""
        query = f"SELECT {', '.join(_ARRAYS)} FROM features WHERE image = ? AND rotated = ?"
        (row,) = self._rows_of(image, query, rotated)
        return Features(**{name: _decode(name, blob) for name, blob in zip(_ARRAYS, row, strict=True)})

    def descriptors(self, image: Image) -> np.ndarray:
        """The descriptors alone of an image's rotated rows."""
        ((blob,),) = self._rows_of(image, "SELECT descriptors FROM features WHERE image = ? AND rotated = 1")
        return _decode("descriptors", blob)

    def sketch(self, image: Image) -> bytes | None:
        """An image's sketch; None for a .key file, and until an image of format 1 is read again."""
        rows = self._rows_of(image, "SELECT sketch FROM sketches WHERE image = ?")
        return rows[0][0] if rows else None

    def entry(self, image: Image) -> Entry:
        """All that is kept of an image."""
        with self.transaction(write=False):
            features = Features.joined([self.features(image), self.features(image, rotated=False)])
            return Entry(image, self.files(image), features, self.sketch(image))

    def reserve_ids(self, count: int) -> range:
        """Ids that no other run will be given."""
        with self.transaction():
            first = self._next_id()
            self._db.run("UPDATE settings SET next_id = ?", first + count)
        return range(first, first + count)

    def put(self, image: Image, files: Iterable[str], features: Features | None, sketch: bytes | None = None) -> None:
        """Store an image under its own id or a reserved one. Without `features`, it keeps those and its sketch."""
        values, places = _encode_image(image), ", ".join("?" * len(_FIELDS))
        with self.transaction():
            self._db.run(f"INSERT OR IGNORE INTO images ({_COLUMNS}) VALUES ({places})", *values)
            self._db.run(f"UPDATE images SET ({_COLUMNS}) = ({places}) WHERE id = ?", *values, image.id)
            self._db.run("REPLACE INTO files VALUES (?, ?)", image.id, json.dumps(list(files)))
            self._db.run("DELETE FROM skipped WHERE path = ? AND part = ?", *image.place)
            if features is not None:
                self._put_content(image.id, features, sketch)

    def copy_from(self, other: "Library", images: Iterable[Image]) -> None:
        """Copy images of another library whole, under the same ids. New ids then lie above all of that library's."""
        with self.transaction():
            self._db.run("UPDATE settings SET next_id = max(next_id, ?)", other._next_id())
            for entry in map(other.entry, images):
                self.put(entry.image, entry.files, entry.features, entry.sketch)

    def remove(self, image_ids: Iterable[int]) -> None:
        """Erase images from the file and from its marks, with everything derived from the library's features."""
        with self.transaction():
            images = [self.image(image_id) for image_id in image_ids]
            self._db.run_for_each("DELETE FROM images WHERE id = ?", [(image.id,) for image in images])
            self._db.run_for_each("DELETE FROM skipped WHERE path = ?", [(image.source,) for image in images])
            self.unmark({image.id for image in images})
            self.forget_all()
        self.scrub()

    def scrub(self) -> None:
        """Leave no trace in the file of what was deleted or replaced. It takes as long as copying the file."""
        self._db.rewrite()

    def skipped(self) -> list[Skip]:
        """What the sources hold that is not in the library, with the reasons."""
        rows = self._db.run("SELECT path, reason, harmless, part, stamp FROM skipped ORDER BY path, part")
        return [Skip(source, reason, bool(harmless), part, stamp) for source, reason, harmless, part, stamp in rows]

    def skip(self, new: Iterable[Skip], outdated: Iterable[Skip] = ()) -> None:
        """Record some skips, in place of others."""
        with self.transaction():
            places = [(old.source, old.part) for old in outdated]
            self._db.run_for_each("DELETE FROM skipped WHERE path = ? AND part = ?", places)
            rows = [(skip.source, skip.part, skip.reason, skip.stamp, skip.harmless) for skip in new]
            self._db.run_for_each("REPLACE INTO skipped VALUES (?, ?, ?, ?, ?)", rows)

    def marks(self) -> dict[str, str]:
        """The user's review, oldest first: "confirmed" or "dismissed", by finding, such as "pair-3-7"."""
        return dict(self._db.run("SELECT finding, mark FROM marks ORDER BY rowid"))

    def mark(self, finding: str, mark: str) -> None:
        """Mark a finding "confirmed" or "dismissed", or "open" again."""
        kind, ids = parse_finding(finding)
        if mark not in MARKS:
            raise InputError(f"{mark!r} is not a mark. Use confirmed, dismissed or open.")
        with self.transaction():
            finding = finding_name(kind, [self.image(image_id).id for image_id in ids])
            self._db.run("DELETE FROM marks WHERE finding = ?", finding)
            if mark != "open":
                self._db.run("INSERT INTO marks VALUES (?, ?)", finding, mark)

    def unmark(self, image_ids: Collection[int]) -> None:
        """Take images out of the marks, which then stand for the other images that they name."""
        with self.transaction():
            kept = without_images(self.marks(), image_ids)
            self._db.run("DELETE FROM marks")
            self._db.run_for_each("INSERT INTO marks VALUES (?, ?)", kept.items())

    def recall(self, cache: Cache[T], keys: Iterable[str] | None = None) -> dict[str, T]:
        """Derived data of one kind: all, or that of some keys. It can be worked out again, so any may be missing."""
        query = "SELECT key, value FROM cache WHERE kind = ?"
        with self.transaction(write=False):
            if not self._is_current(cache):
                return {}
            if keys is None:
                rows = self._db.run(query, cache.name)
            else:
                rows = [row for key in keys for row in self._db.run(f"{query} AND key = ?", cache.name, key)]
        return {key: cache.decode(value) for key, value in rows}

    def remembered(self, cache: Cache[Any]) -> set[str]:
        """The keys that `recall` would give, without reading their values."""
        with self.transaction(write=False):
            rows = self._db.run("SELECT key FROM cache WHERE kind = ?", cache.name) if self._is_current(cache) else []
        return {key for (key,) in rows}

    def remember(self, cache: Cache[T], values: Mapping[str, T], outdated: Collection[str] = ()) -> None:
        """Keep derived data, and drop some keys. A read-only library keeps nothing, and can still be audited."""
        if not values and not outdated:
            return
        with suppress(ReadOnly), self.transaction():
            if not self._is_current(cache):
                self._db.run("DELETE FROM cache WHERE kind = ?", cache.name)
            keys = [(cache.name, key) for key in outdated]
            self._db.run_for_each("DELETE FROM cache WHERE kind = ? AND key = ?", keys)
            rows = [(cache.name, key, cache.encode(value), cache.version) for key, value in values.items()]
            self._db.run_for_each("REPLACE INTO cache VALUES (?, ?, ?, ?)", rows)

    def forget_all(self, but: Cache[Any] | None = None) -> None:
        """Drop all derived data, but for one cache."""
        self.in_memory.clear()
        with self.transaction():
            self._db.run("DELETE FROM cache WHERE kind != ?", but.name if but else "")

    def _is_current(self, cache: Cache[Any]) -> bool:
        """The rows of a cache are all of one version, so that the first tells."""
        return self._db.run("SELECT version FROM cache WHERE kind = ? LIMIT 1", cache.name) == [(cache.version,)]

    def _next_id(self) -> int:
        return self._db.run("SELECT next_id FROM settings")[0][0]

    def _put_content(self, image_id: int, features: Features, sketch: bytes | None) -> None:
        for rotated in (True, False):
            rows = features[((features.flags & ROTATED) != 0) == rotated]
            blobs = (getattr(rows, name).astype(kind).tobytes() for name, (kind, _) in _ARRAYS.items())
            columns = f"image, rotated, {', '.join(_ARRAYS)}"
            self._db.run(
                f"REPLACE INTO features ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", image_id, rotated, *blobs
            )
        self._db.run("DELETE FROM sketches WHERE image = ?", image_id)
        if sketch is not None:
            self._db.run("INSERT INTO sketches VALUES (?, ?)", image_id, sketch)

    def _images(self, clause: str, *values: object) -> list[Image]:
        return [_decode_image(row) for row in self._db.run(f"SELECT {_COLUMNS} FROM images {clause}", *values)]

    def _rows_of(self, image: Image, query: str, *values: object) -> list[Any]:
        with self.transaction(write=False):
            if not self._db.run("SELECT 1 FROM images WHERE id = ? AND digest = ?", image.id, image.digest):
                raise InputError(f"{self.path}: another run has just changed image {image.id}. Run this again.")
            return self._db.run(query, image.id, *values)


def no_features() -> Features:
    """The features of a scan that has none."""
    return Features(**{name: _decode(name, b"") for name in _ARRAYS})


def _decode(name: str, blob: bytes) -> np.ndarray:
    kind, shape = _ARRAYS[name]
    return np.frombuffer(blob, kind).reshape(-1, *shape)


def _encode_image(image: Image) -> list[object]:
    affine = None if image.affine is None else image.affine.tolist()
    texts = {"tags": json.dumps(image.tags), "shape": json.dumps(image.shape), "affine": json.dumps(affine)}
    return [texts.get(name, getattr(image, name)) for name in _FIELDS]


def _decode_image(row: tuple[Any, ...]) -> Image:
    values = dict(zip(_FIELDS, row, strict=True))
    affine = json.loads(values["affine"])
    values |= {
        "imported": bool(values["imported"]),
        "oriented": bool(values["oriented"]),
        "tags": json.loads(values["tags"]),
        "shape": tuple(json.loads(values["shape"])),
        "affine": affine and np.array(affine),
    }
    return Image(**values)
