"""Encodes objects, lists and watch events in the negotiated media type."""

from collections.abc import Iterator, Sequence, Sized
from datetime import datetime
from itertools import chain
from typing import Any

import msgspec

from wherry.api import errors
from wherry.api.codecs import json, protobuf
from wherry.api.schema import schema_of
from wherry.api.types.meta import ListMeta, PartialObjectMetadata
from wherry.api.types.objects import CustomObject
from wherry.api.values import Json, Struct
from wherry.kinds.kind import Kind
from wherry.server.http.negotiation import JSON, METADATA, METADATA_LIST, PROTOBUF, TABLE, MediaType, not_acceptable
from wherry.server.rest import tables
from wherry.store.entry import Entry

MOST_KEPT_ENCODINGS = 20_000  # Of one resource. Past that, each reader has the objects encoded anew.
PAUSE = b""  # As a piece of a reply, it lets other tasks run.
_MESSAGES_A_TURN = 50
_JSON_EVENT = b'{"type":"%s","object":%s}\n'


def _to_yaml(encoded: bytes) -> bytes:
    from wherry.api.codecs import yaml

    return yaml.encode(msgspec.json.decode(encoded))


def render(value: Struct, media: str, encoded: bytes = b"") -> bytes:
    """Encode a struct that has a kind and an API version."""
    encoded = encoded or json.encode(value)
    if media == JSON:
        return encoded + b"\n"
    if media != PROTOBUF:
        return _to_yaml(encoded)
    plain = msgspec.json.decode(encoded)
    return protobuf.wrap(plain.get("apiVersion", "v1"), plain["kind"], protobuf.write(plain, schema_of(type(value))))


def frame(event_type: str, rendered: bytes, media: str) -> bytes:
    """Wrap an encoded object as one event of a watch."""
    if media == JSON:
        return _JSON_EVENT % (event_type.encode(), rendered.removesuffix(b"\n"))
    event = protobuf.tagged(1, event_type.encode()) + protobuf.tagged(2, protobuf.tagged(1, rendered))
    return len(event).to_bytes(4) + event


