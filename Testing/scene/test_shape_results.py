"""The results of the shape commands in a real MRML scene."""

import copy
import itertools

import numpy as np
import pytest
from vtkmodules.util.numpy_support import vtk_to_numpy

from anatsim import shape
from anatsim.progress import complete
from anatsim.report.shape import write_comparison
from anatsim.results import shape_charts, shape_tables
from anatsim.results.shape_schema import upgrade_comparison
from anatsim.scene import means
from anatsim.scene.charts import chart_node
from anatsim.scene.owned import Owned
from anatsim.scene.pair import bounds_of
from anatsim.shape.formats import write_mesh
from anatsim.shape.synthetic import synthetic_populations

FLIP = [-1, -1, 1]


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    comparison = shape.compare(*synthetic_populations(12, 60))
    return comparison, write_comparison(comparison, tmp_path_factory.mktemp("results"))


@pytest.fixture
def owned(scene):
    return Owned(scene, "Test")


def add_means(owned, record):
    complete(means.add_means(owned, record, means.read_means(record)))


def points_of(node):
    return vtk_to_numpy(node.GetPolyData().GetPoints().GetData())


def series_of(chart):
    nodes = map(chart.GetNthPlotSeriesNode, range(chart.GetNumberOfPlotSeriesNodes()))
    return {
        node.GetName(): [vtk_to_numpy(node.GetTableNode().GetTable().GetColumnByName(axis)) for axis in "xy"]
        for node in nodes
    }


def test_scores_move_each_mean_along_its_own_modes_in_ras(owned, compared):
    comparison, record = compared
    add_means(owned, record)
    for scores in ([2.5, 0, -1], [0, 1], []):
        means.set_scores(owned, scores)
        for number, node in means.mean_nodes(owned).items():
            np.testing.assert_allclose(points_of(node) * FLIP, comparison.models[number].instance(scores), atol=1e-9)


def test_the_means_stay_apart_at_the_end_of_any_slider(owned, compared):
    add_means(owned, compared[1])
    for scores in [*2.5 * np.eye(3), *-2.5 * np.eye(3)]:
        means.set_scores(owned, scores)
        for a, b in itertools.combinations(map(bounds_of, means.mean_nodes(owned).values()), 2):
            assert ((a[:, 1] < b[:, 0]) | (b[:, 1] < a[:, 0])).any()


def test_only_the_chosen_pair_is_coloured_and_one_legend_shows(scene, owned, compared):
    comparison, record = compared
    add_means(owned, record)
    means.colour_pair(owned, record, record["pairs"][0], "MeanDistance")
    means.colour_pair(owned, record, record["pairs"][2], "VarianceDifference")
    first, second, third = means.mean_nodes(owned).values()
    expected = np.diff([model.population().points.var(axis=0, ddof=1).sum(1) for model in comparison.models], axis=0)[1]
    assert not first.GetDisplayNode().GetScalarVisibility()
    for node in (second, third):
        display = node.GetDisplayNode()
        shown = node.GetPolyData().GetPointData().GetArray(display.GetActiveScalarName())
        np.testing.assert_allclose(vtk_to_numpy(shown), expected, atol=1e-9)
        np.testing.assert_allclose(display.GetScalarRange(), np.abs(expected).max() * np.array([-1, 1]))
    legends = [node for node in scene.GetNodes() if node.IsA("vtkMRMLColorLegendDisplayNode")]
    assert [legend.GetDisplayableNode() for legend in legends if legend.GetVisibility()] == [second]
    owned.remove("means")
    assert not scene.GetNumberOfNodesByClass("vtkMRMLColorLegendDisplayNode")


def test_landmarks_are_balls_that_follow_their_points(owned, tmp_path):
    landmarks = [shape.Population(own.names, own.points, name=own.name) for own in synthetic_populations(6, 20)[:2]]
    comparison = shape.compare(*landmarks)
    add_means(owned, write_comparison(comparison, tmp_path))
    means.set_scores(owned, [2])
    balls = points_of(means.mean_nodes(owned)[1]).reshape(20, -1, 3) * FLIP
    radii = np.linalg.norm(balls - comparison.models[1].instance([2])[:, None], axis=2)
    assert 0 < radii.min() == pytest.approx(radii.max())


@pytest.mark.parametrize("in_spacings", [False, True])
def test_each_mark_lies_on_its_own_models_noise_curve(owned, compared, in_spacings):
    model, pairs = compared[1]["models"][1], compared[1]["pairs"]
    chart = shape_charts.noise_chart(model["name"], model["calibration"], pairs, in_spacings)
    series = series_of(chart_node(owned, "plot", chart))
    curve = next(points for name, points in series.items() if name.endswith("(used)"))
    marks = [points for name, points in series.items() if name.startswith("synthetic")]
    assert [y[1] for _, y in marks] == [compared[0].pairs[row].overlap for row in (0, 2)]
    for x, y in marks:
        assert np.interp(x[1], *curve) == pytest.approx(y[1], abs=0.02)


@pytest.mark.parametrize("setting", ["modes", "floor"])
def test_a_sweep_passes_through_the_reported_overlap(owned, compared, setting):
    *curves, used = series_of(chart_node(owned, "plot", shape_charts.sweep_chart(compared[1], setting))).values()
    assert [np.interp(used[0][0], *curve) for curve in curves] == pytest.approx([p.overlap for p in compared[0].pairs])


def test_a_carried_surface_moves_with_its_landmarks(owned, tmp_path):
    dense = synthetic_populations(6, 200)[:2]
    write_mesh(tmp_path / "one.vtk", dense[0].points[0], dense[0].triangles)
    np.savetxt(tmp_path / "one.particles", dense[0].points[0, ::7])
    sparse = [shape.Population(own.names, own.points[:, ::7], name=own.name) for own in dense]
    comparison = shape.compare(*sparse, surface=(tmp_path / "one.vtk", tmp_path / "one.particles"), permutations=9)
    add_means(owned, write_comparison(comparison, tmp_path / "out"))
    means.set_scores(owned, [2, -1])
    carried = points_of(owned.find("means/1/surface"))[::7] * FLIP
    np.testing.assert_allclose(carried, comparison.models[1].instance([2, -1]), atol=1e-6)


def test_a_record_in_a_scene_saved_by_the_first_release_still_gives_its_tables(compared):
    record = copy.deepcopy(compared[1])
    del record["subjects"]
    record["sentences"] = [text for pair in record["pairs"] for text in (pair["sentence"], *pair["details"][:2])]
    for pair in record["pairs"]:
        del pair["details"], pair["local"], pair["size"], pair["permutation"]["adjusted_p_value"]
    upgrade_comparison(record)
    assert record["pairs"][2]["details"] == compared[1]["pairs"][2]["details"][:2]
    assert (len(shape_tables.tests_table(record).rows), shape_tables.effects_table(record).rows) == (3, [])


def test_the_table_of_pairs_shows_the_floor_beside_each_overlap(compared):
    comparison, record = compared
    table = shape_tables.headed(shape_tables.pairs_table(record))
    rows = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
    assert [(row["B"], row["Overlap"], row["Floor (mm²)"]) for row in rows] == [
        (pair.b, pair.overlap, comparison.floor) for pair in comparison.pairs
    ]
