"""Writes the `backend` sections: what becomes of a request once its rule is known."""

from collections.abc import Iterator
from importlib import resources
from typing import NamedTuple, assert_never

from wherry.addons.proxy.haproxy import words
from wherry.addons.proxy.haproxy.files import Files
from wherry.routing.model import (
    Backend,
    BasicAuth,
    BodyLimit,
    Destination,
    Filter,
    HeaderChanges,
    PathRewrite,
    Redirect,
    Reply,
    SourceRanges,
)

_USUAL_PORTS = {"http": 80, "https": 443}
_APR1 = "$apr1$"
_LONGEST_MILLISECONDS = 2**31 - 1
_NO_LENGTH = "!{ req.hdr(content-length) -m found }"
# A request can be sent again only if it is whole in one buffer.
_RETRIES = (
    "http-request disable-l7-retry unless { method GET HEAD OPTIONS PUT DELETE }",
    "http-request wait-for-body time 60s if { method PUT DELETE } { req.hdr_val(content-length) 1:24576 }",
    # This makes the proxy itself say "100 Continue", which not every server does.
    "http-request wait-for-body time 60s at-least 1 if { req.hdr(expect) -i 100-continue }",
)


class Server(NamedTuple):
    address: str
    port: int
    source: str = ""  # The address to connect from, if not any.

    @property
    def name(self) -> str:
        return f"{self.address}:{self.port}"

    def declaration(self, destination: Destination) -> str:
        """Return what follows the server's name, in the configuration and in a command alike."""
        parts = [_endpoint(self.address, self.port)]
        if self.source:
            parts.append(f"source {_endpoint(self.source, 0)}")
        if destination.is_tls:  # As under ingress-nginx, a pod's certificate is not checked.
            parts.append(f"ssl verify none alpn {'h2' if destination.is_http2 else 'http/1.1'}")
        elif destination.is_http2:
            parts.append("proto h2")
        return " ".join(parts)


def _endpoint(address: str, port: int) -> str:
    host = f"[{address}]" if ":" in address else address
    return f"{host}:{port}" if port else host


def _reply(reply: Reply, condition: str = "") -> str:
    text = words.word(f"{reply.text}\n")
    return f"http-request return status {reply.status} content-type text/plain string {text} {condition}".rstrip()


def refusal(status: int, text: str, condition: str) -> str:
    return _reply(Reply(status, text), condition)


