"""The whole run: read, choose the reference, find the poses, fit, and leave out whoever failed."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from anatsim.errors import InputError
from anatsim.progress import Progress, silent, track
from anatsim.shape.correspondence.fitting import METHODS, Carried, Reference, carry
from anatsim.shape.correspondence.labelmaps import MAX_LABELS, MAX_VOXELS, Label, count_voxels, read_label_map
from anatsim.shape.correspondence.placement import Candidates, Cohort, Placement, place
from anatsim.shape.correspondence.reference import choose_reference
from anatsim.shape.correspondence.results import Correspondence, Failure, Meshed
from anatsim.shape.correspondence.sources import Paths, Source, find_sources
from anatsim.shape.correspondence.structures import Structure, default_labels, define_structures, usual_names
from anatsim.shape.correspondence.subjects import Subject
from anatsim.shape.correspondence.surface import smooth_boundary
from anatsim.shape.correspondence.template import build_template
from anatsim.shape.correspondence.threads import libraries_on_one_thread, run_each

MIN_POINTS, MAX_POINTS = 50, 50_000
MAX_THREADS = 8
_NAMED = 8

R = TypeVar("R")


def correspond(
    label_maps: Paths,
    methods: Sequence[str] = METHODS,
    *,
    labels: Sequence[Label] = (),
    union: bool = False,
    points: int = 1000,
    mirror: Paths = (),
    mirror_labels: Sequence[Label] = (),
    same_pose: bool = False,
    threads: int | None = None,
    progress: Progress = silent,
) -> Correspondence:
    """Mesh a reference subject, and carry its mesh to every subject by each method.

    Parameters
    ----------
    label_maps, mirror
        Files, or folders of them. Those in `mirror` are mirrored left to right.
    labels
        Values or segment names: one structure each, or one in all with `union`. By default, those that most have.
    points
        The number of points of each structure.
    mirror_labels
        The labels that stand for `labels` in mirrored subjects. Without `mirror`, each file then gives both sides.
    same_pose
        Trust that all subjects lay alike in the scanner, and search for no other pose.
    threads
        How many subjects to work on at once; by default one for each core, up to 8. It never changes the result.
    """
    labels, mirror_labels = ([x if isinstance(x, str) else int(x) for x in given] for given in (labels, mirror_labels))
    _check(methods, labels, mirror_labels, points)
    sources = find_sources(label_maps, mirror, both_sides=bool(mirror_labels))
    run = _Run(threads or min(os.cpu_count() or 1, MAX_THREADS), progress)
    with libraries_on_one_thread():
        structures, subjects = _read(run, sources, labels, mirror_labels, union)
        chosen = choose_reference(list(subjects.values()), not same_pose, run.threads, progress)
        reference = _mesh_reference(chosen, structures, points, progress)
        candidates = run.each(
            "Finding the poses", subjects, lambda s: Candidates.of(chosen.outline, subjects[s].outline, not same_pose)
        )
        cohort = Cohort.of([found for source, found in candidates.items() if source != chosen.source])
        placed = run.each("Checking the poses", candidates, lambda s: place(candidates[s], cohort, same_pose))
        carried = run.each("Fitting", placed, lambda s: carry(reference, subjects[s], placed[s].pose, methods))
    kept = list(run.each("Checking the fits", carried, lambda s: _check_fits(carried[s])))
    meshed = [_meshed(subjects[source], candidates[source], placed[source]) for source in kept]
    failures = sorted(run.failures, key=lambda failure: failure.source.name)
    return Correspondence(
        structures=structures,
        reference=chosen.source.name,
        subjects=meshed,
        triangles=np.vstack([t.surface.triangles + index * points for index, t in enumerate(reference.templates)]),
        point_structure=np.repeat([structure.value for structure in structures], points).astype(np.int32),
        points={method: np.array([carried[source].points[method] for source in kept]) for method in methods},
        affine=np.array([carried[source].affine for source in kept]),
        fits=[fit for result in carried.values() for fit in result.fits],
        failures=failures,
        warnings=_warnings(meshed, failures, same_pose),
    )


class _Run:
    """Takes the subjects through the stages. One that fails drops out, and the others go on."""

    def __init__(self, threads: int, progress: Progress) -> None:
        self.threads, self._progress = threads, progress
        self.failures: list[Failure] = []

    def each(self, stage: str, sources: Iterable[Source], step: Callable[[Source], R]) -> dict[Source, R]:
        def attempt(source: Source) -> R | Failure:
            try:
                return step(source)
            except InputError as error:
                return Failure(source, str(error))
            except (MemoryError, RuntimeError, np.linalg.LinAlgError) as error:
                return Failure(source, f"{stage.lower()} failed: {type(error).__name__}: {error}")

        sources = list(sources)
        results = run_each(attempt, sources, self.threads, stage, self._progress)
        self.failures += [result for result in results if isinstance(result, Failure)]
        passed = {s: result for s, result in zip(sources, results, strict=True) if not isinstance(result, Failure)}
        if len(passed) < 2:
            causes = "".join(f"\n{failure.source.path}: {failure.reason}" for failure in self.failures[:_NAMED])
            raise InputError(f"Correspondence needs at least two usable label maps, and has {len(passed)}.{causes}")
        return passed


def _check(methods: Sequence[str], labels: Sequence[Label], mirror_labels: Sequence[Label], points: int) -> None:
    if not methods or len(set(methods).intersection(METHODS)) < len(methods):
        raise InputError(f"The methods {list(methods)} are not valid. List some of {', '.join(METHODS)}, once each.")
    if not MIN_POINTS <= points <= MAX_POINTS:
        raise InputError(f"{points} points are outside the limits. Give --points {MIN_POINTS} to {MAX_POINTS}.")
    if {0, ""} & {*labels, *mirror_labels}:
        raise InputError("Label 0, like a label without a name, is the background. Give --label a structure's value.")
    if len(set(labels)) < len(labels) or len(labels) > MAX_LABELS:
        raise InputError(f"Give --label at most {MAX_LABELS} labels, and each of them once.")
    if mirror_labels and len(mirror_labels) != len(labels):
        raise InputError("Give --mirror-label one label for each of those of --label, in the same order.")


def _read(
    run: _Run, sources: list[Source], labels: Sequence[Label], mirror_labels: Sequence[Label], union: bool
) -> tuple[list[Structure], dict[Source, Subject]]:
    def own(source: Source, group: Sequence[Label]) -> Sequence[Label]:
        return [mirror_labels[labels.index(label)] for label in group] if source.mirrored and mirror_labels else group

    sizes = run.each("Checking the headers", sources, lambda source: count_voxels(source.path))
    run.threads = min(run.threads, MAX_VOXELS // max(*sizes.values(), 1))  # the limit bounds memory for all together
    maps = run.each("Reading", sizes, lambda source: read_label_map(source.path, own(source, labels)))
    structures = define_structures(labels or default_labels(list(maps.values())), union, list(maps.values()))
    names = usual_names(list(maps.values()))
    subjects = run.each(
        "Cleaning", maps, lambda s: Subject.of(s, maps[s], [own(s, part.labels) for part in structures], names)
    )
    usual = np.ceil(np.median([[region.pieces for region in s.regions] for s in subjects.values()], axis=0))

    def whole(source: Source) -> Subject:
        for structure, region, pieces in zip(structures, subjects[source].regions, usual, strict=True):
            if region.pieces > pieces:
                raise InputError(
                    f"{structure.name} is in {region.pieces} large pieces, and in most subjects in {pieces:.0f}."
                    " Join them, or erase what does not belong."
                )
        return subjects[source]

    return structures, run.each("Counting the pieces", subjects, whole)


def _mesh_reference(subject: Subject, structures: list[Structure], points: int, progress: Progress) -> Reference:
    templates = []
    for structure, region in zip(track(structures, "Meshing the reference", progress), subject.regions, strict=True):
        try:
            templates.append(build_template(smooth_boundary(region.mask, subject.to_world), subject.voxel, points))
        except InputError as error:
            raise InputError(f"{subject.source.path}, the reference: {structure.name} {error}") from error
    return Reference(subject.outline, structures, templates)


def _check_fits(carried: Carried) -> None:
    if faults := [f"by {fit.method} on {fit.structure.name}, {fit.fault}" for fit in carried.fits if fit.fault]:
        raise InputError(f"the fit failed: {'; '.join(faults)}. Check the segmentation, or try more --points.")


def _meshed(subject: Subject, candidates: Candidates, placement: Placement) -> Meshed:
    margin = candidates.margin if np.isfinite(candidates.margin) else None
    return Meshed(subject, placement.pose.degrees_from(np.eye(3)), margin, placement.by_shape)


def _warnings(subjects: list[Meshed], failures: list[Failure], same_pose: bool) -> list[str]:
    warnings = [f"{failure.source.name} is left out. {failure.source.path}: {failure.reason}" for failure in failures]

    def note(text: str, applies: Callable[[Meshed], bool]) -> None:
        if names := [meshed.subject.source.name for meshed in subjects if applies(meshed)]:
            more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
            warnings.append(text.format(", ".join(names[:_NAMED]) + more))

    note("Stray islands were dropped from {}.", lambda m: any(region.islands for region in m.subject.regions))
    note("Enclosed cavities were filled in {}.", lambda m: any(region.cavity_voxels for region in m.subject.regions))
    note(
        "A structure touches the image border in {}. It is closed there; if it was cut off, the cut enters the model.",
        lambda m: any(region.touches_border for region in m.subject.regions),
    )
    note(
        "Shape alone does not settle the pose of {}. Most subjects lay alike in the scanner, so that pose was kept.",
        lambda m: not (m.posed_by_shape or same_pose),
    )
    return warnings
