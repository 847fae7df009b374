"""Volumes, keypoints and the graph, in a real MRML scene."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonTransforms import vtkThinPlateSplineTransform

from anatsim.errors import InputError
from anatsim.images.sources.scans import read_image
from anatsim.io.volume import Volume
from anatsim.progress import complete
from anatsim.results import graph
from anatsim.scene import pair, volumes
from anatsim.scene.charts import chart_node
from anatsim.scene.owned import Owned

slicer = pytest.importorskip("slicer")

TO_RAS = np.array([-1, -1, 1])
TEXTURE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(20, 24, 28)), 1.5).astype(np.float32)


def affine_of(seed, mirrored=False):
    random = np.random.default_rng(seed)
    affine = np.eye(4)
    sheared = np.diag(random.uniform(0.8, 3, 3)) + np.triu(random.uniform(-0.3, 0.3, (3, 3)), 1)
    affine[:3, :3] = Rotation.random(random_state=seed).as_matrix() @ sheared * (-1 if mirrored else 1)
    affine[:3, 3] = random.uniform(-100, 100, 3)
    return affine


def brightest(volume):
    return (volume.affine @ [*np.unravel_index(volume.array.argmax(), volume.array.shape)[::-1], 1])[:3]


def shown(node):
    return complete(volumes.volume_of(node))


def transformed(node, matrix):
    transform = node.GetScene().AddNewNodeByClass("vtkMRMLLinearTransformNode")
    transform.SetMatrixTransformToParent(volumes.vtk_matrix(matrix))
    node.SetAndObserveTransformNodeID(transform.GetID())


@given(st.integers(0, 1000), st.booleans())
def test_a_voxel_is_shown_at_its_own_place_in_ras(seed, mirrored):
    volume = Volume(TEXTURE, affine_of(seed, mirrored))
    scene = slicer.vtkMRMLScene()
    node = volumes.volume_node(Owned(scene, "A"), "v", "v", volume)
    to_voxel = volumes.vtk_matrix(np.eye(4))
    node.GetRASToIJKMatrix(to_voxel)
    voxel = np.rint(to_voxel.MultiplyPoint([*(brightest(volume) * TO_RAS), 1])[:3]).astype(int)
    assert node.GetImageData().GetScalarComponentAsFloat(*voxel, 0) == TEXTURE.max()
    assert to_voxel.Determinant() > 0
    assert volumes.are_from(volumes.samples_of(node), volume)


def test_the_saved_file_has_the_volume_where_its_parent_transform_puts_it(scene, tmp_path):
    volume, matrix = Volume(TEXTURE, affine_of(1)), affine_of(2)
    node = volumes.volume_node(Owned(scene, "A"), "v", "v", volume)
    transformed(node, matrix)
    saved = read_image(volumes.save_volume(shown(node), "a/b: 脳", tmp_path))
    np.testing.assert_allclose(brightest(saved) * TO_RAS, (matrix @ [*(brightest(volume) * TO_RAS), 1])[:3], atol=1e-3)


def test_a_non_linear_transform_counts_and_the_node_is_left_alone(scene):
    volume = Volume(np.pad(np.exp(30 * TEXTURE), 2), np.eye(4))
    node = volumes.volume_node(Owned(scene, "A"), "v", "v", volume)
    corners = 40.0 * np.array(list(np.ndindex(2, 2, 2))) - 30
    spline = vtkThinPlateSplineTransform()
    for put, points in [(spline.SetSourceLandmarks, corners), (spline.SetTargetLandmarks, corners + np.eye(3)[0] * 9)]:
        landmarks = vtkPoints()
        landmarks.SetData(numpy_to_vtk(points, deep=True))
        put(landmarks)
    transform = scene.AddNewNodeByClass("vtkMRMLTransformNode")
    transform.SetAndObserveTransformToParent(spline)
    node.SetAndObserveTransformNodeID(transform.GetID())
    np.testing.assert_allclose(brightest(shown(node)) - brightest(volume), (-9, 0, 0), atol=1)
    assert node.GetParentTransformNode() is transform
    np.testing.assert_equal(vtk_to_numpy(node.GetImageData().GetPointData().GetScalars()), volume.array.ravel())


def test_a_node_does_not_show_a_volume_that_lies_a_voxel_away(scene):
    node = volumes.volume_node(Owned(scene, "A"), "v", "v", Volume(TEXTURE, np.eye(4)))
    assert volumes.are_from(volumes.samples_of(node), Volume(3 * TEXTURE - 0.01, np.eye(4)))
    assert not volumes.are_from(volumes.samples_of(node), Volume(TEXTURE, np.eye(4) + 0.9 * np.eye(4, k=3)))


def test_the_same_content_is_saved_once_unless_two_volumes_hold_it(tmp_path):
    volume = Volume(TEXTURE, affine_of(3))
    first = volumes.save_volume(volume, "one", tmp_path)
    assert volumes.save_volume(read_image(first), "renamed", tmp_path) == first
    assert volumes.save_volume(volume, "one", tmp_path, taken=[str(first)]) != first
    assert volumes.save_volume(Volume(TEXTURE + 1, volume.affine), "one", tmp_path).parent != first.parent


def test_an_empty_volume_is_refused_by_name(scene):
    with pytest.raises(InputError, match="Blank: holds no grey voxels"):
        shown(scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Blank"))


@pytest.mark.parametrize("mirrored", [False, True])
def test_spheres_have_their_scale_and_b_is_laid_on_a(scene, mirrored):
    nodes, a_to_b, position = Owned(scene, "A"), affine_of(4, mirrored), np.array([10.0, 20, 30])
    a = pair.keypoints_node(nodes, "a", {"positions": [position], "scales": [4]})
    np.testing.assert_allclose(pair.bounds_of(a), np.add.outer(position * TO_RAS, [-4, 4]), atol=1e-4)

    b = pair.keypoints_node(nodes, "b", {"positions": [(a_to_b @ [*position, 1])[:3]], "scales": [4]})
    fixed = volumes.volume_node(nodes, "a", "a", Volume(TEXTURE, np.eye(4)))
    moving = volumes.volume_node(nodes, "b", "b", Volume(TEXTURE, a_to_b))
    pair.align(nodes, {"verdict": "same-person", "loose_matches": 50, "transform": a_to_b}, fixed, moving, b)
    np.testing.assert_allclose(pair.centre_of(b), position * TO_RAS, atol=1e-3)
    np.testing.assert_allclose(brightest(shown(moving)), brightest(shown(fixed)), atol=1e-6)


def test_scans_with_nothing_in_common_are_only_centred(scene):
    nodes = Owned(scene, "A")
    fixed, moving = (volumes.volume_node(nodes, str(s), "v", Volume(TEXTURE, affine_of(s))) for s in (5, 6))
    none = pair.keypoints_node(nodes, "b", {"positions": [], "scales": []})
    pair.align(
        nodes,
        {"verdict": "unknown", "agreement": 0, "loose_matches": 0, "transform": np.zeros((4, 4))},
        fixed,
        moving,
        none,
    )
    np.testing.assert_allclose(pair.centre_of(moving), pair.centre_of(fixed), atol=1e-6)


def record_of(count, **more):
    images = [
        {"id": i, "name": f"{i}.nii", "subject": f"S{i}", "position": [i, -i], "colour": f"site {i}"}
        for i in range(1, count + 1)
    ]
    edges = [{"a": i, "b": i + 1, "distance": 0.9, "rank": 1} for i in range(1, count)]
    return {"images": images, "edges": edges, "colour_by": None} | more


def plotted(scene, record, *marked):
    """The ids in each series of points, by its name."""
    chart = chart_node(Owned(scene, "A"), "graph", graph.graph_chart(record, *marked))
    ids = {name: i for i, name in graph.scan_names(record).items()}
    series = map(chart.GetNthPlotSeriesNode, range(2, chart.GetNumberOfPlotSeriesNodes()))
    labels = {one.GetName(): one.GetTableNode().GetTable().GetColumnByName("label") for one in series}
    return {name: {ids[c.GetValue(i)] for i in range(c.GetNumberOfValues())} for name, c in labels.items()}


@pytest.mark.parametrize("count", [0, 1, 40])
def test_every_scan_is_one_point_that_names_it_however_many_colours(scene, count):
    found = plotted(scene, record_of(count, colour_by="site"))
    assert sorted(i for ids in found.values() for i in ids) == list(range(1, count + 1))


def test_a_conflict_colours_a_scan_before_a_match_does(scene):
    found = plotted(scene, record_of(6), [(2, 3)], [1, 2])
    assert found == {"one person": {2, 3}, "other": {4, 5, 6}, "matched": {3}, "in conflict": {1, 2}}


def test_one_persons_scans_are_drawn_nearer_to_each_other_than_to_strangers():
    places = [[0, 0], [10, 0], [0, 10], [10, 10], [2, 8]]
    images = [{"id": i, "person": person, "position": places[i]} for i, person in enumerate([0, 0, 2, 3, 0])]
    record = {"images": images}
    drawn = np.array([image["position"] for image in graph.people_together(record)["images"]])
    np.testing.assert_allclose(drawn[[2, 3]], places[2:4])
    np.testing.assert_allclose(drawn[[0, 1, 4]].mean(axis=0), [4, 8 / 3])
    np.testing.assert_allclose(np.linalg.norm(drawn[[0, 1, 4]] - drawn[[1, 4, 0]], axis=1), 0.5)
    assert [image["position"] for image in record["images"]] == places
    named = [image | {"name": "", "subject": None} for image in images]
    points = graph.graph_chart({"images": named, "edges": [], "colour_by": None}).series[-1]  # as in the report
    np.testing.assert_allclose(np.column_stack([points.y, points.x]), drawn)
