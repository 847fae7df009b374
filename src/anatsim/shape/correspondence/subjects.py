"""A subject, read and cleaned."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anatsim.shape.correspondence.labelmaps import Label, LabelMap
from anatsim.shape.correspondence.pose import Outline
from anatsim.shape.correspondence.sources import Source
from anatsim.shape.correspondence.structures import Region, extract_region
from anatsim.shape.correspondence.surface import smooth_boundary


@dataclass(frozen=True)
class Subject:
    """One region for each structure. `to_world` (4, 4) leads from voxel indices to LPS millimetres, and mirrors.

    `topology` is each structure's Euler characteristic: twice its pieces less twice its tunnels.
    """

    source: Source
    to_world: np.ndarray
    regions: list[Region]
    outline: Outline
    topology: list[int]

    @classmethod
    def of(
        cls, source: Source, label_map: LabelMap, labels: Sequence[Sequence[Label]], names: dict[int, str]
    ) -> "Subject":
        """`labels` has the labels of each structure; `names` is from `usual_names`."""
        to_world = np.diag([-1 if source.mirrored else 1, 1, 1, 1]) @ label_map.to_world
        regions = [extract_region(label_map, group, names) for group in labels]
        surfaces = [smooth_boundary(region.mask, to_world) for region in regions]
        topology = [len(surface.points) - len(surface.triangles) // 2 for surface in surfaces]
        return cls(source, to_world, regions, Outline.of(surfaces), topology)

    @property
    def voxel(self) -> float:
        """The longest side of a voxel."""
        return float(np.linalg.norm(self.to_world[:3, :3], axis=0).max())
