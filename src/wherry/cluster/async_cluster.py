"""`AsyncCluster`: a whole cluster in memory, on the caller's event loop."""

import asyncio
import builtins
import logging
import os
import sys
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator, Iterable, Mapping, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    nullcontext,
    suppress,
)
from copy import copy
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, cast, overload

from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.requests import Patch, PatchType, Request
from wherry.api.types.core import Pod, Service
from wherry.api.types.meta import DeleteOptions
from wherry.api.types.objects import CustomObject, Object, Resource
from wherry.assembly import listening
from wherry.assembly.control_plane import ControlPlane, control_plane
from wherry.client import applying, manifests
from wherry.client.base import Client
from wherry.client.manifests import Source
from wherry.clock import RealClock, VirtualClock
from wherry.cluster import containers, explaining, helm, nodes, requests, settling, snapshots
from wherry.cluster.access import Access
from wherry.cluster.containers import ExecResult
from wherry.cluster.decorators import Decorators, Registration
from wherry.cluster.devices import Devices
from wherry.cluster.faults import Fault
from wherry.cluster.helm import Values
from wherry.cluster.network import Address, Network, service_key
from wherry.cluster.node import AsyncNode
from wherry.cluster.operator import AsyncOperator, Word, supervise
from wherry.cluster.snapshots import Snapshot
from wherry.cluster.waiting import Wait
from wherry.config.ranges import with_families
from wherry.config.settings import MOST_NODES, MOST_REAL_NODES, Settings
from wherry.extensions.simulation.life_cycle import LifeCycle
from wherry.pki.keyring import Keyring
from wherry.plans.programs import Programs
from wherry.server import discovery
from wherry.server.egress.outbound import Target
from wherry.server.faults import Rule
from wherry.server.local import LocalClient
from wherry.server.request_log import LoggedRequest, RequestLog
from wherry.store.journals.memory import MemoryJournal
from wherry.tasks import first_of

if TYPE_CHECKING:
    from wherry.cluster.auto_advance import AutoAdvance
    from wherry.explain.explanation import Explanation
    from wherry.explain.history import History
    from wherry.isolated.machine import Machines
    from wherry.isolated.pool import IsolatedNodes
    from wherry.operators.process import OperatorProcess
    from wherry.operators.supervisor import Supervisor
    from wherry.plans.player import Player
    from wherry.whatif.answer import Answer

log = logging.getLogger(__name__)
Plain = dict[str, Any]
Labels = str | Mapping[str, str]
PatchKind = Literal["strategic", "merge", "json"]
SEEDED_START = datetime(2025, 1, 1, tzinfo=UTC)
SETTLE_SECONDS, WAIT_SECONDS = 120.0, 30.0
_BRIEF_SECONDS = 2
_MOST_NODES = {"simulated": MOST_NODES, "containerd": MOST_REAL_NODES}
_STILL_CLOCK = (
    "Virtual time stood still meanwhile. If this takes a timer or a retry, call `advance` first, "
    'or pass virtual_time="auto".'
)
__tracebackhide__ = True  # From the reports of pytest.
_PATCH_TYPES = {"strategic": PatchType.STRATEGIC, "merge": PatchType.MERGE, "json": PatchType.JSON}


def _plain(obj: Object | None) -> Plain:
    return cast(Plain, json.to_plain(obj))


def _selector(labels: Labels) -> str:
    return labels if isinstance(labels, str) else ",".join(f"{key}={value}" for key, value in labels.items())


def _archive_at(path: Word) -> Path:
    if not Path(path).is_file():
        raise FileNotFoundError(
            f"there is no file {path}. Make one with `docker save`, or `wherry image pack --output`"
        )
    return Path(path).resolve()


class _Done:
    """The result of a method that has already taken effect, for a caller who awaits it anyway."""

    def __await__(self) -> Generator[None, None, None]:
        yield from ()


def _start_time(start: datetime | str | None, seed: int | None) -> datetime | None:
    if start is None:
        return None if seed is None else SEEDED_START
    if isinstance(start, str):
        start = datetime.fromisoformat(start)
    return start if start.tzinfo else start.replace(tzinfo=UTC)


def _player_of(plan: "str | Player") -> "Player":
    from wherry.plans.plan import parse
    from wherry.plans.player import Player

    return plan if isinstance(plan, Player) else Player(parse(plan))


