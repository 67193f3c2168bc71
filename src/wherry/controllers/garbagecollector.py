"""Deletes objects whose owners are gone, and carries out orphaning and foreground deletion."""

from collections.abc import Collection
from datetime import timedelta
from typing import Literal

import msgspec

from wherry.api.requests import Propagation
from wherry.api.types.meta import OwnerReference
from wherry.api.types.objects import CustomObject, Object, Resource
from wherry.backoff import back_off
from wherry.client.base import ignoring
from wherry.client.context import Context
from wherry.client.queue import WorkQueue
from wherry.controllers.util.dynamic_informers import DynamicInformers
from wherry.frozen import replace

ORPHAN, FOREGROUND = "orphan", "foregroundDeletion"
OwnerState = Literal["present", "gone", "waiting", "unknown"]


class _GraphNode(msgspec.Struct, frozen=True, gc=False):
    resource: Resource[Object]
    object: Object


def _awaits(obj: Object, finalizer: str) -> bool:
    return obj.is_terminating and finalizer in obj.metadata.finalizers


def _ownership(obj: Object | None) -> object:
    return obj and (obj.metadata.owner_references, obj.is_terminating and obj.metadata.finalizers)


class GarbageCollector:
    """Keeps the graph of owners and dependents by UID. An owner counts as gone only once the API server says so."""

    name = "generic-garbage-collector"

    def __init__(self, context: Context) -> None:
        self._client = context.client
        self._events = context.events("garbage-collector-controller")
        self._clock = context.clock
        self._polls: dict[str, int] = {}
        self._known: dict[str, _GraphNode] = {}
        self._dependents: dict[str, dict[str, None]] = {}
        self._unresolved: dict[str, None] = {}  # With an owner of a kind that is not served, or not yet.
        self._queue = WorkQueue(context.tasks, self.name, self._collect, workers=20)
        self._dynamic = context.informers.shared(DynamicInformers)
        self._dynamic.on_change(self._changed)
        self._dynamic.on_discovery.append(self._retry_unresolved)

    def _changed(self, resource: Resource[Object], old: Object | None, new: Object | None) -> None:
        obj = new or old
        assert obj
        uid = obj.metadata.uid
        if new:
            self._known[uid] = _GraphNode(resource, new)
        else:
            self._known.pop(uid, None)
            self._unresolved.pop(uid, None)
            self._polls.pop(uid, None)
        if _ownership(old) == _ownership(new):
            return
        for owner in old.metadata.owner_references if old else ():
            self._dependents.get(owner.uid, {}).pop(uid, None)
            if not self._dependents.get(owner.uid):
                self._dependents.pop(owner.uid, None)
            if owner.uid in self._known and self._known[owner.uid].object.is_terminating:
                self._queue.add(owner.uid)
        for owner in new.metadata.owner_references if new else ():
            self._dependents.setdefault(owner.uid, {})[uid] = None
        if new and (new.is_terminating or not self._has_plain_owners(new)):
            self._queue.add(uid)
        if not new or _awaits(new, FOREGROUND):
            for dependent in self._dependents.get(uid, ()):
                self._queue.add(dependent)

    def _has_plain_owners(self, obj: Object) -> bool:
        """Tell whether each owner is known to be there as named, and to stay. Then there is nothing to collect."""
        for owner in obj.metadata.owner_references:
            if not (known := self._known.get(owner.uid)) or known.object.is_terminating:
                return False
            resource, meta = known.resource, known.object.metadata
            is_as_named = (resource.api_version, resource.kind, meta.name) == (
                owner.api_version,
                owner.kind,
                owner.name,
            )
            if not is_as_named or meta.namespace not in ("", obj.metadata.namespace):
                return False
        return True

    def _retry_unresolved(self) -> None:
        unresolved = self._unresolved
        self._unresolved = {}
        for uid in unresolved:
            self._queue.add(uid)

    def _dependents_of(self, uid: str) -> list[_GraphNode]:
        return [self._known[dependent] for dependent in self._dependents.get(uid, ()) if dependent in self._known]

    async def _collect(self, uid: str) -> None:
        if known := self._known.get(uid):
            if known.object.is_terminating:
                await self._finalize(known)
            else:
                await self._attempt_to_delete(known)

    async def _finalize(self, known: _GraphNode) -> None:
        obj, uid = known.object, known.object.metadata.uid
        if not (_awaits(obj, ORPHAN) or _awaits(obj, FOREGROUND)):
            return
        for informer in list(self._dynamic.watched.values()):  # Or a dependent could be overlooked.
            await informer.synced_or_failing()
        dependents = self._dependents_of(uid)
        if _awaits(obj, ORPHAN):
            for dependent in dependents:
                await self._remove_owners(dependent, [uid])
        elif any(
            o.uid == uid and o.block_owner_deletion for d in dependents for o in d.object.metadata.owner_references
        ):
            return
        finalizers = tuple(name for name in obj.metadata.finalizers if name not in (ORPHAN, FOREGROUND))
        await self._client.patch_from(obj, obj.with_metadata(finalizers=finalizers), of=known.resource)

    async def _attempt_to_delete(self, known: _GraphNode) -> None:
        obj = known.object
        states = {owner: await self._owner_state(known, owner) for owner in obj.metadata.owner_references}
        if "unknown" in states.values() or not states:
            return
        if "present" in states.values():
            await self._remove_owners(known, [owner.uid for owner, state in states.items() if state != "present"])
            return
        propagation: Propagation = "Background"
        dependents = self._dependents_of(obj.metadata.uid)
        if "waiting" in states.values() and dependents:
            propagation = "Foreground"
            if any(_awaits(dependent.object, FOREGROUND) for dependent in dependents):
                # In a cycle of owners each would wait for the next for ever.
                freed = tuple(owner.replace(block_owner_deletion=False) for owner in obj.metadata.owner_references)
                obj = await self._client.patch_from(obj, obj.with_metadata(owner_references=freed), of=known.resource)
        elif ORPHAN in obj.metadata.finalizers:
            propagation = "Orphan"
        elif FOREGROUND in obj.metadata.finalizers:
            propagation = "Foreground"
        await self._client.delete(obj, if_unchanged=True, propagation=propagation, of=known.resource)

    async def _owner_state(self, dependent: _GraphNode, owner: OwnerReference) -> OwnerState:
        obj = dependent.object
        (group, _, version) = owner.api_version.rpartition("/")
        resource = self._dynamic.kinds.get((group, owner.kind))
        if not resource or not await self._is_served(resource, version):
            self._unresolved[obj.metadata.uid] = None
            return "unknown"
        namespace = obj.metadata.namespace if resource.namespaced else ""
        known = self._known.get(owner.uid)
        is_out_of_reach = resource.namespaced and not namespace
        if is_out_of_reach or (known and known.object.metadata.namespace not in ("", obj.metadata.namespace)):
            message = f"its owner {owner.kind} {owner.name} must be in its own namespace, or in none"
            self._events.warn(obj, "OwnerRefInvalidNamespace", message)
        if is_out_of_reach:
            return "unknown"
        is_as_named = known and known.resource == resource and known.object.key == (namespace, owner.name)
        found = known.object if known and is_as_named else await self._find(resource, owner.name, namespace)
        if not found or found.metadata.uid != owner.uid:
            return "gone"
        if resource not in self._dynamic.watched:
            self._poll(obj.metadata.uid)
        return "waiting" if _awaits(found, FOREGROUND) else "present"

    async def _find(self, resource: Resource[Object], name: str, namespace: str) -> Object | None:
        with ignoring("MethodNotAllowed"):  # A kind that cannot be read, such as a review, has no objects.
            return await self._client.find(resource, name, namespace)
        return None

    async def _is_served(self, resource: Resource[Object], version: str) -> bool:
        """Return whether this version is served. Discovery has only the preferred one, so any other is tried."""
        if version == resource.version:
            return True
        with ignoring("NotFound"):
            await self._client.list(replace(resource, version=version, type=CustomObject), fields="metadata.name=-")
            return True
        return False

    def _poll(self, uid: str) -> None:
        """Requeue, with back-off, a dependent whose owner's resource is not watched."""
        polls = self._polls[uid] = self._polls.get(uid, 0) + 1
        self._queue.add_at(uid, self._clock.now() + timedelta(seconds=back_off(polls + 1, first=0.25, longest=300)))

    async def _remove_owners(self, known: _GraphNode, uids: Collection[str]) -> None:
        obj = known.object
        kept = tuple(owner for owner in obj.metadata.owner_references if owner.uid not in uids)
        with ignoring("NotFound"):
            await self._client.patch_from(obj, obj.with_metadata(owner_references=kept), of=known.resource)
