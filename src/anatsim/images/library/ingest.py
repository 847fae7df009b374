"""Adding scans to a library: only what is new, one image at a time, past any bad one."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from anatsim import parallel
from anatsim.errors import InputError
from anatsim.images.library.database import is_library
from anatsim.images.library.describe import Description, announce_compiling, describe, memory_for
from anatsim.images.library.moves import Vacated, is_same_scan
from anatsim.images.library.records import Image
from anatsim.images.library.sites import add_site, check_site
from anatsim.images.library.store import Library
from anatsim.images.library.survey import HEADERS, forget_gone_headers, refusal_stamp, survey
from anatsim.images.library.whereabouts import Anchors
from anatsim.images.sources import Files, Found, Skip, Source
from anatsim.io import NotAScan, Unavailable, format_of
from anatsim.progress import Progress, silent

T = TypeVar("T")

_SCANS_BY_CORES = 128
"""Threads spare the start of processes, but wait for each other's Python. They win up to so many scans x cores."""

_THREAD_BYTES = 1 << 30
"""A scan that needs more goes to a process, which can be cancelled at once, and can run out of memory by itself."""

_KEY_FILES_TOGETHER = 32


@dataclass(frozen=True)
class Added:
    """What a run did, by image id. `found` is every image that the sources hold, in whatever state."""

    found: list[int]
    new: list[int]
    changed: list[int]
    moved: list[int]


