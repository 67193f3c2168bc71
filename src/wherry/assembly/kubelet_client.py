"""`KubeletClient`: how the API server calls the kubelets of other processes."""

import asyncio
import ssl
from collections.abc import Callable, Mapping, Sequence
from typing import IO, NamedTuple

import aiohttp
from yarl import URL

from wherry.api import version
from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.requests import User
from wherry.api.types.core import Node
from wherry.api.values import Json
from wherry.assembly import listening
from wherry.assembly.certificates import CertificateRotation
from wherry.pki import tls
from wherry.pki.authority import CertificateAuthority
from wherry.server.chains.authorization import MASTERS
from wherry.server.egress.outbound import Target
from wherry.wire.http import Connection

_CALLER = User("kube-apiserver-kubelet-client", (MASTERS,))
_SECONDS = 10


class Trust(NamedTuple):
    context: ssl.SSLContext
    server_name: str | None = None  # What the certificate must name, if not the address that is dialled.


class KubeletClient:
    def __init__(
        self,
        address_types: Sequence[str],
        trust_for: Callable[[Node], Trust],
        usual_port: int = 0,
        stand_in: Callable[[Target], Target | None] = lambda _: None,
    ) -> None:
        """Make a client that calls a node at the first of its addresses that has one of `address_types`."""
        self._address_types, self._trust_for, self._usual_port = address_types, trust_for, usual_port
        self._stand_in = stand_in

    def _address_of(self, node: Node) -> tuple[str, int]:
        name, addresses = node.metadata.name, node.status.addresses
        hosts = [each.address for wanted in self._address_types for each in addresses if each.type == wanted]
        port = node.status.daemon_endpoints.kubelet_endpoint.port or self._usual_port
        if not hosts:
            raise ApiError(503, f"node {name} has no address of the types {', '.join(self._address_types)}")
        if not port:
            raise ApiError(503, f"the kubelet of node {name} has no port")
        local = self._stand_in(Target(hosts[0], port))
        return (local.host, local.port) if local else (hosts[0], port)

    async def dial(self, node: Node) -> Connection:
        host, port = self._address_of(node)
        trust = self._trust_for(node)
        try:
            opening = asyncio.open_connection(host, port, ssl=trust.context, server_hostname=trust.server_name)
            return await asyncio.wait_for(opening, _SECONDS)
        except OSError as error:
            why = str(error) or "no answer"
            raise ApiError(503, f"the kubelet of {node.metadata.name} cannot be reached at {host}: {why}") from None

    async def call(
        self,
        node: Node,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: IO[bytes] | None = None,
        seconds: float = _SECONDS,
    ) -> bytes:
        """Return the body of a kubelet's reply. Raises ApiError."""
        host, port = self._address_of(node)
        url, trust = URL.build(scheme="https", host=host, port=port, path=path, query=query), self._trust_for(node)
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(seconds)) as session,
                session.request(
                    method, url, data=body, ssl=trust.context, server_hostname=trust.server_name, allow_redirects=False
                ) as response,
            ):
                reply = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise ApiError(503, f"the kubelet of {node.metadata.name} does not answer: {error}") from None
        if response.status >= 300:
            raise ApiError(502, f"the kubelet of {node.metadata.name} says: {reply[:500].decode(errors='replace')}")
        return reply

    async def summary(self, node: Node) -> Json | None:
        """Return the node's `/stats/summary`, or None if it does not answer."""
        try:
            return json.parse(await self.call(node, "GET", "/stats/summary"))
        except ApiError:
            return None


class ClusterTrust:
    """Decides how a kubelet's certificate is checked.

    wherry's kubelet must show one from the cluster's authority that bears its node's name.

    Upstream's kubelet usually signs its own, and so is taken at its address, as upstream's API server takes it.
    """

    def __init__(self, authority: CertificateAuthority, rotation: CertificateRotation) -> None:
        self._authority = authority
        self._issue()
        rotation.also.append(self._issue)

    def _issue(self) -> None:
        config = listening.kubeconfig(self._authority, "", _CALLER)
        self._verifying, self._unverified = config.tls(), tls.unverified()
        tls.present(self._unverified, config.certificate, config.key)

    def __call__(self, node: Node) -> Trust:
        is_ours = version.is_wherry(node.status.node_info.kubelet_version)
        return Trust(self._verifying if is_ours else self._unverified, node.metadata.name)
