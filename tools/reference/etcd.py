"""Runs an etcd of one or more members on loopback, whose members can be killed and started again."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tools.reference.credentials import write_credentials
from tools.reference.processes import SECONDS_TO_START, StartError, free_ports
from tools.reference.release import binaries

_TLS = ("--cert-file", "server.crt", "--key-file", "server.key", "--trusted-ca-file", "ca.crt", "--client-cert-auth")


class Member:
    def __init__(self, directory: Path, name: str, port: int, peer_port: int, *, tls: bool) -> None:
        self.directory, self.name, self.port, self.peer_port, self.tls = directory, name, port, peer_port, tls
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{port}"
        self.flags: list[str] = []
        self.process: subprocess.Popen | None = None

    def start(self) -> None:
        command = [binaries() / "etcd", "--name", self.name, "--data-dir", f"{self.name}.etcd", "--logger", "zap"]
        command += ["--listen-client-urls", self.url, "--advertise-client-urls", self.url, "--pre-vote"]
        command += ["--listen-peer-urls", f"http://127.0.0.1:{self.peer_port}", *self.flags, *(_TLS * self.tls)]
        with (self.directory / f"{self.name}.log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.directory, stdout=log, stderr=log)

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def control(self, *arguments: str) -> subprocess.CompletedProcess:
        """Runs etcdctl on this member."""
        tls = ["--cacert", "ca.crt", "--cert", "admin.crt", "--key", "admin.key"] * self.tls
        command = [binaries() / "etcdctl", "--endpoints", self.url, "--command-timeout", "2s", *tls, *arguments]
        return subprocess.run(command, cwd=self.directory, capture_output=True, text=True, errors="replace")

    def leads(self) -> bool:
        answer = self.control("endpoint", "status", "--write-out", "json")
        status = json.loads(answer.stdout)[0]["Status"] if answer.returncode == 0 else {}
        return "leader" in status and status["leader"] == status["header"]["member_id"]

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + SECONDS_TO_START
        while self.control("get", "health").returncode:
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise StartError(f"etcd did not start: see {self.directory / self.name}.log")


def store_of(ports: Sequence[int]) -> str:
    """For `wherry up --store`."""
    return "etcd://" + ",".join(f"127.0.0.1:{port}" for port in ports)


@contextmanager
def etcd(
    directory: Path, size: int = 1, *, tls: bool = False, reach_peer: Callable[[int], int] = lambda port: port
) -> Iterator[list[Member]]:
    """With `tls`, clients need ca.crt, admin.crt and admin.key in `directory`. `reach_peer` can put a relay between."""
    directory.mkdir(parents=True, exist_ok=True)
    if tls:
        write_credentials(directory)
    ports = list(free_ports(*map(str, range(2 * size))).values())
    members = [Member(directory, f"etcd-{n}", *ports[2 * n : 2 * n + 2], tls=tls) for n in range(size)]
    peers = {member.name: f"http://127.0.0.1:{reach_peer(member.peer_port)}" for member in members}
    try:
        for member in members:
            member.flags = ["--initial-advertise-peer-urls", peers[member.name], "--initial-cluster"]
            member.flags.append(",".join(f"{name}={url}" for name, url in peers.items()))
            member.flags += ["--heartbeat-interval", "50", "--election-timeout", "1000" if size > 1 else "250"]
            member.start()
        for member in members:
            member.wait_until_ready()
        yield members
    finally:
        for member in members:
            member.kill()
