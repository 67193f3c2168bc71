"""Traces the API server's refusal of a controller's request to the rule behind it."""

import re
from typing import NamedTuple

from wherry.api.subjects import Subject
from wherry.api.types.admissionregistration import MutatingWebhookConfiguration, ValidatingWebhookConfiguration
from wherry.api.types.core import Service, ServiceAccount
from wherry.api.types.node import RuntimeClass
from wherry.api.types.objects import Object
from wherry.api.types.scheduling import PriorityClass
from wherry.explain.explanation import Explanation, trouble
from wherry.explain.inquiry import Inquiry

Configuration = MutatingWebhookConfiguration | ValidatingWebhookConfiguration


class _Rule(NamedTuple):
    pattern: str  # For upstream's words as well as ours.
    kind: str
    reason: str
    state: str
    remedy: str


_NAMED: dict[str, type[Object]] = {cls.__name__: cls for cls in (ServiceAccount, PriorityClass, RuntimeClass)}
_MISSING = ("NotFound", "does not exist", "Create it, or correct its name in the pod template")
_RULES = (
    _Rule(
        r"exceeded quota: (?P<name>[^,]+), (?P<rest>.*)",
        "ResourceQuota",
        "QuotaExceeded",
        "would be exceeded: {rest}",
        "Raise the quota, ask for less, or delete something else that it counts",
    ),
    _Rule(
        r"failed quota: (?P<name>[^:]+): (?P<rest>.*)",
        "ResourceQuota",
        "QuotaNeedsResources",
        "counts resources that the pods do not state: they {rest}",
        "Give each container those requests and limits, or add a LimitRange with defaults",
    ),
    _Rule(
        r"forbidden: (?P<rest>.*(?:usage|ratio) per .*?)(?: \(LimitRange (?P<name>[^)]+)\))?$",
        "LimitRange",
        "LimitRange",
        "refuses it: {rest}",
        "Bring the requests and limits within the range, or widen it",
    ),
    _Rule(
        r'violates PodSecurity "(?P<level>[^"]+)": (?P<rest>.*)',
        "Namespace",
        "PodSecurity",
        "enforces the PodSecurity level {level}, which the pods violate: {rest}",
        "Change the pod template so, or lower the namespace's label pod-security.kubernetes.io/enforce",
    ),
    _Rule(r'serviceaccount "(?P<name>[^"]+)" not found', "ServiceAccount", *_MISSING),
    _Rule(r"no PriorityClass with name (?P<name>\S+) was found", "PriorityClass", *_MISSING),
    _Rule(r'RuntimeClass "(?P<name>[^"]+)" not found', "RuntimeClass", *_MISSING),
    _Rule(
        r"because it is being terminated",
        "Namespace",
        "Terminating",
        "is being deleted, and takes nothing new",
        "Wait until it is gone, and create it again",
    ),
    _Rule(
        r"ValidatingAdmissionPolicy '(?P<name>[^']+)'.*? denied request: (?P<rest>.*)",
        "ValidatingAdmissionPolicy",
        "PolicyDenied",
        "denies the request: {rest}",
        "Change the template to satisfy the policy, or change the policy's binding",
    ),
    _Rule(
        r"\bpolicy '(?P<name>[^']+)' with binding '[^']+' denied request: (?P<rest>.*)",
        "MutatingAdmissionPolicy",
        "PolicyDenied",
        "fails on the request: {rest}",
        "Mend the policy's expression, or change the policy's binding",
    ),
    _Rule(
        r'admission webhook "(?P<name>[^"]+)" denied the request:? ?(?P<rest>.*)',
        "Webhook",
        "WebhookDenied",
        "denies the request: {rest}",
        "Change the template to satisfy the webhook, or exempt it there",
    ),
    _Rule(
        r'failed calling webhook "(?P<name>[^"]+)": (?P<rest>.*)',
        "Webhook",
        "WebhookUnreachable",
        "cannot be called: {rest}",
        "Bring the webhook's server back, or delete its configuration",
    ),
)


async def traced(inquiry: Inquiry, owner: Object, message: str) -> Explanation:
    namespace = owner.metadata.namespace
    for rule in _RULES:
        if found := re.search(rule.pattern, message, re.DOTALL):
            parts = found.groupdict("")
            name = namespace if rule.kind == "Namespace" else parts["name"]
            is_namespaced = rule.kind in ("ResourceQuota", "LimitRange", "ServiceAccount")
            subject = Subject(rule.kind, namespace if is_namespaced else "", name)
            if (named := _NAMED.get(rule.kind)) and await inquiry.find(named, name, namespace):
                return trouble(owner, "BackOff", f"waits to try again, now that {subject} exists", "Wait")
            if named and (missing := await inquiry.absence(named, name, namespace, rule.remedy)):
                return missing
            details, causes = await _webhook(inquiry, name, rule) if rule.kind == "Webhook" else ([], [])
            return trouble(subject, rule.reason, rule.state.format(**parts), rule.remedy, details, causes)
    return trouble(
        owner, "FailedCreate", f"has had its request refused: {message}", "Change its template to meet the objection"
    )


async def _webhook(inquiry: Inquiry, name: str, rule: _Rule) -> tuple[list[str], list[Explanation | None]]:
    configurations: list[Configuration] = [
        *(await inquiry.list(MutatingWebhookConfiguration) or ()),
        *(await inquiry.list(ValidatingWebhookConfiguration) or ()),
    ]
    holders = [each for each in configurations if any(webhook.name == name for webhook in each.webhooks)]
    is_down = rule.reason == "WebhookUnreachable"
    causes = [cause for each in holders if is_down for cause in await backends(inquiry, each, name)]
    return [f"It is set up by {Subject.of(each)}." for each in holders], causes


async def backends(inquiry: Inquiry, configuration: Configuration, only: str = "") -> list[Explanation | None]:
    """Return what is wrong with the Services behind a configuration's webhooks."""
    services = (each.client_config.service for each in configuration.webhooks if only in ("", each.name))
    remedy = f"Install the webhook's server, or delete {Subject.of(configuration)}"
    return [await inquiry.follow(Service, each.name, each.namespace, remedy) for each in services if each]
