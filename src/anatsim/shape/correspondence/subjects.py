"""A subject, read and cleaned."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anatsim.shape.correspondence.labelmaps import Label, LabelMap
from anatsim.shape.correspondence.pose import Outline
from anatsim.shape.correspondence.sources import Source
from anatsim.shape.correspondence.structures import Region, extract_region
from anatsim.shape.correspondence.surface import boundary


@dataclass(frozen=True)
class Subject:
    """One region for each structure. `to_world` (4, 4) leads from voxel indices to LPS millimetres, and mirrors."""

    source: Source
    to_world: np.ndarray
    regions: list[Region]
    outline: Outline

    @classmethod
    def of(
        cls, source: Source, label_map: LabelMap, labels: Sequence[Sequence[Label]], names: dict[int, str]
    ) -> "Subject":
        """`labels` has the labels of each structure; `names` is from `usual_names`."""
        to_world = np.diag([-1 if source.mirrored else 1, 1, 1, 1]) @ label_map.to_world
        regions = [extract_region(label_map, group, names) for group in labels]
        outline = Outline.of([boundary(region.mask, to_world).smoothed() for region in regions])
        return cls(source, to_world, regions, outline)

    @property
    def voxel(self) -> float:
        """The side of a cube as large as a voxel."""
        return float(np.cbrt(abs(np.linalg.det(self.to_world))))
