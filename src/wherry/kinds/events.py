"""The Event of events.k8s.io: a core Event under other field names, and with stricter rules."""

from operator import attrgetter

from wherry.api.causes import FieldPath
from wherry.api.types import core
from wherry.api.types.events import Event, EventSeries
from wherry.api.types.objects import resource_of
from wherry.kinds import metadata
from wherry.kinds.columns import through
from wherry.kinds.core import event as core_event
from wherry.kinds.kind import Conversion, Kind
from wherry.kinds.rules import Causes, unchanged

# Every field but `series`: its name here, its name in the core form, and the path by which causes know it.
_FIELDS = (
    ("action", "action", "action"),
    ("deprecated_count", "count", "count"),
    ("deprecated_first_timestamp", "first_timestamp", "firstTimestamp"),
    ("deprecated_last_timestamp", "last_timestamp", "lastTimestamp"),
    ("deprecated_source", "source", "source"),
    ("event_time", "event_time", "eventTime"),
    ("note", "message", "message"),
    ("reason", "reason", "reason"),
    ("regarding", "involved_object", "involvedObject"),
    ("related", "related", "related"),
    ("reporting_controller", "reporting_component", "reportingController"),
    ("reporting_instance", "reporting_instance", "reportingInstance"),
    ("type", "type", "type"),
)
_BLANK = Event()


def to_core(event: Event) -> core.Event:
    series = event.series
    return core.Event(
        metadata=event.metadata,
        series=core.EventSeries(count=series.count, last_observed_time=series.last_observed_time) if series else None,
        **{theirs: getattr(event, ours) for ours, theirs, _ in _FIELDS},
    )


def from_core(event: core.Event) -> Event:
    series = event.series
    return Event(
        metadata=event.metadata,
        series=EventSeries(count=series.count, last_observed_time=series.last_observed_time) if series else None,
        **{ours: getattr(event, theirs) for ours, theirs, _ in _FIELDS},
    )


def _series(series: EventSeries | None) -> Causes:
    if series and series.count < 2:
        yield FieldPath("series.count").invalid("should be at least 2: a single event has no series", series.count)
    if series and series.last_observed_time is None:
        yield FieldPath("series.lastObservedTime").required()


def validate(event: Event) -> Causes:
    yield from metadata.strict_finalizers(event)
    yield from core_event.validate(to_core(event), "reportingController")


def validate_create(event: Event) -> Causes:
    yield from _series(event.series)
    if event.event_time is None:
        yield FieldPath("eventTime").required()
    if event.type not in ("Normal", "Warning"):
        yield FieldPath("type").invalid("must be Normal or Warning", event.type)
    for name, _, path in _FIELDS:
        if name.startswith("deprecated_") and getattr(event, name) != getattr(_BLANK, name):
            yield FieldPath(path).invalid("needs to be unset: only the core form of an Event may set it")


def validate_update(new: Event, old: Event) -> Causes:
    if new.series != old.series:
        yield from _series(new.series)
    for name, _, path in _FIELDS:
        yield from unchanged(getattr(new, name), getattr(old, name), FieldPath(path))


KINDS = (
    Kind(
        Event,
        update_checks_prefix=False,
        short_names=("ev",),
        validate=validate,
        validate_create=validate_create,
        validate_update=validate_update,
        conversion=Conversion(resource_of(core.Event), to_core, from_core),
        update_creates=True,
        default_propagation=None,
        columns=through(to_core, core_event.COLUMNS),
        fields={
            **{f"regarding.{key}": attrgetter(f"regarding.{name}") for key, name in core_event.SUBJECT_FIELDS.items()},
            "reason": attrgetter("reason"),
            "reportingController": attrgetter("reporting_controller"),
            "type": attrgetter("type"),
        },
    ),
)
