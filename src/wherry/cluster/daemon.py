"""Runs the cluster of a data directory until it is told to stop."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import TypeVar

from wherry.api.errors import ApiError
from wherry.api.types.core import Node
from wherry.cluster import applying, plugins
from wherry.cluster.ageing import age
from wherry.cluster.attending import attending
from wherry.cluster.certificates import write_kubeconfig
from wherry.cluster.data import storage, upgrading
from wherry.cluster.directory import DataDirectory
from wherry.cluster.manifests import Manifest
from wherry.cluster.nodes import node_names
from wherry.cluster.running import Running, run
from wherry.cluster.settings import Settings
from wherry.cluster.upheaval import upheaval
from wherry.pki.keyring import Keyring
from wherry.store.journals import Unconfirmed
from wherry.tasks import first_of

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
) -> None:
    """The caller holds the directory's lock. Containers go on running after this returns."""
    stopping, extensions = asyncio.Event(), plugins.load([Path(file) for file in settings.plugin])
    on_renewal: list[Callable[[], object]] = []
    earlier = directory.settings() or settings
    await upgrading.upgrade(directory, earlier)
    identity, earlier_nodes = "", set(node_names(earlier))
    directory.kubeconfig.unlink(missing_ok=True)

    async def assemble(stack: AsyncExitStack) -> Running:
        return await stack.enter_async_context(
            run(settings, storage.journal(directory, settings), Keyring(directory.keys))
        )

    async def start_and_stay(running: Running) -> None:
        await plugins.set_up(running, extensions)
        listeners = [running.stack.enter_context(listener.dup())]  # Clients queue at the first between two starts.
        if settings.runtime == "containerd":
            from wherry.cluster.data.relocating import repoint_volumes
            from wherry.cluster.real.nodes import RealNodes
            from wherry.cluster.real.places import places

            own_nodes = [place.name for place in places(settings, directory)]
            await repoint_volumes(running.server, directory, own_nodes)
            running.real = RealNodes(running, directory)
            listeners += await running.real.prepare()
        await running.serve(*listeners)
        for name in earlier_nodes - set(node_names(settings)):
            if node := await running.client.find(Node, name):
                await running.client.delete(node)
        directory.remember(settings)
        await running.start_components()
        is_first = not on_renewal
        await applying.apply(running.client, manifests if is_first else (), lambda: _settle_briefly(running))
        write_kubeconfig(directory, running.keyring, settings)
        running.renewal.also.append(lambda: write_kubeconfig(directory, running.keyring, settings))
        on_renewal[:] = [running.renewal.renew]
        running.tasks.spawn(age(running.server.store, running.tasks), "ageing of the history")
        if is_first:
            on_ready()
        if backups := settings.backup_schedule():
            from wherry.cluster.data.backup import schedule

            running.tasks.spawn(schedule.keep_to(backups, directory, settings, running.tasks), "backups")
        agents = running.real.agents.values() if running.real and not settings.node_ip else ()
        await upheaval([agent.runtime.machine().ip for agent in agents])

    with attending(directory, stopping, on_renewal):
        if settings.store:
            from wherry.cluster.data.roster import admit

            identity, settings, earlier_nodes = await _despite_elections(partial(admit, directory, settings))
        while not stopping.is_set():
            async with AsyncExitStack() as stack:
                running = await _despite_elections(partial(assemble, stack))
                running.identity = identity
                await first_of(start_and_stay(running), stopping.wait(), running.tasks.raise_failure())


async def _despite_elections(step: Callable[[], Awaitable[R]]) -> R:
    """etcd drops the writes that are under way when its leader changes. Those of a start are safe to repeat."""
    for _ in range(_FURTHER_TRIES):
        try:
            return await step()
        except (Unconfirmed, ApiError) as error:
            if not any(isinstance(each, Unconfirmed) for each in (error, error.__cause__)):
                raise
            log.warning("starting again: %s", error)
    return await step()


async def _settle_briefly(running: Running) -> None:
    """A real node can be busy for as long as an image takes to pull."""
    await first_of(running.tasks.settle(), running.tasks.sleep(_SETTLE_SECONDS))
