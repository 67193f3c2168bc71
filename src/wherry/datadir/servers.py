"""Admits a server to a shared etcd if it has the cluster's keys, and gives its nodes names and ranges of their own."""

import hashlib
import itertools
import secrets
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import ClassVar, NamedTuple, cast

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from msgspec.structs import replace

from wherry.api.types.core import Namespace, Node
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import Object
from wherry.clock import RealClock
from wherry.config.errors import SetupError
from wherry.config.settings import Settings
from wherry.datadir import storage
from wherry.datadir.directory import DataDirectory
from wherry.files import write_private
from wherry.network.settings import share_of
from wherry.pki.keyring import Keyring
from wherry.store.journals import RevisionConflict
from wherry.store.store import Store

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


class Registration(NamedTuple):
    identity: str
    settings: Settings
    earlier_nodes: set[str]


def fingerprint(directory: DataDirectory) -> str:
    """Return a hash of the authority's key, which stays the same when its certificate is extended."""
    key = x509.load_pem_x509_certificate(Keyring(directory.keys).authority().certificate).public_key()
    return hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).hexdigest()


def numbered(
    settings: Settings, own: ServerEntry | None, others: Collection[ServerEntry], ranges: Mapping[str, str]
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
    room = settings.addresses().most_nodes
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


async def _register(store: Store, identity: str, keys: str, settings: Settings) -> Registration:
    collection, now = store.collection(storage.SERVER_REGISTRY, ServerRegistry), RealClock().now()
    entry = collection.get("", _NAME)
    registry = (
        cast(ServerRegistry, entry.object) if entry else ServerRegistry(metadata=ObjectMeta(name=_NAME), keys=keys)
    )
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
    settings = numbered(settings, own, others.values(), ranges)
    renewed = ServerEntry(tuple(settings.node_names()), settings.node_numbers, now)
    await store.put(collection, replace(registry, servers={**others, identity: renewed}), entry)
    return Registration(identity, settings, set(own.names if own else ()))
