"""Role and ClusterRole: a set of things that may be done, in one namespace or anywhere."""

from typing import Any

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types.rbac import ClusterRole, PolicyRule, Role
from wherry.kinds import metadata
from wherry.kinds.kind import Kind
from wherry.kinds.rules import Causes


def _rule(rule: PolicyRule, at: FieldPath, *, is_namespaced: bool) -> Causes:
    if not rule.verbs:
        yield (at / "verbs").required("list at least one verb")
    if not rule.non_resource_urls:
        if not rule.api_groups:
            yield (at / "apiGroups").required('list at least one API group; the core group is ""')
        if not rule.resources:
            yield (at / "resources").required("list at least one resource")
    elif is_namespaced:
        yield (at / "nonResourceURLs").invalid("only a ClusterRole can grant these", rule.non_resource_urls)
    elif rule.api_groups or rule.resources or rule.resource_names:
        yield (at / "nonResourceURLs").invalid("resources need a rule of their own", rule.non_resource_urls)


def validate(role: Role | ClusterRole) -> Causes:
    yield from metadata.strict_finalizers(role)
    yield from metadata.undotted_prefix(role.metadata)
    for index, rule in enumerate(role.rules):
        yield from _rule(rule, FieldPath("rules")[index], is_namespaced=role.NAMESPACED)
    if isinstance(role, ClusterRole) and role.aggregation_rule:
        selectors = role.aggregation_rule.cluster_role_selectors
        at = FieldPath("aggregationRule.clusterRoleSelectors")
        if not selectors:
            yield at.required("list a selector, or remove aggregationRule")
        for index, selector in enumerate(selectors):
            if causes := list(metadata.label_selector(selector, at[index])):
                yield from (*causes, at[index].invalid("invalid label selector"))


KINDS: tuple[Kind[Any], ...] = tuple(
    Kind(of, name_rule=names.path_segment, validate=validate, update_creates=True) for of in (ClusterRole, Role)
)
