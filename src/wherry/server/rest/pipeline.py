"""The path of every create, update and patch, which is the same for all kinds and all callers.

    read ─ patch ─ default ─ own fields ─ mutate ─ default ─ prepare ─ validate ─ admit ─ compare-and-swap

If someone else has written in the meantime, the compare-and-swap fails and all of it runs again.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar, cast

from wherry.api import errors
from wherry.api.ids import IdGenerator
from wherry.api.level import ApiLevel
from wherry.api.types.objects import Key, T
from wherry.clock import Clock
from wherry.kinds.kind import RequestContext
from wherry.metrics import Metrics, counter, histogram
from wherry.server.call import Call, Outcome
from wherry.server.chains.admission import AdmissionChain
from wherry.server.chains.authorization import AccessAttributes, UnionAuthorizer
from wherry.server.large_objects import LargeObjects, finish
from wherry.server.registry import RestStorage
from wherry.server.rest import preparation
from wherry.server.rest.proposals import ProposedObject, check_name_and_namespace
from wherry.server.rest.scale import ProposedScale
from wherry.store.entry import Author, Entry
from wherry.store.journals import JournalError, RevisionConflict
from wherry.store.store import Store, stored_form

if TYPE_CHECKING:
    from wherry.server.rest.archive import Archive

R = TypeVar("R")
_TRIES_FOR_A_FREE_NAME = 8
_TRIES_IN_A_THREAD = 3
_COMMIT_DURATION = histogram("wherry_store_commit_duration_seconds", "Time until a write is durable.")
_COMMIT_FAILURES = counter("wherry_store_commit_failures_total", "Writes that the store could not take.")


def _may_create(proposed: ProposedObject[T]) -> bool:
    """Return whether an update or a patch creates a missing object. A Service's does so even through /status."""
    request, creates = proposed.call.request, proposed.kind.update_creates
    if proposed.is_apply:
        return creates or not request.subresource
    return creates and request.verb == "update"


