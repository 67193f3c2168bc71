"""Keeps a Node object and its Lease true to the machine, as upstream's node status and lease controllers do."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from datetime import datetime, timedelta
from typing import TypeVar

from wherry.api import conditions
from wherry.api.errors import ApiError
from wherry.api.quantity import Quantity
from wherry.api.types.coordination import Lease, LeaseSpec
from wherry.api.types.core import (
    DaemonEndpoint,
    Node,
    NodeAddress,
    NodeCondition,
    NodeDaemonEndpoints,
    NodeSpec,
    NodeStatus,
    Taint,
)
from wherry.api.types.meta import ObjectMeta, OwnerReference
from wherry.api.values import MicroTime, Time
from wherry.client.base import Client, ignoring
from wherry.client.context import Context
from wherry.client.queue import Requeue, WorkQueue
from wherry.clock import Clock, VirtualClock
from wherry.frozen import replace
from wherry.kubelet.container.runtime import MachineInfo, Runtime
from wherry.kubelet.pod_source import PodSource
from wherry.kubelet.settings import NodeSettings
from wherry.placement import declared_features
from wherry.tasks import Signal

K = TypeVar("K")

_RETRY = timedelta(seconds=3)
_RANGE_SECONDS = 60
_FOR_EVER = 2**31 - 1
_PROVIDED_IP = "alpha.kubernetes.io/provided-node-ip"
_LEASES = "kube-node-lease"
_SHUTTING_DOWN = NodeCondition(type="Ready", status="False", reason="KubeletNotReady", message="node is shutting down")
_HEALTHY = (
    NodeCondition(type="MemoryPressure", status="False", reason="KubeletHasSufficientMemory"),
    NodeCondition(type="DiskPressure", status="False", reason="KubeletHasNoDiskPressure"),
    NodeCondition(type="PIDPressure", status="False", reason="KubeletHasSufficientPID"),
    NodeCondition(type="Ready", status="True", reason="KubeletReady", message="the node's kubelet is ready for pods"),
)


def retrying_while_unavailable(
    work: Callable[[K], Awaitable[Requeue | None]], clock: Clock
) -> Callable[[K], Awaitable[Requeue | None]]:
    """Retry the work at a steady interval while the API server is unavailable.

    A queue's back-off grows to minutes, and a node must be heard as soon as the API server is back.
    """

    async def attempt(key: K) -> Requeue | None:
        try:
            return await work(key)
        except ApiError as error:
            if error.code != 503:
                raise
            return Requeue(clock.now() + _RETRY)

    return attempt


async def claim_range(client: Client, name: str, taints: tuple[Taint, ...] = (), wanted: str = "") -> str:
    """Return the ranges of a node's pods, as a comma list.

    A new Node that names none waits for the cluster to give it one. Raises ApiError.
    """
    spec = NodeSpec(taints=taints, pod_cidr=wanted.partition(",")[0], pod_cidrs=tuple(filter(None, wanted.split(","))))
    node = await client.find(Node, name) or await client.create(Node(metadata=ObjectMeta(name=name), spec=spec))
    try:
        async with asyncio.timeout(_RANGE_SECONDS):
            while not node.spec.pod_cidr:
                version = node.metadata.resource_version
                async with aclosing(client.watch(Node, since=version, fields=f"metadata.name={name}")) as changes:
                    async for change in changes:
                        if change.object.spec.pod_cidr:
                            return ",".join(change.object.spec.pod_cidrs)
    except TimeoutError:
        raise ApiError(409, f"node {name} got no range for its pods. See `kubectl describe node {name}`") from None
    return ",".join(node.spec.pod_cidrs)


def capacity_of(settings: NodeSettings, machine: MachineInfo) -> dict[str, Quantity]:
    stated = {name: Quantity.parse(amount) for name, amount in settings.capacity.items()}
    return {**machine.capacity, "pods": Quantity.of(settings.max_pods), **stated}


def allocatable_of(settings: NodeSettings, machine: MachineInfo) -> dict[str, Quantity]:
    left = capacity_of(settings, machine)
    reserved = [*settings.system_reserved.items(), *settings.kube_reserved.items()]
    for name, amount in (*((name, Quantity.parse(text)) for name, text in reserved), *machine.withheld.items()):
        if name in left:
            left[name] = max(left[name] - amount, Quantity())
    return left


def node_status(old: NodeStatus, settings: NodeSettings, machine: MachineInfo, now: datetime) -> NodeStatus:
    """Work out a Node's status. Conditions, extended resources and outside addresses that others have added stay."""
    merged = old.conditions
    for condition in {each.type: each for each in (*_HEALTHY, *machine.conditions)}.values():
        before = conditions.find(merged, condition.type)
        if not before or before.replace(last_heartbeat_time=None, last_transition_time=None) != condition:
            merged = conditions.put(merged, condition.replace(last_heartbeat_time=Time.of(now)), now)
    addresses = (
        *(NodeAddress(type="InternalIP", address=each) for each in machine.ips),
        NodeAddress(type="Hostname", address=settings.name),
        *(each for each in old.addresses if each.type not in ("InternalIP", "Hostname")),
    )
    extended = {name: amount for name, amount in old.capacity.items() if "/" in name}
    return old.replace(
        capacity=extended | capacity_of(settings, machine),
        allocatable=extended | allocatable_of(settings, machine),
        conditions=merged,
        addresses=old.addresses if settings.has_external_cloud and old.addresses else addresses,
        node_info=machine.info,
        images=machine.images,
        volumes_in_use=machine.volumes_in_use,
        runtime_handlers=machine.runtime_handlers,
        features=machine.features or old.features,
    )


