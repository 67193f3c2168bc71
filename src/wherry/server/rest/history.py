"""Answers `GET …?history=true` with every retained version of one object, and who wrote it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from wherry.api import errors
from wherry.api.codecs import json
from wherry.api.requests import Request
from wherry.api.types.core import Secret
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import CustomObject, Object, Resource
from wherry.api.values import Json, Time
from wherry.clock import checkpoint
from wherry.server.registry import RestStorage
from wherry.server.rest.redaction import SecretRedactor
from wherry.store.collection import path_of
from wherry.store.entry import Author, Entry

if TYPE_CHECKING:
    from wherry.server.rest.archive import Archive, ArchivedChange

HISTORY = Resource("wherry.dev", "v1", "histories", "History", True, CustomObject)
_NOBODY = Author("", "", "", None)


async def of(request: Request, storage: RestStorage[Any], archive: "Archive | None") -> Entry:
    """Return what the archive has from before the watch history, and then every version in that history."""
    if request.subresource:
        raise errors.bad_request("a subresource has no history of its own: ask for that of the object")
    collection, path = storage.collection, path_of(request.namespace, request.name)
    archived = await archive.of(request.namespace, collection.name, request.name) if archive else []
    archived = [change for change in archived if change.revision <= collection.history.oldest_revision]
    retained = collection.history.since(collection.history.oldest_revision)
    changes = [change for change in retained if change.path == path]
    earliest = changes[0].old if changes else collection.get(request.namespace, request.name)
    if not (changes or earliest or archived):
        raise errors.not_found(request.resource, request.name)
    versions = [_version("existed", earliest.revision, _last_manager(earliest.object))] if earliest else []
    versions += [_version(_action(each.old, each.new), each.revision, each.author or _NOBODY) for each in changes]
    entries: Sequence[Entry | None] = [*filter(None, [earliest]), *(change.new for change in changes)]
    redactor = SecretRedactor(entry.object for entry in entries if entry)
    earlier = [await _archived_version(change, storage, redactor) for change in archived]
    if earlier and earliest:
        redactor.go_on_from(_plain(earliest.object))
    served = iter(await storage.served([*filter(None, entries)]))
    for version, entry in zip(versions, entries, strict=True):
        version["object"] = redactor.apply(_plain(next(served).object)) if entry else None
        await checkpoint()
    metadata = ObjectMeta(name=request.name, namespace=request.namespace)
    return Entry(HISTORY.stamp(CustomObject(metadata=metadata, body={"versions": [*earlier, *versions]})))


async def _archived_version(change: "ArchivedChange", storage: RestStorage[Any], redactor: SecretRedactor) -> Json:
    """Describe a change. It has its own `before`, since the writes between it and the last one may be missing."""

    async def read(stored: bytes) -> Json:
        if storage.collection.type is Secret:  # With its values hidden, it is no longer a valid one.
            return json.parse(stored)
        return _plain(await storage.object_of(Entry(json.decode(stored, storage.collection.type))))

    before, after = [await read(each) if each else None for each in (change.old, change.new)]
    if before:
        redactor.go_on_from(before)
    shown = {"before": before and redactor.apply(before), "object": after and redactor.apply(after)}
    return _version(_action(before, after), change.revision, change.author) | shown


def _action(old: object, new: object) -> str:
    return "deleted" if not new else "updated" if old else "created"


def _version(action: str, revision: int, author: Author) -> dict[str, Any]:
    time = str(Time.of(author.time)) if author.time else ""
    return asdict(author) | {"action": action, "revision": str(revision), "time": time}


def _last_manager(obj: Object) -> Author:
    """Return the latest field manager, which is all that is known of a write older than the history."""
    latest = max(obj.metadata.managed_fields, key=lambda entry: str(entry.time or ""), default=None)
    return Author("", latest.manager, latest.subresource, latest.time) if latest else _NOBODY


def _plain(obj: Object) -> Json:
    return json.to_plain(obj.with_metadata(managed_fields=(), resource_version=""))
