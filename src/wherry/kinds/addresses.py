"""The forms of IP addresses, ranges and ports.

Without the gate StrictIPCIDRValidation, older fields take an address with leading zeros, or IPv4 written as IPv6, and
only warn. Newer ones are always strict.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from wherry.api import names
from wherry.api.causes import Cause, FieldPath
from wherry.kinds.conditional import with_gate
from wherry.kinds.rules import Causes, between, text

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

PROTOCOLS = ("SCTP", "TCP", "UDP")
_LEADING_ZEROS = re.compile(r"(?<![^.:])0+(?=[0-9a-fA-F])")
# Most pods' addresses: routable, and with one spelling. A Service may have thousands, and parsing is far slower.
is_ordinary_ipv4 = re.compile(r"(?:10|100|172|192)(?:\.(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3}").fullmatch

port_name = names.form(
    r"(?=.*[a-z])[a-z0-9]+(?:-[a-z0-9]+)*", 15, "lower-case letters, digits and single inner '-', with a letter"
)

# An annotation of an IngressClass: the address from which, to a NetworkPolicy, its controller connects to pods.
INGRESS_SOURCE = "wherry.dev/source-address"
INGRESS_CONTROLLER = "wherry.dev/ingress"
# Of a Node that serves Ingresses and Gateways, and so may read their Secrets. No node can give itself this prefix.
PROXY_LABEL = "node-restriction.kubernetes.io/ingress"

SERVICE_PROXY_NAME = "service.kubernetes.io/service-proxy-name"  # Of a Service that kube-proxy leaves to another.
GATEWAY_PROXY = "wherry-gateway"  # That other, for the Service through which a Gateway has its addresses.
# Annotations of a LoadBalancer Service: the addresses that it asks of the pool, and the node that answers for them.
POOL_ADDRESSES = "wherry.dev/load-balancer-ips"
ANNOUNCED_BY = "wherry.dev/announced-by"
SERVERS_MACHINE = "(server)"  # In place of a node, where the proxy is on none.
# A condition of a LoadBalancer Service at the nodes' addresses: a node without an endpoint passes its clients on.
STEERED = "wherry.dev/Steered"


def parse_ip(value: str) -> Address | None:
    if "%" in value:
        return None
    try:
        address = ip_address(_LEADING_ZEROS.sub("", value))
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def parse_cidr(value: str) -> Network | None:
    written, _, digits = value.partition("/")
    address = parse_ip(written)
    if address is None or not re.fullmatch("[0-9]{1,9}", digits):
        return None
    length = int(digits)
    if address.version == 4 and ":" in written:
        if length < 96:
            return IPv6Network((f"::ffff:{address}", length), strict=False)
        length -= 96
    network_type = IPv4Network if address.version == 4 else IPv6Network
    return network_type((int(address), length), strict=False) if length <= address.max_prefixlen else None


def family(value: Address | Network) -> str:
    return f"IPv{value.version}"


def ip(value: str) -> str | None:
    return None if parse_ip(value) is not None else "must be a valid IP address, such as 10.9.8.7 or 2001:db8::ffff"


def cidr(value: str) -> str | None:
    return None if parse_cidr(value) else "must be a valid CIDR range, such as 10.9.8.0/24 or 2001:db8::/64"


def _ambiguity(value: str) -> str | None:
    """Say why programs may disagree on what a valid address or range means, if they may."""
    written, slash, length = value.partition("/")
    if not (slash or ":" in value or _LEADING_ZEROS.search(value)):
        return None
    try:
        address = ip_address(written)
    except ValueError:
        address = None
    if address is None or (slash and length != str(int(length))):
        return "must not have leading 0s"
    if getattr(address, "ipv4_mapped", None) is not None:
        return "must not be an IPv4-mapped IPv6 address"
    is_inside = slash and ip_network(value, strict=False).network_address != address
    return "must not have bits set beyond the prefix length" if is_inside else None


def legacy(value: str, rule: names.Rule, at: FieldPath) -> Causes:
    """Check an address or a range in one of the older fields."""
    if problem := rule(value):
        yield at.invalid(problem, value)
    elif problem := _ambiguity(value):
        yield from with_gate("StrictIPCIDRValidation", at.invalid(problem, value))


def canonical_ip(value: str) -> str | None:
    return ip(value) or _respelling(value, parse_ip(value))


def canonical_cidr(value: str) -> str | None:
    return cidr(value) or _respelling(value, parse_cidr(value))


def _respelling(value: str, parsed: object) -> str | None:
    return None if parsed is None or str(parsed) == value else f"must be in canonical form: write {parsed}"


def routable_ip(value: str) -> str | None:
    """Check that a value is an address to which a cluster can send traffic."""
    address = parse_ip(value)
    if address is None:
        return ip(value)
    first, second, third = address.packed[:3]
    is_local_group = (first, second, third) == (224, 0, 0) if address.version == 4 else (first, second & 15) == (255, 2)
    for is_special, what in (
        (address.is_unspecified, "unspecified"),
        (address.is_loopback, "in the loopback range"),
        (address.is_link_local, "in the link-local range"),
        (is_local_group, "in the link-local multicast range"),
    ):
        if is_special:
            return f"may not be {what}: use an address that other machines can reach"
    return None


def host_name(value: str) -> str | None:
    return "must be a DNS name, not an IP address" if parse_ip(value) is not None else names.dns_subdomain(value)


def ip_warnings(value: str, at: FieldPath) -> Iterator[str]:
    address = parse_ip(value)
    if address is not None and str(address) != value:
        yield f'{at}: "{value}" is not a standard spelling, and programs may disagree on it: write "{address}"'


def cidr_warnings(value: str, at: FieldPath) -> Iterator[str]:
    network = parse_cidr(value)
    if network is None or str(network) == value:
        return
    address = parse_ip(value.partition("/")[0])
    is_ambiguous = address != network.network_address
    if is_ambiguous:
        yield f'{at}: "{value}" is ambiguous: write "{network}" for the range, or a full-length prefix for one address'
    if not is_ambiguous or (network.version == 4 and value != f"{address}/{network.prefixlen}"):
        yield f'{at}: "{value}" is not a standard spelling, and programs may disagree on it: write "{network}"'


def port_number(value: int | None, at: FieldPath) -> Causes:
    return between(value, 1, 65535, at)


def port_number_or_name(value: int | str, at: FieldPath) -> Causes:
    return text(value, port_name, at) if isinstance(value, str) else port_number(value, at)


def one_of_each_family(
    values: Sequence[str], parse: Callable[[str], Address | Network | None], at: FieldPath
) -> Causes:
    if len(values) < 2:
        return
    versions = [0 if (parsed := parse(value)) is None else parsed.version for value in values]
    if 0 in versions:
        yield Cause(reason="InternalError", message="Internal error: not every family can be told", field=str(at))
    if sorted(versions) != [4, 6]:
        yield at.invalid("may have no more than one entry for each IP family", values)
