"""`wherry up`: from a data directory to a ready cluster, which then runs until it is told to stop."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from wherry import heap
from wherry.api.errors import ApiError
from wherry.api.types.core import Node
from wherry.assembly.certificates import write_kubeconfig
from wherry.assembly.control_plane import ControlPlane
from wherry.assembly.environment import Environment, environment
from wherry.assembly.listening import ADMINISTRATOR
from wherry.assembly.memory import compact_history
from wherry.assembly.node_pool import NodePool
from wherry.assembly.process import run_until_stopped
from wherry.assembly.simulated_nodes import SimulatedNodes
from wherry.client import applying
from wherry.client.manifests import Manifest
from wherry.config.settings import Settings
from wherry.daemon import control, plugins
from wherry.daemon.host_changes import wait_for_host_change, wait_for_pod_range
from wherry.daemon.joining import cluster_info
from wherry.daemon.metrics import directory_lines
from wherry.datadir import storage, upgrading
from wherry.datadir.directory import DataDirectory
from wherry.datadir.logs import rotate_logs
from wherry.pki.keyring import Keyring
from wherry.server.local import LocalClient
from wherry.store.journals import Unconfirmed
from wherry.tasks import Tasks, first_of

if TYPE_CHECKING:
    from wherry.rootless.gateway import Gateway
    from wherry.rootless.host_network import HostNetwork

R = TypeVar("R")
log = logging.getLogger(__name__)
_SETTLE_SECONDS = 2
_FURTHER_TRIES = 3


async def serve(
    directory: DataDirectory,
    settings: Settings,
    listener: socket.socket,
    manifests: Sequence[Manifest],
    on_ready: Callable[[], object],
    host: "HostNetwork | None" = None,
) -> None:
    """Run the cluster until it is told to stop.

    The caller holds the directory's lock, and containers go on afterwards. A cluster without root has a `host`.
    """
    extensions = plugins.load([Path(file) for file in settings.plugin])
    earlier = directory.settings() or settings
    await upgrading.change_level(directory, earlier, settings.level())
    directory.kubeconfig.unlink(missing_ok=True)
    identity, earlier_nodes, is_first_start = "", set(earlier.node_names()), True

    async def run(tasks: Tasks, stack: AsyncExitStack) -> None:
        """Start the cluster. Return once it must start afresh, as the machine or its level has changed."""
        nonlocal is_first_start, settings
        if settings.store and not is_first_start:
            settings = settings.at_level(await servers.agreed_level(directory, settings))
        inner_settings = gateway.seen_from_inside(settings) if gateway else settings
        host_address = gateway.host_address() if gateway else ""
        with heap.collector_paused():
            shared = await _retry_unconfirmed(partial(_open, directory, inner_settings, tasks, stack))
            nodes, inner_listeners = await _node_pool(shared, directory, host_address)
            plane = ControlPlane(shared, nodes, identity)
            await plugins.set_up(plane, extensions)

            # Between two starts, clients queue at the listener, so each start gets a copy of it.
            await plane.serve(plane.stack.enter_context(listener.dup()), *inner_listeners)
            # Requests are answered meanwhile, so the nodes of a large cluster can renew their leases.
            await plane.server.store.decode_all(but="events")
            await _delete_nodes(plane, earlier_nodes - set(settings.node_names()))
            directory.remember(settings)
            await cluster_info.refresh(plane.client, settings)
            await plane.start_components()
        if gateway:
            await gateway.follow(shared)
        await applying.apply(plane.client, manifests if is_first_start else (), partial(_settle_briefly, plane.tasks))

        renew_kubeconfig = partial(write_kubeconfig, directory.kubeconfig, plane.keyring, settings)
        renew_kubeconfig()
        shared.rotation.also.append(renew_kubeconfig)
        requests.on_renewal = shared.rotation.renew
        if is_first_start:
            is_first_start = False
            on_ready()

        # Events outnumber all other objects, and nothing has to wait for them.
        plane.tasks.spawn(plane.server.store.decode_all(), "decoding of events")
        plane.tasks.spawn(compact_history(plane.server.store, plane.tasks), "compaction of the history")
        _schedule_backups(directory, settings, plane.tasks, host)
        _look_after(plane, directory)
        kubelets = [] if settings.node_ip else nodes.kubelets.values()
        reasons = [wait_for_host_change(kubelets, lambda: bool(gateway and gateway.host_address() != host_address))]
        reasons.append(wait_for_pod_range(nodes.kubelets.values()))
        if settings.store:
            reasons.append(servers.wait_for_other_level(plane.server.store, plane.tasks, settings.level()))
        await first_of(*reasons)

    with control.receiving_requests(directory) as requests:
        async with _gateway(host, directory, settings) as gateway:
            if settings.store:
                from wherry.datadir import servers

                identity, settings, earlier_nodes = await _retry_unconfirmed(
                    partial(servers.register, directory, settings)
                )
            await run_until_stopped(run, requests.stopping)


async def serve_new(
    directory: DataDirectory,
    settings: Settings,
    listener: socket.socket,
    manifests: Sequence[Manifest],
    on_ready: Callable[[], object],
    host: "HostNetwork | None" = None,
) -> None:
    """`serve` a new cluster. If it fails before it is ready, leave neither a cluster nor a change to the machine."""
    is_kept = bool(settings.store)  # An etcd may already know the cluster by its keys.

    def keep() -> None:
        nonlocal is_kept
        is_kept = True
        on_ready()

    try:
        await serve(directory, settings, listener, manifests, keep, host)
    except control.RestartRequested:
        raise
    except Exception:
        if not is_kept:
            await _undo(directory, settings)
        raise


async def _undo(directory: DataDirectory, settings: Settings) -> None:
    if settings.runtime == "containerd":
        from wherry.localnodes.teardown import remove_all

        await remove_all(settings, directory, gracefully=False)
    directory.forget()


def _gateway(
    host: "HostNetwork | None", directory: DataDirectory, settings: Settings
) -> "AbstractAsyncContextManager[Gateway | None]":
    if not host:
        return nullcontext()
    from wherry.rootless.gateway import open_gateway

    return open_gateway(host, directory, settings)


async def _open(directory: DataDirectory, settings: Settings, tasks: Tasks, stack: AsyncExitStack) -> Environment:
    journal = storage.journal(directory, settings)
    keyring = Keyring(directory.keys)
    opening = environment(settings, journal, keyring, tasks.scope(), archive=directory.history, decodes_late=True)
    return await stack.enter_async_context(opening)


async def _node_pool(
    shared: Environment, directory: DataDirectory, host_address: str
) -> tuple[NodePool, list[socket.socket]]:
    """Return the server's own nodes, and the further sockets at which their pods find the API."""
    if shared.settings.runtime == "simulated":
        return SimulatedNodes(shared), []
    from wherry.localnodes.pool import LocalNodes

    nodes = LocalNodes(shared, directory, host_address)
    return nodes, await nodes.prepare()


