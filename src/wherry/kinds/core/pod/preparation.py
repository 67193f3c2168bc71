"""What the server fills in and resets when a pod, or one of its subresources, is written."""

from collections.abc import Mapping
from typing import TypeVar

from wherry.api import conditions
from wherry.api.pods import has_finished
from wherry.api.remembered import remembered
from wherry.api.types import core
from wherry.api.types.core import Container, Pod, PodSpec, PodStatus
from wherry.api.types.meta import LabelSelector, LabelSelectorRequirement
from wherry.api.values import Time
from wherry.kinds.core.pod.resizing import POD_LEVEL
from wherry.kinds.defaulting import changed, compose, defaults_for, each, rounded
from wherry.kinds.kind import RequestContext
from wherry.kinds.podspec import defaults, profiles, totals
from wherry.kinds.status import keep_metadata

Selecting = TypeVar("Selecting", core.PodAffinityTerm, core.TopologySpreadConstraint)

_requests = each(remembered(defaults_for(Container, resources=totals.with_requests)))
_host_ports = each(
    defaults_for(Container, ports=each(lambda port: changed(port, host_port=port.host_port or port.container_port)))
)
_on_host_network = defaults_for(PodSpec, containers=_host_ports, init_containers=_host_ports)


def _with_host_ports(spec: PodSpec) -> PodSpec:
    return _on_host_network(spec) if spec.host_network else spec


def _with_both_ip_fields(status: PodStatus) -> PodStatus:
    """Make `podIP` and `podIPs` agree. If they differ, the older, single field wins."""
    first = status.pod_ips[0].ip if status.pod_ips else ""
    if status.pod_ip == first:
        return status
    return status.replace(pod_ips=(core.PodIP(ip=status.pod_ip),)) if status.pod_ip else status.replace(pod_ip=first)


def _each_status(**rules: object) -> Mapping[str, object]:
    statuses = each(defaults_for(core.ContainerStatus, **rules))
    return dict.fromkeys(("init_container_statuses", "container_statuses", "ephemeral_container_statuses"), statuses)


_spec = compose(
    defaults_for(
        PodSpec,
        enable_service_links=True,
        containers=_requests,
        init_containers=_requests,
        termination_grace_period_seconds=lambda seconds: 1 if seconds < 0 else seconds,
    ),
    totals.with_pod_level_defaults,
    _with_host_ports,
    defaults.spec,
)
default = defaults_for(
    Pod,
    metadata=defaults.metadata,
    spec=remembered(_spec),
    status=compose(
        defaults_for(PodStatus, **_each_status(allocated_resources=rounded, resources=defaults.resources)),
        _with_both_ip_fields,
    ),
)


def _with_expressions(
    selector: LabelSelector | None, more: tuple[LabelSelectorRequirement, ...]
) -> LabelSelector | None:
    return selector.replace(match_expressions=selector.match_expressions + more) if selector else None


def _narrowed(term: Selecting, labels: Mapping[str, str]) -> Selecting:
    """Writes the pod's own values for `matchLabelKeys` and `mismatchLabelKeys` into the selector."""
    more: tuple[LabelSelectorRequirement, ...] = tuple(
        LabelSelectorRequirement(key=key, operator=operator, values=(labels[key],))
        for operator, keys in (("In", term.match_label_keys), ("NotIn", getattr(term, "mismatch_label_keys", ())))
        for key in keys
        if key in labels
    )
    return changed(term, label_selector=_with_expressions(term.label_selector, more))


def _with_label_keys(spec: PodSpec, labels: Mapping[str, str]) -> PodSpec:
    if not (spec.affinity or spec.topology_spread_constraints):
        return spec

    def narrow(term: Selecting) -> Selecting:
        return _narrowed(term, labels)

    terms = defaults_for(
        core.PodAffinity,
        required_during_scheduling_ignored_during_execution=each(narrow),
        preferred_during_scheduling_ignored_during_execution=each(
            defaults_for(core.WeightedPodAffinityTerm, pod_affinity_term=narrow)
        ),
    )
    affinity = defaults_for(core.Affinity, pod_affinity=terms, pod_anti_affinity=terms)
    return defaults_for(PodSpec, affinity=affinity, topology_spread_constraints=each(narrow))(spec)


def for_create(pod: Pod, context: RequestContext) -> Pod:
    spec = _with_label_keys(pod.spec, pod.metadata.labels)
    status = PodStatus(phase="Pending", qos_class=pod.status.qos_class or totals.qos_class(spec))
    if spec.scheduling_gates:
        gated = core.PodCondition(
            type="PodScheduled",
            status="False",
            reason="SchedulingGated",
            message="Scheduling is blocked due to non-empty scheduling gates",
            last_transition_time=Time.of(context.now),
        )
        status = status.replace(conditions=(gated,))
    return pod.replace(spec=profiles.with_annotated_app_armor(spec, pod.metadata.annotations), status=status)


def for_status(new: Pod, old: Pod, _: RequestContext) -> Pod:
    """Prepare a status update. Clients that predate `qosClass` or `observedGeneration` must not erase them."""

    def observed(condition: core.PodCondition) -> core.PodCondition:
        before = not condition.observed_generation and conditions.find(old.status.conditions, condition.type)
        return changed(condition, observed_generation=before.observed_generation) if before else condition

    status = changed(
        new.status,
        qos_class=new.status.qos_class or old.status.qos_class,
        observed_generation=new.status.observed_generation or old.status.observed_generation,
        conditions=each(observed)(new.status.conditions),
    )
    metadata = changed(
        new.metadata, owner_references=old.metadata.owner_references, deletion_timestamp=old.metadata.deletion_timestamp
    )
    return new.replace(metadata=metadata, spec=old.spec, status=status)


def _with_only_spec(spec: PodSpec, new: Pod, old: Pod) -> Pod:
    return keep_metadata(new, old).replace(spec=spec, status=old.status)


def for_ephemeral_containers(new: Pod, old: Pod, _: RequestContext) -> Pod:
    return _with_only_spec(old.spec.replace(ephemeral_containers=new.spec.ephemeral_containers), new, old)


def _resized(new: tuple[Container, ...], old: tuple[Container, ...]) -> tuple[Container, ...]:
    if [container.name for container in new] != [container.name for container in old]:
        return new  # For validation to refuse.
    return tuple(
        before.replace(resources=after.resources, resize_policy=after.resize_policy)
        for after, before in zip(new, old, strict=True)
    )


def for_resize(new: Pod, old: Pod, context: RequestContext) -> Pod:
    spec = old.spec.replace(
        containers=_resized(new.spec.containers, old.spec.containers),
        init_containers=_resized(new.spec.init_containers, old.spec.init_containers),
        resources=(new if context.level.has(POD_LEVEL) else old).spec.resources,
    )
    return _with_only_spec(spec, new, old)


def grace_period(pod: Pod, asked: int | None) -> int:
    """Return a deletion's grace period, which is 0 for a pod that no node is running."""
    if not pod.spec.node_name or has_finished(pod):
        return 0
    return (pod.spec.termination_grace_period_seconds or 0) if asked is None else asked
