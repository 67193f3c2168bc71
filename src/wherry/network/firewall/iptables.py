"""Writes rules to chains of our own in iptables.

A slot's name is a table and a chain, as in `nat @DOORS`. There and in a rule, `@` stands for our chains' prefix.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from wherry.host.processes import find_program, output_of
from wherry.network.firewall.changes import Notifications, legacy_shape
from wherry.network.firewall.rules import Rules, Slot, digest, of_kind
from wherry.tasks import Tasks

_LOOK_SECONDS = 0.1  # The legacy variant tells nobody of a change.
NOT_OWN = "-m addrtype ! --src-type LOCAL"  # In OUTPUT, it matches what IPVS sends on for others.
VARIANTS = ("iptables-nft", "iptables-legacy")


def hook(builtin: str, rule: str, *, last: bool = False) -> dict[Slot, str]:
    """Return a rule of ours in one of the kernel's own chains."""
    return {Slot("hook", builtin, rule): "-A" if last else "-I"}


def name_for(*parts: object) -> str:
    return f"@{digest(*parts)[:11]}"  # With the prefix, as long as a name may be.


async def saved(program: str) -> Iterator[tuple[str, str]]:
    """Return each chain's declaration and each rule, with its table."""

    def lines(text: str) -> Iterator[tuple[str, str]]:
        table = ""
        for line in text.splitlines():
            if line.startswith("*"):
                table = line[1:]
            elif line.startswith((":", "-A ")):
                yield table, line

    return lines(await output_of(f"{program}-save"))


def _is_legacy(program: str) -> bool:
    """Tell the variant by the one program, such as xtables-nft-multi, to which all its commands link."""
    return "nft" not in program and "nft" not in Path(find_program(program) or program).resolve().name


def installed() -> list[str]:
    return list(filter(find_program, VARIANTS)) or list(filter(find_program, ["iptables"]))


async def variants() -> list[str]:
    """Return the programs that could serve, with that which holds the most of the host's rules first."""
    counts = {}
    for program in filter(find_program, VARIANTS):
        try:
            counts[program] = sum(line[0] == "-" and "WHERRY" not in line for _, line in await saved(program))
        except OSError:
            continue
    if not find_program("iptables"):
        return sorted(counts, key=counts.__getitem__, reverse=True)
    usual = "iptables-legacy" if _is_legacy("iptables") else "iptables-nft"
    return sorted(counts, key=lambda program: (counts[program], program == usual), reverse=True) or ["iptables"]


def _script(old: Rules, new: Rules) -> Iterator[tuple[str, str]]:
    """Yield each table's lines for iptables-restore. Declaring a chain makes it, or empties it."""

    def each(rules: Rules, kind: str) -> list[tuple[str, str, Slot, str]]:
        return [(slot.name.split()[0], slot.name.split()[1], slot, text) for slot, text in of_kind(rules, kind)]

    yield from ((table, f":{name} - [0:0]") for table, name, _, _ in each({**old, **new}, "chain"))
    for table, name, slot, _ in (*each(old, "hook"), *each(old, "entry")):
        yield table, f"-D {name} {slot.key}"
    for table, name, _, text in each(new, "chain"):
        yield from ((table, f"-A {name} {rule}") for rule in text.splitlines())
    for table, name, slot, verb in (*each(new, "entry"), *each(new, "hook")):
        yield table, f"{verb or '-A'} {name} {slot.key}"
    yield from ((table, f"-X {name}") for table, name, slot, _ in each(old, "chain") if slot not in new)


def _count(rules: Rules) -> int:
    """Return how many rules the kernel holds for these."""
    return sum(len(text.splitlines()) if slot.kind == "chain" else 1 for slot, text in rules.items())


class Iptables:
    def __init__(self, program: str, name: str, tasks: Tasks) -> None:
        self._program = program
        self._prefix = name.upper()
        self._tasks = tasks
        self._expected = 0  # How many rules of ours the kernel should hold.
        self._tables: list[str] = []  # Those that hold any.
        self._notifications: Notifications | None = None  # Of the nftables variant.
        self._shape: list[bytes] = []  # Of the legacy variant's tables, when they were last found intact.

    async def rewrite(self, rules: Rules) -> None:
        if not self._notifications and not _is_legacy(self._program):
            self._notifications = Notifications(self._prefix)
        await self._replace(rules)

    async def remove(self) -> None:
        await self._replace({})

    async def _replace(self, rules: Rules) -> None:
        present: dict[Slot, str] = {}
        for table, line in await saved(self._program):
            line = line.replace(self._prefix, "@")
            if line.startswith(":@"):
                present[Slot("chain", f"{table} {line[1:].split()[0]}")] = ""
            elif " -j @" in line and not line.startswith("-A @"):
                _, name, rule = line.split(" ", 2)
                present |= hook(f"{table} {name}", rule)
        await self.change(present, rules)
        self._expected = _count(rules)

    async def change(self, old: Rules, new: Rules) -> None:
        tables: dict[str, list[str]] = {}
        for table, line in _script(old, new):
            tables.setdefault(table, []).append(line.replace("@", self._prefix))
        if text := "".join("\n".join([f"*{table}", *lines, "COMMIT\n"]) for table, lines in tables.items()):
            await output_of(f"{self._program}-restore", "--wait", "--noflush", stdin=text.encode())
            self._expected += _count(new) - _count(old)
            self._tables = sorted({*self._tables, *tables})
            if self._notifications:
                self._notifications.count_own_write()

    async def dry_run(self, rules: Rules) -> None:
        """Try the rules in chains that nothing leads to, as `--test` would not ask the kernel."""
        stage = Iptables(self._program, self._prefix.replace("-", "_"), self._tasks)
        await stage._replace({slot: text for slot, text in rules.items() if slot.kind != "hook"})
        await stage.remove()

    async def wait_for_change(self) -> None:
        if self._notifications:
            await self._notifications.wait()
            return
        await self._tasks.sleep(_LOOK_SECONDS)
        with suppress(OSError):  # `is_intact` will say why.
            while legacy_shape(self._tables) == self._shape:
                await self._tasks.sleep(_LOOK_SECONDS)

    async def is_intact(self) -> bool:
        if self._notifications and (has_changed := self._notifications.has_another_written()) is not None:
            return not has_changed
        shape = [] if self._notifications else legacy_shape(self._tables)
        held = sum(line.startswith("-A ") and self._prefix in line for _, line in await saved(self._program))
        self._shape = shape
        return held == self._expected

    def close(self) -> None:
        if self._notifications:
            self._notifications.close()
