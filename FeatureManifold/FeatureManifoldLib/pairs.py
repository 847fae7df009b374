"""The two scans of a pair: having the worker read them ahead of time, and putting them in the scene."""

import json
import os
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from anatsim.host import packages
from anatsim.host.jobs import Job, Steps, in_thread
from anatsim.host.process import Stage
from anatsim.io import Volume
from anatsim.results.scans import ComparedScan, TwoScansRecord
from anatsim.scene import pair, volumes
from anatsim.scene.owned import Owned

PairKey = tuple[str, int, int]
"""A library's path, and the ids of two of its scans."""

_KEPT_PAIRS = 8
_SMALL_BYTES = 150_000_000


class PairStore:
    """The latest pairs that the worker has read, with their voxels in temporary files."""

    def __init__(self) -> None:
        self._pairs: dict[PairKey, tuple[TwoScansRecord, tempfile.TemporaryDirectory[str]]] = {}
        self._wanted: list[PairKey] = []
        self._reading: PairKey | None = None
        self._job: Job | None = None

    @property
    def busy(self) -> bool:
        return self._job is not None and self._job.running

    def ready(self, key: PairKey) -> TwoScansRecord | None:
        if key not in self._pairs:
            return None
        self._pairs[key] = self._pairs.pop(key)  # the last to be dropped
        return self._pairs[key][0]

    def get(self, key: PairKey) -> Steps[TwoScansRecord]:
        waiting = Stage(_("Reading the scans"))
        while self._reading == key:
            yield waiting
        return self.ready(key) or (yield from self._read(key))

    def fetchAhead(self, keys: Sequence[PairKey]) -> None:
        """Read these in the background, one after another, in place of those that were asked for before."""
        self._wanted = list(keys)
        self._goOn()

    def clear(self) -> None:
        """Forget all, as the library or its scans may be about to change."""
        self._wanted = []
        if self._job:
            self._job.cancel()
        while self._pairs:
            self._pairs.popitem()[1][1].cleanup()

    def _goOn(self, *_job: Job) -> None:
        self._wanted = [key for key in self._wanted if key not in self._pairs]
        if self._wanted and not self.busy and packages.is_installed():
            self._job = Job(self._readAhead(), False, self._goOn, {})

    def _readAhead(self) -> Steps[None]:
        """A failure is not reported here: it recurs when the user opens that pair."""
        if self._wanted:
            self._reading = self._wanted.pop(0)
            try:
                yield from self._read(self._reading)
            finally:
                self._reading = None

    def _read(self, key: PairKey) -> Steps[TwoScansRecord]:
        (library, a, b), folder = key, tempfile.TemporaryDirectory(prefix="anatsim-", ignore_cleanup_errors=True)
        try:
            words = ["images", "pair", library, f"id:{a}", str(b), f"--voxels={folder.name}", "--json"]
            record = json.loads((yield packages.worker(words)))
        except Exception:
            folder.cleanup()
            raise
        self._pairs[key] = record, folder
        if len(self._pairs) > _KEPT_PAIRS:
            self._pairs.pop(next(iter(self._pairs)))[1].cleanup()
        return record


def isSmall(record: TwoScansRecord) -> bool:
    """Whether the scans can be put in the scene in one step that the user hardly notices."""
    return sum(os.path.getsize(scan["voxels"]["file"]) for scan in _withVoxels(record).values()) <= _SMALL_BYTES


def readVoxels(record: TwoScansRecord) -> Steps[dict[str, volumes.Voxels]]:
    """By side, what the worker has left in files."""
    read, stage = {}, _("Loading the scans")
    for side, scan in _withVoxels(record).items():
        array = yield from in_thread(stage, np.load, scan["voxels"]["file"])
        read[side] = yield from in_thread(stage, volumes.Voxels(Volume(array, np.array(scan["voxels"]["affine"]))).fill)
    return read


def load(nodes: Owned, record: TwoScansRecord, voxels: dict[str, volumes.Voxels], guest: Any = None) -> None:
    """Load both scans, lay b on a, and mark where they agree. `guest` is a volume node that stands for a."""
    fixed = _load(nodes, "a", record["a"], None if guest else voxels.get("a")) or guest
    pair.keypoints_node(nodes, "a", record["a"])
    if record["a"]["id"] == record["b"]["id"]:  # a scan is never shown beside itself
        nodes.remove("pair/b")
        nodes.remove("pair/alignment")
    else:
        moving = _load(nodes, "b", record["b"], voxels.get("b"))
        pair.align(nodes, record, fixed, moving, pair.keypoints_node(nodes, "b", record["b"]))


def _load(nodes: Owned, side: str, scan: ComparedScan, voxels: volumes.Voxels | None) -> Any:
    """The node is always new, as the user may have moved the last one, or set its grey levels."""
    nodes.remove(role := f"pair/{side}/scan")
    return voxels and volumes.volume_node(nodes, role, scan["name"], voxels)


def _withVoxels(record: TwoScansRecord) -> dict[str, ComparedScan]:
    return {side: scan for side, scan in (("a", record["a"]), ("b", record["b"])) if "voxels" in scan}
