"""Measures the filesystems of the claims that a node's pods have mounted."""

import asyncio
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wherry.api.types.objects import Key
from wherry.metrics import gauge

_PATIENCE_SECONDS = 2


class VolumeUse(NamedTuple):
    capacity_bytes: int
    available_bytes: int
    used_bytes: int
    inodes: int
    inodes_free: int
    inodes_used: int


_METRICS = tuple(
    gauge(
        f"kubelet_volume_stats_{name}",
        f"The {name.replace('_', ' ')} of a claim's filesystem.",
        "namespace",
        "persistentvolumeclaim",
    )
    for name in VolumeUse._fields
)


class VolumeStats:
    """A network filesystem can hang. It then ties up one thread, and its claim is left out until it answers."""

    def __init__(self) -> None:
        self._asking: dict[Path, asyncio.Future[VolumeUse | None]] = {}

    async def of(self, claims: Mapping[Key, Path]) -> dict[Key, VolumeUse]:
        loop = asyncio.get_running_loop()
        self._asking = {path: future for path, future in self._asking.items() if not future.done()}
        new = {path: loop.run_in_executor(None, _measure, path) for path in {*claims.values()} - self._asking.keys()}
        asking = self._asking = self._asking | new
        if asking:
            await asyncio.wait(asking.values(), timeout=_PATIENCE_SECONDS)
        return {key: use for key, path in claims.items() if asking[path].done() and (use := asking[path].result())}


def lines(uses: Mapping[Key, VolumeUse]) -> Iterator[str]:
    for index, metric in enumerate(_METRICS):
        yield from metric.lines({key: use[index] for key, use in uses.items()})


def _measure(path: Path) -> VolumeUse | None:
    with suppress(OSError):
        if path.is_dir():  # A block device has no filesystem of ours.
            found = os.statvfs(path)
            blocks = found.f_blocks, found.f_bavail, found.f_blocks - found.f_bfree
            sizes = (count * found.f_frsize for count in blocks)
            return VolumeUse._make((*sizes, found.f_files, found.f_ffree, found.f_files - found.f_ffree))
    return None
