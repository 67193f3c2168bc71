"""Explains why a pod is not ready, by the stage that it has reached."""

from collections.abc import Hashable
from datetime import datetime

from wherry.api import conditions
from wherry.api.pods import claim_names, has_finished, is_ready
from wherry.api.types.core import Node, PersistentVolumeClaim, Pod, ServiceAccount
from wherry.explain.causes import containers, nodes, references, scheduling
from wherry.explain.explanation import Explanation, healthy, trouble
from wherry.explain.inquiry import Inquiry, quoted
from wherry.explain.text import counted, elapsed, joined

_VERDICT_REMEDIES = {
    "Evicted": "Have it request what it really uses, and keep it within its limits; or free the node",
    "DeadlineExceeded": "Raise spec.activeDeadlineSeconds, or make the work shorter",
}


def group_key(pod: Pod) -> Hashable:
    """Return a key that is equal for pods which are unhealthy for the same reason."""
    states = [
        (each.name, each.ready, each.state.waiting and each.state.waiting.reason, end and (end.reason, end.exit_code))
        for each in (*pod.status.init_container_statuses, *pod.status.container_statuses)
        for end in [each.state.terminated or each.last_state.terminated]
    ]
    is_up_to_node = not is_ready(pod) and all(each.ready for each in pod.status.container_statuses)
    return (
        *(pod.status.phase, pod.status.reason, pod.is_terminating, pod.metadata.finalizers, is_ready(pod), *states),
        *(pod.spec.node_name if is_up_to_node else "", *(container.image for container in pod.spec.containers)),
        *(() if is_ready(pod) else claim_names(pod)),
    )


def is_healthy(pod: Pod, now: datetime) -> bool:
    if pod.status.phase == "Succeeded":
        return True
    return is_ready(pod) and not any(container.is_flapping(now) for container in containers.pod_containers(pod))


async def pod(inquiry: Inquiry, pod: Pod) -> Explanation:
    status = pod.status
    of_pod = list(containers.pod_containers(pod))
    if is_healthy(pod, inquiry.now):
        if status.phase == "Succeeded":
            return healthy(pod, "it has run to completion")
        return healthy(pod, f"it is running and ready on {pod.spec.node_name}", *map(_restarts, of_pod))
    if not pod.spec.node_name and not has_finished(pod):
        return await scheduling.unplaced(inquiry, pod)
    if status.phase == "Failed" and status.reason:
        state = joined(f"has failed on {pod.spec.node_name} ({status.reason})", status.message)
        remedy = _VERDICT_REMEDIES.get(status.reason, "Delete it, and let the scheduler place the next one")
        return trouble(pod, status.reason, state, remedy)
    if not has_finished(pod) and (lost := await lost_node(inquiry, pod)):
        return trouble(pod, "NodeLost", f"is not ready: it has lost its node {pod.spec.node_name}", causes=[lost])
    found = [fault for container in of_pod if (fault := await containers.examine(inquiry, container))]
    if len(found) > 1:
        return trouble(pod, found[0].reason, f"has {len(found)} containers in trouble", causes=found)
    return found[0] if found else await _held_up(inquiry, pod)


async def lost_node(inquiry: Inquiry, pod: Pod) -> Explanation | None:
    missing = await inquiry.absence(Node, pod.spec.node_name, remedy="Bring it back, or delete the pod")
    node = await inquiry.find(Node, pod.spec.node_name)
    if node or missing:
        return missing or (nodes.outage(node, inquiry.now) if node else None)
    if pod.spec.node_name and not is_ready(pod) and await inquiry.warnings(pod, "NodeNotReady"):
        subject = Node(kind="Node").with_metadata(name=pod.spec.node_name)
        return trouble(subject, "NodeNotReady", "is not ready, as the pod's events say", "Tell whoever runs the nodes")
    return None


def _restarts(container: containers.PodContainer) -> str:
    count, last = container.status.restart_count, container.status.last_state.terminated
    end = f", last after exit code {last.exit_code} ({last.reason})" if last else ""
    return f"Its {container} has restarted {counted(count, 'time')}{end}." if count else ""


async def _held_up(inquiry: Inquiry, pod: Pod) -> Explanation:
    """Explain a pod that is held up by something other than a container."""
    namespace, status = pod.metadata.namespace, pod.status
    events = [each for each in await inquiry.warnings(pod) if each.reason != "FailedScheduling"]
    if has_finished(pod):
        disruption = conditions.find(status.conditions, "DisruptionTarget")
        state = joined("has failed", status.message or (disruption.message if disruption else ""))
        return trouble(pod, "Failed", state, "Delete it, and make it again", quoted(events))
    gates = [gate.condition_type for gate in pod.spec.readiness_gates]
    closed = [gate for gate in gates if not conditions.is_true(status.conditions, gate)]
    if status.phase == "Running" and closed:
        remedy = "Check the controller that should set that condition, or remove the gate"
        return trouble(
            pod, "ReadinessGate", f"is not ready: its readiness gate {', '.join(closed)} is not True", remedy
        )
    if status.phase == "Running":
        return trouble(pod, "NotReady", "is running, but not ready", "Look at its node", quoted(events))
    causes = [
        *await references.unmet(inquiry, pod),
        *[await inquiry.follow(PersistentVolumeClaim, name, namespace) for name in claim_names(pod)],
        await inquiry.absence(ServiceAccount, pod.spec.service_account_name, namespace),
    ]
    span = elapsed(status.start_time or pod.metadata.creation_timestamp, inquiry.now)
    state = f"has been waiting to start on {pod.spec.node_name} for {span}"
    remedy = "Mend what its events name" if events else "Wait: its image may still be on its way"
    return trouble(pod, events[0].reason if events else "ContainerCreating", state, remedy, quoted(events), causes)
