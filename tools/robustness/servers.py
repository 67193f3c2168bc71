"""A wherry server in a process of its own, and plain requests to it."""

import http.client
import json
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from tools.reference.processes import StartError
from wherry.pki.kubeconfig import Kubeconfig

R = TypeVar("R")
PATIENCE = 90  # Seconds.


def until(condition: Callable[[], R]) -> R:
    deadline = time.monotonic() + PATIENCE
    while not (outcome := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"the condition at {condition.__code__} never held")
        time.sleep(0.05)
    return outcome


class Api:
    def __init__(self, kubeconfig: Path) -> None:
        config = Kubeconfig.read(kubeconfig)
        self.port, self._tls = int(config.server.rpartition(":")[2]), config.tls()

    def connect(self, seconds: float) -> http.client.HTTPSConnection:
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=self._tls, timeout=seconds)
        # Python 3.11 leaks a socket that is reset between its connection and its wrapping, so it is wrapped first.
        connection.sock = self._tls.wrap_socket(socket.socket(), server_hostname="127.0.0.1")
        try:
            connection.sock.settimeout(seconds)
            connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.sock.connect(("127.0.0.1", self.port))
        except OSError:
            connection.close()
            raise
        return connection

    def attempt(self, method: str, path: str, body: Any = None) -> tuple[int, Any]:
        with closing(self.connect(PATIENCE)) as connection:
            return exchange(connection, method, path, body)

    def __call__(self, method: str, path: str, body: Any = None) -> Any:
        status, reply = self.attempt(method, path, body)
        assert status < 400, reply
        return reply


def exchange(connection: http.client.HTTPConnection, method: str, path: str, body: Any = None) -> tuple[int, Any]:
    connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
    with connection.getresponse() as reply:
        content = reply.read()
        return reply.status, json.loads(content) if "json" in reply.getheader("Content-Type", "") else content.decode()


class Server:
    """It has simulated nodes, and keeps its port when it starts again."""

    def __init__(
        self, directory: Path, *flags: object, within: Sequence[str] = (), popen: Any = subprocess.Popen
    ) -> None:
        """`within` is a command that runs it elsewhere, as in another namespace."""
        self._popen = popen
        self.directory, self._flags = directory, ["--runtime", "simulated", "--port", "0", *map(str, flags)]
        self.log, self._within = (
            Path(f"{directory.parent}.{directory.name}.log" if within else f"{directory}.log"),
            within,
        )
        self._process: subprocess.Popen | None = None

    @cached_property
    def api(self) -> Api:
        return Api(self.directory / "kubeconfig")

    def launch(self) -> None:
        command = [*self._within, sys.executable, "-m", "wherry", "up", "--data-dir", self.directory, *self._flags]
        with self.log.open("ab") as log:
            self._process = self._popen(command, stdout=subprocess.PIPE, stderr=log)
        self._flags = []

    def wait_until_ready(self) -> None:
        if not self._process.stdout.readline():
            raise StartError(self.log.read_text().strip().rpartition("\n")[2])

    def start(self) -> None:
        self.launch()
        self.wait_until_ready()

    @property
    def is_running(self) -> bool:
        return bool(self._process) and self._process.poll() is None

    def stop(self, how: signal.Signals = signal.SIGKILL) -> None:
        if self._process:
            self._process.send_signal(how)
            self._process.communicate()
            self._process = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)
