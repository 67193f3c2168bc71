"""Judges a Gateway and its listeners, before any route is attached."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from wherry.api import selectors
from wherry.api.types.objects import CustomObject
from wherry.routing import hosts
from wherry.routing.gateway.conditions import Fault
from wherry.routing.gateway.grants import Grants
from wherry.routing.gateway.types import GROUP, GatewaySpec, ListenerSpec, Reference
from wherry.routing.model import Bind, KeyPair, Listener, Protocol
from wherry.routing.references import Lookups, Unresolved

_KINDS = {"HTTP": ("HTTPRoute", "GRPCRoute"), "HTTPS": ("HTTPRoute", "GRPCRoute"), "TLS": ("TLSRoute",)}


@dataclass
class JudgedListener:
    spec: ListenerSpec
    kinds: tuple[str, ...] = ()
    certificates: tuple[KeyPair, ...] = ()
    refusal: Fault | None = None  # Why it is not accepted.
    bad_reference: Fault | None = None
    conflict: Fault | None = None
    attached: set[str] = field(default_factory=set)  # The UIDs of its routes.

    @property
    def protocol(self) -> Protocol:
        if self.spec.protocol == "TLS":
            return "Passthrough" if self.spec.tls.mode == "Passthrough" else "Terminate"
        return "HTTP" if self.spec.protocol == "HTTP" else "HTTPS"

    @property
    def obstacle(self) -> Fault | None:
        """Why it cannot be served."""
        lacks_certificate = self.protocol in ("HTTPS", "Terminate") and not self.certificates
        return self.refusal or (self.bad_reference if lacks_certificate else None)

    def admits(self, kind: str, is_neighbour: bool, namespace_labels: Mapping[str, str]) -> bool:
        """Tell whether a route may attach. A neighbour is in the Gateway's own namespace."""
        allowed = self.spec.allowed_routes.namespaces
        if allowed.from_ == "Selector":
            return kind in self.kinds and selectors.of(allowed.selector).matches(namespace_labels)
        return kind in self.kinds and (allowed.from_ == "All" or (allowed.from_ == "Same" and is_neighbour))


@dataclass
class JudgedGateway:
    object: CustomObject
    listeners: list[JudgedListener]
    addresses: tuple[str, ...]  # Where it is served. An empty one stands for all of the proxy's machine.
    refusal: Fault | None = None
    no_address: Fault | None = None

    @property
    def served(self) -> list[JudgedListener]:
        return [] if self.refusal else [each for each in self.listeners if not each.obstacle]

    def binds(self, listener: JudgedListener) -> list[Bind]:
        return [Bind(address, listener.spec.port) for address in self.addresses]

    def model(self) -> tuple[Listener, ...]:
        return tuple(
            Listener(bind, each.protocol, each.spec.hostname, each.certificates)
            for each in self.served
            for bind in self.binds(each)
        )

    def closer_hosts(self, listener: JudgedListener) -> tuple[str, ...]:
        """Return the hosts that other listeners of the port take from this one, even if they cannot be served."""
        own = listener.spec
        others = (each.spec.hostname for each in self.listeners if each.spec.port == own.port)
        return tuple(host for host in others if host != own.hostname and own.hostname in hosts.covering(host))


class Ports:
    """Knows what each port speaks. Listeners of any Gateway share a port if all of them have TLS, or none."""

    def __init__(self, ingress_ports: tuple[int, int] | None, reserved: Collection[int]) -> None:
        self._reserved = reserved
        self._holders: dict[Bind, tuple[bool, str]] = {}
        if ingress_ports:
            plain, secure = (Bind("", port) for port in ingress_ports)
            self._holders = {plain: (False, "Ingresses"), secure: (True, "Ingresses")}

    def claim(self, gateway: JudgedGateway, listener: JudgedListener) -> None:
        port, has_tls = listener.spec.port, listener.protocol != "HTTP"
        if port in self._reserved:
            listener.refusal = Fault("PortUnavailable", f"the nodes need port {port} themselves. Choose another")
            return
        for bind in gateway.binds(listener):
            claim = has_tls, f"the Gateway {'/'.join(gateway.object.key)}"
            is_tls_port, holder = self._holders.setdefault(bind, claim)
            if is_tls_port != has_tls:
                spoken = "TLS" if is_tls_port else "plain HTTP"
                listener.conflict = Fault("ProtocolConflict", f"{bind} is for {spoken}, as {holder} had it first")
                listener.refusal = listener.conflict


def judge_listeners(gateway: CustomObject, spec: GatewaySpec, grants: Grants, lookups: Lookups) -> list[JudgedListener]:
    listeners = [_judge(gateway, spec, each, grants, lookups) for each in spec.listeners]
    known = [each for each in listeners if each.spec.protocol in _KINDS]
    for listener in known:
        for other in (each for each in known if each is not listener and each.spec.port == listener.spec.port):
            if (other.protocol == "HTTP") != (listener.protocol == "HTTP"):
                listener.conflict = Fault("ProtocolConflict", f"the listener {other.spec.name} has another protocol")
            elif other.spec.hostname == listener.spec.hostname:
                listener.conflict = Fault("HostnameConflict", f"the listener {other.spec.name} has the same host name")
        listener.refusal = listener.refusal or listener.conflict
    return listeners


def _judge(
    gateway: CustomObject, whole: GatewaySpec, spec: ListenerSpec, grants: Grants, lookups: Lookups
) -> JudgedListener:
    listener = JudgedListener(spec)
    if spec.protocol not in _KINDS:
        listener.refusal = Fault("UnsupportedProtocol", f"the protocol must be one of {', '.join(_KINDS)}")
        return listener
    if not 0 < spec.port < 2**16 or (spec.hostname and not hosts.is_valid(spec.hostname)):
        listener.refusal = Fault("UnsupportedValue", "the port or the host name is not valid")
    asked = [(each.group, each.kind) for each in spec.allowed_routes.kinds]
    listener.kinds = tuple(kind for kind in _KINDS[spec.protocol] if not asked or (GROUP, kind) in asked)
    if len(listener.kinds) < len(set(asked)):
        carried = " and ".join(_KINDS[spec.protocol])
        listener.bad_reference = Fault("InvalidRouteKinds", f"a listener for {spec.protocol} carries only {carried}")
    if listener.protocol in ("HTTPS", "Terminate"):
        if whole.tls.frontend:
            listener.refusal = Fault(
                "UnsupportedValue", "wherry cannot check clients' certificates, so it stays closed"
            )
        try:
            references = spec.tls.certificate_refs or (Reference(),)
            listener.certificates = tuple(_certificate(gateway, each, grants, lookups) for each in references)
        except Fault as fault:
            listener.bad_reference = fault
    return listener


def _certificate(gateway: CustomObject, reference: Reference, grants: Grants, lookups: Lookups) -> KeyPair:
    if reference.group or reference.kind not in ("", "Secret") or not reference.name:
        raise Fault("InvalidCertificateRef", "tls.certificateRefs must name a Secret")
    try:
        return lookups.key_pair(grants.follow(gateway, reference, "Secret"))
    except Unresolved as why:
        raise Fault("InvalidCertificateRef", str(why)) from None