class Renderer:
    def __init__(self, kind: Kind[Any], accepted: MediaType, include_object: str, collection: Sized) -> None:
        if accepted.view == TABLE and include_object not in ("", "None", "Metadata", "Object"):
            raise errors.bad_request("includeObject must be None, Metadata or Object")
        self._kind = kind
        self._accepted = accepted
        self._include = include_object or "Metadata"
        self._collection = collection
        self._has_sent_columns = False  # A watch sends them once.

    def _json(self, entry: Entry) -> bytes:
        return entry.json if len(self._collection) <= MOST_KEPT_ENCODINGS else entry.uncached_json

    def _protobuf(self, entry: Entry) -> bytes:
        if self._accepted.view:
            return protobuf.encode(self._partial(entry))
        message = entry.protobuf or protobuf.write(msgspec.json.decode(entry.uncached_json), self._kind.schema)
        if len(self._collection) <= MOST_KEPT_ENCODINGS:
            entry.protobuf = message
        return message

    def _partial(self, entry: Entry) -> PartialObjectMetadata:
        version = f"meta.k8s.io/{self._accepted.version}"
        return PartialObjectMetadata(kind=METADATA, api_version=version, metadata=entry.object.metadata)

    def one(self, entry: Entry, now: datetime) -> bytes:
        accepted = self._accepted
        if accepted.view == METADATA_LIST:
            raise not_acceptable("one object cannot be shown as a list")
        if accepted.view == METADATA:
            return render(self._partial(entry), accepted.media)
        if accepted.view == TABLE:
            metadata = ListMeta(resource_version=entry.object.metadata.resource_version)
            return b"".join(self.many([entry], metadata, now))
        if accepted.media == PROTOBUF and type(entry.object) is self._kind.resource.type:
            return protobuf.wrap(entry.object.api_version or "v1", entry.object.kind, self._protobuf(entry))
        return render(entry.object, accepted.media, self._json(entry))

    def event(self, event_type: str, entry: Entry, now: datetime) -> bytes:
        accepted = self._accepted
        if accepted.media == JSON and not accepted.view:
            return _JSON_EVENT % (event_type.encode(), self._json(entry))
        if event_type == "BOOKMARK" and accepted.view == TABLE:
            return frame(event_type, self._bookmark_table(entry), accepted.media)
        return frame(event_type, self.one(entry, now), accepted.media)

    def _bookmark_table(self, entry: Entry) -> bytes:
        """Encode a bookmark as a table, whose one empty row carries the annotation that ends a streamed list."""
        row = {"cells": [None] * len(tables.columns_of(self._kind)), "object": self._row_object(entry)}
        metadata = ListMeta(resource_version=entry.object.metadata.resource_version)
        return json.encode(self._table_heading(metadata) | {"rows": [row]})

    def many(self, entries: Sequence[Entry], metadata: ListMeta, now: datetime) -> Iterator[bytes]:
        """Encode a list lazily, piece by piece. A `PAUSE` comes wherever much work has gone into few bytes."""
        accepted = self._accepted
        if accepted.view == METADATA:
            raise not_acceptable("a list cannot be shown as one object")
        if accepted.media == PROTOBUF:
            return self._protobuf_list(entries, metadata)
        parts = self._parts(entries, metadata, now)
        return _json_list(*parts) if accepted.media == JSON else _yaml_list(*parts)

    def _list_type(self) -> tuple[str, str]:
        if self._accepted.view:
            return f"meta.k8s.io/{self._accepted.version}", self._accepted.view
        return self._kind.resource.api_version, self._kind.list_kind

    def _parts(
        self, entries: Sequence[Entry], metadata: ListMeta, now: datetime
    ) -> tuple[bytes, bytes, Iterator[bytes]]:
        """Return a list's JSON without its items, the name of the member that holds them, and the JSON of each."""
        api_version, kind = self._list_type()
        heading: dict[str, Json] = {"kind": kind, "apiVersion": api_version, "metadata": metadata}
        if self._accepted.view == TABLE:
            heading = self._table_heading(metadata)
            member, items = b"rows", (self._row(entry, now) for entry in entries)
        elif self._accepted.view and self._accepted.replaces_protobuf:  # As in protobuf, items have no type.
            member = b"items"
            items = (json.encode({"metadata": entry.object.metadata}) for entry in entries)
        elif self._accepted.view:
            member, items = b"items", (json.encode(self._partial(entry)) for entry in entries)
        elif self._kind.resource.type is CustomObject:
            heading["metadata"] = {"continue": ""} | json.to_plain(metadata)
            member, items = b"items", (self._json(entry) for entry in entries)
        else:  # The items of a built-in list do not repeat its type, which is how their JSON begins.
            member = b"items"
            items = (b"{" + each[each.index(b'"metadata"') :] for each in map(self._json, entries))
        return json.encode(heading), member, items

    def _table_heading(self, metadata: ListMeta) -> dict[str, Json]:
        with_columns, self._has_sent_columns = not self._has_sent_columns, True
        return tables.heading(self._kind, self._accepted.version, metadata, with_columns=with_columns)

    def _row(self, entry: Entry, now: datetime) -> bytes:
        return json.encode(tables.row(entry.object, self._kind, now) | {"object": self._row_object(entry)})

    def _row_object(self, entry: Entry) -> Json:
        if self._include == "Object":
            return msgspec.Raw(self._json(entry))
        return self._partial(entry) if self._include == "Metadata" else None

    def _protobuf_list(self, entries: Sequence[Entry], metadata: ListMeta) -> Iterator[bytes]:
        parts = [protobuf.tagged(1, protobuf.encode(metadata))]
        for count, entry in enumerate(entries, 1):  # The envelope begins with the length of them all.
            parts.append(protobuf.tagged(2, self._protobuf(entry)))
            if not count % _MESSAGES_A_TURN:
                yield PAUSE
        opening, closing = protobuf.envelope(*self._list_type(), sum(map(len, parts)))
        yield opening
        yield from parts
        yield closing


def _json_list(heading: bytes, member: bytes, items: Iterator[bytes]) -> Iterator[bytes]:
    yield b'%s,"%s":[' % (heading[:-1], member)
    for position, item in enumerate(items):
        yield b"," + item if position else item
    yield b"]}\n"


def _yaml_list(heading: bytes, member: bytes, items: Iterator[bytes]) -> Iterator[bytes]:
    fields, name = msgspec.json.decode(heading), member.decode()
    first = next(items, None)
    if first is None:
        yield _to_yaml(json.encode(fields | {name: []}))
        return
    before = {key: value for key, value in fields.items() if key < name}  # YAML's keys are sorted.
    after = {key: value for key, value in fields.items() if key > name}
    yield _to_yaml(json.encode(before)) + member + b":\n"
    for item in chain([first], items):
        text = _to_yaml(b"[%s]" % item)
        # After a text that ends in blank lines, the end of the document is marked.
        yield text[:-4] if text.endswith(b"\n...\n") else text
        yield PAUSE
    if after:
        yield _to_yaml(json.encode(after))
