"""Decodes the query and the body of an HTTP request into a `Call`."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar, cast

from aiohttp import web

from wherry.api import errors
from wherry.api.causes import FieldPath
from wherry.api.codecs import json, protobuf
from wherry.api.codecs.sharing import SharingDecoder
from wherry.api.errors import ApiError
from wherry.api.fieldsearch import absent_from
from wherry.api.requests import Patch, PatchType, Query, Request, User, Verb
from wherry.api.schema import schema_of
from wherry.api.types.meta import DeleteOptions, Preconditions
from wherry.api.types.objects import CustomObject
from wherry.api.values import Json, Struct
from wherry.frozen import replace
from wherry.kinds.rules import Causes, one_of
from wherry.server.call import Call
from wherry.server.http.negotiation import JSON, PROTOBUF, YAML
from wherry.server.http.routes import Route, is_on
from wherry.server.large_objects import LARGE_BYTES, LargeObjects
from wherry.server.registry import RestStorage

S = TypeVar("S", bound=Struct)
MOST_BODY_BYTES = 3 * 2**20
BODY_SECONDS = 60
_LONGEST_MANAGER = 128
_NOT_YAML_ESCAPE = re.compile(rb"\\(/|u[dD][89a-fA-F])")


async def _next_chunk(http: web.BaseRequest, deadline: float) -> bytes:
    try:
        async with asyncio.timeout_at(deadline):
            return await http.content.readany()
    except TimeoutError:
        raise ApiError(408, f"the request's body did not arrive within {BODY_SECONDS} seconds", "Timeout") from None


async def read_body(http: web.BaseRequest) -> bytes:
    body, deadline = bytearray(), 0.0
    while max(len(body), http.content_length or 0) <= MOST_BODY_BYTES:
        chunk = http.content.read_nowait()
        if not (chunk or http.content.at_eof()):
            deadline = deadline or asyncio.get_running_loop().time() + BODY_SECONDS
            chunk = await _next_chunk(http, deadline)
        if not chunk:
            return bytes(body)
        body += chunk
    raise ApiError(413, f"Request entity too large: limit is {MOST_BODY_BYTES}")


def integer(query: Mapping[str, str], name: str) -> int | None:
    if name not in query:
        return None
    if not re.fullmatch(r"[-+]?[0-9]{1,18}", query[name]):
        raise errors.bad_request(f"{name} must be a whole number, not {query[name][:40]!r}")
    return int(query[name])


async def call_of(
    http: web.BaseRequest, route: Route, storage: RestStorage[Any], user: User, large: LargeObjects
) -> Call:
    verb, query = cast(Verb, route.access.verb), http.query
    request = Request(verb, storage.kind.resource, route.namespace, route.name, route.access.subresource)
    call = Call(replace(request, query=_query(query)) if query else request, user)
    if verb in ("delete", "deletecollection"):
        body = await read_body(http)
        options = _decode(body, _media_type(http), DeleteOptions, call, 0)[0] if body else _deletion(http)
        call.request = replace(call.request, deletion=options)
    elif verb in ("create", "update", "patch"):
        call.request = await _write(http, call, storage, large)
    return call


def _query(query: Mapping[str, str]) -> Query:
    return Query(
        query.get("labelSelector", ""),
        query.get("fieldSelector", ""),
        query.get("resourceVersion", ""),
        query.get("resourceVersionMatch", ""),
        integer(query, "limit") or 0,
        query.get("continue", ""),
        is_on(query.get("allowWatchBookmarks")),
        is_on(query["sendInitialEvents"]) if "sendInitialEvents" in query else None,
        history=is_on(query.get("history")),
    )


def _deletion(http: web.BaseRequest) -> DeleteOptions:
    query = http.query
    return DeleteOptions(
        grace_period_seconds=integer(query, "gracePeriodSeconds"),
        preconditions=Preconditions(uid=query.get("uid"), resource_version=query.get("resourceVersion") or None),
        orphan_dependents=is_on(query["orphanDependents"]) if "orphanDependents" in query else None,
        propagation_policy=query.get("propagationPolicy"),
        dry_run=tuple(query.getall("dryRun", ())),
    )


def _media_type(http: web.BaseRequest) -> str:
    return http.headers.get("Content-Type", "").partition(";")[0].strip().lower()


def _unsupported(accepted: list[str]) -> ApiError:
    return ApiError(
        415, f"the body of the request was in an unknown format - accepted media types include: {', '.join(accepted)}"
    )


async def _write(http: web.BaseRequest, call: Call, storage: RestStorage[Any], large: LargeObjects) -> Request:
    request = call.request
    query = http.query
    media = _media_type(http)
    cls = storage.body_type(request.subresource).type
    if request.verb == "patch":
        is_custom = request.resource.type is CustomObject
        patch_types = [kind.value for kind in PatchType if not (is_custom and kind == PatchType.STRATEGIC)]
        if media not in patch_types:
            raise _unsupported(patch_types)
    if causes := list(_option_causes(http, request.verb, media)):
        raise errors.invalid("meta.k8s.io", f"{request.verb.title()}Options", "", causes)
    agent = "".join(filter(str.isprintable, http.headers.get("User-Agent", "").partition("/")[0]))
    request = replace(
        request,
        manager=query.get("fieldManager") or agent[:_LONGEST_MANAGER] or "unknown",
        dry_run="dryRun" in query,
        field_validation=query.get("fieldValidation") or "Warn",
    )
    body = await read_body(http)
    if storage.kind.spelling and media != YAML:
        call.body = body
    call.size = len(body)
    compute = large.compute_for(call.size)
    if request.verb != "patch":
        decoder = storage.decoder if call.size < LARGE_BYTES and cls is storage.kind.resource.type else None
        obj, document = await compute(_decode, body, media, cls, call, storage.kind.minor, decoder)
        return replace(request, body=obj, document=document)
    is_yaml = media == PatchType.APPLY
    document = await (compute(_parse_yaml, body, call) if is_yaml else compute(json.parse, body, call.notice))
    return replace(request, patch=Patch(PatchType(media), document, is_on(query.get("force"))))


def _option_causes(http: web.BaseRequest, verb: Verb, media: str) -> Causes:
    query, at = http.query, FieldPath("fieldManager")
    manager = query.get("fieldManager", "")
    if verb == "patch" and media == PatchType.APPLY and not manager:
        yield at.required("apply needs the name of its manager")
    if verb == "patch" and media != PatchType.APPLY and "force" in query:
        yield FieldPath("force").forbidden("only apply can be forced")
    if len(manager) > _LONGEST_MANAGER:
        yield at.too_long(_LONGEST_MANAGER)
    if not manager.isprintable():
        yield at.invalid("must be printable", manager)
    for value in query.getall("dryRun", ()):
        yield from one_of(value, ("All",), FieldPath("dryRun"))
    yield from one_of(query.get("fieldValidation") or None, ("Ignore", "Strict", "Warn"), FieldPath("fieldValidation"))


def _parse_yaml(body: bytes, call: Call) -> Json:
    """Parse a YAML body. JSON takes a quicker path, unless a duplicate key or an escape would read differently."""
    if body.lstrip().startswith(b"{") and not _NOT_YAML_ESCAPE.search(body):
        duplicates: list[str] = []
        with suppress(ApiError):  # A YAML map can open with a brace too.
            document = json.parse(body, duplicates.append)
            if not duplicates:
                return document
    from wherry.api.codecs import yaml

    return yaml.parse(body, call.notice)


def _decode(
    body: bytes, media: str, cls: type[S], call: Call, minor: int, decoder: SharingDecoder[S] | None = None
) -> tuple[S, Json]:
    """Decode a body, and return both the struct and the JSON that it was made from."""
    accepted = [JSON, YAML] if cls is CustomObject else [JSON, YAML, PROTOBUF]
    if media and media not in accepted:
        raise _unsupported(accepted)
    if media == PROTOBUF:
        api_version, kind, message = protobuf.unwrap(body)
        plain = protobuf.read(message, schema_of(cls, minor)) | {"apiVersion": api_version, "kind": kind}
    elif media == YAML:
        plain = json.with_whole_numbers(_parse_yaml(body, call))
    else:
        plain = json.parse(body, call.notice)
    may_share = decoder and not absent_from(minor).is_in_plain(plain, cls)
    shared = decoder.decode_clean(json.encode(plain)) if decoder and may_share else None
    return shared or json.from_plain(plain, cls, call.notice, minor=minor), plain
