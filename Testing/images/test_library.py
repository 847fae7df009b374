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
        add(library, [folder])
        pairs = audit_library(library, neighbour_graph(library)).pairs
        assert [(pair.a, pair.b, pair.evidence.verdict) for pair in pairs] == [(1, later.new[0], "same-image")]


def test_a_source_that_goes_bad_keeps_its_features(tmp_path):
    path = tmp_path / "a.key"
    write_key(path, random_features(0))
    with Library(tmp_path / "library", create=True) as library:
        add(library, [path])
        path.write_bytes(path.read_bytes()[:5000])
        add(library, [path])
        assert len(library.features(library.image(1))) == 300
        assert "keeps its earlier features" in library.skipped()[0].reason


def test_cancelling_keeps_what_was_finished(tmp_path):
    for i in range(30):
        write_key(tmp_path / f"{i}.key", random_features(i, 50))

    def cancel(stage, done, total):
        if stage == "Extracting features" and done:
            raise Cancelled

    with Library(tmp_path / "library", create=True) as library:
        with pytest.raises(Cancelled):
            add(library, [tmp_path], progress=cancel)
        kept = len(library.images())
        assert 0 < kept < 30
        assert len(add(library, [tmp_path]).new) == 30 - kept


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
            db.execute("PRAGMA user_version = 2" if kind == "newer" else "CREATE TABLE Images (Filename)")
    before = path.read_bytes()
    with pytest.raises(InputError, match="newer" if kind == "newer" else "not an anatsim library"):
        Library(path, create=True)
    assert path.read_bytes() == before


def test_a_version_1_library_opens_whole(tmp_path):
    """The fixture is synthetic: 40 rows of random_features(0), a rescan of them, and a stranger."""
    with Library(shutil.copy(FIXTURE, tmp_path)) as library:
        images = library.images()
        assert [(image.id, image.label, image.tags["PatientID"]) for image in images] == [
            (1, "first", "SYNTH-1"),
            (2, "again", "SYNTH-2"),
            (3, "stranger", "SYNTH-3"),
        ]
        assert (library.spacing, library.skipped()[0].reason) == (1.0, "blank")
        assert np.array_equal(library.features(images[0]).descriptors, random_features(0, 40).descriptors)
        (pair,) = audit_library(library, neighbour_graph(library)).pairs
        assert (pair.a, pair.b, pair.review) == (1, 2, "confirmed")
