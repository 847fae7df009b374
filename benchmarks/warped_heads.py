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
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{i:04}.key" for i in range(count)]
    with ProcessPoolExecutor() as pool:
        list(pool.map(_write_warped, [path for path in paths if not path.exists()]))
    return paths


def _write_warped(path):
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    number, scans = int(path.stem), people()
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
    warped = sitk.Resample(image, (size // step).tolist(), warp, sitk.sitkLinear, origin.tolist(), [step] * 3)
    features = sift.extract(to_volume(warped), threads=1)
    # Keep ROWS rotated rows, with their unrotated ones, from keypoints chosen at random.
    keypoint = np.cumsum(features.flags & ROTATED == 0) - 1
    order = np.argsort(rng.permutation(keypoint.max() + 1)[keypoint], kind="stable")
    write_key(path, features[np.sort(order[np.cumsum(features.flags[order] & ROTATED != 0) <= ROWS])])
