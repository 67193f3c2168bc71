"""The rules for choosing nodes by their labels, and by the pods that they run."""

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.remembered import passed_once
from wherry.api.types import core
from wherry.api.types.meta import LabelSelector
from wherry.kinds.metadata import label_selector
from wherry.kinds.rules import Causes, between, text

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def _label_requirement(requirement: core.NodeSelectorRequirement, at: FieldPath) -> Causes:
    operator, values = requirement.operator, requirement.values
    if operator not in ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"):
        yield (at / "operator").invalid("must be In, NotIn, Exists, DoesNotExist, Gt or Lt", operator)
    elif operator in ("In", "NotIn") and not values:
        yield (at / "values").required(f"{operator} needs at least one value")
    elif operator in ("Exists", "DoesNotExist") and values:
        yield (at / "values").forbidden(f"{operator} takes no values")
    elif operator in ("Gt", "Lt") and len(values) != 1:
        yield (at / "values").required(f"{operator} needs exactly one value")
    yield from text(requirement.key, names.qualified_name, at / "key")


def _field_requirement(requirement: core.NodeSelectorRequirement, at: FieldPath) -> Causes:
    if requirement.operator not in ("In", "NotIn"):
        yield (at / "operator").invalid("must be In or NotIn", requirement.operator)
    elif len(requirement.values) != 1:
        yield (at / "values").required("a field is compared with exactly one value")
    if requirement.key != "metadata.name":
        yield (at / "key").invalid("must be metadata.name", requirement.key)
        return
    for index, value in enumerate(requirement.values):
        yield from text(value, names.dns_subdomain, (at / "values")[index])


def _node_term(term: core.NodeSelectorTerm, at: FieldPath, *, is_required: bool) -> Causes:
    for index, requirement in enumerate(term.match_expressions):
        here = (at / "matchExpressions")[index]
        yield from _label_requirement(requirement, here)
        for position, value in enumerate(requirement.values if is_required else ()):
            yield from text(value, names.label_value, (here / "values")[position])
    for index, requirement in enumerate(term.match_fields):
        yield from _field_requirement(requirement, (at / "matchFields")[index])


def node_selector(selector: core.NodeSelector | None, at: FieldPath) -> Causes:
    if selector is None:
        return
    if not selector.node_selector_terms:
        yield (at / "nodeSelectorTerms").required("must have at least one node selector term")
    for index, term in enumerate(selector.node_selector_terms):
        yield from _node_term(term, (at / "nodeSelectorTerms")[index], is_required=True)


def label_keys(
    match: tuple[str, ...], mismatch: tuple[str, ...], selector: LabelSelector | None, at: FieldPath
) -> Causes:
    for field, keys in (("matchLabelKeys", match), ("mismatchLabelKeys", mismatch)):
        if keys and selector is None:
            yield (at / field).forbidden("needs a labelSelector")
            continue
        for index, key in enumerate(keys):
            yield from text(key, names.qualified_name, (at / field)[index])
    if selector:
        # The server has written each key into the selector once. A second use is the caller's own.
        used = set(selector.match_labels)
        for expression in selector.match_expressions:
            if expression.key in match and expression.key in used:
                position = len(match) - 1 - match[::-1].index(expression.key)
                yield at[position].invalid("is in both matchLabelKeys and labelSelector", expression.key)
            used.add(expression.key)
    for index, key in enumerate(match):
        if key in mismatch:
            yield (at / "matchLabelKeys")[index].invalid("is in mismatchLabelKeys too", key)


def _pod_term(term: core.PodAffinityTerm, at: FieldPath) -> Causes:
    yield from label_selector(term.label_selector, at / "labelSelector")
    yield from label_selector(term.namespace_selector, at / "namespaceSelector")
    for namespace in term.namespaces:
        yield from text(namespace, names.dns_label, at / "namespace")
    yield from label_keys(term.match_label_keys, term.mismatch_label_keys, term.label_selector, at)
    if not term.topology_key:
        yield (at / "topologyKey").required("name a label of nodes, such as kubernetes.io/hostname")
    yield from text(term.topology_key, names.qualified_name, at / "topologyKey")


@passed_once
def affinity(affinity: core.Affinity, at: FieldPath) -> Causes:
    if nodes := affinity.node_affinity:
        yield from node_selector(
            nodes.required_during_scheduling_ignored_during_execution, at / "nodeAffinity" / REQUIRED
        )
        for index, preferred in enumerate(nodes.preferred_during_scheduling_ignored_during_execution):
            here = (at / "nodeAffinity" / PREFERRED)[index]
            yield from between(preferred.weight, 1, 100, here / "weight")
            yield from _node_term(preferred.preference, here / "preference", is_required=False)
    for field, pods in (("podAffinity", affinity.pod_affinity), ("podAntiAffinity", affinity.pod_anti_affinity)):
        if pods:
            for index, term in enumerate(pods.required_during_scheduling_ignored_during_execution):
                yield from _pod_term(term, (at / field / REQUIRED)[index])
            for index, weighted in enumerate(pods.preferred_during_scheduling_ignored_during_execution):
                here = (at / field / PREFERRED)[index]
                yield from between(weighted.weight, 1, 100, here / "weight")
                yield from _pod_term(weighted.pod_affinity_term, here / "podAffinityTerm")
