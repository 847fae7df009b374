import itertools
import subprocess
import sys
import tracemalloc
from dataclasses import astuple, replace

import numpy as np
import pytest
from blobs import RAS, agreement, blob_scan, read_nifti, restored, textured_scan, world_points
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import correlate1d, gaussian_filter
from scipy.spatial.transform import Rotation

from anatsim.images import sift
from anatsim.images.features import BRIGHT, Features
from anatsim.images.keyfile import read_key
from anatsim.images.sift import layout, pyramid
from anatsim.io.volume import Volume

OBLIQUE = Rotation.from_euler("xyz", [20, -10, 15], degrees=True).as_matrix()
TILTED = np.array([[0.9, 0, 0], [0, 0.9, 0.6], [0, 0, 1.8]])


def assert_same(a, b):
    assert len(a) > 20
    for left, right in zip(astuple(a), astuple(b), strict=True):
        np.testing.assert_array_equal(left, right)


@pytest.mark.parametrize(
    ("image", "key"), [("featextract/ch2.nii.gz", "ch2.key"), ("heads/oasis/1000_SS.nii.gz", "1000_SS.key")]
)
def test_the_stored_array_gives_the_rows_of_featextract_in_their_order(data, image, key):
    table = np.loadtxt(data / "featextract" / key, skiprows=6)
    expected = Features(
        table[:, :3], table[:, 3], table[:, 4:13], table[:, 13:16], table[:, 16].astype(int), table[:, 17:]
    )
    found = sift.extract_array(read_nifti(data / image).array)
    paired, identical, rows = agreement(expected, found)
    assert paired >= 0.99 and identical >= 0.98
    assert len(found) <= 1.01 * len(expected)
    assert (np.diff(rows) > 0).mean() > 0.999
    np.testing.assert_allclose(found.eigenvalues[0], expected.eigenvalues[0], atol=1e-4)
    np.testing.assert_allclose(np.abs(found.frames[0].ravel()), np.abs(expected.frames[0]), atol=1e-3)


def test_a_ras_head_at_one_millimetre_keeps_the_descriptors_of_featextract(data):
    head = read_nifti(data / "featextract/ch2.nii.gz")
    found = sift.extract(Volume(head.array, np.diag([-1.0, -1, 1, 1])))
    paired, identical, _ = agreement(read_key(data / "featextract/ch2.key", "RAS"), found)
    assert paired >= 0.99 and identical >= 0.98


@given(st.tuples(st.integers(1, 24), st.integers(4, 40), st.integers(1, 24)), st.integers(0, 5))
def test_the_blur_is_a_separable_convolution_with_zero_padding(shape, level):
    expected = np.random.default_rng(0).random(shape)
    source, target = layout.Level.zeros(shape), layout.Level.zeros(shape)
    source.interior[:] = expected
    taps = pyramid.TAPS[level]
    pyramid.blur(source, target, taps, layout.spans_of(expected), range(shape[0]))
    for axis in range(3):
        expected = correlate1d(expected, [*taps[:0:-1], *taps], axis, mode="constant")
    np.testing.assert_allclose(target.interior, expected, atol=1e-6)
    assert np.count_nonzero(target.stored) == expected.size


@pytest.mark.parametrize(
    ("shape", "axes", "spacing"),
    [
        ((60, 61, 62), RAS, 1),
        ((30, 80, 81), np.diag([0.75, 0.75, 2]), 1),
        ((50, 51, 52), OBLIQUE * [1.2, -1.2, 1.2], 1),
        ((36, 70, 71), TILTED, 1),
        ((60, 61, 62), RAS, 0.7),
    ],
)
def test_a_blob_is_found_at_its_true_position_and_size_on_any_grid(shape, axes, spacing):
    centre = [3.3, -4.6, 2.2]
    found = sift.extract(blob_scan(shape, axes, [centre]), spacing)
    found = found[found.flags & BRIGHT != 0]
    nearest = np.linalg.norm(found.positions - centre, axis=1).argmin()
    np.testing.assert_allclose(found.positions[nearest], centre, atol=0.1)
    # The scale-normalised Laplacian of a blob peaks at sqrt(2/3) sigma; a difference is named by its finer level.
    assert found.scales[nearest] == pytest.approx(2 * 3 * (2 / 3) ** 0.5 / 2 ** (1 / 6), rel=0.1)


def test_moving_a_scan_moves_its_features_with_it():
    scan = textured_scan()
    motion = np.eye(4)
    motion[:3] = np.column_stack([OBLIQUE, [10, -20, 30]])
    before, after = (sift.extract(Volume(scan.array, m @ scan.affine)).rotated() for m in (np.eye(4), motion))
    np.testing.assert_array_equal(after.descriptors, before.descriptors)
    np.testing.assert_allclose(after.positions, before.positions @ OBLIQUE.T + motion[:3, 3], atol=1e-4)
    np.testing.assert_allclose(after.frames, before.frames @ OBLIQUE.T, atol=1e-5)
    np.testing.assert_allclose(np.linalg.det(after.frames), 1, atol=1e-4)


@pytest.mark.parametrize(
    "axes", [RAS, OBLIQUE * [0.9, 1.1, 1.3], TILTED * 0.9, Rotation.from_euler("z", 45, degrees=True).as_matrix()]
)
def test_all_48_storage_orders_give_the_same_features(axes):
    scan = textured_scan((45, 50, 53), axes)
    expected = sift.extract(scan, threads=1)
    assert len(expected) > 20
    for order, flips in itertools.product(itertools.permutations(range(3)), itertools.product((0, 1), repeat=3)):
        found = sift.extract(restored(scan, order, flips), threads=1)
        np.testing.assert_array_equal(found.descriptors, expected.descriptors)
        np.testing.assert_allclose(found.positions, expected.positions, atol=1e-4)
        np.testing.assert_allclose(found.frames, expected.frames, atol=1e-5)


