"""Synthetic DICOM series whose values are a known function of position, so that any misplaced slice shows."""

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

AXIAL = (1, 0, 0, 0, 1, 0)
ROWS, COLUMNS = 12, 10
PIXEL = (1.5, 2.0)  # between rows, between columns


def ramp(points):
    """Linear, so interpolation between slices is exact; unequal in x, y and z, so no mirroring keeps it."""
    return 2000 + np.asarray(points) @ (3.0, 7.0, 11.0)


def error_of(volume, offset=0):
    """The largest difference between a volume and the ramp at its voxels' centres."""
    k, j, i = np.indices(volume.array.shape)
    points = np.stack([i, j, k], axis=-1) @ volume.affine[:3, :3].T + volume.affine[:3, 3]
    return abs(volume.array - offset - ramp(points)).max()


def plane_values(position, orientation=AXIAL, size=(ROWS, COLUMNS)):
    row, column = np.indices(size)
    along, down = np.reshape(orientation, (2, 3))
    return ramp(position + column[..., None] * PIXEL[1] * along + row[..., None] * PIXEL[0] * down)


def decimals(numbers):
    return [f"{number:.6f}" for number in numbers]


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def image(pixels, **attributes):
    dataset = item(
        SOPClassUID=uid.MRImageStorage,
        SOPInstanceUID=uid.generate_uid(),
        PatientName="Secret^Name",
        PatientBirthDate="19170417",
        PatientID="P1",
        StudyInstanceUID="1.2.3",
        SeriesInstanceUID="1.2.3.4",
        SeriesDescription="ramp",
        Modality="MR",
        ImageType=["ORIGINAL", "PRIMARY", "M"],
    )
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.set_pixel_data(np.round(pixels).astype(np.int16), "MONOCHROME2", 16, generate_instance_uid=False)
    dataset.update(attributes)
    return dataset


def one_slice(position, orientation=AXIAL, store=lambda values: values, **attributes):
    """`position` is a point, or a height; `store` turns the ramp into stored values."""
    position = (0, 0, position) if np.isscalar(position) else position
    geometry = {
        "ImagePositionPatient": decimals(position),
        "ImageOrientationPatient": decimals(orientation),
        "PixelSpacing": list(PIXEL),
    }
    return image(store(plane_values(position, orientation)), **(geometry | attributes))


def stack(positions=range(0, 24, 3), offset=0, first=1, **attributes):
    attributes.setdefault("store", lambda values: values + offset)
    return [
        one_slice(position, InstanceNumber=number, **attributes) for number, position in enumerate(positions, first)
    ]


def enhanced(frames):
    """One Enhanced file from (height, echo time, slope) for each frame. The ramp gets ten times the echo time."""
    pixels = [(plane_values((0, 0, z)) + 10 * echo) / slope for z, echo, slope in frames]
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=list(AXIAL))],
        PixelMeasuresSequence=[item(PixelSpacing=list(PIXEL))],
    )
    each = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, z])],
            MREchoSequence=[item(EffectiveEchoTime=echo)],
            PixelValueTransformationSequence=[item(RescaleSlope=slope, RescaleIntercept=0)],
        )
        for z, echo, slope in frames
    ]
    return image(
        np.array(pixels),
        SOPClassUID=uid.EnhancedMRImageStorage,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=each,
    )


def save(folder, datasets, prefix="IM"):
    """Files without an extension, whose names say nothing of their order. Returns their paths, as `datasets` go."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{prefix}{name}" for name in np.random.default_rng(0).permutation(len(datasets))]
    for dataset, path in zip(datasets, paths, strict=True):
        dataset.save_as(path, enforce_file_format=True)
    return paths
