"""Deletes an Event an hour after it last happened. Upstream leaves this to etcd's leases."""

import heapq
from datetime import UTC, datetime, timedelta

from wherry.api.errors import ApiError
from wherry.api.types.core import Event
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.queue import Requeue, WorkQueue

_TTL = timedelta(hours=1)
_LATEST = datetime(9999, 1, 1, tzinfo=UTC)
_RETRY = timedelta(seconds=10)
_AT_ONCE = 64
_SLACK = 1000


def expiry(event: Event) -> datetime | None:
    moments = (
        event.metadata.creation_timestamp,
        event.last_timestamp,
        event.series.last_observed_time if event.series else None,
    )
    latest = max(filter(None, moments), default=None)
    return latest and min(latest, _LATEST) + _TTL


class EventTTLController:
    """Expires all Events from one heap and one timer, because they outnumber all other objects."""

    name = "event-expiry-controller"

    def __init__(self, context: Context) -> None:
        self._client, self._clock, self._tasks = context.client, context.clock, context.tasks
        self._due: list[tuple[datetime, str, str]] = []  # An event that has happened again is put back at its turn.
        self._queue = WorkQueue(context.tasks, self.name, self._sweep)
        self._events = context.informers[Event]
        self._events.on_change(self._changed)

    def _changed(self, old: Event | None, new: Event | None) -> None:
        if new and (due := expiry(new)) and not (old and (was := expiry(old)) and was <= due):
            heapq.heappush(self._due, (due, *new.key))
            self._queue.add_at(None, due)
        if len(self._due) > 2 * len(self._events) + _SLACK:  # Most have gone early, with their namespaces.
            self._due = sorted((due, *event.key) for event in self._events if (due := expiry(event)))

    async def _sweep(self, _: None) -> Requeue | None:
        now = self._clock.now()
        expired: dict[Key, Event] = {}
        while self._due and self._due[0][0] <= now and len(expired) < _AT_ONCE:
            namespace, name = heapq.heappop(self._due)[1:]
            if (event := self._events.get(name, namespace)) and (due := expiry(event)):
                if due <= now:
                    expired[event.key] = event
                else:
                    heapq.heappush(self._due, (due, namespace, name))
        await self._tasks.gather(map(self._delete, expired.values()))
        return Requeue(self._due[0][0]) if self._due else None

    async def _delete(self, event: Event) -> None:
        try:
            await self._client.delete(event, if_unchanged=True)
        except ApiError:
            heapq.heappush(self._due, (self._clock.now() + _RETRY, *event.key))
