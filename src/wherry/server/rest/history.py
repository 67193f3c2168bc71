"""Answers `GET …?history=true` with every retained version of one object, and who wrote it."""

from collections.abc import Sequence
from typing import Any

from wherry.api import errors
from wherry.api.codecs import json
from wherry.api.requests import Request
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import CustomObject, Object, Resource
from wherry.api.values import Time
from wherry.clock import checkpoint
from wherry.server.registry import RestStorage
from wherry.server.rest.redaction import SecretRedactor
from wherry.store.collection import path_of
from wherry.store.entry import Author, Entry, Transition

HISTORY = Resource("wherry.dev", "v1", "histories", "History", True, CustomObject)
_NOBODY = Author("", "", "", None)


async def of(request: Request, storage: RestStorage[Any]) -> Entry:
    if request.subresource:
        raise errors.bad_request("a subresource has no history of its own: ask for that of the object")
    collection, path = storage.collection, path_of(request.namespace, request.name)
    retained = collection.history.since(collection.history.oldest_revision)
    changes = [change for change in retained if change.path == path]
    earliest = changes[0].old if changes else collection.get(request.namespace, request.name)
    if not changes and not earliest:
        raise errors.not_found(request.resource, request.name)
    versions = [_version("existed", earliest.revision, _last_manager(earliest.object))] if earliest else []
    versions += [_version(_action(change), change.revision, change.author or _NOBODY) for change in changes]
    entries: Sequence[Entry | None] = [*filter(None, [earliest]), *(change.new for change in changes)]
    redactor = SecretRedactor(entry.object for entry in entries if entry)
    served = iter(await storage.served([*filter(None, entries)]))
    for version, entry in zip(versions, entries, strict=True):
        version["object"] = _shown(next(served).object, redactor) if entry else None
        await checkpoint()
    metadata = ObjectMeta(name=request.name, namespace=request.namespace)
    return Entry(HISTORY.stamp(CustomObject(metadata=metadata, body={"versions": versions})))


def _action(change: Transition) -> str:
    return "deleted" if not change.new else "updated" if change.old else "created"


def _version(action: str, revision: int, author: Author) -> dict[str, Any]:
    time = str(Time.of(author.time)) if author.time else ""
    return author._asdict() | {"action": action, "revision": str(revision), "time": time}


def _last_manager(obj: Object) -> Author:
    """Return the latest field manager, which is all that is known of a write older than the history."""
    latest = max(obj.metadata.managed_fields, key=lambda entry: str(entry.time or ""), default=None)
    return Author("", latest.manager, latest.subresource, latest.time) if latest else _NOBODY


def _shown(obj: Object, redactor: SecretRedactor) -> Any:
    return redactor.apply(json.to_plain(obj.with_metadata(managed_fields=(), resource_version="")))
