"""`Observer`: follows the pods and the endpoints of a copy while time passes."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from wherry.api import conditions
from wherry.api.pods import is_active, is_ready
from wherry.api.subjects import Subject
from wherry.api.types.core import Pod
from wherry.api.types.discovery import EndpointSlice
from wherry.api.types.objects import Key
from wherry.assembly.control_plane import ControlPlane
from wherry.whatif.workloads import Workloads

_BY_DISRUPTION = {
    "PreemptionByScheduler": "preempted",
    "EvictionByEvictionAPI": "evicted",
    "DeletionByTaintManager": "tainted",
    "DeletionByPodGC": "tainted",
}


class Stop(NamedTuple):
    pod: Pod
    cause: str  # `preempted`, `evicted`, `tainted`, `lost` or `deleted`.


class Dip(NamedTuple):
    before: int
    fewest: int
    seconds_without: float  # For how long there was no ready endpoint.


def _service_of(endpoints: EndpointSlice) -> tuple[Key]:
    return ((endpoints.metadata.namespace, endpoints.metadata.labels.get("kubernetes.io/service-name", "")),)


class Observer:
    """Make it when the copy is at rest, and call `sample` at each later rest."""

    def __init__(self, plane: ControlPlane, workloads: Workloads) -> None:
        self._clock, self._workloads = plane.tasks.clock, workloads
        self.lost: set[str] = set()  # The nodes.
        self.last_change = self._clock.now()
        self.stops: dict[Subject, dict[str, Stop]] = defaultdict(dict)  # Of the first pods, by workload and UID.
        self.new_pods: dict[Subject, dict[str, Pod]] = defaultdict(dict)  # As last seen, by workload and UID.
        self.dips: dict[Key, Dip] = {}  # By Service.
        pods, slices = plane.controllers[Pod], plane.controllers[EndpointSlice]
        self._first_pods = {pod.metadata.uid: pod for pod in pods}
        self._slices = slices.index(_service_of)
        self._first_endpoints = {key: self.endpoints(key) for each in slices for key in _service_of(each)}
        self._changed: set[Key] = set()
        self._without_since: dict[Key, datetime] = {}
        pods.on_change(self._pod_changed)
        slices.on_change(lambda *both: self._changed.update(key for each in both if each for key in _service_of(each)))
        self._changed.clear()

    def endpoints(self, service: Key) -> set[str]:
        """Return the UIDs of a Service's ready pods, or the addresses of endpoints that are no pods."""
        ready = (
            each for part in self._slices[service] for each in part.endpoints if each.conditions.ready is not False
        )
        return {(each.target_ref and each.target_ref.uid) or each.addresses[0] for each in ready}

    def first_backends(self, service: Key) -> list[Pod]:
        return [self._first_pods[uid] for uid in sorted(self._first_endpoints[service]) if uid in self._first_pods]

    def stop_of(self, pod: Pod) -> Stop | None:
        return self.stops.get(self._workloads.of(pod), {}).get(pod.metadata.uid)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        assert pod
        uid = pod.metadata.uid
        if (first := self._first_pods.get(uid)) and not old:
            return
        workload = self._workloads.of(pod)
        if workload.kind != "CronJob":  # Or the cluster would never seem to have come to rest.
            self.last_change = self._clock.now()
        if not first:
            self.new_pods[workload][uid] = pod
        elif is_active(first) and (not new or not is_active(new) or (is_ready(first) and not is_ready(new))):
            self.stops[workload].setdefault(uid, Stop(first, self._cause(pod)))

    def _cause(self, pod: Pod) -> str:
        if pod.spec.node_name in self.lost:
            return "lost"
        disruption = conditions.find(pod.status.conditions, "DisruptionTarget")
        return _BY_DISRUPTION.get(disruption.reason, "deleted") if disruption else "deleted"

    def sample(self) -> None:
        now = self._clock.now()
        for service in self._changed | self._without_since.keys():
            before, count = len(self._first_endpoints.get(service, ())), len(self.endpoints(service))
            dip = self.dips.get(service, Dip(before, before, 0))
            since = self._without_since.pop(service, now)
            if before:
                self.dips[service] = Dip(
                    before, min(dip.fewest, count), dip.seconds_without + (now - since).total_seconds()
                )
            if before and not count:
                self._without_since[service] = now
        self._changed.clear()
