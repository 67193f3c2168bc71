"""Objects, lists and watch events as bytes, in the form that the caller chose."""

from collections.abc import Iterator, Sequence, Sized
from datetime import datetime
from typing import Any

import msgspec

from wherry.api import errors
from wherry.api.codecs import json, protobuf
from wherry.api.schema import named, schema_of
from wherry.api.types.meta import ListMeta, PartialObjectMetadata
from wherry.api.types.objects import CustomObject
from wherry.api.values import Json, Struct
from wherry.kinds.kind import Kind
from wherry.server.http.negotiation import JSON, METADATA, METADATA_LIST, PROTOBUF, TABLE, MediaType, not_acceptable
from wherry.server.rest import tables
from wherry.store.entry import Entry

MOST_KEPT_ENCODINGS = 20_000  # Of one resource. Past that, each reader has the objects encoded anew.


def _to_yaml(encoded: bytes) -> bytes:
    from wherry.api.codecs import yaml

    return yaml.encode(msgspec.json.decode(encoded))


def render(value: Struct, media: str, encoded: bytes = b"") -> bytes:
    """A struct that has a kind and an API version."""
    encoded = encoded or json.encode(value)
    if media == JSON:
        return encoded + b"\n"
    if media != PROTOBUF:
        return _to_yaml(encoded)
    plain = msgspec.json.decode(encoded)
    return protobuf.wrap(plain.get("apiVersion", "v1"), plain["kind"], protobuf.write(plain, schema_of(type(value))))


def frame(happening: str, rendered: bytes, media: str) -> bytes:
    """One event of a watch."""
    if media == JSON:
        return b'{"type":"%s","object":%s}\n' % (happening.encode(), rendered.removesuffix(b"\n"))
    event = protobuf.tagged(1, happening.encode()) + protobuf.tagged(2, protobuf.tagged(1, rendered))
    return len(event).to_bytes(4) + event


class Renderer:
    def __init__(self, kind: Kind[Any], form: MediaType, include_object: str, collection: Sized) -> None:
        if form.view == TABLE and include_object not in ("", "None", "Metadata", "Object"):
            raise errors.bad_request("includeObject must be None, Metadata or Object")
        self._kind, self._form, self._include = kind, form, include_object or "Metadata"
        self._collection = collection
        self._has_sent_columns = False  # A watch sends them once.

    def _json(self, entry: Entry) -> bytes:
        return entry.json if len(self._collection) <= MOST_KEPT_ENCODINGS else entry.passing_json

    def _partial(self, entry: Entry) -> PartialObjectMetadata:
        version = f"meta.k8s.io/{self._form.version}"
        return PartialObjectMetadata(kind=METADATA, api_version=version, metadata=entry.object.metadata)

    def one(self, entry: Entry, now: datetime) -> bytes:
        form = self._form
        if form.view == METADATA_LIST:
            raise not_acceptable("one object cannot be shown as a list")
        if form.view == METADATA:
            return render(self._partial(entry), form.media)
        if form.view == TABLE:
            metadata = ListMeta(resource_version=entry.object.metadata.resource_version)
            return b"".join(self.many([entry], metadata, now))
        return render(entry.object, form.media, self._json(entry))

    def event(self, happening: str, entry: Entry, now: datetime) -> bytes:
        form = self._form
        if form.media == JSON and not form.view:
            return frame(happening, self._json(entry), JSON)
        if happening == "BOOKMARK" and form.view == TABLE:
            return frame(happening, self._bookmark_table(entry), form.media)
        return frame(happening, self.one(entry, now), form.media)

    def _bookmark_table(self, entry: Entry) -> bytes:
        """Its one row has nothing to show, but carries the annotation that ends a streamed list."""
        row = {"cells": [None] * len(tables.columns_of(self._kind)), "object": self._row_object(entry)}
        metadata = ListMeta(resource_version=entry.object.metadata.resource_version)
        return json.encode(self._table_heading(metadata) | {"rows": [row]})

    def many(self, entries: Sequence[Entry], metadata: ListMeta, now: datetime) -> Iterator[bytes]:
        """In pieces, which are made as they are asked for."""
        form = self._form
        if form.view == METADATA:
            raise not_acceptable("a list cannot be shown as one object")
        if form.media == PROTOBUF:
            return iter([self._protobuf_list(entries, metadata)])
        pieces = self._json_list(entries, metadata, now)
        return pieces if form.media == JSON else iter([_to_yaml(b"".join(pieces))])

    def _list_type(self) -> tuple[str, str]:
        if self._form.view:
            return f"meta.k8s.io/{self._form.version}", self._form.view
        return self._kind.resource.api_version, self._kind.list_kind

    def _json_list(self, entries: Sequence[Entry], metadata: ListMeta, now: datetime) -> Iterator[bytes]:
        api_version, kind = self._list_type()
        heading: dict[str, Json] = {"kind": kind, "apiVersion": api_version, "metadata": metadata}
        if self._form.view == TABLE:
            heading = self._table_heading(metadata)
            member, items = b"rows", (self._row(entry, now) for entry in entries)
        elif self._form.view and self._form.replaces_protobuf:  # In which items have no type, and clients compare them.
            member, items = b"items", (json.encode({"metadata": entry.object.metadata}) for entry in entries)
        elif self._form.view:
            member, items = b"items", (json.encode(self._partial(entry)) for entry in entries)
        elif self._kind.resource.type is CustomObject:
            heading["metadata"] = {"continue": ""} | json.to_plain(metadata)
            member, items = b"items", (self._json(entry) for entry in entries)
        else:  # The items of a built-in list do not repeat its type, which is how their JSON begins.
            member, items = b"items", (b"{" + each[each.index(b'"metadata"') :] for each in map(self._json, entries))
        yield b'%s,"%s":[' % (json.encode(heading)[:-1], member)
        for position, item in enumerate(items):
            yield b"," + item if position else item
        yield b"]}\n"

    def _table_heading(self, metadata: ListMeta) -> dict[str, Json]:
        with_columns, self._has_sent_columns = not self._has_sent_columns, True
        return tables.heading(self._kind, self._form.version, metadata, with_columns=with_columns)

    def _row(self, entry: Entry, now: datetime) -> bytes:
        return json.encode(tables.row(entry.object, self._kind, now) | {"object": self._row_object(entry)})

    def _row_object(self, entry: Entry) -> Json:
        if self._include == "Object":
            return msgspec.Raw(self._json(entry))
        return self._partial(entry) if self._include == "Metadata" else None

    def _protobuf_list(self, entries: Sequence[Entry], metadata: ListMeta) -> bytes:
        schema = named("meta.PartialObjectMetadata") if self._form.view else self._kind.schema
        plain = map(msgspec.json.decode, map(self._json, entries))
        items = (protobuf.tagged(2, protobuf.write(each, schema)) for each in plain)
        return protobuf.wrap(*self._list_type(), protobuf.tagged(1, protobuf.encode(metadata)) + b"".join(items))
