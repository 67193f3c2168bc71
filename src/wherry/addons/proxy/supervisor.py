"""`ProxySupervisor`: gathers what the controllers want served, and keeps this machine's proxy running for it."""

import logging
from collections.abc import Callable, Collection, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING

from wherry.addons.proxy import endpoints
from wherry.addons.proxy.host import ProxyHost
from wherry.addons.slices import service_of
from wherry.api.subjects import Subject
from wherry.api.types.core import Pod, Service
from wherry.api.types.discovery import EndpointSlice
from wherry.api.types.networking import NetworkPolicy
from wherry.api.types.objects import Key
from wherry.backoff import back_off
from wherry.client.context import Context
from wherry.client.queue import Requeue, WorkQueue
from wherry.host import holders, processes
from wherry.routing.model import LISTEN_FAILED, Destination, Part, Problem
from wherry.tasks import Signal

if TYPE_CHECKING:
    from wherry.addons.proxy.haproxy.backends import Server
    from wherry.addons.proxy.running import RunningProxy

log = logging.getLogger(__name__)
_FAMILIES = ("IPv4", "IPv6")
_POLICY_DELAY = timedelta(seconds=1)  # For the nodes to have enforced it.
_STEADY = timedelta(seconds=10)  # A process that has run for so long did not end because it cannot run.


