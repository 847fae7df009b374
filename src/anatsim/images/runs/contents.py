"""Opening a library for a run, and adding, listing and removing its images."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from anatsim.errors import InputError
from anatsim.images import sift
from anatsim.images.audit.labels import check_claims
from anatsim.images.keyfile import write_key
from anatsim.images.library import Library, add, announce_compiling
from anatsim.images.records import image_records, outdated
from anatsim.images.sources import archive_of, read_image
from anatsim.io.tables import read_table
from anatsim.progress import Progress, silent
from anatsim.results.scans import Contents, LibraryRecord, orientation_warnings, outdated_warnings

Sources = Sequence[str | Path]


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The options of a run. Each is the command's flag of that name, and a run ignores those that it does not need.

    Attributes
    ----------
    labels, relations
        CSV files of the claimed identities, and of the declared relatives.
    split
        The column of the labels that holds the split, if it is not "split".
    colour_by
        The column of the labels that colours the picture of the graph.
    neighbours
        The number of edges for each image.
    series
        A CSV file of the SeriesInstanceUIDs to take from a database.
    axis_order
        Such as "RAS": the axes of .key files that are in voxel coordinates.
    scheduler
        The address of a Dask cluster, on which to extract, search and verify.
    """

    labels: str | Path | None = None
    relations: str | Path | None = None
    split: str | None = None
    colour_by: str | None = None
    neighbours: int = 10
    series: str | Path | None = None
    axis_order: str | None = None
    scheduler: str | None = None

    @property
    def tables(self) -> list[str | Path]:
        """The files that the run reads besides scans."""
        return [path for path in (self.series, self.labels, self.relations) if path]


DEFAULTS = RunOptions()


def open_library(
    path: str | Path, sources: Sources = (), options: RunOptions = DEFAULTS, spacing: float | None = None
) -> Library:
    """Open a library, which is made if there are `sources` for it.

    A mistake in a path or a table is caught first, so that it leaves no empty library and costs no extraction.
    """
    check_inputs(sources, options)
    return Library(path, spacing, create=bool(sources))


def check_inputs(sources: Sources, options: RunOptions) -> None:
    for given in [*sources, *options.tables]:
        if not Path(archive_of(str(given)) or given).exists():
            raise InputError(f"{given}: no such file or folder. Check the path.")
    columns = [name for name in (options.split, options.colour_by) if name]
    check_claims(options.labels, options.relations, columns, sources)


def run_extract(
    scan: str | Path, output: str | Path, spacing: float = 1.0, as_stored: bool = False, progress: Progress = silent
) -> int:
    """Write one scan's features as a .key file, and return their number."""
    volume = read_image(scan, as_stored)
    announce_compiling(progress)
    try:
        features = sift.extract_array(volume.array) if as_stored else sift.extract(volume, spacing)
    except InputError as error:
        raise InputError(f"{scan}: {error}") from error
    write_key(output, features, volume, spacing=spacing, as_stored=as_stored)
    return len(features)


def run_add(
    library: Library, sources: Sources, options: RunOptions = DEFAULTS, progress: Progress = silent
) -> LibraryRecord:
    """Add what is new among the sources, and list the library."""
    return _with_images(update(library, sources, options, progress), library)


def run_list(library: Library) -> LibraryRecord:
    """List a library's images, and what was skipped."""
    return _with_images(_contents(library), library)


def run_remove(library: Library, ids: Collection[int]) -> LibraryRecord:
    """Erase images from a library, and list what remains. Their source files stay."""
    library.remove(ids)
    return {**run_list(library), "removed": sorted(set(ids))}


def update(library: Library, sources: Sources, options: RunOptions, progress: Progress) -> Contents:
    """Add the sources, if there are any."""
    if not sources:
        return _contents(library)
    series = None
    if options.series:
        series = [row.cells["seriesinstanceuid"] for row in read_table(options.series, ["SeriesInstanceUID"])]
    added = add(library, sources, options.axis_order, series, options.scheduler, progress)
    record = _contents(library)
    if not added.found and not record["skipped"]:
        raise InputError(f"{sources[0]}: holds no scans. Give NIfTI, NRRD, MetaImage, DICOM or .key files.")
    empty = [path for path in sources if Path(path).is_dir() and not any(Path(path).glob("*"))]
    record["warnings"] += [f"{path}: is empty. If it is a network drive, mount it." for path in empty]
    return {**record, "found": added.found, "new": added.new, "changed": added.changed, "moved": added.moved}


def _with_images(contents: Contents, library: Library) -> LibraryRecord:
    images = image_records(library.images())
    return {**contents, "images": images, "warnings": contents["warnings"] + orientation_warnings(images)}


def _contents(library: Library) -> Contents:
    old = outdated(library.images())
    return {
        "library": str(library.path),
        "spacing": library.spacing,
        "skipped": [
            {"source": skip.source, "reason": skip.reason, "harmless": skip.harmless} for skip in library.skipped()
        ],
        "outdated": old,
        "warnings": outdated_warnings(old),
    }
