"""The CPU and memory of a process and all its descendants."""

from __future__ import annotations

import asyncio
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.load.checks import require

Json = dict[str, Any]
QUIET_CORES = 0.1  # A tree that uses less CPU than this has settled.
SETTLE_STEP_S = 0.25
SETTLE_STEPS = 120


def _memory_of(pids: Iterable[int]) -> Json:
    names = {"Rss": "rss_mib", "Pss": "pss_mib", "Anonymous": "anonymous_mib"}
    kib: Counter[str] = Counter()
    for pid in pids:
        with suppress(OSError):
            for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines():
                key, _, value = line.partition(":")
                if key in names:
                    kib[names[key]] += int(value.split()[0])
    return {name: round(size / 1024, 1) for name, size in kib.items()}


@dataclass(frozen=True)
class ProcessTree:
    root: int

    def _members(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each pid with the fields of its /proc/PID/stat that follow the command name."""
        stats: dict[int, list[str]] = {}
        children: dict[int, list[int]] = defaultdict(list)
        for pid in (int(folder.name) for folder in Path("/proc").glob("[0-9]*")):
            with suppress(OSError):
                stats[pid] = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
                children[int(stats[pid][1])].append(pid)
        require(self.root in stats, f"process {self.root} is not running")
        pending = [self.root]
        while pending:
            pid = pending.pop()
            pending += children[pid]
            if pid != os.getpid():
                yield pid, stats[pid]

    def cpu_seconds(self) -> float:
        total = 0.0
        for pid, stat in self._members():
            with suppress(OSError):
                # Linux's clock_getcpuclockid(pid): nanoseconds, where /proc counts 10 ms ticks.
                total += time.clock_gettime(~pid << 3 | 2)
                total += (int(stat[13]) + int(stat[14])) / os.sysconf("SC_CLK_TCK")  # Reaped children.
        return total

    def memory(self) -> Json:
        return _memory_of(pid for pid, _ in self._members())

    def memory_by_program(self) -> dict[str, tuple[int, Json]]:
        """For each command name: how many processes have it, and their memory."""
        pids: dict[str, list[int]] = defaultdict(list)
        for pid, _ in self._members():
            with suppress(OSError):
                pids[Path(f"/proc/{pid}/comm").read_text().strip()].append(pid)
        return {name: (len(each), _memory_of(each)) for name, each in pids.items()}

    async def settle(self) -> bool:
        before = self.cpu_seconds()
        for _ in range(SETTLE_STEPS):
            await asyncio.sleep(SETTLE_STEP_S)
            now = self.cpu_seconds()
            if now - before < QUIET_CORES * SETTLE_STEP_S:
                return True
            before = now
        return False
