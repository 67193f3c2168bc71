"""What the kinds that make pods from `spec.template` do alike."""

from collections.abc import Callable
from typing import Any

from wherry.api import selectors
from wherry.api.types.autoscaling_v1 import Scale, ScaleSpec, ScaleStatus
from wherry.api.types.core import PodTemplateSpec
from wherry.kinds.columns import NONE
from wherry.kinds.kind import Column, Scaling
from wherry.kinds.podspec import defaults
from wherry.kinds.shaping import changed
from wherry.kinds.status import clear_status


def without_gated(workload: Any) -> Any:
    template = workload.spec.template and defaults.template_without_gated(workload.spec.template)
    return changed(workload, spec=changed(workload.spec, template=template))


def prepare_create(workload: Any, *_: object) -> Any:
    return clear_status(without_gated(workload))


def prepare_update(new: Any, old: Any, *_: object) -> Any:
    return without_gated(new).replace(status=old.status)


def scaling(selector: Callable[[Any], str] = lambda workload: selectors.spell(workload.spec.selector)) -> Scaling[Any]:
    return Scaling(
        read=lambda workload: Scale(
            spec=ScaleSpec(replicas=workload.spec.replicas),
            status=ScaleStatus(replicas=workload.status.replicas, selector=selector(workload)),
        ),
        write=lambda workload, count: workload.replace(spec=workload.spec.replace(replicas=count)),
    )


def container_columns(
    template: Callable[[Any], PodTemplateSpec] = lambda workload: workload.spec.template, priority: int = 1
) -> tuple[Column[Any], ...]:
    return (
        Column("Containers", lambda obj: ",".join(c.name for c in template(obj).spec.containers), priority=priority),
        Column("Images", lambda obj: ",".join(c.image for c in template(obj).spec.containers), priority=priority),
    )


SELECTOR: Column[Any] = Column("Selector", lambda workload: selectors.spell(workload.spec.selector) or NONE, priority=1)
READY: Column[Any] = Column("Ready", lambda workload: f"{workload.status.ready_replicas}/{workload.spec.replicas}")
REPLICA_COUNTS: tuple[Column[Any], ...] = (
    Column("Desired", lambda workload: workload.spec.replicas, "integer"),
    Column("Current", lambda workload: workload.status.replicas, "integer"),
    Column("Ready", lambda workload: workload.status.ready_replicas, "integer"),
)
