import itertools
import shutil
import subprocess

import nibabel
import numpy as np
import pytest
from blobs import RAS, agreement, read_nifti, restored, textured_scan
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from anatsim.errors import InputError
from anatsim.images import sift
from anatsim.images.keyfile import read_key, write_key
from anatsim.images.keyrows import read_plain_rows
from anatsim.io.tables import read_number_rows

FLIP = np.diag([-1, -1, 1, 1])


@pytest.fixture(scope="module")
def scan():
    """Synthetic. Its sides are even, so that its octaves are the same from either end."""
    return textured_scan((52, 56, 60))


@pytest.fixture(scope="module")
def features(scan):
    return sift.extract(scan)


@pytest.fixture(scope="module")
def text(scan, features, tmp_path_factory):
    path = tmp_path_factory.mktemp("key") / "five.key"
    write_key(path, features[:5], scan)
    return path.read_text()


def peer(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on the PATH")


def assert_close(found, expected):
    for name in ("positions", "scales", "frames", "eigenvalues", "flags", "descriptors"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-5, strict=True)


def assert_same_scan(imported, extracted):
    paired, _, rows = agreement(imported, extracted)
    assert paired > 0.97
    gaps = np.linalg.norm(imported.descriptors[:, None].astype(int) - extracted.descriptors[rows[::10]], axis=2)
    assert np.median(gaps.min(axis=0)) == 0 and gaps.min(axis=0).mean() < 4


@pytest.mark.parametrize("rows", [slice(None), slice(1), slice(0)])
def test_features_come_back_as_written(tmp_path, features, rows):
    write_key(tmp_path / "a.key", features[rows])
    assert_close(read_key(tmp_path / "a.key"), features[rows])


def test_positions_are_written_in_ras(text, features):
    table = np.loadtxt(text.splitlines()[6:])
    np.testing.assert_allclose(table[:, :3], features.positions[:5] * [-1, -1, 1], atol=1e-5)


def test_a_left_handed_world_file_of_featextract_matches_our_own_features(data):
    imported = read_key(data / "featextract/1000_SS.world.key")
    assert_same_scan(imported, sift.extract(read_nifti(data / "heads/oasis/1000_SS.nii.gz")))
    np.testing.assert_allclose(np.linalg.det(imported.rotated().frames), 1, atol=1e-4)


def test_the_voxel_and_world_files_of_one_scan_differ_only_in_origin(data):
    world, voxels = read_key(data / "featextract/1000_SS.world.key"), read_key(data / "featextract/1000_SS.key", "las")
    np.testing.assert_array_equal(voxels.descriptors, world.descriptors)
    np.testing.assert_allclose(voxels.frames, world.frames, atol=1e-5)
    np.testing.assert_allclose(world.positions - voxels.positions - [0, 286, -255], 0, atol=1e-3)


def test_a_short_header_means_voxels(data):
    with pytest.raises(InputError, match=r"short-header\.key: .*axis_order"):
        read_key(data / "featextract/short-header.key")
    assert len(read_key(data / "featextract/short-header.key", "RAS")) == 2960


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("flips", [(0, 0, 0), (1, 0, 0), (0, 1, 1)])
def test_a_voxel_file_in_any_declared_axis_order_matches_our_own_features(tmp_path, scan, order, flips):
    stored = restored(scan, order, flips)
    stored.affine[:3, 3] = 0
    write_key(tmp_path / "a.key", sift.extract_array(stored.array), stored, as_stored=True)
    axis_order = "".join(nibabel.aff2axcodes(FLIP @ stored.affine))
    assert_same_scan(read_key(tmp_path / "a.key", axis_order), sift.extract(stored))


def test_an_oblique_two_millimetre_file_of_featextract_matches_our_own_features(tmp_path):
    axes = Rotation.from_euler("xz", [15, 25], degrees=True).as_matrix() @ RAS * 2
    stored = restored(textured_scan((52, 56, 60), axes), (1, 2, 0), (1, 0, 0))
    nibabel.Nifti1Image(stored.array.T, FLIP @ stored.affine).to_filename(tmp_path / "a.nii")
    subprocess.run([peer("featExtract"), "-ws", "a.nii", "a.key"], cwd=tmp_path, check=True, capture_output=True)
    assert_same_scan(read_key(tmp_path / "a.key"), sift.extract(stored, 2))


def test_a_world_file_of_a_scan_without_a_qform_needs_its_axis_order(data, tmp_path):
    lines = (data / "featextract/1000_SS.key").read_text().splitlines()
    lines[3] = "# Feature Coordinate Space: millimeters (qto_xyz) : " + " ".join(map(str, np.eye(4).ravel()))
    (tmp_path / "a.key").write_text("\n".join(lines))
    with pytest.raises(InputError, match="axis_order"):
        read_key(tmp_path / "a.key")
    assert_close(read_key(tmp_path / "a.key", "LAS"), read_key(data / "featextract/1000_SS.key", "LAS"))


def test_a_left_handed_world_file_that_lost_its_matrix_is_not_mirrored_twice(data, tmp_path):
    lines = (data / "featextract/1000_SS.world.key").read_text().splitlines()
    (tmp_path / "a.key").write_text("\n".join(lines[4:]))
    with pytest.raises(InputError, match="mirrored"):
        read_key(tmp_path / "a.key", "LAS")


@pytest.mark.parametrize("axis_order", ["", "RA", "RLS", "XYZ", "RASS"])
def test_an_impossible_axis_order_is_refused(tmp_path, features, axis_order):
    write_key(tmp_path / "a.key", features, as_stored=True)
    with pytest.raises(InputError, match="no axis order"):
        read_key(tmp_path / "a.key", axis_order)


def test_featmatchmultiple_reads_our_files(tmp_path, scan, features):
    for name in ("a.key", "b.key"):
        write_key(tmp_path / name, features, scan)
    subprocess.run([peer("featMatchMultiple"), "a.key", "b.key"], cwd=tmp_path, check=True, capture_output=True)
    assert np.loadtxt(tmp_path / "feature_count.txt")[:, 1].tolist() == [len(features.rotated())] * 2
    assert np.loadtxt(tmp_path / "vote_count.txt")[0, 1] > 0.9 * len(features.rotated())


def test_only_our_own_file_is_replaced(tmp_path, features):
    write_key(tmp_path / "ours.key", features)
    write_key(tmp_path / "ours.key", features[:2])
    assert len(read_key(tmp_path / "ours.key")) == 2
    (tmp_path / "theirs.key").write_text("# featExtract 1.1\n")
    with pytest.raises(InputError, match="exists"):
        write_key(tmp_path / "theirs.key", features)
    assert (tmp_path / "theirs.key").read_text() == "# featExtract 1.1\n"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("My scan\n\n" + text.upper().replace("\n", "\n\n")).encode(),
        lambda text: text.replace("\t\n", "\n").replace("\t", " ").encode(),
        lambda text: text.replace("\t", ",").encode(),
        lambda text: text.replace(".", ",").encode(),
        lambda text: text.replace(".", ",").replace("\t", ";").encode(),
        lambda text: text.replace("\t63\t", "\t63.000000\t").encode(),
    ],
)
def test_a_file_saved_by_another_program_reads_the_same(tmp_path, text, features, save):
    (tmp_path / "a.key").write_bytes(save(text))
    assert_close(read_key(tmp_path / "a.key"), features[:5])