def _labels(settings: NodeSettings, machine: MachineInfo) -> Mapping[str, str]:
    platform = {"os": machine.info.operating_system, "arch": machine.info.architecture}
    standard = {f"{prefix}kubernetes.io/{key}": value for prefix in ("", "beta.") for key, value in platform.items()}
    return {"kubernetes.io/hostname": settings.name, **standard, **machine.labels, **settings.labels}


class NodeStatusManager:
    """Registers the Node and reports its status.

    As upstream, a Node that someone deletes stays deleted until the kubelet starts again.
    """

    def __init__(self, context: Context, settings: NodeSettings, runtime: Runtime, pod_source: PodSource) -> None:
        self._client = context.client
        self._clock = context.clock
        self._declared_features = declared_features.of_kubelet(context.level)
        self._settings = settings
        self._runtime = runtime
        self._pod_source = pod_source
        self._port = 0  # The kubelet's own, if it serves one.
        self.is_shutting_down = False
        self._node: Node | None = None
        self._reports_begun = self._last_report = 0  # The latter is the number of the last one that succeeded.
        self._lease: Lease | None = None
        self._registered = Signal(context.tasks)
        self._statuses = WorkQueue(
            context.tasks, f"status of {settings.name}", retrying_while_unavailable(self._report, self._clock)
        )
        self._renewals = WorkQueue(
            context.tasks, f"lease of {settings.name}", retrying_while_unavailable(self._renew, self._clock)
        )

    @property
    def node(self) -> Node:
        """The Node as last seen, or as it will be registered."""
        if self._node:
            return self._node
        settings = self._settings
        machine = self._runtime.machine()
        managed = {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}
        if settings.provided_ip:
            managed[_PROVIDED_IP] = settings.provided_ip
        cidrs = settings.pod_cidrs
        return Node(
            metadata=ObjectMeta(
                name=settings.name, labels=_labels(settings, machine), annotations={**managed, **machine.annotations}
            ),
            spec=NodeSpec(
                pod_cidr=cidrs[0] if cidrs else "",
                pod_cidrs=cidrs,
                taints=settings.taints,
                provider_id=settings.provider_id,
            ),
            status=node_status(
                NodeStatus(declared_features=self._declared_features), settings, machine, self._clock.now()
            ),
        )

    def refresh(self) -> None:
        self._statuses.add(None)

    async def registered(self) -> None:
        await self._registered.until(lambda: self._lease)

    async def until(self, condition: Callable[[Node], bool]) -> None:
        """Wait until the Node, as the API has it, meets a condition.

        A report that is under way may still undo what the Node shows, so only a later one counts.
        """
        begun = self._reports_begun
        self.refresh()
        await self._registered.until(lambda: self._last_report > begun and self._node and condition(self._node))

    async def announce(self, port: int) -> None:
        """Publish the kubelet's port, and return once the Node has it."""
        self._port = port
        self.refresh()
        await self._registered.until(lambda: self.node.status.daemon_endpoints.kubelet_endpoint.port == port)

    async def report_not_ready(self, seconds: float) -> None:
        """Report that the node is shutting down, and wait so long at most for the API to have it."""
        self.is_shutting_down = True
        self.refresh()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._registered.until(lambda: not conditions.is_true(self.node.status.conditions, "Ready"))

    async def let_lease_expire(self) -> None:
        """Give the lease its usual duration, so that it runs out as any does."""
        if lease := self._lease:
            seconds = self._settings.node_lease_duration_seconds
            now = MicroTime.of(self._clock.now())
            spec = lease.spec.replace(lease_duration_seconds=seconds, renew_time=now)
            with ignoring("NotFound", "Conflict", "Invalid"):
                await self._client.patch_from(lease, lease.replace(spec=spec), if_unchanged=False)

    def close(self) -> None:
        self._pod_source.forget(self.refresh)

    async def _report(self, _: None) -> None:
        self._reports_begun += 1
        settings = self._settings
        machine = self._runtime.machine()
        if self.is_shutting_down:
            machine = replace(machine, conditions=(*machine.conditions, _SHUTTING_DOWN))
        node = await self._pod_source.read(Node, settings.name, "", self.refresh)
        if not (self._node or (node and machine.is_copied)):
            node = await self._register(is_known=node is not None)
        if not node:
            return
        self._node = node
        annotated = node.with_metadata(annotations={**node.metadata.annotations, **machine.annotations})
        node = await self._client.patch_from(node, annotated)
        status = node_status(node.status, settings, machine, self._clock.now())
        endpoints = NodeDaemonEndpoints(kubelet_endpoint=DaemonEndpoint(port=self._port))
        status = status.replace(daemon_endpoints=endpoints, declared_features=self._declared_features)
        self._node = await self._client.patch_from(node, node.replace(status=status), "status")
        self._last_report = self._reports_begun
        self._registered.set()
        if not self._lease and None not in self._renewals:
            self._renewals.add(None)

    async def _register(self, *, is_known: bool) -> Node:
        wanted = self.node
        if not is_known:
            with ignoring("AlreadyExists"):
                return await self._client.create(wanted)
        node = await self._client.get(Node, wanted.metadata.name)
        labels = {**node.metadata.labels, **wanted.metadata.labels}
        notes = {key: text for key, text in node.metadata.annotations.items() if key != _PROVIDED_IP}
        described = node.with_metadata(labels=labels, annotations={**notes, **wanted.metadata.annotations})
        spec = node.spec.replace(provider_id=node.spec.provider_id or wanted.spec.provider_id)
        return await self._client.patch_from(node, described.replace(spec=spec))

    async def _renew(self, _: None) -> Requeue | None:
        name = self._settings.name
        seconds = self._settings.node_lease_duration_seconds
        now = self._clock.now()
        # Renewals would make a week of virtual time cost 60,000 writes a node, so there the lease simply lasts.
        is_lasting = self._runtime.is_simulated and isinstance(self._clock, VirtualClock)
        seconds = _FOR_EVER if is_lasting else seconds
        spec = LeaseSpec(holder_identity=name, lease_duration_seconds=seconds, renew_time=MicroTime.of(now))
        renewed = None
        if lease := self._lease or await self._client.find(Lease, name, _LEASES):
            # The Lease is ours alone, and a patch would cost half as much again.
            with ignoring("NotFound", "Conflict", "Invalid"):
                renewed = await self._client.update(lease.replace(spec=spec).with_metadata(managed_fields=()))
            if not renewed:
                with ignoring("NotFound", "Conflict", "Invalid"):
                    renewed = await self._client.patch_from(lease, lease.replace(spec=spec), if_unchanged=False)
        if not renewed:
            self._lease = None
            owner = OwnerReference(api_version="v1", kind="Node", name=name, uid=self.node.metadata.uid)
            metadata = ObjectMeta(name=name, namespace=_LEASES, owner_references=(owner,))
            if lease and not await self._client.find(Node, name):
                self._lease = lease
                return None
            renewed = await self._client.create(Lease(metadata=metadata, spec=spec))
        self._lease = renewed
        self._registered.set()
        return None if is_lasting else Requeue(now + timedelta(seconds=seconds / 4))
