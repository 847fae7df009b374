"""Keeping a library's index in its cache, and bringing it up to date.

The *head* says which images the index is of, and names the segments and steps. A *step* is what one run found: the
votes of the new rows, and those of the old rows that changed. Steps and segments are written once, under names that
follow from their content, and the head comes last. So a killed run leaves the index as it was.

The newest rows are stored as their home cells alone, and are read from the features. Thus a library of fewer than
SEGMENT_ROWS holds no descriptor twice.
"""

import hashlib
import json
from dataclasses import replace
from typing import Any

import numpy as np

from anatsim.errors import InputError
from anatsim.images.features import DESCRIPTOR_LENGTH
from anatsim.images.library import Image, Library
from anatsim.images.search.cells import Cells
from anatsim.images.search.census import COUNTS, Census, Reader
from anatsim.images.search.index import Index, build, extend
from anatsim.images.search.nearest import TAG_BITS, numbers_of
from anatsim.images.search.shards import Shards, piece_name
from anatsim.images.search.shelf import INDEX, Shelf
from anatsim.progress import Progress, silent

Head = dict[str, Any]

_VOTES_A_STEP = 1 << 21
_CHANGE = np.dtype([("number", "<u4"), ("vote", "<u8")])


def index_of(library: Library, progress: Progress = silent, scheduler: str | None = None) -> Index:
    """The library's index. Only images added since it was last stored are searched, unless others have changed."""
    images = _images(library)
    shelf = Shelf(library, images)
    stored, head = _load(library, images, shelf, scheduler)
    if stored and len(stored.images) == len(images):
        return stored
    census = _census(stored, images, shelf.descriptors, progress)
    if stored and census.starts[-1] <= stored.limit:
        index = extend(stored, census, progress)
        _save(library, index, stored.votes, head["steps"])
    else:
        index = build(census, shelf, scheduler, progress)
        _save(library, index, index.votes[:0], [])
    return index


def index_with_guest(library: Library, guest: Image, descriptors: np.ndarray, progress: Progress = silent) -> Index:
    """The index as it would be with one more image, which comes last. Nothing is stored."""

    def read(image: Image) -> np.ndarray:
        return descriptors if image is guest else library.descriptors(image)

    images, shelf = _images(library), Shelf(library)
    stored, _ = _load(library, images, shelf, None)
    census = _census(stored, [*images, guest], read, progress)
    if stored and census.starts[-2] <= stored.limit:
        return extend(stored, census, progress, to_be_found=len(stored.images) < len(images))
    return build(census, shelf, progress=progress)


def _images(library: Library) -> list[Image]:
    if not (images := library.images()):
        raise InputError(f"{library.path}: holds no images. Add some scans first.")
    return images


def _census(stored: Index | None, images: list[Image], read: Reader, progress: Progress) -> Census:
    known = replace(stored.census, read=read) if stored else Census.of([], read)
    return known.with_images(images[len(known.images) :], progress)


def _load(library: Library, images: list[Image], shelf: Shelf, scheduler: str | None) -> tuple[Index | None, Head]:
    """The stored index, if it is whole and is of the first of these images; and its head."""
    with library.transaction(write=False):
        head = json.loads(library.recall(INDEX, ["head"]).get("head", "{}"))
        images = images[: head.get("images", 0)]
        if head.get("content") != _content(images):
            return None, head
        if library.in_memory.get(INDEX.name, [None])[0] != head:
            library.in_memory.pop(INDEX.name, None)
            if not _names(head) <= library.remembered(INDEX):
                return None, head
            library.in_memory[INDEX.name] = head, _read(library, head, images)
    index = library.in_memory[INDEX.name][1]
    census = replace(index.census, images=images, read=shelf.descriptors)
    shards = replace(index.shards, shelf=shelf, scheduler=scheduler)
    return replace(index, census=census, shards=shards), head


def _read(library: Library, head: Head, images: list[Image]) -> Index:
    def array(name: str, kind: Any) -> np.ndarray:
        return np.frombuffer(library.recall(INDEX, [name])[name], kind)

    census = Census(images, array("counts", COUNTS), library.descriptors)
    votes = np.empty(census.starts[-1], np.uint64)
    for name, start, stop in head["steps"]:
        votes[start:stop] = array(f"{name} votes", "<u8")
        changes = array(f"{name} changes", _CHANGE)
        votes[changes["number"]] = changes["vote"]
    cells = Cells(array("centres", np.uint8).reshape(head["districts"], -1, DESCRIPTOR_LENGTH))
    shards = Shards(cells, Shelf(), segments=tuple(head["segments"]))
    shards = shards.with_rows(census.rows(census.searching(head["newest"])), array("homes", "<u2"))
    return Index(census, shards, votes, head["limit"])


def _save(library: Library, index: Index, before: np.ndarray, steps: list[Any]) -> None:
    """Store an index that has grown from the votes `before`, which those `steps` hold."""
    shards, content, is_new = index.shards, _content(index.images), not steps
    changed = np.flatnonzero(index.votes[: len(before)] != before)
    starts = range(len(before), max(len(index.votes), len(before) + 1), _VOTES_A_STEP)
    for start, numbers in zip(starts, np.array_split(changed, len(starts)), strict=True):
        name = hashlib.sha256(json.dumps([content, steps[-1:]]).encode()).hexdigest()[:16]
        votes, changes = index.votes[start : start + _VOTES_A_STEP], np.empty(len(numbers), _CHANGE)
        changes["number"], changes["vote"] = numbers, index.votes[numbers]
        step = {f"{name} votes": votes.astype("<u8").tobytes(), f"{name} changes": changes.tobytes()}
        if not shards.shelf.keep(step):
            return
        steps = [*steps, [name, start, start + len(votes)]]
    head = {
        "images": len(index.images),
        "content": content,
        "limit": index.limit,
        "districts": shards.cells.districts,
        "segments": list(shards.segments),
        "newest": int(shards.newest.owners.min(initial=len(index.images))),
        "steps": steps,
    }
    homes = (shards.newest.tags >> TAG_BITS).astype("<u2")[np.argsort(numbers_of(shards.newest.tags))]
    arrays = {"counts": index.census.counts, "centres": shards.cells.centres, "homes": homes}
    values = {"head": json.dumps(head)} | {name: array.tobytes() for name, array in arrays.items()}
    if shards.shelf.keep(values, outdated=library.remembered(INDEX) - _names(head) if is_new else ()):
        library.in_memory[INDEX.name] = head, index


def _names(head: Head) -> set[str]:
    """All that a head needs of the cache."""
    pieces = (piece_name(name, district) for name in head["segments"] for district in range(head["districts"]))
    steps = (f"{name} {part}" for name, _, _ in head["steps"] for part in ("votes", "changes"))
    return {"head", "counts", "centres", "homes", *pieces, *steps}


def _content(images: list[Image]) -> str:
    return hashlib.sha256(" ".join(image.digest for image in images).encode()).hexdigest()
