"""Knows which pod has each address on this node, from the moment that the runtime gives it one."""

from collections.abc import Callable, Sequence

from wherry.api.pods import has_finished
from wherry.api.types.core import Pod
from wherry.client.context import Context
from wherry.client.informer import Informer
from wherry.kinds.addresses import Address, parse_ip
from wherry.network.node_config import NodeNetworkConfig


def _of_family(texts: Sequence[str], config: NodeNetworkConfig) -> list[Address]:
    return [each for each in map(parse_ip, texts) if each and each.version == config.address.version]


def addresses_of(pod: Pod, config: NodeNetworkConfig) -> list[Address]:
    """Return the pod's own addresses, by what the API says."""
    return (
        [] if pod.spec.host_network or has_finished(pod) else _of_family([at.ip for at in pod.status.pod_ips], config)
    )


def looks_the_same(old: Pod | None, new: Pod | None) -> bool:
    """Tell whether a pod is unchanged as far as the network is concerned, as it is after most changes."""
    before, after = (
        (pod.metadata.labels, pod.status.pod_ips, has_finished(pod)) if pod else None for pod in (old, new)
    )
    return before == after


class PodIpIndex:
    def __init__(self, context: Context, config: NodeNetworkConfig) -> None:
        self._config = config
        self._stored = Informer(context.client, context.tasks, Pod, fields=f"spec.nodeName={config.node}")
        self._admitted: dict[str, tuple[Pod, list[Address]]] = {}  # By UID.
        self._listeners: list[Callable[[], object]] = []
        self._stored.on_change(lambda old, new: None if looks_the_same(old, new) else self._notify())

    async def synced(self) -> None:
        await self._stored.synced()

    def on_change(self, listener: Callable[[], object]) -> None:
        self._listeners.append(listener)

    def _notify(self) -> None:
        for listener in self._listeners:
            listener()

    def add(self, pod: Pod, ips: Sequence[str]) -> None:
        self._admitted[pod.metadata.uid] = pod, _of_family(ips, self._config)
        self._notify()

    def remove(self, uid: str) -> None:
        if self._admitted.pop(uid, None):
            self._notify()

    def by_address(self) -> dict[Address, Pod]:
        """Return the pod at each address. The runtime's word comes before the API's, which can lag."""
        stored = (pod for pod in self._stored if pod.metadata.uid not in self._admitted)
        found = {address: pod for pod in stored for address in addresses_of(pod, self._config)}
        for pod, addresses in self._admitted.values():
            fresh = self._stored.get(pod.metadata.name, pod.metadata.namespace)
            found |= dict.fromkeys(addresses, fresh if fresh and fresh.metadata.uid == pod.metadata.uid else pod)
        return found