class ProxySupervisor:
    """Nothing is loaded or started until there is a route. The proxy goes on when this stops."""

    def __init__(self, context: Context, host: ProxyHost, sources: Collection[str]) -> None:
        """Prepare to serve. What an earlier wherry has left running stays until each of `sources` has been heard."""
        self.host = host
        self.problems: Mapping[Subject, Problem] = {}
        self._context = context
        self._parts: dict[str, Mapping[Subject, Part] | None] = dict.fromkeys(sources)
        self._running: RunningProxy | None = None
        self._given = 0  # How often parts have changed.
        self._taken = 0  # How many of those changes have been acted on.
        self._caught_up = Signal(context.tasks)
        self._wants_new_process = False
        self._changed_services: set[Key] = set()
        self._watched_pid: int | None = None
        self._failures = 0
        self._exits = 0
        self._follows_pods = False
        self._handlers: list[Callable[[Subject], object]] = []
        self._queue: WorkQueue[None] = WorkQueue(context.tasks, "proxy", self._work)
        self._renewals: WorkQueue[None] = WorkQueue(context.tasks, "renewal of the proxy", self._renew)
        context.tasks.metrics.remote_collectors["proxy"] = self._metrics

    def on_problem(self, handler: Callable[[Subject], object]) -> None:
        """Call the handler when an owner's problem comes, changes or goes."""
        self._handlers.append(handler)

    async def serve(self, source: str, parts: Mapping[Subject, Part]) -> None:
        """Return once these parts have replaced the source's earlier ones, or `problems` says why not."""
        earlier = self._parts[source]
        if earlier is None or list(earlier.items()) != list(parts.items()):
            self._parts[source] = parts
            given = self._given = self._given + 1
            self._queue.add(None)  # Not in the caller's task, whose end must not leave a process half replaced.
            await self._caught_up.until(lambda: self._taken >= given)

    async def _metrics(self) -> list[str]:
        has_routes = any(part.rules for parts in self._parts.values() for part in (parts or {}).values())
        return await self._running.metrics() if self._running and has_routes and not self._context.tasks.stopped else []

    async def close(self) -> None:
        await self._context.tasks.stop()
        if self._running:
            self._running.close()

    async def _work(self, _: None) -> Requeue | None:
        given = self._given
        if None not in self._parts.values():
            pairs = (pair for parts in self._parts.values() for pair in (parts or {}).items())
            await self._sync(dict(sorted(pairs, key=lambda pair: pair[1].created)), are_new=given > self._taken)
        self._taken = given
        self._caught_up.set()
        if not self._failures:
            return None
        return Requeue(self._context.clock.now() + timedelta(seconds=back_off(self._failures + 1, first=1, longest=60)))

    async def _sync(self, parts: Mapping[Subject, Part], *, are_new: bool) -> None:
        if not self._running:
            if not (are_new and (any(part.rules for part in parts.values()) or holders.find(self.host.holder))):
                return
            self._running = await self._begin()
        if self._wants_new_process:
            self._wants_new_process = False
            self._running.renew()
        changed, self._changed_services = self._changed_services, set()
        await self._running.follow_endpoints(changed)
        if are_new or self._failures or self._running.is_due:
            await self._apply(self._running, parts)

    async def _begin(self) -> "RunningProxy":
        from wherry.addons.proxy.running import RunningProxy

        informers = self._context.informers
        for informer in (informers[Service], informers[EndpointSlice], informers[NetworkPolicy]):
            await informer.synced()
        informers[EndpointSlice].on_change(self._slice_changed)
        informers[NetworkPolicy].on_change(self._policy_changed)
        return RunningProxy(self.host, self._servers_of)

    async def _apply(self, running: "RunningProxy", parts: Mapping[Subject, Part]) -> None:
        from wherry.addons.proxy.running import cannot_listen

        try:
            problems = await running.serve(parts)
        except OSError as error:
            problems = dict.fromkeys(parts, cannot_listen(error))
        has_failed = any(problem.reason == LISTEN_FAILED for problem in problems.values())
        self._failures = self._failures + 1 if has_failed else 0
        earlier, self.problems = self.problems, problems
        for owner in {**earlier, **problems}:
            if earlier.get(owner) != problems.get(owner):
                for handler in self._handlers:
                    handler(owner)
        if running.pid and running.pid != self._watched_pid:
            self._watched_pid = running.pid
            self._context.tasks.spawn(self._watch(running, running.pid), "supervisor of the proxy")

    async def _watch(self, running: "RunningProxy", pid: int) -> None:
        tasks = self._context.tasks
        started = tasks.clock.now()
        with tasks.idle():
            await processes.exit_of(pid)
        if running.pid == pid:
            log.warning("the proxy has stopped, and is being started again")
            self._exits = 1 if tasks.clock.now() - started > _STEADY else self._exits + 1
            if pause := back_off(self._exits, first=0.1, longest=10):
                await tasks.sleep(pause)
            await self._renew(None)

    async def _renew(self, _: None) -> None:
        self._wants_new_process = True
        self._queue.add(None)

    def _servers_of(self, destination: Destination) -> "list[Server]":
        from wherry.addons.proxy.haproxy.backends import Server

        informers = self._context.informers
        namespace, name = destination.service
        service = informers[Service].get(name, namespace)
        families = [*(service.spec.ip_families if service else ()), *_FAMILIES]
        slices = informers[EndpointSlice].index(service_of)[destination.service]
        found = endpoints.usable(slices, destination.port_name, families)
        return [Server(address, port, self.host.source(address)) for address, port in found]

    def _slice_changed(self, *versions: EndpointSlice | None) -> None:
        self._changed_services.update(key for each in versions if each for key in service_of(each))
        self._queue.add(None)

    def _policy_changed(self, old: NetworkPolicy | None, new: NetworkPolicy | None) -> None:
        """Start a new process soon. A policy binds only new connections, and a busy one to a pod never ends."""
        if not (old and new and old.spec == new.spec):
            self._renewals.add_at(None, self._context.clock.now() + _POLICY_DELAY)
        if not self._follows_pods:
            self._follows_pods = True
            self._context.informers[Pod].on_change(self._pod_changed)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        is_relabelled = old and new and old.metadata.labels != new.metadata.labels
        if is_relabelled and new and self._context.informers[NetworkPolicy].in_namespace(new.metadata.namespace):
            self._renewals.add_at(None, self._context.clock.now() + _POLICY_DELAY)
