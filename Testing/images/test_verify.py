from dataclasses import replace
from functools import cache

import distortions
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scan_builders import head, random_features, rescan, scan_of, to_image
from scipy import ndimage
from scipy.spatial.transform import Rotation

from anatsim import geometry
from anatsim.images import phantoms, read_image
from anatsim.images.features import Features
from anatsim.images.matching import align, model
from anatsim.images.matching.measure import agreement, measure
from anatsim.images.matching.measurement import Measurement
from anatsim.images.matching.scan import Scan
from anatsim.io import Volume


def verify(a, b, spacing=1.0, scans=2):
    a, b = (Scan(one, None, spacing) if isinstance(one, Features) else one for one in (a, b))
    return model.judge(measure(a, b), scans)


def without_sketch(scan):
    return scan.rows


@pytest.fixture(scope="module")
def image(data):
    return cache(lambda number: distortions.load(data / f"heads/oasis/{number}_SS.nii.gz"))


@pytest.fixture(scope="module")
def brain(image):
    return cache(lambda number: scan_of(image(number)))


@pytest.fixture(scope="module")
def real(data):
    """A scan by the end of its name, under a header that is turned and shifted at random."""

    @cache
    def read(name):
        (path,) = data.rglob(f"*{name}*")
        return scan_of(distortions.reposed(read_image(path), np.random.default_rng(len(name))))

    return read


phantom = cache(lambda *args, **options: scan_of(head(*args, **options)))


@given(st.integers(0, 999), st.booleans(), st.booleans())
def test_keypoints_alone_recover_any_pose_among_false_matches(seed, mirrored, negated):
    a = random_features(seed)
    view = align.mirror_image(a) if mirrored else a
    turn = Rotation.random(random_state=seed).as_matrix()
    moved = rescan((align.negative(view) if negated else view)[:90], seed, turn=turn)
    scans = Scan(a, None, 1.0), Scan(Features.joined([moved, random_features(seed + 1000, 210)]), None, 1.0)
    found = measure(*scans)
    evidence = model.judge(found, 2)
    assert (evidence.verdict, evidence.mirrored, evidence.affine) == ("same-person", mirrored, False)
    assert evidence.method == "keypoints"
    assert 80 <= evidence.matches <= 92
    transform = np.array(evidence.transform)
    assert np.allclose(transform[:3, :3], turn * ([-1, 1, 1] if mirrored else 1), atol=0.01)
    places = agreement(*scans, found)
    assert len(places.a) == evidence.matches
    assert np.linalg.norm(geometry.apply(transform, places.a) - places.b, axis=1).max() < 1.5


@given(st.integers(0, 999), st.integers(0, 40))
def test_unrelated_features_of_any_number_are_unknown(seed, count):
    assert verify(random_features(seed, count), random_features(seed + 1)).verdict == "unknown"


def test_tolerances_scale_with_the_spacing():
    a = random_features(0)
    b = rescan(a, 1)
    small = [replace(rows, positions=rows.positions / 8, scales=rows.scales / 8) for rows in (a, b)]
    assert verify(*small, 1 / 8).matches == verify(a, b).matches > 250


def test_the_negative_of_the_features_is_the_features_of_the_negative():
    volume = head(1)
    extracted = scan_of(Volume(-volume.array.astype(np.float32), volume.affine)).rows
    predicted = align.negative(phantom(1).rows)
    matches = align.match(predicted, extracted)
    same = matches[(matches.errors(np.eye(4)) < 0.01) & (matches.distances < 20)]
    assert len(same) > 0.9 * len(predicted)
    assert np.median(np.abs(same.a.frames - same.b.frames)) < 0.01


@pytest.mark.parametrize("seed", range(3))
def test_a_synthetic_head_in_a_reversed_contrast_is_found_in_any_pose(seed):
    rng, volume = np.random.default_rng(seed), head(2, scan=1)
    values = volume.array.astype(np.float32)
    inside = ndimage.binary_fill_holes(values > 0.15 * values.max())
    other = distortions.reposed(Volume(np.where(inside, values.max() - 0.7 * values, values), volume.affine), rng)
    evidence = verify(phantom(2), scan_of(other))
    assert (evidence.verdict, evidence.method, evidence.mirrored) == ("same-person", "sketch", False)
    expected = other.affine @ np.linalg.inv(volume.affine) @ verify(phantom(2), phantom(2, scan=1)).transform
    points = phantom(2).rows.positions
    assert np.abs(geometry.apply(np.array(evidence.transform), points) - geometry.apply(expected, points)).max() < 1.5


