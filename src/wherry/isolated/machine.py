"""`IsolatedMachine`: the test's handle on the processes that run its real nodes."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

from wherry.operators.inside.channel import Channel
from wherry.rootless import preflight

_LOG_BYTES = 4000


class IsolatedMachine:
    """It belongs to no event loop, so that one cluster after another can use it. Its methods block."""

    def __init__(self, nodes: int) -> None:
        """Start the processes. Raises RuntimeError, with the remedy, if containers cannot run here."""
        (orders, far_orders), (sockets, far_sockets) = socket.socketpair(), socket.socketpair()
        self._orders, self._sockets = Channel(orders), Channel(sockets)
        self._one_order, self._one_socket = threading.Lock(), threading.Lock()
        self._loaded: dict[str, tuple[tuple[int, int], list[str]]] = {}  # By archive: its time and size, and its tags.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with far_orders, far_sockets:
            descriptors = far_orders.fileno(), far_sockets.fileno()
            arguments = map(str, (os.getpid(), nodes, *descriptors))
            self._reaper = subprocess.Popen(
                [sys.executable, "-P", "-m", "wherry.isolated.main", *arguments],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                pass_fds=descriptors,
                start_new_session=True,  # Whatever kills the test's process group must spare it.
            )
        if obstacle := preflight.first_obstacle():
            self.close()
            raise RuntimeError(f"real containers cannot run here: {obstacle}")

    @property
    def pid(self) -> int:
        return self._reaper.pid

    @property
    def is_running(self) -> bool:
        return self._reaper.poll() is None

    def failure(self) -> RuntimeError:
        size = os.fstat(self._log.fileno()).st_size
        text = os.pread(self._log.fileno(), _LOG_BYTES, max(size - _LOG_BYTES, 0)).decode(errors="replace")
        return RuntimeError(f"the process of the real nodes has ended. {text}".strip())

    def order(self, verb: str, argument: object = None) -> Any:
        """Have the agent do something, and return its result. Raises RuntimeError."""
        with self._one_order:
            self._orders.send({"verb": verb, "argument": argument})
            if not (reply := self._orders.receive()):
                raise self.failure()
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply["result"]

    def new_socket(self, family: int, kind: int) -> socket.socket:
        """Return a socket of the nodes' network. Raises OSError."""
        with self._one_socket:
            self._sockets.send({"family": family, "kind": kind})
            if not (self._sockets.receive() and self._sockets.descriptors):
                raise ConnectionError(str(self.failure()))
            made = socket.socket(fileno=self._sockets.descriptors[0])
        made.set_inheritable(False)
        return made

    def load_image(self, archive: Path) -> list[str]:
        """Load an archive onto every node, unless an earlier cluster has, and return its tags."""
        status = archive.stat()
        version = status.st_mtime_ns, status.st_size
        known = self._loaded.get(str(archive))
        if not known or known[0] != version:
            tags = self.order("load", str(archive))
            self._loaded = {path: each for path, each in self._loaded.items() if set(tags).isdisjoint(each[1])}
            known = self._loaded[str(archive)] = version, tags
        return list(known[1])

    def close(self) -> None:
        """End the nodes and their containers, and return once nothing is left of them."""
        assert self._reaper.stdin
        self._reaper.stdin.close()
        self._reaper.terminate()  # A fork of the test may hold the pipe open.
        self._reaper.wait()
        with self._one_order, self._one_socket:
            for file in (self._orders, self._sockets, self._log):
                file.close()


class Machines:
    """Keeps a machine for each number of nodes, from one cluster to the next."""

    def __init__(self) -> None:
        self._spare: dict[int, IsolatedMachine] = {}

    def take(self, nodes: int) -> IsolatedMachine:
        spare = self._spare.pop(nodes, None)
        if spare and spare.is_running:
            return spare
        if spare:
            spare.close()
        return IsolatedMachine(nodes)

    def give_back(self, nodes: int, machine: IsolatedMachine) -> None:
        """Remove all that a cluster has left on a machine but its images. One that cannot be cleared is ended."""
        try:
            machine.order("clear")
        except RuntimeError:
            machine.close()
        else:
            self._spare[nodes] = machine

    def close(self) -> None:
        while self._spare:
            self._spare.popitem()[1].close()
