"""PodDisruptionBudget: how many of a set of pods may be evicted at once."""

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types.policy import PodDisruptionBudget
from wherry.kinds import metadata
from wherry.kinds.columns import AGE
from wherry.kinds.kind import Column, Kind
from wherry.kinds.rules import Causes, non_negative, one_of
from wherry.kinds.status import STATUS, clear_status, keep_status, spec_of, status_subresource
from wherry.kinds.workloads import int_or_percent


def validate(budget: PodDisruptionBudget) -> Causes:
    spec, at = budget.spec, FieldPath("spec")
    if spec.min_available is not None and spec.max_unavailable is not None:
        yield at.invalid("minAvailable and maxUnavailable cannot be both set")
    yield from int_or_percent(spec.min_available, at / "minAvailable")
    yield from int_or_percent(spec.max_unavailable, at / "maxUnavailable")
    yield from metadata.label_selector(spec.selector, at / "selector")
    policies = ("AlwaysAllow", "IfHealthyBudget")
    yield from one_of(spec.unhealthy_pod_eviction_policy, policies, at / "unhealthyPodEvictionPolicy")


def validate_status(budget: PodDisruptionBudget, _: PodDisruptionBudget) -> Causes:
    status, at = budget.status, FieldPath("status")
    yield from metadata.standard_conditions(status.conditions, at / "conditions")
    yield from non_negative(status.disruptions_allowed, at / "disruptionsAllowed")
    yield from non_negative(status.current_healthy, at / "currentHealthy")
    yield from non_negative(status.desired_healthy, at / "desiredHealthy")
    yield from non_negative(status.expected_pods, at / "expectedPods")


def _shown(value: int | str | None) -> str:
    return "N/A" if value is None else str(value)


KINDS = (
    Kind(
        PodDisruptionBudget,
        short_names=("pdb",),
        prepare_create=clear_status,
        prepare_update=keep_status,
        generation=spec_of,
        name_rule=names.path_segment,
        checks_metadata_last=True,
        validate=validate,
        reset_fields=STATUS,
        subresources=(status_subresource(validate_status),),
        update_needs_version=True,
        columns=(
            Column("Min Available", lambda budget: _shown(budget.spec.min_available)),
            Column("Max Unavailable", lambda budget: _shown(budget.spec.max_unavailable)),
            Column("Allowed Disruptions", lambda budget: budget.status.disruptions_allowed, "integer"),
            AGE,
        ),
    ),
)
