"""Attaches one route to its Gateways' listeners, and translates its rules."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from wherry.api.types.objects import CustomObject, Key
from wherry.frozen import replace
from wherry.routing import hosts, references
from wherry.routing.gateway import filters, matches
from wherry.routing.gateway.conditions import Condition, Fault, judged
from wherry.routing.gateway.grants import Grants
from wherry.routing.gateway.listeners import JudgedGateway, JudgedListener
from wherry.routing.gateway.types import GROUP, BackendRef, ParentReference, RouteMatch, RouteRule, RouteSpec
from wherry.routing.model import Backend, Destination, Match, Reply, Rule
from wherry.routing.references import Lookups, Unresolved
from wherry.routing.text import Unsupported

_Shares = tuple[tuple[int, Backend], ...]
_MOST_WEIGHT = 1_000_000


class Surroundings(NamedTuple):
    gateways: Mapping[Key, JudgedGateway]
    namespaces: Mapping[str, Mapping[str, str]]  # The labels of each.
    grants: Grants
    lookups: Lookups


class RouteTranslation(NamedTuple):
    parents: Mapping[int, Sequence[Condition]]  # By the place in `parentRefs`, for the Gateways that are ours.
    rules: tuple[Rule, ...]


class RouteTranslator:
    def __init__(self, route: CustomObject, spec: RouteSpec, surroundings: Surroundings) -> None:
        self._route = route
        self._spec = spec
        self._surroundings = surroundings
        self._rules = spec.rules or (RouteRule(),)
        self._broken = Reply(503 if route.kind == "GRPCRoute" else 500, "this route is not served: see its status")
        self._destinations: dict[BackendRef, Destination | Reply] = {}
        self._bad_reference: Fault | None = None
        self._unsupported: dict[int, str] = {}  # By the rule's place.

    def run(self) -> RouteTranslation:
        ours = {place: found for place, each in enumerate(self._spec.parent_refs) if (found := self._gateway(each))}
        if not ours:
            return RouteTranslation({}, ())
        # These go into the status even if no listener takes the route.
        self._destinations = {each: self._destination(each) for rule in self._rules for each in rule.backend_refs}
        list(self._matches("http", 80))
        parents = {}
        rules: list[Rule] = []
        for place, gateway in ours.items():
            fault = None
            try:
                for listener, patterns in self._attachments(gateway, self._spec.parent_refs[place]):
                    listener.attached.add(self._route.metadata.uid)
                    rules += self._on_listener(gateway, listener, patterns)
            except Fault as found:
                fault = found
            parents[place] = list(self._conditions(fault))
        return RouteTranslation(parents, tuple(dict.fromkeys(rules)))

    def _conditions(self, fault: Fault | None) -> Iterator[Condition]:
        unsupported = "; ".join(f"Dropped Rule {place + 1}: {why}" for place, why in self._unsupported.items())
        if not fault and len(self._unsupported) == len(self._rules):
            fault = Fault("UnsupportedValue", unsupported)
        yield judged("Accepted", fault)
        yield judged("ResolvedRefs", self._bad_reference)
        if unsupported and not fault:
            yield Condition("PartiallyInvalid", True, "UnsupportedValue", unsupported)

    def _gateway(self, parent: ParentReference) -> JudgedGateway | None:
        key = parent.namespace or self._route.metadata.namespace, parent.name
        return self._surroundings.gateways.get(key) if (parent.group, parent.kind) == (GROUP, "Gateway") else None

    def _attachments(self, gateway: JudgedGateway, parent: ParentReference) -> list[tuple[JudgedListener, list[str]]]:
        """Return the listeners that take the route, each with its hosts there. Raises Fault if none does."""
        kind, namespace = self._route.kind, self._route.metadata.namespace
        named = [
            each
            for each in gateway.listeners
            if parent.section_name in ("", each.spec.name) and parent.port in (0, each.spec.port)
        ]
        if not named:
            raise Fault("NoMatchingParent", f"the Gateway {parent.name} has no listener of that name and port")
        is_neighbour = namespace == gateway.object.metadata.namespace
        labels = self._surroundings.namespaces.get(namespace, {})
        if not (willing := [each for each in named if each.admits(kind, is_neighbour, labels)]):
            raise Fault("NotAllowedByListeners", f"no listener of {parent.name} allows a {kind} from {namespace}")
        wanted = list(filter(hosts.is_valid, self._spec.hostnames)) if self._spec.hostnames else [""]
        found = []
        for listener in willing:
            shared = (hosts.intersection(host, listener.spec.hostname) for host in wanted)
            if patterns := [each for each in shared if each is not None]:
                found.append((listener, patterns))
        if not found:
            raise Fault("NoMatchingListenerHostname", f"no listener of {parent.name} has one of the route's host names")
        return found

    def _on_listener(self, gateway: JudgedGateway, listener: JudgedListener, patterns: Sequence[str]) -> Iterator[Rule]:
        if gateway.refusal or listener.obstacle:
            return
        closer = gateway.closer_hosts(listener)
        for match, shares in self._matches("http" if listener.protocol == "HTTP" else "https", listener.spec.port):
            for bind in gateway.binds(listener):
                yield from (Rule(bind, listener.protocol, host, match, shares, closer) for host in patterns)

    def _matches(self, scheme: str, port: int) -> Iterator[tuple[Match, _Shares]]:
        """Yield each match with its back ends. One whose filters cannot be had answers with an error."""
        for place, rule in enumerate(self._rules):
            for wanted in rule.matches or (RouteMatch(),):
                match = None
                try:
                    match = matches.translate(wanted)
                    yield match, self._shares(rule, match, scheme, port)
                except Unsupported as why:
                    self._unsupported[place] = str(why)
                    if match:  # It keeps its place, since the filter may be what keeps someone out.
                        yield match, ((1, Backend(self._broken)),)

    def _shares(self, rule: RouteRule, match: Match, scheme: str, port: int) -> _Shares:
        own = tuple(filters.translate(rule.filters, match))
        if redirect := filters.redirect(rule.filters, scheme, port):
            return ((1, Backend(redirect, own)),)
        seconds = filters.read_seconds(rule.timeouts)
        shares = []
        for each in (each for each in rule.backend_refs if each.weight > 0):
            target = filters.redirect(each.filters, scheme, port) or self._destinations[each]
            backend = Backend(target, (*own, *filters.translate(each.filters, match)), read_seconds=seconds)
            shares.append((min(each.weight, _MOST_WEIGHT), backend))
        return tuple(shares) or ((1, Backend(self._broken)),)

    def _destination(self, reference: BackendRef) -> Destination | Reply:
        try:
            if reference.group or reference.kind not in ("", "Service"):
                raise Fault("InvalidKind", f"the back end {reference.name} must be a Service")
            service = self._surroundings.lookups.service(
                self._surroundings.grants.follow(self._route, reference, "Service")
            )
            found = references.destination(service, reference.name, reference.port)
        except Unresolved as why:
            self._bad_reference = self._bad_reference or Fault("BackendNotFound", str(why))
        except Fault as fault:
            self._bad_reference = self._bad_reference or fault
        else:
            is_http2 = self._route.kind == "GRPCRoute" or (self._route.kind == "HTTPRoute" and found.is_http2)
            return replace(found, is_http2=is_http2)
        return self._broken
