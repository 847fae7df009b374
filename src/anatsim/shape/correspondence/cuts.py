"""Partial anatomy: finding where a structure was cut off, and the part that all subjects share.

Every subject is then cut at the same anatomical place, so that the place of its own cut does not enter the model.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import ConvexHull

from anatsim.geometry import apply
from anatsim.shape.correspondence.labelmaps import LabelMap
from anatsim.shape.correspondence.solids import Mask
from anatsim.shape.surfaces import Cut, Outline, Surface, unit

BORDER_SHARE = 0.02
"""A structure is cut by the image's border if this share of its area lies there. Less is only a touch."""
LEAST_RADIUS, LEAST_LABEL_RADIUS = 4, 7
"""Of a cut, in voxels. A label needs more, for one that was drawn slice by slice ends flat at its last slice."""
LEAST_FLAT_SHARE = 0.004
"""Of the area, for a flat face. In fine voxels, the tip of a vertebra's process is flat and abrupt too."""
ABRUPT = 0.6
"""A cut has at least this share of the area of the section half its radius further in. A rounded end has less."""
ALIKE = 0.6
"""Cuts are of the same end if the cosine between their normals is over this."""
_SAMPLES = 4000


def find_cuts(part: int, surface: Surface, mask: Mask, label_map: LabelMap) -> list[Cut]:
    """Where a structure ends at the image's border; or else at a mesh's opening, or a flat face with no neighbour."""
    if cuts := list(_at_border(part, surface, mask, label_map)):
        return cuts
    voxel = float(np.linalg.norm(label_map.to_world[:3, :3], axis=0).max())
    least = 0 if label_map.is_mesh else LEAST_LABEL_RADIUS * voxel
    cuts = open_ends(part, surface, voxel, label_map.holes)
    return [cut for cut in cuts if cut.radius > least and not _has_neighbour(cut, label_map)]


def open_ends(part: int, surface: Surface, voxel: float, holes: Sequence[np.ndarray]) -> list[Cut]:
    """The `holes` at which a surface ends abruptly, or its one flat face. A shape with several is a block, not cut."""
    openings = [_across(part, rim, surface) for rim in holes if np.ptp(rim, axis=0).max() > 2 * LEAST_RADIUS * voxel]
    if cuts := [cut for cut in openings if _is_abrupt(cut, surface)]:
        return cuts
    flat = [cut for cut in _flat_faces(part, surface, voxel) if _is_abrupt(cut, surface)]
    return flat if len(flat) == 1 else []


def shared_cuts(cuts: Sequence[Cut]) -> list[Cut]:
    """For each end that is cut, one plane that lies just within all the `cuts` of that end, which are in one frame."""
    shared, rest = [], list(cuts)
    while rest:
        same = [cut for cut in rest if cut.part == rest[0].part and cut.normal @ rest[0].normal > ALIKE]
        rest = [cut for cut in rest if cut not in same]
        normal = unit(np.sum([cut.normal for cut in same], axis=0))
        depths = [cut.radius * (0.1 + np.linalg.norm(np.cross(cut.normal, normal))) for cut in same]
        inner = [cut.centre - depth * normal for cut, depth in zip(same, depths, strict=True)]
        shortest = int(np.argmin(np.array(inner) @ normal))
        shared.append(replace(same[shortest], centre=inner[shortest], normal=normal))
    return shared


def missing_share(outline: Outline, cuts: Sequence[Cut]) -> float:
    """The largest share of any part of an outline that lies beyond some cuts."""
    beyond = ~replace(outline, cuts=cuts).covers(outline.centres, outline.parts)
    return float((np.bincount(outline.parts, beyond) / np.bincount(outline.parts)).max())


