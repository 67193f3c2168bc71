"""What all API objects have in common, and how their resources are addressed."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeAlias, TypeVar

import msgspec

from wherry.api.types.meta import ObjectMeta, OwnerReference
from wherry.api.values import Json, Struct, Time
from wherry.frozen import Frozen

Key: TypeAlias = tuple[str, str]
"""Namespace and name. The namespace of a cluster-scoped object is empty."""


class Object(Struct, frozen=True, kw_only=True):
    API_VERSION: ClassVar[str] = ""
    PLURAL: ClassVar[str] = ""  # Empty for a type that is only sent to a subresource.
    NAMESPACED: ClassVar[bool] = True

    # Filled in on the way to the server, so every stored object has them.
    kind: str = ""
    api_version: str = ""
    metadata: ObjectMeta = msgspec.field(default_factory=ObjectMeta)

    if TYPE_CHECKING:

        def replace(self, *, kind: str = ..., api_version: str = ..., metadata: ObjectMeta = ...) -> Self: ...

        def with_metadata(
            self,
            *,
            name: str = ...,
            namespace: str = ...,
            uid: str = ...,
            resource_version: str = ...,
            generation: int = ...,
            deletion_timestamp: Time | None = ...,
            deletion_grace_period_seconds: int | None = ...,
            labels: Mapping[str, str] = ...,
            annotations: Mapping[str, str] = ...,
            owner_references: tuple[OwnerReference, ...] = ...,
            finalizers: tuple[str, ...] = ...,
            managed_fields: tuple[Any, ...] = ...,
        ) -> Self: ...

    else:

        def with_metadata(self, **changes):
            return self.replace(metadata=self.metadata.replace(**changes))

    @property
    def key(self) -> Key:
        return self.metadata.namespace, self.metadata.name

    @property
    def is_terminating(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def controlled_by(self) -> OwnerReference | None:
        for owner in self.metadata.owner_references:
            if owner.controller:
                return owner
        return None

    def as_controller(self) -> OwnerReference:
        """The reference that this object's dependents carry."""
        return OwnerReference(
            api_version=self.api_version,
            kind=self.kind,
            name=self.metadata.name,
            uid=self.metadata.uid,
            controller=True,
            block_owner_deletion=True,
        )


class CustomObject(Object, frozen=True, kw_only=True):
    """An object of a kind that has no struct. `body` is all but its kind, API version and metadata."""

    body: Mapping[str, Json] = msgspec.field(default_factory=dict)

    if TYPE_CHECKING:

        def replace(
            self,
            *,
            kind: str = ...,
            api_version: str = ...,
            metadata: ObjectMeta = ...,
            body: Mapping[str, Json] = ...,
        ) -> Self: ...


T = TypeVar("T", bound=Object)
T_co = TypeVar("T_co", bound=Object, covariant=True)


class Resource(Frozen, Generic[T_co]):
    """One version of one collection of objects."""

    group: str
    version: str
    plural: str
    kind: str
    namespaced: bool
    type: type[T_co]

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def name(self) -> str:
        """As in `pods` or `deployments.apps`: the same for every version."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> tuple[str, ...]:
        """The segments of a URL's path."""
        root = ("apis", self.group, self.version) if self.group else ("api", self.version)
        scope = ("namespaces", namespace) if namespace and self.namespaced else ()
        return *root, *scope, self.plural, *filter(None, (name, subresource))

    def stamp(self, obj: T) -> T:
        if obj.kind == self.kind and obj.api_version == self.api_version:
            return obj
        return obj.replace(kind=self.kind, api_version=self.api_version)


Of: TypeAlias = type[T] | Resource[T]
"""Names a resource: a built-in one by its class, any other by what discovery says of it."""


def resource_of(of: Of[T]) -> Resource[T]:
    return of if isinstance(of, Resource) else _built_in(of)


@cache
def _built_in(cls: type[Object]) -> Resource[Any]:
    group, _, version = cls.API_VERSION.rpartition("/")
    return Resource(group, version, cls.PLURAL, cls.__name__, cls.NAMESPACED, cls)
