"""Passes requests on: to aggregated APIs, and through the `proxy` subresource of pods, services and nodes."""

import asyncio
import ipaddress
import re
import ssl
from urllib.parse import quote

import aiohttp
from aiohttp import web
from yarl import URL

from wherry.api import errors
from wherry.api.errors import ApiError
from wherry.api.requests import User
from wherry.api.types.core import NodeProxyOptions, Pod, PodProxyOptions, ServiceProxyOptions
from wherry.api.types.objects import resource_of
from wherry.pki import tls
from wherry.server.api import ApiServer
from wherry.server.call import Call
from wherry.server.chains.admission import Attributes
from wherry.server.egress.delegate import Delegate, identity_headers
from wherry.server.egress.outbound import Target
from wherry.server.http.bodies import read_body
from wherry.server.http.pods import Dial, forwarded_headers, to_node
from wherry.server.http.resources import StreamingSubresource
from wherry.server.http.routes import Route
from wherry.wire.relay import relay

_KUBELET_PORT = "10250"
_CONNECT_SECONDS = 30
_LARGEST_PAGE = 16 * 2**20
_VERBS = ("create", "delete", "get", "patch", "update")
_HOP_BY_HOP = ("connection", "keep-alive", "transfer-encoding", "content-length", "upgrade", "te", "trailer")
_ROOTED_LINK = re.compile(rb"""(\s(?:href|src|(?:form)?action|cite|poster)=["'])(?=/(?!/))""", re.IGNORECASE)


def _unreachable(target: Target, error: Exception) -> ApiError:
    return ApiError(503, f"error trying to reach service at {target}: {error or 'no answer in time'}")


async def _relay(
    http: web.BaseRequest,
    target: Target,
    path: str,
    headers: list[tuple[str, str]],
    context: ssl.SSLContext | None,
    name: str | None = None,
) -> web.StreamResponse:
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            connection = await asyncio.open_connection(target.host, target.port, ssl=context, server_hostname=name)
    except OSError as error:
        raise _unreachable(target, error) from None
    return await relay(http, *connection, path, [("Host", str(target)), *headers])


async def _pass_body(answer: aiohttp.ClientResponse, response: web.StreamResponse, prefix: str) -> None:
    held = bytearray()
    async for chunk in answer.content.iter_any():
        held += chunk
        if answer.content_type != "text/html" or len(held) > _LARGEST_PAGE:
            await response.write(bytes(held))
            held.clear()
    await response.write_eof(_ROOTED_LINK.sub(lambda link: link[1] + prefix.encode(), held))


async def to_delegate(http: web.BaseRequest, delegate: Delegate, user: User) -> web.StreamResponse:
    if not delegate.listing:
        raise ApiError(503, "the server is currently unable to handle the request: its APIService is not available")
    headers = [*forwarded_headers(http), *identity_headers(user)]
    return await _relay(http, delegate.target(), http.rel_url.raw_path_qs, headers, delegate.tls, delegate.server_name)


def _split(name: str) -> tuple[str, str, str]:
    """Split `[scheme:]name[:port]` into its three parts."""
    parts = name.split(":")
    scheme, name, port = parts if len(parts) == 3 else ("", *parts, "")[:3]
    if len(parts) > 3 or not name or scheme not in ("", "http", "https"):
        raise errors.bad_request("write what to proxy to as name, name:port, or https:name:port")
    return scheme or "http", name, port


