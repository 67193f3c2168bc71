"""`ProxyHost`: what a machine gives the proxy that runs on it."""

from collections.abc import Callable
from pathlib import Path

from wherry.frozen import Frozen


class ProxyHost(Frozen, kw_only=True):
    folder: Path  # In memory, since it holds keys.
    holder: str  # The name of the process that keeps the listening sockets.
    ingress_ports: tuple[int, int]
    addresses: tuple[str, ...] = ("0.0.0.0",)  # Where a port is bound that has no address of its own.
    shares_ports: bool = False  # Whether another part of wherry may bind the same ports, at single addresses.
    sees_clients: bool = True  # Without root, every client comes from one address.
    source: Callable[[str], str] = lambda _: ""  # From an endpoint's address, the one to connect from. Empty for any.