@dataclass
class Pipeline:
    store: Store
    admission: AdmissionChain
    authorizer: UnionAuthorizer
    clock: Clock
    ids: IdGenerator
    level: ApiLevel
    metrics: Metrics
    large_objects: LargeObjects
    archive: "Archive | None" = None

    def __post_init__(self) -> None:
        self.metrics.declare((_COMMIT_DURATION, _COMMIT_FAILURES))

    async def write(self, call: Call, storage: RestStorage[T]) -> Outcome:
        request = call.request
        proposal_type = ProposedScale if request.subresource == "scale" else ProposedObject
        tries = 0
        while True:
            entry = None if request.verb == "create" else await self.read(storage, (request.namespace, request.name))
            # In a thread, a slow write could lose to quicker ones for ever.
            size = max(call.size, entry.size if entry else 0) if tries < _TRIES_IN_A_THREAD else 0
            compute = self.large_objects.compute_for(size)
            proposed = proposal_type(call, storage.kind, self.clock.now(), storage.versions, compute)
            with suppress(RevisionConflict), call.holds:
                return await (self._update(proposed, storage, entry) if entry else self._create(proposed, storage))
            tries += 1

    async def read(self, storage: RestStorage[T], key: Key) -> Entry | None:
        await self.store.barrier()
        return storage.collection.get(*key)

    async def _propose(self, proposed: ProposedObject[T], old: T | None) -> T:
        if proposed.versions.calls_webhook:
            new = await self.large_objects.between_waits(proposed.compute, proposed.propose(old))
        else:
            new = await proposed.compute(finish, proposed.propose, old)
        shown = proposed.shown(new)
        attributes = await self.admission.mutate(proposed.call, shown, old and proposed.shown(old))
        if attributes.may_lack_defaults:
            return proposed.from_shown(attributes.object, new, old)
        return new if attributes.object is shown else cast(T, attributes.object)

    async def _create(self, proposed: ProposedObject[T], storage: RestStorage[T]) -> Outcome:
        call, kind, request = proposed.call, storage.kind, proposed.call.request
        if request.verb != "create":
            if not _may_create(proposed):
                if request.body:  # A body that names another object is refused before anything is looked up.
                    check_name_and_namespace(request.body, call)
                raise errors.not_found(kind.resource, request.name)
            await self.authorizer.require(call.user, AccessAttributes.of(request, "create"))
        new = self._named(await self._propose(proposed, None), storage)
        if request.verb != "create" and new.metadata.uid:
            raise errors.conflict(kind.resource, request.name, f"the object with UID {new.metadata.uid} does not exist")
        new = preparation.for_create(new, kind, self.ids.uid(), RequestContext(proposed.now, call.user, self.level))
        new = preparation.with_spelling(new, None, kind, call)
        async with storage.hooks.writing(call, new, None) as new:
            await proposed.compute(preparation.validate_create, new, kind, call, self.level)
            await self.admission.validate(call, new)
            preparation.check_unversioned(new, request)
            may_exist = request.verb == "create" and storage.collection.get(*new.key)
            if may_exist and (taken := await self.read(storage, new.key)):  # Another server may have deleted it.
                prefix = "object is being deleted: " if taken.object.is_terminating else ""
                raise errors.already_exists(kind.resource, new.metadata.name, prefix)
            entry = await self.commit(storage, new, None, call, dry_run=request.dry_run)
            entry.lacks_defaults = kind.lacks_defaults(new)
            return Outcome(entry, 201)

    def _named(self, obj: T, storage: RestStorage[T]) -> T:
        meta = obj.metadata
        if meta.name or not meta.generate_name:
            return obj
        for _ in range(_TRIES_FOR_A_FREE_NAME):
            name = self.ids.name(meta.generate_name)
            if not storage.collection.get(meta.namespace, name):
                break
        return obj.with_metadata(name=name)

    async def _update(self, proposed: ProposedObject[T], storage: RestStorage[T], entry: Entry) -> Outcome:
        call, kind, dry_run = proposed.call, storage.kind, proposed.call.request.dry_run
        old = await storage.object_of(entry)
        new = await self._propose(proposed, old)
        new = preparation.for_update(new, old, kind, call, RequestContext(proposed.now, call.user, self.level))
        new = preparation.with_spelling(new, old, kind, call)
        async with storage.hooks.writing(call, new, old) as new:
            await proposed.compute(preparation.validate_update, new, old, kind, call, self.level)
            await self.admission.validate(call, proposed.shown(new), proposed.shown(old))
            if preparation.is_released(new, kind):
                await self.remove(call, storage, entry, old, dry_run=dry_run)
                result = Entry(proposed.unstored(new))
            else:
                result = await self.commit(storage, new, entry, call, dry_run=dry_run)
        shown = proposed.shown(result.object)  # type: ignore[arg-type]
        return Outcome(result if shown is result.object else Entry(shown))

    async def commit(
        self, storage: RestStorage[T], new: T, over: Entry | None, by: Call | None = None, *, dry_run: bool = False
    ) -> Entry:
        """Store an object by compare-and-swap. A write that changes nothing keeps its resource version."""
        stored = await storage.stored(new)
        if over and by and storage.kind.conversion:
            stored = preparation.with_reset_fields_of(over.object, stored, storage.kind, by.request.subresource)
        if over and not over.lacks_defaults and preparation.changes_nothing(stored, over.object):
            if storage.collection.get(*new.key) is not over:
                raise RevisionConflict
            entry = over
        elif dry_run:
            stored_form(stored)
            entry = Entry(stored)
        else:
            putting = self.store.put(storage.collection, stored, over)
            entry = await (self._measured(putting) if self.metrics.is_on else putting)
            self._record_author(storage, entry.revision, by)
        return (await storage.served([entry]))[0]

    async def remove(self, call: Call, storage: RestStorage[T], entry: Entry, obj: T, *, dry_run: bool) -> T:
        if dry_run:
            return obj
        deleting = self.store.delete(storage.collection, entry)
        revision = await (self._measured(deleting) if self.metrics.is_on else deleting)
        self._record_author(storage, revision, call)
        await storage.hooks.deleted(call, obj)
        return obj.with_metadata(resource_version=str(revision))

    async def _measured(self, committing: Awaitable[R]) -> R:
        with self.metrics.timing(_COMMIT_DURATION):
            try:
                return await committing
            except JournalError:
                self.metrics.add(_COMMIT_FAILURES)
                raise

    def _record_author(self, storage: RestStorage[T], revision: int, by: Call | None) -> None:
        """Record who made a write, for the object's history."""
        who = (by.user.name, by.request.manager, by.request.subresource) if by else ("system:apiserver", "", "")
        collection = storage.collection
        if revision > collection.history.oldest_revision:
            change = collection.history.since(revision - 1)[0]
            change.author = Author(*who, self.clock.now())
            if self.archive:
                self.archive.note(collection.name, change)

    async def amend(
        self,
        storage: RestStorage[T],
        key: Key,
        change: Callable[[T], T],
        by: Call | None = None,
        *,
        dry_run: bool = False,
    ) -> Entry:
        """Make a change on the server's own behalf, without admission or validation."""
        while True:
            entry = await self.read(storage, key)
            if not entry:
                raise errors.not_found(storage.kind.resource, key[1])
            with suppress(RevisionConflict):
                return await self.commit(storage, change(await storage.object_of(entry)), entry, by, dry_run=dry_run)
