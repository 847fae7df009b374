import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scan_builders import head
from scipy import ndimage

from anatsim import geometry
from anatsim.images import read_image, sift, sketch_loops
from anatsim.images.matching.blocks import SIDE, Layer, Search
from anatsim.images.matching.fitting import Smoother
from anatsim.images.sketch import Sketch, sketch_of
from anatsim.io import Volume


def sketched(volume):
    return sketch_of(sift.standardise(volume, 1.0), volume.affine[:3, :3])


def texture(seed, side=30):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal([side] * 3), 1)
    return np.sign(noise).astype(np.int8)


@given(st.tuples(*[st.integers(1, 14)] * 3), st.integers(0, 1000))
def test_the_compiled_loops_agree_with_scipy(shape, seed):
    values = np.random.default_rng(seed).integers(3, size=shape).astype(np.float32)
    blurred = values
    for axis in range(3):
        blurred = ndimage.correlate1d(blurred, np.array([1, 4, 6, 4, 1]) / 16, axis, mode="nearest")
    assert np.array_equal(sketch_loops.blurred(values), blurred)
    assert np.array_equal(sketch_loops.flooded(values == 0), ~ndimage.binary_fill_holes(values != 0))
    k, j, i = np.array(shape) // 2
    blocks = values[: 2 * k, : 2 * j, : 2 * i].reshape(k, 2, j, 2, i, 2)
    expected = [each.mean(axis=(1, 3, 5)) for each in (blocks, blocks != 0)]
    assert np.array_equal(sketch_loops.halved(values), expected)


def test_a_sketch_comes_back_from_its_bytes():
    sketch = sketched(head(1))
    again = Sketch.from_bytes(sketch.to_bytes())
    assert all(map(np.array_equal, again.layers, sketch.layers))
    assert np.array_equal(again.affine, sketch.affine) and np.array_equal(again.thumbnails, sketch.thumbnails)
    assert (again.blur, again.cut, again.volume) == (sketch.blur, sketch.cut, sketch.volume)


def test_gain_and_offset_leave_a_sketch_as_it_is():
    volume = head(1)
    ours, theirs = sketched(volume), sketched(Volume(volume.array * np.float32(0.25) - 1000, volume.affine))
    assert np.mean(ours.layers[0] == theirs.layers[0]) > 0.999


@pytest.mark.parametrize(("factor", "sign"), [(3.0, 1), (-0.7, -1)])
def test_a_bright_or_dark_spot_has_its_sign_at_its_place(factor, sign):
    volume, spot = head(1), np.array([38, 50, 40])
    distances = np.linalg.norm(np.moveaxis(np.indices(volume.array.shape), 0, -1)[..., ::-1] - spot, axis=-1)
    uniform = np.where(distances < 22, np.median(volume.array[distances < 22]), volume.array)
    sketch = sketched(Volume(uniform * (1 + factor * np.exp(-(distances**2) / 18)), volume.affine))
    for number, layer in enumerate(sketch.layers):
        i, j, k = np.rint(geometry.apply(np.linalg.inv(sketch.affine_of(number)) @ volume.affine, spot)).astype(int)
        assert layer[k, j, i] == sign


@pytest.mark.parametrize("number", range(3))
def test_a_real_heads_sketch_holds_no_skin(data, number):
    volume = read_image(sorted((data / "heads/ixi").iterdir())[number])
    sketch = sketched(volume)
    tissue = ndimage.binary_closing(
        np.pad(volume.array > 0.1 * np.percentile(volume.array, 95), 3, "edge"), iterations=2
    )
    tissue = np.array([ndimage.binary_fill_holes(plane) for plane in tissue[3:-3, 3:-3, 3:-3].transpose(1, 0, 2)])
    depth = ndimage.distance_transform_edt(tissue.transpose(1, 0, 2), volume.spacing[::-1])
    skin = geometry.apply(volume.affine, np.argwhere((depth > 0) & (depth < 2.5))[:, ::-1])
    voxels = geometry.apply(np.linalg.inv(sketch.affine), skin)[:, ::-1].T
    assert np.mean(ndimage.map_coordinates(sketch.layers[0], voxels, order=0) != 0) < 0.05


@given(st.integers(0, 99), st.tuples(*[st.integers(-3, 3)] * 3), st.sampled_from([1, -1]))
def test_a_shifted_block_is_found_whatever_the_sign_of_its_contrast(seed, shift, sign):
    source = texture(seed)
    target = sign * np.roll(source, shift[::-1], (0, 1, 2))
    place = np.array([[14.5, 15.5, 13.5]])
    search = Search(Layer(source.copy, np.eye(4)), Layer(target.copy, np.eye(4)), place, np.eye(4)[None], reach=4)
    found, peak = search.best(place[None], pull=0)
    assert peak == 1 and np.abs(found - place - shift).max() < 0.3


@given(st.integers(0, 99))
def test_counting_bits_gives_the_mean_product_of_signs(seed):
    source, target, place = texture(seed), texture(seed + 100), np.array([[14.5, 15.5, 13.5]])
    search = Search(Layer(source.copy, np.eye(4)), Layer(target.copy, np.eye(4)), place, np.eye(4)[None], reach=2)
    windows = np.lib.stride_tricks.sliding_window_view(target[8:20, 10:22, 9:21], [SIDE] * 3)
    products = np.abs((windows * source[10:18, 12:20, 11:19]).mean(axis=(3, 4, 5)))
    assert search.best(place[None], pull=0)[1] == pytest.approx(products.max())
    assert search.chance == pytest.approx(products.mean())


def test_a_place_has_no_say_on_its_own_predicted_shift():
    places = np.random.default_rng(0).uniform(0, 60, (300, 3))
    shifts, weights = np.tile([1.0, -2.0, 0.5], (300, 1)), np.ones(300)
    shifts[7] = 50
    assert np.allclose(Smoother(places, 15.0, 300).from_others(shifts, weights)[7], [1, -2, 0.5], atol=0.05)
