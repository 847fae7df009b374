"""The picture of a library's graph, which is the chart of the role "graph"."""

from collections.abc import Sequence

from anatsim.results.charts import Series
from anatsim.results.graph import HIGHLIGHT, GraphImage, places, scan_name
from anatsim.scene.charts import points_node
from anatsim.scene.owned import Owned


def highlight(nodes: Owned, images: Sequence[GraphImage]) -> None:
    """Mark these scans in the chart."""
    role = f"graph/{HIGHLIGHT}/table"
    if table := nodes.find(role):
        points_node(nodes, role, table.GetName(), Series("", *places(images), labels=list(map(scan_name, images))))
