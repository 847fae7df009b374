"""The part of the Logic that keeps results in the scene, and shows them."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import slicer
from slicer.i18n import tr as _

from anatsim.errors import InputError
from anatsim.host.jobs import Steps
from anatsim.host.module import Logic, job
from anatsim.host.widgets import pixel_ratio
from anatsim.progress import complete
from anatsim.results import audit, graph
from anatsim.results.audit import AuditRecord, FindingRecord
from anatsim.results.graph import GraphRecord
from anatsim.results.relations import RelationsRecord
from anatsim.results.scans import QueryRecord, TwoScansRecord
from anatsim.results.split import SplitRecord
from anatsim.scene import evaluation
from anatsim.scene.charts import chart_node
from anatsim.scene.graph import highlight
from anatsim.scene.tables import table_node
from FeatureManifoldLib import pairs, sources, tables, views

QUERY = "query"
"""The role in which a kept result refers to the volume node that was searched for."""


class ShowingLogic(Logic):
    """A base of `FeatureManifoldLogic`, which makes the results."""

    def __init__(self) -> None:
        super().__init__()
        self.pairStore = pairs.PairStore()
        self._storedFor: object = None

    def result(self) -> GraphRecord:
        """The latest audit or graph; empty if there is none."""
        return cast(GraphRecord, self._requested(""))

    def auditResult(self) -> AuditRecord | None:
        """The latest result, if it is an audit."""
        return cast(AuditRecord, record) if "pairs" in (record := self.result()) else None

    def searchResult(self) -> QueryRecord:
        return cast(QueryRecord, self._requested("search/"))

    def evaluationResult(self) -> RelationsRecord:
        return cast(RelationsRecord, self._recall("evaluation/result"))

    def splitResult(self) -> SplitRecord:
        return cast(SplitRecord, self._recall("split/result"))

    def shownPair(self) -> TwoScansRecord:
        """The evidence on the two scans in the views."""
        return cast(TwoScansRecord, self._requested("pair/"))

    def shownFinding(self) -> str:
        """The name of the finding for which those scans were opened; empty if it was for another reason."""
        return self._recall("pair/request").get("finding", "")

    def markedSinceAudit(self) -> bool:
        """Whether marks or removals were made whose consequences the latest audit does not show yet."""
        return "marked" in self._recall("request")

    def scanNames(self, of: str) -> dict[int, str]:
        """By id, the names with their subjects of the scans in the library of the "search" or of the "pair"."""
        record = self.result()
        same = record and record["library"] == self._recall(f"{of}/request").get("library")
        return graph.scan_names(record) if same else {}

    def showResult(self, record: GraphRecord, flags: Sequence[str] = ()) -> None:
        """Put the JSON of an audit or a graph in the scene, as tables and a chart. `flags` are its command's."""
        before = self.result()
        if not before or before["library"] != record["library"] or not _ids(before) <= _ids(record):
            for role in ("pair", "search", "evaluation", "split"):
                self.nodes.remove(role)
        self._keep("request", "Scan request", {"flags": list(flags)})
        self._keepResult(record)
        table_node(self.nodes, "tables/scans", _("Scans"), tables.scansTable(record))
        table_node(self.nodes, "tables/neighbours", _("Neighbours"), tables.neighboursTable(record))
        table_node(self.nodes, "tables/skipped", _("Skipped"), tables.skippedTable(record))
        views.showGraph(self._drawGraph())
        self._tidy()

    def redraw(self) -> None:
        if self.result():
            views.showGraph(self._drawGraph())
        if study := self.evaluationResult():
            evaluation.evaluation_charts(self.nodes, study)
        if self.shownPair():
            self._viewPair()
        self._tidy()

    @job
    def showPair(self, a: Any, b: int, library: Any = None) -> Steps[TwoScansRecord]:
        """Load two scans, with b aligned to a, and show their matched keypoints. Each is an id; a may be a node."""
        return (yield from self._showPair(a, b, self._library(library)))

    @job
    def showFinding(self, finding: FindingRecord) -> Steps[TwoScansRecord]:
        """Show the two scans that tell most about one of the latest audit's `findings`."""
        yield from self._needPackages()
        record = yield from self.pairStore.get(key := self._keyOf(finding))
        return (yield from self._loadPair(record, key[0], finding=finding["finding"]))

    @job
    def showScan(self, scan: int) -> Steps[TwoScansRecord]:
        """Show a scan of the latest result beside its nearest neighbour; or alone, if it has none."""
        record = self._requireResult()
        nearest = next((edge["b"] for edge in graph.nearest_edges(record) if edge["a"] == scan), scan)
        return (yield from self._showPair(scan, nearest, record["library"]))

    @job
    def showHit(self, scan: int) -> Steps[TwoScansRecord]:
        """Show the volume of the latest query beside one of the scans that it found."""
        node = self.nodes.find("search/result")
        if not (volume := node and node.GetNodeReference(QUERY)):
            raise InputError(_("The volume that was searched for is not in the scene. Search again."))
        return (yield from self._showPair(volume, scan, self._recall("search/request")["library"]))

    def fetchAhead(self, findings: Sequence[FindingRecord]) -> None:
        """Have the worker read the scans of some findings in the background, so that they open at once."""
        self.pairStore.fetchAhead([self._keyOf(finding) for finding in findings])

    def showFetched(self, finding: FindingRecord) -> bool:
        """Show a finding without a job, if its scans have been read and are small. Returns whether it did."""
        record = self.pairStore.ready(key := self._keyOf(finding))
        if not record or not pairs.isSmall(record):
            return False
        complete(self._loadPair(record, key[0], finding=finding["finding"]))
        return True

    def blend(self, amount: float) -> None:
        """Lay scan B over scan A in A's views: not at all at 0, and in its place at 1."""
        views.blend(self.nodes.find("pair/b/scan"), amount)

    def _drawGraph(self) -> Any:
        audited = self.auditResult()
        marked = (audit.matched(audited), audit.in_conflict(audited)) if audited else ()
        chart = graph.graph_chart(self.result(), *marked)
        return chart_node(self.nodes, "graph", chart, legend_inside=False, pixel_ratio=pixel_ratio())

    def _keepResult(self, record: GraphRecord) -> None:
        self._keep("result", "Scan library", record)
        if audited := self.auditResult():
            table_node(self.nodes, "tables/findings", _("Findings"), tables.findingsTable(audited))
            table_node(self.nodes, "tables/people", _("IDs"), tables.peopleTable(audited))
        else:
            self.nodes.remove("tables/findings")
            self.nodes.remove("tables/people")

    def _requested(self, under: str) -> dict[str, Any]:
        """A result without its request is from a scene of release 0.1, and lacks fields that the panel needs."""
        return self._recall(f"{under}result") if self._recall(f"{under}request") else {}

    def _showPair(self, a: Any, b: int, library: Any) -> Steps[TwoScansRecord]:
        guest = None if isinstance(a, int | np.integer) else a
        if guest and guest in self.nodes.all("pair").values():
            raise InputError(_("{name} is in the library already. Choose it under Scans.").format(name=a.GetName()))
        with tempfile.TemporaryDirectory() as scratch:
            first = (yield from sources.queryFile(guest, scratch)) if guest else f"id:{a}"
            record = yield from self.worker("images", "pair", library, first, b, voxels=scratch)
            if guest:
                record["a"]["name"] = guest.GetName()  # not that of its temporary copy
            return (yield from self._loadPair(record, library, guest))

    def _loadPair(
        self, record: TwoScansRecord, library: Any, guest: Any = None, finding: str = ""
    ) -> Steps[TwoScansRecord]:
        reading = pairs.readVoxels(record)
        voxels = complete(reading) if pairs.isSmall(record) else (yield from reading)
        with slicer.util.RenderBlocker():
            self.nodes.remove("pair/request")  # lest, after a failure, the earlier scans' names stand for these
            self._showKeypoints(False)  # or each change to a slice view would cut them again
            pairs.load(self.nodes, record, voxels, guest)
            self._keep("pair/request", "Scan pair request", {"library": str(library), "finding": finding})
            self._keep("pair/result", "Scan pair", record).SetNodeReferenceID(QUERY, guest and guest.GetID())
            self._viewPair()
            self._tidy()
        return record

    def _viewPair(self) -> None:
        nodes = self.nodes.all("pair")
        guest = nodes["pair/result"].GetNodeReference(QUERY)
        keypoints = {side: nodes[role] for side in "ab" if (role := f"pair/{side}/keypoints") in nodes}
        views.showPair({"a": guest or nodes.get("pair/a/scan"), "b": nodes.get("pair/b/scan")}, keypoints)
        self._showKeypoints(True)

    def _showKeypoints(self, visible: bool) -> None:
        for node in filter(None, map(self.nodes.find, ("pair/a/keypoints", "pair/b/keypoints"))):
            node.SetDisplayVisibility(visible)

    def _keyOf(self, finding: FindingRecord) -> pairs.PairKey:
        """What was read ahead holds only until the next audit, which another Logic may have made."""
        if (images := self._requireResult()["images"]) is not self._storedFor:
            self._storedFor = images
            self.pairStore.clear()
        a, b = finding["shown"]
        return str(self._library(None)), a, b

    def _tidy(self) -> None:
        """Mark the scans on show in the graph, and put new nodes in the module's folder."""
        if record := self.result():
            shown = self.shownPair()
            ids = {shown["a"]["id"], shown["b"]["id"]} if self.scanNames("pair") else set()
            highlight(self.nodes, [image for image in graph.people_together(record)["images"] if image["id"] in ids])
        self.nodes.gather(_("Feature Manifold results"))

    def _library(self, library: Any) -> Path:
        return Path(library or self._requireResult()["library"]).expanduser().resolve()

    def _requireResult(self) -> GraphRecord:
        if not (record := self.result()):
            raise InputError(_("There is no library yet. Audit some scans first."))
        return record


def _ids(record: GraphRecord) -> set[int]:
    return {image["id"] for image in record["images"]}
