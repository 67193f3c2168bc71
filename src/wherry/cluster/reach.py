"""Calls the agents of nodes in other processes, at their own ports."""

import asyncio
import ssl

import aiohttp
from yarl import URL

from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.requests import User
from wherry.api.types.core import Node
from wherry.api.values import Json
from wherry.cluster import listening
from wherry.cluster.certificates import Renewal
from wherry.pki import tls
from wherry.pki.authority import Authority
from wherry.server.authz.access import MASTERS
from wherry.wire.http import Connection

_CALLER = User("kube-apiserver-kubelet-client", (MASTERS,))
_SECONDS = 10


def _door_of(node: Node) -> tuple[str, int]:
    address = next((each.address for each in node.status.addresses if each.type == "InternalIP"), "")
    port = node.status.daemon_endpoints.kubelet_endpoint.port
    if not (address and port):
        raise ApiError(503, f"the agent of node {node.metadata.name} has no port")
    return address, port


class Reach:
    """wherry's agent must show a certificate of the cluster's that bears its node's name.

    A kubelet usually signs its own, and so is taken at its address, as upstream's API server takes it.
    """

    def __init__(self, authority: Authority, renewal: Renewal) -> None:
        self._authority = authority
        self._issue()
        renewal.also.append(self._issue)

    def _issue(self) -> None:
        config = listening.kubeconfig(self._authority, "", _CALLER)
        self._strict, self._trusting = config.tls(), tls.unverified()
        tls.present(self._trusting, config.certificate, config.key)

    def _tls(self, node: Node) -> ssl.SSLContext:
        return self._strict if node.status.node_info.kubelet_version.endswith("+wherry") else self._trusting

    async def dial(self, node: Node) -> Connection:
        name = node.metadata.name
        try:
            opening = asyncio.open_connection(*_door_of(node), ssl=self._tls(node), server_hostname=name)
            return await asyncio.wait_for(opening, _SECONDS)
        except OSError as error:
            raise ApiError(503, f"the agent of node {name} cannot be reached: {error or 'no answer'}") from None

    async def summary(self, node: Node) -> Json | None:
        """None if the node does not answer."""
        try:
            address, port = _door_of(node)
            url = URL.build(scheme="https", host=address, port=port, path="/stats/summary")
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_SECONDS), raise_for_status=True) as session,
                session.get(url, ssl=self._tls(node), server_hostname=node.metadata.name) as response,
            ):
                return json.parse(await response.read())
        except (aiohttp.ClientError, OSError, ApiError):
            return None
