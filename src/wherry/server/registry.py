"""The resources that a server serves, each with its kind, its objects and its subresources."""

import bisect
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, cast

from wherry.api import errors
from wherry.api.codecs.sharing import SharingDecoder
from wherry.api.requests import DiscoveredResource
from wherry.api.types.autoscaling_v1 import Scale
from wherry.api.types.objects import CustomObject, Object, Of, Resource, T, resource_of
from wherry.api.values import Json
from wherry.frozen import Frozen
from wherry.kinds.kind import Conversion, Kind
from wherry.server.call import Call, Outcome
from wherry.server.fieldmanager import ApiVersions, built_in_versions
from wherry.server.lister import Lister
from wherry.store.collection import Collection
from wherry.store.entry import Entry
from wherry.store.store import Store

if TYPE_CHECKING:
    from wherry.server.egress.delegate import Delegate

D = TypeVar("D")
_OFTEN_ALIKE = ("pods", "deployments.apps", "replicasets.apps", "jobs.batch")


class Converter(Protocol):
    """Converts between a resource's served and stored versions. If they agree, it returns the object itself."""

    def read(self, entry: Entry) -> Object:
        """Return the object in its stored version, pruned and defaulted by the resource's present schema."""

    async def to_stored(self, obj: Any) -> Object: ...

    async def from_stored(self, objects: Sequence[Object]) -> Sequence[Object]: ...


class _Converting(Frozen):
    conversion: Conversion[Any]
    resource: Resource[Object]

    def read(self, entry: Entry) -> Object:
        return entry.object

    async def to_stored(self, obj: Any) -> Object:
        return self.conversion.stored_as.stamp(cast(Object, self.conversion.to_stored(obj)))

    async def from_stored(self, objects: Sequence[Object]) -> Sequence[Object]:
        return [self.resource.stamp(self.conversion.from_stored(obj)) for obj in objects]


class WriteHooks(Generic[T]):
    """The side effects of a write beyond its own object, such as allocating a cluster IP."""

    def writing(self, call: Call, new: T, old: T | None) -> AbstractAsyncContextManager[T]:
        """Begin, give the object to store, and then commit, or undo if the write raised."""
        return nullcontext(new)

    async def deleted(self, call: Call, obj: T) -> None:
        """Clean up after the object has been removed from the store."""


class Action(Frozen):
    """A request that has its own handler and stores no object of its own: a binding, an eviction or a review."""

    takes: type[Object]
    run: Callable[[Call], Awaitable[Outcome]]
    default: Callable[[Any], Any] = lambda body: body


@dataclass(eq=False)
class RestStorage(Generic[T]):
    """One served version of a resource: its kind, its stored objects, and its write hooks."""

    kind: Kind[T]
    collection: Collection
    converter: Converter | None = None
    versions: ApiVersions | None = None
    hooks: WriteHooks[T] = field(default_factory=WriteHooks)
    actions: dict[str, Action] = field(default_factory=dict)  # By subresource; "" stands for the resource itself.
    published: Json = None  # The OpenAPI schema of a custom resource.
    warning: str = ""  # For every request, such as that the version is deprecated.
    compute: Callable[[], Awaitable[Sequence[T]]] | None = None  # All its objects, if they are made for each read.

    @cached_property
    def decoder(self) -> SharingDecoder[T] | None:
        """Decodes the requests for kinds whose objects are often alike, so that they share their parts."""
        resource = self.kind.resource
        return SharingDecoder(resource.type) if resource.name in _OFTEN_ALIKE else None

    @cached_property
    def discovered(self) -> tuple[str, DiscoveredResource]:
        """The resource's name, and what discovery says of it."""
        kind = self.kind
        return kind.resource.name, DiscoveredResource(kind.resource, kind.verbs, kind.short_names, kind.singular)

    def body_type(self, subresource: str) -> Resource[Object]:
        if action := self.actions.get(subresource):
            return resource_of(action.takes)
        return resource_of(Scale) if subresource == "scale" else self.kind.resource

    def verbs(self, subresource: str) -> tuple[str, ...]:
        """Return the verbs of a subresource, or none if it does not exist."""
        if not subresource:
            return self.kind.verbs
        if subresource in self.actions:
            return ("create",)
        if subresource == "scale" and self.kind.scaling:
            return ("get", "patch", "update")
        found = self.kind.subresource(subresource)
        return found.verbs if found else ()

    @property
    def subresources(self) -> list[str]:
        names = [*self.actions, *(each.name for each in self.kind.subresources), "scale" if self.kind.scaling else ""]
        return sorted(filter(None, names))

    async def served(self, entries: Sequence[Entry]) -> Sequence[Entry]:
        if not self.converter or not entries:
            return entries
        objects = await self.converter.from_stored(list(map(self.converter.read, entries)))
        return [
            entry if obj is entry.object else Entry(obj, entry.revision, entry.size)
            for entry, obj in zip(entries, objects, strict=True)
        ]

    async def object_of(self, entry: Entry) -> T:
        return cast(T, (await self.served([entry]))[0].object)

    async def stored(self, obj: T) -> Object:
        return await self.converter.to_stored(obj) if self.converter else obj


