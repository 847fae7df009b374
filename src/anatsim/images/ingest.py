"""Adding scans to a library: only what is new, one image at a time, past any bad one."""

import hashlib
import os
from collections import ChainMap
from collections.abc import Iterable, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from anatsim import __version__
from anatsim.errors import InputError
from anatsim.images import pool, sift
from anatsim.images.features import Features
from anatsim.images.keyfile import read_key
from anatsim.images.library import Image, Library, Skip
from anatsim.images.sources import Source, Unavailable, find_sources, read_volume
from anatsim.progress import Progress, silent


@dataclass(frozen=True)
class Added:
    """What a run did, by image id. `found` is every image that the sources hold, in whatever state."""

    found: list[int]
    new: list[int]
    changed: list[int]
    moved: list[int]


@dataclass(frozen=True)
class Description:
    """A source's content: its `digest`, and its `features` unless the library has them already."""

    digest: str
    features: Features | None


def describe(
    source: Source,
    spacing: float,
    axis_order: str | None = None,
    known: frozenset[str] = frozenset(),
    threads: int | None = None,
) -> Description:
    """Read a source and extract its features, unless its digest is `known`. Raises InputError with the reason."""
    if source.is_key:
        features = read_key(source.path, axis_order)
        digest = digest_of(features.descriptors, features.positions)
    else:
        volume = read_volume(source)
        digest = digest_of(volume.array, volume.affine)
        if digest in known:
            return Description(digest, None)
        features = sift.extract(volume, spacing, threads)
    if not len(features.rotated()):
        raise InputError("It has no keypoints: it is blank, too thin or too smooth to be compared.")
    return Description(digest, features)