def add(
    library: Library,
    paths: Sequence[str | Path],
    axis_order: str | None = None,
    series: Iterable[str] | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Added:
    """Bring a library up to date with its sources. What cannot be added is listed by `library.skipped()`.

    Parameters
    ----------
    library : it keeps each scan as soon as that is read, so a cancelled run loses nothing.
    paths : image files, .key files, folders, zip archives, Slicer databases, and other libraries.
    axis_order : such as "RAS"; declares the axes of .key files that are in voxel coordinates.
    series : the SeriesInstanceUIDs to take from a database; all by default.
    scheduler : the address of a Dask cluster on which to extract the features.
    progress : told of each step.

    Returns
    -------
    Added
        The ids of the images that the sources hold, and of those that are new, changed or moved.

    Examples
    --------
    >>> with Library("scans.anatsim", create=True) as library:  # doctest: +SKIP
    ...     add(library, ["scans/", "other-site.anatsim"]).new
    [1, 2, 3]
    """
    sites = [path for path in map(os.path.expanduser, paths) if os.path.isfile(path) and is_library(path)]
    for site in sites:
        check_site(library, site)
    before = {image.id: image for image in library.images()}
    others = [path for path in paths if os.path.expanduser(path) not in sites]
    found = survey(library, others, None if series is None else set(series), progress)
    _Run(library, found, (axis_order or "").strip().upper(), scheduler, progress).bring_up_to_date()
    from_sites = [image_id for site in sites for image_id in add_site(library, site, progress)]

    after = {image.id: image for image in library.images()}
    at = {image.place: image.id for image in after.values()}
    ids = list(dict.fromkeys([at[source.place] for source in found.sources if source.place in at] + from_sites))
    known = [image_id for image_id in ids if image_id in before]
    if any(_lost_text(before[image_id], after[image_id]) for image_id in known):
        progress("Erasing the earlier names and IDs", 0, 0)
        forget_gone_headers(library)
        library.scrub()
    return Added(
        found=ids,
        new=[image_id for image_id in ids if image_id not in before],
        changed=[image_id for image_id in known if before[image_id].digest != after[image_id].digest],
        moved=[image_id for image_id in known if before[image_id].source != after[image_id].source],
    )


class _Run:
    """Reads the sources that are new or changed, and stores them."""

    def __init__(
        self, library: Library, found: Found, axis_order: str, scheduler: str | None, progress: Progress
    ) -> None:
        self._library, self._sources, self._anchors = library, found.sources, Anchors(found.roots)
        self._axis_order, self._scheduler, self._progress = axis_order, scheduler, progress
        self._before = {image.place: image for image in library.images()}

    def bring_up_to_date(self) -> None:
        refused = {(skip.source, skip.part): skip.stamp for skip in self._library.skipped()}
        readable = [source for source in self._sources if refused.get(source.place) != refusal_stamp(source)]
        if pending := [source for source in readable if not self._is_held(source)]:
            vacated = Vacated(self._library, self._sources)
            earlier = [self._before[source.place] for source in pending if source.place in self._before]
            known = frozenset(image.digest for image in [*earlier, *vacated.images] if image.voxels)
            if left := self._read(pending, vacated, known):
                self._read(left, vacated, frozenset())
        self._renew_anchors()

    def _is_held(self, source: Source) -> bool:
        """Whether the library holds all that reading a source would give."""
        image = self._before.get(source.place)
        if image is None:
            return False
        if not image.imported:
            return bool(image.voxels) and image.stamp == source.stamp
        with Files() as files:
            is_untouched = image.stamp == source.stamp or files.bear(image.stamp, source.files, strictly=True)
        return is_untouched and self._axis_order in ("", image.axis_order)

    def _read(self, sources: list[Source], vacated: Vacated, known: frozenset[str]) -> list[Source]:
        """Returns the sources whose `known` features were replaced before they could be taken over."""
        spacing, progress = self._library.spacing, self._progress
        threads = 1 if self._scheduler else max(1, parallel.cores() // len(sources))
        if all(source.is_key for source in sources):
            # Waiting for the disk after each would take longer than reading them.
            together = min(math.ceil(len(sources) / 16), _KEY_FILES_TOGETHER)
        else:
            together, progress = 1, partial(announce_compiling, progress)
        results = parallel.run_tasks(
            parallel.cluster(self._scheduler) if self._scheduler else _pool_for(sources, spacing),
            sources,
            lambda source: partial(describe, source, spacing, self._axis_order_of(source), known, threads),
            "Extracting features",
            progress,
            size=lambda source: memory_for(source, spacing),
        )
        # Ids follow the order of the sources, not the order in which they happen to finish.
        ids = dict(zip((source.place for source in sources), self._library.reserve_ids(len(sources)), strict=True))
        waiting: list[tuple[Source, Description]] = []
        for batch in _in_batches(results, together):
            with self._library.transaction():
                for source, future in batch:
                    if error := future.exception():
                        self._library.skip([_skip_for(source, error, kept=source.place in self._before)])
                        continue
                    read = future.result()
                    if vacated.is_in_doubt(read) or not self._store(source, read, vacated, ids[source.place]):
                        waiting.append((source, read))
        vacated.settle([read for _, read in waiting])
        return [source for source, read in waiting if not self._store(source, read, vacated, ids[source.place])]

    def _axis_order_of(self, source: Source) -> str | None:
        """One that was declared for a file holds until another is."""
        return self._axis_order or self._before.get(source.place, Image()).axis_order or None

    def _store(self, source: Source, description: Description, vacated: Vacated, new_id: int) -> bool:
        """Store a source as a new, changed, moved or copied image. One transaction, as another run may hold it too."""
        library, image, features, sketch = self._library, description.image, description.features, description.sketch
        with library.transaction():
            earlier = library.image_at(*source.place) or vacated.left_by(description)
            if earlier and earlier.digest == image.digest and (earlier.voxels or earlier.imported):
                image, features = replace(image, features=earlier.features), None
            elif features is None:
                if (twin := library.image_with(image.digest)) is None:
                    return False
                entry = library.entry(twin)
                image, features, sketch = replace(image, features=twin.features), entry.features, entry.sketch
            if earlier and not is_same_scan(library, earlier, description, list(source.files)):
                library.unmark([earlier.id])
            if earlier and earlier.digest == image.digest and features is not None:
                library.forget_all(but=HEADERS)  # Caches go by the digest, and know nothing of the new sketch.
            anchor = self._anchors.of(source.files[0])
            library.put(
                replace(image, id=earlier.id if earlier else new_id, anchor=anchor), source.files, features, sketch
            )
        return True

    def _renew_anchors(self) -> None:
        """Give an anchor to each image of format 1 under the given folders, also if its files are gone."""
        for image in self._library.images():
            files = [] if image.anchor or image.site else self._library.files(image)
            if files and (anchor := self._anchors.under_a_root(files[0])):
                self._library.put(replace(image, anchor=anchor), files, None)


def _in_batches(results: Iterator[T], size: int) -> Iterator[list[T]]:
    """Up to `size` results at a time. Those that came before a cancel or an error are still given, ahead of it."""
    batch: list[T] = []
    try:
        for result in results:
            batch.append(result)
            if len(batch) == size:
                yield batch
                batch = []
    except (Exception, KeyboardInterrupt):
        yield batch
        raise
    yield batch


def _pool_for(sources: list[Source], spacing: float) -> parallel.Pool:
    """Threads for a small job in which no decoder can crash, and otherwise processes."""

    def is_safe(scan: Source) -> bool:
        row = None if scan.slices else format_of(scan.path)
        return row is not None and not row.may_crash and memory_for(scan, spacing) <= _THREAD_BYTES

    scans = [source for source in sources if not source.is_key]
    if len(scans) * parallel.cores() <= _SCANS_BY_CORES and all(map(is_safe, scans)):
        return parallel.threads()
    return parallel.processes(len(sources))


def _lost_text(old: Image, new: Image) -> bool:
    """Whether an image has given up a path or a tag that may have named its patient."""
    return old.source != new.source or not old.tags.items() <= new.tags.items()


def _skip_for(source: Source, error: BaseException, kept: bool) -> Skip:
    """Only a verdict on the content is remembered. A crash or a lack of access may pass, so it is tried again."""
    stamp = ""
    if isinstance(error, InputError):
        reason = str(error)
        if not source.is_key and not isinstance(error, Unavailable):
            stamp = refusal_stamp(source)
    elif isinstance(error, parallel.Hung):
        reason = f"Reading it gave {error}: the file is damaged, or its disk is very slow."
    elif isinstance(error, BrokenExecutor):
        reason = "Reading it crashed the process: the file is damaged, or too large for this machine's memory."
    else:
        reason = f"It could not be read ({type(error).__name__}: {error})."
    if source.part or source.tags:
        reason = f"{source.label}: {reason}"
    if kept:
        reason += " The library keeps its earlier features."
    return Skip(source.path, reason, isinstance(error, NotAScan), source.part, stamp)