def with_field(text, column, value):
    lines = text.splitlines()
    fields = lines[7].split()
    fields[column] = value(fields) if callable(value) else value
    return "\n".join([*lines[:7], "\t".join(fields), *lines[8:]])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:-40], "line 11 has .* values"),
        (lambda text: text.replace("Features: 5", "Features: 999999999"), "announces 999999999 rows, but it holds 5"),
        (lambda text: text.replace("Features: 5", "Features: 4"), "announces 4 rows"),
        (lambda text: text.replace("version 1", "version 2"), "newer anatsim"),
        (lambda text: text.replace("(RAS) : 1.0", "(RAS) : 0.0"), "usable matrix"),
        (lambda text: "-----BEGIN PUBLIC KEY-----\n", r"not a \.key file"),
        (lambda text: with_field(text, 0, "nan"), "line 8 .* finite"),
        (lambda text: with_field(text, 5, "1e99"), "line 8 .* finite"),
        (lambda text: with_field(text, 0, "x"), "line 8"),
        (lambda text: with_field(text, 3, "0"), "line 8 .* scale"),
        (lambda text: with_field(text, 20, lambda fields: fields[21]), "line 8 .* ranks"),
        (lambda text: with_field(text, 20, lambda fields: str(int(fields[20]) + 256)), "line 8 .* ranks"),
        (lambda text: with_field(text, 20, "-1"), "line 8 .* whole number"),
    ],
)
@pytest.mark.parametrize("compiled", [False, True])
def test_a_damaged_file_is_refused_with_its_fault(tmp_path, text, damage, cause, compiled):
    (tmp_path / "a.key").write_text(damage(text))
    with pytest.raises(InputError, match=rf"a\.key: .*{cause}"):
        read_key(tmp_path / "a.key", compiled=compiled)


