"""The processes under test: one server on SQLite, or three on an etcd of three members."""

import itertools
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tools.reference.etcd import Member, etcd, store_of
from tools.robustness.network import Network, network
from tools.robustness.servers import Server
from wherry.config.settings import Settings
from wherry.datadir import bundle
from wherry.datadir.directory import DataDirectory


@dataclass
class Rig:
    servers: list[Server]
    members: list[Member] = field(default_factory=list)  # Each is on the side of the server with its index.
    network: Network | None = None


@contextmanager
def started(*servers: Server) -> Iterator[None]:
    """All at once."""
    with ExitStack() as stack:
        for server in servers:
            stack.callback(server.stop)
            server.launch()
        for server in servers:
            server.wait_until_ready()
        yield


@contextmanager
def on_sqlite(folder: Path, popen: Any = subprocess.Popen) -> Iterator[Rig]:
    with started(server := Server(folder / "server", popen=popen)):
        yield Rig([server])


@contextmanager
def on_etcd(folder: Path) -> Iterator[Rig]:
    """The advertised addresses are from a range for documentation. Nothing connects to them."""
    sides, source = itertools.count(), DataDirectory(folder / "keys")
    source.create()
    files = folder / "etcd"
    tls = (
        "--store-ca-file",
        files / "ca.crt",
        "--store-cert-file",
        files / "admin.crt",
        "--store-key-file",
        files / "admin.key",
    )
    keys = bundle.pack(source, Settings(runtime="simulated"))
    with (
        network() as relays,
        etcd(files, 3, tls=True, reach_peer=lambda port: relays.relay(port, next(sides))) as members,
    ):
        servers = []
        for side in range(3):
            directory = DataDirectory(folder / f"server-{side}")
            directory.remember(bundle.unpack(keys, directory))
            ports = [relays.relay(members[other % 3].port, other % 3, side) for other in range(side, side + 3)]
            flags = "--store", store_of(ports), "--advertise-address", f"192.0.2.{side + 1}", "--nodes", 2
            servers.append(Server(directory.path, *flags, *tls))
        with started(*servers):
            yield Rig(servers, members, relays)
