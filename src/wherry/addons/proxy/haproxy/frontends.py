"""Writes the rules of the `frontend` sections, which find a request's or a connection's back end.

One map gives the host's table, and another the path's candidates. Only a candidate with more to match costs a line.
Most requests have a plain path and name a host exactly, and one further map takes those past all these lines.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from wherry.addons.proxy.haproxy import words
from wherry.addons.proxy.haproxy.backends import Backends, refusal
from wherry.addons.proxy.haproxy.files import Files
from wherry.routing import hosts, tables
from wherry.routing.model import Backend, Destination, Match, Reply, Rule, ValueMatch
from wherry.routing.tables import Candidates, PathKey

_NOT_FOUND = Backend(Reply(404, "no route has a rule for this host and path"))
CHOSEN = "use_backend %[var(req.route)]"
_IS_ODD = "{ var(req.loose) -m found }"
_MALFORMED = "the request's host or path is malformed"
_AMBIGUOUS = "the path can be read in more than one way"

# `req.path` has its segments decoded. Only an odd path has `req.loose` too, as the most forgiving server would read it.
_READ_REQUEST = (
    refusal(
        400, _MALFORMED, r"if { req.fhdr(host) -m found } !{ req.fhdr(host) -m reg '^([\w.-]*|\[[\w:.]+\])(:\d*)?$' }"
    ),
    "http-request set-var(req.host) req.fhdr(host),field(1,:),lower,rtrim(.)",
    r"""http-request set-var(req.host) 'req.fhdr(host),regsub(":[0-9]*$",)' if { req.fhdr(host) -m beg [ }""",
    "http-request set-var(req.path) path",
    refusal(400, _MALFORMED, "unless { var(req.path) -m beg / }"),
    r"http-request set-var(req.loose) path if { path -m reg '[%;#\x5c]|/[/.]' }",
    refusal(400, _MALFORMED, f"if {_IS_ODD} {{ path -m sub %00 '#' }}"),
    "http-request set-var(req.path) "
    + """'var(req.loose),regsub("%(?![0-9a-f]{2})",%25,gi),regsub(%2f,%252F,gi),url_dec'"""
    + f" if {_IS_ODD}",
    "http-request set-var(req.loose) "
    + r"""'var(req.path),regsub("%2F|\x5c",/,g),regsub(";[^/]*",,g),regsub("/([.]?/)+",/,g),regsub("/[.]$",/)'"""
    + f" if {_IS_ODD}",
    refusal(400, _AMBIGUOUS, "if { var(req.loose) -m reg '/[.][.](/|$)' }"),
)


_PLAIN_PATH = r"(/[\w~-][\w.~+,=:@-]*)*/?"  # Every server reads it alike, and decoding leaves it as it is.
_HAS_UPGRADE = "{ req.hdr(upgrade) -m found }"
_FOR_ANY_HOST_OR_UPGRADE = (
    r"http-request set-header x-forwarded-port %[req.fhdr(host),field(-1,:)] if { req.fhdr(host) -m reg ':\d+$' }",
    # Through a tunnel for HTTP/2 or TLS, the client could ask the back end for any path.
    "http-request del-header upgrade if { req.hdr(upgrade) -m beg -i h2 http tls }",
    f"http-request add-header connection upgrade if {_HAS_UPGRADE}",
)


def _forwarded(*, is_secure: bool) -> Iterator[str]:
    scheme, port = ("https", 443) if is_secure else ("http", 80)
    # Many servers read `_` as `-`. CGI would make `Proxy` the variable HTTP_PROXY. And a client could name the fields
    # below in `Connection`, and so have the next hop drop them.
    dropped = "x[-_](forwarded[-_].*|real[-_]ip)|forwarded|proxy(-.*)?|keep-alive|connection"
    yield f"http-request del-header '^({dropped})$' -m reg"
    yield "http-request add-header x-forwarded-for %[src]"
    yield "http-request add-header x-real-ip %[src]"
    yield "http-request add-header x-forwarded-host %[req.fhdr(host)]"
    yield f"http-request add-header x-forwarded-proto {scheme}"
    yield f"http-request add-header x-forwarded-port {port}"


def _value_condition(sample: str, match: ValueMatch) -> str:
    if match.is_regex:
        return f"{{ {sample} -m reg {words.whole_regex(match.value)} }}"
    return f"{{ {sample},hex -m str {words.word(words.hexed(match.value))} }}"


def _conditions(match: Match, path: str) -> Iterator[str]:
    if match.path_type == "Regex":
        yield f"{{ var({path}) -m reg {words.whole_regex(match.path)} }}"
    if match.method:
        yield f"{{ method -- {words.name(match.method)} }}"
    for each in match.headers:
        yield _value_condition(f"req.fhdr({words.name(each.name)})", each)
    for each in match.query:
        yield _value_condition(f"url_param({words.name(each.name)}),url_dec(1)", each)


def _host_regex(pattern: str) -> str:
    labels = "[^.]+" if pattern.startswith(hosts.ONE_LABEL) else ".+"
    return rf"^{labels}\.{re.escape(words.name(pattern[2:]))}$"


class Router:
    """Writes one front end's rules."""

    def __init__(self, files: Files, backends: Backends, *, is_http: bool) -> None:
        self._files = files
        self._backends = backends
        self._is_http = is_http
        self._set = "http-request set-var" if is_http else "tcp-request content set-var"
        self._cases: dict[str, Candidates] = {}
        self._splits: dict[str, list[tuple[int, str]]] = {}

    def of_requests(self, rules: Sequence[Rule], *, is_secure: bool) -> Iterator[str]:
        by_host = {pattern: tables.by_path(ranked) for pattern, ranked in tables.by_host(rules).items()}
        numbers = {pattern: str(number) for number, pattern in enumerate(by_host)}
        # A key ends with a slash, so that a prefix is one of whole segments. An exact one has a dot after that.
        paths = self._files.add_lines(
            "map",
            (
                f"{numbers[pattern]}-{words.hexed(key.path)}2F{'.' * key.is_exact} {self._case(candidates)}"
                for pattern, table in by_host.items()
                for key, candidates in table.items()
            ),
        )
        yield from _forwarded(is_secure=is_secure)
        yield from self._shortcut(by_host)
        yield from _FOR_ANY_HOST_OR_UPGRADE
        yield from _READ_REQUEST
        yield from self._by_host("req.table", numbers)
        yield from self._by_path(paths, "req.path", "req.route", "")
        yield from self._by_path(paths, "req.loose", "req.other", f" if {_IS_ODD}")
        yield refusal(400, _AMBIGUOUS, f"if {_IS_ODD} !{{ var(req.route),strcmp(req.other) eq 0 }}")
        yield from self._by_weight()

    def _shortcut(self, by_host: Mapping[str, Mapping[PathKey, Candidates]]) -> Iterator[str]:
        """End the rules for a plain request whose host and path alone lead to one Service."""
        lines = (
            f"{words.name(host)}{key.path.decode()}/{'?' * key.is_exact} {self._plain_backend(candidates)}"
            for host, table in by_host.items()
            if hosts.is_exact(host)
            for key, candidates in table.items()
            if re.fullmatch(_PLAIN_PATH.encode(), key.path)
        )
        is_plain = f"{{ path -m reg '^{_PLAIN_PATH}$' }} !{{ req.fhdr(host) -m sub / }} !{_HAS_UPGRADE}"
        yield f"{self._set}(req.route) base,concat(/?),map_beg({self._files.add_lines('map', lines)}) if {is_plain}"
        yield "http-request allow if { var(req.route) -m beg backend- }"

    def _plain_backend(self, candidates: Candidates) -> str:
        is_served = candidates and all(isinstance(each.target, Destination) for _, each in candidates[0].backends)
        return self._case(candidates) if is_served else "none"

    def of_connections(self, server_name: str, targets: Mapping[str, Rule | str]) -> Iterator[str]:
        """Route by the server name, to a rule's back ends or to the back end of that name."""
        names = {host: each if isinstance(each, str) else self._target(each) for host, each in targets.items()}
        yield f"{self._set}(req.host) {server_name},lower"
        yield from self._by_host("req.route", names)
        yield from self._by_weight()
        yield CHOSEN

    def _by_host(self, variable: str, values: Mapping[str, str]) -> Iterator[str]:
        exact = [f"{words.name(host)} {value}" for host, value in values.items() if hosts.is_exact(host)]
        wild = [pattern for pattern in values if pattern and not hosts.is_exact(pattern)]
        wild.sort(key=lambda pattern: -len(hosts.covering(pattern)) - pattern.count("."))
        by_name = self._files.add_lines("map", exact)
        by_regex = self._files.add_lines("map", (f"{_host_regex(pattern)} {values[pattern]}" for pattern in wild))
        yield f"{self._set}({variable}) var(req.host),map_str({by_name})"
        is_open = f"unless {{ var({variable}) -m found }}"
        yield f"{self._set}({variable}) var(req.host),map_reg({by_regex}) {is_open}"
        yield f"{self._set}({variable}) str({values['']}) {is_open}"

    def _by_path(self, paths: str, path: str, result: str, only: str) -> Iterator[str]:
        yield f"{self._set}(req.key) var({path}),hex{only}"
        yield f"{self._set}({result}) var(req.table),concat(-,req.key,2F.),map_beg({paths}){only}"
        for name, candidates in self._cases.items():
            is_open = f"if {{ var({result}) -m str {name} }}"
            for rule in candidates:
                conditions = " ".join([is_open, *_conditions(rule.match, path)])
                yield f"{self._set}({result}) str({self._target(rule)}) {conditions}"
            if tables.is_conditional(candidates[-1].match):
                yield f"{self._set}({result}) str({self._backends.name(_NOT_FOUND)}) {is_open}"

    def _by_weight(self) -> Iterator[str]:
        for name, shares in self._splits.items():
            left = sum(weight for weight, _ in shares)
            for weight, backend in shares:
                is_drawn = f"{{ var(req.route) -m str {name} }} {{ rand({left}) lt {weight} }}"
                yield f"{self._set}(req.route) str({backend}) if {is_drawn}"
                left -= weight

    def _case(self, candidates: Candidates) -> str:
        if not candidates:
            return self._backends.name(_NOT_FOUND)
        if not tables.is_conditional(candidates[0].match):
            return self._target(candidates[0])
        name = f"case-{words.digest([(rule.match, rule.backends) for rule in candidates])}"
        self._cases[name] = candidates
        for rule in candidates:
            self._target(rule)
        return name

    def _target(self, rule: Rule) -> str:
        shares = [(weight, self._backends.name(each, is_http=self._is_http)) for weight, each in rule.backends]
        if len(shares) == 1:
            return shares[0][1]
        name = f"split-{words.digest(shares)}"
        self._splits[name] = shares
        return name


def indented(heading: str, lines: Iterable[str]) -> list[str]:
    return ["", heading, *(f"    {line}" for line in lines)]
