"""Serves the OpenAPI documents. Each is built when it is first asked for, and kept until its resources change."""

import asyncio
import hashlib
from collections.abc import Callable
from functools import partial

from aiohttp import web

from wherry.api.codecs import json
from wherry.api.level import ApiLevel
from wherry.server import discovery
from wherry.server.api import ApiServer
from wherry.server.http import replies
from wherry.server.http.negotiation import JSON, not_acceptable
from wherry.server.openapi import documents, gnostic
from wherry.server.openapi.documents import Endpoints


def _digest(storages: Endpoints, level: ApiLevel) -> str:
    """Compute a document's hash without building the document."""
    described = [(repr(each.kind.resource), each.subresources, each.published) for each in storages]
    return hashlib.sha256(json.encode([level.git_version, described])).hexdigest().upper()


class OpenApi:
    def __init__(self, server: ApiServer) -> None:
        self._server = server
        self._built: dict[str, tuple[Endpoints, bytes]] = {}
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
            return replies.cacheable(http, await self._document(f"v2 {media}", everything, self._v2[media]), media)
        if generation == "v3" and not path:
            digests = {key: _digest(each, self._server.level) for key, each in groups.items()}
            index = {key: {"serverRelativeURL": f"/openapi/v3/{key}?hash={each}"} for key, each in digests.items()}
            for group, name in (key for key, delegate in self._server.registry.delegates.items() if delegate.listing):
                index[f"apis/{group}/{name}"] = {"serverRelativeURL": f"/openapi/v3/apis/{group}/{name}"}
            return replies.cacheable(http, json.encode({"paths": index}), JSON)
        if generation != "v3" or path not in groups:
            return replies.text("404 page not found\n", 404)
        if "json" not in accept and "*" not in accept:
            raise not_acceptable("OpenAPI 3 is served as application/json only")
        build = partial(documents.v3, self._server.level)
        return replies.cacheable(http, await self._document(path, groups[path], build), JSON)

    async def _document(self, key: str, storages: Endpoints, build: Callable[[Endpoints], bytes]) -> bytes:
        built = self._built.get(key)
        if not built or built[0] != storages:
            built = self._built[key] = storages, await asyncio.to_thread(build, storages)
        return built[1]
