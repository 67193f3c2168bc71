"""Admits a server to a shared etcd if it has the cluster's keys, and gives it its level and its nodes' ranges."""

import hashlib
import itertools
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import ClassVar, NamedTuple, cast

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from msgspec.structs import replace

from wherry.api.level import ApiLevel
from wherry.api.types.core import Namespace, Node
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import Object
from wherry.clock import RealClock
from wherry.config.errors import SetupError
from wherry.config.settings import UNSTATED_VERSION, Settings
from wherry.datadir import storage
from wherry.datadir.directory import DataDirectory
from wherry.files import write_private
from wherry.network.settings import share_of
from wherry.pki.keyring import Keyring
from wherry.store.collection import Collection
from wherry.store.journals import RevisionConflict
from wherry.store.store import Store
from wherry.tasks import Signal, Tasks

_NAME = "servers"
_TIME_TO_REGISTER = timedelta(minutes=1)


class ServerEntry(msgspec.Struct, frozen=True):
    names: tuple[str, ...]
    numbers: tuple[int, ...]
    taken: datetime


class ServerRegistry(Object, frozen=True, kw_only=True):
    """The servers that share an etcd.

    It is one object, which is never served, so that the store's compare-and-swap settles who gets what.
    """

    NAMESPACED: ClassVar[bool] = False
    keys: str = ""
    servers: Mapping[str, ServerEntry] = msgspec.field(default_factory=dict, name="seats")  # As it is stored.
    kubernetes_version: str = UNSTATED_VERSION
    feature_gates: Mapping[str, bool] = msgspec.field(default_factory=dict)

    def level(self) -> ApiLevel:
        try:
            return ApiLevel.of(self.kubernetes_version, self.feature_gates)
        except ValueError as error:
            raise SetupError(f"another server has changed the cluster, and {error}. Upgrade wherry here") from None

    def at_level(self, level: ApiLevel) -> "ServerRegistry":
        return replace(self, kubernetes_version=level.version, feature_gates=level.switches())


class Registration(NamedTuple):
    identity: str
    settings: Settings
    earlier_nodes: set[str]


def fingerprint(directory: DataDirectory) -> str:
    """Return a hash of the authority's key, which stays the same when its certificate is extended."""
    key = x509.load_pem_x509_certificate(Keyring(directory.keys).authority().certificate).public_key()
    return hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).hexdigest()


def numbered(
    settings: Settings, own: ServerEntry | None, others: Sequence[ServerEntry], ranges: Mapping[str, str]
) -> Settings:
    """Return the settings with a free number for each of this server's nodes.

    `ranges` are those of the Nodes that exist, by name. Some may be this server's from before it shared a store.
    """
    if settings.nodes and any(settings.node_name in entry.names for entry in others):
        raise SetupError(
            f"another server runs a node named {settings.node_name}. "
            "Choose another --node-name or, if that server is gone for good, delete its nodes"
        )
    numbers, pods = list(own.numbers[: settings.nodes] if own else ()), settings.addresses().pods
    room = settings.most_nodes()
    taken = {*numbers, *(number for entry in others for number in entry.numbers)}
    claimed, holders = {name for entry in others for name in entry.names}, {cidr: name for name, cidr in ranges.items()}

    def free(name: str) -> Iterator[int]:
        for number in itertools.filterfalse(taken.__contains__, range(room)):
            mine, cidr = name or f"node-{number + 1}", str(share_of(pods, number))
            if mine not in claimed and holders.get(cidr, mine) == mine and ranges.get(mine, cidr) in (cidr, ""):
                yield number

    for index in range(len(numbers), settings.nodes):
        name = "" if index else settings.node_name
        if (number := next(free(name), None)) is None:
            why = (
                f"a node named {name} has a range that this server cannot take" if name in ranges else f"{pods} is full"
            )
            raise SetupError(f"there is no range for the pods of this server's nodes: {why}. Delete a node")
        numbers.append(number)
        taken.add(number)
        claimed.add(name)
    return replace(settings, node_numbers=tuple(numbers))


async def register(directory: DataDirectory, settings: Settings) -> Registration:
    if not directory.server_id.exists():
        write_private(directory.server_id, secrets.token_hex(8).encode())
    identity, keys = directory.server_id.read_text().strip(), fingerprint(directory)
    # Until it is known to be this cluster's, nothing there may be encrypted under this server's keys.
    async with storage.opened(storage.journal(directory, settings), settings) as store:
        if storage.has_served(directory) and not store.collection("namespaces", Namespace):
            raise SetupError(f"{settings.store} no longer holds this cluster. Check --store, or restore a backup")
        while True:
            with suppress(RevisionConflict):
                return await _register(store, identity, keys, settings)


def _collection(store: Store) -> Collection:
    return store.collection(storage.SERVER_REGISTRY, ServerRegistry)


async def _register(store: Store, identity: str, keys: str, settings: Settings) -> Registration:
    collection, now = _collection(store), RealClock().now()
    entry = collection.get("", _NAME)
    first = ServerRegistry(metadata=ObjectMeta(name=_NAME), keys=keys).at_level(settings.level())
    registry = cast(ServerRegistry, entry.object) if entry else first
    if registry.keys != keys:
        raise SetupError(
            f"{settings.store} holds a cluster with other keys. To be a server of it, run `wherry reset` here, "
            "and then `wherry join --control-plane`"
        )
    nodes = (cast(Node, each.object) for each in store.collection("nodes", Node).entries())
    ranges, own = {node.metadata.name: node.spec.pod_cidr for node in nodes}, registry.servers.get(identity)
    others = {
        other: server
        for other, server in registry.servers.items()
        if other != identity and (now - server.taken < _TIME_TO_REGISTER or not ranges.keys().isdisjoint(server.names))
    }
    settings = numbered(settings.at_level(registry.level()), own, list(others.values()), ranges)
    renewed = ServerEntry(tuple(settings.node_names()), settings.node_numbers, now)
    await store.put(collection, replace(registry, servers={**others, identity: renewed}), entry)
    return Registration(identity, settings, set(own.names if own else ()))


def _own_registry(store: Store, directory: DataDirectory) -> ServerRegistry | None:
    entry = _collection(store).get("", _NAME)
    registry = cast(ServerRegistry, entry.object) if entry else None
    return registry if registry and registry.keys == fingerprint(directory) else None


async def agreed_level(directory: DataDirectory, settings: Settings) -> ApiLevel:
    """Return the level of the servers that share this one's etcd, which may have changed while it was stopped."""
    async with storage.opened(storage.journal(directory, settings), settings) as store:
        return (_own_registry(store, directory) or settings).level()


async def agree_on(level: ApiLevel, directory: DataDirectory, settings: Settings) -> None:
    """Give the cluster another level than that of `settings`. Each server that runs then starts its parts afresh."""
    async with storage.opened(storage.journal(directory, settings), settings) as store:
        while registry := _own_registry(store, directory):
            if registry.level() not in (settings.level(), level):
                raise SetupError("another server has just changed the cluster's version or gates. Try again")
            with suppress(RevisionConflict):
                await store.put(_collection(store), registry.at_level(level), _collection(store).get("", _NAME))
                return


async def wait_for_other_level(store: Store, tasks: Tasks, present: ApiLevel) -> None:
    """Return once the servers have agreed on another level."""
    collection = _collection(store)
    while True:
        with collection.watch(store.revision, Signal(tasks)) as watcher:
            entry = collection.get("", _NAME)
            if entry and cast(ServerRegistry, entry.object).level() != present:
                return
            await watcher.take()
