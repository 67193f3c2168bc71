"""Reads an Ingress's annotations: those of ingress-nginx that wherry obeys, and the guards that it cannot enforce."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from wherry.api import names
from wherry.api.types.core import Secret
from wherry.api.types.networking import Ingress
from wherry.api.types.objects import Key
from wherry.kinds.addresses import parse_cidr, parse_ip
from wherry.routing import text
from wherry.routing.model import BasicAuth, BodyLimit, SourceRanges
from wherry.routing.text import Unsupported

_PREFIXES = ("ingress.kubernetes.io", "nginx.ingress.kubernetes.io")
# These speak to tools that work beside any controller.
_OF_OTHER_TOOLS = re.compile(
    r"kubernetes\.io/(ingress\.class|tls-acme|description|change-cause)"
    r"|([^/]+\.)?(kubectl\.kubernetes\.io|app\.kubernetes\.io|config\.kubernetes\.io|config\.k8s\.io|helm\.sh"
    r"|cert-manager\.io|external-dns\.alpha\.kubernetes\.io|argoproj\.io|fluxcd\.io|kapp\.k14s\.io)/.+"
)
# Words by which controllers name what keeps someone out. A snippet, a middleware or a plugin may be any of it.
_GUARDS = re.compile(
    r"\b(o?auth[nz2]?|authentication|authorization|oidc|jwt|satisfy"
    r"|(white|black|allow|deny|block)-?list|source-ranges?|cidrs|security-groups"
    r"|mtls|client-(ca|certs?|certificates?)|verify-client"
    r"|(ssl|tls|https?)-redirect|redirect-to-https|http-to-https|force-(ssl|https)|https-only|protocols|listen-ports"
    r"|router-(tls|entrypoints)|ssl-passthrough"
    r"|snippets?|middlewares?|plugins?|policies|modsecurity|waf(v2)?|app-protect)\b"
)
_SIZE = re.compile(r"(\d{1,9})([kmg]?)", re.ASCII | re.IGNORECASE)
_SECONDS = re.compile(r"(\d{1,6})s?", re.ASCII)
_USER = re.compile(r"[\w@+][\w.@+-]{0,254}", re.ASCII)
_HASH = re.compile(r"\$(apr1|1|2[aby]|5|6|y)\$[\w./$=]{8,200}", re.ASCII)
_TRUTHS = {"true": True, "false": False, "off": False, "": False}
# Whether each is HTTP/2, and whether it is TLS.
_BACKEND_PROTOCOLS = {"HTTP": (False, False), "HTTPS": (False, True), "GRPC": (True, False), "GRPCS": (True, True)}
_MOST_USERS = 1000


@dataclass
class Options:
    """What the annotations of one Ingress ask for."""

    redirects_if_tls: bool = False
    redirects_always: bool = False
    uses_regex: bool = False
    rewrite: tuple[str | int, ...] = ()
    ranges: list[SourceRanges] = field(default_factory=list)
    auth: BasicAuth | None = None
    body_limit: BodyLimit | None = None
    connect_seconds: int = 0
    read_seconds: int = 0
    is_http2: bool = False
    is_tls: bool = False
    unenforced: list[str] = field(default_factory=list)  # Guards, each with the reason if it is one that wherry knows.
    invalid: list[str] = field(default_factory=list)  # Known annotations that are ignored, each with the reason.
    unknown: list[str] = field(default_factory=list)


def read(ingress: Ingress, secret: Callable[[Key], Secret | None], *, sees_clients: bool = True) -> Options:
    """Read the annotations. `sees_clients` is false where the proxy cannot know a client's address."""
    annotations = {key: value.strip() for key, value in sorted(ingress.metadata.annotations.items())}
    reader = _Reader(ingress.metadata.namespace, annotations, secret, sees_clients)
    options = reader.options
    for key, value in annotations.items():
        prefix, _, name = key.rpartition("/")
        try:
            is_obeyed = prefix in _PREFIXES and reader.obey(prefix, name, value)
        except Unsupported as why:
            (options.unenforced if _is_guard(key, value) else options.invalid).append(f"{key} ({why})")
            continue
        if not is_obeyed and not _OF_OTHER_TOOLS.fullmatch(key):
            # The first asks that the back end's certificate be checked, which matters only if it has one.
            is_guard = (name == "proxy-ssl-verify" and value == "on" and options.is_tls) or _is_guard(key, value)
            (options.unenforced if is_guard else options.unknown).append(key)
    return options


def _is_guard(key: str, value: str) -> bool:
    """Tell whether the Ingress would be more open without this annotation than its author meant."""
    words = re.sub(r"[._]", "-", key.rpartition("/")[2].lower())
    if words.endswith("allow-http"):
        return value.lower() != "true"
    return bool(_GUARDS.search(words)) and value.lower() not in ("false", "off", "")


