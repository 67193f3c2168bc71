"""Answers a Python operator's questions about the names and addresses of Services and pods."""

import json
import socket
from contextlib import suppress
from typing import Protocol

_LONGEST_QUESTION = 2**12


class ClusterNetwork(Protocol):
    def addresses_of(self, name: str, namespace: str) -> list[str] | None: ...

    def port_for(self, host: str, port: int) -> int | None: ...


class NameServer:
    """A UDP socket on loopback. Each question is a name, or an address with a port, as a JSON list."""

    def __init__(self, network: ClusterNetwork, namespace: str) -> None:
        self._network, self._namespace = network, namespace
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.setblocking(False)

    def answer(self) -> None:
        with suppress(OSError, ValueError):
            question, asker = self.socket.recvfrom(_LONGEST_QUESTION)
            match json.loads(question):
                case [str(name)]:
                    self.socket.sendto(json.dumps(self._network.addresses_of(name, self._namespace)).encode(), asker)
                case [str(host), int(port)]:
                    self.socket.sendto(json.dumps(self._network.port_for(host, port)).encode(), asker)
