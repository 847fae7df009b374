import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from scan_builders import head, library_of, put, random_features, rescan, save_head

from anatsim import Cancelled, InputError
from anatsim.images import Library, add, audit_library, extract, neighbour_graph, write_key
from anatsim.images.phantoms import write_series

FIXTURE = Path(__file__).parents[1] / "fixtures/library-v1.anatsim"


def test_adding_follows_new_bad_touched_changed_copied_moved_and_missing_files(tmp_path):
    folder = tmp_path / "scäns"
    a, b, c = (save_head(folder / f"{name}.nii.gz", name) for name in "abc")
    (folder / "cut.nii.gz").write_bytes(a.read_bytes()[:50_000])
    with Library(tmp_path / "library", create=True) as library:
        assert add(library, [folder]).new == [1, 2, 3]
        (skip,) = library.skipped()
        assert skip.source.endswith("cut.nii.gz") and "truncated" in skip.reason
        assert np.array_equal(library.features(library.image(1)).descriptors, extract(head("a")).rotated().descriptors)

        stages = set()
        again = add(library, [folder], progress=lambda stage, done, total: stages.add(stage))
        assert (again.found, again.new, library.skipped()) == ([1, 2, 3], [], [skip])
        assert "Extracting features" not in stages

        library.mark("pair-1-2", "confirmed")
        library.mark("pair-1-3", "confirmed")
        os.utime(a, (0, 0))
        shutil.copy(a, folder / "copy.nii.gz")
        save_head(b, "someone else")
        c.rename(folder / "renamed.nii.gz")
        (folder / "cut.nii.gz").unlink()
        later = add(library, [folder])
        assert (len(later.new), later.changed, later.moved, library.skipped()) == (1, [2], [3], [])
        assert library.marks() == {"pair-1-3": "confirmed"}

        a.unlink()
        assert 1 not in add(library, [folder]).found
        assert len(library.features(library.image(1))) and library.image(1).voxels == library.image(*later.new).voxels


def test_a_source_that_goes_bad_keeps_its_features(tmp_path):
    path = tmp_path / "a.key"
    write_key(path, random_features(0))
    with Library(tmp_path / "library", create=True) as library:
        add(library, [path])
        path.write_bytes(path.read_bytes()[:5000])
        add(library, [path])
        assert len(library.features(library.image(1))) == 300
        assert "keeps its earlier features" in library.skipped()[0].reason


