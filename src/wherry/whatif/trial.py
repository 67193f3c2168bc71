"""`Trial`: makes one change in a copy that is at rest, lets the time pass, and says what came of it."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Set
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from wherry.api.pods import has_finished
from wherry.api.subjects import Subject
from wherry.api.types.core import Node, PersistentVolume, Pod
from wherry.assembly.control_plane import ControlPlane
from wherry.assembly.simulated_nodes import SimulatedNodes
from wherry.clock import VirtualClock
from wherry.extensions.simulation.life_cycle import LifeCycle
from wherry.placement import resources
from wherry.snapshots.contents import Contents
from wherry.snapshots.newer_fields import Name
from wherry.tasks import first_of
from wherry.whatif import draining
from wherry.whatif.change import Change, nodes_named
from wherry.whatif.effects import Effects, Sized
from wherry.whatif.findings import NodeLoad, NotModelled
from wherry.whatif.observer import Observer
from wherry.whatif.storage import volume_findings
from wherry.whatif.unknowns import Unknowns
from wherry.whatif.workloads import Workloads
from wherry.whatif.writes import Writes

START_SECONDS = 10  # Of a new container. With none, a Service would never seem to be short of endpoints.
_QUIET = timedelta(minutes=11)  # Longer than the usual toleration of a lost node, and the usual progress deadline.
_LONGEST = timedelta(hours=24)
_SETTLE_SECONDS = 900


class Outcome(NamedTuple):
    findings: list[Sized]
    gaps: list[NotModelled]
    loads: list[NodeLoad]
    span: timedelta


async def settle(plane: ControlPlane) -> None:
    try:
        async with asyncio.timeout(_SETTLE_SECONDS):
            await first_of(plane.tasks.settle(), plane.tasks.raise_failure())
    except TimeoutError:
        raise TimeoutError(f"the copy did not come to rest: {', '.join(plane.tasks.at_work()[:5])} go on") from None


class Trial:
    def __init__(self, plane: ControlPlane, contents: Contents, newer_fields: Mapping[str, Set[Name]]) -> None:
        assert isinstance(plane.tasks.clock, VirtualClock)
        self._plane, self._lister, self._clock = plane, plane.server.registry, plane.tasks.clock
        self._began = self._clock.now()
        workloads = Workloads(self._lister)
        self._observer = Observer(plane, workloads)
        self._effects = Effects(plane, workloads, self._observer)
        self._unknowns = Unknowns(plane, contents, newer_fields, workloads, self._observer)
        self._writes = Writes(plane, contents.unread, partial(settle, plane))
        self._drain = draining.Drain(plane)
        self._first_nodes = self._lister.peek_all(Node)
        self._first_volumes = self._lister.peek_all(PersistentVolume)
        self._first_requests = self._requests(())
        plane.functions.programs.describe("*", LifeCycle(starts_in=START_SECONDS))

    async def run(self, change: Change) -> Outcome:
        """Raises ValueError if the change names what is not there."""
        drained, lost = (nodes_named(texts, self._first_nodes) for texts in (change.drain, change.lose))
        await self._writes.send(change)
        if self._writes.done and (drained or lost):
            await self._wait()
        for name in drained:
            await self._drain.cordon(name)
        for name in drained:
            await self._empty(name)
        assert isinstance(self._plane.nodes, SimulatedNodes)
        for name in lost:
            self._observer.lost.add(name)
            await self._plane.nodes.stop_one(name)
        await self._wait()
        return await self._outcome()

    async def leave_alone(self, span: timedelta) -> Outcome:
        await self._pass(span)
        return await self._outcome()

    async def _empty(self, node: str) -> None:
        await self._pass(timedelta())
        self._drain.begin(node)
        self._observer.last_change = self._clock.now()
        while (pods := self._drain.remaining(node)) and self._time_to_wait():
            await self._drain.evict(pods)
            await self._pass(timedelta(seconds=draining.RETRY_SECONDS))

    async def _wait(self) -> None:
        """Let time pass until no pod has changed for a good while."""
        self._observer.last_change = self._clock.now()
        while span := self._time_to_wait():
            await self._pass(span)

    def _time_to_wait(self) -> timedelta:
        end = min(self._observer.last_change + _QUIET, self._began + _LONGEST)
        return max(end - self._clock.now(), timedelta())

    async def _pass(self, span: timedelta) -> None:
        until, has_fired = self._clock.now() + span, True
        while has_fired:
            await settle(self._plane)
            self._observer.sample()
            has_fired = self._clock.step(until)
        self._observer.sample()

    async def _outcome(self) -> Outcome:
        unknowns = self._unknowns
        held = unknowns.held_by_operators()
        writes = [write for write in self._writes.done if not unknowns.excuses(write)]
        found = await self._effects.findings(writes, self._drain, unknowns.undecided())
        found = [each for each in found if not (held and each[0].reason == "DeletionStalled" and _awaits(each, held))]
        found += (
            (each, 1)
            for each in volume_findings(self._lister, self._first_volumes, self._first_nodes, self._drain.nodes)
        )
        gaps = unknowns.gaps(self._writes, has_drained=bool(self._drain.nodes))
        return Outcome(found, gaps, self._loads(), self._clock.now() - self._began)

    def _requests(self, lost: Collection[str]) -> dict[str, Counter[str]]:
        totals: dict[str, Counter[str]] = defaultdict(Counter)
        for pod in self._lister.peek_all(Pod):
            if not has_finished(pod) and pod.spec.node_name not in lost:
                totals[pod.spec.node_name].update(resources.requests(pod), pods=1)
        return totals

    def _loads(self) -> list[NodeLoad]:
        both = self._first_requests, self._requests(self._observer.lost)

        def load(node: Node) -> NodeLoad:
            before, after = (totals[node.metadata.name] for totals in both)
            room = resources.in_milli(node.status.allocatable)
            cpu, memory = (
                (round(before[name] / room.get(name, 1), 3), round(after[name] / room.get(name, 1), 3))
                for name in ("cpu", "memory")
            )
            return NodeLoad(node.metadata.name, cpu, memory, (before["pods"], after["pods"]))

        return [load(node) for node in self._first_nodes]


def _awaits(stalled: Sized, held: Collection[Subject]) -> bool:
    """Return whether a deletion waits for one of these objects, which is itself or in its namespace."""
    each = stalled[0]
    is_namespace = each.kind == "Namespace"
    return Subject(each.kind, each.namespace, each.name) in held or (
        is_namespace and any(one.namespace == each.name for one in held)
    )
