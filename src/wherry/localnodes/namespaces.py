"""The network, mount and host-name namespaces of one of several nodes on a machine."""

import asyncio
import socket
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from wherry.frozen import Frozen
from wherry.host import holders, links, processes
from wherry.kubelet.layout import Layout

_NAMESPACES = ("--net", "--mount", "--uts")


class NodeNamespaces(Frozen):
    """One node's namespaces. An idle process holds them, so they last from `wherry up` to `wherry down`."""

    directory: Path

    @property
    def _name(self) -> str:
        return f"namespaces of {Layout(self.directory).name}"

    @property
    def link(self) -> str:
        """The name of the machine's end of the node's veth pair."""
        return Layout(self.directory).name.replace("wherry-", "wh-to-")

    @property
    def pid(self) -> int | None:
        found = holders.find(self._name)
        return found[0] if found else None

    def entry(self) -> list[str]:
        """Return the start of a command that runs another inside the namespaces."""
        return [processes.find_program("nsenter") or "nsenter", f"--target={self.pid}", *_NAMESPACES]

    async def build(self, host_name: str, kubelet_dir: str) -> None:
        """Make whatever part of the namespaces is not yet there. Raises OSError."""
        if not self.pid:
            await links.remove(self.link)
            await asyncio.to_thread(holders.start, self._name, entry=["unshare", *_NAMESPACES, "--propagation=slave"])
        await processes.output_of(*self.entry(), "mount", "--make-rshared", "/")
        own = self.directory / "kubelet-dir"  # Drivers look for it at one path on every node.
        if kubelet_dir and not await asyncio.to_thread(self._shows, own, Path(kubelet_dir)):
            await processes.output_of(*self.entry(), "mount", "--bind", "--make-shared", own, kubelet_dir)
        holders.in_namespace_of(self.pid or 0, "uts", partial(socket.sethostname, host_name))

    def _shows(self, own: Path, common: Path) -> bool:
        for folder in (own, common):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        return Path(f"/proc/{self.pid}/root{common.resolve()}").samefile(own)

    async def connect(self, bridge: str, gateways: Mapping[str, str], mtu: int) -> None:
        """Plug the node into the bridge. `gateways` has one for each of its addresses."""
        veth_pair = f"link add {self.link} type veth peer name eth0 netns {self.pid}"
        await links.ip(
            [*([] if links.exists(self.link) else [veth_pair]), f"link set {self.link} master {bridge} mtu {mtu} up"]
        )
        inside = ["link set lo up", f"link set eth0 mtu {mtu} up"]
        for address, gateway in gateways.items():
            inside += [links.assignment(address, "eth0"), f"route replace default via {gateway}"]
        await links.ip(inside, self.entry())

    async def remove(self) -> None:
        await links.remove(self.link)
        await holders.end(self._name)
