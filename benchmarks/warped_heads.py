"""Large synthetic libraries, made from the real heads of the test data and kept in a folder between runs."""

import csv
from concurrent.futures import ProcessPoolExecutor

from measure import DATA

import distortions
import numpy as np
import SimpleITK as sitk
from scan_builders import to_volume
from scipy import ndimage
from scipy.spatial.transform import Rotation

from anatsim.images import sift, write_key
from anatsim.images.features import ROTATED

ROWS = 2000
"""Rotated rows of an image, as in the paper."""


def people():
    """One real T1 scan of each person in the OASIS and IXI folders."""
    with open(DATA / "heads/subjects.csv") as table:
        rows = [row for row in csv.DictReader(table) if row["file"].startswith(("oasis/", "ixi/"))]
    return [DATA / "heads" / file for file in {row["subject"]: row["file"] for row in rows}.values()]


def key_files(folder, count):
    """Image i is person i % len(people()), turned, enlarged and warped by 4 mm at a scale of centimetres."""
    return _files(folder, count, ".key", _write_key)


def volume_files(folder, count):
    """The same images, as scans. The warp is so strong that those of one person count as strangers."""
    return _files(folder, count, ".nii.gz", _write_volume)


def _files(folder, count, suffix, write):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{i:04}{suffix}" for i in range(count)]
    with ProcessPoolExecutor() as pool:
        list(pool.map(write, [path for path in paths if not path.exists()]))
    return paths


def _warped(path):
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    number, scans = int(path.name.split(".")[0]), people()
    rng, image = np.random.default_rng(number), distortions.load(scans[number % len(scans)])
    size, origin = np.array([200, 230, 210]), distortions.centre(image) - [100, 115, 105]
    turn = Rotation.from_rotvec(rng.normal(0, 0.2, 3)).as_matrix() / 1.1
    noise = ndimage.gaussian_filter(rng.standard_normal((30, 30, 30, 3)), (1.5, 1.5, 1.5, 0), mode="wrap")
    grid = 8.0 * np.moveaxis(np.indices(noise.shape[:3])[::-1], 0, -1) - size / 2
    field = sitk.GetImageFromArray(4 * noise / noise.std() + grid @ turn.T - grid, isVector=True)
    field.SetSpacing([8.0] * 3)
    field.SetOrigin(origin.tolist())
    warp = sitk.DisplacementFieldTransform(field)
    step = round(image.GetSpacing()[0])
    return sitk.Resample(image, (size // step).tolist(), warp, sitk.sitkLinear, origin.tolist(), [step] * 3), rng


def _write_volume(path):
    warped = _warped(path)[0]
    sitk.WriteImage(sitk.Cast(sitk.RescaleIntensity(warped, 0, 4000), sitk.sitkInt16), path)


def _write_key(path):
    warped, rng = _warped(path)
    features = sift.extract(to_volume(warped), threads=1)
    # Keep ROWS rotated rows, with their unrotated ones, from keypoints chosen at random.
    keypoint = np.cumsum(features.flags & ROTATED == 0) - 1
    order = np.argsort(rng.permutation(keypoint.max() + 1)[keypoint], kind="stable")
    write_key(path, features[np.sort(order[np.cumsum(features.flags[order] & ROTATED != 0) <= ROWS])])
