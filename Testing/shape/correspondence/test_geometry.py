import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree
from synthetic_labels import random_turn

from anatsim.shape.correspondence.cuts import open_ends, shared_cuts
from anatsim.shape.correspondence.fitting import Places, Target, align
from anatsim.shape.correspondence.lattices import B_SPLINE, COSINE, Lattice
from anatsim.shape.correspondence.methods import FITS
from anatsim.shape.correspondence.quality import Gauge, stretches
from anatsim.shape.correspondence.remesh import remesh
from anatsim.shape.correspondence.solids import Mask, contour, crossings, joined, smooth_boundary, voxelise
from anatsim.shape.surfaces import Cut, dot, unit

X, Y, Z = np.indices((40, 40, 40)) - 19.5
RADIUS = np.sqrt(X**2 + Y**2 + Z**2)
ORIGIN = np.zeros(3, int)


def sphere(radius):
    return contour(-RADIUS, -radius)


def surface_of(solid):
    return smooth_boundary(Mask.of(solid, ORIGIN), np.eye(4))


@given(st.integers(0, 1000))
def test_the_nearest_place_is_the_one_that_a_k_d_tree_finds(seed):
    random = np.random.default_rng(seed)
    places = Places(3 * random.normal(size=(50, 3)), unit(random.normal(size=(50, 3))))
    queries = 4 * random.normal(size=(30, 6))
    assert np.array_equal(places.nearest(queries), KDTree(places.rows).query(queries)[1])


@settings(max_examples=20)
@given(st.integers(0, 1000))
def test_filling_the_contour_of_any_voxels_gives_them_back(seed):
    voxels = np.pad(np.random.default_rng(seed).random((6, 5, 7)) < 0.5, 1)
    assert np.array_equal(voxelise(contour(voxels.view(np.uint8), 0.5), np.array(voxels.shape)), voxels)


@pytest.mark.parametrize("interpolation", [B_SPLINE, COSINE])
def test_no_controls_within_the_limit_can_make_a_lattice_fold(interpolation):
    """A displacement whose Jacobian has absolute row sums under 1 is a contraction. This is its worst case."""
    places = np.indices((21, 21, 21)).reshape(3, -1).T / 20.001
    weights = Lattice.of(places, 1.0, interpolation).weights
    slopes = [(Lattice.of(places + 1e-6 * axis, 1.0, interpolation).weights - weights) / 1e-6 for axis in np.eye(3)]
    assert weights.sum(axis=1) == pytest.approx(1)
    assert 0.9 < interpolation.limit * np.abs(sum(slopes)).sum(axis=1).max() < 1


def test_thick_slices_leave_no_terraces_on_a_sphere():
    x, y, z = (np.indices((100, 100, 17)).T * (0.5, 0.5, 3) - 24.6).T
    surface = smooth_boundary(Mask.of(x**2 + y**2 + z**2 < 20**2, ORIGIN), np.diag([0.5, 0.5, 3, 1]))
    radii = np.linalg.norm(surface.points - 24.6, axis=1)
    assert radii.mean() == pytest.approx(20, abs=0.15)
    assert surface.areas.sum() == pytest.approx(4 * np.pi * 20**2, rel=0.02)  # with terraces it is over 10 % more


@settings(max_examples=5, deadline=None)
@given(st.integers(150, 1500), st.booleans())
def test_a_new_mesh_is_closed_even_and_of_the_same_topology_with_exactly_the_points_asked_for(count, ring):
    solid = (np.hypot(X, Y) - 12) ** 2 + Z**2 < 36 if ring else (X / 18) ** 2 + (Y / 11) ** 2 + (Z / 7) ** 2 < 1
    mesh = remesh(surface_of(solid), count)
    edges = mesh.adjacency()
    assert len(mesh.points) == count
    assert len(mesh.triangles) == 2 * count - (0 if ring else 4)
    assert edges.max() == 1
    assert (edges != edges.T).nnz == 0
    lengths = np.linalg.norm(np.subtract(*mesh.points[np.array(edges.nonzero())]), axis=1)
    assert lengths.std() < 0.17 * lengths.mean()
    assert mesh.volume == pytest.approx(solid.sum(), rel=0.13)


def test_two_spheres_cross_where_they_meet_and_nowhere_else():
    one = sphere(10)
    both = joined([one, one.at(one.points @ random_turn(1) - 19.5 * random_turn(1).sum(axis=0) + (31.5, 19.5, 19.5))])
    offsets = both.centres[crossings(both)] - (25.5, 19.5, 19.5)
    assert not crossings(one).any()
    assert np.abs(offsets[:, 0]).max() < 1
    assert np.histogram(np.arctan2(offsets[:, 1], offsets[:, 2]), 24, (-np.pi, np.pi))[0].all()


