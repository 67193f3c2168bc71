"""FlowSchema: which requests belong to a priority level."""

import re
from collections.abc import Sequence

from wherry.api import conditions, names
from wherry.api.causes import FieldPath
from wherry.api.types.flowcontrol import (
    FlowDistinguisherMethod,
    FlowSchema,
    FlowSchemaSpec,
    GroupSubject,
    NonResourcePolicyRule,
    PolicyRulesWithSubjects,
    PriorityLevelConfigurationReference,
    ResourcePolicyRule,
    Subject,
)
from wherry.kinds import metadata
from wherry.kinds.columns import AGE, NONE
from wherry.kinds.defaulting import defaults_for
from wherry.kinds.flowcontrol.prioritylevel import STATUS_SUBRESOURCE
from wherry.kinds.kind import Column, Kind
from wherry.kinds.rules import Causes, between, indexed, one_of, required_text, text
from wherry.kinds.status import STATUS, clear_status, keep_status, spec_of

_SPEC, _ALL = FieldPath("spec"), ("*",)
_VERBS = ("create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch")


def _fixed(level: str, precedence: int, groups: Sequence[str], method: str = "") -> FlowSchemaSpec:
    everything = PolicyRulesWithSubjects(
        subjects=tuple(Subject(kind="Group", group=GroupSubject(name=group)) for group in groups),
        resource_rules=(
            ResourcePolicyRule(verbs=_ALL, api_groups=_ALL, resources=_ALL, cluster_scope=True, namespaces=_ALL),
        ),
        non_resource_rules=(NonResourcePolicyRule(verbs=_ALL, non_resource_urls=_ALL),),
    )
    return FlowSchemaSpec(
        priority_level_configuration=PriorityLevelConfigurationReference(name=level),
        matching_precedence=precedence,
        distinguisher_method=FlowDistinguisherMethod(type=method) if method else None,
        rules=(everything,),
    )


FIXED = {
    "exempt": _fixed("exempt", 1, ["system:masters"]),
    "catch-all": _fixed("catch-all", 10000, ["system:unauthenticated", "system:authenticated"], "ByUser"),
}


def _subject(subject: Subject, at: FieldPath) -> Causes:
    details = {"ServiceAccount": subject.service_account, "User": subject.user, "Group": subject.group}
    if subject.kind not in details:
        yield (at / "kind").unsupported(subject.kind, sorted(details))
        return
    for kind, detail in details.items():
        here = at / (kind[0].lower() + kind[1:])
        if kind != subject.kind:
            if detail:
                yield here.forbidden(f"is only for a subject of kind {kind}")
        elif not detail:
            yield here.required(f"a subject of kind {kind} is named here")
        elif not detail.name:
            yield (here / "name").required()
    if subject.kind == "ServiceAccount" and (account := subject.service_account):
        if account.name not in ("", "*"):
            yield from text(account.name, names.dns_subdomain, at / "serviceAccount.name")
        yield from required_text(account.namespace, names.dns_label, at / "serviceAccount.namespace")


def _listed(values: Sequence[str], at: FieldPath) -> Causes:
    if not values:
        yield at.required("list at least one, or * for all")
    elif "*" in values and len(values) > 1:
        yield at.invalid("* stands for all, so it must stand alone", values)


def _verbs(verbs: Sequence[str], at: FieldPath) -> Causes:
    yield from _listed(verbs, at)
    if "*" not in verbs and not set(verbs) <= set(_VERBS):
        yield at.unsupported(verbs, _VERBS)


def _url(path: str) -> str | None:
    if not path.startswith("/") or " " in path or "//" in path:
        return "must start with a slash, and have neither spaces nor double slashes"
    return "may have a wildcard only at its end, as in /healthz/*" if "*" in re.sub(r"/\*\Z", "", path) else None


def _resources(rule: ResourcePolicyRule, at: FieldPath) -> Causes:
    yield from _verbs(rule.verbs, at / "verbs")
    yield from _listed(rule.api_groups, at / "apiGroups")
    yield from _listed(rule.resources, at / "resources")
    if rule.namespaces or not rule.cluster_scope:
        yield from _listed(rule.namespaces, at / "namespaces")
    for namespace, here in indexed(() if "*" in rule.namespaces else rule.namespaces, at / "namespaces"):
        yield from text(namespace, names.dns_label, here)


def _rules(rules: PolicyRulesWithSubjects, at: FieldPath) -> Causes:
    if not rules.subjects:
        yield (at / "subjects").required("list at least one subject")
    for subject, here in indexed(rules.subjects, at / "subjects"):
        yield from _subject(subject, here)
    if not rules.resource_rules and not rules.non_resource_rules:
        yield at.required("list resourceRules or nonResourceRules")
    for resources, here in indexed(rules.resource_rules, at / "resourceRules"):
        yield from _resources(resources, here)
    for rule, here in indexed(rules.non_resource_rules, at / "nonResourceRules"):
        yield from _verbs(rule.verbs, here / "verbs")
        urls = rule.non_resource_urls
        yield from _listed(urls, here / "nonResourceURLs")
        for url, there in indexed(() if "*" in urls else urls, here / "nonResourceURLs"):
            yield from text(url, _url, there)


def validate(schema: FlowSchema) -> Causes:
    spec, name = schema.spec, schema.metadata.name
    yield from metadata.strict_finalizers(schema)
    yield from between(spec.matching_precedence, 1 if name == "exempt" else 2, 10000, _SPEC / "matchingPrecedence")
    if spec.distinguisher_method:
        yield from one_of(spec.distinguisher_method.type, ("ByNamespace", "ByUser"), _SPEC / "distinguisherMethod.type")
    level = spec.priority_level_configuration.name
    yield from required_text(level, names.dns_subdomain, _SPEC / "priorityLevelConfiguration.name")
    for rules, at in indexed(spec.rules, _SPEC / "rules"):
        yield from _rules(rules, at)
    if FIXED.get(name, spec) != spec:
        yield _SPEC.invalid(f"the spec of {name} is fixed")


def _method(schema: FlowSchema) -> str:
    return method.type if (method := schema.spec.distinguisher_method) else NONE


def _dangling(schema: FlowSchema) -> str:
    return condition.status if (condition := conditions.find(schema.status.conditions, "Dangling")) else "?"


KIND = Kind(
    FlowSchema,
    default=defaults_for(FlowSchema, spec=defaults_for(FlowSchemaSpec, matching_precedence=1000)),
    prepare_create=clear_status,
    prepare_update=keep_status,
    generation=spec_of,
    validate=validate,
    reset_fields=STATUS,
    subresources=(STATUS_SUBRESOURCE,),
    columns=(
        Column("PriorityLevel", lambda schema: schema.spec.priority_level_configuration.name),
        Column("MatchingPrecedence", lambda schema: schema.spec.matching_precedence),
        Column("DistinguisherMethod", _method),
        AGE,
        Column("MissingPL", _dangling),
    ),
)
