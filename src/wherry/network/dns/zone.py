"""Which records the cluster has under a name, to version 1.1.0 of the Kubernetes DNS specification. Pure."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

import dns.exception
import dns.name
import dns.reversename
from dns.name import Name
from dns.rcode import Rcode
from dns.rdata import Rdata, get_rdata_class
from dns.rdataclass import IN
from dns.rdatatype import RdataType

from wherry.api.types.core import Service, ServicePort
from wherry.api.types.discovery import EndpointPort
from wherry.frozen import Frozen
from wherry.network.dns.directory import Directory, EndpointHost, cluster_addresses
from wherry.network.dns.messages import DnsAnswer, ResourceRecord

TTL = 5  # Asking again is cheap: the server is on the pod's own node.
_SPECIFICATION = "1.1.0"


class _Target(NamedTuple):
    """An address of a Service. Its label is empty if it is a cluster IP."""

    label: str
    address: str
    ports: Sequence[ServicePort | EndpointPort]

    @staticmethod
    def of(host: EndpointHost) -> "_Target":
        return _Target(host.hostname or host.address.replace(".", "-").replace(":", "-"), host.address, host.ports)


class _Found(NamedTuple):
    """A name that exists, though perhaps only because there are names below it."""

    data: Iterable[Rdata] = ()
    additional: Sequence[ResourceRecord] = ()


def _data(type: RdataType, *fields: object) -> Rdata:
    made: Rdata = get_rdata_class(IN, type)(IN, type, *fields)  # type: ignore[no-untyped-call]
    return made


def _address(address: str) -> Rdata:
    return _data(RdataType.AAAA if ":" in address else RdataType.A, address)


def _as_address(*spellings: str) -> _Found | None:
    for spelling in spellings:
        with suppress(ValueError, dns.exception.SyntaxError):
            return _Found([_address(str(ip_address(spelling)))])
    return None


def _external(target: str) -> _Found | None:
    with suppress(dns.exception.DNSException):  # The API lets through labels that are too long for DNS.
        return _as_address(target) or _Found([_data(RdataType.CNAME, dns.name.from_text(target))])
    return None


def _is_port(port: ServicePort | EndpointPort, labels: Sequence[str]) -> bool:
    """Tell whether the labels name this port.

    The labels are `_name._protocol`, or as much of its end as was asked for.
    """
    own = [f"_{port.name}", f"_{port.protocol}".lower()]
    return not labels or (bool(port.name) and own[-len(labels) :] == labels)


class Zone(Frozen):
    origin: Name
    directory: Directory

    def answer(self, name: Name, type: RdataType) -> DnsAnswer | None:
        """Answer a question, or return None if the name is someone else's.

        A CNAME answers for every type, and is not followed here.
        """
        if name.is_subdomain(self.origin):
            found = self._find([label.lower().decode("latin-1") for label in name.labels[: -len(self.origin)]], type)
        elif not (found := self._reverse(name)):
            return None
        records = [
            ResourceRecord(name, TTL, data)
            for data in (found.data if found else ())
            if type == RdataType.ANY or data.rdtype in (type, RdataType.CNAME)
        ]
        if found and records:
            return DnsAnswer(records=records, additional=found.additional, is_authoritative=True)
        apex = self.origin if name.is_subdomain(self.origin) else name.split(3)[1]
        code = Rcode.NOERROR if found else Rcode.NXDOMAIN
        return DnsAnswer(code, authority=[ResourceRecord(apex, TTL, self._start())], is_authoritative=True)

    def _name(self, *labels: str) -> Name:
        return Name([*filter(None, labels), *self.origin.labels])

    def _name_in(self, service: Service, label: str = "") -> Name:
        return self._name(label, service.metadata.name, service.metadata.namespace, "svc")

    def _start(self) -> Rdata:
        return _data(RdataType.SOA, self._name("ns", "dns"), self._name("hostmaster"), 1, 7200, 1800, 86400, TTL)

    def _find(self, labels: list[str], type: RdataType) -> _Found | None:
        match labels:
            case []:
                return _Found([self._start(), _data(RdataType.NS, self._name("ns", "dns"))])
            case ["dns-version"]:
                return _Found([_data(RdataType.TXT, [_SPECIFICATION])])
            case ["svc" | "pod" | "dns"] | [_, "pod"] | ["ns", "dns"]:
                return _Found()
            case [dashed, _, "pod"]:
                return _as_address(dashed.replace("-", "."), dashed.replace("-", ":"))
            case [namespace, "svc"] if self.directory.has_services(namespace):
                return _Found()
            case [*below, name, namespace, "svc"] if service := self.directory.service(name, namespace):
                return self._in_service(service, below, type)
        return None

    def _in_service(self, service: Service, below: list[str], type: RdataType) -> _Found | None:
        if service.spec.type == "ExternalName":
            return None if below else _external(service.spec.external_name)
        is_port = bool(below) and below[-1].startswith("_")
        if below and not is_port:
            targets = [each for each in map(_Target.of, self.directory.hosts(service)) if [each.label] == below]
        elif addresses := cluster_addresses(service):
            targets = [_Target("", address, service.spec.ports) for address in addresses]
        else:
            targets = [_Target.of(host) for host in self.directory.hosts(service)]
        if is_port:
            targets = [each._replace(ports=[port for port in each.ports if _is_port(port, below)]) for each in targets]
            targets = [each for each in targets if each.ports]
        if not targets:
            return None
        if type == RdataType.SRV and not (is_port and len(below) == 1):
            return self._locations(service, targets)
        return _Found() if is_port else _Found(map(_address, dict.fromkeys(each.address for each in targets)))

    def _locations(self, service: Service, targets: Sequence[_Target]) -> _Found:
        names = {each.label: self._name_in(service, each.label) for each in targets}
        places = dict.fromkeys((each.label, port.port) for each in targets for port in each.ports if port.port)
        weight = max(100 // max(len(places), 1), 1)
        addresses = dict.fromkeys((each.label, each.address) for each in targets)
        return _Found(
            [_data(RdataType.SRV, 0, weight, port, names[label]) for label, port in places],
            [ResourceRecord(names[label], TTL, _address(address)) for label, address in addresses],
        )

    def _reverse(self, name: Name) -> _Found | None:
        try:
            address = str(ip_address(dns.reversename.to_address(name)))
        except (dns.exception.DNSException, ValueError):
            return None
        names = [self._name_in(service) for service in self.directory.services_at(address)]
        if not names:
            hosts = list(self.directory.hosts_at(address))
            # Programs that ask for their own name take the first, so a made-up one must not stand beside a chosen one.
            chosen = [(service, host) for service, host in hosts if host.hostname]
            names = [self._name_in(service, _Target.of(host).label) for service, host in chosen or hosts]
        return _Found([_data(RdataType.PTR, each) for each in dict.fromkeys(names)]) if names else None
