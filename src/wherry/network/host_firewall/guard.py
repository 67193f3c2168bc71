"""Keeps the host's firewall open to a cluster, also when it is reloaded or starts later."""

import asyncio
import json
import logging
import socket
from contextlib import suppress
from typing import Any

from wherry.backoff import back_off
from wherry.host import netlink
from wherry.network.firewall import iptables, nftables
from wherry.network.firewall.changes import subscribe
from wherry.network.firewall.choice import Firewall
from wherry.network.firewall.table import FirewallTable
from wherry.network.host_firewall import chains, firewalld
from wherry.network.host_firewall.traffic import ClusterTraffic
from wherry.tasks import Tasks

log = logging.getLogger(__name__)
_NEW_CHAIN = 10 << 8 | 3  # NFT_MSG_NEWCHAIN, which also tells of a new policy.
_DEBOUNCE_SECONDS = 0.2


async def _nftables_chains() -> list[dict[str, Any]]:
    with suppress(OSError, ValueError):
        listing = json.loads(await nftables.execute(["list chains"], "--json"))
        return [item["chain"] for item in listing["nftables"] if "chain" in item]
    return []


async def _filter_table(program: str) -> list[str]:
    with suppress(OSError):
        return [line for table, line in await iptables.saved(program) if table == "filter"]
    return []


def _has_foreign_chain(notifications: socket.socket) -> bool:
    """Read all that has come, and tell whether another program may have made a chain for input or forwarding."""
    is_found = False
    while True:
        try:
            bodies = [each.body.lower() for each in netlink.receive(notifications) if each.type == _NEW_CHAIN]
        except BlockingIOError:
            return is_found
        except OSError:  # Some were lost.
            is_found = True
        else:
            is_found |= any(b"wherry" not in body and (b"input" in body or b"forward" in body) for body in bodies)


class HostFirewall:
    def __init__(self, tasks: Tasks, tag: str, traffic: ClusterTraffic) -> None:
        self._tasks = tasks
        self._tag = tag
        self._traffic = traffic
        self._ranges = " and ".join(map(str, traffic.ranges))
        self._tables: dict[str, FirewallTable[None]] = {}  # By the variant of iptables.
        self._said: set[str] = set()
        self._failures = 0
        self._is_opened = asyncio.Event()

    async def start(self) -> None:
        """Open what can be opened, and warn of the rest."""
        self._tasks.spawn(self._guard(), "guard of the host's firewall")
        await self._is_opened.wait()

    async def _guard(self) -> None:
        try:
            notifications = subscribe()
        except OSError:  # The kernel has no nftables, and iptables-legacy tells nobody of a change.
            await self._open()
            return
        with notifications:
            while True:
                await self._open()
                if self._failures:
                    await self._tasks.sleep(back_off(self._failures, first=0.5, longest=60))
                while not self._failures and not _has_foreign_chain(notifications):
                    with self._tasks.idle():
                        await netlink.wait_readable(notifications)
                await self._tasks.sleep(_DEBOUNCE_SECONDS)
                _has_foreign_chain(notifications)

    async def _open(self) -> None:
        try:
            await self._open_each()
            self._failures = 0
        except OSError as error:
            self._failures += 1
            self._say(logging.WARNING, f"the host's firewall cannot be opened to {self._ranges}: {error}")
        finally:
            self._is_opened.set()

    async def _open_each(self) -> None:
        programs = iptables.installed()
        tables = await asyncio.gather(*map(_filter_table, programs))
        listed = await _nftables_chains()
        for hook, name in chains.closed_in_nftables(
            listed, has_ipv6=any(each.version == 6 for each in self._traffic.ranges)
        ):
            self._warn_of(hook, f"the nftables chain {name}")
        for program, lines in zip(programs, tables, strict=True):
            if not chains.has_firewalld((), lines):
                await self._open_iptables(program, lines)
        if chains.has_firewalld(listed, [line for lines in tables for line in lines]):
            await asyncio.to_thread(firewalld.allow, self._tag, self._traffic)
            self._say(logging.INFO, f"firewalld lets {self._ranges} through")

    async def _open_iptables(self, program: str, lines: list[str]) -> None:
        for hook in chains.rejecting_in_iptables(lines):
            self._warn_of(hook, f"the {hook.upper()} chain of {program}")
        rules = chains.iptables_rules(lines, self._traffic)
        if rules and program not in self._tables:
            self._tables[program] = Firewall(program, self._tag).table(self._tasks, "forwarding", {})
            self._say(logging.INFO, f"{program} drops by default, so a last rule lets {self._ranges} through")
        if table := self._tables.get(program):
            table.put(None, rules)
            for error in (await table.flush()).values():
                raise error

    def _warn_of(self, hook: str, where: str) -> None:
        advice = f"Accept {self._ranges} there, if you have not"
        self._say(logging.WARNING, f"the host's firewall drops {chains.HOOKS[hook]} in {where}. {advice}")

    def _say(self, level: int, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.log(level, "%s", message)