class Proxies:
    def __init__(self, server: ApiServer, dial: Dial) -> None:
        self._server, self._dial = server, dial

    def streams(self) -> dict[tuple[str, str], StreamingSubresource]:
        return {
            (f"{kind.lower()}s", "proxy"): StreamingSubresource(f"{kind}ProxyOptions", _VERBS, self._serve)
            for kind in ("Node", "Pod", "Service")
        }

    async def _serve(self, http: web.BaseRequest, route: Route, call: Call) -> web.StreamResponse:
        resource, raw_path = route.access.resource, http.rel_url.raw_path
        scheme, name, port = _split(route.name)
        path = f"/{route.rest}/" if route.rest and raw_path.endswith("/") else f"/{route.rest}"
        query = f"?{http.rel_url.raw_query_string}" if http.query_string else ""
        options = {"nodes": NodeProxyOptions, "pods": PodProxyOptions, "services": ServiceProxyOptions}[resource]
        await self._server.admission.admit(
            Attributes(call, "CONNECT", options(kind=options.__name__, api_version="v1", path=path))
        )
        if resource == "nodes":
            if port not in ("", _KUBELET_PORT):
                raise errors.bad_request(
                    f"only a node's kubelet can be reached: leave the port out, or say {_KUBELET_PORT}"
                )
            return await to_node(self._server, self._dial, http, name, path + query)
        if resource == "pods":
            target = self._pod(route.namespace, name, port)
        else:
            target = self._server.outbound.resolve(
                route.namespace, name, int(port) if port.isdecimal() else port, only_pods=True
            )
        if not route.rest and not raw_path.endswith("/") and http.method in ("GET", "HEAD"):  # For relative links.
            return web.Response(status=301, headers={"Location": f"{raw_path}/{query}"})
        # As upstream does, it takes any certificate: a pod's names no address that the server could check.
        context = tls.unverified() if scheme == "https" else None
        if "Upgrade" in http.headers:
            return await _relay(http, target, path + query, forwarded_headers(http), context)
        prefix = f"/api/v1/namespaces/{quote(route.namespace)}/{resource}/{quote(route.name, ':')}/proxy"
        return await self._fetch(http, target, URL(f"{scheme}://{target}{path}{query}", encoded=True), prefix, context)

    def _pod(self, namespace: str, name: str, port: str) -> Target:
        pod = self._server.registry.peek(Pod, name, namespace)
        if not pod:
            raise errors.not_found(resource_of(Pod), name)
        address = ipaddress.ip_address(pod.status.pod_ip or "0.0.0.0")
        address = getattr(address, "ipv4_mapped", None) or address
        if address.is_unspecified or address.is_loopback or address.is_link_local or address.is_multicast:
            raise errors.bad_request(f"address not allowed: pod {name} has no address of its own")
        declared = next((each.container_port for container in pod.spec.containers for each in container.ports), 80)
        if port and not (port.isdecimal() and 0 < int(port[:6]) < 65536):
            raise errors.bad_request(f"a pod's port is given by its number, not as {port!r}")
        return self._server.outbound.reach(
            Target(str(address), int(port or declared)), pod.spec.node_name, f"pod {name}"
        )

    async def _fetch(
        self, http: web.BaseRequest, target: Target, url: URL, prefix: str, context: ssl.SSLContext | None
    ) -> web.StreamResponse:
        """Proxy a plain request. Redirects and links are rewritten, so that a browser stays behind the proxy."""
        headers = [pair for pair in forwarded_headers(http) if pair[0].lower() not in (*_HOP_BY_HOP, "accept-encoding")]
        headers += [
            ("X-Forwarded-Uri", prefix + url.raw_path),
            ("X-Forwarded-For", http.remote or ""),
            ("Accept-Encoding", "identity"),
        ]
        try:
            answer = await self._server.outbound.session.request(
                http.method,
                url,
                headers=headers,
                data=await read_body(http) or None,
                ssl=context or True,
                allow_redirects=False,
                auto_decompress=False,
                timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            )
        except (aiohttp.ClientError, OSError) as error:
            raise _unreachable(target, error) from None
        async with answer:
            kept = [(name, value) for name, value in answer.headers.items() if name.lower() not in _HOP_BY_HOP]
            response = web.StreamResponse(status=answer.status, headers=kept)
            location = answer.headers.get("Location", "").removeprefix(f"{url.scheme}://{target}")
            if location.startswith("/") and not location.startswith("//"):
                response.headers["Location"] = prefix + location
            await response.prepare(http)
            try:
                await _pass_body(answer, response, prefix)
            except aiohttp.ClientError:
                if http.transport:  # The client must not take half a reply for a whole one.
                    http.transport.close()
            return response
