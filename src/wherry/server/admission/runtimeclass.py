"""RuntimeClass: a pod takes on the overhead, node selector and tolerations of its class."""

from wherry.api.types import node
from wherry.api.types.core import Pod, PodSpec, Toleration
from wherry.server.api import ApiServer
from wherry.server.chains.admission import AdmissionPlugin, Attributes


def _covers(wide: Toleration, narrow: Toleration) -> bool:
    if wide == narrow:
        return True
    most = wide.toleration_seconds if wide.effect == "NoExecute" else None
    if most is not None and (narrow.toleration_seconds is None or narrow.toleration_seconds > most):
        return False
    if wide.effect not in ("", narrow.effect):
        return False
    if wide.operator == "Exists":
        return wide.key in ("", narrow.key)
    return wide.operator in ("", "Equal") and (narrow.key, narrow.operator, narrow.value) == (
        wide.key,
        "Equal",
        wide.value,
    )


def _without_redundant(tolerations: tuple[Toleration, ...]) -> tuple[Toleration, ...]:
    kept: list[Toleration] = []
    for index, toleration in enumerate(tolerations):
        later = (other for other in tolerations[index + 1 :] if other != toleration)
        if not any(_covers(other, toleration) for other in (*kept, *later)):
            kept.append(toleration)
    return tuple(kept)


def _scheduled(spec: PodSpec, scheduling: node.Scheduling, attributes: Attributes) -> PodSpec:
    for key, value in scheduling.node_selector.items():
        if spec.node_selector.get(key, value) != value:
            raise attributes.forbidden(
                f"conflict: the RuntimeClass needs the nodeSelector {key}={value}, and the pod differs"
            )
    return spec.replace(
        node_selector={**spec.node_selector, **scheduling.node_selector},
        tolerations=_without_redundant(spec.tolerations + scheduling.tolerations),
    )


class RuntimeClass(AdmissionPlugin):
    name = "RuntimeClass"
    resources = ("pods",)

    def __init__(self, server: ApiServer) -> None:
        self._registry = server.registry

    def _class_of(self, attributes: Attributes) -> node.RuntimeClass | None:
        if (name := attributes.object.spec.runtime_class_name) is None:
            return None
        if found := self._registry.peek(node.RuntimeClass, name):
            return found
        raise attributes.forbidden(f'pod rejected: RuntimeClass "{name}" not found')

    async def mutate(self, attributes: Attributes) -> None:
        if not (runtime := self._class_of(attributes)):
            return
        pod: Pod = attributes.object
        spec = _scheduled(pod.spec, runtime.scheduling, attributes) if runtime.scheduling else pod.spec
        if runtime.overhead and not spec.overhead:
            spec = spec.replace(overhead=runtime.overhead.pod_fixed)
        attributes.object = pod.replace(spec=spec)

    async def validate(self, attributes: Attributes) -> None:
        runtime = self._class_of(attributes)
        overhead = runtime and runtime.overhead
        is_needless = not overhead and ("spec", "overhead") in attributes.call.details  # It was sent empty.
        if is_needless or attributes.object.spec.overhead != (overhead.pod_fixed if overhead else {}):
            raise attributes.forbidden(
                "pod rejected: spec.overhead must be that of the pod's RuntimeClass: leave it out"
            )