def test_stretch_is_that_of_the_map_at_equal_area():
    mesh = sphere(10)
    assert stretches(mesh, mesh.at(3 * mesh.points @ random_turn(0))) == pytest.approx(1, abs=1e-5)
    longer = mesh.at(mesh.points * (4, 1, 1))
    assert stretches(mesh, longer).max() == pytest.approx(4 / np.sqrt(longer.areas.sum() / mesh.areas.sum()), rel=0.01)


def test_the_fit_of_concentric_spheres_is_as_geometry_says_in_any_frame():
    to_world = np.eye(4)
    to_world[:3] = np.column_stack([-0.5 * random_turn(1), (5, 6, 7)])
    gauge, small, right = Gauge(Mask.of(RADIUS < 15, ORIGIN), to_world), sphere(12), sphere(15).transformed(to_world)
    quality, _ = gauge.measure(small.transformed(to_world), small.transformed(to_world))
    assert quality.dice == pytest.approx(2 * 12**3 / (12**3 + 15**3), abs=0.01)
    assert quality.mean_distance == pytest.approx(1.5, abs=0.08)
    assert 1.5 < quality.distance_95 < 1.75
    assert "95 % surface distance" in gauge.fault(quality)
    assert gauge.fault(gauge.measure(right, right)[0]) == ""
    swapped = right.points.copy()
    swapped[right.triangles[900, :2]] = swapped[right.triangles[900, 1::-1]]
    assert "flipped" in gauge.fault(gauge.measure(right.at(swapped), right)[0])


def test_a_missed_horn_that_dice_hides_is_measured_at_its_foot():
    horn = (np.hypot(Y, Z) < 1.6) & (X > 0) & (X < 19)
    gauge, mesh = Gauge(Mask.of((RADIUS < 11) | horn, ORIGIN), np.eye(4)), sphere(11)
    quality, local = gauge.measure(mesh, mesh)
    assert quality.dice > 0.98
    assert quality.worst_miss == pytest.approx(8, abs=0.6)
    assert np.linalg.norm(mesh.points[local[:, 0].argmax()] - (30.5, 19.5, 19.5)) < 2
    assert gauge.fault(quality) == ""
    assert "misses by" in gauge.doubt(quality)


@pytest.mark.parametrize("method", FITS)
def test_no_method_folds_even_on_a_boundary_that_it_cannot_reach(method):
    ring = surface_of((np.hypot(X, Y) - 13) ** 2 + (2 * Z) ** 2 < 16)
    target = Target(align(remesh(sphere(6), 300), ring), ring)
    mesh = FITS[method](target)
    assert (dot(mesh.area_vectors, target.start.area_vectors) > 0).all()
    assert not crossings(mesh).any()
    assert target.pull(mesh).gap < 0.8 * target.pull(target.start).gap


def test_a_sawn_end_is_a_cut_and_a_round_end_or_a_block_is_not():
    normal = unit(np.array([1.0, 0.3, 0.2]))
    heights = X * normal[0] + Y * normal[1] + Z * normal[2]
    (cut,) = open_ends(0, surface_of((RADIUS < 18) & (heights < 5)), 1.0, [])
    assert cut.normal == pytest.approx(normal, abs=0.02)
    assert cut.centre == pytest.approx(19.5 + 5 * normal, abs=0.5)
    assert cut.radius == pytest.approx(np.sqrt(18**2 - 5**2), rel=0.1)
    assert open_ends(0, sphere(18), 1.0, []) == []
    assert open_ends(0, surface_of((np.hypot(X, Y) < 12) & (np.abs(Z) < 15)), 1.0, []) == []


def test_the_shared_cut_of_each_end_lies_just_within_the_shortest():
    up = np.array([0.0, 0, 1])
    cuts = [Cut(0, height * up, np.sign(height) * up, 10) for height in (30, -50, 20, -40, 25)]
    assert [cut.centre[2] for cut in shared_cuts(cuts)] == pytest.approx([19, -39])


@pytest.mark.parametrize(("radius", "cuts"), [(20, 1), (60, 0)])
def test_the_flat_tip_of_a_peg_is_a_cut_only_if_it_is_a_fair_share_of_the_structure(radius, cuts):
    x, y, z = np.ogrid[-64:64, -64:64, -64:80]
    peg = (np.hypot(x, y) < 6.5) & (z > 0) & (z < radius + 14)
    assert len(open_ends(0, surface_of(peg | (x * x + y * y + z * z < radius**2)), 1.0, [])) == cuts
