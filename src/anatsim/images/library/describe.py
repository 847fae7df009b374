"""Reading one scan, and working out all that a library keeps of it. This runs in worker processes."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from anatsim.errors import InputError
from anatsim.images import sift
from anatsim.images.features import Features
from anatsim.images.keyfile import read_key
from anatsim.images.library.fingerprint import digest_of, fingerprint_of
from anatsim.images.library.records import Entry, Image
from anatsim.images.library.store import Library, no_features
from anatsim.images.sources import Files, Source, find_source, read_volume
from anatsim.io import Volume
from anatsim.progress import Progress, silent


@dataclass(frozen=True)
class Description:
    """A source as an `image` that has no id yet; and its `features` and `sketch`, unless the library has them."""

    image: Image
    features: Features | None = None
    sketch: bytes | None = None


def describe(
    source: Source,
    spacing: float,
    axis_order: str | None = None,
    known: Collection[str] = (),
    threads: int | None = None,
) -> Description:
    """Read a source and extract its features, unless its digest is `known`. Raises InputError with the reason."""
    image = Image(source=source.path, part=source.part, label=source.label, stamp=source.stamp, tags=source.tags)
    if source.is_key:
        return _describe_key(image, axis_order)
    volume = read_volume(source)
    fingerprint = fingerprint_of(volume)
    image = replace(
        image,
        digest=digest_of(volume.array, volume.affine),
        voxels=fingerprint.text,
        oriented=volume.oriented,
        shape=fingerprint.shape,
        affine=fingerprint.affine,
    )
    if image.digest in known:
        return Description(image)
    features, sketch = features_and_sketch(volume, spacing, threads)
    return Description(replace(image, features=len(features)), features, sketch)


def read_outside(
    library: Library, path: str | Path, axis_order: str | None = None, progress: Progress = silent
) -> Entry:
    """Read an image file, a .key file or one DICOM series as `library` would, but without adding it."""
    source = find_source(path)
    if not source.is_key:
        announce_compiling(progress)
    try:
        description = describe(source, library.spacing, axis_order)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    assert description.features is not None
    return Entry(description.image, list(source.files), description.features, description.sketch)


def memory_for(source: Source, spacing: float) -> int:
    """An estimate of the peak memory of describing a source, in bytes."""
    if source.shape is None or source.affine is None:
        return source.nbytes
    try:
        spacing = sift.spacing_for(source.shape, source.affine, spacing)
        return max(source.nbytes, sift.working_bytes(source.shape, source.affine, spacing))
    except InputError:  # it will not be extracted
        return source.nbytes


def announce_compiling(progress: Progress, stage: str = "", done: int = 0, total: int = 0) -> None:
    """Report progress, but until one scan is `done`, tell the user why it may take long."""
    if done:
        progress(stage, done, total)
    else:
        progress("Extracting features. The first run after installing also compiles, which takes some seconds", 0, 0)


def features_and_sketch(volume: Volume, spacing: float, threads: int | None = None) -> tuple[Features, bytes | None]:
    """As a library of this `spacing` keeps them. A scan that is too thin has neither, and a smooth one no features."""
    from anatsim.images.sketch import sketch_of  # and with it numba

    try:
        standard = sift.standardise(volume, sift.spacing_for(volume.array.shape, volume.affine, spacing))
    except sift.TooSmall:
        return no_features(), None
    features = sift.extract_standard(standard, volume, threads)
    sketch = sketch_of(standard, volume.affine[:3, :3])
    return features if len(features.rotated()) else no_features(), sketch.to_bytes()


def _describe_key(image: Image, axis_order: str | None) -> Description:
    with Files() as files, files.on_disk([image.source]) as file:
        try:
            features = read_key(file, axis_order, compiled=True)
        except InputError as error:
            raise InputError(str(error).removeprefix(f"{file}: ")) from error
    if not len(features.rotated()):
        raise InputError("it has no keypoints, so it cannot be compared. Give the scan itself.")
    digest = digest_of(features.descriptors, features.positions)
    image = replace(image, digest=digest, features=len(features), imported=True, axis_order=axis_order or "")
    return Description(image, features)