class Backends:
    """Collects the back ends that the front ends lead to. Those that are alike share a section."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._names: dict[tuple[Backend, bool], str] = {}
        self.sections: dict[str, list[str]] = {}  # Without their servers.
        self.destinations: dict[str, Destination] = {}
        self.counting_twins: dict[str, str] = {}
        self.userlists: dict[str, list[str]] = {}
        self.scripts: set[str] = set()

    def name(self, backend: Backend, *, is_http: bool = True) -> str:
        if (known := self._names.get((backend, is_http))) is not None:
            return known
        name = self._names[backend, is_http] = f"backend-{words.digest(backend, is_http)}"
        self.sections[name] = list(self._http(backend)) if is_http else ["mode tcp", "retry-on conn-failure"]
        if isinstance(backend.target, Destination):
            self.destinations[name] = backend.target
            if limit := next((each for each in backend.filters if isinstance(each, BodyLimit)), None):
                self._add_counting_twin(name, backend.target, limit)
        return name

    def _http(self, backend: Backend) -> Iterator[str]:
        for timer, seconds in (("connect", backend.connect_seconds), ("server", backend.read_seconds)):
            if seconds:
                yield f"timeout {timer} {min(max(round(seconds * 1000), 1), _LONGEST_MILLISECONDS)}ms"
        for each in backend.filters:
            yield from self._filter(each)
        match backend.target:
            case Destination():
                yield from _RETRIES
            case Redirect() as redirect:
                yield _redirect(redirect)
            case Reply() as reply:
                yield _reply(reply)

    def _filter(self, each: Filter) -> Iterator[str]:
        match each:
            case HeaderChanges():
                yield from _header_changes(each)
            case PathRewrite():
                yield from _rewrite(each)
            case SourceRanges():
                listed = self._files.add_lines("acl", map(str, each.ranges))
                condition = f"{'unless' if each.allows else 'if'} {{ src -f {listed} }}"
                yield refusal(403, "this address is not let in", condition)
            case BasicAuth():
                yield self._basic_auth(each)
            case BodyLimit():
                condition = f"if {{ req.hdr_val(content-length) gt {each.most_bytes} }}"
                yield refusal(413, "the request's body is too large", condition)
            case _:
                assert_never(each)

    def _load(self, script: str) -> None:
        self.scripts.add(self._files.add("lua", resources.files(__package__).joinpath(script).read_bytes()))

    def _add_counting_twin(self, name: str, destination: Destination, limit: BodyLimit) -> None:
        """Add a section for the bodies of no stated length. Its filter would double the cost of every other request."""
        self._load("body_limit.lua")
        twin = self.counting_twins[name] = f"counting-{name}"
        self.destinations[twin] = destination
        text = words.word("the request's body is too large, or malformed\n")
        self.sections[twin] = [
            *self.sections[name],
            f"filter lua.body_limit {limit.most_bytes}",
            # HAProxy answers a filter's error as it does a malformed body.
            f"http-error status 400 content-type text/plain string {text}",
            "http-after-response set-status 413 if { var(txn.is_too_large) -m found }",
        ]
        self.sections[name] += (
            f"http-request wait-for-body time 60s at-least 1 if {_NO_LENGTH}",
            refusal(411, "this request's body must state its length", f"if {_NO_LENGTH} {{ req.body_len gt 0 }}"),
        )

    def to_counting_twins(self) -> Iterator[str]:
        """Yield a front end's rules that turn a request to a twin. HTTP/2 has no header to say that a body follows."""
        if self.counting_twins:
            listed = self._files.add_lines("map", map(" ".join, self.counting_twins.items()))
            twin = f"var(req.route),map_str({listed})"
            for has_body in ("{ req.hdr(transfer-encoding) -m found }", "!METH_GET { fc_http_major ge 2 }"):
                yield f"use_backend %[{twin}] if {has_body} {_NO_LENGTH} {{ {twin} -m found }}"

    def _basic_auth(self, auth: BasicAuth) -> str:
        """Ask for a password. The system's crypt(3) checks every kind of hash but htpasswd's default."""
        userlist = f"users-{words.digest(auth.users)}"
        self.userlists[userlist] = [
            f"user {words.name(user)} password {words.word(hashed)}"
            for user, hashed in auth.users
            if not hashed.startswith(_APR1)
        ]
        condition = f"{{ http_auth({userlist}) }}"
        if others := [(user, hashed) for user, hashed in auth.users if hashed.startswith(_APR1)]:
            self._load("apr1.lua")
            hashes = self._files.add_lines("map", (f"{words.hexed(user)} {words.hexed(each)}" for user, each in others))
            condition += f" || {{ http_auth_user,hex,map_str({hashes}),set-var(req.hash) -m found }}"
            condition += " { lua.apr1_matches -m str yes }"
        return f"http-request auth realm {words.word(auth.realm)} unless {condition}"


def _header_changes(changes: HeaderChanges) -> Iterator[str]:
    # Unlike `http-response`, the second also sees the proxy's own replies, such as a redirect.
    rules = "http-request" if changes.of == "request" else "http-after-response"
    for action, pairs in (("set-header", changes.set), ("add-header", changes.add)):
        yield from (f"{rules} {action} {words.name(name)} {words.literal(value)}" for name, value in pairs)
    yield from (f"{rules} del-header {words.name(name)}" for name in changes.remove)


def _rewrite(rewrite: PathRewrite) -> Iterator[str]:
    pattern = words.whole_regex(rewrite.pattern)
    unclear = "the path cannot be rewritten safely"
    yield refusal(400, unclear, f"unless {{ path -m reg {pattern} }}")
    # The added slash makes a path of whatever comes out, and goes again if there is one already.
    yield f"http-request replace-path {pattern} {words.path_format(('/', *rewrite.replacement))}"
    yield r"http-request replace-path ^/(/.*) \\1"
    yield refusal(400, unclear, r"if { path -m reg -i '(/|%2f|%5c|\x5c)(\.|%2e){2}(/|%2f|%5c|\x5c|;|%3b|$)' }")


def _redirect(redirect: Redirect) -> str:
    host = words.name(redirect.host) if redirect.host else "%[var(req.host)]"
    port = "" if _USUAL_PORTS.get(redirect.scheme) == redirect.port else f":{redirect.port}"
    location = f"{words.name(redirect.scheme)}://{host}{port}%[pathq]"
    return f"http-request redirect location {location} code {redirect.status}"
