"""`Kind`: all that the write pipeline needs to know about a resource, as data and pure functions."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, Generic, Literal, TypeAlias

from wherry.api import names
from wherry.api.causes import Cause
from wherry.api.level import ApiLevel
from wherry.api.requests import Propagation, User
from wherry.api.schema import Schema, schema_of
from wherry.api.types.autoscaling_v1 import Scale
from wherry.api.types.objects import Of, Resource, T, resource_of
from wherry.api.values import Json
from wherry.frozen import Frozen
from wherry.kinds.spelling import Sent

FieldNames = tuple[str, ...]
ALL_VERBS = ("create", "delete", "deletecollection", "get", "list", "patch", "update", "watch")


class RequestContext(Frozen):
    """What a pure function may know about the request that it serves."""

    now: datetime
    user: User
    level: ApiLevel


def _same(obj: T, *_: object) -> T:
    return obj


def _none(*_: object) -> tuple[()]:
    return ()


class Column(Frozen, Generic[T]):
    """A column of a table. A datetime is shown as an age, and `cell` may return a function of the present time."""

    name: str
    cell: Callable[[T], Json]
    type: Literal["string", "integer", "number", "boolean", "date"] = "string"
    format: str = ""
    priority: int = 0  # Above 0, it shows only with `-o wide`.
    description: str = ""


@dataclass(frozen=True)
class Subresource(Generic[T]):
    """A subresource, such as `status`, through which one part of an object is written."""

    name: str
    _: KW_ONLY
    prepare: Callable[[T, T, RequestContext], T]  # From new and old, what to store: the rest is taken from old.
    validate: Callable[[T, T], Iterable[Cause]] = _none  # In place of the kind's rules. Metadata is checked anyway.
    warn: Callable[[T, T], Iterable[str]] = _none
    reset_fields: tuple[FieldNames, ...] = ()  # Fields that a write here never owns, since `prepare` resets them.
    keeps_disabled: bool = False  # Whether a write here may set the fields of a gate that is off.
    verbs: tuple[str, ...] = ("get", "patch", "update")


class Scaling(Frozen, Generic[T]):
    """The `scale` subresource. The pipeline gives the Scale its metadata."""

    read: Callable[[T], Scale]
    write: Callable[[T, int], T]
    replicas: FieldNames = ("spec", "replicas")
    has_replicas: Callable[[T], bool] = lambda _: True  # A custom object may lack the field.


class Conversion(Frozen, Generic[T]):
    """The conversion of a kind whose objects are stored in another version."""

    stored_as: Resource[Any]
    to_stored: Callable[[T], Any]
    from_stored: Callable[[Any], T]


@dataclass(frozen=True, eq=False)
class Kind(Generic[T]):
    """The defaults, validation and options of one resource, like upstream's REST strategy.

    A function that changes nothing returns its argument itself, so that objects keep sharing their parts.

    The pipeline looks after metadata: it sets and guards the server's fields, and validates names, labels and owners.
    """

    of: Of[T]
    _: KW_ONLY
    short_names: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    verbs: tuple[str, ...] = ALL_VERBS
    deprecation: str = ""  # A warning for every request.
    gate: str = ""  # The feature gate without which it is not served.
    minor: int = 0  # The release that it is served as. `builtin.kinds` fills it in.

    # The steps of a write, in order. Functions of two objects take the new one first.
    default: Callable[[T], T] = _same  # Also runs again after a patch or a mutation.
    blank: Callable[[T], T] = _same  # Completes the empty object that a new one's managed fields are measured from.
    undefaulted_if_empty: tuple[FieldNames, ...] = ()  # Fields that get their default only if they are absent.
    drop_disabled: Callable[[T, T | None], T] = _same  # The fields of gates that are off. `builtin.kinds` fills it in.
    has_raw_json: bool = False  # Whether it holds JSON whose spelling counts, which some patches change.
    dropping_is_change: bool = False  # Whether fields that are then dropped still raise the generation.
    prepare_create: Callable[[T, RequestContext], T] = _same  # Resets what the caller may not set, such as status.
    prepare_update: Callable[[T, T, RequestContext], T] = _same
    spelling: Callable[[T, T | None, Sent], T] | None = None  # Keeps what upstream does of how an object was written.
    lacks_defaults: Callable[[T], bool] = lambda _: False  # Whether upstream first stores it without one of them.
    generation: Callable[[T], object] | None = None  # Generation starts at 1, and rises when this value changes.
    name_rule: names.Rule = names.dns_subdomain
    update_checks_prefix: bool = True  # Whether an update holds `generateName` to the name rule, or only to a URL's.
    checks_metadata_last: bool = False  # Whether a create names faults of its metadata only if it has no others.
    validate: Callable[[T], Iterable[Cause]] = _none  # On create and on update.
    validate_create: Callable[[T], Iterable[Cause]] = _none
    validate_update: Callable[[T, T], Iterable[Cause]] = _none
    warn: Callable[[T, T | None], Iterable[str]] = _none

    reset_fields: tuple[FieldNames, ...] = ()  # Fields that a write to the main resource never owns.
    subresources: tuple[Subresource[T], ...] = ()
    scaling: Scaling[T] | None = None
    conversion: Conversion[T] | None = None

    update_creates: bool = False  # Whether a PUT makes an object that is missing.
    update_needs_version: bool = False
    permanent: tuple[str, ...] = ()  # The names of objects that nobody may delete.
    default_propagation: Propagation | None = "Background"  # None if a deletion ignores every policy.
    default_propagation_warning: str = ""  # For a deletion that names no policy.
    delete_returns_object: bool = False  # Rather than a Status.
    grace_period: Callable[[T, int | None], int] | None = None  # From the seconds asked for, those granted.
    mark_deleted: Callable[[T], T] = _same  # Runs when the deletion timestamp is set.
    is_held: Callable[[T], bool] = lambda _: False  # Whether more than its finalizers keep a deleted object.

    columns: tuple[Column[T], ...] = ()  # After the name, unless one has the format `name`.
    row_conditions: Callable[[T], Iterable[Json]] = _none
    fields: Mapping[str, Callable[[T], str]] = field(default_factory=dict)  # Selectable, beside name and namespace.

    storage_version: str = ""  # As discovery tells of it, if it is not the version that is served.

    # Drops unknown fields, and tells of each. With nobody to tell, it drops malformed ones too, and refuses nothing.
    prune: Callable[[T, Callable[[str], object] | None], T] = _same

    # Only a custom resource has to say these.
    custom_schema: Schema | None = None
    singular_name: str = ""
    list_kind_name: str = ""

    @cached_property
    def resource(self) -> Resource[T]:
        return resource_of(self.of)

    @cached_property
    def schema(self) -> Schema:
        return self.custom_schema or schema_of(self.resource.type, self.minor)

    @property
    def singular(self) -> str:
        return self.singular_name or self.resource.kind.lower()

    @property
    def list_kind(self) -> str:
        return self.list_kind_name or f"{self.resource.kind}List"

    def subresource(self, name: str) -> Subresource[T] | None:
        return next((each for each in self.subresources if each.name == name), None)


Declared: TypeAlias = Kind[Any] | Callable[[ApiLevel], Kind[Any]]
"""A built-in kind as its module gives it: if its rules depend on the level, a function that closes them over it."""
