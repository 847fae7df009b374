"""Carrying the reference's meshes to one subject."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anatsim.errors import InputError
from anatsim.shape.correspondence import deformable, ffd, warp
from anatsim.shape.correspondence.pose import Outline, Pose, fit_affine
from anatsim.shape.correspondence.quality import Gauge, flipped
from anatsim.shape.correspondence.results import Fit
from anatsim.shape.correspondence.structures import Structure
from anatsim.shape.correspondence.subjects import Subject
from anatsim.shape.correspondence.surface import smooth_boundary, transform
from anatsim.shape.correspondence.template import Template

_FIT = {"ffd": ffd.fit, "warp": warp.fit, "mesh": deformable.fit}
METHODS = tuple(_FIT)
MAX_STRETCH = 4.0


@dataclass(frozen=True)
class Reference:
    """The reference subject's outline, and a template for each of the structures."""

    outline: Outline
    structures: list[Structure]
    templates: list[Template]


@dataclass(frozen=True)
class Carried:
    """All the structures' points (n, 3) in a subject's millimetres, by each method and by affine alignment alone."""

    points: dict[str, np.ndarray]
    affine: np.ndarray
    fits: list[Fit]


def carry(reference: Reference, subject: Subject, pose: Pose, methods: Sequence[str]) -> Carried:
    """Fit each structure by itself, starting from the `pose` that they share."""
    points: dict[str, list[np.ndarray]] = {method: [] for method in methods}
    aligned, fits = [], []
    for index, (structure, template) in enumerate(zip(reference.structures, reference.templates, strict=True)):
        affine = fit_affine(reference.outline.only(index), subject.outline.only(index), pose.matrix)
        stretch = np.linalg.solve(pose.matrix, affine)[:3, :3]
        if np.linalg.det(stretch) <= 0 or np.abs(np.log(np.linalg.svd(stretch).S)).max() > np.log(MAX_STRETCH):
            raise InputError(f"{structure.name} has other proportions than the reference's. Check the label.")
        to_subject, mask = affine @ template.to_world, subject.regions[index].mask
        target, gauge = template.target(smooth_boundary(mask, subject.to_world), affine), Gauge(mask, subject.to_world)
        aligned.append(transform(to_subject, template.surface.points))
        for method in methods:
            mesh = template.surface.at(_FIT[method](template, target))
            quality = gauge.measure(mesh.transformed(to_subject), int(flipped(template.surface, mesh, target).sum()))
            fits.append(Fit(subject.source.name, structure, method, quality, gauge.fault(quality)))
            points[method].append(transform(to_subject, mesh.points))
    return Carried({method: np.vstack(parts) for method, parts in points.items()}, np.vstack(aligned), fits)
