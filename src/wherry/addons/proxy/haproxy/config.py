"""Turns the model into HAProxy's configuration. Pure.

A port on which all TLS is HTTPS has one front end. Any other port with TLS reads the server name first, and hands the
connections that it must decrypt to a second front end, through a Unix socket.

A process that has been replaced knows neither the new rules nor the new endpoints. So it relays each request that it
still gets to its successor, through another Unix socket.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from wherry.addons.proxy.haproxy import words
from wherry.addons.proxy.haproxy.backends import Backends, Server
from wherry.addons.proxy.haproxy.files import ADMIN_SOCKET, JAIL, MAIN, Files
from wherry.addons.proxy.haproxy.frontends import CHOSEN, Router, indented
from wherry.frozen import Frozen
from wherry.routing import hosts, tables
from wherry.routing.model import Bind, Destination, KeyPair, Listener, Part, Protocol, Rule

_NOBODY = 65534
_NO_ROUTE = "no-route"
_GLOBAL = (
    "maxconn 4096",
    "no strict-limits",
    "tune.bufsize 32768",
    f"stats socket unix@{ADMIN_SOCKET} mode 600 level admin",
    "ssl-load-extra-files none",
    "ssl-default-bind-options ssl-min-ver TLSv1.2",
)
_DEFAULTS = (
    "mode http",
    "balance roundrobin",
    "timeout connect 3s",
    "timeout http-request 75s",
    "timeout http-keep-alive 75s",
    "timeout client 1h",
    "timeout server 24h",
    "timeout tunnel 24h",
    "timeout client-fin 60s",
    "retries 4",
    "retry-on conn-failure empty-response",
    "option redispatch 1",
    # A process that has been replaced closes a connection with a reply, and never under a request that is on its way.
    "option idle-close-on-response",
)


class Inner(NamedTuple):
    """The Unix socket of a second front end, or that at which a front end takes relayed requests."""

    bind: Bind
    protocol: Protocol
    is_relay: bool = False

    @property
    def file(self) -> str:
        return f"{words.digest(*self)[:12]}.sock"


class Surroundings(Frozen):
    descriptors: Mapping[Bind | Inner, Sequence[int]]  # Of the listening sockets. A port without any is left out.
    stand_in: KeyPair  # For a name that has no certificate.
    is_root: bool  # Root's proxy gives up its rights and its view of the files.


class Configuration:
    """One configuration, but for its servers, which can change while it runs."""

    def __init__(self, parts: Iterable[Part], surroundings: Surroundings) -> None:
        """Merge parts, of which the first has precedence. Raises ValueError for text that has no safe spelling."""
        self._surroundings = surroundings
        self._files = Files()
        self._backends = Backends(self._files)
        parts = list(parts)
        listeners = _by_bind(listener for part in parts for listener in part.listeners)
        rules: dict[Bind, list[Rule]] = defaultdict(list)
        for rule in (rule for part in parts for rule in part.rules):
            rules[rule.bind].append(rule)
        served = [bind for bind in listeners if bind in surroundings.descriptors]
        self._frontends = [line for bind in served for line in self._port(bind, listeners[bind], rules[bind])]

    @property
    def destinations(self) -> Mapping[str, Destination]:
        """Where each back end leads, by its name."""
        return self._backends.destinations

    def files(self, servers_of: Callable[[Destination], Iterable[Server]]) -> Mapping[str, bytes]:
        backends = self._backends
        confinement = (f"chroot {JAIL}", f"uid {_NOBODY}", f"gid {_NOBODY}") if self._surroundings.is_root else ()
        lines = ["# wherry writes this file whenever a route changes."]
        scripts = (f"lua-load-per-thread {each}" for each in sorted(backends.scripts))  # So none waits for a lock.
        lines += indented("global", (*_GLOBAL, *confinement, *scripts))
        for name, users in backends.userlists.items():
            lines += indented(f"userlist {name}", users)
        lines += indented("defaults", _DEFAULTS)
        lines += self._frontends
        lines += indented(f"backend {_NO_ROUTE}", ["mode tcp", "retry-on none", "tcp-request content reject"])
        for name, section in backends.sections.items():
            lines += indented(f"backend {name}", section)
            if destination := backends.destinations.get(name):
                lines += (f"    server {each.name} {each.declaration(destination)}" for each in servers_of(destination))
        return {**self._files, MAIN: "\n".join([*lines, ""]).encode()}

    def _port(self, bind: Bind, listeners: Sequence[Listener], rules: Sequence[Rule]) -> Iterator[str]:
        inner = _inner_sockets(bind, listeners)
        if inner is None:
            yield from self._frontend(bind, listeners[0].protocol, listeners, rules)
            return
        closest: dict[str, Rule | str] = {}
        # An Ingress has no listener for its hosts, so a rule can claim a name too.
        claims = [(each.host, each.protocol) for each in listeners if each.protocol == "HTTPS" and each.host]
        streams = [rule for rule in rules if rule.protocol != "HTTPS"]
        claims += [(rule.host, rule.protocol) for rule in rules if rule.protocol == "HTTPS"]
        by_host = tables.by_host(streams, (host for host, _ in claims))
        with_https = {host for host, _ in claims}
        for pattern, ranked in by_host.items():
            closest[pattern] = _stream_target(bind, hosts.covering(pattern), ranked, with_https)
        router = Router(self._files, self._backends, is_http=False)
        hello = ("tcp-request inspect-delay 10s", "tcp-request content reject unless { req.ssl_hello_type 1 }")
        lines = ["mode tcp", *self._binds(bind, ""), *hello, *router.of_connections("req.ssl_sni", closest)]
        yield from indented(f"frontend {_name(bind)}", lines)
        for each in inner:
            yield from self._frontend(each, each.protocol, listeners, rules)
            yield from indented(f"backend to-{_name(each)}", ["mode tcp", "retry-on none", self._server_at(each)])

    def _server_at(self, inner: Inner) -> str:
        path = f"/{inner.file}" if self._surroundings.is_root else f"{JAIL}/{inner.file}"
        return f"server inner unix@{path} send-proxy-v2"

    def _frontend(
        self, at: Bind | Inner, protocol: Protocol, listeners: Sequence[Listener], rules: Sequence[Rule]
    ) -> list[str]:
        rules = [rule for rule in rules if rule.protocol == protocol]
        options = " accept-proxy" if isinstance(at, Inner) else ""
        if protocol != "HTTP":
            listed = self._certificate_list([each for each in listeners if each.protocol == protocol])
            options += f" ssl crt-list {listed}"
        router = Router(self._files, self._backends, is_http=protocol != "Terminate")
        if protocol == "Terminate":
            closest = {host: ranked[0] if ranked else _NO_ROUTE for host, ranked in tables.by_host(rules).items()}
            lines = ["mode tcp", *self._binds(at, options), *router.of_connections("ssl_fc_sni", closest)]
            return indented(f"frontend {_name(at)}", lines)
        relay = Inner(at.bind if isinstance(at, Inner) else at, protocol, is_relay=True)
        successor = f"successor-{_name(relay)}"
        lines = [
            *self._binds(at, options + " alpn h2,http/1.1" * (protocol == "HTTPS")),
            *self._binds(relay, " accept-proxy"),
            "http-request allow if { stopping }",  # The request then has no route.
            *router.of_requests(rules, is_secure=protocol == "HTTPS"),
            f"use_backend {successor}-%[fc_http_major] unless {{ var(req.route) -m found }}",
            *self._backends.to_counting_twins(),
            CHOSEN,
        ]
        onward = ["retries 0", "retry-on none", "http-reuse never"]
        return [
            *indented(f"frontend {_name(at)}", lines),
            *indented(f"backend {successor}-1", [*onward, self._server_at(relay)]),
            *indented(f"backend {successor}-2", [*onward, f"{self._server_at(relay)} proto h2"]),
        ]

    def _binds(self, at: Bind | Inner, options: str) -> list[str]:
        return [f"bind fd@{descriptor}{options}" for descriptor in self._surroundings.descriptors[at]]

    def _certificate_list(self, listeners: Sequence[Listener]) -> str:
        """List the certificates for each server name. The first line is for a name that no other has."""
        chosen: dict[str, Sequence[KeyPair]] = {}
        for listener in (each for each in listeners if each.certificates):
            name = listener.host.replace(hosts.ONE_LABEL, hosts.ANY_LABELS)
            fitting = [pair for pair in listener.certificates if name in pair.names]
            chosen.setdefault(name, fitting or listener.certificates[:1])
        for listener in (each for each in listeners if not hosts.is_exact(each.host)):
            for name in (name for pair in listener.certificates for name in pair.names):
                if listener.host in hosts.covering(name):
                    chosen.setdefault(name, [pair for pair in listener.certificates if name in pair.names])
        default = chosen.pop("", [self._surroundings.stand_in])[0]
        lines = [f"{self._files.add('pem', default.pem)} !*"]
        for name, pairs in chosen.items():
            wildcard = hosts.ANY_LABELS * name.startswith(hosts.ANY_LABELS)
            spelled = wildcard + words.name(name.removeprefix(wildcard))
            lines += (f"{self._files.add('pem', pair.pem)} {spelled}" for pair in pairs)
        return self._files.add_lines("list", lines)


def _stream_target(bind: Bind, wider: Sequence[str], ranked: Sequence[Rule], with_https: set[str]) -> Rule | str:
    """Choose between HTTPS and the first of the other rules, by which has the closer host."""
    for host in wider:
        if ranked and ranked[0].host == host and host not in with_https:
            return ranked[0] if ranked[0].protocol == "Passthrough" else f"to-{_name(Inner(bind, 'Terminate'))}"
        if host in with_https:
            return f"to-{_name(Inner(bind, 'HTTPS'))}"
    return _NO_ROUTE


def _name(at: Bind | Inner) -> str:
    if isinstance(at, Inner):
        return f"{_name(at.bind)}-{at.protocol}"
    return f"{at.address or 'all'}:{at.port}"


def _by_bind(listeners: Iterable[Listener]) -> dict[Bind, list[Listener]]:
    found: dict[Bind, list[Listener]] = defaultdict(list)
    for listener in listeners:
        found[listener.bind].append(listener)
    return found


def _inner_sockets(bind: Bind, listeners: Sequence[Listener]) -> list[Inner] | None:
    """Return a port's second front ends, or None if its own one does all."""
    protocols = {listener.protocol for listener in listeners}
    if listeners[0].protocol == "HTTP" or protocols == {"HTTPS"}:
        return None
    return [Inner(bind, "HTTPS"), Inner(bind, "Terminate")]


def sockets_for(parts: Iterable[Part]) -> list[Bind | Inner]:
    """Return the sockets that these parts need, with each port before its Unix sockets."""
    listeners = _by_bind(listener for part in parts for listener in part.listeners)
    found: list[Bind | Inner] = []
    for bind, own in listeners.items():
        relay = Inner(bind, "HTTP" if own[0].protocol == "HTTP" else "HTTPS", is_relay=True)
        found += [bind, relay, *(_inner_sockets(bind, own) or ())]
    return found
