"""What one line of the page says of an object. Whether it is healthy is for `why` alone to say."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from wherry.api import conditions
from wherry.api.level import NEWEST
from wherry.api.types.apps import DaemonSet, Deployment, ReplicaSet, StatefulSet
from wherry.api.types.batch import CronJob, Job
from wherry.api.types.core import Node, PersistentVolumeClaim, Pod, ReplicationController, Service
from wherry.api.types.meta import OwnerReference
from wherry.api.types.networking import Ingress
from wherry.api.types.objects import CustomObject, Object
from wherry.explain.text import counted, one_line
from wherry.kinds.core.pod.table import columns

Tone = Literal["good", "waiting", "bad", "quiet"]
_POD_STATUS = next(column.cell for column in columns(NEWEST) if column.name == "Status")
_ON_ITS_WAY = ("Pending", "Running", "ContainerCreating", "PodInitializing", "SchedulingGated", "Terminating")
# These troubles pass by themselves, or someone has asked for them.
_MILD = ("Cordoned", "NotObserved", "OnDelete", "Paused", "RollingOut", "Suspended", "Terminating")


class _State(NamedTuple):
    status: str = ""
    note: str = ""
    is_idle: bool = False  # Whether, if healthy, it has nothing to do.
    tells_trouble: bool = False  # Whether, if unhealthy, `status` says so well enough.
    is_on_its_way: bool = False


class Row(NamedTuple):
    uid: str
    group: str
    kind: str
    namespace: str
    name: str
    status: str = ""
    tone: Tone = "quiet"
    note: str = ""
    created: str = ""
    trouble: str = ""  # The reason that `why` gives, if it is not healthy.
    owner: OwnerReference | None = None
    object: Object | None = None

    @property
    def labels(self) -> Mapping[str, str]:
        return self.object.metadata.labels if self.object else {}

    @property
    def is_always_listed(self) -> bool:
        """Whether it is listed even while it is healthy and nobody searches for it."""
        return type(self.object) in STATES or isinstance(self.object, CustomObject)

    def line(self) -> dict[str, Any]:
        return {field: value for field, value in self._asdict().items() if field not in ("owner", "object")}


def _pod(pod: Pod) -> _State:
    word, restarts = str(_POD_STATUS(pod)), sum(each.restart_count for each in pod.status.container_statuses)
    note = " · ".join(filter(None, (pod.spec.node_name, counted(restarts, "restart") * bool(restarts))))
    is_on_its_way = word in _ON_ITS_WAY or word.removeprefix("Init:")[:1].isdigit()
    return _State(word, note, pod.status.phase == "Succeeded", word not in ("Running", "Completed"), is_on_its_way)


def _readiness(ready: int, wanted: int, note: str = "") -> _State:
    return _State(f"{ready}/{wanted} ready", note, not wanted, ready < wanted, is_on_its_way=ready > 0)


def _replicated(owner: Deployment | ReplicaSet | ReplicationController | StatefulSet) -> _State:
    template = owner.spec.template
    images = ", ".join(container.image for container in template.spec.containers) if template else ""
    return _readiness(owner.status.ready_replicas, owner.spec.replicas or 0, images)


def _job(job: Job) -> _State:
    note = f"{job.status.succeeded}/{job.spec.completions or 1} done"
    word = next((each for each in ("Failed", "Complete") if conditions.is_true(job.status.conditions, each)), "Running")
    return _State(word, note, word == "Complete", word == "Failed", is_on_its_way=word == "Running")


def _node(node: Node) -> _State:
    is_ready = conditions.is_true(node.status.conditions, "Ready")
    return _State("Ready" if is_ready else "NotReady", tells_trouble=not is_ready, is_on_its_way=is_ready)


def _claim(claim: PersistentVolumeClaim) -> _State:
    size = claim.status.capacity.get("storage")
    return _State(claim.status.phase, str(size) if size else "", is_idle=claim.status.phase != "Bound")


STATES: Mapping[type[Object], Callable[[Any], _State]] = {
    Deployment: _replicated,
    StatefulSet: _replicated,
    DaemonSet: lambda each: _readiness(each.status.number_ready, each.status.desired_number_scheduled),
    ReplicaSet: _replicated,
    ReplicationController: _replicated,
    CronJob: lambda each: _State("Scheduled", each.spec.schedule),
    Job: _job,
    Pod: _pod,
    Service: lambda each: _State(each.spec.type, each.spec.cluster_ip or each.spec.external_name),
    Ingress: lambda each: _State("Healthy", ", ".join(rule.host or "*" for rule in each.spec.rules)),
    PersistentVolumeClaim: _claim,
    Node: _node,
}


def row_of(obj: Object, trouble: str) -> Row:
    group, meta = obj.api_version.rpartition("/")[0], obj.metadata
    state = STATES[type(obj)](obj) if type(obj) in STATES else _State("Healthy", group)
    tone: Tone = "quiet" if state.is_idle else "good"
    status = state.status
    if trouble:
        tone = "waiting" if state.is_on_its_way or trouble in _MILD or obj.is_terminating else "bad"
        status = "Terminating" if obj.is_terminating else status if state.tells_trouble else one_line(trouble)
    owner = obj.controlled_by or next(iter(meta.owner_references), None)
    created = str(meta.creation_timestamp)
    return Row(meta.uid, group, obj.kind, *obj.key, status, tone, state.note, created, trouble, owner, obj)
