"""Explains why a workload has fewer ready pods than it wants."""

from collections.abc import Sequence

from wherry.api import conditions, selectors
from wherry.api.pods import is_active, is_ready
from wherry.api.types.apps import DaemonSet, Deployment, ReplicaSet, StatefulSet
from wherry.api.types.core import Node, Pod, ReplicationController, Service
from wherry.api.types.objects import Object
from wherry.explain.causes import fit, pods, refusals, scheduling
from wherry.explain.explanation import Explanation, healthy, trouble
from wherry.explain.inquiry import Inquiry, quoted
from wherry.explain.text import counted, labelled, listed

_Workload = Deployment | ReplicaSet | ReplicationController | StatefulSet | DaemonSet
_REVISION = "deployment.kubernetes.io/revision"
_DESIRED = "deployment.kubernetes.io/desired-replicas"


def _labels(workload: _Workload) -> str:
    if isinstance(workload, ReplicationController):
        return labelled(workload.spec.selector)
    return selectors.spell(workload.spec.selector)


def _tally(count: int, wanted: int, state: str = "ready") -> str:
    return f"{count} of {counted(wanted, 'pod')} {state}"


def _healthy_workload(workload: _Workload, wanted: int, *notes: str) -> Explanation:
    return healthy(workload, f"it has {_tally(wanted, wanted)}" if wanted else "it is scaled to 0 replicas", *notes)


def _waiting(workload: _Workload) -> str:
    """Return the remedy for a workload for which no cause has been found."""
    if (workload.status.observed_generation or 0) < workload.metadata.generation:
        return "Its controller has yet to see its spec. If that lasts, check that the controllers run"
    seconds = workload.spec.min_ready_seconds
    return f"Wait: a pod counts only after minReadySeconds, {seconds}" if seconds else "Wait, and ask again"


async def refusal(inquiry: Inquiry, owner: Object) -> Explanation | None:
    """Explain why the owner's last create was refused. Ask only while it lacks pods: events outlive their cause."""
    if isinstance(owner, Deployment | ReplicaSet | ReplicationController):
        failure = next((each for each in owner.status.conditions if each.type == "ReplicaFailure"), None)
        if failure:
            return await refusals.traced(inquiry, owner, failure.message)
    events = await inquiry.warnings(owner, "FailedCreate", "ReplicaSetCreateError")
    return await refusals.traced(inquiry, owner, events[0].message) if events else None


async def replica_set(inquiry: Inquiry, owner: ReplicaSet | ReplicationController) -> Explanation:
    wanted = owner.spec.replicas or 0
    status = owner.status
    faults = await inquiry.faults(filter(is_active, await inquiry.owned(owner, Pod, _labels(owner))), pods.group_key)
    if status.available_replicas >= wanted and not faults:
        return _healthy_workload(owner, wanted)
    refused = await refusal(inquiry, owner) if status.replicas < wanted else None
    state = f"has {_tally(status.ready_replicas, wanted)}"
    if refused:
        state += ", and cannot create more"
    return trouble(owner, "Unavailable", state, _waiting(owner), causes=[refused, *faults])


async def deployment(inquiry: Inquiry, deployment: Deployment) -> Explanation:
    spec = deployment.spec
    status = deployment.status
    wanted = deployment.spec.replicas or 0
    namespace, name = deployment.key
    sets = await inquiry.owned(deployment, ReplicaSet, _labels(deployment))
    sets = sorted(sets, key=lambda each: each.metadata.annotations.get(_REVISION, "").zfill(9), reverse=True)
    causes: Sequence[Explanation | None] = await inquiry.faults(each for each in sets if each.spec.replicas)
    is_current = status.observed_generation >= deployment.metadata.generation
    if is_current and status.replicas == status.updated_replicas == status.available_replicas == wanted and not causes:
        note = "It is paused, so a change to its template would not roll out." if spec.paused else ""
        return _healthy_workload(deployment, wanted, note)
    tally = f"{_tally(status.available_replicas, wanted, 'available')}, {status.updated_replicas} up to date"
    if spec.paused and status.updated_replicas < wanted:
        remedy = f"Run `kubectl rollout resume -n {namespace} deployment/{name}`"
        details = [f"Apart from that: {root.summary}" for cause in causes if cause for root in cause.root_causes]
        return trouble(deployment, "Paused", f"is paused in its rollout, with {tally}", remedy, details)
    if not causes:  # Its ReplicaSets may be unreadable, or it may wait for old pods to go.
        selected = await inquiry.list(Pod, namespace, labels=_labels(deployment)) or ()
        causes = [await refusal(inquiry, deployment), *await inquiry.faults(selected, pods.group_key)]
    progress = conditions.find(status.conditions, "Progressing")
    is_rolling = status.updated_replicas < status.replicas
    details = []
    remedy = _waiting(deployment)
    active = [each for each in sets if each.spec.replicas]
    was_scaled = any(each.metadata.annotations.get(_DESIRED, str(wanted)) != str(wanted) for each in active)
    if spec.strategy.type == "Recreate" and len(active) > 1 and was_scaled:
        details.append("It was scaled under Recreate while several ReplicaSets had pods, and that halts rollouts.")
        details.append("Scale it back to its earlier size until the rollout has ended.")
    elif not any(causes) and [each.spec.replicas for each in active] == [wanted] and was_scaled:
        details.append("It was scaled in a rollout to the size that its ReplicaSet had, and that halts rollouts.")
        remedy = "Scale it to another size, and back"
    if is_rolling and any(causes):
        details.append(f"To go back: `kubectl rollout undo -n {namespace} deployment/{name}`.")
    if progress and progress.reason == "ProgressDeadlineExceeded":
        reason = progress.reason
        state = f"is stuck in its rollout ({progress.reason}), with {tally}"
    elif is_rolling:
        reason = "RollingOut"
        state = f"is in a rollout, with {tally}"
    else:
        reason = "Unavailable"
        state = f"has {tally}"
    return trouble(deployment, reason, state, remedy, details, causes)


