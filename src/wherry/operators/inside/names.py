"""Resolves the names of Services, and leads connections to them and to pods through the test's loopback ports."""

import _socket
import errno
import json
import os
import socket
from contextlib import closing, suppress
from typing import Any

_getaddrinfo, _gethostbyname, _connect_ex = socket.getaddrinfo, socket.gethostbyname, socket.socket.connect_ex
_ANSWER_SECONDS, _LONGEST_NAME = 30, 254
server_ports: list[int] = []  # That of the cluster's `NameServer`, once the operator runs.


def install() -> None:
    vars(socket).update(getaddrinfo=_get_address_info, gethostbyname=_get_host_by_name)
    setattr(socket.socket, "connect_ex", _connect_with_code)  # noqa: B010


def _ask(*question: "str | int") -> Any:
    # The plain socket waits in real time, and not for the next turn.
    with closing(_socket.socket(socket.AF_INET, socket.SOCK_DGRAM)) as asker:
        asker.settimeout(_ANSWER_SECONDS)
        asker.sendto(json.dumps(question).encode(), ("127.0.0.1", server_ports[0]))
        return json.loads(asker.recv(2**16))


def _is_address(host: str) -> bool:
    with suppress(OSError):
        return ":" in host or bool(socket.inet_pton(socket.AF_INET, host))
    return False


def _hosts(host: Any) -> list[Any]:
    """Return what to look up in a host's place. Raises gaierror for a name that the cluster would have to have."""
    name = host.decode(errors="replace") if isinstance(host, bytes) else host
    is_name = isinstance(name, str) and name not in ("", "localhost") and not _is_address(name)
    found = _ask(name[:_LONGEST_NAME]) if server_ports and is_name else None
    if found == []:
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    return found or [host]


def _get_address_info(host: Any, *arguments: Any, **named: Any) -> list[Any]:
    return [info for each in _hosts(host) for info in _getaddrinfo(each, *arguments, **named)]


def _get_host_by_name(host: str) -> str:
    return _gethostbyname(_hosts(host)[0])


def redirected(connection: socket.socket, address: Any) -> Any:
    """Return the address to connect to in this one's place. Raises ConnectionRefusedError if nothing serves it."""
    is_tcp = connection.family == socket.AF_INET and connection.type == socket.SOCK_STREAM
    if not (server_ports and is_tcp and isinstance(address, tuple) and len(address) == 2):
        return address
    host = _hosts(address[0])[0]
    is_far = isinstance(host, str) and _is_address(host) and not host.startswith("127.")
    port = _ask(host, address[1]) if is_far and isinstance(address[1], int) else None
    if port == 0:
        raise ConnectionRefusedError(errno.ECONNREFUSED, os.strerror(errno.ECONNREFUSED))
    return ("127.0.0.1", port) if port else (host, address[1])


def _connect_with_code(connection: socket.socket, address: Any) -> int:
    try:
        return _connect_ex(connection, redirected(connection, address))
    except ConnectionRefusedError:
        return errno.ECONNREFUSED
