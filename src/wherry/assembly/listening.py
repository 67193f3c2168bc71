"""The API's socket, its certificate, and the kubeconfig that leads to it."""

import errno
import ipaddress
import logging
import os
import socket

from wherry.api.requests import User
from wherry.config.addresses import is_shareable
from wherry.config.errors import SetupError
from wherry.config.settings import Settings
from wherry.pki.authority import CertificateAuthority
from wherry.pki.kubeconfig import Kubeconfig
from wherry.server.chains.authorization import MASTERS

log = logging.getLogger(__name__)

ADMINISTRATOR = User("wherry-admin", (MASTERS,))
KUBELET_PORT = 10250
COMPONENT_PORTS = {"kube-controller-manager": 10257, "kube-scheduler": 10259}  # For their metrics.
_IN_CLUSTER_NAMES = (
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
)
_REMEDIES = {
    errno.EADDRINUSE: "the port is in use. Stop the other program, or pass --port 0",
    errno.EACCES: "only root may use that port. Pass --port 6443",
    errno.EADDRNOTAVAIL: "this machine has no such address, or it is down. Pass --listen with one that it has",
}


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _listener(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return socket.create_server((address, port), family=family, backlog=1024)


def bind(settings: Settings) -> socket.socket:
    try:
        return _listener(settings.listen, settings.port)
    except OSError as error:
        why = _REMEDIES.get(error.errno or 0, error.strerror)
        raise SetupError(f"cannot listen on {_bracketed(settings.listen)}:{settings.port}: {why}") from None


def _inside_address(settings: Settings) -> str:
    """Where the machine's own pods and nodes find the API."""
    return str(settings.addresses().machine) if settings.runtime == "containerd" and settings.nodes else ""


def bind_inside(settings: Settings) -> list[socket.socket]:
    from wherry.wire.forwarding import bound

    address = _inside_address(settings)
    try:
        is_needed = address and settings.listen not in (address, "::" if ":" in address else "0.0.0.0")
        return [bound(socket.SOCK_STREAM, address, settings.port)] if is_needed else []
    except OSError as error:
        why = _REMEDIES.get(error.errno or 0, error.strerror)
        raise SetupError(
            f"cannot listen on {_bracketed(address)}:{settings.port}, where pods find the API: {why}"
        ) from None


def bind_kubelet(settings: Settings, node_address: str) -> socket.socket | None:
    """Open the kubelet's own port, if it is to have one.

    Unless a port is asked for, the kubelet is no easier to reach than the API, and yields its port to another
    cluster's.
    """
    asked, is_private = settings.node.port, ipaddress.ip_address(settings.listen).is_loopback
    if asked == 0 or (asked is None and is_private):
        return None
    is_of_its_family = (":" in settings.listen) == (":" in node_address)
    address, port = settings.listen if is_of_its_family and not is_private else node_address, asked or KUBELET_PORT
    try:
        return _listener(address, port)
    except OSError as error:
        why = f"the kubelet cannot listen on {_bracketed(address)}:{port}: {os.strerror(error.errno or 0)}"
    if asked:
        raise SetupError(f"{why}. Set node.port to another port, or to 0 for none")
    log.warning("%s. It goes on without a port of its own: set node.port to give it one", why)
    return None


def local_address(settings: Settings) -> str:
    """Where a client on this machine finds the API."""
    address = ipaddress.ip_address(settings.listen)
    return settings.listen if not address.is_unspecified else "::1" if address.version == 6 else "127.0.0.1"


def advertised_address(settings: Settings) -> str:
    """Where pods and other machines find the API. Empty if nothing but this machine's own programs can."""
    address = ipaddress.ip_address(settings.advertise_address or settings.listen)
    if address.is_unspecified and settings.runtime == "containerd":
        from wherry.host.facts import default_address

        stated = (each for each in settings.node_ip.split(",") if each and (":" in each) == (address.version == 6))
        return next(stated, "") or default_address(address.version) or _inside_address(settings)
    return str(address) if is_shareable(address) else _inside_address(settings)


def service_endpoint(settings: Settings) -> str:
    """Where the `kubernetes` Service leads. Packets to a Service cannot change their family on the way."""
    address = advertised_address(settings)
    is_primary = (":" in address) == (settings.addresses().version == 6)
    return address if is_primary else _inside_address(settings) or address


def inside_url(settings: Settings) -> str:
    return f"https://{_bracketed(str(settings.addresses().machine))}:{settings.port}"


def url(settings: Settings, port: int) -> str:
    return f"https://{_bracketed(local_address(settings))}:{port}"


def hosts(settings: Settings) -> list[str]:
    """Every name and address under which a client may ask for the API."""
    service = settings.server.service_networks()[0][1]
    own = (
        advertised_address(settings),
        local_address(settings),
        _inside_address(settings),
        settings.advertise_address,
        *settings.node_ip.split(","),
        settings.node_name,
    )
    return ["localhost", "127.0.0.1", "::1", *_IN_CLUSTER_NAMES, str(service), *filter(None, own), *settings.tls_san]


def kubeconfig(authority: CertificateAuthority, server: str, user: User = ADMINISTRATOR) -> Kubeconfig:
    credential = authority.for_client(user)
    return Kubeconfig(server, authority.certificate, credential.certificate, credential.key)
