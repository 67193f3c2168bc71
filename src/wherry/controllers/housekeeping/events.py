"""Deletes an event an hour after it last happened."""

from datetime import datetime, timedelta

from wherry.api.types.core import Event
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.client.queue import Requeue

_LIFE = timedelta(hours=1)


def expiry(event: Event) -> datetime | None:
    moments = (
        event.metadata.creation_timestamp,
        event.last_timestamp,
        event.series and event.series.last_observed_time,
    )
    latest = max((moment for moment in moments if moment), key=datetime.timestamp, default=None)
    return latest and min(latest, datetime(9999, 1, 1, tzinfo=latest.tzinfo)) + _LIFE


class EventExpiry(Controller[Event]):
    name = "event-expiry-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, Event)

    async def reconcile(self, event: Event) -> Requeue | None:
        due = expiry(event)
        if due and due > self.clock.now():
            return Requeue(due)
        await self.client.delete(event, if_unchanged=True)
        return None
