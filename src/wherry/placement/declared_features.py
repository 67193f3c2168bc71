"""The features that a node declares in its status, and those that a pod needs of its node."""

from wherry.api.level import ApiLevel
from wherry.api.pods import restarts_all_containers
from wherry.api.types.core import Pod

_RESTART_ALL = "RestartAllContainersOnContainerExits"
# Each is named after its feature gate.
_DECLARED = ("InPlacePodLevelResourcesVerticalScaling", "InPlacePodVerticalScalingInitContainers", _RESTART_ALL)


def of_kubelet(level: ApiLevel) -> tuple[str, ...]:
    return tuple(filter(level.has, _DECLARED)) if level.has("NodeDeclaredFeatures") else ()


def needed_to_run(pod: Pod) -> tuple[str, ...]:
    return (_RESTART_ALL,) if restarts_all_containers(pod.spec) else ()