def test_cancelling_keeps_what_was_finished(tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # so that fewer files have ended than are stored together
    for i in range(60):
        write_key(tmp_path / f"{i}.key", random_features(i, 50))
    finished = []

    def cancel(stage, done, total):
        if stage == "Extracting features" and done:
            finished.append(done)
            raise Cancelled

    with Library(tmp_path / "library", create=True) as library:
        with pytest.raises(Cancelled):
            add(library, [tmp_path], progress=cancel)
        kept = len(library.images())
        assert [kept] == finished and kept < 60
        assert len(add(library, [tmp_path]).new) == 60 - kept


def test_a_removed_image_is_gone_from_the_file_and_its_id_is_not_used_again(tmp_path):
    secret = random_features(1)
    with library_of(tmp_path / "library", {"kept": random_features(0)}) as library:
        put(library, "secret-name", secret, PatientID="SECRET-ID")
        audit_library(library, neighbour_graph(library))
        traces = [b"secret-name", b"SECRET-ID", secret.descriptors[5].tobytes(), secret.positions[5].tobytes()]
        assert all(trace in library.path.read_bytes() for trace in traces)
        library.remove([2])
        assert not any(trace in library.path.read_bytes() for trace in traces)
        assert put(library, "next", rescan(secret, 0)) == 3
        assert len(neighbour_graph(library).edges()) == 2


def test_removing_an_unknown_id_removes_nothing(tmp_path):
    with library_of(tmp_path / "library", {"a": random_features(0)}) as library:
        with pytest.raises(InputError, match="no image 9"):
            library.remove([1, 9])
        assert len(library.images()) == 1


def test_another_spacing_is_refused(tmp_path):
    Library(tmp_path / "library", 0.5, create=True).close()
    with Library(tmp_path / "library") as library:
        assert library.spacing == 0.5
    with pytest.raises(InputError, match=r"0\.5 mm"):
        Library(tmp_path / "library", 1.0)


@pytest.mark.parametrize("kind", ["newer", "other database", "image"])
def test_a_file_that_is_not_a_library_of_ours_is_refused_untouched(tmp_path, kind):
    path = tmp_path / "file.nii"
    if kind == "image":
        save_head(path, "a")
    else:
        if kind == "newer":
            shutil.copy(FIXTURE, path)
        with closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA user_version = 3" if kind == "newer" else "CREATE TABLE Images (Filename)")
    before = path.read_bytes()
    with pytest.raises(InputError, match="newer" if kind == "newer" else "not an anatsim library"):
        Library(path, create=True)
    assert path.read_bytes() == before


def test_two_files_of_one_size_and_date_that_swap_names_swap_features(tmp_path):
    a, b = (save_head(tmp_path / f"scans/{name}.nii", name) for name in "ab")
    for path in (a, b):
        os.utime(path, (0, 0))
    with Library(tmp_path / "library", create=True) as library:
        add(library, [a.parent])
        digests = [image.digest for image in library.images()]
        held = a.rename(tmp_path / "held")
        b.rename(a)
        held.rename(b)
        assert add(library, [a.parent]).changed == [1, 2]
        assert ([image.digest for image in library.images()], library.skipped()) == (digests[::-1], [])


def test_a_series_that_is_edited_spread_or_moved_and_completed_is_not_its_own_duplicate(tmp_path):
    scans = tmp_path / "scans"
    series = {name: write_series(head(name), scans / name, name) for name in "abcd"}
    for name in "bc":
        (tmp_path / name).mkdir()
        for file in series[name].files[-15:]:
            shutil.move(file, tmp_path / name)
    with Library(tmp_path / "library", create=True) as library:
        add(library, [scans])
        write_series(head("a"), scans / "a", "anonymised in place")
        shutil.move(tmp_path / "b", scans / "rest of b")
        shutil.copytree(tmp_path / "c", (scans / "c").rename(scans / "moved c"), dirs_exist_ok=True)
        write_series(head("e"), scans / "d", "the next disc, under the same file names")
        later = add(library, [scans])
        assert (sorted(later.changed), len(later.new)) == ([2, 3], 1)
        assert [image.tags["PatientID"][:4] for image in library.images()] == ["anon", "b", "c", "d", "the "]


def test_the_skips_of_a_moved_folder_are_listed_once(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/bad.nii").write_text("no image")
    with Library(tmp_path / "library", create=True) as library:
        add(library, [tmp_path / "old"])
        add(library, [(tmp_path / "old").rename(tmp_path / "new")])
        assert [Path(skip.source).parent.name for skip in library.skipped()] == ["new"]


def test_a_header_that_crashes_its_reader_ends_no_run(tmp_path):
    fields = "NDims = 4000\nTransformMatrix = 1 0 0 0 1 0 0 0 1\nNDims = 3\nDimSize = 9 9 9\nElementType = MET_UCHAR\n"
    (tmp_path / "bad.mha").write_text(f"{fields}ElementDataFile = LOCAL\n{'0' * 729}")
    save_head(tmp_path / "good.mha", "a")
    with Library(tmp_path / "library", create=True) as library:
        assert add(library, [tmp_path]).new == [1]
        assert [Path(skip.source).name for skip in library.skipped()] == ["bad.mha"]


@pytest.mark.parametrize("finding", ["pair-1", "pair-1-1", "conflict-1", "pair-1-99999999999999999999"])
def test_what_cannot_be_a_finding_is_not_marked(tmp_path, finding):
    with library_of(tmp_path / "library", {"a": random_features(0)}) as library, pytest.raises(InputError):
        library.mark(finding, "confirmed")
