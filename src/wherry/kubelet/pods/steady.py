"""Tells which pods simply run, so that a simulated node that starts with them need give them no worker yet.

A worker costs half a millisecond and several kilobytes, and for such a pod would only find the status that it has.
"""

from wherry.api.level import ApiLevel
from wherry.api.types.core import Pod
from wherry.kubelet.container.state import containers_of, statuses_of

_STEADY_CONDITIONS = {"PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"}


def is_steady(pod: Pod, host_ips: tuple[str, ...], level: ApiLevel) -> bool:
    """Tell whether a pod's status says that all its containers run as its present spec asks, with nothing due."""
    spec, status = pod.spec, pod.status
    if status.phase != "Running" or status.observed_generation != pod.metadata.generation or pod.is_terminating:
        return False
    if spec.active_deadline_seconds is not None or spec.readiness_gates or not status.pod_ip:
        return False
    if {each.status == "True" and each.type for each in status.conditions} != _STEADY_CONDITIONS:
        return False
    if tuple([each.ip for each in status.host_ips]) != host_ips:
        return False
    if level.has("InPlacePodLevelResourcesVerticalScaling") and status.resources is None:  # An earlier level wrote it.
        return False
    # The pod is ready, so a container that does not run is an init container that has finished.
    wanted = {each.name: (each.image, each.resources) for each in containers_of(pod)}
    return wanted == {each.name: (each.image, each.resources) for each in statuses_of(status)}
