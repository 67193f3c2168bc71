"""Which header fields cross the proxy. Pure."""

import re
from collections.abc import Iterable, Sequence

Fields = Sequence[tuple[str, str]]

_OF_ONE_HOP = frozenset(
    {"connection", "keep-alive", "proxy-connection", "proxy-authenticate", "proxy-authorization", "te", "trailer"}
    | {"transfer-encoding", "content-length", "upgrade", "http2-settings"}
)
# Many servers read `_` as `-`. CGI would make `Proxy` the variable HTTP_PROXY.
_NOT_THE_CLIENTS = re.compile(r"x[-_]forwarded[-_].*|x[-_]real[-_]ip|forwarded|host|expect|proxy", re.IGNORECASE)
_STATUS = re.compile(rb"HTTP/1\.([01]) ([1-5]\d\d)( .*)?")
_FIELD = re.compile(rb"([-!#$%&'*+.^`|~\w]+):([^\x00-\x08\n-\x1f\x7f]*)")


def listed(fields: Iterable[tuple[str, str]], name: str) -> list[str]:
    """Return the words in all fields of that name, in lower case."""
    return [word.strip().lower() for key, value in fields if key.lower() == name for word in value.split(",")]


def end_to_end(fields: Fields) -> list[tuple[str, str]]:
    dropped = _OF_ONE_HOP.union(listed(fields, "connection"))
    return [(name, value) for name, value in fields if name.lower() not in dropped]


def forwarded(fields: Fields, host: str, client: str, is_secure: bool) -> list[tuple[str, str]]:
    scheme, usual_port = ("https", "443") if is_secure else ("http", "80")
    port = host.rpartition(":")[2]
    return [
        ("Host", host),
        *(field for field in end_to_end(fields) if not _NOT_THE_CLIENTS.fullmatch(field[0])),
        ("X-Forwarded-For", client),
        ("X-Forwarded-Host", host),
        ("X-Forwarded-Port", port if ":" in host and port.isdecimal() else usual_port),
        ("X-Forwarded-Proto", scheme),
        ("X-Real-IP", client),
    ]


def wants_tunnel(fields: Fields) -> bool:
    """Tell whether an upgrade is to be tunnelled.

    HTTP/2 is not, as the client could then ask the back end for any path.
    """
    protocols = listed(fields, "upgrade")
    is_http = any(protocol.startswith(("h2", "http", "tls")) for protocol in protocols)
    return "upgrade" in listed(fields, "connection") and any(protocols) and not is_http


def parse_reply(head: bytes) -> tuple[int, Fields, bool]:
    """Return the status, the fields, and whether the server keeps the connection. Raises ValueError."""
    first, *lines = head.split(b"\r\n")[:-2]
    status = _STATUS.fullmatch(first)
    matches = list(filter(None, map(_FIELD.fullmatch, lines)))
    if not status or len(matches) != len(lines):
        raise ValueError("the reply is not HTTP/1")
    fields = [(match[1].decode(), match[2].strip().decode(errors="replace")) for match in matches]
    return int(status[2]), fields, status[1] == b"1" and "close" not in listed(fields, "connection")


def reply_length(fields: Fields) -> int | None:
    """Return the body's length, or None if it is chunked or runs to the end of the connection. Raises ValueError."""
    codings = listed(fields, "transfer-encoding")
    lengths = set(listed(fields, "content-length"))
    if codings not in ([], ["chunked"]) or len(lengths) > 1 or not all(map(str.isdecimal, lengths)):
        raise ValueError("the reply does not say clearly where it ends")
    return int(lengths.pop()) if lengths and not codings else None