async def stateful_set(inquiry: Inquiry, owner: StatefulSet) -> Explanation:
    spec = owner.spec
    status = owner.status
    wanted = owner.spec.replicas or 0
    members = {pod.metadata.name: pod for pod in await inquiry.owned(owner, Pod, _labels(owner))}
    faults = await inquiry.faults(members.values(), pods.group_key)
    rolling = spec.update_strategy.rolling_update
    partition = (rolling.partition or 0) if rolling else 0
    if status.available_replicas == status.replicas == wanted and not faults:
        if status.updated_replicas >= wanted - partition:
            notes = []
            if status.updated_replicas < wanted:
                notes.append(f"Its partition keeps the pods below {partition} as they were.")
            if await inquiry.absence(Service, spec.service_name, owner.metadata.namespace):
                notes.append(f"Its Service {spec.service_name} does not exist, so its pods have no DNS names.")
            return _healthy_workload(owner, wanted, *notes)
        if spec.update_strategy.type == "OnDelete":
            return _on_delete(owner, status.updated_replicas, wanted)
    first = spec.ordinals.start if spec.ordinals else 0
    names = [f"{owner.metadata.name}-{first + index}" for index in range(min(wanted, len(members) + 1000))]
    unmade = [name for name in names if name not in members]
    blocker = next((members[name] for name in names if name in members and not is_ready(members[name])), None)
    details = []
    is_blocked = bool(blocker) and spec.pod_management_policy != "Parallel"
    if blocker and is_blocked:
        name = blocker.metadata.name
        if unmade:
            details.append(f"Its pods start in order (OrderedReady), so {listed(unmade, 3)} must wait for {name}.")
        if blocker.metadata.labels.get("controller-revision-hash") != status.update_revision:
            details.append(f"{name} has an older template, and is not replaced while it is unready: delete it.")
    refused = await refusal(inquiry, owner) if status.replicas < wanted and not is_blocked else None
    state = f"has {_tally(status.ready_replicas, wanted)}, {status.updated_replicas} up to date"
    return trouble(owner, "Unavailable", state, _waiting(owner), details, [refused, *faults])


def _on_delete(owner: _Workload, updated: int, wanted: int) -> Explanation:
    state = f"has {_tally(updated, wanted, 'up to date')}: its update strategy is OnDelete"
    return trouble(owner, "OnDelete", state, "Delete the old pods, or change the strategy to RollingUpdate")


async def daemon_set(inquiry: Inquiry, owner: DaemonSet) -> Explanation:
    status, wanted = owner.status, owner.status.desired_number_scheduled
    faults = await inquiry.faults(await inquiry.owned(owner, Pod, _labels(owner)), pods.group_key)
    nodes = await inquiry.list(Node, is_needed=not wanted) or ()
    marks = {node.metadata.name: [*fit.by_taints_and_labels(owner.spec.template.spec, node)] for node in nodes}
    # Its pods are given tolerations for these.
    marks = {name: [each for each in own if each.ground != "cordon"] for name, own in marks.items()}
    shut = {name: own for name, own in marks.items() if own}
    if not wanted and status.observed_generation:
        remedy = scheduling.remedy(shut) or "Add a node that it selects"
        return trouble(owner, "NoNodes", "has no node to run on", remedy, scheduling.by_node(shut))
    if wanted and status.number_available >= wanted and not faults:
        if status.updated_number_scheduled >= wanted:
            return _healthy_workload(owner, wanted, *(f"It stays off {line}" for line in scheduling.by_node(shut)))
        if owner.spec.update_strategy.type == "OnDelete":
            return _on_delete(owner, status.updated_number_scheduled, wanted)
    refused = await refusal(inquiry, owner) if status.current_number_scheduled < wanted else None
    events = [] if refused or faults else quoted(await inquiry.warnings(owner))
    state = f"has {_tally(status.number_ready, wanted)}, {status.updated_number_scheduled} up to date"
    return trouble(owner, "Unavailable", state, _waiting(owner), events, [refused, *faults])
