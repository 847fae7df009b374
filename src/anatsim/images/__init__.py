"""3D SIFT-Rank features, and the neighbour graph and audit of a library of scans.

The names below are imported when first used, so that importing this package costs nothing.
"""

from typing import TYPE_CHECKING

from anatsim.lazy import lazy_door

if TYPE_CHECKING:
    from anatsim.images.audit.findings import audit_library as audit_library
    from anatsim.images.audit.labels import read_labels as read_labels
    from anatsim.images.audit.labels import read_relations as read_relations
    from anatsim.images.audit.query import query_library as query_library
    from anatsim.images.audit.split import SplitPlan as SplitPlan
    from anatsim.images.evaluation.study import evaluate_library as evaluate_library
    from anatsim.images.features import Features as Features
    from anatsim.images.graph import neighbour_graph as neighbour_graph
    from anatsim.images.keyfile import read_key as read_key
    from anatsim.images.keyfile import write_key as write_key
    from anatsim.images.library.describe import read_outside as read_outside
    from anatsim.images.library.ingest import add as add
    from anatsim.images.library.store import Library as Library
    from anatsim.images.runs.audit import latest_labels as latest_labels
    from anatsim.images.runs.audit import run_audit as run_audit
    from anatsim.images.runs.check import DeliveryCheck as DeliveryCheck
    from anatsim.images.runs.check import run_check as run_check
    from anatsim.images.runs.compare import Exhibit as Exhibit
    from anatsim.images.runs.compare import exhibits as exhibits
    from anatsim.images.runs.compare import run_pair as run_pair
    from anatsim.images.runs.compare import run_query as run_query
    from anatsim.images.runs.compare import save_voxels as save_voxels
    from anatsim.images.runs.contents import RunOptions as RunOptions
    from anatsim.images.runs.contents import open_library as open_library
    from anatsim.images.runs.contents import run_add as run_add
    from anatsim.images.runs.contents import run_extract as run_extract
    from anatsim.images.runs.contents import run_list as run_list
    from anatsim.images.runs.contents import run_remove as run_remove
    from anatsim.images.runs.evaluation import EvaluationRun as EvaluationRun
    from anatsim.images.runs.evaluation import run_evaluation as run_evaluation
    from anatsim.images.runs.split import run_split as run_split
    from anatsim.images.runs.split import write_split as write_split
    from anatsim.images.runs.survey import run_graph as run_graph
    from anatsim.images.sift import extract as extract
    from anatsim.images.sources.scans import read_image as read_image
    from anatsim.io.volume import Volume as Volume
else:
    __getattr__, __dir__, __all__ = lazy_door(__file__)
