"""Starts an API server that upstream's flags describe."""

import hashlib
import socket

from wherry.api.types.core import Node
from wherry.cluster import listening
from wherry.cluster.components import connecting, ports
from wherry.cluster.components.apiserver import options
from wherry.cluster.components.apiserver.kubelets import Kubelets
from wherry.cluster.components.process import Process
from wherry.cluster.errors import SetupError
from wherry.cluster.running import Running, run
from wherry.cluster.settings import Settings
from wherry.server.http.assembly import assemble_front
from wherry.server.local import LocalClient
from wherry.server.resources.presence import Presence, announce
from wherry.store.journals import Journal
from wherry.wire.http import Connection


async def serve(process: Process, settings: Settings, journal: Journal, *, has_components: bool = False) -> Running:
    flags = process.flags
    keyring, kubelets = options.keyring_of(flags), Kubelets(flags)
    pair = ports.serving_pair(flags, "apiserver", tuple(listening.hosts(settings)))
    context = ports.serving_context(flags, pair, *keyring.bundles.values())
    if (reconciler := flags.text("endpoint-reconciler-type", "lease")) not in ("lease", "master-count", "none"):
        raise SetupError("--endpoint-reconciler-type must be lease, master-count or none")
    listener = ports.bind(process, settings.listen, settings.port)
    running = await process.stack.enter_async_context(run(settings, journal, keyring))
    process.tasks.spawn(running.tasks.raise_failure(), "the API server")
    options.guard(running.server, flags, has_components=has_components)
    if has_components:
        await running.start_components()
    if reconciler != "none":
        await _announce(process, running, (listening.advertised_address(settings), listener.getsockname()[1]))

    async def dial(node: Node) -> Connection:
        return await (running.nodes if node.metadata.name in running.nodes.agents else kubelets).dial(node)

    await ports.serve(process, assemble_front(running.server, dial).handle, listener, context)
    return running


async def _announce(process: Process, running: Running, place: tuple[str, int]) -> None:
    if not running.settings.store:
        await announce(running.server, place)
        return
    presence = Presence(
        running.server, hashlib.sha256(f"{socket.gethostname()} {place}".encode()).hexdigest()[:26], place
    )
    connecting.at_the_end(process, presence.end)
    await presence.begin()


async def start_on_etcd(process: Process) -> None:
    from wherry.cluster.data import storage
    from wherry.controllers.housekeeping.events import EventExpiry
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
        running = await serve(process, settings, EtcdJournal(storage.members_of(settings)))
    # Upstream leaves this to etcd's leases, so its controller manager does not see to it.
    EventExpiry(connecting.context_of(LocalClient(running.server), process.tasks))
