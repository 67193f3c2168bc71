"""`AsyncCluster`: a whole cluster in memory, on the caller's event loop."""

import asyncio
import builtins
import tempfile
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from wherry.api.codecs import json
from wherry.api.objects import Object, Resource
from wherry.api.requests import Request
from wherry.api.types.meta import DeleteOptions
from wherry.clock import RealClock, VirtualClock
from wherry.cluster import applying, listening, manifests
from wherry.cluster.nodes import node_names
from wherry.cluster.running import Running, run
from wherry.cluster.settings import MOST_NODES, Settings
from wherry.pki.keyring import Keyring
from wherry.store.journals.memory import MemoryJournal
from wherry.tasks import first_of

SEEDED_START = datetime(2025, 1, 1, tzinfo=UTC)
SETTLE_SECONDS = 120.0


class AsyncCluster:
    """`Cluster` for `async with`, with the same arguments and methods."""

    def __init__(
        self, *, nodes: int = 1, virtual_time: bool = False, seed: int | None = None, bare: bool = False
    ) -> None:
        if not 0 <= nodes <= MOST_NODES:
            raise ValueError(f"nodes must be between 0 and {MOST_NODES}, not {nodes}")
        self._settings = Settings(runtime="simulated", nodes=nodes, port=0, bare=bare)
        self._seed = seed
        start = RealClock().now().replace(microsecond=0) if seed is None else SEEDED_START
        self._virtual = VirtualClock(start) if virtual_time else None
        self._stack = AsyncExitStack()
        self._started: Running | None = None

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            starting = run(self._settings, MemoryJournal(), Keyring(), self._virtual, self._seed)
            running = await stack.enter_async_context(starting)
            await first_of(running.start_components(), running.tasks.raise_failure())
            await running.tasks.settle()
            self._started, self._stack = running, stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._started = None
        vars(self).pop("kubeconfig", None)
        await self._stack.aclose()

    @property
    def _running(self) -> Running:
        if not self._started:
            raise RuntimeError("the cluster is not running: use it inside a `with` block")
        return self._started

    async def _ready(self) -> Running:
        """A run can only repeat if no call races with what the last one set off."""
        if self._virtual and self._seed is not None:
            await self.settle()
        return self._running

    async def _resource(self, kind: str) -> Resource[Object]:
        return applying.resolve(kind, await (await self._ready()).client.discover())

    @cached_property
    def kubeconfig(self) -> Path:
        running, listener = self._running, listening.bind(self._settings)
        running.stack.enter_context(listener)
        running.tasks.spawn(running.serve(listener), "start of the listener")  # Until then, callers queue.
        path = Path(running.stack.enter_context(tempfile.TemporaryDirectory(prefix="wherry-")), "kubeconfig")
        server = listening.url(self._settings, listener.getsockname()[1])
        path.touch(0o600)
        path.write_bytes(listening.kubeconfig(running.keyring.authority(), server).text())
        return path

    async def apply(self, source: manifests.Source) -> builtins.list[dict[str, Any]]:
        applied = await applying.apply((await self._ready()).client, manifests.load(source), self.settle)
        return [json.to_plain(obj) for obj in applied]

    async def get(self, kind: str, name: str, namespace: str = "default") -> dict[str, Any]:
        plain: dict[str, Any] = json.to_plain(
            await self._running.client.get(await self._resource(kind), name, namespace)
        )
        return plain

    async def list(
        self, kind: str, namespace: str | None = None, *, labels: str = "", fields: str = ""
    ) -> builtins.list[dict[str, Any]]:
        listing = await self._running.client.list(
            await self._resource(kind), namespace or "", labels=labels, fields=fields
        )
        return [json.to_plain(obj) for obj in listing.items]

    async def delete(self, kind: str, name: str, namespace: str = "default") -> None:
        options = DeleteOptions(propagation_policy="Background")
        await self._running.client.send(
            Request("delete", await self._resource(kind), namespace, name, deletion=options)
        )

    def node(self, name: str) -> "AsyncNode":
        if name not in node_names(self._settings):
            raise KeyError(f"the cluster runs no node {name!r}: its {self._settings.nodes} are named node-1 and up")
        return AsyncNode(self, name)

    async def settle(self, *, timeout: float = SETTLE_SECONDS) -> None:
        tasks = self._running.tasks
        try:
            async with asyncio.timeout(timeout):
                await tasks.settle()
        except TimeoutError:
            busy = ", ".join(tasks.at_work())
            raise TimeoutError(
                f"the cluster did not come to rest in {timeout:g} seconds. Still at work: {busy}"
            ) from None

    async def advance(self, *, days: float = 0, hours: float = 0, minutes: float = 0, seconds: float = 0) -> None:
        span = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
        if not self._virtual:
            raise RuntimeError("only virtual time can be advanced: pass virtual_time=True")
        if span < timedelta():
            raise ValueError("time cannot be moved back")
        until = self._virtual.now() + span
        await self.settle()
        while self._virtual.step(until):
            await self.settle()


class AsyncNode:
    def __init__(self, cluster: AsyncCluster, name: str) -> None:
        self._cluster, self._name = cluster, name

    async def stop(self) -> None:
        await (await self._cluster._ready()).nodes.stop_one(self._name)

    async def start(self) -> None:
        await (await self._cluster._ready()).nodes.start_one(self._name)
