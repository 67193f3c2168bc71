"""Runs the cluster of a data directory until it is told to stop."""

import asyncio
import os
import signal
import socket
from collections.abc import Callable, Sequence

from wherry.api.types.core import Node
from wherry.cluster import applying
from wherry.cluster.certificates import write_kubeconfig
from wherry.cluster.directory import RENEW, DataDirectory
from wherry.cluster.manifests import Manifest
from wherry.cluster.nodes import node_names
from wherry.cluster.running import Running, run
from wherry.cluster.settings import Settings
from wherry.pki.keyring import Keyring
from wherry.store.journals.sqlite import SqliteJournal
from wherry.tasks import first_of

_SETTLE_SECONDS = 2


async def serve(
    directory: DataDirectory,
    settings: Settings,
    listener: socket.socket,
    manifests: Sequence[Manifest],
    on_ready: Callable[[], object],
) -> None:
    """The caller holds the directory's lock. Containers go on running after this returns."""
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, stopping.set)
    on_renewal: list[Callable[[], object]] = []
    earlier = directory.settings()
    directory.kubeconfig.unlink(missing_ok=True)

    async def start_and_stay(running: Running) -> None:
        listeners = [listener]
        if settings.runtime == "containerd":
            from wherry.cluster.real.nodes import RealNodes

            running.real = RealNodes(running, directory)
            listeners += await running.real.prepare()
        await running.serve(*listeners)
        for name in set(node_names(earlier or settings)) - set(node_names(settings)):
            if node := await running.client.find(Node, name):
                await running.client.delete(node)
        directory.remember(settings)
        await running.start_components()
        await applying.apply(running.client, manifests, lambda: _settle_briefly(running))
        write_kubeconfig(directory, running.keyring, settings)
        running.renewal.also.append(lambda: write_kubeconfig(directory, running.keyring, settings))
        on_renewal.append(running.renewal.renew)
        on_ready()
        await stopping.wait()

    with directory.stop_requests() as requests:
        loop.add_reader(requests, lambda: _drain(requests, stopping, on_renewal))
        directory.pid.write_text(f"{os.getpid()}\n")
        try:
            async with run(settings, SqliteJournal(directory.database), Keyring(directory.keys)) as running:
                await first_of(start_and_stay(running), stopping.wait(), running.tasks.raise_failure())
        finally:
            loop.remove_reader(requests)
            directory.pid.unlink(missing_ok=True)


def _drain(requests: int, stopping: asyncio.Event, on_renewal: Sequence[Callable[[], object]]) -> None:
    if os.read(requests, 4096).strip(RENEW):
        stopping.set()
    else:
        for renew in on_renewal:
            renew()


async def _settle_briefly(running: Running) -> None:
    """A real node can be busy for as long as an image takes to pull."""
    await first_of(running.tasks.settle(), running.tasks.sleep(_SETTLE_SECONDS))
