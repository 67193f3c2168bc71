"""Serves the OpenAPI documents. Each is built when it is first asked for, and kept until its resources change."""

import asyncio
import hashlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from aiohttp import web

from wherry.api.codecs import json
from wherry.server import discovery
from wherry.server.api import ApiServer
from wherry.server.http import replies
from wherry.server.http.negotiation import JSON, not_acceptable
from wherry.server.openapi import documents, gnostic
from wherry.server.openapi.documents import Endpoints
from wherry.server.registry import RestStorage


class _Document(NamedTuple):
    storages: Endpoints
    body: bytes
    tag: str


def _built(storages: Endpoints, build: Callable[[Endpoints], bytes]) -> _Document:
    body = build(storages)
    return _Document(storages, body, replies.entity_tag(body))


def _digest(described: object) -> str:
    return hashlib.sha256(json.encode(described)).hexdigest().upper()


class OpenApi:
    def __init__(self, server: ApiServer) -> None:
        self._server = server
        self._built: dict[str, _Document] = {}
        self._digests: dict[RestStorage[Any], str] = {}
        self._v2 = {media: documents.V2(server.level, in_protobuf=media != JSON) for media in (JSON, gnostic.MEDIA)}

    async def handle(self, http: web.BaseRequest) -> web.StreamResponse:
        groups = {
            f"apis/{group}/{name}" if group else f"api/{name}": storages
            for group, versions in discovery.grouped(self._server.registry).items()
            for name, storages in versions.items()
        }
        self._built = {key: built for key, built in self._built.items() if key in groups or key.startswith("v2")}
        generation, _, path = http.path.strip("/").removeprefix("openapi/").partition("/")
        accept = http.headers.get("Accept", "") or "*/*"
        wants_protobuf = "protobuf" in accept.partition(",")[0]
        if generation == "v2" and not path:
            everything = [storage for storages in groups.values() for storage in storages]
            media = gnostic.MEDIA if wants_protobuf else JSON
            return await self._send(http, f"v2 {media}", everything, self._v2[media], media)
        if generation == "v3" and not path:
            digests = await asyncio.to_thread(self._digests_of, groups)
            index = {key: {"serverRelativeURL": f"/openapi/v3/{key}?hash={each}"} for key, each in digests.items()}
            for group, name in (key for key, delegate in self._server.registry.delegates.items() if delegate.listing):
                index[f"apis/{group}/{name}"] = {"serverRelativeURL": f"/openapi/v3/apis/{group}/{name}"}
            return await replies.cacheable(http, json.encode({"paths": index}), JSON)
        if generation != "v3" or path not in groups:
            return replies.text("404 page not found\n", 404)
        if "json" not in accept and "*" not in accept:
            raise not_acceptable("OpenAPI 3 is served as application/json only")
        build = partial(documents.v3, self._server.level)
        return await self._send(http, path, groups[path], build, JSON)

    def _digests_of(self, groups: Mapping[str, Endpoints]) -> dict[str, str]:
        """Compute each document's hash without building the document."""
        own = self._digests = {
            each: self._digests.get(each) or _digest([repr(each.kind.resource), each.subresources, each.published])
            for storages in groups.values()
            for each in storages
        }
        version = self._server.level.git_version
        return {key: _digest([version, *map(own.get, storages)]) for key, storages in groups.items()}

    async def _send(
        self, http: web.BaseRequest, key: str, storages: Endpoints, build: Callable[[Endpoints], bytes], media: str
    ) -> web.StreamResponse:
        built = self._built.get(key)
        if not built or built.storages != storages:
            built = self._built[key] = await asyncio.to_thread(_built, storages, build)
        return await replies.cacheable(http, built.body, media, built.tag)
