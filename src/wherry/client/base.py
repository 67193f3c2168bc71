"""Defines `Client`, whose typed calls rest on the four primitives that each implementation provides."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Sequence
from typing import TypeVar, cast

from wherry.api.errors import ApiError
from wherry.api.patch.merge_from import MergeFromPatch
from wherry.api.requests import Change, DiscoveredResource, Listing, Patch, Propagation, Query, Request
from wherry.api.types.meta import DeleteOptions, Preconditions
from wherry.api.types.objects import Object, Of, Resource, T, resource_of
from wherry.frozen import Frozen

B = TypeVar("B", bound=Object)


class Discovery(Frozen):
    served: Sequence[DiscoveredResource]
    unavailable: tuple[str, ...] = ()  # The aggregated APIs whose resources are not known, as in `metrics.k8s.io/v1`.


class Empty(Frozen):
    """A resource that has no objects."""

    resource_version: str
    on_next_change: dict[Callable[[], object], None]  # Each that is added here is called once.


class Client(ABC):
    """A client of the API server. Every refusal is an `ApiError`, and so is a server that cannot be reached (503).

    Calls that take an object find its resource by its class; pass `of` for one that has no class of its own.
    """

    @abstractmethod
    async def send(self, request: Request) -> Object | None:
        """Send a request with any verb but list and watch. Return None if the reply is only a success Status."""

    @abstractmethod
    async def send_list(self, request: Request) -> Listing[Object]: ...

    @abstractmethod
    def send_watch(self, request: Request) -> AsyncGenerator[Change[Object], None]:
        """Watch for changes until the server ends the watch. The task counts as idle while it waits."""

    @abstractmethod
    async def send_discovery(self) -> Discovery: ...

    def if_empty(self, resource: Resource[T]) -> Empty | None:
        """Say so if a resource has no objects. Only a client in the server's process knows that without a list."""
        return None

    async def discover(self) -> Sequence[DiscoveredResource]:
        return (await self.send_discovery()).served

    async def get(self, of: Of[T], name: str, namespace: str = "") -> T:
        return cast(T, await self.send(Request("get", resource_of(of), namespace, name)))

    async def find(self, of: Of[T], name: str, namespace: str = "") -> T | None:
        with ignoring("NotFound"):
            return await self.get(of, name, namespace)
        return None

    async def list(self, of: Of[T], namespace: str = "", *, labels: str = "", fields: str = "") -> Listing[T]:
        request = Request("list", resource_of(of), namespace, query=Query(labels, fields))
        return cast(Listing[T], await self.send_list(request))

    def watch(
        self, of: Of[T], namespace: str = "", *, since: str, labels: str = "", fields: str = ""
    ) -> AsyncGenerator[Change[T], None]:
        request = Request("watch", resource_of(of), namespace, query=Query(labels, fields, since, bookmarks=True))
        return cast(AsyncGenerator[Change[T], None], self.send_watch(request))

    async def create(self, obj: T, *, of: Of[T] | None = None) -> T:
        request = Request("create", resource_of(of or type(obj)), obj.metadata.namespace, body=obj)
        return cast(T, await self.send(request))

    async def post(self, obj: Object, subresource: str, body: B) -> B | None:
        """Create a subresource: a binding, an eviction or a token."""
        body = body.with_metadata(name=obj.metadata.name, namespace=obj.metadata.namespace)
        return cast(B | None, await self.send(Request("create", resource_of(type(obj)), *obj.key, subresource, body)))

    async def update(self, obj: T, subresource: str = "", *, of: Of[T] | None = None) -> T:
        """Replace an object. Prefer `patch_from`, as this erases the fields that wherry does not know."""
        return cast(T, await self.send(Request("update", resource_of(of or type(obj)), *obj.key, subresource, obj)))

    async def patch(self, obj: T, patch: Patch, subresource: str = "", *, of: Of[T] | None = None) -> T:
        request = Request("patch", resource_of(of or type(obj)), *obj.key, subresource, patch=patch)
        return cast(T, await self.send(request))

    async def patch_from(
        self, old: T, new: T, subresource: str = "", *, if_unchanged: bool = True, of: Of[T] | None = None
    ) -> T:
        """Patch what differs between `old` and `new`, if anything does, as controller-runtime's MergeFrom does.

        A list is sent whole, so turn `if_unchanged` off only for a list that nobody else writes.
        """
        return old if new == old else await self.patch(old, MergeFromPatch(old, new, if_unchanged), subresource, of=of)

    async def delete(
        self,
        obj: T,
        *,
        if_unchanged: bool = False,
        propagation: Propagation | None = None,
        grace_seconds: int | None = None,
        of: Of[T] | None = None,
    ) -> None:
        """Delete this object by its UID, and never a later one of its name. One that is already gone is no error."""
        version = obj.metadata.resource_version if if_unchanged else None
        options = DeleteOptions(
            preconditions=Preconditions(uid=obj.metadata.uid or None, resource_version=version),
            propagation_policy=propagation,
            grace_period_seconds=grace_seconds,
        )
        try:
            await self.send(Request("delete", resource_of(of or type(obj)), *obj.key, deletion=options))
        except ApiError as error:
            # Upstream gives a wrong UID and a stale version the same reason and details: only the message differs.
            is_replaced = error.reason == "Conflict" and "UID in" in error.message
            if error.reason != "NotFound" and not is_replaced:
                raise


class ignoring:
    """Suppresses the API errors that have one of these reasons."""

    def __init__(self, *reasons: str) -> None:
        self.reasons = reasons

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> bool:
        return isinstance(error, ApiError) and error.reason in self.reasons
