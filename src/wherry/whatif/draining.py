"""`Drain`: empties nodes as `kubectl drain --ignore-daemonsets --delete-emptydir-data --force` does."""

from wherry.api.errors import ApiError
from wherry.api.pods import node_of
from wherry.api.types.core import Pod
from wherry.api.types.policy import Eviction
from wherry.assembly.control_plane import ControlPlane
from wherry.assembly.draining import cordon, stays

RETRY_SECONDS = 5


class Drain:
    def __init__(self, plane: ControlPlane) -> None:
        self._client, self._by_node = plane.client, plane.controllers[Pod].index(node_of)
        self.refusals: dict[str, ApiError] = {}  # The latest for each pod, by its UID.
        self.nodes: list[str] = []
        self._chosen: set[str] = set()

    async def cordon(self, name: str) -> None:
        self.nodes.append(name)
        await cordon(self._client, name, is_cordoned=True)

    def begin(self, node: str) -> None:
        """Choose the pods to evict. As with kubectl, one that comes later is not waited for."""
        self._chosen.update(pod.metadata.uid for pod in self._by_node[node] if not stays(pod))

    def remaining(self, node: str) -> list[Pod]:
        return [pod for pod in self._by_node[node] if pod.metadata.uid in self._chosen]

    async def evict(self, pods: list[Pod]) -> None:
        for pod in pods:
            if pod.is_terminating:
                continue
            try:
                await self._client.post(pod, "eviction", Eviction())
            except ApiError as error:
                self.refusals[pod.metadata.uid] = error
            else:
                self.refusals.pop(pod.metadata.uid, None)
