"""Gets and lists, with their rules for resource versions and pages."""

import base64
from collections.abc import Sequence
from itertools import islice
from typing import Any

import msgspec

from wherry.api import errors
from wherry.api.causes import Cause
from wherry.api.errors import ApiError
from wherry.api.requests import Request
from wherry.api.types.meta import ListMeta, StatusDetails
from wherry.clock import RealClock, checkpoint
from wherry.frozen import Frozen
from wherry.server.call import Call
from wherry.server.registry import RestStorage
from wherry.server.rest.scale import read_scale
from wherry.server.rest.selection import Selection
from wherry.store.collection import path_of
from wherry.store.entry import Entry
from wherry.store.journals import JournalError
from wherry.store.store import Store

SNAPSHOT_SECONDS = 300
_STRIDE = 2000  # How many objects are filtered or converted before others get a turn.


class Page(Frozen):
    entries: Sequence[Entry]
    metadata: ListMeta


class _ContinueToken(msgspec.Struct):
    """The content of a continue token. Without a revision, the list continues from the present state."""

    after: str
    revision: int | None = None
    taken: float = 0

    def token(self) -> str:
        return base64.urlsafe_b64encode(msgspec.json.encode(self)).decode().rstrip("=")


def _parse_continue_token(token: str) -> _ContinueToken:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(token + "=="), type=_ContinueToken)
    except (ValueError, RecursionError):
        raise errors.bad_request("invalid continue token: pass the one from the last page, unchanged") from None


def parse_revision(text: str) -> int:
    if text and not (text.isascii() and text.isdecimal() and len(text) < 20):
        raise errors.bad_request(f"invalid resource version: {text!r} is not one that this server gave out")
    return int(text or 0)


async def wait_until_fresh(store: Store, resource_version: str) -> None:
    """Wait until the store is as fresh as a read asks for. Resource version 0 accepts any state."""
    revision = parse_revision(resource_version)
    if not resource_version or revision > store.revision:
        try:
            await store.barrier()
        except JournalError as error:
            raise ApiError(503, f"the present state cannot be read: {error}") from error
    if revision > store.revision:
        cause = Cause(reason="ResourceVersionTooLarge", message="Too large resource version")
        message = f"Timeout: Too large resource version: {revision}, current: {store.revision}"
        raise ApiError(504, message, details=StatusDetails(causes=(cause,), retry_after_seconds=1))


async def get(store: Store, request: Request, storage: RestStorage[Any]) -> Entry:
    await wait_until_fresh(store, request.query.resource_version)
    if storage.compute:
        key = request.namespace, request.name
        entry = next((Entry(obj) for obj in await storage.compute() if obj.key == key), None)
    else:
        entry = storage.collection.get(request.namespace, request.name)
    if not entry:
        raise errors.not_found(storage.kind.resource, request.name)
    (entry,) = await storage.served([entry])
    return Entry(read_scale(entry.object, storage.kind)) if request.subresource == "scale" else entry


def stale_revision(call: Call, storage: RestStorage[Any]) -> int:
    """Return the past revision that an injected fault asks for, as far as the history reaches, or else 0."""
    return call.stale_revision and max(call.stale_revision, storage.collection.history.oldest_revision)


async def page(store: Store, call: Call, storage: RestStorage[Any]) -> Page:
    request, query = call.request, call.request.query
    selection = Selection(request, storage)
    if storage.compute:  # With no history to page through, they all come at once.
        return Page([Entry(obj) for obj in await storage.compute() if selection.matches(obj)], ListMeta())
    if query.continue_token and query.resource_version not in ("", "0"):
        raise errors.bad_request("specifying resource version is not allowed when using continue")
    await storage.collection.prepare_index(selection.index_query)
    await wait_until_fresh(store, query.resource_version)
    now = RealClock().now().timestamp()
    limit = 0 if query.resource_version == "0" and not query.continue_token else max(query.limit, 0)
    start = _parse_continue_token(query.continue_token) if query.continue_token else _ContinueToken("")
    if start.revision is None:
        is_exact = query.match == "Exact" or (limit and query.resource_version and not query.match)
        asked = parse_revision(query.resource_version) if is_exact else stale_revision(call, storage)
        start = _ContinueToken(start.after, asked or store.revision, now)
    try:
        if now - start.taken > SNAPSHOT_SECONDS:
            raise errors.expired(start.revision or 0, store.revision)
        candidates = storage.collection.entries(selection.index_query, at=start.revision, after=start.after)
    except ApiError as error:
        if query.continue_token:
            error.message += ". Start the list again, or go on in the present with the continue token given here"
            error.continue_token = _ContinueToken(start.after).token()
        raise
    entries = await selected(candidates, selection, storage, most=limit and limit + 1)
    metadata = ListMeta(resource_version=str(start.revision))
    if limit and len(entries) > limit:
        entries = entries[:limit]
        metadata = metadata.replace(
            continue_=_ContinueToken(path_of(*entries[-1].object.key), start.revision, start.taken).token(),
            remaining_item_count=None if selection.has_selectors else len(candidates) - limit,
        )
    return Page(entries, metadata)


async def selected(
    candidates: list[Entry], selection: Selection, storage: RestStorage[Any], most: int = 0
) -> list[Entry]:
    """Return the matching entries in their served version. With `most`, it may stop once it has that many."""
    if selection.index_suffices and not storage.converter:
        await storage.collection.decode(islice(candidates, most or None))
        return candidates
    found: list[Entry] = []
    for start in range(0, len(candidates), _STRIDE):
        if start:
            await checkpoint()
        stride = candidates[start : start + _STRIDE]
        await storage.collection.decode(stride)
        found += selection.filter(await storage.served(stride))
        if 0 < most <= len(found):
            break
    return found
