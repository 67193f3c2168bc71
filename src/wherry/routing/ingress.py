"""Translates Ingresses into the model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wherry.api.types.networking import HTTPIngressPath, Ingress, IngressBackend
from wherry.api.types.objects import Key
from wherry.frozen import Frozen, replace
from wherry.routing import annotations, hosts, references, text
from wherry.routing.annotations import Options
from wherry.routing.model import (
    Backend,
    Bind,
    Destination,
    Filter,
    Listener,
    Match,
    Part,
    PathRewrite,
    Problem,
    Redirect,
    Reply,
    Rule,
)
from wherry.routing.references import Lookups, Unresolved
from wherry.routing.text import Unsupported

NOT_SERVED = "NotServed"
_ACME = "/.well-known/acme-challenge/"  # An authority asks for it over HTTP, with no password.
_CLOSED = Backend(Reply(403, "this Ingress is not served: see its events"))
_NO_SERVICE = Reply(503, "the Ingress names a Service that cannot be used")


class Entrance(Frozen):
    """Where Ingresses are served."""

    ports: tuple[int, int]  # For HTTP and for HTTPS.
    sees_clients: bool = True


class Translation(NamedTuple):
    part: Part
    problems: tuple[Problem, ...]


def translate(ingresses: Sequence[Ingress], entrance: Entrance, lookups: Lookups) -> dict[Key, Translation]:
    """Translate Ingresses, which are given with the oldest first."""
    with_tls = {_pattern(host) for each in ingresses for tls in each.spec.tls for host in tls.hosts or _hosts(each)}
    holders: dict[tuple[str, object], tuple[Key, object]] = {}
    return {each.key: _Translator(each, entrance, lookups, with_tls, holders).run() for each in ingresses}


def closure(options: Options) -> Problem | None:
    """Say why an Ingress with these options answers 403, if it does."""
    if not options.unenforced:
        return None
    return Problem(
        NOT_SERVED,
        f"wherry cannot enforce {', '.join(options.unenforced)}, so it answers 403 rather than leave these paths open. "
        "Mend or remove the annotations, or install the controller that they are meant for",
    )


def _hosts(ingress: Ingress) -> list[str]:
    return list(dict.fromkeys(rule.host for rule in ingress.spec.rules)) or [""]


def _pattern(host: str) -> str:
    return host.replace(hosts.ANY_LABELS, hosts.ONE_LABEL)


class _Translator:
    def __init__(
        self,
        ingress: Ingress,
        entrance: Entrance,
        lookups: Lookups,
        with_tls: set[str],
        holders: dict[tuple[str, object], tuple[Key, object]],
    ) -> None:
        """Prepare for one Ingress. `holders` has what older ones have claimed, by host, and gains this one's claims."""
        self._ingress = ingress
        self._lookups = lookups
        self._with_tls = with_tls
        self._holders = holders
        self._plain, self._secure = (Bind("", port) for port in entrance.ports)
        self._options = annotations.read(ingress, lookups.secret, sees_clients=entrance.sees_clients)
        self._problems: list[Problem] = []

    def run(self) -> Translation:
        self._report_annotations()
        listeners = (Listener(self._plain, "HTTP"), Listener(self._secure, "HTTPS"), *self._certified())
        part = Part(str(self._ingress.metadata.creation_timestamp), listeners, tuple(self._rules()))
        return Translation(part, tuple(dict.fromkeys(self._problems)))

    def _report(self, reason: str, message: str) -> None:
        self._problems.append(Problem(reason, message))

    def _report_annotations(self) -> None:
        options = self._options
        self._problems += filter(None, [closure(options)])
        if options.unknown:
            listed = ", ".join(options.unknown)
            self._report("UnknownAnnotations", f"wherry does not know these, and ignores them: {listed}")
        for each in options.invalid:
            self._report("BadAnnotation", f"wherry ignores {each}")

    def _claim(self, host: str, what: str, place: object, value: object) -> bool:
        """Claim a place of a host for a value, and tell whether this Ingress has it."""
        holder, held = self._holders.setdefault((host, place), (self._ingress.key, value))
        if held != value and holder != self._ingress.key:
            where = f"{what} of {host or 'every host'}"
            self._report("RuleConflict", f"{where} is set by the older Ingress {'/'.join(holder)}, which keeps it")
        return held == value

    def _certified(self) -> Iterator[Listener]:
        for tls in (each for each in self._ingress.spec.tls if each.secret_name):
            secret = self._ingress.metadata.namespace, tls.secret_name
            ours = [
                host for host in tls.hosts or _hosts(self._ingress) if self._claim(host, "the certificate", "", secret)
            ]
            try:
                pair = self._lookups.key_pair(secret)
            except Unresolved as why:
                self._report("BadCertificate", f"{why}, so an untrusted certificate stands in")
            else:
                yield from (Listener(self._secure, "HTTPS", _pattern(host), (pair,)) for host in ours)

    def _rules(self) -> Iterator[Rule]:
        spec = self._ingress.spec
        for rule in spec.rules:
            for path in rule.http.paths if rule.http else ():
                try:
                    match, rewrite = self._match(path)
                except Unsupported as why:
                    self._report("BadPath", f"{why}, so that path has no rule")
                    continue
                if self._claim(rule.host, f"the path {path.path or '/'}", match, self._ingress.key):
                    yield from self._on_both_ports(rule.host, match, path.backend, rewrite)
        if spec.default_backend:
            for host in _hosts(self._ingress):
                if self._claim(host, "the default back end", Match("Default"), self._ingress.key):
                    yield from self._on_both_ports(host, Match("Default"), spec.default_backend, None)
            yield from self._on_both_ports("", Match("LastResort"), spec.default_backend, None)

    def _match(self, path: HTTPIngressPath) -> tuple[Match, PathRewrite | None]:
        """Return how a path matches, and how it is rewritten. Raises Unsupported."""
        options = self._options
        target = () if path.path.startswith(_ACME) else options.rewrite
        start = text.literal_start(path.path)
        # A dot alone makes no regular expression, or `/v1.0` would lose its whole segments.
        has_operators = text.literal_start(path.path.replace(".", "")) != path.path.replace(".", "")
        if (options.uses_regex or options.rewrite) and has_operators and path.path_type != "Exact":
            groups = text.regex(path.path).groups
            match = Match("Regex", f"(?i:{path.path}).*", len(start.rstrip("/")))
        else:
            groups = 0
            match = Match("Exact", path.path) if path.path_type == "Exact" else Match("Prefix", path.path.rstrip("/"))
        if not target:
            return match, None
        replacement = tuple(piece for piece in target if isinstance(piece, str) or piece <= groups)
        return match, PathRewrite(match.path if match.path_type == "Regex" else ".*", replacement)

    def _on_both_ports(
        self, host: str, match: Match, named: IngressBackend, rewrite: PathRewrite | None
    ) -> Iterator[Rule]:
        options = self._options
        pattern = _pattern(host)
        is_challenge = match.path.startswith(_ACME)
        later: list[Filter | None] = [None if is_challenge else options.auth, options.body_limit, rewrite]
        filters = (*options.ranges, *filter(None, later))
        secure = plain = Backend(self._target(named), filters, options.connect_seconds, options.read_seconds)
        has_tls = not self._with_tls.isdisjoint(hosts.covering(pattern)) or (not host and self._ingress.spec.tls)
        if (options.redirects_always or (options.redirects_if_tls and has_tls)) and not is_challenge:
            plain = Backend(Redirect(308, "https", "", self._secure.port), tuple(options.ranges))
        if options.unenforced:  # It keeps its place, or a wider rule to the same Service would let its requests in.
            secure = plain = _CLOSED
        yield Rule(self._plain, "HTTP", pattern, match, ((1, plain),))
        yield Rule(self._secure, "HTTPS", pattern, match, ((1, secure),))

    def _target(self, named: IngressBackend) -> Destination | Reply:
        try:
            if not named.service:
                raise Unresolved("a resource back end is not supported: name a Service")
            name, port = named.service.name, named.service.port
            service = self._lookups.service((self._ingress.metadata.namespace, name))
            found = references.destination(service, name, port.name or port.number)
        except Unresolved as why:
            self._report("BadBackend", str(why))
            return _NO_SERVICE
        return replace(found, is_http2=found.is_http2 or self._options.is_http2, is_tls=self._options.is_tls)
