"""The nodes that a module made, so that running again reuses or removes them, also in a reloaded scene."""

from typing import Any

_ROLE = "AnatomicalSimilarity.Role"


class Owned:
    """One owner's nodes in a scene, each under a role such as "pair/keypoints/a"."""

    def __init__(self, scene: Any, owner: str) -> None:
        self.scene = scene
        self._prefix = f"{owner}/"

    def all(self, under: str = "") -> dict[str, Any]:
        """The nodes by role: that of the role `under` and those below it, or every one."""
        return dict(self._with_roles(under))

    def find(self, role: str) -> Any:
        """The node of a role, or None."""
        return self.all(role).get(role)

    def node(self, role: str, class_name: str, name: str) -> Any:
        """The node of a role, made if need be, and named `name`."""
        return self.adopt(role, self.find(role) or self.scene.AddNewNodeByClass(class_name), name)

    def adopt(self, role: str, node: Any, name: str | None = None) -> Any:
        """Give a role, and perhaps a name, to a node that is in the scene."""
        if name is not None:
            if node.IsA("vtkMRMLStorableNode"):  # Slicer cannot load a scene in which a file's name has an ampersand
                name = name.replace("&", "+")
            node.SetName(name.replace("<", "‹").replace(">", "›"))  # Slicer's Data Probe shows names as HTML
        node.SetAttribute(_ROLE, self._prefix + role)
        return node

    def remove(self, under: str = "") -> None:
        """Remove the nodes of `all(under)`, with their display and storage nodes."""
        for _, node in self._with_roles(under):
            helpers = [
                node.GetNthNodeReference(kind, index)
                for kind in ("display", "storage")
                for index in range(node.GetNumberOfNodeReferences(kind))
            ]
            for each in [node, *helpers]:
                if each is not None and self.scene.IsNodePresent(each):
                    self.scene.RemoveNode(each)

    def _with_roles(self, under: str) -> list[tuple[str, Any]]:
        """Oldest first. A role occurs twice where a saved scene was loaded into an unclosed one."""
        start = f"{self._prefix}{under}/" if under else self._prefix
        roles = ((node.GetAttribute(_ROLE), node) for node in self.scene.GetNodes())
        return [(role.removeprefix(self._prefix), node) for role, node in roles if f"{role}/".startswith(start)]