def add(
    library: Library,
    paths: Sequence[str | Path],
    axis_order: str | None = None,
    series: Iterable[str] | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Added:
    """Bring the library up to date with the images, .key files, folders and Slicer databases in `paths`.

    `axis_order`, such as "RAS", declares the axes of .key files that are in voxel coordinates. `series` restricts a
    database to some SeriesInstanceUIDs. With `scheduler`, features are extracted on that Dask cluster.
    What cannot be added is listed by `library.skipped()`.
    """
    sources = _scan(library, paths, None if series is None else set(series), progress)
    before = {(image.source, image.part): image for image in library.images()}
    refused = {(skip.source, skip.part): skip.stamp for skip in library.skipped()}
    pending = [
        source
        for source in sources
        if refused.get(_place(source)) != _refusal_stamp(source)
        and (_place(source) not in before or before[_place(source)].stamp != source.stamp)
    ]
    if pending:
        _extract_all(library, pending, axis_order, scheduler, progress)
    after = {(image.source, image.part): image for image in library.images()}
    found = [after[_place(source)] for source in sources if _place(source) in after]
    old = {image.id: image for image in before.values()}
    return Added(
        found=[image.id for image in found],
        new=[image.id for image in found if image.id not in old],
        changed=[image.id for image in found if image.id in old and old[image.id].digest != image.digest],
        moved=[image.id for image in found if image.id in old and old[image.id].source != image.source],
    )


def image_of(source: Source, digest: str, features: int) -> Image:
    """A source as an image that is in no library yet."""
    return Image(0, *_place(source), source.label, source.stamp, digest, features, source.is_key, source.tags)


def announce_compiling(progress: Progress) -> None:
    """Tell the user why the first extraction ever is slow."""
    if not sift.is_compiled():
        progress("Compiling the feature extractor, which happens only once and takes some seconds", 0, 0)


def _scan(library: Library, paths: Sequence[str | Path], series: set[str] | None, progress: Progress) -> list[Source]:
    """List the sources, and replace what earlier scans of the same places passed over."""
    headers = ChainMap[str, str]({}, library.recall("headers"))
    try:
        found = find_sources(paths, progress, headers, series)
    finally:
        library.remember("headers", headers.maps[0])
    roots = [Path(path).resolve() for path in paths]
    places = {source.path for source in found.sources}
    current = {(_place(source), _refusal_stamp(source)) for source in found.sources}
    outdated = [
        skip
        for skip in library.skipped()
        if (skip.source in places or any(Path(skip.source).is_relative_to(root) for root in roots))
        and ((skip.source, skip.part), skip.stamp) not in current
    ]
    library.skip([Skip(skip.source, skip.reason, skip.reason) for skip in found.skipped], outdated)
    return list(found.sources)


def _extract_all(
    library: Library, sources: list[Source], axis_order: str | None, scheduler: str | None, progress: Progress
) -> None:
    places = {_place(source) for source in sources}
    known = frozenset(
        image.digest for image in library.images() if (image.source, image.part) in places or _is_gone(library, image)
    )
    threads = 1 if scheduler else max(1, pool.cores() // len(sources))
    if not all(source.is_key for source in sources):
        announce_compiling(progress)
    results = pool.run_tasks(
        pool.cluster(scheduler) if scheduler else pool.processes(len(sources)),
        sources,
        lambda source: partial(describe, source, library.spacing, axis_order, known, threads),
        "Extracting features",
        progress,
        size=lambda source: _memory_for(source, library.spacing),
    )
    # Ids follow the order of the sources, not the order in which they happen to finish.
    ids = dict(zip(map(_place, sources), library.reserve_ids(len(sources)), strict=True))
    for source, future in results:
        if error := future.exception():
            library.skip([_skip_for(source, error, kept=library.image_at(*_place(source)) is not None)])
        else:
            _store(library, source, future.result(), ids[_place(source)])


def _store(library: Library, source: Source, description: Description, new_id: int) -> None:
    """Store a source as a new, changed, moved or copied image. One transaction, as another run may hold it too."""
    with library.transaction():
        same = library.images_with(description.digest)
        earlier = library.image_at(*_place(source)) or _moved_from(library, source, same)
        features = description.features
        if earlier and earlier.digest == description.digest:
            features, count = None, earlier.features
        elif features is None and not same:  # its twin was replaced during this run
            library.skip([Skip(*_place(source), "The library changed while this was read. Add it again.")])
            return
        else:
            if features is None:
                features = Features.joined([library.features(same[0]), library.features(same[0], rotated=False)])
            count = len(features)
        image = image_of(source, description.digest, count)
        library.put(replace(image, id=earlier.id if earlier else new_id), source.files, features)


def _moved_from(library: Library, source: Source, same: list[Image]) -> Image | None:
    """Of the images with this content whose files are gone, the one whose path is most like the source's."""
    gone = [image for image in same if _is_gone(library, image)]
    return max(gone, key=lambda image: len(set(Path(image.source).parts) & set(Path(source.path).parts)), default=None)


def _is_gone(library: Library, image: Image) -> bool:
    return not any(map(os.path.exists, library.files(image)))


def _skip_for(source: Source, error: BaseException, kept: bool) -> Skip:
    """Only a verdict on the content is remembered. A crash or a lack of access may pass, so it is tried again."""
    stamp = ""
    if isinstance(error, InputError):
        reason = str(error).removeprefix(f"{source.path}: ")
        if not source.is_key and not isinstance(error, Unavailable):
            stamp = _refusal_stamp(source)
    elif isinstance(error, BrokenExecutor):
        reason = "Reading it crashed the process: the file is damaged, or too large for this machine's memory."
    else:
        reason = f"It could not be read ({type(error).__name__}: {error})."
    reason = f"{source.label}: {reason}" if source.part else reason
    return Skip(*_place(source), reason + (" The library keeps its earlier features." if kept else ""), stamp)


def _memory_for(source: Source, spacing: float) -> int:
    if source.shape is None or source.affine is None:
        return source.nbytes
    try:
        return max(source.nbytes, sift.working_bytes(source.shape, source.affine, spacing))
    except InputError:  # it will be refused before it is extracted
        return source.nbytes


def _place(source: Source) -> tuple[str, str]:
    return source.path, source.part


def _refusal_stamp(source: Source) -> str:
    """A later release may read what this one refuses."""
    return f"{source.stamp} {__version__}"


def digest_of(values: np.ndarray, geometry: np.ndarray) -> str:
    digest = hashlib.sha256(f"{values.shape} {values.dtype}".encode())
    digest.update(np.ascontiguousarray(values).data)
    digest.update(np.ascontiguousarray(geometry).data)
    return digest.hexdigest()
