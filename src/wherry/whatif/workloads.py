"""Finds the workload that a pod belongs to, and how far each workload is from what it asks for."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from wherry.api import conditions
from wherry.api.pods import is_active, is_ready
from wherry.api.subjects import Subject
from wherry.api.types.apps import DaemonSet, Deployment, ReplicaSet, StatefulSet
from wherry.api.types.batch import CronJob, Job
from wherry.api.types.core import Pod, ReplicationController
from wherry.api.types.meta import OwnerReference
from wherry.api.types.objects import Object, resource_of
from wherry.server.lister import Lister

TYPES: dict[str, type[Object]] = {
    resource_of(cls).kind: cls
    for cls in (Deployment, StatefulSet, DaemonSet, ReplicaSet, ReplicationController, CronJob, Job, Pod)
}
_USUAL_START = timedelta(minutes=2)


def is_built_in(owner: OwnerReference) -> bool:
    cls = TYPES.get(owner.kind)
    return cls is not None and owner.api_version == cls.API_VERSION


class Workloads:
    """It remembers owners, since a pod's end is often seen after its ReplicaSet's."""

    def __init__(self, lister: Lister) -> None:
        self._lister = lister
        self._by_uid: dict[str, Subject] = {}
        for cls in (ReplicaSet, Job):
            for obj in lister.peek_all(cls):
                self._by_uid[obj.metadata.uid] = self.of(obj)

    def of(self, obj: Object) -> Subject:
        """Return the topmost built-in controller of an object, or else the object itself."""
        owner, namespace = obj.controlled_by, obj.metadata.namespace
        if not owner or not is_built_in(owner):
            return Subject.of(obj)
        if owner.uid not in self._by_uid:
            parent = self._lister.peek(TYPES[owner.kind], owner.name, namespace)
            self._by_uid[owner.uid] = Subject(owner.kind, namespace, owner.name)  # Owners can form a circle.
            if parent:
                self._by_uid[owner.uid] = self.of(parent)
        return self._by_uid[owner.uid]

    def find(self, workload: Subject) -> Object | None:
        return self._lister.peek(TYPES[workload.kind], workload.name, workload.namespace)

    def pods(self) -> dict[Subject, list[Pod]]:
        found = defaultdict(list)
        for pod in self._lister.peek_all(Pod):
            found[self.of(pod)].append(pod)
        return found

    def shortfalls(
        self, pods: dict[Subject, list[Pod]], lost: Collection[str], now: datetime
    ) -> "dict[Subject, Shortfall]":
        """Return what each workload lacks. A CronJob answers for its Jobs."""
        found: dict[Subject, Shortfall] = {}
        for obj in self._answerable():
            workload = self.of(obj)
            own = pods.get(workload, [])
            shortfall = _of_job(obj, own, now) if isinstance(obj, Job) else _shortfall(obj, own, lost)
            found[workload] = max(shortfall, found.get(workload, shortfall))
        return found

    def _answerable(self) -> Iterator[Object]:
        for cls in TYPES.values():
            for obj in self._lister.peek_all(cls):
                owner = obj.controlled_by
                is_mirror_pod = bool(owner and owner.kind == "Node")
                is_top = isinstance(obj, Job) or not (owner and is_built_in(owner))
                if is_top and not (is_mirror_pod or obj.is_terminating or isinstance(obj, CronJob)):
                    yield obj


class Shortfall(NamedTuple):
    missing: int  # Pods that should be ready, and are not.
    outdated: int  # Pods that a rollout has yet to replace.
    wanted: int


def _shortfall(obj: Object, pods: list[Pod], lost: Collection[str]) -> Shortfall:
    match obj:
        case Deployment(spec=spec, status=status):
            wanted = spec.replicas or 0
            outdated = 0 if spec.paused else max(status.replicas, wanted) - status.updated_replicas
            return Shortfall(max(wanted - status.ready_replicas, 0), min(outdated, wanted), wanted)
        case StatefulSet():
            wanted, rolling = obj.spec.replicas or 0, obj.spec.update_strategy.rolling_update
            held_back = wanted if obj.spec.update_strategy.type == "OnDelete" else (rolling and rolling.partition) or 0
            outdated = max(wanted - held_back - obj.status.updated_replicas, 0)
            return Shortfall(max(wanted - obj.status.ready_replicas, 0), outdated, wanted)
        case DaemonSet():
            return _of_daemon_set(obj, pods, lost)
        case ReplicaSet() | ReplicationController():
            wanted = obj.spec.replicas or 0
            return Shortfall(max(wanted - obj.status.ready_replicas, 0), 0, wanted)
    assert isinstance(obj, Pod)
    return Shortfall(int(not is_ready(obj) and obj.status.phase != "Succeeded"), 0, 1)


def _of_daemon_set(daemon_set: DaemonSet, pods: list[Pod], lost: Collection[str]) -> Shortfall:
    """Its pod on a lost node is not missed, as there is nothing left for it to serve."""
    status = daemon_set.status
    unready = sum(is_active(pod) and not is_ready(pod) and pod.spec.node_name not in lost for pod in pods)
    unmade = max(status.desired_number_scheduled - status.current_number_scheduled, 0)
    outdated = status.desired_number_scheduled - status.updated_number_scheduled
    is_rolling = daemon_set.spec.update_strategy.type != "OnDelete"
    return Shortfall(unready + unmade, max(outdated, 0) * is_rolling, status.desired_number_scheduled)


def _of_job(job: Job, pods: list[Pod], now: datetime) -> Shortfall:
    """A CronJob starts pods at any moment, so one that has only just come to its node is not missed."""
    own = [pod for pod in pods if pod.controlled_by and pod.controlled_by.uid == job.metadata.uid and is_active(pod)]
    if job.spec.suspend or conditions.is_true(job.status.conditions, "Complete"):
        return Shortfall(0, 0, 0)
    starting = [pod for pod in own if pod.status.start_time and now - pod.status.start_time < _USUAL_START]
    missing = sum(pod.status.phase == "Pending" and pod not in starting for pod in own) if own else 1
    return Shortfall(missing, 0, max(len(own), 1))