def test_neither_threads_nor_slabs_change_the_result(monkeypatch):
    array = textured_scan((401, 48, 48)).array
    whole = sift.extract_array(array, threads=1)
    assert_same(whole, sift.extract_array(array, threads=3))
    monkeypatch.setattr(layout, "SLAB_VOXELS", 1)
    assert len(list(layout.slabs(array.shape))) == 5
    assert_same(whole, sift.extract_array(array, threads=2))


@pytest.mark.parametrize("offset", [-1000, -1024, -3000, 20000])
def test_an_intensity_offset_changes_nothing(offset):
    scan = textured_scan((36, 60, 60), TILTED)
    assert_same(sift.extract(scan), sift.extract(replace(scan, array=scan.array + offset)))


@pytest.mark.parametrize("gain", [2.0**-70, 2.0**70])
def test_the_unit_of_intensity_changes_nothing(gain):
    array = textured_scan().array
    assert_same(sift.extract_array(array), sift.extract_array(array * gain))


@pytest.mark.parametrize("padding", [-1500, -3024, -32768])
def test_the_padding_around_a_ct_counts_as_air(padding):
    scan = textured_scan((50, 80, 80))
    radius = np.linalg.norm(world_points(scan.array.shape, scan.affine)[..., :2], axis=-1)
    ct = np.where(radius < 30, scan.array - 500, -1000).astype(np.int16)
    padded = np.where(radius < 38, ct, padding).astype(np.int16)
    assert_same(sift.extract(replace(scan, array=ct)), sift.extract(replace(scan, array=padded)))


def test_the_cut_faces_of_a_tilted_scan_give_no_keypoints():
    scan = textured_scan((40, 70, 70), TILTED)
    found = sift.extract(scan)
    normal = np.cross(TILTED[:, 2], TILTED[:, 0])
    normal /= np.linalg.norm(normal)
    depth = 35 * abs(TILTED[:, 1] @ normal) - np.abs(found.positions @ normal)
    assert len(found) > 20 and (depth >= 2 * found.scales).all()


@pytest.mark.parametrize(("inside", "noise"), [(777.7, 0), (777.7, 1e-3), (0, 1e-9)])
def test_rounding_noise_in_a_flat_region_gives_no_keypoints(inside, noise):
    texture = textured_scan((70, 70, 70), RAS * 1.3)
    radius = np.linalg.norm(world_points(texture.array.shape, texture.affine), axis=-1)
    array = np.select([radius < 40, radius < 43], [inside + noise * texture.array / 500, 777.7])
    found = sift.extract(replace(texture, array=array))
    assert not ((np.linalg.norm(found.positions, axis=1) < 22) & (found.scales < 8)).any()


@pytest.mark.parametrize(
    "array", [np.zeros((30, 30, 30)), np.ones((5, 40, 40)), np.ones((1, 1, 1)), np.ones((0, 9, 9))]
)
def test_a_blank_or_tiny_array_has_no_features(array):
    found = sift.extract_array(array)
    assert found.descriptors.shape == (0, 64) and found.frames.shape == (0, 3, 3)


@pytest.mark.parametrize("seed", range(6))
def test_leaving_out_the_background_changes_no_bit(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    array = np.zeros((71, 110, 50), np.float32)
    for k, j in rng.integers(0, [60, 95], (6, 2)):  # islands, of which some touch the border
        island = array[k : k + rng.integers(1, 25), j : j + rng.integers(1, 25), 10:40]
        island[:] = gaussian_filter(rng.normal(size=island.shape), 2)
    found = sift.extract_array(array)
    monkeypatch.setattr(layout, "spans_of", lambda array: np.tile([0, array.shape[1]], (len(array), 1)))
    assert len(found) > 0
    for own, whole in zip(astuple(found), astuple(sift.extract_array(array)), strict=True):
        assert own.tobytes() == whole.tobytes()


def test_a_constant_scan_has_no_features():
    assert len(sift.extract(Volume(np.full((40, 40, 40), -1000, np.int16), np.diag([1.5, 1.5, 1.5, 1])))) == 0


def test_the_memory_estimate_grows_at_least_as_fast_as_the_arrays():
    def measure(depth):
        scan = textured_scan((depth, 60, 60), RAS * 1.5)
        tracemalloc.start()
        sift.extract(scan, threads=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([peak, sift.working_bytes(scan.array.shape, scan.affine, 1)])

    sift.extract(textured_scan())
    used, estimated = measure(400) - measure(100)
    assert used <= estimated < 2 * used


def test_a_long_ct_needs_under_seven_gigabytes():
    assert sift.working_bytes((2000, 512, 512), np.eye(4), 1) < 7e9


def test_numba_is_imported_only_to_extract():
    script = "import sys; from anatsim.images import add, sift; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "numpy" in loaded and "numba" not in loaded


def test_compiled_kernels_load_without_the_compiler_and_give_the_same_features(tmp_path):
    scan = textured_scan((52, 56, 60))
    np.save(tmp_path / "scan.npy", scan.array)
    script = (
        "import sys, numpy; from anatsim.images import sift; found = sift.extract_array(numpy.load('scan.npy'));"
        "numpy.save('found.npy', found.descriptors); assert 'numba.np.linalg' not in sys.modules"
    )
    expected = sift.extract_array(scan.array).descriptors
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert len(expected) and np.array_equal(np.load(tmp_path / "found.npy"), expected)
