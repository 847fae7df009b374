"""Shapes and segmentations out of a real MRML scene."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonTransforms import vtkThinPlateSplineTransform, vtkTransform

from anatsim.errors import InputError
from anatsim.progress import complete
from anatsim.scene import shapes
from anatsim.scene.segmentations import placed_copy, write_segmentation
from anatsim.shape import assemble
from anatsim.shape.correspondence.labelmaps import read_label_map
from anatsim.shape.formats import polydata
from anatsim.shape.synthetic import sphere

slicer = pytest.importorskip("slicer")

RAS, TRIANGLES = sphere(12)
LPS = RAS * [-1, -1, 1]


def save_segmentation(node, path):
    scratch = slicer.vtkMRMLScene()
    write_segmentation(complete(placed_copy(node, scratch)), path)


def model(name, points=RAS, triangles=TRIANGLES):
    node = slicer.vtkMRMLModelNode()
    node.SetName(name)
    node.SetAndObservePolyData(polydata(points, triangles))
    return node


def landmarks(name, points=RAS):
    node = slicer.vtkMRMLMarkupsFiducialNode()
    node.SetName(name)
    for number, point in enumerate(points.tolist(), 1):
        node.AddControlPoint(point, f"L{number}")
    return node


def folder_of(scene, nodes, name="study"):
    hierarchy = scene.GetSubjectHierarchyNode()
    folder = hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), name)
    for node in nodes:
        hierarchy.CreateItem(folder, scene.AddNode(node))
    return folder


def read(scene, group):
    members = shapes.members(scene, group)
    shapes.check_kinds("study", members)
    return assemble("study", [shapes.read_member(member) for member in members])


def shift(*offset):
    transform = vtkTransform()
    transform.Translate(*offset)
    return transform


def put_under(node, transform):
    parent = node.GetScene().AddNewNodeByClass("vtkMRMLTransformNode")
    parent.SetAndObserveTransformToParent(transform)
    node.SetAndObserveTransformNodeID(parent.GetID())
    return parent


@pytest.mark.parametrize("make", [model, landmarks])
def test_nested_transforms_count_even_if_not_linear_and_the_result_is_lps(scene, make):
    bent = RAS + 0.3 * RAS[:, [1, 2, 0]] ** 2
    spline, source, target = vtkThinPlateSplineTransform(), vtkPoints(), vtkPoints()
    source.SetData(numpy_to_vtk(RAS, deep=True))
    target.SetData(numpy_to_vtk(bent, deep=True))
    spline.SetBasisToR()
    spline.SetSourceLandmarks(source)
    spline.SetTargetLandmarks(target)
    nodes = [make("plain"), make("moved")]
    folder = folder_of(scene, nodes)
    put_under(put_under(nodes[1], spline), shift(10, 20, 30))
    population = read(scene, folder)
    assert list(population.names) == ["plain", "moved"]
    np.testing.assert_allclose(population.points, [LPS, bent * [-1, -1, 1] + [-10, -20, 30]], atol=1e-9)
    assert len(population.triangles) == len(TRIANGLES) * (make is model)


@pytest.mark.parametrize("unplace", ["UnsetNthControlPointPosition", "SetNthControlPointPositionMissing"])
def test_a_landmark_that_is_not_placed_is_named(scene, unplace):
    nodes = [landmarks("whole"), landmarks("broken")]
    getattr(nodes[1], unplace)(4)
    with pytest.raises(InputError, match="broken: landmark 5 is missing"):
        read(scene, folder_of(scene, nodes)).require_complete()


def test_nodes_that_cannot_correspond_are_named(scene):
    with pytest.raises(InputError, match="short has 11 points, where the others have 12"):
        read(scene, folder_of(scene, [landmarks("short", RAS[1:]), landmarks("a"), landmarks("b")]))
    with pytest.raises(InputError, match="both models and markups"):
        read(scene, folder_of(scene, [model("c"), landmarks("d")]))
    nodes = [model("e"), model("f", triangles=TRIANGLES[::-1])]
    folder = folder_of(scene, nodes)
    assert "f: other triangles than e" in read(scene, folder).notes[0]
    nodes[1].AddDefaultStorageNode("f.STL")
    with pytest.raises(InputError, match="STL does not keep the order"):
        read(scene, folder)


def test_namesakes_that_slicer_numbered_get_their_names_back(scene):
    first = folder_of(scene, [model("case_1"), model("case_2"), model("case")])
    second = folder_of(scene, [model("case_1_1"), model("case_2_1")])
    assert list(read(scene, first).names) == ["case_1", "case_2", "case"]
    assert list(read(scene, second).names) == ["case_1", "case_2"]


def test_a_sequence_is_placed_by_its_proxys_transform_frame_by_frame(scene):
    meshes, motions = (scene.AddNewNodeByClass("vtkMRMLSequenceNode") for _ in "ab")
    for step in range(3):
        meshes.SetDataNodeAtValue(model("frame"), str(step)).SetName("frame")
        motion = slicer.vtkMRMLTransformNode()
        motion.SetAndObserveTransformToParent(shift(step, 0, 0))
        motions.SetDataNodeAtValue(motion, str(step))
    assert shapes.groups(scene) == [meshes]
    np.testing.assert_allclose(read(scene, meshes).points, [LPS] * 3)
    browser, proxy = scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode"), scene.AddNode(model("proxy"))
    parent = put_under(proxy, shift(0, 0, 0))
    put_under(parent, shift(0, 0, 7))
    browser.SetAndObserveMasterSequenceNodeID(meshes.GetID())
    browser.AddProxyNode(proxy, meshes, False)
    browser.AddProxyNode(parent, motions, False)
    population = read(scene, meshes)
    assert list(population.names) == ["0", "1", "2"]
    np.testing.assert_allclose(population.points - LPS, [[[-step, 0, 7]] * 12 for step in range(3)], atol=1e-12)


def test_a_key_finds_a_renamed_folder_and_not_a_deleted_one(scene):
    hierarchy, folder = scene.GetSubjectHierarchyNode(), folder_of(scene, [model("a"), model("b")])
    key = shapes.key_of(scene, folder)
    hierarchy.SetItemName(folder, "renamed")
    assert (shapes.find(scene, key), shapes.key_of(scene, folder)) == (folder, key)
    hierarchy.RemoveItem(folder)
    assert shapes.find(scene, key) is None


@given(st.lists(st.text("aA./: (2)", max_size=6)))
def test_file_stems_are_distinct_and_stay_in_their_folder(names):
    stems = list(shapes.file_stems(names))
    assert len({stem.casefold() for stem in stems}) == len(names)
    assert not any(set(stem) & set("/:") or stem.startswith(".") for stem in stems)


@pytest.fixture(scope="module", autouse=True)
def converters():
    """In the application, the Segmentations module registers these."""
    for rule in (
        slicer.vtkClosedSurfaceToBinaryLabelmapConversionRule(),
        slicer.vtkBinaryLabelmapToClosedSurfaceConversionRule(),
    ):
        slicer.vtkSegmentationConverterFactory.GetInstance().RegisterConverterRule(rule)


def test_a_segmentation_is_saved_with_its_names_where_it_is_displayed(scene, tmp_path):
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", "subject")
    node.SetSourceRepresentationToClosedSurface()
    directions, triangles = sphere(300)
    node.AddSegmentFromClosedSurfaceRepresentation(polydata(10 * directions + [1, 2, 3], triangles), "ball")
    put_under(node, shift(30, 0, 0))
    save_segmentation(node, tmp_path / "subject.seg.nrrd")
    saved = read_label_map(tmp_path / "subject.seg.nrrd")
    (ball,) = saved.segments
    middle = (np.add(ball.mask.start, ball.mask.stop) - 1) / 2
    assert ball.name == "ball"
    assert min(ball.mask.start) > 0 and np.all(np.less(ball.mask.stop, saved.size))
    np.testing.assert_allclose(saved.to_world @ [*middle, 1], [-31, -2, 3, 1], atol=0.2)
    assert ball.mask.count * abs(np.linalg.det(saved.to_world)) == pytest.approx(4000 / 3 * np.pi, rel=0.05)
    assert not node.GetSegmentation().ContainsRepresentation("Binary labelmap")


@pytest.mark.parametrize("degrees", [0, 45])
def test_a_warped_label_map_keeps_all_its_voxels_whatever_its_axes(scene, tmp_path, degrees):
    """The warp is a shift, so that the right result is known."""
    voxels, turn = np.pad(np.ones((20, 30, 40), np.uint8), 3), vtkTransform()
    turn.RotateZ(degrees)
    image = slicer.vtkOrientedImageData()
    image.SetDimensions(voxels.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(voxels.ravel(), deep=True))
    image.SetImageToWorldMatrix(turn.GetMatrix())
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", "subject")
    grid = slicer.vtkSegmentationConverter.SerializeImageGeometry(image)
    node.GetSegmentation().SetConversionParameter("Reference image geometry", grid)
    node.AddSegmentFromBinaryLabelmapRepresentation(image, "box")
    corners, spline = 40.0 * np.array(list(np.ndindex(2, 2, 2))), vtkThinPlateSplineTransform()
    for put, points in [(spline.SetSourceLandmarks, corners), (spline.SetTargetLandmarks, np.add(corners, [30, 0, 0]))]:
        (marks := vtkPoints()).SetData(numpy_to_vtk(points, deep=True))
        put(marks)
    put_under(node, spline)
    save_segmentation(node, tmp_path / "subject.seg.nrrd")
    saved = read_label_map(tmp_path / "subject.seg.nrrd")
    (box,) = saved.segments
    assert box.mask.count == voxels.sum() and min(box.mask.start) >= 3
    middle = (np.add(box.mask.start, box.mask.stop) - 1) / 2
    expected = np.add(turn.TransformPoint(22.5, 17.5, 12.5), [30, 0, 0]) * [-1, -1, 1]
    np.testing.assert_allclose((saved.to_world @ [*middle, 1])[:3], expected, atol=0.5)
