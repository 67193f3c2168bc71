"""`AsyncCluster`: a whole cluster in memory, on the caller's event loop."""

import asyncio
import builtins
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, cast

from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.objects import CustomObject, Object, Resource
from wherry.api.requests import Patch, PatchType, Request
from wherry.api.types.core import Pod
from wherry.api.types.meta import DeleteOptions
from wherry.client.base import Client
from wherry.clock import RealClock, VirtualClock
from wherry.cluster import applying, listening, manifests
from wherry.cluster.embedding import explaining, logs, machines, settling, snapshots
from wherry.cluster.embedding.access import Access
from wherry.cluster.embedding.extending import Extensible, Registration
from wherry.cluster.embedding.faults import Fault
from wherry.cluster.embedding.snapshots import Snapshot
from wherry.cluster.embedding.waiting import Wait
from wherry.cluster.functions.subjects import describe
from wherry.cluster.manifests import Source
from wherry.cluster.running import Running, run
from wherry.cluster.settings import MOST_NODES, Settings
from wherry.pki.keyring import Keyring
from wherry.server import discovery
from wherry.server.faults import Rule
from wherry.server.local import LocalClient
from wherry.server.outbound import Target
from wherry.store.journals.memory import MemoryJournal
from wherry.tasks import first_of

if TYPE_CHECKING:
    from wherry.explain.explanation import Explanation
    from wherry.explain.history import History

Plain = dict[str, Any]
PatchKind = Literal["strategic", "merge", "json"]
SEEDED_START = datetime(2025, 1, 1, tzinfo=UTC)
SETTLE_SECONDS, WAIT_SECONDS = 120.0, 30.0
_BRIEF_SECONDS = 2
__tracebackhide__ = True  # From the reports of pytest.
_PATCH_TYPES = {"strategic": PatchType.STRATEGIC, "merge": PatchType.MERGE, "json": PatchType.JSON}


def _plain(obj: Object | None) -> Plain:
    return cast(Plain, json.to_plain(obj))


