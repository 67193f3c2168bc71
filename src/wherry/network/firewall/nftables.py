"""Writes rules to a table of our own in nftables.

Rules are worded for IPv4, and a table for IPv6 respells them. That is safe because no text of a user's is in a rule.
"""

import json
import re
from collections.abc import Iterable, Iterator

from wherry.host.processes import output_of
from wherry.network.firewall.changes import Notifications
from wherry.network.firewall.rules import Rules, Slot, chain, of_kind

_OF_IPV4 = re.compile(r"\bip(?= [sd]addr| to )|\bipv4_addr\b")
_OF_IPV6 = {"ip": "ip6", "ipv4_addr": "ipv6_addr"}
# IPv6 finds its neighbours through packets that the firewall sees, where IPv4 has ARP.
_NEIGHBOUR_DISCOVERY = "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept"


def for_neighbours(version: int) -> str:
    """Return the rule without which a link would not work, or nothing."""
    return _NEIGHBOUR_DISCOVERY if version == 6 else ""


def _table(name: str, version: int) -> str:
    """The names differ, since the kernel's notifications are told apart by the name alone."""
    return f"ip {name}" if version == 4 else f"ip6 {name}6"


def hook(name: str, where: str, *rules: str) -> dict[Slot, str]:
    """Return a base chain. `where` is the chain's type, hook and priority, as in `nat output -100`."""
    return {Slot("hook", name): "type {} hook {} priority {};".format(*where.split()), **chain(name, *rules)}


def collection(kind: str, name: str, declaration: str) -> dict[Slot, str]:
    return {Slot("set", name): f"{kind} {{ {declaration}; }}"}


def any_of(values: Iterable[object]) -> str:
    return f"{{ {', '.join(map(str, values))} }}"


def script(table: str, old: Rules, new: Rules) -> Iterator[str]:
    """Yield the commands that turn the old rules into the new.

    Nothing is named before it is made, nor deleted while something still names it.
    """
    for slot, text in of_kind(new, "set"):
        yield "add {} {table} {name} {}".format(*text.split(" ", 1), table=table, name=slot.name)
    yield from (f"add chain {table} {slot.name} {{ {text} }}" for slot, text in of_kind(new, "hook"))
    yield from (f"add chain {table} {slot.name}" for slot, _ in of_kind(new, "chain") if slot not in old)
    yield from _elements(f"delete element {table}", ((slot, "") for slot, _ in of_kind(old, "entry")))
    yield from (f"flush chain {table} {slot.name}" for slot, _ in of_kind(old, "chain"))
    for slot, text in of_kind(new, "chain"):
        yield from (f"add rule {table} {slot.name} {rule}" for rule in text.splitlines())
    yield from _elements(f"add element {table}", of_kind(new, "entry"))
    for kind in ("chain", "set"):
        yield from (f"delete {kind} {table} {slot.name}" for slot, _ in of_kind(old, kind) if slot not in new)


def _elements(command: str, entries: Iterable[tuple[Slot, str]]) -> Iterator[str]:
    by_set: dict[str, list[str]] = {}
    for slot, value in entries:
        by_set.setdefault(slot.name, []).append(f"{slot.key} : {value}" if value else slot.key)
    return (f"{command} {name} {any_of(elements)}" for name, elements in by_set.items())


async def execute(lines: Iterable[str], *flags: str) -> str:
    return await output_of("nft", *flags, "--file", "-", stdin="\n".join([*lines, ""]).encode())


def _deletion(table: str) -> list[str]:
    return [f"add table {table}", f"delete table {table}"]  # The first makes the second safe.


async def remove(names: Iterable[str], version: int) -> None:
    await execute(line for name in names for line in _deletion(_table(name, version)))


class Nftables:
    """One table of nftables. The kernel tells who changes a table, so any writer but this one is noticed at once."""

    def __init__(self, name: str, version: int) -> None:
        self._version = version
        self._table = _table(name, version)
        self._mention = f"{self._table.split()[1]}\0"
        self._notifications: Notifications | None = None

    async def rewrite(self, rules: Rules) -> None:
        self._notifications = self._notifications or Notifications(self._mention)
        await self._write(self._anew(rules))

    def _anew(self, rules: Rules) -> list[str]:
        return [*_deletion(self._table), f"add table {self._table}", *self._script({}, rules)]

    def _script(self, old: Rules, new: Rules) -> Iterable[str]:
        lines = script(self._table, old, new)
        return lines if self._version == 4 else (_OF_IPV4.sub(lambda word: _OF_IPV6[word[0]], line) for line in lines)

    async def dry_run(self, rules: Rules) -> None:
        await execute(self._anew(rules), "--check")

    async def change(self, old: Rules, new: Rules) -> None:
        await self._write(self._script(old, new))

    async def _write(self, lines: Iterable[str]) -> None:
        assert self._notifications
        await execute(lines)
        self._notifications.count_own_write()

    async def wait_for_change(self) -> None:
        assert self._notifications
        await self._notifications.wait()

    async def is_intact(self) -> bool:
        assert self._notifications
        has_changed = self._notifications.has_another_written()
        if has_changed is not None:
            return not has_changed
        listed = json.loads(await execute(["list tables"], "--json"))["nftables"]
        return self._table in ("{family} {name}".format(**item["table"]) for item in listed if "table" in item)

    def close(self) -> None:
        if self._notifications:
            self._notifications.close()