async def _delete_nodes(plane: ControlPlane, names: set[str]) -> None:
    for name in names:
        if node := await plane.client.find(Node, name):
            await plane.client.delete(node)


async def _settle_briefly(tasks: Tasks) -> None:
    """Settle, but not for long: a real node can be busy for as long as an image takes to pull."""
    await first_of(tasks.settle(), tasks.sleep(_SETTLE_SECONDS))


def _look_after(plane: ControlPlane, directory: DataDirectory) -> None:
    """Start the parts that no client waits for."""
    settings, tasks = plane.settings, plane.environment.component_tasks
    tasks.metrics.collectors["data directory"] = partial(directory_lines, directory)
    tasks.spawn(rotate_logs(directory, tasks), "rotation of logs")
    if settings.manifests:
        from wherry.daemon.manifests import MANAGER, ManifestFolder

        client = LocalClient(plane.server, ADMINISTRATOR, MANAGER)
        folder = ManifestFolder(settings.manifests, client, directory, tasks, prunes=settings.prune_manifests)
        tasks.spawn(folder.keep_applied(), "the folder of manifests")
    if settings.runtime == "containerd":
        from wherry.daemon import haproxy, monitoring
        from wherry.localnodes import image_distributor

        tasks.spawn(monitoring.serve_when_needed(plane), "the ports for Prometheus")
        if settings.runs("ingress"):
            tasks.spawn(haproxy.install_for_sites(plane.client, tasks), "installation of HAProxy")
        if settings.nodes:
            image_distributor.start(plane, directory)


def _schedule_backups(directory: DataDirectory, settings: Settings, tasks: Tasks, host: "HostNetwork | None") -> None:
    if backups := settings.backup_schedule():
        from wherry.datadir.backup import schedule

        in_thread = host.in_thread if host else asyncio.to_thread  # An etcd may be on the host's loopback.
        tasks.spawn(schedule.keep_to(backups, directory, settings, tasks, in_thread), "backups")


async def _retry_unconfirmed(step: Callable[[], Awaitable[R]]) -> R:
    """Repeat a step of the start whose write etcd dropped, as it does when its leader changes."""
    for _ in range(_FURTHER_TRIES):
        try:
            return await step()
        except (Unconfirmed, ApiError) as error:
            if not any(isinstance(each, Unconfirmed) for each in (error, error.__cause__)):
                raise
            log.warning("starting again: %s", error)
    return await step()