def trimmed(mask: Mask, to_world: np.ndarray, cuts: Sequence[Cut]) -> Mask | None:
    """A mask without the voxels beyond the cuts; None if there are no others."""
    start = np.array(mask.start)
    voxels = mask.voxels(start, mask.stop)
    for cut in cuts:
        steps = cut.normal @ to_world[:3, :3]
        i, j, k = np.ix_(*(np.arange(length) * step for length, step in zip(mask.shape, steps, strict=True)))
        voxels &= i + j < -k - cut.heights(apply(to_world, start))
    return Mask.of(voxels, start) if voxels.any() else None


def _at_border(part: int, surface: Surface, mask: Mask, label_map: LabelMap) -> Iterator[Cut]:
    if label_map.cropped:
        return
    to_index = np.linalg.inv(label_map.to_world)
    for axis, length in enumerate(label_map.size):
        for index, sign in ((0, -1), (length - 1, 1)):
            if mask.start[axis] <= index < mask.stop[axis]:
                voxels = mask.voxels(np.array(mask.start), mask.stop).take([index - mask.start[axis]], axis)
                places = np.argwhere(voxels) + np.array(mask.start, float)
                places[:, axis] = index + sign / 2
                area = len(places) * np.linalg.norm(to_index[axis, :3]) / abs(np.linalg.det(to_index))
                if area > BORDER_SHARE * surface.areas.sum():
                    centre = apply(label_map.to_world, places.mean(axis=0))
                    yield Cut(part, centre, sign * unit(to_index[axis, :3]), float(np.sqrt(area / np.pi)))


def _across(part: int, rim: np.ndarray, surface: Surface) -> Cut:
    """The plane of a hole's rim, moved in to where the rim is lowest."""
    centre = rim.mean(axis=0)
    spreads, axes = np.linalg.eigh(np.cov(rim.T))
    normal = axes[:, 0] * (1 if axes[:, 0] @ (centre - surface.points.mean(axis=0)) > 0 else -1)
    return Cut(part, centre + ((rim - centre) @ normal).min() * normal, normal, float(np.sqrt(spreads.sum())))


def _flat_faces(part: int, surface: Surface, voxel: float) -> Iterator[Cut]:
    """The faces on which the structure could stand, largest first. They lie in facets of its convex hull."""
    chosen = surface.sample(_SAMPLES)
    points, normals = surface.centres[chosen], unit(surface.area_vectors[chosen])
    planes = ConvexHull(points, qhull_options="QJ").equations
    faces = (planes[:, :3] @ points.T > -0.6 * voxel - planes[:, 3:]) & (planes[:, :3] @ normals.T > 0.9)
    radii = np.sqrt(np.count_nonzero(faces, axis=1) / _SAMPLES * surface.areas.sum() / np.pi)
    taken = np.zeros(_SAMPLES, bool)
    least = max(LEAST_RADIUS * voxel, np.sqrt(LEAST_FLAT_SHARE * surface.areas.sum() / np.pi))
    for index in np.argsort(-radii, kind="stable")[: np.count_nonzero(radii > least)]:
        if np.count_nonzero(taken & (face := faces[index])) < np.count_nonzero(face) / 4:
            taken |= face
            yield Cut(part, points[face].mean(axis=0), unit(normals[face].sum(axis=0)), float(radii[index]))


def _is_abrupt(cut: Cut, surface: Surface) -> bool:
    heights = cut.heights(surface.centres)
    section = surface.area_vectors[heights > -cut.radius / 2].sum(axis=0) @ cut.normal
    return bool(heights.max() < cut.radius and np.pi * cut.radius**2 > ABRUPT * section)


def _has_neighbour(cut: Cut, label_map: LabelMap) -> bool:
    """Whether another label lies against a face, which is then a border that the labelling protocol drew."""
    to_index, labelled = np.linalg.inv(label_map.to_world), label_map.labelled
    step = 2 * unit(to_index[:3, :3] @ cut.normal)
    index = np.round(apply(to_index, cut.centre) + step).astype(int) - labelled.start
    inside = bool(np.all((index >= 0) & (index < labelled.shape)))
    return inside and bool(labelled.voxels(np.array(labelled.start), labelled.stop)[tuple(index)])
