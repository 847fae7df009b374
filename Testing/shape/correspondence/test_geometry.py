import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from synthetic_labels import random_turn

from anatsim.shape.correspondence.distance import distance_map, interpolate
from anatsim.shape.correspondence.mask import Mask
from anatsim.shape.correspondence.quality import Gauge, flipped
from anatsim.shape.correspondence.surface import contour, smooth_boundary, transform
from anatsim.shape.correspondence.template import build_template

X, Y, Z = np.indices((40, 40, 40)) - 19.5
RADIUS = np.sqrt(X**2 + Y**2 + Z**2)
ORIGIN = np.zeros(3, int)


def sphere(radius):
    return contour(-RADIUS, -radius)


def test_the_distance_map_of_a_sphere_is_unbiased():
    errors = (distance_map(sphere(12), np.array(RADIUS.shape)) - (RADIUS - 12))[np.abs(RADIUS - 12) < 3]
    assert abs(errors.mean()) < 0.05
    assert np.abs(errors).max() < np.sqrt(3) / 4  # half the diagonal of a voxel of the finer grid


@given(st.integers(0, 1000))
def test_interpolation_agrees_with_scipy_and_its_gradient_with_differences(seed):
    random = np.random.default_rng(seed)
    array, points = random.normal(size=(4, 5, 6)), random.uniform(-1, 6, (20, 3))

    def scipys(points):
        return ndimage.map_coordinates(array, points.T, order=1, mode="nearest")

    values, gradients = interpolate(array, points)
    assert values == pytest.approx(scipys(points))
    differences = [(scipys(points + 1e-7 * axis) - values) / 1e-7 for axis in np.eye(3)]
    assert gradients == pytest.approx(np.transpose(differences), abs=1e-4)


def test_thick_slices_leave_no_terraces_on_a_sphere():
    x, y, z = (np.indices((100, 100, 17)).T * (0.5, 0.5, 3) - 24.6).T
    surface = smooth_boundary(Mask.of(x**2 + y**2 + z**2 < 20**2, ORIGIN), np.diag([0.5, 0.5, 3, 1]))
    radii = np.linalg.norm(surface.points - 24.6, axis=1)
    assert radii.mean() == pytest.approx(20, abs=0.15)
    assert surface.areas.sum() == pytest.approx(4 * np.pi * 20**2, rel=0.02)  # with terraces it is over 10 % more


@settings(max_examples=6)
@given(st.integers(150, 1500), st.booleans())
def test_a_template_is_closed_even_and_of_the_same_topology_with_exactly_the_points_asked_for(count, ring):
    solid = (np.hypot(X, Y) - 12) ** 2 + Z**2 < 36 if ring else (X / 18) ** 2 + (Y / 11) ** 2 + (Z / 7) ** 2 < 1
    template = build_template(smooth_boundary(Mask.of(solid, ORIGIN), np.eye(4)), 1.0, count)
    mesh = template.surface.transformed(template.to_world)
    edges = mesh.adjacency()
    assert len(mesh.points) == count
    assert len(mesh.triangles) == 2 * count - (0 if ring else 4)
    assert edges.max() == 1
    assert (edges != edges.T).nnz == 0
    lengths = np.linalg.norm(np.subtract(*mesh.points[np.array(edges.nonzero())]), axis=1)
    assert lengths.std() < 0.17 * lengths.mean()
    assert mesh.volume == pytest.approx(solid.sum(), rel=0.13)


def test_the_fit_of_concentric_spheres_is_as_geometry_says_in_any_frame():
    to_world = np.eye(4)
    to_world[:3] = np.column_stack([-0.5 * random_turn(1), (5, 6, 7)])
    gauge = Gauge(Mask.of(RADIUS < 15, ORIGIN), to_world)
    quality = gauge.measure(sphere(12).transformed(to_world), 0)
    assert quality.dice == pytest.approx(2 * 12**3 / (12**3 + 15**3), abs=0.01)
    assert quality.mean_distance == pytest.approx(1.5, abs=0.08)
    assert 1.5 < quality.distance_95 < 1.75
    assert "95 % surface distance" in gauge.fault(quality)
    assert gauge.fault(gauge.measure(sphere(15).transformed(to_world), 0)) == ""
    assert "flipped" in gauge.fault(gauge.measure(sphere(15).transformed(to_world), 1))


def test_a_fold_is_found_and_a_slide_is_not_taken_for_one():
    template = build_template(sphere(15), 1.0, 1000)
    mesh = template.surface
    centre = mesh.points.mean(axis=0)
    turn = np.eye(4)
    turn[:3, :3] = random_turn(2)
    assert not flipped(mesh, mesh.at(transform(turn, mesh.points - centre) + centre), template).any()

    x, y, z = (mesh.points - centre).T
    latitude = np.arctan2(z, np.hypot(x, y))
    folded = latitude - 2 * np.clip(latitude, -0.2, 0.2)  # the belt runs backwards, and stays on the sphere
    shrink = np.cos(folded) / np.cos(latitude)
    points = np.column_stack([x * shrink, y * shrink, np.sqrt(x**2 + y**2 + z**2) * np.sin(folded)]) + centre
    found, corners = flipped(mesh, mesh.at(points), template), np.abs(latitude[mesh.triangles])
    assert found[corners.max(axis=1) < 0.2].all()
    assert not found[corners.min(axis=1) > 0.2].any()
