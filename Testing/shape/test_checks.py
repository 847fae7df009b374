from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shape_builders import landmarks, organs, posed

from anatsim import InputError, shape

FAULTS = [
    ("units", lambda points: points / 1000),
    ("mirrored", lambda points: points * [-1, 1, 1]),
    ("scrambled", lambda points: np.random.default_rng(0).permutation(points)),
]


def spoiled(population, rows, fault):
    points = population.points.copy()
    for row in rows:
        points[row] = fault(points[row])
    return replace(population, points=points)


@pytest.mark.parametrize("population", [landmarks(12), organs(12)])
@pytest.mark.parametrize(("kind", "fault"), FAULTS)
def test_faulty_shapes_are_named_and_left_out(population, kind, fault):
    bad = posed(spoiled(population, [0, 7], fault), each=True)
    assert [(f.kind, f.shapes) for f in shape.check_population(bad)] == [(kind, ["s00", "s07"])]
    model = shape.load_model(bad)
    assert model.variances == pytest.approx(shape.build_model(population.select(np.r_[1:7, 8:12])).variances)
    assert "s00, s07" in model.notes[0]
    assert len(shape.load_model(bad, keep_all=True).names) == 12


@pytest.mark.parametrize("placeholder", [0, -999, 9999])
def test_a_placeholder_for_a_missing_landmark_is_named_and_left_out(placeholder):
    population = landmarks(points=41, spread=0.3)
    bad = spoiled(population, [4], lambda points: np.r_[points[:7], [[placeholder] * 3], points[8:]])
    assert [(f.kind, f.shapes) for f in shape.check_population(bad)] == [("missing", ["s04"])]
    assert "s04" not in shape.load_model(bad).names


def test_a_landmark_that_truly_lies_at_the_origin_is_no_placeholder():
    population = landmarks(points=41)
    shifted = spoiled(population, [4], lambda points: points - points[7])
    assert shape.check_population(shifted) == shape.check_population(population)


def test_two_swapped_landmarks_in_one_file_are_found():
    bad = spoiled(landmarks(points=41, spread=0.3), [4], lambda points: points[np.r_[1, 0, 2:41]])
    assert [(f.kind, f.shapes) for f in shape.check_population(bad)] == [("scrambled", ["s04"])]


def test_an_outlier_is_named_and_kept():
    model = shape.load_model(spoiled(landmarks(spread=0.3), [3], lambda points: points * [1.5, 1, 0.8]))
    assert len(model.names) == 20
    assert "s03: unusually far" in model.notes[0]


def test_two_clusters_of_equal_size_are_noticed():
    bad = spoiled(landmarks(spread=0.3), range(10), lambda points: points * [1.5, 1, 0.8])
    assert [(f.kind, len(f.shapes)) for f in shape.check_population(bad)] == [("cluster", 10)]


def test_half_the_shapes_at_fault_or_no_correspondence_at_all_is_refused():
    with pytest.raises(InputError, match="too many to tell"):
        shape.load_model(spoiled(landmarks(), range(10), FAULTS[1][1]))
    with pytest.raises(InputError, match="not in correspondence"):
        shape.load_model(spoiled(organs(), range(12), np.random.default_rng(0).permutation))


@given(st.integers(0, 1000), st.integers(2, 60), st.sampled_from([4, 12, 41]))
def test_no_shape_of_a_sound_population_is_left_out(seed, count, points):
    assert len(shape.load_model(posed(landmarks(count, points, seed), each=True)).names) == count
