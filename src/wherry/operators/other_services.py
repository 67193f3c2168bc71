"""Guesses whether a program that sleeps is waiting for an answer from a service other than the cluster."""

import os
import socket
import struct
from contextlib import suppress

from wherry.host.syscalls import pidfd_getfd, pidfd_open
from wherry.operators import procfs

_TCP_INFO = struct.Struct("=B43xI4xI")  # The state, and the milliseconds since data was last sent and received.
_ESTABLISHED = 1
_ANSWER_MILLISECONDS, _REST_MILLISECONDS = 2000, 60


def _borrow(pid: int, descriptor: int) -> socket.socket:
    process = pidfd_open(pid)
    try:
        return socket.socket(fileno=pidfd_getfd(process, descriptor))
    finally:
        os.close(process)


class OtherServices:
    def __init__(self, api_port: int) -> None:
        self._api_port = api_port
        self._own_ports: set[int] = set()
        self._others: set[str] = set()  # The inodes of the sockets that do not lead to such a service.

    def are_awaited(self, pids: list[int]) -> bool:
        """Return whether a connection has lately sent without an answer, or has just received."""
        for pid in pids:
            for inode, descriptor in procfs.sockets(pid).items():
                if inode not in self._others:
                    with suppress(OSError), _borrow(pid, descriptor) as borrowed:
                        if not self._leads_to_a_service(borrowed):
                            self._others.add(inode)
                        elif _is_awaited(borrowed):
                            return True
        return False

    def _leads_to_a_service(self, borrowed: socket.socket) -> bool:
        if borrowed.family not in (socket.AF_INET, socket.AF_INET6) or borrowed.type != socket.SOCK_STREAM:
            return False
        if borrowed.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            self._own_ports.add(borrowed.getsockname()[1])
        return borrowed.getsockname()[1] not in self._own_ports and borrowed.getpeername()[1] != self._api_port


def _is_awaited(borrowed: socket.socket) -> bool:
    state, sent, received = _TCP_INFO.unpack(borrowed.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size))
    is_unanswered = sent < received and sent < _ANSWER_MILLISECONDS
    return bool(state == _ESTABLISHED and (is_unanswered or min(sent, received) < _REST_MILLISECONDS))
