"""What many components ask about a pod."""

from wherry.api import conditions
from wherry.api.types.core import Container, Pod

SIMULATED = "wherry.dev/simulated"  # The label of a node whose pods run nothing.


def has_finished(pod: Pod) -> bool:
    return pod.status.phase in ("Succeeded", "Failed")


def is_active(pod: Pod) -> bool:
    return not pod.is_terminating and not has_finished(pod)


def is_ready(pod: Pod) -> bool:
    return conditions.is_true(pod.status.conditions, "Ready")


def is_sidecar(init_container: Container) -> bool:
    return init_container.restart_policy == "Always"
