"""`ClusterBase`: the start, the end and the clock of a cluster in memory, which each call on it goes through."""

import asyncio
import logging
import os
import sys
import warnings
from collections.abc import AsyncIterator, Coroutine, Mapping, Sequence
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
from typing import TYPE_CHECKING, Any, Literal, Self, cast

from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.types.objects import Object, Resource
from wherry.assembly import listening
from wherry.assembly.control_plane import ControlPlane, control_plane
from wherry.client import applying, manifests
from wherry.client.base import Client
from wherry.client.manifests import Source
from wherry.clock import RealClock, VirtualClock
from wherry.cluster import explaining, settling
from wherry.cluster.access import Access
from wherry.cluster.decorators import Decorators, Registration
from wherry.cluster.faults import Fault
from wherry.cluster.network import Network
from wherry.cluster.snapshots import Snapshot
from wherry.config.ranges import with_families
from wherry.config.settings import MOST_NODES, MOST_REAL_NODES, Settings
from wherry.pki.keyring import Keyring
from wherry.plans.programs import Programs
from wherry.server import discovery
from wherry.server.egress.outbound import Target
from wherry.server.faults import Rule
from wherry.server.local import LocalClient
from wherry.server.request_log import RequestLog
from wherry.store.journals.memory import MemoryJournal
from wherry.tasks import first_of

if TYPE_CHECKING:
    from wherry.cluster.auto_advance import AutoAdvance
    from wherry.isolated.machine import Machines
    from wherry.isolated.pool import IsolatedNodes
    from wherry.operators.process import OperatorProcess
    from wherry.operators.supervisor import Supervisor
    from wherry.plans.player import Player

log = logging.getLogger(__name__)
Plain = dict[str, Any]
SEEDED_START = datetime(2025, 1, 1, tzinfo=UTC)
SETTLE_SECONDS, WAIT_SECONDS = 120.0, 30.0
_BRIEF_SECONDS = 2
_MOST_NODES = {"simulated": MOST_NODES, "containerd": MOST_REAL_NODES}
_STILL_CLOCK = (
    "Virtual time stood still meanwhile. If this takes a timer or a retry, call `advance` first, "
    'or pass virtual_time="auto".'
)
__tracebackhide__ = True  # From the reports of pytest.


def plain(obj: Object | None) -> Plain:
    return cast(Plain, json.to_plain(obj))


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


def _resolved_kinds(_registry: object) -> dict[str, Resource[Object]]:
    """Make a cache of the spellings that callers have used, which the registry drops when it changes."""
    return {}


class ClusterBase(Decorators):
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
        self._registrations: list[Registration] = []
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
    def _operators(self) -> "list[OperatorProcess]":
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
        registry = self._plane.server.registry
        known = registry.derived(_resolved_kinds)
        if (spelling := kind.lower()) not in known:
            known[spelling] = applying.resolve(kind, discovery.preferred(registry))
        return known[spelling]

    @property
    def now(self) -> datetime:
        return self._plane.tasks.clock.now()

    async def _apply(self, loaded: Sequence[manifests.Manifest], *, creates: bool = False) -> list[Plain]:
        async with self._calling() as client:
            return [*map(plain, await applying.apply(client, loaded, lambda: self._catch_up(True), creates=creates))]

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

    def _in_memory(self, method: str) -> ControlPlane:
        """Return the control plane, for a method that only a cluster in memory has."""
        return self._from_outside(method)
