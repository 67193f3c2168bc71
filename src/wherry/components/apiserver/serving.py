"""Starts an API server that upstream's flags describe."""

import hashlib
import socket
from contextlib import closing
from typing import TYPE_CHECKING

from wherry.api.level import ApiLevel
from wherry.api.types.core import Node
from wherry.assembly import listening
from wherry.assembly.control_plane import ControlPlane, control_plane
from wherry.assembly.kubelet_client import KubeletClient, Trust
from wherry.components import connecting, ports, versions
from wherry.components.apiserver import options
from wherry.components.flags import Flags
from wherry.components.process import Process
from wherry.config.errors import SetupError
from wherry.config.settings import UNSTATED_VERSION, Settings
from wherry.pki import tls
from wherry.server.http.assembly import build_handler_chain
from wherry.server.local import LocalClient
from wherry.store.journals import Journal
from wherry.wire.http import Connection

if TYPE_CHECKING:
    from wherry.store.journals.etcd.members import Members

_USUAL_ADDRESS_TYPES = ("Hostname", "InternalDNS", "InternalIP", "ExternalDNS", "ExternalIP")


async def serve(
    process: Process, settings: Settings, journal: Journal, *, has_components: bool = False
) -> ControlPlane:
    flags = process.flags
    keyring, kubelets = options.keyring_of(flags), _kubelet_client(flags)
    pair = ports.serving_pair(flags, "apiserver", tuple(listening.hosts(settings)))
    context = ports.serving_context(flags, pair, *keyring.bundles.values())
    if (reconciler := flags.text("endpoint-reconciler-type", "lease")) not in ("lease", "master-count", "none"):
        raise SetupError("--endpoint-reconciler-type must be lease, master-count or none")
    listener = ports.bind(process, settings.listen, settings.port)
    port = listener.getsockname()[1]
    identity = _identity(settings, port) if settings.store else ""
    plane = await process.stack.enter_async_context(control_plane(settings, journal, keyring, identity=identity))
    process.tasks.spawn(plane.tasks.raise_failure(), "the API server")
    options.guard(plane.server, flags, has_components=has_components)
    if has_components:
        await plane.start_components()
    if reconciler != "none":
        await plane.advertise(port, connecting.SHUTDOWN_SECONDS)

    async def dial(node: Node) -> Connection:
        is_simulated = node.metadata.name in plane.nodes.kubelets
        return await (plane.nodes if is_simulated else kubelets).dial(node)

    chain = build_handler_chain(plane.server, dial)
    chain.flags |= flags.given()
    await ports.serve(process, chain.handle, listener, context)
    return plane


def _identity(settings: Settings, port: int) -> str:
    """Return a name for this server among several, which stays the same when it starts again."""
    endpoint = listening.advertised_address(settings), port
    return hashlib.sha256(f"{socket.gethostname()} {endpoint}".encode()).hexdigest()[:26]


def _kubelet_client(flags: Flags) -> KubeletClient:
    """Return the client for kubelets. Without an authority for them, each is taken at its address."""
    context = tls.unverified()
    if flags.text(name := "kubelet-certificate-authority"):
        with flags.blamed(name):
            context = tls.trusting(flags.file(name) or b"empty")
    if pair := options.client_pair(flags, "kubelet-client-certificate", "kubelet-client-key"):
        tls.present(context, pair.certificate, pair.key)
    address_types = flags.items("kubelet-preferred-address-types") or _USUAL_ADDRESS_TYPES
    return KubeletClient(address_types, lambda _: Trust(context), listening.KUBELET_PORT)


async def _level_on(members: "Members", flags: Flags) -> ApiLevel:
    """Return the level that the flags name, and note it. Without one, a cluster stays at the version that it has."""
    from wherry.store.journals.etcd import contents

    present = await contents.noted_version(members)
    if not present and await contents.has_objects(members):
        present = UNSTATED_VERSION
    level = versions.level_of(flags, present)
    if level.version != present:
        await contents.note_version(members, level.version)
    return level


async def start_on_etcd(process: Process) -> None:
    from wherry.controllers.eventttl import EventTTLController
    from wherry.datadir import storage
    from wherry.host.facts import default_address
    from wherry.store.journals.etcd.journal import EtcdJournal

    flags = process.flags
    more = options.store_of(flags)
    if flags.text("bind-address", "0.0.0.0") in ("0.0.0.0", "::"):
        more["advertise-address"] = flags.text("advertise-address") or default_address() or ""
    settings = options.settings_of(flags, "0.0.0.0", **more)
    flags.required("service-account-signing-key-file")
    if not flags.is_on("allow-privileged"):
        raise SetupError("wherry forbids privileged containers only through Pod Security. Pass --allow-privileged")
    with storage.plain_errors():
        with closing(storage.members_of(settings)) as members:
            settings = settings.at_level(await _level_on(members, flags))
        plane = await serve(process, settings, EtcdJournal(storage.members_of(settings)))
    # Upstream leaves this to etcd's leases, so its controller manager does not see to it.
    EventTTLController(connecting.context_of(LocalClient(plane.server), process.tasks, plane.server.level))
