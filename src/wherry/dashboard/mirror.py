"""A copy of all that the caller may watch, which answers reads as the cluster would."""

from collections.abc import AsyncGenerator, Callable, Iterator
from typing import Any, NamedTuple

from wherry.api import errors, selectors
from wherry.api.errors import ApiError
from wherry.api.requests import Change, Listing, Request
from wherry.api.types.core import Event, Pod
from wherry.api.types.objects import Object, Of, Resource, T, resource_of
from wherry.client.base import Client, Discovery
from wherry.client.informer import Informer
from wherry.tasks import Tasks

_EVENTS = resource_of(Event)
_EVENT_FIELDS: dict[str, Callable[[Event], str]] = {
    "involvedObject.kind": lambda event: event.involved_object.kind,
    "involvedObject.name": lambda event: event.involved_object.name,
    "type": lambda event: event.type,
}


class _Followed(NamedTuple):
    informer: Informer[Any]
    tasks: Tasks


class Mirror(Client):
    """Follows one namespace, or all. What it has no copy of, it asks of the cluster."""

    def __init__(self, client: Client, tasks: Tasks, changed: Callable[[Object], object]) -> None:
        self._client, self._tasks, self._changed = client, tasks, changed
        self._followed: dict[Resource[Object], _Followed] = {}
        self._discovery = Discovery(())
        self.namespace = ""
        self.forbidden: dict[Resource[Object], ApiError] = {}

    async def choose_namespace(self, namespace: str, home: str) -> None:
        """Follow that namespace, or all. A caller who may not list all pods gets `home`."""
        self.namespace = namespace or (home if await self._refusal(resource_of(Pod), "") else "")

    async def follow(self, client: Client, *, afresh: bool) -> None:
        """Follow each kind that is new, or whose watch has failed, or else all `afresh`. Raises ApiError."""
        self._client = client
        self._discovery = await client.send_discovery()
        watchable = (each.resource for each in self._discovery.served if {"list", "watch"} <= set(each.verbs))
        served = [resource for resource in watchable if resource.group != "events.k8s.io"]
        for resource in self._followed.keys() - served:
            await self._drop(resource)
        self.forbidden = {each: self.forbidden[each] for each in served if each in self.forbidden and not afresh}
        is_well = {*self.forbidden, *(each for each, (informer, _) in self._followed.items() if informer.is_healthy)}
        await self._tasks.gather(self._follow(resource) for resource in served if afresh or resource not in is_well)

    async def _follow(self, resource: Resource[Object]) -> None:
        namespace = self.namespace if resource.namespaced else ""
        if refusal := await self._refusal(resource, namespace):
            self.forbidden[resource] = refusal
            await self._drop(resource)
            return
        tasks = self._tasks.scope()
        informer = Informer(self._client, tasks, resource, namespace=namespace)
        await informer.synced_or_failing()
        await self._drop(resource)
        self._followed[resource] = _Followed(informer, tasks)
        informer.on_change(lambda old, new: self._note(new or old))

    def _note(self, obj: Object | None) -> None:
        if obj:
            self._changed(obj)

    async def _drop(self, resource: Resource[Object]) -> None:
        if followed := self._followed.get(resource):
            await followed.tasks.stop()
            del self._followed[resource]
            for obj in followed.informer:
                self._changed(obj)

    async def _refusal(self, resource: Resource[Object], namespace: str) -> ApiError | None:
        try:
            await self._client.list(resource, namespace, fields="metadata.name=-")  # Matches nothing, so costs little.
        except ApiError as error:
            return error if error.code == 403 else None  # The informer finds any other fault for itself.
        return None

    @property
    def stale(self) -> list[str]:
        return [resource.plural for resource, (informer, _) in self._followed.items() if not informer.is_healthy]

    def all(self, of: Of[T]) -> list[T]:
        followed = self._followed.get(resource_of(of))
        return list(followed.informer) if followed else []

    def objects_in(self, namespace: str) -> Iterator[Object]:
        """Yield the objects of a namespace or, without one, those of the cluster itself. Events are left out."""
        for resource, (informer, _) in list(self._followed.items()):
            if resource != _EVENTS:
                yield from informer.in_namespace(namespace)

    def _copy_for(self, request: Request) -> Informer[Any] | None:
        followed = self._followed.get(request.resource)
        is_covered = not request.resource.namespaced or self.namespace in ("", request.namespace)
        return followed.informer if followed and is_covered and followed.informer.is_synced else None

    async def send(self, request: Request) -> Object | None:
        informer = self._copy_for(request)
        if informer is None or request.verb != "get":
            return await self._client.send(request)
        found: Object | None = informer.get(request.name, request.namespace if request.resource.namespaced else "")
        if not found:
            raise errors.not_found(request.resource, request.name)
        return found

    async def send_list(self, request: Request) -> Listing[Object]:
        if (refusal := self.forbidden.get(request.resource)) and request.namespace in ("", self.namespace):
            raise ApiError(refusal.code, refusal.message)
        informer, query = self._copy_for(request), request.query
        labels, fields = selectors.parse_labels(query.labels), selectors.parse_fields(query.fields)
        about = fields.only_value("involvedObject.name")
        is_about_one = about and all(each.key in _EVENT_FIELDS for each in fields.requirements)
        if informer is None or (fields and not is_about_one):
            return await self._client.send_list(request)
        if fields:
            events = informer.index(_subject)[request.namespace, about]
            found = [each for each in events if fields.matches({k: read(each) for k, read in _EVENT_FIELDS.items()})]
        elif request.namespace and request.resource.namespaced:
            found = informer.selected(request.namespace, labels)
        else:
            found = [obj for obj in informer if labels.matches(obj.metadata.labels)]
        return Listing(tuple(sorted(found, key=lambda obj: obj.key)), "")

    def send_watch(self, request: Request) -> AsyncGenerator[Change[Object], None]:
        return self._client.send_watch(request)

    async def send_discovery(self) -> Discovery:
        return self._discovery


def _subject(event: Event) -> list[tuple[str, str]]:
    return [(event.metadata.namespace, event.involved_object.name)]
