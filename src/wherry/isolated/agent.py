"""The agent: runs the real nodes of one `Cluster` after another, inside the namespaces."""

import asyncio
import gzip
import logging
import shutil
import socket
import threading
import zlib
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import msgspec

from wherry import heap
from wherry.api.types.core import Pod
from wherry.assembly.process import new_loop
from wherry.clock import RealClock
from wherry.config.errors import SetupError
from wherry.config.settings import Settings
from wherry.datadir.directory import DataDirectory
from wherry.datadir.nodes import configured_node_specs
from wherry.host import links, mounts
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.images import ctr
from wherry.kubelet.layout import Layout
from wherry.kubelet.runtimes.teardown import remove_all_pods
from wherry.localnodes import bridge, teardown
from wherry.localnodes.main import start_remote_node
from wherry.localnodes.namespaces import NodeNamespaces
from wherry.localnodes.node import node_settings
from wherry.localnodes.supervisor import NodeCredentials, NodeProcessSpec, NodeSupervisor
from wherry.operators.inside.channel import Channel
from wherry.rootless.gateway import Gateway, open_gateway
from wherry.rootless.host_network import HostNetwork
from wherry.rootless.namespaces import Holder
from wherry.tasks import Tasks, first_of

log = logging.getLogger(__name__)


class _Nodes:
    def __init__(self, directory: DataDirectory, settings: Settings, gateway: Gateway | None, tasks: Tasks) -> None:
        self._directory, self._settings, self._gateway, self._tasks = directory, settings, gateway, tasks
        self._specs = configured_node_specs(settings, directory)
        self._stack = AsyncExitStack()  # Of the present cluster.
        self._clearing: asyncio.Task[None] | None = None  # Of the one before.

    async def start(self, order: str) -> str:
        """Start the nodes for one cluster, and return their folder."""
        settings, credentials = msgspec.json.decode(order, type=tuple[Settings, list[NodeCredentials]])
        specs = [NodeProcessSpec(settings, *pair) for pair in zip(self._specs, credentials, strict=True)]
        tasks = self._tasks.scope()
        self._stack.push_async_callback(tasks.stop)
        if settings.nodes_are_namespaced():
            await self._start_namespaced(settings, specs, tasks)
        elif specs:
            network = await start_remote_node(specs[0], credentials[0], tasks, self._stack, self._clearing)
            if self._gateway:
                self._gateway.follow_images(network.informers[Pod])
        return str(self._directory.path)

    async def _start_namespaced(self, settings: Settings, specs: list[NodeProcessSpec], tasks: Tasks) -> None:
        await bridge.build(settings, teardown.tag_of(self._directory), self._specs, tasks)
        for node in self._specs:
            own, _ = node_settings(settings, node)
            await bridge.forward_loopback(own, settings.network, NodeNamespaces(node.directory), tasks, self._stack)
        for supervisor in [NodeSupervisor(tasks, partial(specs.__getitem__, index)) for index in range(len(specs))]:
            await supervisor.started()

    async def load(self, archive: str) -> list[str]:
        sockets = [Layout(spec.directory).socket for spec in self._specs]
        spare = self._directory.path / "image.tar"
        try:
            plain = await asyncio.to_thread(_unzipped, Path(archive), spare)
            tags = await self._tasks.gather(ctr.import_archive(each, plain) for each in sockets)
        except (OSError, EOFError, zlib.error) as error:
            raise OSError(
                f"cannot load {archive} ({error}). It must be a tar as `docker save` writes, or OCI's"
            ) from None
        finally:
            spare.unlink(missing_ok=True)
        if tags and not tags[0]:
            raise OSError(f"no image in {archive} has a name. Save it by its tag, as in `docker save app:1`")
        return next(iter(tags), [])

    async def clear(self, _: None) -> None:
        """Remove every pod and volume. A single node keeps its containerd, and is cleared in the background."""
        await self._stack.aclose()
        if self._settings.nodes_are_namespaced():
            await teardown.remove_all(self._settings, self._directory, gracefully=False)
            self._remove_files()
        elif self._specs:
            self._clearing = asyncio.create_task(self._clear_single_node())

    async def _clear_single_node(self) -> None:
        await remove_all_pods(Layout(self._directory.node))
        await asyncio.to_thread(self._remove_files)

    def _remove_files(self) -> None:
        for layout in (Layout(spec.directory) for spec in self._specs):
            for folder in (layout.pods, layout.logs):
                mounts.unmount_all(folder)
                mounts.remove_tree(folder)
        mounts.remove_tree(self._directory.volumes)


def _unzipped(archive: Path, spare: Path) -> Path:
    """Return the archive as a plain tar. `docker load` takes one that is gzipped, and containerd 1.6 does not."""
    if archive.suffix not in (".gz", ".tgz"):
        return archive
    with gzip.open(archive) as source, spare.open("wb") as target:
        shutil.copyfileobj(source, target)
    return spare


async def _obey(nodes: _Nodes, orders: Channel) -> None:
    verbs = {"start": nodes.start, "load": nodes.load, "clear": nodes.clear}
    while order := await asyncio.to_thread(orders.receive):
        try:
            orders.send({"result": await verbs[order["verb"]](order["argument"])})  # type: ignore[operator]
        except (RuntimeFailure, SetupError, OSError) as error:
            orders.send({"error": str(error)})


async def _serve(directory: DataDirectory, count: int, host: HostNetwork, orders: Channel) -> None:
    settings, tasks = Settings(runtime="containerd", nodes=count), Tasks(RealClock())
    directory.node.mkdir(0o700, exist_ok=True)
    await links.ip(["link set lo up"])
    gateway, stack = None, AsyncExitStack()  # It is never closed, as the end of this process ends everything.
    try:
        gateway = await stack.enter_async_context(open_gateway(host, directory, settings))
    except SetupError as error:
        log.warning("images cannot be pulled: %s", error)
    await first_of(_obey(_Nodes(directory, settings, gateway, tasks), orders), tasks.raise_failure())


def _make_sockets(requests: Channel) -> None:
    while request := requests.receive():
        with socket.socket(request["family"], request["kind"]) as made:
            requests.send(request, [made.fileno()])


def run(directory: DataDirectory, count: int, orders: Channel, sockets: Channel) -> None:
    logging.basicConfig(level=logging.WARNING)
    heap.share_among_threads()
    host = HostNetwork(Holder.of_new_network("the real nodes of a Cluster"))
    host.leave()
    threading.Thread(target=_make_sockets, args=(sockets,), daemon=True).start()
    new_loop().run_until_complete(_serve(directory, count, host, orders))