@dataclass
class _Reader:
    namespace: str
    annotations: Mapping[str, str]
    secret: Callable[[Key], Secret | None]
    sees_clients: bool
    options: Options = field(default_factory=Options)

    def obey(self, prefix: str, name: str, value: str) -> bool:
        """Take one annotation into the options, and tell whether it is a known one. Raises Unsupported."""
        options = self.options
        match name:
            case "ssl-redirect":
                options.redirects_if_tls |= _truth(value)
            case "force-ssl-redirect":
                options.redirects_always |= _truth(value)
            case "use-regex":
                options.uses_regex = _truth(value)
            case "rewrite-target":
                options.rewrite = _replacement(value)
            case "proxy-body-size":
                options.body_limit = _body_limit(value)
            case "proxy-connect-timeout":
                options.connect_seconds = _seconds(value)
            case "proxy-read-timeout" | "proxy-send-timeout":
                options.read_seconds = max(options.read_seconds, _seconds(value))
            case "backend-protocol":
                options.is_http2, options.is_tls = _backend_protocol(value)
            case "whitelist-source-range" | "allowlist-source-range" | "denylist-source-range":
                self._limit_sources(value, allows=not name.startswith("deny"))
            case "auth-type":
                options.auth = self._basic_auth(prefix, value)
            case "auth-secret" | "auth-secret-type" | "auth-realm":
                return f"{prefix}/auth-type" in self.annotations
            case _:
                return False
        return True

    def _limit_sources(self, value: str, *, allows: bool) -> None:
        ranges = []
        for each in filter(None, map(str.strip, value.split(","))):
            address = parse_ip(each)
            if not (network := parse_cidr(f"{address}/{address.max_prefixlen}" if address else each)):
                raise Unsupported(f"{each!r} is not an address or a range")
            ranges.append(network)
        open_families = {each.version for each in ranges if not each.prefixlen}
        if not ranges or (allows and open_families == {4, 6}):  # As cert-manager's solver has it.
            return
        if not self.sees_clients:
            raise Unsupported("without root, the proxy cannot see a client's address")
        self.options.ranges.append(SourceRanges(tuple(ranges), allows))

    def _basic_auth(self, prefix: str, kind: str) -> BasicAuth:
        if kind != "basic":
            raise Unsupported("only basic is supported")
        name = self.annotations.get(f"{prefix}/auth-secret", "").removeprefix(f"{self.namespace}/")
        if names.dns_subdomain(name):
            raise Unsupported("auth-secret must name a Secret in the Ingress's own namespace")
        if not (secret := self.secret((self.namespace, name))):
            raise Unsupported(f"the Secret {name} does not exist")
        texts = {key: value.decode(errors="replace").lstrip("\ufeff") for key, value in secret.data.items()}
        if self.annotations.get(f"{prefix}/auth-secret-type") == "auth-map":
            lines = [f"{user}:{hashed}" for user, hashed in texts.items()]
        else:
            lines = texts.get("auth", "").splitlines()
        realm = re.sub(r"[^\w .,:-]", " ", self.annotations.get(f"{prefix}/auth-realm", ""), flags=re.ASCII)
        return BasicAuth(realm[:200].strip() or "Restricted", _users(lines, name))


def _users(lines: Iterable[str], secret: str) -> tuple[tuple[str, str], ...]:
    """Read the lines of an htpasswd file. No message shows a line, since one may hold a password."""
    users: dict[str, str] = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            user, hashed, *_ = *line.split(":"), ""
            if not (_USER.fullmatch(user) and _HASH.fullmatch(hashed)):
                raise Unsupported(f"entry {number} of the Secret {secret} is not a name and a hash, as of htpasswd -B")
            users.setdefault(user, hashed)
    if not 0 < len(users) <= _MOST_USERS:
        raise Unsupported(f"the Secret {secret} must have from 1 to {_MOST_USERS} users, under the key auth")
    return tuple(users.items())


def _truth(value: str) -> bool:
    if value.lower() not in _TRUTHS:
        raise Unsupported("it must be true or false")
    return _TRUTHS[value.lower()]


def _seconds(value: str) -> int:
    if not (found := _SECONDS.fullmatch(value)):
        raise Unsupported("it must be a number of seconds")
    return int(found[1])


def _body_limit(value: str) -> BodyLimit | None:
    if not (found := _SIZE.fullmatch(value)):
        raise Unsupported("it must be a size such as 8m")
    size = int(found[1]) << {"": 0, "k": 10, "m": 20, "g": 30}[found[2].lower()]
    return BodyLimit(size) if size else None


def _backend_protocol(value: str) -> tuple[bool, bool]:
    if value.upper() not in _BACKEND_PROTOCOLS:
        raise Unsupported(f"it must be one of {', '.join(_BACKEND_PROTOCOLS)}")
    return _BACKEND_PROTOCOLS[value.upper()]


def _replacement(value: str) -> tuple[str | int, ...]:
    pieces = re.split(r"\$([1-9])", text.one_line(value))
    if not value.startswith(("/", "$")) or any(mark in piece for piece in pieces for mark in "$?"):
        raise Unsupported("it must be a path, with no query and no variable but $1 to $9")
    return tuple(int(piece) if index % 2 else piece for index, piece in enumerate(pieces) if piece)
