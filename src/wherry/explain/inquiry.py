"""Reads a cluster for one explanation with the caller's rights, reading each thing once and noting refusals."""

from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from datetime import datetime
from typing import Any

from wherry.api import selectors
from wherry.api.errors import ApiError
from wherry.api.requests import DiscoveredResource, Listing
from wherry.api.subjects import Subject
from wherry.api.types.core import Event, Pod
from wherry.api.types.objects import Object, Of, Resource, T, resource_of
from wherry.client.base import Client
from wherry.explain.explanation import Explanation, trouble
from wherry.explain.text import listed, suggestion
from wherry.frozen import replace

Examiner = Callable[["Inquiry", Any], Awaitable[Explanation]]
LogReader = Callable[[Pod, str, bool], Awaitable[str]]
"""Gives the end of a container's log, or that of its previous run."""

_MOST_BRANCHES = 5
_DEEPEST = 10


class Inquiry:
    def __init__(self, client: Client, now: datetime, examine: Examiner, read_log: LogReader | None = None) -> None:
        self.now = now
        self.unreadable: dict[str, None] = {}
        self._client, self._examine, self._read_log = client, examine, read_log
        self._answers: dict[Hashable, Any] = {}
        self._by_owner: dict[Hashable, dict[str, list[Any]]] = {}
        self._trail: list[Subject] = []

    async def _ask(self, key: Hashable, ask: Callable[[], Awaitable[object]], what: str) -> Any:
        """Return the cached reply or error of a request. With `what`, a refusal is noted for the user."""
        if key not in self._answers:
            try:
                self._answers[key] = await ask()
            except ApiError as error:
                self._answers[key] = error
        answer = self._answers[key]
        if what and isinstance(answer, ApiError) and answer.code not in (400, 404):
            why = "forbidden with your credentials" if answer.code == 403 else answer.message
            self.unreadable[f"Unreadable: {what} ({why})."] = None
        return answer

    async def _get(self, of: Of[T], name: str, namespace: str) -> T | ApiError:
        resource = resource_of(of)
        subject = Subject(resource.kind, namespace if resource.namespaced else "", name)
        found: T | ApiError = await self._ask(
            (resource, subject), lambda: self._client.get(of, name, subject.namespace), str(subject)
        )
        return found

    async def find(self, of: Of[T], name: str, namespace: str = "") -> T | None:
        """Return an object, or None if it is missing or unreadable. `absence` tells which."""
        found = await self._get(of, name, namespace) if name else None
        return None if isinstance(found, ApiError) else found

    async def absence(self, of: Of[Object], name: str, namespace: str = "", remedy: str = "") -> Explanation | None:
        """Return an explanation if the object is known not to exist."""
        found = await self._get(of, name, namespace) if name else None
        resource = resource_of(of)
        if not isinstance(found, ApiError) or found.code != 404:
            return None
        subject = Subject(resource.kind, namespace if resource.namespaced else "", name)
        hint = await self.suggestion(of, name, subject.namespace)
        return trouble(subject, "NotFound", "does not exist", f"{remedy or 'Create it, or correct the name'}.{hint}")

    async def suggestion(self, of: Of[Object], name: str, namespace: str) -> str:
        others = await self.list(of, namespace, is_needed=False)
        return suggestion(name, (other.metadata.name for other in others or ()))

    async def list(
        self, of: Of[T], namespace: str = "", *, labels: str = "", fields: str = "", is_needed: bool = True
    ) -> Sequence[T] | None:
        """Return the matching objects, or None if they are unreadable."""
        resource = resource_of(of)
        what = resource.name
        if resource.namespaced:
            what += f" in namespace {namespace}" if namespace else " in all namespaces"
        answer = await self._ask(
            (resource, namespace, labels, fields),
            lambda: self._client.list(of, namespace, labels=labels, fields=fields),
            what if is_needed else "",
        )
        return None if isinstance(answer, ApiError) else answer.items

    async def served(self) -> Sequence[DiscoveredResource]:
        answer = await self._ask("discovery", self._client.discover, "the list of kinds")
        return () if isinstance(answer, ApiError) else answer

    async def resource(self, api_version: str, kind: str) -> Resource[Object] | None:
        wanted = api_version.rpartition("/")[0], kind
        resources = (each.resource for each in await self.served())
        return next((each for each in resources if (each.group, each.kind) == wanted), None)

    async def everything(self, namespace: str, *, is_needed: bool = True) -> Sequence[Object]:
        """Return the stored objects of a namespace or, without one, of the cluster. Events are left out."""
        found: list[Object] = []
        for each in await self.served():
            resource = each.resource
            is_stored = {"list", "delete"} <= set(each.verbs) and resource.kind != "Event"
            if is_stored and (resource.namespaced or not namespace):
                found += await self.list(resource, namespace, is_needed=is_needed) or ()
        return found

    async def owned(self, owner: Object, of: Of[T], labels: str = "") -> Sequence[T]:
        """Return the owner's dependents of one resource. `labels` only narrows the search."""
        has_all = isinstance(self._answers.get((resource_of(of), "", "", "")), Listing)
        namespace, labels = ("", "") if has_all else (owner.metadata.namespace, labels)
        return self._filed((of, namespace, labels), await self.list(of, namespace, labels=labels) or (), owner)

    async def dependents(self, owner: Object) -> Sequence[Object]:
        """Return the owner's dependents, of every kind that the caller may list."""
        namespace = owner.metadata.namespace
        is_known = namespace in self._by_owner
        return self._filed(namespace, () if is_known else await self.everything(namespace, is_needed=False), owner)

    def _filed(self, key: Hashable, objects: Iterable[T], owner: Object) -> Sequence[T]:
        if key not in self._by_owner:
            index = self._by_owner[key] = {}
            for obj in objects:
                for reference in obj.metadata.owner_references:
                    index.setdefault(reference.uid, []).append(obj)
        return self._by_owner[key].get(owner.metadata.uid, ())

    async def warnings(self, obj: Object, *reasons: str) -> Sequence[Event]:
        """Return the object's latest Warning event of each reason and container, the newest first."""
        name = selectors.escaped(obj.metadata.name)
        fields = f"involvedObject.kind={obj.kind},involvedObject.name={name},type=Warning"
        latest: dict[Hashable, Event] = {}
        events = await self.list(Event, obj.metadata.namespace or "default", fields=fields) or ()
        for event in sorted(events, key=last_seen)[::-1]:
            about = event.involved_object
            if about.uid in ("", obj.metadata.uid, obj.metadata.name) and (not reasons or event.reason in reasons):
                latest.setdefault((event.reason, about.field_path), event)
        return [*latest.values()]

    async def log(self, pod: Pod, container: str, *, previous: bool) -> str:
        if not (read := self._read_log):
            return ""
        what = f"the log of {Subject.of(pod)}"
        answer = await self._ask((what, container), lambda: read(pod, container, previous), what)
        return "" if isinstance(answer, ApiError) else answer

    async def explain(self, obj: Object) -> Explanation:
        self._trail.append(Subject.of(obj))
        try:
            return await self._examine(self, obj)
        finally:
            self._trail.pop()

    async def fault(self, obj: Object | None) -> Explanation | None:
        """Return what is wrong with another object, unless that one is already being explained."""
        if not obj or Subject.of(obj) in self._trail or len(self._trail) > _DEEPEST:
            return None
        found = await self.explain(obj)
        return None if found.healthy else found

    async def follow(self, of: Of[Object], name: str, namespace: str = "", remedy: str = "") -> Explanation | None:
        """Return what is wrong with an object that another one names, which may be that it does not exist."""
        missing = await self.absence(of, name, namespace, remedy)
        return missing or await self.fault(await self.find(of, name, namespace))

    async def faults(
        self, objects: Iterable[T], group_key: Callable[[T], Hashable] = Subject.of
    ) -> Sequence[Explanation]:
        """Explain the first few unhealthy objects. One stands for all that have the same `group_key`."""
        groups: dict[Hashable, list[T]] = {}
        for obj in objects:
            groups.setdefault(group_key(obj), []).append(obj)
        found: list[Explanation] = []
        for first, *others in groups.values():
            if len(found) == _MOST_BRANCHES:
                break
            if fault := await self.fault(first):
                names = listed((other.metadata.name for other in others), 4)
                details = (*fault.details, f"In the same state: {names}.") if others else fault.details
                found.append(replace(fault, details=details))
        return found


def last_seen(event: Event) -> str:
    """Return when an event last happened, as text that sorts by time."""
    observed = event.series and event.series.last_observed_time
    return str(observed or event.last_timestamp or event.event_time or event.metadata.creation_timestamp)


def quoted(events: Iterable[Event]) -> list[str]:
    return [f"Event {event.reason}: {event.message}" for event in events][:_MOST_BRANCHES]
