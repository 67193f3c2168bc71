"""The rules for what a pod tells the scheduler."""

from collections.abc import Iterable

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.remembered import passed_once
from wherry.api.types.core import PodSpec, Toleration, TopologySpreadConstraint
from wherry.kinds import affinity, metadata
from wherry.kinds.rules import Causes, one_of, optional_text, positive, repeats, required_choice, text

TAINT_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


@passed_once
def _toleration(toleration: Toleration, at: FieldPath) -> Causes:
    key = toleration.key
    operator = toleration.operator or "Equal"
    value = toleration.value
    if key and (problem := names.qualified_name(key)):
        yield (at / "key").invalid(problem, key)
    if not key and operator != "Exists":
        yield (at / "operator").invalid("must be Exists when the key is empty", toleration.operator)
    if toleration.toleration_seconds is not None and toleration.effect != "NoExecute":
        yield (at / "effect").invalid("must be NoExecute when tolerationSeconds is set", toleration.effect)
    if operator not in ("Equal", "Exists"):
        yield (at / "operator").unsupported(operator, ("Equal", "Exists"))
    elif value and (problem := "must be empty with Exists" if operator == "Exists" else names.label_value(value)):
        yield (at / "operator").invalid(f"the value {problem}", value)
    if toleration.effect and toleration.effect not in TAINT_EFFECTS:
        yield (at / "effect").unsupported(toleration.effect, TAINT_EFFECTS)


def tolerations(tolerations: Iterable[Toleration], at: FieldPath) -> Causes:
    for index, toleration in enumerate(tolerations):
        yield from _toleration(toleration, at[index])


@passed_once
def _spread(constraints: tuple[TopologySpreadConstraint, ...], at: FieldPath) -> Causes:
    pairs = [(constraint.topology_key, constraint.when_unsatisfiable) for constraint in constraints]
    last = {pair: index for index, pair in enumerate(pairs)}
    for index, constraint in enumerate(constraints):
        here, action = at[index], constraint.when_unsatisfiable
        yield from positive(constraint.max_skew, here / "maxSkew")
        if not constraint.topology_key:
            yield (here / "topologyKey").required("name a label of nodes, such as topology.kubernetes.io/zone")
        yield from one_of(action, ("DoNotSchedule", "ScheduleAnyway"), here / "whenUnsatisfiable")
        if last[pairs[index]] != index:
            yield (here / "{topologyKey, whenUnsatisfiable}").duplicate(pairs[index])
        yield from positive(constraint.min_domains, here / "minDomains")
        if constraint.min_domains is not None and action != "DoNotSchedule":
            yield (here / "minDomains").invalid("is only for DoNotSchedule", constraint.min_domains)
        yield from one_of(constraint.node_affinity_policy, ("Honor", "Ignore"), here / "nodeAffinityPolicy")
        yield from one_of(constraint.node_taints_policy, ("Honor", "Ignore"), here / "nodeTaintsPolicy")
        yield from affinity.label_keys(constraint.match_label_keys, (), constraint.label_selector, here)
        yield from metadata.label_selector(constraint.label_selector, here / "labelSelector")


def validate(spec: PodSpec, at: FieldPath) -> Causes:
    if spec.node_selector:
        yield from metadata.labels(spec.node_selector, at / "nodeSelector")
    if spec.affinity:
        yield from affinity.affinity(spec.affinity, at / "affinity")
    if spec.topology_spread_constraints:
        yield from _spread(spec.topology_spread_constraints, at / "topologySpreadConstraints")
    if spec.scheduling_gates:
        for index, gate in enumerate(spec.scheduling_gates):
            yield from text(gate.name, names.qualified_name, (at / "schedulingGates")[index])
        for index, name in repeats(gate.name for gate in spec.scheduling_gates):
            yield (at / "schedulingGates")[index].duplicate(name)
    yield from tolerations(spec.tolerations, at / "tolerations")
    yield from optional_text(spec.node_name, names.dns_subdomain, at / "nodeName")
    yield from optional_text(spec.priority_class_name, names.dns_subdomain, at / "priorityClassName")
    if spec.preemption_policy is not None:
        yield from required_choice(spec.preemption_policy, ("PreemptLowerPriority", "Never"), at / "preemptionPolicy")
