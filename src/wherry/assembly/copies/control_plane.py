"""Starts a control plane on a snapshot's contents."""

import ipaddress
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from contextlib import asynccontextmanager

import msgspec

from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.types.coordination import Lease
from wherry.api.types.core import Node, Pod, Service
from wherry.api.types.meta import ObjectMeta, OwnerReference
from wherry.api.types.networking import ServiceCIDR
from wherry.api.types.objects import T, resource_of
from wherry.assembly.control_plane import ControlPlane
from wherry.assembly.copies.nodes import CopiedNodes
from wherry.assembly.copies.placeholders import Placeholders
from wherry.assembly.copies.provisioner import AssumedProvisioner
from wherry.assembly.environment import Environment, environment
from wherry.clock import Clock
from wherry.config.settings import Settings
from wherry.controllers.garbagecollector import GarbageCollector
from wherry.controllers.nodeipam import NodeIpamController
from wherry.controllers.nodelifecycle.controller import LEASES
from wherry.controllers.podgc import PodGCController
from wherry.controllers.volume.attachdetach import AttachDetachController
from wherry.pki.keyring import Keyring
from wherry.server.config.settings import ServerSettings
from wherry.server.local import SERVER_ITSELF
from wherry.server.resources import bootstrap
from wherry.snapshots.contents import Contents, SnapshotError, Unread
from wherry.store.journals import JournalError, Record, StorageKey
from wherry.store.journals.memory import MemoryJournal
from wherry.tasks import Tasks

_DEFINITIONS = "customresourcedefinitions.apiextensions.k8s.io"
# Where these could not be read, their pods would be taken for orphans.
OWNERS_OF_PODS = frozenset(
    {
        *("nodes", "replicationcontrollers", "jobs.batch", "cronjobs.batch"),
        *("replicasets.apps", "deployments.apps", "statefulsets.apps", "daemonsets.apps"),
    }
)


class _Name(msgspec.Struct):
    name: str
    namespace: str = ""


class _Named(msgspec.Struct):
    metadata: _Name


class CopiedControlPlane(ControlPlane):
    """It has no add-ons, as those of the source are among its objects."""

    def __init__(self, environment: Environment, contents: Contents) -> None:
        registry = environment.server.registry
        super().__init__(environment, CopiedNodes(environment, registry.peek_all(Node), registry.peek_all(Pod)))
        self._unread = contents.unread

    @property
    def unread(self) -> Mapping[str, Unread]:
        return self._unread

    def _without_controllers(self) -> Collection[type]:
        collectors = () if OWNERS_OF_PODS.isdisjoint(self._unread) else (GarbageCollector, PodGCController)
        # No driver would attach a volume, and the nodes' ranges are the source's.
        return AttachDetachController, NodeIpamController, *collectors

    async def start_components(self) -> None:
        # These skip admission. A policy of the source might refuse a new Lease, and its node would never be ready.
        nodes = self.server.registry.peek_all(Node)
        await bootstrap.ensure(self.server, map(_lease_of, nodes))
        await self.nodes.start()
        self.start_controllers()
        AssumedProvisioner(self.environment.context(SERVER_ITSELF, "wherry"))
        if {"secrets", "configmaps"} & self._unread.keys():
            Placeholders(self.environment.context(SERVER_ITSELF, "wherry"), self._unread)
        self.functions.usage.renew_offer()
        self.stack.push_async_callback(lambda: self.environment.component_tasks.stop())


def _lease_of(node: Node) -> Lease:
    name = node.metadata.name
    owner = OwnerReference(api_version="v1", kind="Node", name=name, uid=node.metadata.uid)
    return Lease(metadata=ObjectMeta(name=name, namespace=LEASES, owner_references=(owner,)))


@asynccontextmanager
async def copied_control_plane(
    contents: Contents, settings: Settings, clock: Clock, seed: int | None
) -> AsyncIterator[ControlPlane]:
    """Yield a control plane with these objects. Raises SnapshotError if one of them cannot be read."""
    try:
        records = list(_records(contents))
        settings = msgspec.structs.replace(settings, nodes=0, server=_server_settings(contents))
        journal = MemoryJournal(len(records) + 1, records)
        async with environment(settings, journal, Keyring(), Tasks(clock), seed, is_sealed=True) as shared:
            yield CopiedControlPlane(shared, contents)
    except JournalError as error:
        raise SnapshotError(f"the snapshot cannot be used: {str(error).partition('. If the store')[0]}") from None


def _records(contents: Contents) -> Iterator[Record]:
    read_name = msgspec.json.Decoder(_Named).decode
    revision = 1
    for resource, objects in contents.objects.items():
        for content in objects:
            try:
                metadata = read_name(content).metadata
            except msgspec.DecodeError as error:
                raise SnapshotError(f"the snapshot has damaged {resource}: {error}") from None
            # A kind that could not be read is not served. Or what its objects own would be collected as garbage.
            if resource != _DEFINITIONS or metadata.name not in contents.unread:
                revision += 1
                yield Record(StorageKey(resource, metadata.namespace, metadata.name), revision, content)


def decoded(contents: Contents, cls: type[T]) -> list[T]:
    try:
        return [json.decode(content, cls) for content in contents.objects.get(resource_of(cls).name, ())]
    except ApiError as error:
        raise SnapshotError(f"the snapshot cannot be used: {error}") from None


def _server_settings(contents: Contents) -> ServerSettings:
    """Work out the flags of the source's API server that decide whether its Services are valid."""
    usual, services = ServerSettings(), decoded(contents, Service)
    ports = [port.node_port for service in services for port in service.spec.ports if port.node_port]
    node_ports = min(*usual.node_ports, *ports), max(*usual.node_ports, *ports)
    stated = [each.spec.cidrs for each in decoded(contents, ServiceCIDR) if each.metadata.name == "kubernetes"]
    ranges = stated[0] if stated else _covering_ranges(services)
    return ServerSettings(service_cidr=",".join(ranges) or usual.service_cidr, node_ports=node_ports)


def _covering_ranges(services: list[Service]) -> list[str]:
    """Return a range of each family that has all cluster IPs, for a source that is too old to state them."""
    ranges: dict[int, ipaddress.IPv4Network | ipaddress.IPv6Network] = {}
    for service in sorted(services, key=lambda each: each.key != ("default", "kubernetes")):
        for text in service.spec.cluster_ips if service.spec.cluster_ip != "None" else ():
            address = ipaddress.ip_address(text)
            network = ranges.get(address.version) or ipaddress.ip_network(address).supernet(12)
            while address not in network:
                network = network.supernet()
            ranges[address.version] = network
    return [str(network) for network in ranges.values()]
