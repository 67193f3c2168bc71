"""Measures the filesystems of the claims that a node's pods have mounted."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress

from wherry.api.types.objects import Key
from wherry.kubelet.plugins.csi import VolumeUse
from wherry.metrics import gauge
from wherry.tasks import Tasks

_PATIENCE_SECONDS = 2


_METRICS = tuple(
    gauge(
        f"kubelet_volume_stats_{name}",
        f"The {name.replace('_', ' ')} of a claim's filesystem.",
        "namespace",
        "persistentvolumeclaim",
    )
    for name in VolumeUse._fields
)


Measure = Callable[[], Awaitable[VolumeUse]]  # Raises OSError.


class VolumeStats:
    """A driver or a network filesystem can hang. Until it answers, it is not asked again and is left out."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._asking: dict[Key, asyncio.Task[VolumeUse | None]] = {}

    async def of(self, claims: Mapping[Key, Measure]) -> dict[Key, VolumeUse]:
        self._asking = {key: task for key, task in self._asking.items() if not task.done()}
        for key in claims.keys() - self._asking.keys():
            self._asking[key] = self._tasks.spawn(_unless_failing(claims[key]), "measurement of a volume")
        asking = {key: self._asking[key] for key in claims}
        if asking:
            await asyncio.wait(asking.values(), timeout=_PATIENCE_SECONDS)
        return {key: use for key, task in asking.items() if task.done() and (use := task.result())}


def lines(uses: Mapping[Key, VolumeUse]) -> Iterator[str]:
    for index, metric in enumerate(_METRICS):
        yield from metric.lines({key: use[index] for key, use in uses.items()})


async def _unless_failing(measure: Measure) -> VolumeUse | None:
    with suppress(OSError):
        return await measure()
    return None
