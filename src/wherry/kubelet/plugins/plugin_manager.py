"""Registers each plugin that puts a socket in `plugins_registry`, as upstream's plugin manager does."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from wherry.api.codecs.protobuf_fields import Fields
from wherry.api.errors import ApiError
from wherry.client.queue import WorkQueue
from wherry.host.inotify import watching
from wherry.kubelet.plugins.calls import DriverError, Endpoint
from wherry.tasks import Signal, Tasks

log = logging.getLogger(__name__)
_SERVICE = "pluginregistration.Registration"
_AT_ONCE = 64  # So that plugins that hang leave room for the others.


class PluginHandler(Protocol):
    """Handles all plugins of one type. `add` raises ValueError to reject one."""

    async def add(self, name: str, socket: Path, versions: list[str]) -> None: ...
    async def remove(self, name: str, socket: Path) -> None: ...


class _Plugin(NamedTuple):
    identity: tuple[int, int]  # Of its socket: a plugin that starts again makes a new one.
    host: PluginHandler
    name: str
    endpoint: Path


class PluginManager:
    def __init__(self, tasks: Tasks, folder: Path, hosts: Mapping[str, PluginHandler]) -> None:
        self._folder = folder
        self._hosts = hosts
        self._plugins: dict[Path, _Plugin] = {}
        self._changed = Signal(tasks)
        self._queue = WorkQueue(tasks, "registration of plugins", self._reconcile, _AT_ONCE)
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
            await known.host.remove(known.name, known.endpoint)
            del self._plugins[socket]
        if not identity or socket in self._plugins:
            return
        try:
            await self._register(socket, identity)
        except DriverError as error:
            raise ApiError(503, str(error)) from None

    async def _register(self, socket: Path, identity: tuple[int, int]) -> None:
        registration = Endpoint(f"the plugin at {socket}", socket, _SERVICE, 10)
        kind, name, endpoint, versions = await registration.ask("GetInfo", {}, _read_info)
        problem = ""
        try:
            if not (host := self._hosts.get(kind)):
                raise ValueError(f"wherry has no use for a plugin of the type {kind}")
            await host.add(name, Path(endpoint or socket), versions)
            self._plugins[socket] = _Plugin(identity, host, name, Path(endpoint or socket))
        except ValueError as error:
            problem = str(error)
            log.warning("the plugin at %s is turned away: %s", socket, problem)
        await registration.call("NotifyRegistrationStatus", {1: int(not problem), 2: problem})


def _read_info(info: Fields) -> tuple[str, str, str, list[str]]:
    return info.text(1), info.text(2), info.text(3), info.texts(4)


def _identity(socket: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        if socket.is_socket() and not socket.name.startswith("."):
            return socket.stat().st_ino, socket.stat().st_mtime_ns
    return None
