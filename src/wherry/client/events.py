"""Records events about objects, in the background and on a best-effort basis."""

import logging
from collections import OrderedDict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from wherry.api.errors import ApiError
from wherry.api.ids import IdGenerator
from wherry.api.types.core import Event, EventSeries, EventSource, ObjectReference
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import Object
from wherry.api.values import MicroTime, Time
from wherry.client.base import Client, ignoring
from wherry.client.queue import WorkQueue
from wherry.tasks import Tasks

log = logging.getLogger(__name__)
_REMEMBERED, _REMEMBERED_BY_A_NODE = 4096, 512  # Events that may repeat. One process can hold thousands of nodes.
_LONGEST_MESSAGE = 1024
_ALIKE = 9


class _EventKey(NamedTuple):
    about: ObjectReference
    type: str
    reason: str
    message: str
    action: str = ""
    related: ObjectReference | None = None


def times_seen(event: Event) -> int:
    return event.series.count if event.series else event.count or 1


def reference(obj: Object, field_path: str = "") -> ObjectReference:
    return ObjectReference(
        kind=obj.kind,
        api_version=obj.api_version,
        namespace=obj.metadata.namespace,
        name=obj.metadata.name,
        uid=obj.metadata.uid,
        field_path=field_path,
    )


class EventRecorder:
    """Records one component's events. An event that repeats raises the count of the first."""

    def __init__(self, client: Client, tasks: Tasks, ids: IdGenerator, component: str, host: str = "") -> None:
        self._client = client
        self._tasks = tasks
        self._clock = tasks.clock
        self._ids = ids
        self._source = EventSource(component=component, host=host)
        self._unsent: dict[_EventKey, int] = {}
        self._sent: OrderedDict[_EventKey, Event] = OrderedDict()
        self._most_sent = _REMEMBERED_BY_A_NODE if host else _REMEMBERED

    @cached_property
    def _queue(self) -> WorkQueue[_EventKey]:
        """It is made late, since most components never record anything."""
        return WorkQueue(self._tasks, f"events of {self._source.component}", self._send)

    def note(self, obj: Object, reason: str, message: str, field_path: str = "") -> None:
        self._record(_EventKey(reference(obj, field_path), "Normal", reason, message[:_LONGEST_MESSAGE]))

    def warn(self, obj: Object, reason: str, message: str, field_path: str = "") -> None:
        self._record(_EventKey(reference(obj, field_path), "Warning", reason, message[:_LONGEST_MESSAGE]))

    def action(
        self, obj: Object, action: str, type: str, reason: str, message: str, related: Object | None = None
    ) -> None:
        """Record an event in the form of events.k8s.io, which has an action and a series, and no source or count."""
        other = reference(related) if related else None
        self._record(_EventKey(reference(obj), type, reason, message[:_LONGEST_MESSAGE], action, other))

    def note_each(self, obj: Object, reason: str, messages: Sequence[str]) -> None:
        """Record several similar events. As upstream, the first few stand alone, and one event counts the rest."""
        for message in messages[:_ALIKE]:
            self.note(obj, reason, message)
        if rest := messages[_ALIKE:]:
            message = f"(combined from similar events): {rest[-1]}"
            self._record(_EventKey(reference(obj), "Normal", reason, message), len(rest))

    def _record(self, subject: _EventKey, count: int = 1) -> None:
        if len(self._unsent) < _REMEMBERED:
            self._unsent[subject] = self._unsent.get(subject, 0) + count
            self._queue.add(subject)

    async def _send(self, subject: _EventKey) -> None:
        try:
            self._sent[subject] = await self._write(subject, self._unsent.pop(subject))
        except ApiError as error:
            log.debug("an event was lost: %s", error)
        if len(self._sent) > self._most_sent:
            self._sent.popitem(last=False)

    async def _write(self, subject: _EventKey, count: int) -> Event:
        if earlier := self._sent.pop(subject, None):
            with ignoring("NotFound"):
                again = self._counted(earlier, times_seen(earlier) + count)
                return await self._client.patch_from(earlier, again, if_unchanged=False)
        return await self._client.create(self._counted(self._new(subject), count))

    def _new(self, subject: _EventKey) -> Event:
        about, now = subject.about, self._clock.now()
        # Names rise with time, as upstream's do, so that a plain list of events reads in order.
        name = f"{about.name[:200].replace(':', '.')}.{self._ids.stamp(now):x}"
        event = Event(
            metadata=ObjectMeta(name=name, namespace=about.namespace or "default"),
            involved_object=about,
            related=subject.related,
            action=subject.action,
            reason=subject.reason,
            message=subject.message,
            type=subject.type,
            reporting_component=self._source.component,
        )
        if subject.action:
            return event.replace(event_time=MicroTime.of(now), reporting_instance=self._source.component)
        return event.replace(source=self._source, first_timestamp=Time.of(now), reporting_instance=self._source.host)

    def _counted(self, event: Event, count: int) -> Event:
        now = self._clock.now()
        if not event.action:
            return event.replace(count=count, last_timestamp=Time.of(now))
        series = EventSeries(count=count, last_observed_time=MicroTime.of(now)) if count > 1 else None
        return event.replace(series=series)
