"""Isolates each of the node's pods that a NetworkPolicy selects."""

import asyncio
from contextlib import suppress
from functools import cache

from wherry.api.errors import ApiError
from wherry.api.types.core import Container, ContainerPort, Namespace, Node, Pod, PodSpec
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.networking import NetworkPolicy
from wherry.client.context import Context
from wherry.client.queue import WorkQueue
from wherry.kinds.addresses import PROXY_LABEL, Address
from wherry.network.firewall.choice import Firewall
from wherry.network.firewall.table import FirewallTable
from wherry.network.node_config import SERVER_LABEL, NodeNetworkConfig, ingress_alias
from wherry.network.pods.ip_index import PodIpIndex, addresses_of, looks_the_same
from wherry.network.pods.routes import has_same_addresses, hop_to
from wherry.network.policy.model import DIRECTIONS, Direction, Isolation, PolicyInputs, selects
from wherry.network.policy.rules import InIptables, InNftables

# Policies that let pods look names up are written for the pods that serve DNS elsewhere, so the node's passes for one.
_DNS_PORTS = tuple(
    ContainerPort(name=n, protocol=p, container_port=53) for n, p in (("dns", "UDP"), ("dns-tcp", "TCP"))
)
_DNS = Pod(
    metadata=ObjectMeta(namespace="kube-system", labels={"k8s-app": "kube-dns"}),
    spec=PodSpec(containers=(Container(name="dns", ports=_DNS_PORTS),)),
)


def _has_proxy(node: Node) -> bool:
    return SERVER_LABEL in node.metadata.labels or PROXY_LABEL in node.metadata.labels


async def _catch_up(context: Context, pod: Pod) -> None:
    policies = context.informers[NetworkPolicy]
    with suppress(ApiError):  # With the API away, a pod restarts under the policies last seen.
        for policy in (await context.client.list(NetworkPolicy, pod.metadata.namespace)).items:
            policies.expect(policy.metadata.resource_version)
    try:
        await policies.caught_up()
    except ApiError as error:
        raise OSError(error.message) from None


class Enforcer:
    """Keeps the firewall true to the policies. The cluster's pods are not watched until there is a policy."""

    def __init__(self, context: Context, config: NodeNetworkConfig, firewall: Firewall, pod_ips: PodIpIndex) -> None:
        self._context = context
        self._config = config
        self._pod_ips = pod_ips
        self._events = context.events("network-policy", config.node)
        self._rules = InNftables if firewall.is_nftables else InIptables
        self._table: FirewallTable[tuple[Address, Direction]] = firewall.table(
            context.tasks, "policies", self._rules.fixed(config.proxy_sources, config.address.version)
        )
        self._table.fall_back_on(lambda key: self._rules.of_isolation(*key, ()))
        self._policies = context.informers[NetworkPolicy]
        self._isolations: dict[tuple[Address, Direction], Isolation] = {}
        self._is_stale = True
        self._follows_peers = False
        self._lock = asyncio.Lock()
        self._queue: WorkQueue[None] = WorkQueue(context.tasks, "network policy", lambda _: self.sync())

    async def start(self) -> None:
        await self._policies.synced()
        self._policies.on_change(self._changed)
        self._pod_ips.on_change(self._changed)
        await self.sync()

    async def admit(self, pod: Pod) -> None:
        """Return once every policy that is older than the pod is in force for it. Raises OSError."""
        await _catch_up(self._context, pod)
        await self.sync()

    def _changed(self, *_: object) -> None:
        if self._policies or self._isolations:
            self._is_stale = True
            self._queue.add(None)

    async def _follow_peers(self) -> None:
        pods = self._context.informers[Pod]
        namespaces = self._context.informers[Namespace]
        await pods.synced()
        await namespaces.synced()
        await self._context.informers[Node].synced()
        self._context.informers[Node].on_change(self._node_changed)
        pods.on_change(lambda old, new: None if looks_the_same(old, new) else self._changed())
        namespaces.on_change(self._changed)
        self._follows_peers = True

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        servers = [node if node and _has_proxy(node) else None for node in (old, new)]
        if any(servers) and not has_same_addresses(*servers):
            self._changed()

    def _ingress_aliases(self) -> dict[Address, Address]:
        """Return the addresses from which the nodes' proxies come."""
        config = self._config
        routes = (hop_to(node, config, "routes", ()) for node in self._context.informers[Node] if _has_proxy(node))
        aliases = [*(ingress_alias(pods) for pods, _ in filter(None, routes)), *config.proxy_sources]
        return (
            dict.fromkeys((each for each in aliases if each != config.ingress), config.ingress)
            if config.ingress
            else {}
        )

    async def sync(self) -> None:
        async with self._lock:
            if self._policies and not self._follows_peers:
                await self._follow_peers()
            if self._is_stale:
                earlier = self._isolations
                self._isolations = self._wanted()
                self._is_stale = False
                for key in earlier.keys() | self._isolations.keys():
                    if (isolation := self._isolations.get(key)) != earlier.get(key):
                        self._table.put(key, {} if isolation is None else self._rules.of_isolation(*key, isolation))
            for (address, direction), error in (await self._table.flush()).items():
                self._report(address, direction, error)

    def _wanted(self) -> dict[tuple[Address, Direction], Isolation]:
        if not self._policies:
            return {}
        informers = self._context.informers
        pod_ips = self._pod_ips.by_address()
        known = {**pod_ips, **({self._config.dns: _DNS} if self._config.dns else {})}

        @cache
        def pods_in(namespace: str) -> dict[Address, Pod]:
            stored = informers[Pod].in_namespace(namespace)
            found = {at: pod for pod in stored for at in addresses_of(pod, self._config) if at not in known}
            return found | {at: pod for at, pod in known.items() if pod.metadata.namespace == namespace}

        labels = {each.metadata.name: each.metadata.labels for each in informers[Namespace]}
        inputs = PolicyInputs(self._config.address.version, labels, pods_in, self._ingress_aliases())
        return {
            (address, direction): isolation
            for address, pod in pod_ips.items()
            for direction in DIRECTIONS
            if (isolation := inputs.isolation(pod, direction, self._policies.in_namespace(pod.metadata.namespace)))
            is not None
        }

    def _report(self, address: Address, direction: Direction, error: OSError) -> None:
        if pod := self._pod_ips.by_address().get(address):
            message = f"Pod {pod.metadata.name} gets no {direction.lower()} at all, as its rules were refused: {error}"
            for policy in self._policies.in_namespace(pod.metadata.namespace):
                if selects(policy, pod):
                    self._events.warn(policy, "PolicyFailed", message)


class RejectingEnforcer:
    """Stands in where policies cannot be enforced. A pod that a policy selects does not start."""

    def __init__(self, context: Context, config: NodeNetworkConfig, why: str) -> None:
        self._policies = context.informers[NetworkPolicy]
        self._events = context.events("network-policy", config.node)
        self._context = context
        self._why = f"cannot be enforced on {config.node}: {why}"

    async def start(self) -> None:
        await self._policies.synced()
        message = f"The policy {self._why}. Pods that it selects will not start there, and those that run are open"
        self._policies.on_change(lambda _, new: self._events.warn(new, "PolicyFailed", message) if new else None)

    async def admit(self, pod: Pod) -> None:
        await _catch_up(self._context, pod)
        for policy in self._policies.in_namespace(pod.metadata.namespace):
            if selects(policy, pod):
                raise OSError(f"NetworkPolicy {policy.metadata.name} {self._why}")
