"""Serves API discovery: `/api`, `/apis` and the paths of their groups and versions."""

from collections.abc import Mapping

from aiohttp import web

from wherry.api import errors
from wherry.api.codecs import json, protobuf
from wherry.api.types import apidiscovery, meta
from wherry.server import discovery
from wherry.server.api import ApiServer
from wherry.server.http import replies
from wherry.server.http.negotiation import DISCOVERY, JSON, negotiate
from wherry.server.http.resources import StreamingSubresource

_AGGREGATED = f"{JSON};g=apidiscovery.k8s.io;v=v2;as={DISCOVERY}"


class DiscoveryHandler:
    def __init__(self, server: ApiServer, streams: Mapping[tuple[str, str], StreamingSubresource]) -> None:
        self._server, self._streams = server, streams
        self._generation = -1
        self._listings: dict[str, dict[str, meta.APIResourceList]] = {}

    def listings(self) -> Mapping[str, Mapping[str, meta.APIResourceList]]:
        """Return the resource lists, by group and version."""
        registry = self._server.registry
        if self._generation != registry.generation:
            streams = {key: (stream.kind, stream.verbs) for key, stream in self._streams.items()}
            self._generation = registry.generation
            self._listings = {
                group: {name: discovery.resource_list(storages, streams) for name, storages in versions.items()}
                for group, versions in discovery.grouped(registry).items()
            }
            for (group, name), delegate in sorted(
                registry.delegates.items(), key=lambda each: -each[1].spec.version_priority
            ):
                unavailable = meta.APIResourceList(group_version=f"{group}/{name}")
                self._listings.setdefault(group, {})[name] = (delegate.listing or unavailable).replace(
                    kind="APIResourceList" if delegate.listing else "", group_version=unavailable.group_version
                )
        return self._listings

    async def api(self, http: web.BaseRequest) -> web.StreamResponse:
        """Serve any path from `/api` and `/apis` down to a group's version."""
        root, *parts = http.path.strip("/").split("/")
        listings = {group: versions for group, versions in self.listings().items() if bool(group) == (root == "apis")}
        if not parts:
            return await self._root(http, listings)
        if root == "api":
            parts.insert(0, "")  # The core group has no name.
        group = parts[0]
        name = parts[1] if len(parts) > 1 else ""
        if group not in listings or (name and name not in listings[group]):
            raise errors.no_such_path()
        if name:
            return await replies.send_struct(http, listings[group][name])
        described = discovery.api_group(group, listings[group])
        return await replies.send_struct(http, described.replace(kind="APIGroup", api_version="v1"))

    async def _root(
        self, http: web.BaseRequest, listings: Mapping[str, Mapping[str, meta.APIResourceList]]
    ) -> web.StreamResponse:
        accepted = negotiate(http.headers.get("Accept", ""), (DISCOVERY,))
        if accepted.view:
            return await self._aggregated(http, listings, accepted.media)
        if "" in listings:
            address = meta.ServerAddressByClientCIDR(client_cidr="0.0.0.0/0", server_address=http.host)
            versions = meta.APIVersions(kind="APIVersions", versions=("v1",), server_address_by_client_cidrs=(address,))
            return await replies.send_struct(http, versions)
        groups = tuple(discovery.api_group(group, versions) for group, versions in listings.items())
        return await replies.send_struct(http, meta.APIGroupList(kind="APIGroupList", api_version="v1", groups=groups))

    async def _aggregated(
        self, http: web.BaseRequest, listings: Mapping[str, Mapping[str, meta.APIResourceList]], media: str
    ) -> web.StreamResponse:
        groups = [
            apidiscovery.APIGroupDiscovery(
                metadata=meta.ObjectMeta(name=group),
                versions=tuple(
                    discovery.aggregated(listing, names_own_kinds=not discovery.is_built_in(group))
                    for listing in versions.values()
                ),
            )
            for group, versions in listings.items()
        ]
        api_version = apidiscovery.APIGroupDiscovery.API_VERSION
        body = json.encode({"kind": DISCOVERY, "apiVersion": api_version, "metadata": {}, "items": groups})
        if media != JSON:
            body = protobuf.wrap(
                api_version, DISCOVERY, b"".join(protobuf.tagged(2, protobuf.encode(g)) for g in groups)
            )
        return await replies.cacheable(http, body, _AGGREGATED.replace(JSON, media))