def test_synthetic_strangers_are_different_and_identical_twins_alike():
    assert verify(phantom(1), phantom(2)).verdict == "different"
    assert verify(phantom(151, 15, 1.0), phantom(152, 15, 1.0)).verdict == "alike"
    assert not verify(*(phantom(n, 16, phantoms.SIBLINGS) for n in (161, 162))).is_match


def test_a_head_the_size_of_a_mouse_matches_its_rescan_alone():
    a, again, other = (
        scan_of(Volume(v.array, np.diag([0.1] * 3 + [1]) @ v.affine)) for v in (head(1), head(1, scan=1), head(2))
    )
    assert a.spacing == pytest.approx(0.125, rel=1e-3)
    assert verify(a, again).verdict == "same-person"
    assert not verify(a, other).is_match


def test_strangers_who_are_as_alike_as_inbred_mice_are_not_joined():
    """Each is one symmetric head with noise of its own, so its blocks agree far better than any human strangers'."""
    volume = head(3)
    symmetric = (volume.array + volume.array[..., ::-1].astype(np.float32)) / 2
    spread = 0.25 * symmetric.max() * (symmetric > 0.15 * symmetric.max())
    noises = np.random.default_rng(0).standard_normal((2, *symmetric.shape), np.float32)
    a, b = (scan_of(Volume(symmetric + spread * noise, volume.affine)) for noise in noises)
    found = measure(a, b)
    assert model.judge(replace(found, control=None), 2).is_match
    assert not model.judge(found, 2).is_match


def test_a_larger_library_asks_for_more_evidence():
    found = measure(phantom(2), phantom(2, scan=1))
    scans = int(np.exp(min(model.score(found), 600)))
    assert Measurement.from_json(found.to_json()) == found
    assert [model.judge(found, n).is_match for n in (2, scans)] == [True, False]


@pytest.mark.parametrize("change", distortions.TRAINING_COPIES)
def test_a_copy_made_for_training_matches_with_or_without_its_header(change):
    copy = getattr(distortions, change)(to_image(head(4)), np.random.default_rng(0))
    for version in (copy, distortions.headerless(copy, None)):
        assert verify(phantom(4), scan_of(version)).is_match
    assert not verify(phantom(1), scan_of(version)).is_match


@pytest.mark.parametrize("change", ["rotated", "halved", "thick", "gamma", "noisy", "stretched"])
def test_a_distorted_real_rescan_matches_and_a_stranger_does_not(image, brain, change):
    changed = scan_of(getattr(distortions, change)(image(1025), np.random.default_rng(5)))
    for view in (lambda scan: scan, without_sketch):
        evidence = verify(view(brain(1005)), view(changed))
        assert (evidence.verdict, evidence.affine) == ("same-person", change == "stretched")
        assert not verify(view(brain(1008)), view(changed)).is_match


def test_a_real_copy_with_left_and_right_swapped_is_the_same_image_mirrored(image, brain):
    evidence = verify(brain(1005), scan_of(distortions.mirrored(image(1005), None)))
    assert (evidence.verdict, evidence.mirrored) == ("same-image", True)


