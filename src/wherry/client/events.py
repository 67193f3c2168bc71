"""Records events about objects, in the background and on a best-effort basis."""

import logging
from collections import OrderedDict
from collections.abc import Sequence

from wherry.api.errors import ApiError
from wherry.api.ids import IdGenerator
from wherry.api.types.core import Event, EventSource, ObjectReference
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import Object
from wherry.api.values import Time
from wherry.client.base import Client, ignoring
from wherry.client.queue import WorkQueue
from wherry.tasks import Tasks

log = logging.getLogger(__name__)
_EventKey = tuple[ObjectReference, str, str, str]
_REMEMBERED, _REMEMBERED_BY_A_NODE = 4096, 512  # Events that may repeat. One process can hold thousands of nodes.
_LONGEST_MESSAGE = 1024
_ALIKE = 9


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
        self._clock = tasks.clock
        self._ids = ids
        self._source = EventSource(component=component, host=host)
        self._unsent: dict[_EventKey, int] = {}
        self._sent: OrderedDict[_EventKey, Event] = OrderedDict()
        self._most_sent = _REMEMBERED_BY_A_NODE if host else _REMEMBERED
        self._queue = WorkQueue(tasks, f"events of {component}", self._send)

    def note(self, obj: Object, reason: str, message: str, field_path: str = "") -> None:
        self._record((reference(obj, field_path), "Normal", reason, message[:_LONGEST_MESSAGE]))

    def warn(self, obj: Object, reason: str, message: str, field_path: str = "") -> None:
        self._record((reference(obj, field_path), "Warning", reason, message[:_LONGEST_MESSAGE]))

    def note_each(self, obj: Object, reason: str, messages: Sequence[str]) -> None:
        """Record several similar events. As upstream, the first few stand alone, and one event counts the rest."""
        for message in messages[:_ALIKE]:
            self.note(obj, reason, message)
        if rest := messages[_ALIKE:]:
            self._record((reference(obj), "Normal", reason, f"(combined from similar events): {rest[-1]}"), len(rest))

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
        now = Time.of(self._clock.now())
        if earlier := self._sent.pop(subject, None):
            with ignoring("NotFound"):
                again = earlier.replace(count=earlier.count + count, last_timestamp=now)
                return await self._client.patch_from(earlier, again, if_unchanged=False)
        about, severity, reason, message = subject
        # Names rise with time, as upstream's do, so that a plain list of events reads in order.
        name = f"{about.name[:200].replace(':', '.')}.{self._ids.stamp(self._clock.now()):x}"
        event = Event(
            metadata=ObjectMeta(name=name, namespace=about.namespace or "default"),
            involved_object=about,
            reason=reason,
            message=message,
            source=self._source,
            first_timestamp=now,
            last_timestamp=now,
            count=count,
            type=severity,
            reporting_component=self._source.component,
            reporting_instance=self._source.host,
        )
        return await self._client.create(event)
