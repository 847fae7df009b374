"""Everything that the panel does. docs/feature-manifold.md lists the calls."""

import shutil
import tempfile
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from anatsim.errors import InputError
from anatsim.host import packages
from anatsim.host.flags import flags
from anatsim.host.jobs import Steps
from anatsim.host.module import job
from anatsim.host.packages import helper
from anatsim.io.tables import Table
from anatsim.output import OutputFolder
from anatsim.results import audit
from anatsim.results.audit import AuditRecord
from anatsim.results.graph import GraphRecord
from anatsim.results.relations import RelationsRecord
from anatsim.results.scans import LibraryRecord, QueryRecord
from anatsim.results.split import SplitRecord
from anatsim.scene import evaluation
from anatsim.scene.tables import table_node
from FeatureManifoldLib import dicom, sources, tables
from FeatureManifoldLib.parameters import FeatureManifoldParameterNode, Scans, storeSettings
from FeatureManifoldLib.showing import QUERY, ShowingLogic

_CLAIM_FLAGS = ("--labels=", "--relations=", "--split=")


class FeatureManifoldLogic(ShowingLogic):
    """Each call marked @job blocks and returns its result; with `wait=False` it returns a Job at once.

    Results are the JSON of the `anatsim images` commands. The latest of each kind is kept in the scene, beside the
    request that led to it.
    """

    parameterClass = FeatureManifoldParameterNode

    @job
    def audit(self, scans: Any = None, library: Any = None, **options: Any) -> Steps[AuditRecord]:
        """Add what is new among `scans` to the library, and find its copies, repeat scans and wrong IDs.

        scans : a path, a volume node, or a list of them; by default the DICOM database. With [], nothing is added.
        library : its file; by default `defaultLibrary(scans, ...)`.
        options : `patients` and `series`, lists of the PatientIDs and SeriesInstanceUIDs to take from the database;
            and `labels`, `relations`, `colourBy`, `split`, `neighbours`, `spacing` and `axisOrder`, as in the command.
        """
        return (yield from self._analyse("audit", scans, library, **options))

    @job
    def buildGraph(self, scans: Any = None, library: Any = None, **options: Any) -> Steps[GraphRecord]:
        """As `audit`, but only find each scan's nearest neighbours. It takes no `relations` or `split`."""
        return (yield from self._analyse("graph", scans, library, **options))

    @job
    def mark(self, finding: str, review: str) -> Steps[None]:
        """Mark a finding of the latest audit, such as "pair-3-7", as "confirmed", "dismissed" or "open"."""
        record = self._requireResult()
        yield from self.worker("images", "mark", record["library"], finding, review)
        if audited := self.auditResult():
            self._keep("request", "Scan request", self._recall("request") | {"marked": True})
            self._keepResult(audit.with_review(audited, finding, review))

    @job
    def query(self, volume: Any, library: Any = None, neighbours: int = 10) -> Steps[QueryRecord]:
        """Rank the library against a volume node, without changing the library."""
        library = self._library(library)
        with tempfile.TemporaryDirectory() as scratch:
            file = yield from sources.queryFile(volume, scratch)
            record = yield from self.worker("images", "query", library, file, neighbours=neighbours)
        record["warnings"] = [warning.replace(str(file), volume.GetName()) for warning in record["warnings"]]
        self._keep("search/request", "Scan search request", {"library": str(library)})
        self._keep("search/result", "Scan search", record).SetNodeReferenceID(QUERY, volume.GetID())
        table_node(self.nodes, "search/hits", _("Search hits"), tables.hitsTable(record, self.scanNames("search")))
        self._tidy()
        return record

    @job
    def remove(self, scans: Collection[int]) -> Steps[GraphRecord | LibraryRecord]:
        """Erase scans from the library of the latest result, and bring that up to date. Their own files stay."""
        record = self._requireResult()
        self.pairStore.clear()
        self._keep("request", "Scan request", self._recall("request") | {"marked": True})  # in case of a cancel
        left = yield from self.worker("images", "remove", record["library"], *scans)
        copies = sources.besideLibrary(record["library"], "volumes")
        for image in record["images"]:
            if image["id"] in scans and Path(image["source"]).is_relative_to(copies):
                Path(image["source"]).unlink(missing_ok=True)
        if left["images"]:
            return (yield from self._again())
        self.nodes.remove()
        return left

    @job
    def exportGroups(self, path: Any) -> Steps[Path]:
        """Write each scan's group as CSV, honouring the marks. Keep a group on one side of any split."""
        return (yield from self._export(audit.groups_table, path))

    @job
    def exportLabels(self, path: Any) -> Steps[Path]:
        """Write a labels file with every correction that was not dismissed."""
        return (yield from self._export(audit.corrected_labels_table, path))

    @job
    def exportCopies(self, path: Any) -> Steps[Path]:
        """Write, as CSV, which of each set of copies to keep and why."""
        return (yield from self._export(audit.copies_table, path))

    @job
    def split(self, path: Any, sizes: Mapping[str, float] | str = "", **options: Any) -> Steps[SplitRecord]:
        """Write a leak-free split of the latest result's library as CSV, with its labels and honouring the marks.

        sizes : such as {"train": 0.7, "test": 0.3} or "train=0.7 test=0.3". Without them, the existing split is mended.
        options : `balance`, `folds`, `fresh`, `seed` and `nnunet`, as in the command.
        """
        library = self._requireResult()["library"]
        words = sizes.split() if isinstance(sizes, str) else [f"{name}={size}" for name, size in sizes.items()]
        claims = [flag for flag in self._recall("request")["flags"] if flag.startswith(_CLAIM_FLAGS)]
        record = yield from self.worker(
            "images", "split", library, *claims, *_flags(output=path, sizes=words, **options)
        )
        self._keep("split/result", "Scan split", record)
        return record

    @job
    def check(self, scans: Any, library: Any = None, folder: Any = None, **options: Any) -> Steps[AuditRecord]:
        """Audit a delivery, which is a path or a list of them, against the library, without changing that.

        Its report goes in `folder`, or beside the library. The options are those of `audit`.
        """
        library = self._library(library)
        paths = [Path(path).expanduser().absolute() for path in _listed(scans)]
        chosen = _flags(output=folder or sources.besideLibrary(library, "check"), **options)
        return (yield from self.worker("images", "check", library, *paths, *chosen))

    @job
    def writeReport(self, folder: Any = None) -> Steps[Path]:
        """Write the latest result's report.html, CSV tables and GraphML; by default beside the library."""
        folder = folder or sources.besideLibrary(self._requireResult()["library"], "report")
        return Path((yield from self._again(output=folder))["report"])

    @job
    def evaluate(
        self, labels: Any, relations: Any = None, library: Any = None, folder: Any = None
    ) -> Steps[RelationsRecord]:
        """Make the paper's table, curves and density volumes. Its report goes in `folder`, or beside the library."""
        library = self._library(library)
        output = folder or sources.besideLibrary(library, "evaluation")
        chosen = _flags(labels=labels, relations=relations, output=output)
        record = yield from self.worker("images", "evaluate", library, *chosen)
        evaluation.evaluation_nodes(self.nodes, record)
        self._keep("evaluation/result", "Scan evaluation", record)
        self._tidy()
        return record

    @job
    def makeSampleData(self) -> Steps[Path]:
        """Write twelve synthetic heads as DICOM, with labels.csv and relations.csv, and point the panel at them."""
        folder = sampleFolder()
        if not (folder / "relations.csv").exists():  # it is written last
            shutil.rmtree(folder / "dicom", ignore_errors=True)
            yield helper("FeatureManifoldLib.sample", folder)
        parameters = self.getParameterNode()
        parameters.scans, parameters.folder = Scans.FOLDER, str(folder / "dicom")
        parameters.labels, parameters.relations = str(folder / "labels.csv"), str(folder / "relations.csv")
        parameters.library = ""
        return folder

    def defaultLibrary(self, scans: Any = None, **options: Any) -> Path:
        """The library that `audit` uses for these scans and options when it is given none."""
        partial = any(options.get(name) is not None for name in ("patients", "series"))
        return sources.defaultLibrary(_listed(scans), partial, options.get("spacing"))

    def loadedVolumes(self) -> list[Any]:
        """The scene's scalar volumes, other than label maps and those that this module loaded."""
        nodes = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
        ours = list(self.nodes.all().values())
        return [
            n for n in nodes if n.GetClassName() == "vtkMRMLScalarVolumeNode" and n.GetImageData() and n not in ours
        ]

    def _analyse(
        self, command: str, scans: Any, library: Any, patients: Any = None, series: Any = None, **options: Any
    ) -> Steps[Any]:
        listed = _listed(scans)
        if not (listed or library):
            raise InputError(_("There are no scans to work on. Give some, or an existing library."))
        settings = {**options, "library": library}
        library = sources.checkedLibrary(
            library or self.defaultLibrary(scans, patients=patients, series=series, **options)
        )
        self.pairStore.clear()
        files = yield from sources.filesFor(listed, library)
        with tempfile.TemporaryDirectory() as scratch:
            if patients is not None or series is not None:
                chosen = [*(series or ()), *dicom.seriesOfPatients(patients or ())]
                if not chosen:
                    raise InputError(_("No series is chosen. Choose some patients or series."))
                Path(scratch, "series.csv").write_text("\n".join(["SeriesInstanceUID", *chosen]), encoding="utf-8")
                settings["series"] = " ".join(chosen)
                files += ["--series", str(Path(scratch, "series.csv"))]
            record = yield from self.worker("images", command, library, *files, *_flags(**options))
        self.showResult(record, _flags(**options | {"output": None}))
        if self.isScripted:
            storeSettings(self.getParameterNode(), settings | self._choiceOf(scans, "series" in settings, library))
        return record

    def _choiceOf(self, scans: Any, partial: bool, library: Path) -> dict[str, Any]:
        """The panel's choice that stands for a script's scans. Where there is none, it is their library."""
        if scans is None:
            return {"scans": Scans.CHOSEN if partial else Scans.DATABASE}
        listed = _listed(scans)
        if len(listed) == 1 and sources.isPath(listed[0]) and Path(listed[0]).expanduser().is_dir() and not partial:
            return {"scans": Scans.FOLDER, "folder": str(Path(listed[0]).expanduser().absolute())}
        if listed and listed == self.loadedVolumes():
            return {"scans": Scans.VOLUMES}
        return {"scans": Scans.LIBRARY, "library": library}

    def _again(self, command: str | None = None, output: Any = None) -> Steps[Any]:
        """Repeat the latest command on its library, as marks and removals change the outcome."""
        library, chosen = self._requireResult()["library"], self._recall("request")["flags"]
        command = command or ("audit" if self.auditResult() else "graph")
        record = yield from self.worker("images", command, library, *chosen, *_flags(output=output))
        self.showResult(record, chosen)
        return record

    def _export(self, table: Callable[[AuditRecord], Table], path: Any) -> Steps[Path]:
        record = yield from self._again("audit")
        path = Path(path).expanduser().absolute()
        return OutputFolder(path.parent).write(path.name, table(record).to_csv())


def sampleFolder() -> Path:
    return packages.data_folder() / "synthetic-heads"


def _listed(scans: Any) -> list[Any]:
    if scans is None:
        return [dicom.databaseFile()]
    return list(scans) if isinstance(scans, list | tuple) else [scans]


def _flags(**options: Any) -> list[str]:
    """Paths may be given as text, and a spacing of 0 stands for the default."""
    paths = {name: Path(options[name]) for name in ("labels", "relations", "output", "nnunet") if options.get(name)}
    return flags(**options | paths | {"spacing": options.get("spacing") or None})