@pytest.mark.parametrize(
    ("a", "b", "deformed"),
    [
        ("Subj3_T1", "Subj3_FL", False),
        ("patient01_study1_T1W", "patient01_study2_T2W", False),
        ("dataset19_exhMaster", "dataset19_cyc_1_9", True),
        ("104_ED", "104_ES", False),
        ("sub-glen_T2star", "sub-tokyoIngenia_T2star", False),
    ],
)
def test_one_real_person_matches_across_contrasts_and_postures(real, a, b, deformed):
    found = measure(real(a), real(b))
    evidence = model.judge(found, 100)
    assert (evidence.verdict, evidence.mirrored, evidence.deformed) == ("same-person", False, deformed)
    places = agreement(real(a), real(b), found)
    misses = np.linalg.norm(geometry.apply(np.array(evidence.transform), places.a) - places.b, axis=1)
    assert len(misses) > 20 and np.median(misses) < (8 if deformed else 3)


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        ("1005_SS", "1001_SS", "different"),
        ("Subj3_T1", "Subj4_FL", "different"),
        ("1005_SS", "patient01_study2_T2W", "different"),
        ("Subj3_T1", "dataset19_exhMaster", "unknown"),
        ("104_ED", "105_ED", "unknown"),
        ("STS_002_CT", "STS_002_PET", "unknown"),
    ],
)
def test_only_the_same_anatomy_in_one_pose_can_be_different(real, a, b, verdict):
    assert verify(real(a), real(b)).verdict == verdict


@pytest.mark.parametrize("lead", ["plain", "none"])
def test_a_glance_settles_real_strangers_and_not_a_breathing_liver(real, lead):
    assert not measure(real("1005_SS"), real("1001_SS"), lead).thorough
    assert model.judge(measure(real("dataset18_cyc_3_10"), real("dataset18_exhMaster"), lead), 100).is_match


def test_a_glance_does_not_take_a_copy_of_half_the_size_for_a_stranger(data):
    image = distortions.load(data / "heads/ixi/IXI014-HH-1236_T1.nii.gz")  # its voxels are 2 mm
    copy = distortions.headerless(distortions.cropped(image, np.random.default_rng(0)), None)
    assert model.judge(measure(scan_of(image), scan_of(copy), "plain"), 100).is_match


def test_keypoints_alone_refute_real_strangers_but_not_a_breathing_liver(real):
    assert verify(real("1005_SS").rows, real("1001_SS").rows).verdict == "different"
    assert verify(real("dataset19_exhMaster").rows, real("dataset19_cyc_1_9").rows).verdict in ("alike", "unknown")


@pytest.mark.parametrize(("number", "axis"), [(1001, 0), (1005, 0), (1001, 1), (1005, 1), (1107, 1), (1107, 2)])
def test_opposite_halves_of_one_real_brain_accuse_nobody(image, number, axis):
    whole = sitk.DICOMOrient(image(number), "RAS")
    middle, before = round(ndimage.center_of_mass(sitk.GetArrayViewFromImage(whole))[2 - axis]), (slice(None),) * axis
    halves = [scan_of(whole[(*before, part)]) for part in (slice(0, middle), slice(middle, None))]
    assert verify(*halves).verdict == "unknown"


def test_a_thick_projection_accuses_nobody(data):
    volume = read_image(sorted((data / "heads/ixi").iterdir())[0])
    projected = Volume(ndimage.maximum_filter1d(volume.array, 8, axis=0), volume.affine)
    assert verify(scan_of(volume), scan_of(projected)).verdict != "different"


@pytest.mark.slow
@pytest.mark.parametrize("shared", ["on_table", "in_coil", "defaced"])
def test_shared_hardware_or_defacing_neither_joins_strangers_nor_hides_a_rescan(data, image, shared):
    add = getattr(distortions, shared)
    a, b = (scan_of(add(distortions.load(path))) for path in sorted((data / "heads/ixi").iterdir())[4:6])
    first, again = (scan_of(add(image(number))) for number in (1005, 1025))
    for view in (lambda scan: scan, without_sketch):
        assert not verify(view(a), view(b)).is_match
        assert verify(view(first), view(again)).verdict == "same-person"
    assert not verify(a.rows, rescan(b.rows, 0, noise=0, error=0)).is_match  # nor where the table has moved


@pytest.mark.slow
@pytest.mark.parametrize("nonlinear", [False, True])
def test_one_template_and_its_mask_do_not_join_strangers(image, nonlinear):
    placed = [distortions.normalised(image(number), image(1101), nonlinear) for number in (1005, 1025, 1008)]
    for images in (placed, [distortions.masked(one, image(1101)) for one in placed]):
        first, again, stranger = map(scan_of, images)
        for view in (lambda scan: scan, without_sketch):
            assert verify(view(first), view(again)).verdict == "same-person"
            assert not verify(view(first), view(stranger)).is_match