class AsyncCluster(Extensible):
    """`Cluster` for `async with`, with the same arguments and methods."""

    def __init__(
        self,
        *,
        nodes: int = 1,
        virtual_time: bool = False,
        seed: int | None = None,
        start: datetime | str | None = None,
        apply: Source = (),
        bare: bool = False,
    ) -> None:
        if not 0 <= nodes <= MOST_NODES:
            raise ValueError(f"nodes must be between 0 and {MOST_NODES}, not {nodes}")
        if start is not None and not virtual_time:
            raise ValueError("only virtual time has a start: pass virtual_time=True")
        self._settings = Settings(runtime="simulated", nodes=nodes, port=0, bare=bare)
        self._seed, self._is_virtual = seed, virtual_time
        start = datetime.fromisoformat(start) if isinstance(start, str) else start
        self._start = start.replace(tzinfo=start.tzinfo or UTC) if start else None if seed is None else SEEDED_START
        self._first_manifests = manifests.load(apply)
        self._registrations: builtins.list[Registration] = []
        self._stack = AsyncExitStack()
        self._started: Running | None = None
        self._opened: Access | None = None
        self._is_borrowed = False

    @classmethod
    def _around(cls, running: Running) -> Self:
        """For a cluster that `wherry up` runs."""
        cluster = cls()
        cluster._started, cluster._is_borrowed = running, True
        return cluster

    async def __aenter__(self) -> Self:
        if self._started:
            raise RuntimeError("the cluster is already running")
        clock = VirtualClock(self._start or RealClock().now().replace(microsecond=0)) if self._is_virtual else None
        async with AsyncExitStack() as stack:
            stack.callback(setattr, self, "_started", None)
            running = await stack.enter_async_context(
                run(self._settings, MemoryJournal(), Keyring(), clock, self._seed)
            )
            await first_of(running.start_components(), running.tasks.raise_failure())
            await running.tasks.settle()
            self._started, self._opened = running, None
            for registration in self._registrations:
                registration(running)
            if self._first_manifests:
                await self._apply(self._first_manifests)
                await self.settle()
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, error_type: object = None, *_: object) -> None:
        running = self._started
        await self._stack.aclose()
        if running and not error_type:
            running.functions.caller.raise_failure()

    @property
    def _running(self) -> Running:
        if not self._started:
            raise RuntimeError("the cluster is not running: use it inside a `with` block")
        return self._started

    @property
    def _access(self) -> Access:
        running = self._running
        self._opened = self._opened or Access(running, is_served=self._is_borrowed)
        return self._opened

    def _register(self, registration: Registration) -> None:
        if self._started:
            registration(self._started)
        else:
            self._registrations.append(registration)

    def _fault(self, rule: Rule) -> Fault:
        return Fault(rule, lambda: self._running.server, self._catch_up, None)

    async def _catch_up(self, is_needed: bool = False) -> None:
        """A run can only repeat if no call races with what the last one set off."""
        running = self._running
        caller = running.functions.caller
        if caller.client() or self._is_borrowed:
            if is_needed:
                with suppress(TimeoutError):  # A real node can be busy for as long as an image takes to pull.
                    async with asyncio.timeout(_BRIEF_SECONDS):
                        await running.tasks.settle_others()
        elif is_needed or caller.is_repeatable:
            await self.settle()

    @asynccontextmanager
    async def _calling(self) -> AsyncIterator[Client]:
        """Around each call. A function's own has its identity; any other raises what a function has raised."""
        running = self._running
        caller = running.functions.caller
        await self._catch_up()
        own = caller.client()
        is_told = not (own or self._is_borrowed)
        try:
            yield own or LocalClient(running.server, listening.ADMINISTRATOR, "wherry", "outside")
        except (ApiError, TimeoutError) as error:
            if is_told:
                caller.raise_failure(even_if_known=isinstance(error, ApiError) and error.code == 500)
            raise
        if is_told:
            caller.raise_failure()

    def _from_outside(self, method: str) -> Running:
        if self._running.functions.caller.client():
            raise RuntimeError(f"a function that the cluster calls cannot use `{method}`: it would wait for itself")
        return self._running

    def _resolve(self, kind: str) -> Resource[Object]:
        return applying.resolve(kind, discovery.preferred(self._running.server.catalog))

    @property
    def now(self) -> datetime:
        return self._running.tasks.clock.now()

    @property
    def kubeconfig(self) -> Path:
        return self._access.kubeconfig

    async def kubeconfig_for(
        self, user: str | None = None, *, groups: Sequence[str] = (), service_account: str | None = None
    ) -> Path:
        async with self._calling():
            return await self._access.kubeconfig_for(user, groups, service_account)

    async def route(self, service: str, port: int) -> None:
        namespace, _, name = service.partition("/")
        if not namespace or not name or "/" in name:
            raise ValueError(f"a service is named as namespace/name, not {service!r}")
        if not 0 < port < 65536:
            raise ValueError(f"port must be between 1 and 65535, not {port}")
        async with self._calling():
            self._running.server.outbound.route(namespace, name, Target("127.0.0.1", port))

    async def _apply(self, loaded: Sequence[manifests.Manifest], *, creates: bool = False) -> builtins.list[Plain]:
        async with self._calling() as client:
            return [*map(_plain, await applying.apply(client, loaded, lambda: self._catch_up(True), creates=creates))]

    async def apply(self, source: Source) -> builtins.list[Plain]:
        return await self._apply(manifests.load(source))

    async def create(self, source: Source) -> Plain:
        if len(loaded := manifests.load(source)) != 1:
            raise ValueError(f"create takes one object, not {len(loaded)}. For more, use apply")
        return (await self._apply(loaded, creates=True))[0]

    async def get(self, kind: str, name: str, namespace: str = "default") -> Plain:
        async with self._calling() as client:
            return _plain(await client.get(self._resolve(kind), name, namespace))

    async def list(
        self, kind: str, namespace: str | None = None, *, labels: str | Mapping[str, str] = "", fields: str = ""
    ) -> builtins.list[Plain]:
        labels = labels if isinstance(labels, str) else ",".join(f"{key}={value}" for key, value in labels.items())
        async with self._calling() as client:
            listing = await client.list(self._resolve(kind), namespace or "", labels=labels, fields=fields)
            return [_plain(obj) for obj in listing.items]

    async def patch(
        self,
        kind: str,
        name: str,
        patch: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        namespace: str = "default",
        *,
        subresource: str = "",
        type: PatchKind | None = None,
    ) -> Plain:
        if isinstance(patch, str | bytes) or (type and type not in _PATCH_TYPES):
            raise ValueError("a patch is a dict or a list of operations, and its type strategic, merge or json")
        document = json.parse(json.encode(patch))
        async with self._calling() as client:
            resource = self._resolve(kind)
            usual = (
                "json" if not isinstance(document, dict) else "merge" if resource.type is CustomObject else "strategic"
            )
            change = Patch(_PATCH_TYPES[type or usual], document)
            request = Request("patch", resource, namespace, name, subresource, patch=change, field_validation="Strict")
            return _plain(await client.send(request))

    async def delete(self, kind: str, name: str, namespace: str = "default") -> None:
        options = DeleteOptions(propagation_policy="Background")
        async with self._calling() as client:
            await client.send(Request("delete", self._resolve(kind), namespace, name, deletion=options))

    async def logs(
        self, pod: str, namespace: str = "default", *, container: str | None = None, previous: bool = False
    ) -> str:
        async with self._calling() as client:
            return await logs.read(self._running, await client.get(Pod, pod, namespace), container, previous=previous)

    def node(self, name: str) -> "AsyncNode":
        running = self._running
        if running.settings.runtime != "simulated" or name not in running.nodes:
            raise KeyError(f"the cluster simulates no node {name!r}: its own are named node-1 and up")
        return AsyncNode(self, name)

    async def add_node(
        self,
        name: str | None = None,
        *,
        cpu: str | float | None = None,
        memory: str | int | None = None,
        labels: Mapping[str, str] | None = None,
        taints: Iterable[str | Mapping[str, Any]] = (),
        capacity: Mapping[str, str | float] | None = None,
    ) -> "AsyncNode":
        amounts = {"cpu": cpu, "memory": memory, **(capacity or {})}
        async with self._calling() as client:
            return AsyncNode(self, await machines.add(self._running, client, name, labels or {}, taints, amounts))

    async def settle(self, *, timeout: float = SETTLE_SECONDS) -> None:
        running = self._from_outside("settle")
        try:
            await settling.settle(running.server, timeout)
        finally:
            if not self._is_borrowed:
                running.functions.caller.raise_failure()

    async def advance(self, *, days: float = 0, hours: float = 0, minutes: float = 0, seconds: float = 0) -> None:
        span = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
        clock = self._from_outside("advance").tasks.clock
        if not isinstance(clock, VirtualClock):
            raise RuntimeError("only virtual time can be advanced: pass virtual_time=True")
        if span < timedelta():
            raise ValueError("time cannot be moved back")
        until = clock.now() + span
        await self.settle()
        while clock.step(until):
            await self.settle()

    async def wait(
        self,
        kind: str,
        name: str,
        namespace: str = "default",
        *,
        condition: str | None = None,
        until: Callable[[Plain], object] | None = None,
        gone: bool = False,
        timeout: float = WAIT_SECONDS,
    ) -> Plain:
        running = self._from_outside("wait")
        waiting = Wait(running.functions.caller, condition, until, gone)
        async with self._calling():
            resource = self._resolve(kind)
            namespace = namespace if resource.namespaced else ""
            failure = asyncio.Event() if self._is_borrowed else running.functions.caller.has_news
            await first_of(waiting.run(running.client, resource, name, namespace, timeout), failure.wait())
            if waiting.obstacle and not failure.is_set():  # Or that is raised on the way out.
                opening = f"waited {timeout:g} seconds for {describe(resource.kind, namespace, name)}"
                why = await explaining.why_or_refusal(running, resource, name, namespace)
                parts = f"{opening}, but {waiting.obstacle.rstrip('.')}.", waiting.last_seen(), why
                raise TimeoutError("\n\n".join(filter(None, parts)))
            return waiting.seen or {}

    async def why(self, kind: str, name: str, namespace: str = "default") -> "Explanation":
        async with self._calling():
            return await explaining.why(self._running, self._resolve(kind), name, namespace)

    async def history(self, kind: str, name: str, namespace: str = "default") -> "History":
        async with self._calling():
            return await explaining.history(self._running, self._resolve(kind), name, namespace)

    async def snapshot(self) -> Snapshot:
        running = self._in_memory("snapshot")
        await self.settle()
        return Snapshot(running)

    async def restore(self, snapshot: Snapshot) -> None:
        running = self._in_memory("restore")
        with suppress(TimeoutError):  # A fight is a good reason to go back.
            await self._catch_up()
        await first_of(snapshots.restore(running, snapshot), running.tasks.raise_failure())
        await self.settle()

    def _in_memory(self, method: str) -> Running:
        if self._is_borrowed:
            raise RuntimeError(f"`{method}` is for a Cluster in memory, not for one that `wherry up` runs")
        return self._from_outside(method)


class AsyncNode:
    """`Node` for an `AsyncCluster`."""

    def __init__(self, cluster: AsyncCluster, name: str) -> None:
        self._cluster, self.name = cluster, name

    async def stop(self) -> None:
        async with self._cluster._calling():
            await self._cluster._running.nodes.stop_one(self._cluster.node(self.name).name)

    async def start(self) -> None:
        async with self._cluster._calling():
            await self._cluster._running.nodes.start_one(self._cluster.node(self.name).name)
