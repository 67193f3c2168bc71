"""Finds which firewall a host offers, and hands out its tables."""

from collections.abc import Hashable
from typing import Literal, TypeVar

from wherry.clock import RealClock
from wherry.frozen import Frozen
from wherry.host.processes import output_of
from wherry.network.firewall import iptables, nftables
from wherry.network.firewall.rules import Rules
from wherry.network.firewall.table import FirewallTable
from wherry.tasks import Tasks

K = TypeVar("K", bound=Hashable)
NFTABLES = "nftables"
Purpose = Literal["pods", "services", "policies", "forwarding", "perimeter"]
_LETTERS: dict[Purpose, str] = {"pods": "n", "services": "s", "policies": "p", "forwarding": "f", "perimeter": "o"}
# Uses every feature that the real rules do. The kernel checks it, and keeps none of it.
_TRIAL = """table ip wherry-trial {
    map backends { typeof ip daddr . tcp dport . numgen random mod 1 : ip daddr . tcp dport; }
    chain before {
        type nat hook prerouting priority -100;
        fib daddr type local dnat ip to ip daddr . tcp dport . numgen random mod 2 map @backends
    }
    chain through { type filter hook forward priority 0; ct state new reject; }
    chain after { type nat hook postrouting priority 100; masquerade fully-random; }
}"""


class Firewall(Frozen):
    program: str  # `nftables`, or the name of a variant of iptables.
    tag: str
    version: int = 4  # Of IP. Only nftables has 6.

    @property
    def is_nftables(self) -> bool:
        return self.program == NFTABLES

    def table(self, tasks: Tasks, purpose: Purpose, fixed: Rules) -> "FirewallTable[K]":
        if self.is_nftables:
            return FirewallTable(tasks, nftables.Nftables(f"{self.tag}-{purpose}", self.version), fixed, purpose)
        return FirewallTable(tasks, self._iptables(purpose, tasks), fixed, purpose)

    def _iptables(self, purpose: Purpose, tasks: Tasks) -> iptables.Iptables:
        return iptables.Iptables(self.program, f"{self.tag}-{_LETTERS[purpose]}", tasks)

    async def remove(self, *purposes: Purpose) -> None:
        """Remove these tables, or all of them if none is named."""
        if self.is_nftables:
            await nftables.remove((f"{self.tag}-{purpose}" for purpose in purposes or _LETTERS), self.version)
        else:
            for purpose in purposes or _LETTERS:
                await self._iptables(purpose, Tasks(RealClock())).remove()


async def _try_nftables() -> str:
    await nftables.execute([_TRIAL], "--check")
    return NFTABLES


async def _try_iptables() -> str:
    last_error = OSError("iptables is not installed")
    for program in await iptables.variants():
        try:
            await output_of(program, "--wait", "-t", "nat", "-S", "POSTROUTING")
        except OSError as error:
            last_error = error
        else:
            return program
    raise last_error


async def choose(wanted: str, tag: str, version: int = 4) -> Firewall | None:
    """Return the firewall that is named, or else the first that works. Raises OSError if the one named does not."""
    if version == 6:
        try:
            return Firewall(await _try_nftables(), tag, version)
        except OSError as error:
            raise OSError(f"IPv6 needs nftables, which cannot be used here ({error}). Install nftables") from None
    trials = {"nftables": _try_nftables, "iptables": _try_iptables}
    for name, trial in trials.items():
        if wanted == name or wanted not in trials:
            try:
                return Firewall(await trial(), tag)
            except OSError as error:
                if wanted == name:
                    why = "it is not installed" if isinstance(error, FileNotFoundError) else error
                    remedy = f"Install {name} and its kernel modules, or set network.proxy to auto"
                    raise OSError(f"{name} cannot be used here ({why}). {remedy}") from None
    return None
