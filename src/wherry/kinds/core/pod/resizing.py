"""The rules for a write to a pod's `resize` subresource."""

from wherry.api.amounts import Amounts
from wherry.api.causes import FieldPath
from wherry.api.level import ApiLevel
from wherry.api.pods import is_sidecar
from wherry.api.types.core import Container, Pod, ResourceRequirements
from wherry.kinds.core.pod.validation import container_lists, whole
from wherry.kinds.podspec import totals
from wherry.kinds.podspec.validation import MIRROR
from wherry.kinds.rules import Causes

POD_LEVEL = "InPlacePodLevelResourcesVerticalScaling"
INIT_CONTAINERS = "InPlacePodVerticalScalingInitContainers"
_SPEC, _NOWHERE = FieldPath("spec"), FieldPath("[]")
_ONLY_COMPUTE = "only cpu and memory resources are mutable"


def _has_own_resources(pod: Pod) -> bool:
    return bool(pod.spec.resources and (pod.spec.resources.requests or pod.spec.resources.limits))


def _obstacle(pod: Pod) -> str:
    if MIRROR in pod.metadata.annotations:
        return "static pods cannot be resized"
    return "windows pods cannot be resized" if pod.spec.os and pod.spec.os.name == "windows" else ""


def _without_compute(resources: ResourceRequirements) -> ResourceRequirements:
    def rest(amounts: Amounts) -> Amounts:
        return {name: amount for name, amount in amounts.items() if name not in totals.COMPUTE}

    return resources.replace(limits=rest(resources.limits), requests=rest(resources.requests))


def _changes(new: ResourceRequirements, old: ResourceRequirements, at: FieldPath, blamed: FieldPath) -> Causes:
    for side in ("requests", "limits"):
        if not getattr(old, side).keys() <= getattr(new, side).keys():
            yield (at / "resources" / side).forbidden(f"resource {side} cannot be removed")
    if _without_compute(new) != _without_compute(old):
        yield blamed.forbidden(_ONLY_COMPUTE)


def _container(new: Container, old: Container, at: FieldPath, blamed: FieldPath) -> Causes:
    yield from _changes(new.resources, old.resources, at, blamed)
    if new.resize_policy != old.resize_policy:
        yield blamed.forbidden(_ONLY_COMPUTE)


def _init_container(level: ApiLevel, new: Container, old: Container, at: FieldPath) -> Causes:
    if is_sidecar(old) or level.has(INIT_CONTAINERS):
        yield from _container(new, old, at, at if level.minor >= 36 else _SPEC)
    elif new != old:
        yield _SPEC.forbidden("resources for non-sidecar init containers are immutable")
        return
    if (
        new != old
        and not is_sidecar(old)
        and any(one.restart_policy == "RestartContainer" for one in new.resize_policy)
    ):
        yield at.forbidden("an init container that runs once cannot be resized by restarting it")


def _pod_level(new: ResourceRequirements | None, old: ResourceRequirements | None) -> Causes:
    if new is None:
        yield (_SPEC / "resources").forbidden("pod-level resources cannot be removed")
    else:
        yield from _changes(new, old or ResourceRequirements(), _SPEC, _SPEC)


def validate(level: ApiLevel, new: Pod, old: Pod) -> Causes:
    is_pod_level = _has_own_resources(old) or _has_own_resources(new)
    is_locked = is_pod_level and not level.has(POD_LEVEL)
    locked = _NOWHERE.forbidden(f"pods with pod-level resources cannot be resized without the gate {POD_LEVEL}")
    if why := _obstacle(old):
        yield _NOWHERE.forbidden(why)
        return
    if is_locked and level.minor < 35:
        yield locked
        return
    yield from whole(new)
    if totals.qos_class(new.spec) != old.status.qos_class:
        yield _SPEC.invalid("Pod QOS Class may not change as a result of resizing", old.status.qos_class)
    running = next((status for status in old.status.container_statuses if status.state.running), None)
    if running and running.resources is None:
        yield _SPEC.forbidden("Pod running on node without support for resize")
    if is_locked:
        yield locked
        return
    if is_pod_level:
        yield from _pod_level(new.spec.resources, old.spec.resources)
    for field, after in container_lists(new.spec).items():
        before = container_lists(old.spec)[field]
        if len(after) != len(before):
            yield (_SPEC / field).forbidden("containers may not be added or removed on resize")
            continue
        for index, (container, was) in enumerate(zip(after, before, strict=True)):
            here = (_SPEC / field)[index]
            if container.name != was.name:
                yield (here / "name").forbidden("containers may not be renamed or reordered on resize")
            elif field == "initContainers":
                yield from _init_container(level, container, was, here)
            else:
                yield from _container(container, was, here, _SPEC)
