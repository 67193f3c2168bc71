"""Calls kubelets as the `--kubelet-…` flags say."""

import asyncio

from wherry.api.errors import ApiError
from wherry.api.types.core import Node
from wherry.cluster.components.apiserver.options import client_pair
from wherry.cluster.components.flags import Flags
from wherry.cluster.listening import AGENT_PORT
from wherry.pki import tls
from wherry.wire.http import Connection

_USUAL_ORDER = ("Hostname", "InternalDNS", "InternalIP", "ExternalDNS", "ExternalIP")
_SECONDS = 10


class Kubelets:
    """Without an authority for them, a kubelet is taken at its address."""

    def __init__(self, flags: Flags) -> None:
        self._order = flags.items("kubelet-preferred-address-types") or _USUAL_ORDER
        self._tls = tls.unverified()
        if flags.text(name := "kubelet-certificate-authority"):
            with flags.blamed(name):
                self._tls = tls.trusting(flags.file(name) or b"empty")
        if pair := client_pair(flags, "kubelet-client-certificate", "kubelet-client-key"):
            tls.present(self._tls, pair.certificate, pair.key)

    async def dial(self, node: Node) -> Connection:
        name, port = node.metadata.name, node.status.daemon_endpoints.kubelet_endpoint.port or AGENT_PORT
        hosts = [each.address for wanted in self._order for each in node.status.addresses if each.type == wanted]
        if not hosts:
            raise ApiError(503, f"node {name} has no address of the types {', '.join(self._order)}")
        try:
            return await asyncio.wait_for(asyncio.open_connection(hosts[0], port, ssl=self._tls), _SECONDS)
        except OSError as error:
            why = str(error) or "no answer"
            raise ApiError(503, f"the kubelet of {name} cannot be reached at {hosts[0]}: {why}") from None
