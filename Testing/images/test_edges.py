"""Edges, their templates, and the candidates that they give."""

from functools import cache
from itertools import combinations
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scan_builders import head, random_features, scan_of
from scipy import ndimage
from scipy.spatial.transform import Rotation

from anatsim import geometry, images
from anatsim.images.library import Image
from anatsim.images.matching import Verifier, anchors, edges, find_lookalikes, lookalikes
from anatsim.images.matching.edges import EdgeTemplate
from anatsim.images.matching.scan import Scan
from anatsim.images.sketch import Sketch

seeds = st.integers(0, 2**32 - 1)
phantom = cache(lambda *args, **options: scan_of(head(*args, **options)))


def nudge(rng, degrees, millimetres):
    linear = Rotation.from_rotvec(rng.uniform(-degrees, degrees, 3), degrees=True).as_matrix()
    return geometry.transform_of(linear * rng.uniform(0.98, 1.02, 3), np.zeros(3), rng.uniform(-1, 1, 3) * millimetres)


@given(seeds)
def test_resampling_is_scipys_linear_interpolation(seed):
    rng = np.random.default_rng(seed)
    values, transform = rng.random((9, 10, 11, 2), np.float32), nudge(rng, 20, 2)
    places = geometry.apply(transform, np.moveaxis(np.indices((6, 7, 8))[::-1], 0, -1))
    expected = ndimage.map_coordinates(values[..., 1], np.moveaxis(places, -1, 0)[::-1], order=1)
    clear_of_the_rim = (np.minimum(np.abs(places), np.abs(places - (10, 9, 8))) > 1e-3).all(axis=-1)
    found = edges._resampled(values, transform, (6, 7, 8))[..., 1]
    assert np.allclose(found[clear_of_the_rim], expected[clear_of_the_rim], atol=1e-4)


@given(seeds)
def test_a_cell_holds_the_blurred_products_of_its_gradients(seed):
    signs = np.random.default_rng(seed).uniform(0.1, 1, (9, 11, 13)).astype(np.float32)
    z, y, x = 2 * np.array(np.gradient(signs))
    parts = np.stack([(x * x - y * y) / 2, (x * x + y * y - 2 * z * z) / 12**0.5, x * y, x * z, y * z], axis=-1)
    for axis in range(3):
        parts = ndimage.correlate1d(parts, [1, 2, 1], axis)
    found = np.zeros((3, 4, 5, 5), np.float32)
    edges._add_edges(signs, found)
    assert np.allclose(found, parts[2:-1:2, 2:-1:2, 2:-1:2], atol=1e-4)


@settings(max_examples=10)
@given(seeds)
def test_a_template_draws_a_synthetic_head_into_place_in_either_contrast(seed):
    scan = phantom(1)
    negative = Sketch(**vars(scan.sketch) | {"layers": tuple(-layer for layer in scan.sketch.layers)})
    template, places = EdgeTemplate.of(scan), scan.layers[0].places
    rng = np.random.default_rng(seed)
    start = nudge(rng, 3, 0)
    start[:3, 3] = Rotation.random(random_state=rng).apply([4, 0, 0])
    pose = template.refine(Scan(scan.rows, negative, 1.0), start)
    before, after = (np.linalg.norm(geometry.apply(each, places) - places, axis=1).mean() for each in (start, pose))
    assert after < before / 2
    assert template.fit(template.draw(scan, pose)) > 0.9 > anchors.FITS > template.fit(template.draw(phantom(2), pose))


@pytest.mark.parametrize("block", [7, 100])
def test_a_weak_likeness_is_found_beside_a_strong_common_pattern(tmp_path, monkeypatch, block):
    """Each of 20 people has a vector of each of two kinds. Those of one kind correlate by 0.4, a person's by 0.2."""
    monkeypatch.setattr(lookalikes, "_BLOCK", block)
    rng = np.random.default_rng(0)
    kinds, people = rng.normal(size=(2, 2000)), rng.normal(size=(20, 2000))
    rows = {n: kinds[n % 2] + 0.7 * people[n // 2] + rng.normal(size=2000) for n in range(40)}
    with images.Library(tmp_path / "empty", create=True) as library:
        found = list(lookalikes._most_alike(Verifier(library), rows, {n: n for n in range(5, 40)}))
    assert [(a, b) for a, b, rank, _ in found if rank == 0] == [(n, n ^ 1) for n in range(5, 40)]
    assert len(found) == 70 and all(a != b for a, b, _, _ in found)


@pytest.mark.slow
def test_real_contrasts_are_each_others_candidates_among_other_anatomy(tmp_path, data, monkeypatch):
    scans = [*data.glob("people/t1-flair/Subj[3-6]_*"), *sorted(data.glob("people/small-crops/*"))[:3]]
    with images.Library(tmp_path / "library", create=True) as library:
        images.add(library, scans)
        images.write_key(tmp_path / "no-sketch.key", random_features(0))
        images.add(library, [tmp_path / "no-sketch.key"])
        everything = library.images()
        leads, _ = find_lookalikes(Verifier(library), everything, [[image] for image in everything])
        monkeypatch.setattr(anchors, "_pose_on", None)  # a second run reads what the first has kept
        again, _ = find_lookalikes(Verifier(library), everything, [[image] for image in everything])
    heads = [image for image in everything if image.label.startswith("Subj")]
    partners = {frozenset(pair) for pair in combinations(heads, 2) if pair[0].label[:5] == pair[1].label[:5]}
    assert len(partners) == 4 and partners <= set(map(frozenset, leads))
    assert all((a in heads) == (b in heads) for a, b in leads)
    assert leads.keys() == again.keys() and all(np.array_equal(leads[pair], again[pair]) for pair in leads)


@pytest.mark.slow
def test_a_first_few_scans_do_not_use_up_the_tries_of_later_ones(tmp_path, data, monkeypatch):
    monkeypatch.setattr(anchors, "MEAN_TRIES", 1)
    with images.Library(tmp_path / "library", create=True) as library:
        for scans in sorted(data.glob("people/small-crops/*"))[:1], sorted(data.glob("heads/ixi/*"))[:3]:
            images.add(library, scans)
            templates = anchors.edge_maps(Verifier(library), library.images())
    assert [sum(found.fit > anchors.FITS for found in maps.values()) for maps in templates] == [1, 3]


@pytest.mark.parametrize(("second_fit", "tries"), [(0.4, 50), (0.6, 200)])
def test_scans_that_fit_fairly_try_a_later_anchor_only_if_a_sample_of_them_gains(monkeypatch, second_fit, tries):
    scans = [Image(id=n, digest=f"{n:03}") for n in range(200)]
    fits, tried = {scan: 0.1 if scan.id < 2 else 0.4 for scan in scans}, []

    def drawn(verifier, content, anchor, some, poses):
        tried.extend(some)
        return {scan: anchors.EdgeMap(np.eye(4), fits[scan], np.zeros(0)) for scan in some}

    monkeypatch.setattr(anchors, "_drawn", drawn)
    monkeypatch.setattr(anchors, "_anchor_in", lambda digest: Mock(digest=digest, founder=digest, cost=0))
    placing = anchors._Placing(Mock(is_guest=lambda scan: False), scans)
    placing.try_anchor("199", {})
    fits, tried = dict.fromkeys(scans, second_fit), []
    placing.try_anchor("000", {})
    assert len(tried) == len(set(tried)) == tries and set(scans[:2]) < set(tried)