DECIMALS = st.from_regex(r"-?[0-9]{1,8}(\.[0-9]{0,6})?", fullmatch=True)


@given(
    st.lists(st.tuples(DECIMALS, DECIMALS, st.integers(-99, 10**9).map(str)), min_size=1, max_size=4),
    st.sampled_from(" \t"),
    st.sampled_from(["\n", "\t\n", "\r\n"]),
)
def test_compiled_code_reads_plain_numbers_to_the_bit(rows, gap, end):
    found = read_plain_rows("".join(gap.join(row) + end for row in rows), len(rows), 2, 1, 1)
    assert found.reals.tobytes() == np.array([[float(a), float(b)] for a, b, _ in rows]).tobytes()
    assert found.integers.ravel().tolist() == [int(whole) for _, _, whole in rows]


@pytest.mark.parametrize(
    "line",
    ["", "1 2", "1 2 3 4", "1 2 3.5", "1-2 3", "1.2.3 4", "1,5 2 3", "1e2 2 3", "- 2 3", "1 2 3#", "1 2 " + "9" * 30],
)
def test_compiled_code_leaves_all_but_plain_rows_to_the_general_reader(line):
    assert read_plain_rows(f"100 200 300\n{line}\n", 2, 2, 1, 1) is None


@pytest.mark.parametrize("count", [0, 1, 3, 10**12])
def test_compiled_code_leaves_a_wrong_count_of_rows_to_the_general_reader(count):
    assert read_plain_rows("100 200 300\n" * 2, count, 2, 1, 1) is None


def test_both_readers_agree_on_a_file_of_featextract(data):
    lines = (data / "featextract/ch2.key").read_text().splitlines()[6:]
    plain, general = (
        read_plain_rows("\n".join([*lines, ""]), len(lines), 16, 65, 7),
        read_number_rows(lines, 16, 65, first_line=7),
    )
    assert plain.reals.tobytes() == general.reals.tobytes()
    assert np.array_equal(plain.integers, general.integers) and plain.lines == general.lines


@given(st.lists(st.tuples(st.integers(0, 900), st.integers(0, 9), st.text('-.,;e09 \t\n#"é', max_size=4)), max_size=4))
def test_any_edit_gives_valid_features_or_an_input_error(tmp_path_factory, text, edits):
    original = text
    for at, length, inserted in edits:
        text = text[:at] + inserted + text[at + length :]
    path = tmp_path_factory.getbasetemp() / "edited.key"
    path.write_bytes(text.encode())
    try:
        found = read_key(path, "LAS", compiled=True)
    except InputError:
        assert text != original
    else:
        assert np.isfinite(found.positions).all() and (np.sort(found.descriptors) == np.arange(64)).all()
