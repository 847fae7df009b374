"""The nodes that a module made, so that running again reuses or removes them, also in a reloaded scene."""

from collections.abc import Sequence
from typing import Any

_ROLE = "AnatomicalSimilarity.Role"


class Owned:
    """One owner's nodes in a scene, each under a role such as "pair/keypoints/a"."""

    def __init__(self, scene: Any, owner: str) -> None:
        self.scene = scene
        self._prefix = f"{owner}/"
        self._listed: list[tuple[str, Any]] = []
        self._listed_at: int | None = None

    def all(self, under: str = "") -> dict[str, Any]:
        """The nodes by role: that of the role `under` and those below it, or every one."""
        return dict(self._with_roles(under))

    def find(self, role: str) -> Any:
        """The node of a role, or None."""
        return self.all(role).get(role)

    def node(self, role: str, class_name: str, name: str, helper: bool = False) -> Any:
        """The node of a role, made if need be, and named `name`. A `helper` is in no selector, nor the Data module."""
        if not (node := self.find(role)):
            node = self.scene.CreateNodeByClass(class_name)
            node.UnRegister(None)
            node.SetAttribute(_ROLE, self._prefix + role)
            if helper:  # Slicer looks at this only as the node is added
                node.SetHideFromEditors(True)
            node = self.scene.AddNode(node)
        if node.IsA("vtkMRMLStorableNode"):  # Slicer cannot load a scene in which a file's name has an ampersand
            name = name.replace("&", "+")
        node.SetName(name.replace("<", "‹").replace(">", "›"))  # Slicer's Data Probe shows names as HTML
        return node

    def gather(self, name: str) -> None:
        """Put the nodes that lie loose in the subject hierarchy in one closed folder. Removing all removes it too."""
        tree = self.scene.GetSubjectHierarchyNode()
        items = [tree.GetItemByDataNode(node) for node in self.all().values()]
        if loose := [item for item in items if item and tree.GetItemParent(item) == tree.GetSceneItemID()]:
            if not (folder := self._folder()):
                folder = tree.CreateFolderItem(tree.GetSceneItemID(), name)
                tree.SetItemUID(folder, _ROLE, self._prefix)
                tree.SetItemExpanded(folder, False)
            for item in loose:
                tree.SetItemParent(item, folder)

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
        if not under and (folder := self._folder()):
            self.scene.GetSubjectHierarchyNode().RemoveItem(folder, False, False)

    def swap(self, other: "Owned", roles: Sequence[str]) -> None:
        """Exchange the nodes of some roles, and of those below them, with another owner's."""
        pairs = [(self, other), (other, self)]
        moves = [(to, *found) for owner, to in pairs for under in roles for found in owner._with_roles(under)]
        for to, role, node in moves:
            node.SetAttribute(_ROLE, to._prefix + role)
        self._listed_at = other._listed_at = None

    def _folder(self) -> int:
        """The folder's item in the subject hierarchy, or 0."""
        return self.scene.GetSubjectHierarchyNode().GetItemByUID(_ROLE, self._prefix)

    def _with_roles(self, under: str) -> list[tuple[str, Any]]:
        """Oldest first. A role occurs twice where a saved scene was loaded into an unclosed one."""
        nodes = self.scene.GetNodes()
        if self._listed_at != nodes.GetMTime():  # a panel asks often, and a scene may hold thousands of shapes
            self._listed_at = nodes.GetMTime()
            self._listed = [(role, node) for node in nodes if (role := node.GetAttribute(_ROLE))]
        start = f"{self._prefix}{under}/" if under else self._prefix
        return [(role.removeprefix(self._prefix), node) for role, node in self._listed if f"{role}/".startswith(start)]
