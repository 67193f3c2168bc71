"""What the autoscaler needs of a scheduler, which it is handed so that the two never disagree."""

from collections.abc import Collection
from typing import Protocol

from wherry.api.types.core import Node, Pod


class ClusterSnapshot(Protocol):
    """A copy of where the cluster's pods are, in which changes can be tried."""

    def add_node(self, node: Node) -> None:
        """Add a new node, with the pods that DaemonSets would give it."""

    def remove_node(self, name: str) -> None: ...

    def restore_node(self, node: Node) -> None:
        """Put back a node that was removed. The pods that have not moved are still on it."""

    def find_room(self, pod: Pod, rather_not: Collection[str] = ()) -> str | None:
        """Return the first node that the pod fits."""

    def put(self, pod: Pod, node_name: str) -> None: ...
