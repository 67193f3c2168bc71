"""Merges Ingresses into one table, which says where a request goes. Pure."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

from wherry.addons.ingress import annotations
from wherry.api.types.networking import Ingress, IngressBackend
from wherry.api.types.objects import Key

_Segments = tuple[str, ...]


class AmbiguousPath(Exception):
    """A back end might take the path for one that another rule covers."""


@dataclass(frozen=True, eq=False)
class IngressRoute:
    ingress: Key
    backend: IngressBackend
    is_denied: bool  # It keeps its place, or a wider rule to the same Service would let its requests in.


class _RouteKey(NamedTuple):
    host: str
    match: str  # Exact, Prefix or Default.
    path: _Segments = ()

    def __str__(self) -> str:
        what = "the default back end" if self.match == "Default" else f"the path /{'/'.join(self.path)}"
        return f"{what} of {self.host or 'every host'}"


def _patterns(host: str) -> list[str]:
    """Return the hosts of the rules that may match, the closest first. A wildcard covers one label."""
    first, _, rest = host.partition(".")
    return [host, f"*.{rest}", ""] if first and rest else [host, ""]


def _segments(path: str) -> _Segments:
    return tuple(unquote(segment) for segment in path.split("/")[1:])


def _loose_segments(path: str) -> _Segments:
    """Split a path as the most forgiving of servers would."""
    *inner, last = (segment.partition(";")[0] for segment in re.split(r"[/\\]", unquote(path)))
    return *(segment for segment in inner if segment not in ("", ".")), "" if last == "." else last


def _places(ingress: Ingress) -> Iterator[tuple[_RouteKey, IngressBackend]]:
    for rule in ingress.spec.rules:
        paths = rule.http.paths if rule.http else ()
        for path in paths:
            if path.path_type == "Exact":
                yield _RouteKey(rule.host, "Exact", _segments(path.path)), path.backend
            else:
                yield _RouteKey(rule.host, "Prefix", _segments(path.path.rstrip("/"))), path.backend
    if ingress.spec.default_backend:
        for host in _hosts(ingress):
            yield _RouteKey(host, "Default"), ingress.spec.default_backend


def _hosts(ingress: Ingress) -> list[str]:
    return list(dict.fromkeys(rule.host for rule in ingress.spec.rules)) or [""]


def backends(ingress: Ingress) -> list[IngressBackend]:
    return [backend for _, backend in _places(ingress)]


def secrets(ingress: Ingress) -> list[Key]:
    return [(ingress.metadata.namespace, tls.secret_name) for tls in ingress.spec.tls if tls.secret_name]


class RoutingTable:
    def __init__(self, ingresses: Iterable[Ingress] = ()) -> None:
        """Merge the Ingresses. Of two that want the same, the earlier gets it."""
        self.clashes: dict[Key, list[str]] = defaultdict(list)
        self._routes: dict[_RouteKey, IngressRoute] = {}
        self._secrets: dict[str, tuple[Key, Key]] = {}  # By host: the Secret, and the Ingress that named it.
        for ingress in ingresses:
            self._add_routes(ingress)
            self._add_secrets(ingress)
        self._depth = max((len(place.path) for place in self._routes), default=0)
        self._last_resort = next((route for place, route in self._routes.items() if place.match == "Default"), None)

    def _add_routes(self, ingress: Ingress) -> None:
        is_denied = bool(annotations.guarding(ingress.metadata.annotations))
        for place, backend in _places(ingress):
            holder = self._routes.setdefault(place, IngressRoute(ingress.key, backend, is_denied))
            if holder.ingress != ingress.key:
                self._clash(ingress, str(place), holder.ingress)

    def _add_secrets(self, ingress: Ingress) -> None:
        for tls in ingress.spec.tls:
            secret = ingress.metadata.namespace, tls.secret_name
            if not tls.secret_name:
                continue
            for host in tls.hosts or _hosts(ingress):
                chosen, holder = self._secrets.setdefault(host, (secret, ingress.key))
                if chosen != secret and holder != ingress.key:
                    self._clash(ingress, f"the certificate of {host or 'every host'}", holder)

    def _clash(self, loser: Ingress, what: str, holder: Key) -> None:
        self.clashes[loser.key].append(f"{what} is set by the older Ingress {'/'.join(holder)}, which keeps it")

    def secrets_for(self, host: str) -> list[Key]:
        return [self._secrets[pattern][0] for pattern in _patterns(host) if pattern in self._secrets]

    def route(self, host: str, path: str) -> IngressRoute | None:
        """Find a request's route. The path is as it was sent, and is passed on so. Raises `AmbiguousPath`."""
        strict = _segments(path)
        loose = _loose_segments(path)
        route = self._match(host, strict)
        if ".." in loose or (loose != strict and self._match(host, loose) is not route):
            raise AmbiguousPath
        return route

    def _match(self, host: str, path: _Segments) -> IngressRoute | None:
        ways = [("Exact", path), *(("Prefix", path[:size]) for size in range(min(len(path), self._depth), -1, -1))]
        places = [_RouteKey(pattern, *way) for pattern in _patterns(host) for way in ways]
        places += [_RouteKey(pattern, "Default") for pattern in _patterns(host)]
        return next(filter(None, map(self._routes.get, places)), self._last_resort)
