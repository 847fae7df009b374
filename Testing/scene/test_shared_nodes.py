"""Owned nodes, tables and charts, in a real MRML scene."""

import numpy as np
import pytest
from vtkmodules.util.numpy_support import vtk_to_numpy

from anatsim.io.tables import Table
from anatsim.results.charts import Axis, Chart, Guide, Series
from anatsim.scene.charts import chart_node, restore_series
from anatsim.scene.owned import Owned
from anatsim.scene.tables import table_node

slicer = pytest.importorskip("slicer")


def chart_of(series, guides=()):
    return Chart("C", Axis("x"), Axis("y"), series, guides)


def test_removing_a_role_takes_what_is_below_it_and_nothing_else(scene):
    mine, theirs = Owned(scene, "A"), Owned(scene, "AB")
    theirs.node("pair", "vtkMRMLModelNode", "theirs")
    mine.node("pairs", "vtkMRMLModelNode", "kept")
    before = scene.GetNumberOfNodes()
    for role in ("pair", "pair/a"):
        node = mine.node(role, "vtkMRMLModelNode", role)
        node.CreateDefaultDisplayNodes()
        node.SetAndObserveStorageNodeID(scene.AddNewNodeByClass("vtkMRMLModelStorageNode").GetID())
    mine.remove("pair")
    assert scene.GetNumberOfNodes() == before
    assert (list(mine.all()), list(theirs.all())) == (["pairs"], ["pair"])


def test_a_role_is_found_again_in_a_reloaded_scene(scene):
    Owned(scene, "A").node("result", "vtkMRMLScriptedModuleNode", "first")
    scene.SetSaveToXMLString(True)
    scene.Commit()
    again = slicer.vtkMRMLScene()
    again.SetLoadFromXMLString(True)
    again.SetSceneXMLString(scene.GetSceneXMLString())
    again.Import()
    assert Owned(again, "A").find("result").GetName() == "first"


def test_a_role_that_was_loaded_twice_is_the_newer_and_is_removed_whole(scene):
    nodes = Owned(scene, "A")
    for name in ("older", "newer"):
        saved = Owned(type(scene)(), "A").node("result", "vtkMRMLScriptedModuleNode", name)
        loaded = type(saved)()
        loaded.Copy(saved)
        scene.AddNode(loaded)
    assert nodes.find("result").GetName() == "newer"
    nodes.remove("result")
    assert nodes.find("result") is None


def test_a_node_name_cannot_hold_html(scene):
    assert "<" not in Owned(scene, "A").node("x", "vtkMRMLModelNode", "<img src=x>").GetName()


def test_numbers_stay_numbers_and_text_stays_text(scene):
    table = Table("t", ["id", "value", "name", "ids"], [[1, 0.25, "007", [1, 2]], [2, None, None, [3]]])
    data = table_node(Owned(scene, "A"), "t", "T", table).GetTable()
    assert vtk_to_numpy(data.GetColumnByName("id")).tolist() == [1, 2]
    np.testing.assert_equal(vtk_to_numpy(data.GetColumnByName("value")), [0.25, np.nan])
    assert [data.GetColumnByName(name).GetValue(0) for name in ("name", "ids")] == ["007", "1, 2"]


def test_a_chart_drawn_again_with_fewer_series_leaves_no_stray_nodes(scene):
    nodes = Owned(scene, "A")
    chart_node(nodes, "c", chart_of([Series("one", [], [])]))
    before = scene.GetNumberOfNodes()
    chart_node(nodes, "c", chart_of([Series(name, [0, 1], [2, 3]) for name in "abc"]))
    chart = chart_node(nodes, "c", chart_of([Series("one", [], [])]))
    assert (scene.GetNumberOfNodes(), chart.GetNumberOfPlotSeriesNodes()) == (before, 1)
    assert chart.GetNthPlotSeriesNode(0).GetTableNode().GetTable().GetColumnByName("y").IsNumeric()


def test_every_chart_gets_its_lost_series_back_in_order(scene):
    nodes = Owned(scene, "A")
    series = [Series(name, [0, 1], [2, 3]) for name in "abc"]
    charts = [chart_node(nodes, role, chart_of(series)) for role in ("c", "more/c")]
    for chart in charts:
        chart.RemoveNthPlotSeriesNodeID(0)
    restore_series(nodes)
    for chart in charts:
        assert [chart.GetNthPlotSeriesNode(n).GetName() for n in range(chart.GetNumberOfPlotSeriesNodes())] == [*"abc"]


def test_bands_and_guides_become_lines_within_the_range_of_the_chart(scene):
    curve = Series("curve", [1, 3], [5, 6], band=([4, 5], [6, 9]))
    chart = chart_node(Owned(scene, "A"), "c", chart_of([curve], [Guide("used", "x", 2)]))
    tables = [chart.GetNthPlotSeriesNode(n).GetTableNode().GetTable() for n in range(3)]
    _, guide, band = ([vtk_to_numpy(table.GetColumnByName(axis)) for axis in "xy"] for table in tables)
    np.testing.assert_equal(guide, [[2, 2], [4, 9]])
    np.testing.assert_equal(band, [[1, 3, np.nan, 1, 3], [4, 5, np.nan, 6, 9]])
    assert chart.GetYAxisRange()[0] < 4 < 9 < chart.GetYAxisRange()[1]
