"""A request to the API, as every kind of client states it and as the server carries it out."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Generic, Literal

from wherry.api.types.meta import DeleteOptions
from wherry.api.types.objects import Object, Resource, T_co
from wherry.api.values import Json
from wherry.frozen import Frozen, field

Verb = Literal["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"]
ChangeType = Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK"]
Propagation = Literal["Background", "Foreground", "Orphan"]


class PatchType(StrEnum):
    JSON = "application/json-patch+json"
    MERGE = "application/merge-patch+json"
    STRATEGIC = "application/strategic-merge-patch+json"
    APPLY = "application/apply-patch+yaml"


class Patch:
    def __init__(self, type: PatchType, document: Json, force: bool = False) -> None:
        self.type, self.document = type, document
        self.force = force  # For apply: take the fields that others own.


class Query(Frozen):
    """Which objects a list, a watch or the deletion of a collection is about."""

    labels: str = ""
    fields: str = ""
    resource_version: str = ""
    match: str = ""  # How to understand the version: Exact or NotOlderThan.
    limit: int = 0
    continue_token: str = ""
    bookmarks: bool = False
    send_initial_events: bool | None = None
    metric_labels: str = ""  # Only for the custom metrics API: which series of the metric.
    history: bool = False  # Only for a get, and only wherry's: all retained versions, in place of the object.


class Request(Frozen):
    verb: Verb
    resource: Resource[Object]
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    body: Object | None = None
    patch: Patch | None = None
    query: Query = Query()
    deletion: DeleteOptions = field(default_factory=DeleteOptions)
    manager: str = ""  # Who owns the fields that this request sets.
    dry_run: bool = False
    field_validation: str = "Warn"  # Or Strict, or Ignore: what becomes of an unknown field.
    document: Json = None  # The JSON that `body` was decoded from, if it was.


class User(Frozen):
    name: str
    groups: tuple[str, ...] = ()
    uid: str = ""
    extra: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


def is_built_in_user(name: str) -> bool:
    """Tell whether a user is one of the cluster's own components, and so neither a person nor a person's tool."""
    own = ("system:apiserver", "system:kube-", "system:node:", "system:serviceaccount:kube-system:", "wherry:")
    return name.startswith(own)


class Listing(Frozen, Generic[T_co]):
    items: tuple[T_co, ...]
    resource_version: str


class Change(Frozen, Generic[T_co]):
    """An event of a watch. A bookmark's object holds only a resource version."""

    type: ChangeType
    object: T_co


class DiscoveredResource(Frozen):
    """What discovery says of a resource, in its preferred version."""

    resource: Resource[Object]
    verbs: tuple[str, ...]
    short_names: tuple[str, ...] = ()
    singular: str = ""
