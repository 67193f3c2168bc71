"""The listeners, matches, filters and weighted back ends that a proxy serves, whichever API asked for them."""

from typing import Literal, NamedTuple

from wherry.api.types.objects import Key
from wherry.frozen import Frozen
from wherry.kinds.addresses import Network

# `Terminate` and `Passthrough` carry any protocol inside TLS, and route by the server name alone.
Protocol = Literal["HTTP", "HTTPS", "Terminate", "Passthrough"]
LISTEN_FAILED, REFUSED = "ListenFailed", "ProxyRefused"  # The problems that only a running proxy can have.


class Bind(NamedTuple):
    address: str  # Empty for all of the machine's.
    port: int

    def __str__(self) -> str:
        return f"port {self.port} of {self.address}" if self.address else f"port {self.port}"


class KeyPair(Frozen):
    pem: bytes  # The chain, and then the key.
    names: tuple[str, ...]


class Listener(Frozen):
    bind: Bind
    protocol: Protocol
    host: str = ""  # A pattern of `routing.hosts`.
    certificates: tuple[KeyPair, ...] = ()


class ValueMatch(NamedTuple):
    name: str
    value: str
    is_regex: bool = False


class Match(Frozen):
    """Which of a host's requests a rule takes. A regular expression must match the whole path or value.

    A `Default` comes after every path of every host, and a `LastResort` after every default.
    """

    path_type: Literal["Exact", "Prefix", "Regex", "Default", "LastResort"] = "Prefix"
    path: str = ""  # A prefix has no slash at its end.
    literal_length: int = 0  # Of the start of a regular expression, by which it ranks among prefixes.
    method: str = ""
    headers: tuple[ValueMatch, ...] = ()
    query: tuple[ValueMatch, ...] = ()


class HeaderChanges(Frozen):
    of: Literal["request", "response"]
    set: tuple[tuple[str, str], ...] = ()
    add: tuple[tuple[str, str], ...] = ()
    remove: tuple[str, ...] = ()


class PathRewrite(Frozen):
    pattern: str  # It matches the whole path, as that was sent.
    replacement: tuple[str | int, ...]  # A number stands for a group of the pattern.


class SourceRanges(Frozen):
    ranges: tuple[Network, ...]
    allows: bool  # Whether these are the only clients that are let in, or those that are kept out.


class BasicAuth(Frozen):
    realm: str
    users: tuple[tuple[str, str], ...]  # Each with the hash of the password.


class BodyLimit(Frozen):
    most_bytes: int


Filter = HeaderChanges | PathRewrite | SourceRanges | BasicAuth | BodyLimit


class Destination(Frozen):
    """The endpoints of one port of a Service."""

    service: Key
    port_name: str
    is_http2: bool = False
    is_tls: bool = False


class Redirect(Frozen):
    status: int
    scheme: str
    host: str  # Empty for the request's.
    port: int


class Reply(Frozen):
    status: int
    text: str


class Backend(Frozen):
    """What becomes of a request: the filters in turn, and then the target."""

    target: Destination | Redirect | Reply
    filters: tuple[Filter, ...] = ()
    connect_seconds: float = 0  # 0 leaves each to the proxy.
    read_seconds: float = 0


class Rule(Frozen):
    bind: Bind
    protocol: Protocol
    host: str
    match: Match
    backends: tuple[tuple[int, Backend], ...]  # Each with a weight above 0.
    except_hosts: tuple[str, ...] = ()  # Those that a closer listener of the rule's Gateway takes.


class Part(Frozen):
    """What one object adds to the proxy. Where two parts ask for the same, the older has it."""

    created: str
    listeners: tuple[Listener, ...] = ()
    rules: tuple[Rule, ...] = ()


class Problem(NamedTuple):
    reason: str
    message: str
