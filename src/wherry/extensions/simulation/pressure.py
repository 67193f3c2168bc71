"""`Pressure`: has a simulated node's eviction manager find it short of something."""

from collections.abc import Iterable

from wherry.api.types.core import NodeCondition, Pod
from wherry.extensions.simulation.process import Process
from wherry.extensions.simulation.programs import Programs
from wherry.frozen import replace
from wherry.kubelet.container.state import statuses_of
from wherry.kubelet.eviction import SIGNALS, PodUsage, SignalObservation
from wherry.kubelet.eviction_manager import EvictionManager
from wherry.kubelet.kubelet import Kubelet
from wherry.tasks import Signal

_PIDS = 2**22


class Pressure:
    def __init__(self, kubelet: Kubelet, programs: Programs[Process]) -> None:
        self._kubelet, self._programs = kubelet, programs
        self.conditions: list[NodeCondition] = []
        self._changed = Signal(kubelet.tasks)
        self._is_watching = False
        settings = replace(kubelet.settings, eviction_hard={"pid.available": "5%", **kubelet.settings.eviction_hard})
        self._manager = EvictionManager(kubelet, settings, kubelet.tasks, self, self._free_images)

    def look(self) -> None:
        """Have the node measured at once, and then at each housekeeping for as long as it has a condition."""
        self._changed.set()
        if not self._is_watching:
            self._is_watching = True
            self._kubelet.tasks.spawn(self._watch(), f"housekeeping of {self._kubelet.settings.name}")

    async def _watch(self) -> None:
        await self._kubelet.ready()
        while self._is_watching:
            await self._changed.wait(self._kubelet.settings.housekeeping_seconds)
            await self._manager.synchronize()
            if self.conditions != (conditions := self._manager.pressures()):
                self.conditions = conditions
                self._kubelet.machine_changed()
            self._is_watching = bool(conditions)

    def levels(self) -> dict[str, SignalObservation]:
        short_of = self._programs.pressures.get(self._kubelet.settings.name, ())
        levels = {}
        for signal, (_, resource) in SIGNALS.items():
            amount = self._kubelet.allocatable.get(resource)
            capacity = amount.value if amount else _PIDS
            levels[signal] = SignalObservation(0 if signal in short_of else capacity, capacity)
        return levels

    async def uses(self, pods: Iterable[Pod]) -> list[PodUsage]:
        return [PodUsage(pod, {"memory": self._memory_of(pod)}) for pod in pods]

    def _memory_of(self, pod: Pod) -> int:
        processes = (self._programs.processes.get(status.container_id) for status in statuses_of(pod.status))
        return sum(each.usage["memory"].value for each in processes if each and "memory" in each.usage)

    async def _free_images(self, _: int) -> bool:
        return False
