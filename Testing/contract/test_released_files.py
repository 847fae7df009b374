"""What the releases stored and computed, from synthetic data. The fixtures are never written again."""

import json
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from anatsim import images, shape

FIXTURES = Path(__file__).parents[1] / "fixtures"
ARRAYS = {
    "descriptors": "u1",
    "positions": "<f4",
    "scales": "<f4",
    "frames": "<f4",
    "eigenvalues": "<f4",
    "flags": "u1",
}


@pytest.fixture
def reviewed(tmp_path):
    """Four heads, audited and with two marks, and a skipped file. Images 1 and 3 are one person, and 2 and 4 copies."""
    path = tmp_path / "reviewed.anatsim"
    path.write_bytes(lzma.decompress((FIXTURES / "reviewed-0.1.1.anatsim.xz").read_bytes()))
    return path


def test_a_released_library_keeps_every_image_and_feature(reviewed, cli):
    with closing(sqlite3.connect(reviewed)) as db:
        stored = db.execute("SELECT id, path, part, label, features, imported, tags FROM images").fetchall()
        rows = db.execute(f"SELECT image, rotated, {', '.join(ARRAYS)} FROM features").fetchall()
        skipped = db.execute("SELECT path, reason FROM skipped").fetchall()
    assert (len(stored), len(rows), len(skipped)) == (4, 8, 1)

    listed = cli("images", "list", reviewed)
    fields = ["id", "source", "part", "label", "features", "imported", "tags"]
    assert [[image[field] for field in fields] for image in listed["images"]] == [
        [*row[:-1], json.loads(row[-1])] for row in stored
    ]
    assert [(skip["source"], skip["reason"]) for skip in listed["skipped"]] == skipped
    with images.Library(reviewed) as library:
        assert library.spacing == 1
        for image, rotated, *blobs in rows:
            features = library.features(library.image(image), rotated=bool(rotated))
            for (name, kind), blob in zip(ARRAYS.items(), blobs, strict=True):
                assert np.array_equal(getattr(features, name).ravel(), np.frombuffer(blob, kind))


def test_a_library_of_format_2_keeps_its_sketches_and_marks(tmp_path, cli):
    """It holds two scans of one synthetic head."""
    path = tmp_path / "sketched.anatsim"
    path.write_bytes(lzma.decompress((FIXTURES / "sketched-0.2.0.anatsim.xz").read_bytes()))
    (pair,) = cli("images", "audit", path)["pairs"]
    assert (pair["verdict"], pair["method"], pair["review"]) == ("same-person", "sketch", "confirmed")


def test_a_released_library_keeps_its_findings_and_marks(reviewed, cli):
    audit = cli("images", "audit", reviewed)
    assert {pair["finding"]: (pair["verdict"], pair["review"]) for pair in audit["pairs"]} == {
        "pair-1-3": ("same-person", "confirmed"),
        "pair-2-4": ("same-image", "open"),
    }
    assert {tuple(case["images"]): case["review"] for case in audit["conflicts"]} == {
        (1, 3): "open",
        (2, 4): "dismissed",
    }


def test_a_released_model_opens_whole():
    model = shape.load_model(FIXTURES / "organ-0.1.1.npz")
    with np.load(FIXTURES / "organ-0.1.1.npz") as stored:
        assert (list(model.names), model.alignment) == (stored["names"].tolist(), stored["alignment"])
        assert np.array_equal(model.triangles, stored["triangles"])
        assert model.variances == pytest.approx(stored["variances"])
        assert model.population().points == pytest.approx(stored["mean"] + stored["deviations"])
        first = np.sqrt(stored["variances"][0]) * np.tensordot(stored["weights"][0], stored["deviations"], 1)
        assert model.instance([1]) == pytest.approx(stored["mean"] + first)


@pytest.mark.slow
def test_the_demo_gives_the_released_numbers(demo):
    """A change that moves one of them needs a line in the changelog, as users have published such numbers."""
    released = json.loads((FIXTURES / "demo-0.1.1.json").read_text())
    shapes, audit = demo["shape"], demo["images"]
    assert shapes["floor"] == pytest.approx(released["floor"])
    for model in shapes["models"]:
        assert model["variances"][:3] == pytest.approx(released["variances"][model["name"]])
    for pair, expected in zip(shapes["pairs"], released["pairs"], strict=True):
        assert {name: pair[name] for name in expected} == pytest.approx(expected)

    # Another processor rounds differently, which can add or drop a keypoint.
    assert [image["features"] for image in audit["images"]] == pytest.approx(released["features"], rel=0.01)
    nearest = {edge["a"]: edge["distance"] for edge in audit["edges"] if edge["rank"] == 1}
    assert nearest == pytest.approx({a: distance for a, _, distance in released["nearest"]}, abs=0.005)
    pairs = [(pair["a"], pair["b"], pair["verdict"]) for pair in audit["pairs"]]
    assert sorted(pairs) == [(7, 8, "same-person"), (9, 11, "same-person"), (10, 12, "same-image")]
