"""The rules for a pod's ports, host names and DNS."""

from collections.abc import Iterable

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.remembered import passed_once
from wherry.api.types.core import Container, ContainerPort, PodDNSConfig, PodSpec
from wherry.kinds import addresses
from wherry.kinds.rules import Causes, no_longer, one_of, optional_text, text

_SEARCH_PART = r"_?[a-z0-9](?:[-_a-z0-9]*[a-z0-9])?"
_search_domain = names.form(rf"{_SEARCH_PART}(?:\.{_SEARCH_PART})*", 253, "a domain name in lower case")
_MOST_NAMESERVERS, _MOST_SEARCHES, _LONGEST_SEARCH_LIST = 3, 32, 2048


@passed_once
def container_ports(ports: tuple[ContainerPort, ...], at: FieldPath) -> Causes:
    seen = set()
    for index, entry in enumerate(ports):
        here = at[index]
        if entry.name and (problem := addresses.port_name(entry.name)):
            yield (here / "name").invalid(problem, entry.name)
        elif entry.name and entry.name in seen:
            yield (here / "name").duplicate(entry.name)
        seen.add(entry.name)
        if not entry.container_port:
            yield (here / "containerPort").required()
        for field, number in (("containerPort", entry.container_port), ("hostPort", entry.host_port)):
            if not 0 <= number <= 65535:
                yield from addresses.port_number(number, here / field)
        if entry.protocol not in addresses.PROTOCOLS:
            yield (here / "protocol").unsupported(entry.protocol, addresses.PROTOCOLS)


def host_ports(containers: Iterable[Container], at: FieldPath) -> Causes:
    taken = set()
    for index, container in enumerate(containers):
        for position, entry in enumerate(container.ports):
            if entry.host_port:
                socket = f"{entry.host_ip}/{entry.protocol}/{entry.host_port}"
                if socket in taken:
                    yield ((at[index] / "ports")[position] / "hostPort").duplicate(socket)
                taken.add(socket)


def _dns_config(config: PodDNSConfig, at: FieldPath) -> Causes:
    if len(config.nameservers) > _MOST_NAMESERVERS:
        yield (at / "nameservers").invalid(f"must not have more than {_MOST_NAMESERVERS} nameservers")
    for index, nameserver in enumerate(config.nameservers):
        yield from addresses.legacy(nameserver, addresses.ip, (at / "nameservers")[index])
    if len(config.searches) > _MOST_SEARCHES or len(" ".join(config.searches).encode()) > _LONGEST_SEARCH_LIST:
        yield (at / "searches").invalid(
            f"must be at most {_MOST_SEARCHES} domains, in {_LONGEST_SEARCH_LIST} characters"
        )
    for index, domain in enumerate(config.searches):
        if domain != ".":
            yield from text(domain.removesuffix("."), _search_domain, (at / "searches")[index])
    for index, option in enumerate(config.options):
        if not option.name:
            yield (at / "options")[index].required("needs a name")


def _hostname_override(name: str, spec: PodSpec, at: FieldPath) -> Causes:
    for field, is_on in (("setHostnameAsFQDN", spec.set_hostname_as_fqdn), ("hostNetwork", spec.host_network)):
        if is_on:
            yield at.forbidden(f"may not be set when {field} is true")
    yield from no_longer(name, 64, at)
    yield from text(name, names.dns_subdomain, at)


def validate(spec: PodSpec, at: FieldPath) -> Causes:
    for index, container in enumerate(spec.containers if spec.host_network else ()):
        for position, entry in enumerate(container.ports):
            if entry.host_port not in (0, entry.container_port):
                here = ((at / "containers")[index] / "ports")[position] / "hostPort"
                yield here.invalid("must match containerPort when hostNetwork is true", entry.host_port)
    yield from one_of(spec.dns_policy, ("ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"), at / "dnsPolicy")
    if spec.dns_policy == "None" and not (spec.dns_config and spec.dns_config.nameservers):
        here = at / ("dnsConfig.nameservers" if spec.dns_config else "dnsConfig")
        yield here.required("with the dnsPolicy None, name at least one nameserver")
    elif spec.dns_config:
        yield from _dns_config(spec.dns_config, at / "dnsConfig")
    yield from optional_text(spec.hostname, names.dns_label, at / "hostname")
    yield from optional_text(spec.subdomain, names.dns_label, at / "subdomain")
    if spec.hostname_override is not None:
        yield from _hostname_override(spec.hostname_override, spec, at / "hostnameOverride")
    for index, alias in enumerate(spec.host_aliases):
        here = (at / "hostAliases")[index]
        yield from addresses.legacy(alias.ip, addresses.ip, here / "ip")
        for position, hostname in enumerate(alias.hostnames):
            yield from text(hostname, names.dns_subdomain, (here / "hostnames")[position])
