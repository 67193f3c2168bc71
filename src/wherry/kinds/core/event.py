"""Event: a report of something that happened to an object."""

from collections.abc import Callable, Mapping
from datetime import datetime
from operator import attrgetter

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types.core import Event
from wherry.kinds.kind import Column, Kind
from wherry.kinds.rules import Causes, text

# The fields of `involvedObject` by which events can be selected.
SUBJECT_FIELDS = {
    "kind": "kind",
    "namespace": "namespace",
    "name": "name",
    "uid": "uid",
    "apiVersion": "api_version",
    "resourceVersion": "resource_version",
    "fieldPath": "field_path",
}


def validate(event: Event, reporter_field: str = "reportingComponent") -> Causes:
    """Validate an Event. One with an `eventTime` is of the newer style, which needs more fields."""
    own, subjects = event.metadata.namespace, event.involved_object.namespace
    if event.event_time is None:
        is_misplaced = own != (subjects or "default")
    else:
        is_misplaced = not subjects and own not in ("default", "kube-system")
        yield from _report(event, FieldPath(reporter_field))
    if is_misplaced:
        why = "does not match event.namespace: put the event in its object's namespace, or in default if it has none"
        yield FieldPath("involvedObject.namespace").invalid(why, subjects)


def _report(event: Event, reporter_at: FieldPath) -> Causes:
    if not event.reporting_component:
        yield reporter_at.required()
    yield from text(event.reporting_component, names.qualified_name, reporter_at)
    for field, value, most in (
        ("reportingInstance", event.reporting_instance, 128),
        ("action", event.action, 128),
        ("reason", event.reason, 128),
        ("message", event.message, 1024),
    ):
        if not value and field != "message":
            yield FieldPath(field).required()
        if len(value.encode()) > most:
            yield FieldPath(field).invalid(f"can have at most {most} characters")


def _first_seen(event: Event) -> datetime | str:
    return event.first_timestamp or event.event_time or "<unknown>"


def _last_seen(event: Event) -> datetime | str:
    if event.series:
        return event.series.last_observed_time or "<unknown>"
    return event.last_timestamp or _first_seen(event)


def _subject(event: Event) -> str:
    subject = event.involved_object
    return f"{subject.kind.lower()}/{subject.name}" if subject.name else subject.kind.lower()


def _component(event: Event) -> str:
    return event.source.component or event.reporting_component


def _source(event: Event) -> str:
    instance = event.source.host or event.reporting_instance
    return f"{_component(event)}, {instance}" if instance else _component(event)


COLUMNS: tuple[Column[Event], ...] = (
    Column("Last Seen", _last_seen),
    Column("Type", lambda event: event.type),
    Column("Reason", lambda event: event.reason),
    Column("Object", _subject),
    Column("Subobject", lambda event: event.involved_object.field_path, priority=1),
    Column("Source", _source, priority=1),
    Column("Message", lambda event: event.message.strip()),
    Column("First Seen", _first_seen, priority=1),
    Column("Count", lambda event: event.series.count if event.series else event.count or 1, priority=1),
    Column("Name", lambda event: event.metadata.name, format="name", priority=1),
)

_FIELDS: Mapping[str, Callable[[Event], str]] = {
    **{f"involvedObject.{field}": attrgetter(f"involved_object.{name}") for field, name in SUBJECT_FIELDS.items()},
    "reason": attrgetter("reason"),
    "reportingComponent": attrgetter("reporting_component"),
    "source": _component,
    "type": attrgetter("type"),
}

KIND = Kind(
    Event,
    short_names=("ev",),
    name_rule=names.path_segment,
    checks_metadata_last=True,
    validate=validate,
    update_creates=True,
    default_propagation=None,
    columns=COLUMNS,
    fields=_FIELDS,
)
