"""Sends the waits of `select`, `selectors`, `socket` and `ssl` to the scheduler."""

import select
import selectors
import socket
import ssl
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from select import POLLERR, POLLHUP, POLLIN, POLLNVAL, POLLOUT, POLLPRI
from selectors import EVENT_READ, EVENT_WRITE
from typing import Any

from wherry.operators.inside import names
from wherry.operators.inside.scheduler import poll_now, real_seconds, scheduler
from wherry.operators.inside.times import clock

# For so many real seconds, another service may be about to answer, or to send the rest of an answer.
_ANSWER_SECONDS, _BLOCKED_READ_SECONDS, _READ_SECONDS = 2.0, 0.5, 0.06
_POLL_EVENTS = {EVENT_READ: POLLIN, EVENT_WRITE: POLLOUT, EVENT_READ | EVENT_WRITE: POLLIN | POLLOUT}
_connect, _close = socket.socket.connect, socket.socket.close
api_ports: set[int] = set()


def install() -> None:
    vars(select).update(select=partial(_select), poll=Poll)
    for name in ("DefaultSelector", "SelectSelector", "PollSelector", "EpollSelector"):
        setattr(selectors, name, Selector)
    for cls, reads, writes in (
        (socket.socket, ("recv", "recv_into", "recvfrom", "recvfrom_into", "accept"), ("send", "sendto")),
        (ssl.SSLSocket, ("read", "do_handshake", "unwrap"), ("write", "send")),
    ):
        for name in (*reads, *writes):
            setattr(cls, name, _in_turn(getattr(cls, name), POLLIN if name in reads else POLLOUT))
    for name, method in (("sendall", _sendall), ("connect", _connect_socket), ("close", _close_socket)):
        setattr(socket.socket, name, method)


def _ready(descriptors: Mapping[int, int], seconds: "float | None") -> list[tuple[int, int]]:
    deadline = clock.deadline(seconds)
    if clock.has_passed(deadline):
        scheduler.give_way()
    while not (ready := poll_now(descriptors)) and not clock.has_passed(deadline):
        scheduler.wait(deadline, descriptors=descriptors)
    return ready


def _number(file: Any) -> int:
    return file if isinstance(file, int) else int(file.fileno())


def _select(
    readers: Iterable[Any], writers: Iterable[Any], others: Iterable[Any], timeout: "float | None" = None
) -> tuple[list[Any], ...]:
    groups = (list(readers), POLLIN), (list(writers), POLLOUT), (list(others), POLLPRI)
    descriptors: dict[int, int] = {}
    for files, event in groups:
        for number in map(_number, files):
            descriptors[number] = descriptors.get(number, 0) | event
    ready = dict(_ready(descriptors, timeout))
    broken = POLLERR | POLLHUP | POLLNVAL
    return tuple(
        [file for file in files if ready.get(_number(file), 0) & (event if event == POLLPRI else event | broken)]
        for files, event in groups
    )


class Poll:
    def __init__(self) -> None:
        self._descriptors: dict[int, int] = {}

    def register(self, file: Any, events: int = POLLIN | POLLPRI | POLLOUT) -> None:
        self._descriptors[_number(file)] = events

    modify = register

    def unregister(self, file: Any) -> None:
        del self._descriptors[_number(file)]

    def poll(self, timeout: "float | None" = None) -> list[tuple[int, int]]:
        return _ready(dict(self._descriptors), None if timeout is None or timeout < 0 else timeout / 1000)


class Selector(selectors.SelectSelector):
    """Unlike `PollSelector`, it does not round a time-out up to milliseconds."""

    def select(self, timeout: "float | None" = None) -> list[tuple[selectors.SelectorKey, int]]:
        keys = dict(vars(self)["_fd_to_key"])
        ready = _ready({number: _POLL_EVENTS[key.events] for number, key in keys.items()}, timeout)
        return [(keys[number], _selector_events(events) & keys[number].events) for number, events in ready]


def _selector_events(events: int) -> int:
    """Translate `poll`'s events. A socket that is broken is ready for both reading and writing."""
    return (EVENT_READ if events & ~POLLOUT else 0) | (EVENT_WRITE if events & ~POLLIN else 0)


def _in_turn(method: Callable[..., Any], event: int) -> Callable[..., Any]:
    """Make a socket's method wait in the scheduler, with its time-out on the cluster's clock."""

    def call(connection: socket.socket, *arguments: Any, **named: Any) -> Any:
        timeout, number = connection.gettimeout(), connection.fileno()
        if timeout == 0 or number < 0 or not scheduler.is_active:
            result = method(connection, *arguments, **named)
        else:
            result = _blocking(connection, partial(method, connection, *arguments, **named), event)
        if number in scheduler.expected:
            reading = _READ_SECONDS if timeout == 0 else _BLOCKED_READ_SECONDS
            scheduler.expected[number] = real_seconds() + (_ANSWER_SECONDS if event == POLLOUT else reading)
        return result

    return call


def _blocking(connection: socket.socket, attempt: Callable[[], Any], event: int) -> Any:
    timeout = connection.gettimeout()
    deadline = clock.deadline(timeout)
    while True:
        connection.settimeout(0)
        try:
            return attempt()
        except BlockingIOError:
            awaited = event
        except ssl.SSLWantReadError:
            awaited = POLLIN
        except ssl.SSLWantWriteError:
            awaited = POLLOUT
        finally:
            connection.settimeout(timeout)
        if clock.has_passed(deadline):
            raise TimeoutError("timed out")
        scheduler.wait(deadline, lambda: connection.fileno() < 0, {connection.fileno(): awaited})


def _sendall(connection: socket.socket, data: Any, flags: int = 0) -> None:
    rest = memoryview(data).cast("B")
    while rest:
        rest = rest[connection.send(rest, flags) :]


def _connect_socket(connection: socket.socket, address: Any) -> None:
    address = names.redirected(connection, address)
    if isinstance(address, tuple) and address[1] in api_ports:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or bytes could stay behind after a turn.
    else:
        scheduler.expected[connection.fileno()] = real_seconds() + _ANSWER_SECONDS
    _connect(connection, address)


def _close_socket(connection: socket.socket) -> None:
    number = connection.fileno()
    _close(connection)
    if connection.fileno() < 0:  # It stays open while a file that was made from it is.
        scheduler.expected.pop(number, None)
