"""Registers each plugin that puts a socket in `plugins_registry`, as upstream's plugin manager does."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from wherry.api.codecs.protobuf_fields import Fields, pack
from wherry.api.errors import ApiError
from wherry.client.queue import WorkQueue
from wherry.host.inotify import watching
from wherry.tasks import Signal, Tasks
from wherry.wire.grpc import Connection, GrpcError

log = logging.getLogger(__name__)
_SERVICE = "/pluginregistration.Registration"


class PluginHandler(Protocol):
    """Handles all plugins of one type. `add` raises ValueError to reject one."""

    async def add(self, name: str, socket: Path, versions: list[str]) -> None: ...
    async def remove(self, name: str) -> None: ...


class _Plugin(NamedTuple):
    identity: tuple[int, int]  # Of its socket: a plugin that starts again makes a new one.
    host: PluginHandler
    name: str


class PluginManager:
    def __init__(self, tasks: Tasks, folder: Path, hosts: Mapping[str, PluginHandler]) -> None:
        self._folder = folder
        self._hosts = hosts
        self._plugins: dict[Path, _Plugin] = {}
        self._changed = Signal(tasks)
        self._queue = WorkQueue(tasks, "registration of plugins", self._reconcile)
        tasks.spawn(self._watch(), "watch for plugins")

    async def _watch(self) -> None:
        with watching(self._folder, self._changed.set):
            while True:
                for socket in (*self._folder.iterdir(), *self._plugins):
                    self._queue.add(socket)
                await self._changed.wait()

    async def _reconcile(self, socket: Path) -> None:
        identity = _identity(socket)
        known = self._plugins.get(socket)
        if known and known.identity != identity:
            await known.host.remove(known.name)
            del self._plugins[socket]
        if not identity or socket in self._plugins:
            return
        try:
            with Connection(socket) as connection:
                await self._register(connection, socket, identity)
        except GrpcError as error:
            raise ApiError(503, f"the plugin at {socket} does not answer: {error}") from None

    async def _register(self, connection: Connection, socket: Path, identity: tuple[int, int]) -> None:
        problem = ""
        try:
            info = Fields(await connection.send(f"{_SERVICE}/GetInfo", b"", 10))
            if not (host := self._hosts.get(info.text(1))):
                raise ValueError(f"wherry has no use for a plugin of the type {info.text(1)}")
            await host.add(info.text(2), Path(info.text(3) or socket), info.texts(4))
            self._plugins[socket] = _Plugin(identity, host, info.text(2))
        except ValueError as error:
            problem = str(error)
            log.warning("the plugin at %s is turned away: %s", socket, problem)
        await connection.send(f"{_SERVICE}/NotifyRegistrationStatus", pack({1: int(not problem), 2: problem}), 10)


def _identity(socket: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        if socket.is_socket() and not socket.name.startswith("."):
            return socket.stat().st_ino, socket.stat().st_mtime_ns
    return None
