"""Keeps track of the drivers of resource claims and of their devices' health, as upstream's DRA plugin manager does."""

import logging
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

from wherry.api.codecs.protobuf_fields import Fields
from wherry.api.types.core import ResourceHealth
from wherry.api.types.resource import ResourceSlice
from wherry.client.context import Context
from wherry.client.queue import WorkQueue
from wherry.kubelet.plugins.calls import DriverError, Endpoint
from wherry.tasks import Tasks

log = logging.getLogger(__name__)
_SERVICES = ("v1.DRAPlugin", "v1beta1.DRAPlugin")  # The preferred one comes first. Their messages are alike.
_HEALTH_SERVICE = "v1alpha1.DRAResourceHealth"
_HEALTH = {1: "Healthy", 2: "Unhealthy"}
_UNKNOWN = ResourceHealth(health="Unknown")
_CALL_SECONDS = 45
_RETRY_SECONDS = 5
_HEALTH_SECONDS = 30  # How long a report holds, unless it says otherwise.
_LONGEST_MESSAGE = 1024
_ABSENCE = timedelta(seconds=30)  # A driver that is being upgraded is back by then, and keeps its slices.


class _Report(NamedTuple):
    health: ResourceHealth
    until: datetime


class _Instance(NamedTuple):
    endpoint: Endpoint
    tasks: Tasks


class DraDrivers:
    """A driver has two instances during a rolling update, and the newer one gets the calls."""

    def __init__(self, context: Context, tasks: Tasks, node_name: str, health_changed: Callable[[], object]) -> None:
        self._client = context.client
        self._level = context.level
        self._tasks = tasks
        self._node_name = node_name
        self._health_changed = health_changed
        self._instances: dict[str, dict[Path, _Instance]] = {}
        self._reports: dict[tuple[str, str, str], _Report] = {}  # By driver, pool and device.
        self._expiries = WorkQueue(tasks, "health of devices", self._expire)
        self._absences = WorkQueue(tasks, "slices of absent drivers", self._withdraw_slices)
        self._absences.add_at(None, tasks.clock.now() + _ABSENCE)

    def endpoint(self, name: str) -> Endpoint:
        if not (instances := self._instances.get(name)):
            raise DriverError(f"the DRA driver {name} is not registered on this node")
        return next(reversed(instances.values())).endpoint

    def health_of(self, driver: str, pool: str, device: str) -> ResourceHealth:
        report = self._reports.get((driver, pool, device))
        return report.health if report else _UNKNOWN

    async def add(self, name: str, socket: Path, versions: list[str]) -> None:
        if not (service := next((each for each in _SERVICES if each in versions), None)):
            raise ValueError(f"{name} serves neither {' nor '.join(_SERVICES)}")
        await self.remove(name, socket)
        title = f"the DRA driver {name}"
        endpoint = Endpoint(title, socket, f"k8s.io.kubelet.pkg.apis.dra.{service}", _CALL_SECONDS)
        tasks = self._tasks.scope()
        self._instances.setdefault(name, {})[socket] = _Instance(endpoint, tasks)
        if self._level.has("ResourceHealthStatus"):
            health = Endpoint(title, socket, _HEALTH_SERVICE, _CALL_SECONDS)
            tasks.spawn(self._follow_health(name, health, tasks), f"health from {name}")

    async def remove(self, name: str, socket: Path) -> None:
        if instance := self._instances.get(name, {}).pop(socket, None):
            await instance.tasks.stop()
            self._absences.add_at(name, self._tasks.clock.now() + _ABSENCE)

    async def _withdraw_slices(self, driver: str | None) -> None:
        """Delete the slices of an absent driver, or with None of all, so that no pod is sent to their devices."""
        listing = await self._client.list(ResourceSlice, fields=f"spec.nodeName={self._node_name}")
        for each in listing.items:
            if driver in (None, each.spec.driver) and not self._instances.get(each.spec.driver):
                await self._client.delete(each)

    async def _follow_health(self, name: str, endpoint: Endpoint, tasks: Tasks) -> None:
        while True:
            try:
                with tasks.idle():
                    await endpoint.follow("NodeWatchResources", partial(self._note_health, name))
            except DriverError as error:
                if error.code == "UNIMPLEMENTED":
                    return
                log.debug("%s", error)
            self._forget([key for key in self._reports if key[0] == name])
            await tasks.sleep(_RETRY_SECONDS)

    def _note_health(self, driver: str, reply: Fields) -> None:
        now = self._tasks.clock.now()
        has_changed = False
        for each in reply.messages(1):
            key = driver, each.message(1).text(1), each.message(1).text(2)
            message = _shortened(each.text(5)) if self._level.has("ResourceHealthStatusMessage") else ""
            health = ResourceHealth(health=_HEALTH.get(each.number(2), "Unknown"), message=message or None)
            seconds = each.number(4) if 0 < each.number(4) < 2**31 else _HEALTH_SECONDS
            has_changed |= health != self.health_of(*key)
            self._reports[key] = _Report(health, now + timedelta(seconds=seconds))
        self._expiries.add(None)
        if has_changed:
            self._health_changed()

    async def _expire(self, _: None) -> None:
        now = self._tasks.clock.now()
        self._forget([key for key, report in self._reports.items() if report.until <= now])
        if self._reports:
            self._expiries.add_at(None, min(report.until for report in self._reports.values()))

    def _forget(self, keys: Iterable[tuple[str, str, str]]) -> None:
        if [self._reports.pop(key) for key in keys]:
            self._health_changed()


def _shortened(message: str) -> str:
    encoded = message.encode()
    if len(encoded) <= _LONGEST_MESSAGE:
        return message
    return encoded[: _LONGEST_MESSAGE - 3].decode(errors="ignore") + "..."