class Registry(Lister):
    """Finds the `RestStorage`, or the aggregated API server, for a group, version and resource."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._storages: dict[tuple[str, str, str], RestStorage[Any]] = {}
        self.by_group: dict[str, dict[str, list[RestStorage[Any]]]] = {}  # And by version, sorted by plural.
        self.built_in_groups: set[str] = set()
        self._built_in_kinds: dict[str, dict[str, Kind[Any]]] = {}  # By resource and API version.
        # Aggregated API servers, by group and version. They take precedence over what is served here.
        self.delegates: dict[tuple[str, str], Delegate] = {}
        self.generation = 0  # Rises at each change, so that caches of the registry know when they are stale.
        self._derived: dict[object, tuple[int, Any]] = {}

    def __iter__(self) -> Iterator[RestStorage[Any]]:
        return iter(list(self._storages.values()))

    def __getitem__(self, of: Of[T]) -> RestStorage[T]:
        resource = resource_of(of)
        if storage := self.find(resource.group, resource.version, resource.plural):
            return storage
        raise errors.no_such_path()

    def find(self, group: str, version: str, plural: str) -> RestStorage[Any] | None:
        return self._storages.get((group, version, plural))

    def derived(self, make: "Callable[[Registry], D]") -> D:
        """Return what `make` computes from the registry, anew only after a change."""
        if make not in self._derived or self._derived[make][0] != self.generation:
            self._derived[make] = self.generation, make(self)
        return cast(D, self._derived[make][1])

    def add(self, kind: Kind[T]) -> RestStorage[T]:
        """Serve a kind, in place of any that has the same group, version and plural."""
        resource, conversion = kind.resource, kind.conversion
        stored = conversion.stored_as if conversion else resource
        converter = _Converting(conversion, resource) if conversion else None
        storage = RestStorage(
            kind, self._store.collection(stored.name, stored.type), converter, warning=kind.deprecation
        )
        if resource.type is not CustomObject:
            self.built_in_groups.add(resource.group)
            # The two Events are in two groups, so as in Kubernetes a write to one drops the other's managers.
            siblings = self._built_in_kinds.setdefault(resource.name, {})
            siblings[resource.api_version] = kind
            storage.versions = built_in_versions(siblings)
        listed = self.by_group.setdefault(resource.group, {}).setdefault(resource.version, [])
        if earlier := self.find(resource.group, resource.version, resource.plural):
            listed.remove(earlier)
        bisect.insort(listed, storage, key=lambda each: each.kind.resource.plural)
        self._storages[resource.group, resource.version, resource.plural] = storage
        self.generation += 1
        return storage

    def remove(self, resource: Resource[Object]) -> None:
        if storage := self._storages.pop((resource.group, resource.version, resource.plural), None):
            versions = self.by_group[resource.group]
            versions[resource.version].remove(storage)
            if not versions[resource.version]:
                del versions[resource.version]
            if not versions:
                del self.by_group[resource.group]
            storage.collection.end_watches()
            self.generation += 1

    def delegate(self, group: str, version: str, to: "Delegate | None") -> None:
        if to:
            self.delegates[group, version] = to
        elif not self.delegates.pop((group, version), None):
            return
        self.generation += 1
