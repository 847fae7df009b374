from dataclasses import replace

import numpy as np
import pytest
from shape_builders import landmarks, posed

from anatsim import InputError, shape


def test_the_measures_equal_their_definitions_computed_plainly():
    population = landmarks(10)
    model = shape.build_model(population, "none")
    found, flat = shape.evaluate(model, 4), population.points.reshape(10, -1)
    values = np.linalg.eigvalsh(np.cov(flat.T))[::-1]
    assert found.compactness == pytest.approx(np.cumsum(values)[:4] / values.sum())

    def distance(differences):
        return np.linalg.norm(differences.reshape(*differences.shape[:-1], -1, 3), axis=-1).mean(axis=-1)

    errors = []
    for row in range(10):
        others = np.delete(flat, row, axis=0)
        modes = np.linalg.svd(others - others.mean(axis=0))[2][:4]
        offset = flat[row] - others.mean(axis=0)
        errors.append(distance(offset - modes.T @ modes @ offset))
    assert found.generalisation[3] == pytest.approx(np.mean(errors))

    drawn = np.array([model.instance(scores).ravel() for scores in np.random.default_rng(5).normal(size=(4000, 4))])
    nearest = distance(drawn[:, None] - flat).min(axis=1)
    assert found.specificity[3] == pytest.approx(nearest.mean(), abs=4 * found.specificity_error[3])


def test_the_measures_depend_on_no_order_or_pose():
    first = shape.evaluate(shape.build_model(landmarks(8)), 2)
    second = shape.evaluate(shape.build_model(posed(landmarks(8).select(np.arange(8)[::-1]), each=True)), 2)
    assert second.specificity == pytest.approx(first.specificity)


@pytest.mark.parametrize("alignment", ["rigid", "similarity"])
def test_a_training_shape_in_any_pose_projects_onto_itself(alignment):
    model = shape.build_model(landmarks(8), alignment)
    points = posed(landmarks(8), scale=1 if alignment == "rigid" else 3).points[2]
    found = shape.project(model, points)
    assert found.scores == pytest.approx(model.scores()[2] / np.sqrt(model.variances), abs=1e-6)
    assert found.reconstruction == pytest.approx(points)


def test_the_residual_is_what_the_kept_modes_leave():
    model = shape.build_model(landmarks())
    found = shape.project(model, model.instance([1, -2, 0, 1.5]), 2)
    assert found.scores == pytest.approx([1, -2])
    assert found.residual == pytest.approx(1.5 * np.sqrt(model.variances[3] / 12))


def test_a_shape_is_aligned_to_another_tools_model_where_that_fits_better():
    model = shape.build_model(landmarks(8))
    foreign = replace(model, names=(), alignment="none").refitted(model.mean, model.deviations)
    assert shape.project(foreign, posed(landmarks(8)).points[0]).residual < 1e-6


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda p: p[1:], "11 points"),
        (lambda p: -p, "mirror"),
        (lambda p: p / 1000, "unit"),
        (np.flipud, "correspondence|flipped"),
    ],
)
def test_a_shape_that_does_not_belong_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        shape.project(shape.build_model(landmarks()), change(landmarks().points[0]))
