"""Lets another process have a running node stop its pods, while the API, DNS and Services still answer their hooks.

The caller sends one line to the node's socket, and reads lines of progress up to an empty one. The pods stay stopped
for as long as it keeps the connection, so a `wherry down` that is interrupted leaves a node that goes back to work.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path

from wherry.api.types.core import Node
from wherry.client.informer import Informer
from wherry.config.settings import Settings
from wherry.kubelet.container.runtime import RuntimeFailure, progress
from wherry.kubelet.kubelet import Kubelet
from wherry.kubelet.layout import Layout
from wherry.wire.grpc import short_path

_STOP, _ONLY_WITHDRAW, _DONE = b"stop\n", b"withdraw\n", b"\n"
_PROPAGATION_SECONDS = 1  # For other nodes' proxies to drop the endpoints.
_HURRIED_SECONDS = 3


class StopRequests:
    """Answers the requests to stop a node's pods."""

    def __init__(self, kubelet: Kubelet, settings: Settings, nodes: Informer[Node]) -> None:
        self._kubelet, self._settings, self._nodes = kubelet, settings, nodes
        self._tasks = kubelet.tasks.scope()
        self._callers: set[asyncio.StreamWriter] = set()
        self._turn = asyncio.Lock()

    def listen(self, layout: Layout, stack: AsyncExitStack) -> None:
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        layout.stop_socket.unlink(missing_ok=True)
        with short_path(layout.stop_socket) as address:
            listener.bind(address)
        stack.callback(layout.stop_socket.unlink, missing_ok=True)
        listener.listen()
        listener.setblocking(False)
        stack.push_async_callback(self._tasks.stop)
        self._tasks.spawn(self._accept(listener), "listener for requests to stop pods")

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            try:
                with self._tasks.idle():
                    connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:  # The process is out of descriptors.
                await self._tasks.sleep(1)
            else:
                self._tasks.spawn(self._serve(connection), "request to stop pods")

    async def _serve(self, connection: socket.socket) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=connection)
        with closing(writer), suppress(ConnectionError):
            if (request := await reader.readline()) not in (_STOP, _ONLY_WITHDRAW):
                return
            self._callers.add(writer)
            async with self._turn:
                await self._stop(waits=request == _STOP)
            _send(writer, _DONE)
            await reader.read()
        self._callers.discard(writer)
        if not self._callers:
            self._kubelet.resume()

    async def _stop(self, *, waits: bool) -> None:
        settings, kubelet = self._settings, self._kubelet
        # Several nodes of one machine stop together, so their traffic has nowhere to go, and hooks keep their Services.
        has_peers = not settings.nodes_are_namespaced() and any(
            node.metadata.name != kubelet.settings.name for node in self._nodes
        )
        await kubelet.pause()
        await kubelet.report_not_ready(node=bool(settings.joined or settings.store), pods=has_peers)
        if not waits:
            return
        if has_peers and kubelet.running_pods():
            self._report("Traffic is leaving the node.")
            await self._tasks.sleep(_PROPAGATION_SECONDS)
        try:
            await kubelet.runtime.stop_pods(self._report)
        except RuntimeFailure as failure:
            self._report(f"Not all pods have stopped yet: {failure}")

    def _report(self, line: str) -> None:
        for writer in self._callers:
            _send(writer, " ".join(line.splitlines()).encode() + b"\n")


def _send(writer: asyncio.StreamWriter, line: bytes) -> None:
    if not writer.is_closing():
        writer.write(line)


async def _ask(folder: Path, request: bytes, connections: AsyncExitStack) -> None:
    with suppress(OSError):  # No kubelet runs there, so the node's teardown will stop its pods.
        with short_path(Layout(folder).stop_socket) as address:
            reader, writer = await asyncio.open_unix_connection(address)
        connections.callback(writer.close)
        writer.write(request)
        while (line := await reader.readline()) not in (_DONE, b""):
            progress.info("%s", line.decode().rstrip())


@asynccontextmanager
async def pods_stopped(folders: Sequence[Path], *, gracefully: bool = True) -> AsyncIterator[None]:
    """Have the nodes in these folders stop their pods. Unless `gracefully`, they only say that they are going."""
    request = _STOP if gracefully else _ONLY_WITHDRAW
    async with AsyncExitStack() as connections:
        with suppress(TimeoutError):
            async with asyncio.timeout(None if gracefully else _HURRIED_SECONDS):
                await asyncio.gather(*(_ask(folder, request, connections) for folder in folders))
        yield
