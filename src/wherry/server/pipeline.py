"""The path of every create, update and patch. It knows no kind by name, and no caller from another.

    read ─ patch ─ default ─ own fields ─ mutate ─ default ─ prepare ─ validate ─ admit ─ compare-and-swap

If someone else has written in the meantime, the compare-and-swap fails and all of it runs again.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

from wherry.api import errors
from wherry.api.chance import Chance
from wherry.api.objects import Key, T
from wherry.clock import Clock
from wherry.kinds.kind import Occasion
from wherry.server import preparation
from wherry.server.admission.chain import Chain
from wherry.server.authz.access import Access, Authorizer
from wherry.server.call import Call, Outcome
from wherry.server.catalog import Endpoint
from wherry.server.drafts import Draft, check_address
from wherry.server.scale import ScaleDraft
from wherry.store.entry import Author, Entry
from wherry.store.journals import Stale
from wherry.store.store import Store, stored_form

_TRIES_FOR_A_FREE_NAME = 8


def _may_create(draft: Draft[T]) -> bool:
    """Whether an update or a patch makes an object that is missing. Upstream's Service does so even through /status."""
    request, creates = draft.call.request, draft.kind.update_creates
    if draft.is_apply:
        return creates or not request.subresource
    return creates and request.verb == "update"


@dataclass
class Pipeline:
    store: Store
    admission: Chain
    authorizer: Authorizer
    clock: Clock
    chance: Chance

    async def write(self, call: Call, endpoint: Endpoint[T]) -> Outcome:
        request = call.request
        drafting = ScaleDraft if request.subresource == "scale" else Draft
        while True:
            draft = drafting(call, endpoint.kind, self.clock.now(), endpoint.versions)
            entry = None if request.verb == "create" else await self.read(endpoint, (request.namespace, request.name))
            with suppress(Stale), call.holds:
                return await (self._update(draft, endpoint, entry) if entry else self._create(draft, endpoint))

    async def read(self, endpoint: Endpoint[T], key: Key) -> Entry | None:
        await self.store.barrier()
        return endpoint.collection.get(*key)

    async def _propose(self, draft: Draft[T], old: T | None) -> T:
        new = await draft.propose(old)
        shown = draft.shown(new)
        attempt = await self.admission.mutate(draft.call, shown, old and draft.shown(old))
        if attempt.may_lack_defaults:
            return draft.from_shown(attempt.object, new, old)
        return new if attempt.object is shown else cast(T, attempt.object)

    async def _create(self, draft: Draft[T], endpoint: Endpoint[T]) -> Outcome:
        call, kind, request = draft.call, endpoint.kind, draft.call.request
        if request.verb != "create":
            if not _may_create(draft):
                if request.body:  # A body that names another object is refused before anything is looked up.
                    check_address(request.body, call)
                raise errors.not_found(kind.resource, request.name)
            await self.authorizer.require(call.user, Access.of(request, "create"))
        new = self._named(await self._propose(draft, None), endpoint)
        if request.verb != "create" and new.metadata.uid:
            raise errors.conflict(kind.resource, request.name, f"the object with UID {new.metadata.uid} does not exist")
        new = preparation.for_create(new, kind, self.chance.uid(), Occasion(draft.now, call.user))
        async with endpoint.effects.writing(call, new, None) as new:
            preparation.validate_create(new, kind, call)
            await self.admission.validate(call, new)
            preparation.check_unversioned(new, request)
            is_suspect = request.verb == "create" and endpoint.collection.get(*new.key)
            if is_suspect and (taken := await self.read(endpoint, new.key)):  # Another server may have deleted it.
                opening = "object is being deleted: " if taken.object.is_terminating else ""
                raise errors.already_exists(kind.resource, new.metadata.name, opening)
            return Outcome(await self.commit(endpoint, new, None, call, dry_run=request.dry_run), 201)

    def _named(self, obj: T, endpoint: Endpoint[T]) -> T:
        meta = obj.metadata
        if meta.name or not meta.generate_name:
            return obj
        for _ in range(_TRIES_FOR_A_FREE_NAME):
            name = self.chance.name(meta.generate_name)
            if not endpoint.collection.get(meta.namespace, name):
                break
        return obj.with_metadata(name=name)

    async def _update(self, draft: Draft[T], endpoint: Endpoint[T], entry: Entry) -> Outcome:
        call, kind, dry_run = draft.call, endpoint.kind, draft.call.request.dry_run
        old = await endpoint.object_of(entry)
        new = await self._propose(draft, old)
        new = preparation.for_update(new, old, kind, call, Occasion(draft.now, call.user))
        async with endpoint.effects.writing(call, new, old) as new:
            preparation.validate_update(new, old, kind, call)
            await self.admission.validate(call, draft.shown(new), draft.shown(old))
            if preparation.is_released(new, kind):
                await self.remove(call, endpoint, entry, old, dry_run=dry_run)
                result = Entry(new)
            else:
                result = await self.commit(endpoint, new, entry, call, dry_run=dry_run)
        shown = draft.shown(result.object)  # type: ignore[arg-type]
        return Outcome(result if shown is result.object else Entry(shown))

    async def commit(
        self, endpoint: Endpoint[T], new: T, over: Entry | None, by: Call | None = None, *, dry_run: bool = False
    ) -> Entry:
        """The compare-and-swap. A write that changes nothing keeps its resource version."""
        stored = await endpoint.stored(new)
        if over and preparation.changes_nothing(stored, over.object):
            if endpoint.collection.get(*new.key) is not over:
                raise Stale
            entry = over
        elif dry_run:
            stored_form(stored)
            entry = Entry(stored)
        else:
            entry = await self.store.put(endpoint.collection, stored, over)
            self._sign(endpoint, entry.revision, by)
        return (await endpoint.served([entry]))[0]

    async def remove(self, call: Call, endpoint: Endpoint[T], entry: Entry, obj: T, *, dry_run: bool) -> T:
        if dry_run:
            return obj
        revision = await self.store.delete(endpoint.collection, entry)
        self._sign(endpoint, revision, call)
        await endpoint.effects.deleted(call, obj)
        return obj.with_metadata(resource_version=str(revision))

    def _sign(self, endpoint: Endpoint[T], revision: int, by: Call | None) -> None:
        """For the object's history."""
        who = (by.user.name, by.request.manager, by.request.subresource) if by else ("system:apiserver", "", "")
        collection = endpoint.collection
        if revision > collection.history.oldest_revision:
            collection.history.since(revision - 1)[0].author = Author(*who, self.clock.now())

    async def amend(
        self,
        endpoint: Endpoint[T],
        key: Key,
        change: Callable[[T], T],
        by: Call | None = None,
        *,
        dry_run: bool = False,
    ) -> Entry:
        """A change of the server's own making, which needs neither admission nor validation."""
        while True:
            entry = await self.read(endpoint, key)
            if not entry:
                raise errors.not_found(endpoint.kind.resource, key[1])
            with suppress(Stale):
                return await self.commit(endpoint, change(await endpoint.object_of(entry)), entry, by, dry_run=dry_run)
