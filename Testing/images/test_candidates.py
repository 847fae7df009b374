"""Libraries too large to try every pair, of synthetic heads."""

import distortions
import numpy as np
import pytest
from scan_builders import head, to_image, to_volume

from anatsim import images
from anatsim.images.audit import candidates
from anatsim.images.matching import Verifier
from anatsim.io import Volume, write_file

PEOPLE = 6
pytestmark = pytest.mark.slow


def other_contrast(volume):
    """Roughly as T2 is to T1."""
    values = volume.array / np.percentile(volume.array, 99)
    return Volume(np.interp(values, [0, 0.1, 0.2, 0.6, 1], [0, 0.1, 1, 0.7, 0.2]).astype(np.float32), volume.affine)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Each person in two contrasts; and person 0's first scan as a cube without a header."""
    folder, rng = tmp_path_factory.mktemp("scans"), np.random.default_rng(0)
    for person in range(PEOPLE):
        write_file(folder / f"{person}-a.nii", distortions.reposed(head(person), rng))
        write_file(folder / f"{person}-b.nii", distortions.reposed(other_contrast(head(person, scan=1)), rng))
    write_file(folder / "0-cube.nii", to_volume(distortions.headerless(distortions.cubed(to_image(head(0)), rng), rng)))
    with images.Library(folder / "library.anatsim", create=True) as library:
        images.add(library, sorted(folder.glob("*.nii")))
        yield library


@pytest.fixture(autouse=True)
def no_help_from_the_graph(monkeypatch):
    monkeypatch.setattr(candidates, "ALL_PAIRS", 2)
    monkeypatch.setattr(candidates, "NEIGHBOURS", 1)


def test_other_contrasts_and_a_resized_copy_are_found_without_ids(library):
    people = images.audit_library(library, images.neighbour_graph(library)).people
    assert len({(image.label[0], people[image.id]) for image in library.images()}) == PEOPLE
    assert len(set(people.values())) == PEOPLE


def test_a_query_finds_another_contrast_and_stores_nothing(library, tmp_path):
    write_file(tmp_path / "new.nii", other_contrast(head(3, scan=2)))
    before = library.path.read_bytes()
    hits = images.query_library(library, images.read_outside(library, tmp_path / "new.nii"), 3)
    assert {hit.image.label[:3] for hit in hits if hit.evidence.is_match} == {"3-a", "3-b"}
    assert library.path.read_bytes() == before


def test_the_evidence_on_b_and_a_is_that_on_a_and_b(library):
    a, b = library.images()[3:5]
    results = []
    for pair in (a, b), (b, a):
        library.forget_all()
        verifier = Verifier(library)
        verifier.verify([pair])
        results.append(verifier.evidence(*pair))
    forth, back = results
    assert (forth.verdict, forth.score, forth.matches) == ("same-person", back.score, back.matches)
    assert np.allclose(np.array(forth.transform) @ back.transform, np.eye(4))