class AsyncCluster(Decorators):
    """`Cluster` for `async with`, with the same arguments and methods."""

    def __init__(
        self,
        *,
        nodes: int = 1,
        runtime: Literal["simulated", "containerd"] = "simulated",
        virtual_time: bool | Literal["auto"] = False,
        seed: int | None = None,
        start: datetime | str | None = None,
        apply: Source = (),
        bare: bool = False,
        kubernetes_version: str = "",
        feature_gates: Mapping[str, bool] | None = None,
        ip_families: Sequence[Literal["IPv4", "IPv6"]] = ("IPv4",),
        plan: "str | Player | None" = None,
        snapshot: Snapshot | str | os.PathLike[str] | None = None,
    ) -> None:
        if snapshot is not None and runtime != "simulated":
            raise ValueError("a copy of a cluster is always simulated: its pods must not run a second time")
        if snapshot is not None and not isinstance(snapshot, Snapshot):
            snapshot = Snapshot.load(snapshot)
        self._copied = snapshot._contents if snapshot else None
        if self._copied:
            kubernetes_version = kubernetes_version or self._copied.level.version
        self._is_replay = isinstance(plan, str)
        self._unstarted_player = None if plan is None else _player_of(plan)
        if self._unstarted_player:
            virtual_time, seed = virtual_time or True, self._unstarted_player.seed(seed)
        if virtual_time not in (False, True, "auto"):
            raise ValueError(f'virtual_time is False, True or "auto", not {virtual_time!r}')
        if runtime not in _MOST_NODES:
            raise ValueError(f'runtime is "simulated" or "containerd", not {runtime!r}')
        if runtime == "containerd" and virtual_time:
            raise ValueError("real containers keep real time, so they go with neither virtual_time nor a plan")
        if not 0 <= nodes <= _MOST_NODES[runtime]:
            raise ValueError(f"nodes must be between 0 and {_MOST_NODES[runtime]}, not {nodes}")
        if start is not None and not virtual_time:
            raise ValueError("only virtual time has a start: pass virtual_time=True")
        self._settings = Settings(
            runtime=runtime,
            nodes=nodes,
            port=0,
            bare=bare,
            kubernetes_version=kubernetes_version,
            feature_gates=dict(feature_gates or {}),
        )
        self._settings = with_families(self._settings, ip_families)
        if "IPv6" in ip_families and (runtime != "simulated" or self._copied):
            raise ValueError("ip_families is for a new cluster of simulated nodes. For real ones, use `wherry up`")
        self._seed, self._is_virtual, self._is_auto = seed, bool(virtual_time), virtual_time == "auto"
        self._start = _start_time(start or (self._copied.time if self._copied else None), seed)
        self._first_manifests = manifests.load(apply)
        self._registrations: builtins.list[Registration] = []
        self._stack = AsyncExitStack()
        self._started: ControlPlane | None = None
        self._opened: Access | None = None
        self._connected: Network | None = None
        self._auto: AutoAdvance | None = None
        self._kept_machines: Machines | None = None  # Given by the fixture whose tests share their real nodes.
        self._supervisor: Supervisor | None = None
        self._player: Player | None = None

    async def __aenter__(self) -> Self:
        if self._started:
            raise RuntimeError("the cluster is already running")
        clock = VirtualClock(self._start or RealClock().now().replace(microsecond=0)) if self._is_virtual else None
        async with AsyncExitStack() as stack:
            stack.callback(setattr, self, "_started", None)
            plane = await stack.enter_async_context(self._control_plane(clock))
            await first_of(plane.start_components(), plane.tasks.raise_failure())
            await plane.tasks.settle()
            self._started, self._opened, self._connected, self._supervisor = plane, None, None, None
            if clock and self._is_auto:
                self._auto = self._start_clock(clock, stack)
            programs = plane.server.faults.programs = Programs(plane, lambda: self._operators)
            plane.server.request_log = RequestLog(plane.tasks.clock)
            for registration in self._registrations:
                registration(plane)
            if self._first_manifests:
                await self._apply(self._first_manifests)
                await self.settle()
            if player := self._unstarted_player:
                await player.begin(plane, programs, self._pass_time)
                self._player = player
            self._stack = stack.pop_all()
        return self

    def _control_plane(self, clock: VirtualClock | None) -> AbstractAsyncContextManager[ControlPlane]:
        if self._copied:
            from wherry.assembly.copies.control_plane import copied_control_plane

            return copied_control_plane(self._copied, self._settings, clock or RealClock(), self._seed)
        if self._settings.runtime == "simulated":
            return control_plane(self._settings, MemoryJournal(), Keyring(), clock, self._seed)
        if sys.platform != "linux":
            raise RuntimeError('runtime="containerd" needs Linux, as in WSL or a virtual machine')
        from wherry.isolated import pool

        return pool.control_plane(self._settings, self._seed, self._kept_machines)

    @property
    def _real_nodes(self) -> "IsolatedNodes | None":
        return cast("IsolatedNodes", self._plane.nodes) if self._settings.runtime == "containerd" else None

    def _start_clock(self, clock: VirtualClock, stack: AsyncExitStack) -> "AutoAdvance":
        from wherry.cluster.auto_advance import AutoAdvance

        auto = AutoAdvance(self._plane, clock, lambda: self._supervisor.wake() if self._supervisor else None)
        auto.start()
        stack.push_async_callback(auto.stop)
        return auto

    async def __aexit__(self, error_type: object = None, *_: object) -> None:
        self._warn(await self._close(error_type))

    def _warn(self, unmatched: str) -> None:
        if not unmatched:
            return
        try:
            warnings.warn(unmatched, stacklevel=3)
        except UserWarning:  # A fixture may well give programs to more images than each of its tests runs.
            log.warning("%s", unmatched)

    async def _close(self, error_type: object) -> str:
        """Stop the cluster, and describe the patterns that have matched nothing, unless the test has failed anyway."""
        plane = self._started
        is_faulty = error_type or (self._player and self._player.plan.faults)
        unmatched = explaining.unmatched(plane) if plane and not is_faulty else ""
        async with self._stack:
            await self._end_plan(has_failed=bool(error_type))
        if plane and not error_type:
            plane.functions.runner.raise_failure()
        return unmatched

    async def _end_plan(self, *, has_failed: bool) -> None:
        if not (player := self._player):
            return
        try:
            await player.end(has_failed=has_failed)
        finally:
            self._player = None
        if self._is_replay and not has_failed:
            player.check_fit()

    def _note_step(self, text: str, seconds: float = 0) -> None:
        """Tell a plan of something that the test does, other than a write."""
        if self._player:
            self._player.note_step(text, seconds)

    @property
    def _plane(self) -> ControlPlane:
        if not self._started:
            raise RuntimeError("the cluster is not running: use it inside a `with` block")
        return self._started

    @property
    def _access(self) -> Access:
        plane = self._plane
        folder = self._real_nodes.folder if self._real_nodes else None
        self._opened = self._opened or Access(plane, plane.settings.port, self._auto, folder)
        return self._opened

    def _api_address(self) -> Target:
        return self._access.address()

    @property
    def _network(self) -> Network:
        self._connected = self._connected or self._new_network()
        return self._connected

    def _new_network(self) -> Network:
        return Network(self._plane, self._real_nodes.connect if self._real_nodes else None)

    @property
    def _operators(self) -> "builtins.list[OperatorProcess]":
        return self._supervisor.processes if self._supervisor else []

    def _register(self, registration: Registration) -> None:
        if self._started:
            registration(self._started)
        else:
            self._registrations.append(registration)

    def _fault(self, rule: Rule) -> Fault:
        return Fault(rule, lambda: self._plane.server, self._catch_up, None)

    async def _catch_up(self, is_needed: bool = False) -> None:
        """Settle if that is needed, or if the run must repeat: no call may then race with what the last one set off."""
        runner = self._plane.functions.runner
        if not runner.client():
            if is_needed or runner.is_repeatable:
                await self.settle()
        elif is_needed:
            await self._settle_briefly()

    async def _settle_briefly(self) -> None:
        with suppress(TimeoutError):  # A real node can be busy for as long as an image takes to pull.
            async with asyncio.timeout(_BRIEF_SECONDS):
                await self._plane.tasks.settle_others()

    def _raise_function_failure(self, *, even_if_known: bool = False) -> None:
        self._plane.functions.runner.raise_failure(even_if_known=even_if_known)

    def _function_failure(self) -> asyncio.Event:
        """Return the event that is set while a function's exception has yet to be raised."""
        return self._plane.functions.runner.has_news

    @asynccontextmanager
    async def _calling(self) -> AsyncIterator[Client]:
        """Yield the client for one call.

        A function's own call has that function's identity. Any other raises what a function has raised meanwhile.
        """
        await self._catch_up()
        if own := self._plane.functions.runner.client():
            yield own
            return
        try:
            yield LocalClient(self._plane.server, listening.ADMINISTRATOR, "wherry", "outside")
        except (ApiError, TimeoutError) as error:
            self._raise_function_failure(even_if_known=isinstance(error, ApiError) and error.code == 500)
            if isinstance(error, ApiError) and error.code < 500:  # A refusal is about the call, and not about us.
                raise copy(error) from None
            raise
        self._raise_function_failure()

    def _from_outside(self, method: str) -> ControlPlane:
        if self._plane.functions.runner.client():
            raise RuntimeError(f"a function that the cluster calls cannot use `{method}`: it would wait for itself")
        return self._plane

    def _resolve(self, kind: str) -> Resource[Object]:
        return applying.resolve(kind, discovery.preferred(self._plane.server.registry))

    @property
    def now(self) -> datetime:
        return self._plane.tasks.clock.now()

    @property
    def kubeconfig(self) -> Path:
        return self._access.kubeconfig

    async def kubeconfig_for(
        self, user: str | None = None, *, groups: Sequence[str] = (), service_account: str | None = None
    ) -> Path:
        async with self._calling():
            return await self._access.kubeconfig_for(user, groups, service_account)

    async def route(self, service: str, port: int) -> None:
        namespace, name = service_key(service)
        if not 0 < port < 65536:
            raise ValueError(f"port must be between 1 and 65535, not {port}")
        async with self._calling():
            self._plane.server.outbound.route(namespace, name, Target("127.0.0.1", port))

    async def connect(self, service: str, port: int | str) -> Address:
        namespace, name = service_key(service)
        await self._settle_briefly()
        async with self._calling() as client:
            return self._network.of_service(await client.get(Service, name, namespace), port)

    async def run(
        self,
        command: Sequence[Word],
        *,
        service_account: str | None = None,
        env: Mapping[str, str] | None = None,
        cwd: Word | None = None,
        name: str | None = None,
    ) -> AsyncOperator:
        supervisor = self._supervisor = self._supervisor or supervise(self._in_memory("run"), self._seed, self._network)
        async with self._calling():
            await supervisor.prepare()
            program = supervisor.program(command, env or {}, cwd or "", name)
            process = supervisor.add(program, *await self._access.for_operator(program.name, service_account))
        self._plane.server.authorizer.needs.setdefault(process.user, {})
        operator = AsyncOperator(self, process)
        await operator.start()
        return operator

    async def _apply(self, loaded: Sequence[manifests.Manifest], *, creates: bool = False) -> builtins.list[Plain]:
        async with self._calling() as client:
            return [*map(_plain, await applying.apply(client, loaded, lambda: self._catch_up(True), creates=creates))]

    async def apply(self, source: Source) -> builtins.list[Plain]:
        is_built = manifests.is_kustomization(source)
        return await self._apply(
            await asyncio.to_thread(manifests.load, source) if is_built else manifests.load(source)
        )

    async def helm(
        self,
        chart: Word,
        *,
        values: Values | None = None,
        name: str | None = None,
        namespace: str = "default",
        wait: bool = False,
        timeout: float = SETTLE_SECONDS,
    ) -> str:
        self._from_outside("helm")
        async with self._calling():
            chart = os.fspath(chart)
            return await helm.install(self.kubeconfig, chart, name, namespace, values, wait=wait, seconds=timeout)

    async def create(self, source: Source) -> Plain:
        if len(loaded := manifests.load(source)) != 1:
            raise ValueError(f"create takes one object, not {len(loaded)}. For more, use apply")
        return (await self._apply(loaded, creates=True))[0]

    async def get(self, kind: str, name: str, namespace: str = "default") -> Plain:
        async with self._calling() as client:
            return _plain(await client.get(self._resolve(kind), name, namespace))

    async def list(
        self, kind: str, namespace: str | None = None, *, labels: Labels = "", fields: str = ""
    ) -> builtins.list[Plain]:
        async with self._calling() as client:
            listing = await client.list(self._resolve(kind), namespace or "", labels=_selector(labels), fields=fields)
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
            return await containers.read_log(
                self._plane, await client.get(Pod, pod, namespace), container, previous=previous
            )

    async def exec(
        self,
        pod: str,
        command: Sequence[str],
        namespace: str = "default",
        *,
        container: str | None = None,
        stdin: str | bytes | None = None,
        timeout: float = WAIT_SECONDS,
    ) -> ExecResult:
        containers.check_command(command)
        data = stdin.encode() if isinstance(stdin, str) else stdin
        await self._settle_briefly()
        async with self._calling() as client:
            found = await client.get(Pod, pod, namespace)
            try:
                async with asyncio.timeout(timeout):
                    return await containers.execute(self._plane, found, container, command, data)
            except TimeoutError:
                opening = f"{list(command)} in Pod {namespace}/{pod} did not end in {timeout:g} seconds."
                raise TimeoutError(f"{opening}\n\n{self._about_the_clock()}".rstrip()) from None

    def image(
        self,
        pattern: str,
        *,
        pull_error: str | None = None,
        platforms: Iterable[str] = (),
        starts_in: float = 0,
        stops_in: float = 0,
        exits: int | None = None,
        runs_for: float | None = None,
    ) -> Awaitable[None]:
        life = LifeCycle(
            pull_error=pull_error,
            platforms=tuple(platforms),
            starts_in=starts_in,
            stops_in=stops_in,
            exits=exits,
            runs_for=runs_for,
        )
        self._describe(pattern, life)
        return _Done()

    async def load_image(self, path: Word) -> builtins.list[str]:
        archive = _archive_at(path)
        async with self._calling():
            return await asyncio.to_thread(self._real_nodes.machine.load_image, archive) if self._real_nodes else []

    def node(self, name: str) -> AsyncNode:
        nodes.check_own(self._plane, name)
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
        devices: Devices | None = None,
        os: Literal["linux", "windows"] | None = None,
        arch: str | None = None,
    ) -> AsyncNode:
        amounts = {"cpu": cpu, "memory": memory, **(capacity or {})}
        labels = nodes.with_platform(labels or {}, os, arch)
        async with self._calling() as client:
            return AsyncNode(self, await nodes.add(self._plane, client, name, labels, taints, amounts, devices or {}))

    async def settle(self, *, timeout: float = SETTLE_SECONDS) -> None:
        await self._settle(timeout)
        if self._player:
            await self._player.checkpoint()

    async def _settle(self, timeout: float = SETTLE_SECONDS) -> None:
        plane = self._from_outside("settle")
        with self._player.settling() if self._player else nullcontext():
            try:
                await settling.settle(plane.server, timeout, self._supervisor)
            finally:
                self._raise_function_failure()

    async def advance(self, *, days: float = 0, hours: float = 0, minutes: float = 0, seconds: float = 0) -> None:
        span = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
        clock = self._from_outside("advance").tasks.clock
        if not isinstance(clock, VirtualClock):
            raise RuntimeError("only virtual time can be advanced: pass virtual_time=True")
        if span < timedelta():
            raise ValueError("time cannot be moved back")
        with self._holding_the_clock():
            await self.settle()
            self._note_step(f"advance {span}", span.total_seconds())
            await self._pass_time(span.total_seconds())
        if self._player:
            await self._player.checkpoint()

    async def _pass_time(self, seconds: float) -> None:
        clock = self._plane.tasks.clock
        assert isinstance(clock, VirtualClock)
        until = clock.now() + timedelta(seconds=seconds)
        await self._settle()
        with self._supervisor.advancing(seconds) if self._supervisor else nullcontext():
            while clock.step(until):
                await self._settle()
        if self._supervisor and seconds:  # The operators' clocks have yet to come the last part of the way.
            await self._settle()

    @overload
    async def wait(
        self,
        kind: str,
        name: str,
        namespace: str = ...,
        *,
        condition: str | None = ...,
        until: Callable[[Plain], object] | None = ...,
        gone: bool = ...,
        timeout: float = ...,
    ) -> Plain: ...

    @overload
    async def wait(
        self,
        kind: str,
        name: None = ...,
        namespace: str = ...,
        *,
        labels: Labels = ...,
        count: int | None = ...,
        condition: str | None = ...,
        until: Callable[[Plain], object] | None = ...,
        gone: bool = ...,
        timeout: float = ...,
    ) -> builtins.list[Plain]: ...

    async def wait(
        self,
        kind: str,
        name: str | None = None,
        namespace: str = "default",
        *,
        labels: Labels = "",
        count: int | None = None,
        condition: str | None = None,
        until: Callable[[Plain], object] | None = None,
        gone: bool = False,
        timeout: float = WAIT_SECONDS,
    ) -> Plain | builtins.list[Plain]:
        plane = self._from_outside("wait")
        async with self._calling():
            resource = self._resolve(kind)
            namespace = namespace if resource.namespaced else ""
            runner, selector = plane.functions.runner, _selector(labels)
            waiting = Wait(runner, resource, namespace, name, selector, count, condition, until, gone)
            timeout = self._player.patience(timeout) if self._player else timeout
            await self._wait_for(waiting.run(plane.client, timeout))
            if not (waiting.is_over or self._function_failure().is_set()):  # Or that is raised on the way out.
                opening = f"waited {timeout:g} seconds for {waiting.subject()}, but {waiting.obstacle().rstrip('.')}."
                example = waiting.example()
                why = await explaining.why_or_refusal(plane, resource, example, namespace) if example else ""
                parts = opening, self._about_the_clock(), waiting.last_seen(), why
                raise TimeoutError("\n\n".join(filter(None, parts)))
            return cast("Plain | builtins.list[Plain]", waiting.result())

    async def _wait_for(self, work: Coroutine[Any, Any, None]) -> None:
        """Do work that waits for the cluster, unless a function fails first."""
        await first_of(self._auto.wait_for(work) if self._auto else work, self._function_failure().wait())

    @property
    def _clock_stands_still(self) -> bool:
        return self._is_virtual and not self._auto

    def _about_the_clock(self) -> str:
        """Say what became of virtual time during a wait that has timed out."""
        if self._auto:
            return f"Virtual time has moved on by itself, to {self.now:%Y-%m-%d %H:%M:%S}."
        return _STILL_CLOCK if self._is_virtual else ""

    def _holding_the_clock(self) -> AbstractContextManager[None]:
        return self._auto.held() if self._auto else nullcontext()

    async def why(self, kind: str, name: str, namespace: str = "default") -> "Explanation":
        async with self._calling():
            return await explaining.why(self._plane, self._resolve(kind), name, namespace)

    async def history(self, kind: str, name: str, namespace: str = "default") -> "History":
        async with self._calling():
            return await explaining.history(self._plane, self._resolve(kind), name, namespace)

    async def requests(
        self,
        *,
        user: str | None = None,
        verb: str | None = None,
        kind: str | None = None,
        name: str | None = None,
        namespace: str | None = None,
        subresource: str | None = None,
        code: int | None = None,
    ) -> builtins.list[LoggedRequest]:
        async with self._calling():
            fields = {"verb": verb, "name": name, "namespace": namespace, "subresource": subresource, "code": code}
            return requests.matching(self._plane.server, user, kind, **fields)

    async def snapshot(self) -> Snapshot:
        plane = self._in_memory("snapshot")
        await self.settle()
        return snapshots.take(plane)

    async def what_if(
        self,
        *,
        apply: Source = (),
        delete: Source = (),
        scale: Mapping[str, int] | None = None,
        drain: str | Iterable[str] = (),
        lose: str | Iterable[str] = (),
        lose_each: str = "",
        namespace: str = "",
    ) -> "Answer":
        from wherry.whatif import asking
        from wherry.whatif.change import change_of

        plane = self._from_outside("what_if")
        change = change_of(
            apply=apply, delete=delete, scale=scale, drain=drain, lose=lose, lose_each=lose_each, namespace=namespace
        )
        await self._catch_up(True)
        contents = snapshots.contents_of(plane, plane.server.store.contents(), self.now)
        question = asking.Question.of(contents, change, dict(plane.server.outbound.routes))
        return await asyncio.to_thread(asking.answer, question)

    async def restore(self, snapshot: Snapshot) -> None:
        plane = self._in_memory("restore")
        with suppress(TimeoutError):  # A fight is a good reason to go back.
            await self._catch_up()
        self._note_step("restore a snapshot")
        with self._holding_the_clock():
            await first_of(snapshots.restore(plane, snapshot), plane.tasks.raise_failure())
            await self.settle()

    def _in_memory(self, method: str) -> ControlPlane:
        """Return the control plane, for a method that only a cluster in memory has."""
        return self._from_outside(method)
