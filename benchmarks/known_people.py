"""Real scans whose owners are known, described as a library would, under headers turned and shifted at random."""

import csv
import zlib
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from measure import DATA

import distortions
import numpy as np
import SimpleITK as sitk
from scan_builders import scan_of, to_image, to_volume
from scipy import ndimage

from anatsim import parallel
from anatsim.images import Features, Library, phantoms, read_image
from anatsim.images.library import Image, digest_of
from anatsim.images.library.describe import features_and_sketch
from anatsim.progress import silent

HEADS = ("oasis", "oasis-reposed", "ixi", "clinical", "clinical-t2", "t1-flair", "decubitus")
_CONTRASTS = {"T2W": "T2", "FL": "FLAIR"}


@dataclass(frozen=True)
class Known:
    path: Path
    folder: str
    person: str
    contrast: str
    features: Features | None = None
    sketch: bytes | None = None

    @property
    def anatomy(self):
        return "heads" if self.folder in HEADS else self.folder


def listed(folder):
    """The scans of a folder's subjects.csv: its columns are file, subject and contrast."""
    with open(folder / "subjects.csv") as table:
        return [
            Known(
                folder / row["file"],
                row["file"].split("/")[0],
                row["subject"].removeprefix("LIT_"),
                _CONTRASTS.get(row["contrast"], row["contrast"]),
            )
            for row in csv.DictReader(table)
        ]


def shared_scans():
    """The hippocampus crops' owners are not published, and are taken to be different people."""
    scans = listed(DATA / "heads") + listed(DATA / "people")
    scans += [Known(DATA / "dicom/decubitus" / pose, "decubitus", "decubitus", "T1") for pose in ("HFS", "HFDL")]
    scans += [Known(path, "prostate", "prostate", path.name) for path in sorted(DATA.glob("people/prostate-study/*"))]
    return scans + [Known(path, "crops", path.name, "T1") for path in sorted(DATA.glob("people/small-crops/*"))]


def described(scans, change=None):
    """With features and sketches. `change` names one of `distortions`, which each scan gets in its own random way."""
    done = parallel.run_tasks(
        parallel.processes(len(scans)), range(len(scans)), lambda n: partial(_describe, scans[n], change), "", silent
    )
    return [future.result() for _, future in sorted(done)]


def _describe(scan, change):
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    rng = np.random.default_rng(zlib.crc32(f"{scan.path.name} {change}".encode()))
    volume = read_image(scan.path)
    if change:
        image = sitk.DICOMOrient(sitk.Cast(to_image(volume), sitk.sitkFloat32), "RAS")
        volume = to_volume(getattr(distortions, change)(image, rng))
    features, sketch = features_and_sketch(distortions.reposed(volume, rng), 1.0, threads=1)
    return replace(scan, features=features, sketch=sketch)


def piece(scan, normal, offset, rng):
    """What lies beyond a plane, `offset` millimetres from a scan's centre of mass. Half of the pieces are padded."""
    image = sitk.DICOMOrient(sitk.Cast(to_image(read_image(scan.path)), sitk.sitkFloat32), "RAS")
    array, steps = sitk.GetArrayViewFromImage(image), normal / np.linalg.norm(normal) * image.GetSpacing()[::-1]
    axes = zip(np.indices(array.shape, sparse=True), ndimage.center_of_mass(array), steps, strict=True)
    kept = sum((index - middle) * step for index, middle, step in axes) > offset
    (box,) = ndimage.find_objects(kept.view(np.uint8))
    volume = to_volume(image[box[::-1]])
    volume = replace(volume, array=np.pad(volume.array * kept[box], rng.choice([0, 6])))
    return scan_of(distortions.reposed(volume, rng))


def training_copy(scan, change, keep_header):
    """A described copy of a scan, made by one of `distortions.TRAINING_COPIES`."""
    rng = np.random.default_rng(0)
    copy = getattr(distortions, change)(distortions.load(scan.path), rng)
    volume = to_volume(copy if keep_header else distortions.headerless(copy, rng))
    features, sketch = features_and_sketch(volume, 1.0)
    return replace(scan, folder=change, contrast="copy", features=features, sketch=sketch)


def synthetic(count):
    """Described synthetic heads, all strangers, but that the last of each hundred is a rescan of the fiftieth."""
    done = parallel.run_tasks(parallel.processes(count), range(count), lambda n: partial(_phantom, n), "", silent)
    return [future.result() for _, future in sorted(done)]


def _phantom(number):
    is_rescan = number % 100 == 99
    person = 10_000 + number - 50 * is_rescan
    volume = distortions.reposed(phantoms.head(person, scan=int(is_rescan)), np.random.default_rng(number))
    return Known(Path(str(number)), "synthetic", str(person), "T1", *features_and_sketch(volume, 1.0, threads=1))


def library_of(path, scans):
    """A new library of described scans under neutral names, with ids from 1."""
    library = Library(path, create=True)
    for image_id, scan in zip(library.reserve_ids(len(scans)), scans, strict=True):
        digest = digest_of(np.frombuffer(scan.sketch or scan.path.name.encode(), np.uint8), scan.features.positions)
        image = Image(image_id, f"/scans/{image_id}", digest=digest, voxels=digest, features=len(scan.features))
        library.put(image, [], scan.features, scan.sketch)
    return library
