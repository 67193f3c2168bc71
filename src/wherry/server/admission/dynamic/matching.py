"""Whether a webhook or a policy is about a request, and in which version it wants to see it."""

from collections.abc import Mapping, Sequence
from typing import Any

from wherry.api import selectors
from wherry.api.objects import Object, Resource
from wherry.api.types.admissionregistration import (
    MatchResources,
    MutatingWebhook,
    NamedRuleWithOperations,
    RuleWithOperations,
    ValidatingWebhook,
)
from wherry.api.types.core import Namespace
from wherry.server.admission.chain import Attempt
from wherry.server.catalog import Catalog, Endpoint
from wherry.server.local import SERVER_ITSELF

Rule = RuleWithOperations | NamedRuleWithOperations
Webhook = MutatingWebhook | ValidatingWebhook


def is_exempt(attempt: Attempt) -> bool:
    """A broken webhook must keep neither itself from being removed, nor the server from starting."""
    return attempt.call.request.resource.group == "admissionregistration.k8s.io" or attempt.call.user is SERVER_ITSELF


def is_exempt_from_policies(attempt: Attempt) -> bool:
    """Unlike a webhook, a policy can guard the configurations of webhooks."""
    is_of_webhooks = attempt.call.request.resource.plural.endswith("webhookconfigurations")
    return attempt.call.user is SERVER_ITSELF if is_of_webhooks else is_exempt(attempt)


def for_webhook(catalog: Catalog, attempt: Attempt, webhook: Webhook) -> Endpoint[Any] | None:
    endpoint = _ruled(catalog, attempt, webhook.rules, webhook.match_policy)
    return endpoint if endpoint and _selected(catalog, attempt, webhook) else None


def for_policy(catalog: Catalog, attempt: Attempt, match: MatchResources) -> Endpoint[Any] | None:
    if _ruled(catalog, attempt, match.exclude_resource_rules, match.match_policy):
        return None
    rules = match.resource_rules
    endpoint = _ruled(catalog, attempt, rules, match.match_policy) if rules else catalog[attempt.call.request.resource]
    return endpoint if endpoint and _selected(catalog, attempt, match) else None


def _ruled(catalog: Catalog, attempt: Attempt, rules: Sequence[Rule], policy: str | None) -> Endpoint[Any] | None:
    """The request's own endpoint or, failing that, another that serves the same objects."""
    rules = [rule for rule in rules if _fits_request(rule, attempt)]
    if not rules:
        return None
    own, subresource = catalog[attempt.call.request.resource], attempt.call.request.subresource
    if any(_names(rule, own.kind.resource, subresource) for rule in rules):
        return own
    others = [each for each in catalog if each.collection is own.collection] if policy != "Exact" else []
    return next((each for rule in rules for each in others if _names(rule, each.kind.resource, subresource)), None)


def _lists(values: Sequence[str], value: str) -> bool:
    return value in values or "*" in values


def _fits_request(rule: Rule, attempt: Attempt) -> bool:
    scope = "Namespaced" if attempt.call.request.resource.namespaced else "Cluster"
    names = rule.resource_names if isinstance(rule, NamedRuleWithOperations) else ()
    return (
        _lists(rule.operations, attempt.operation)
        and rule.scope in (None, "*", scope)
        and (not names or attempt.name in names)
    )


def _names(rule: Rule, resource: Resource[Object], subresource: str) -> bool:
    parts = (pattern.partition("/") for pattern in rule.resources)
    return (
        _lists(rule.api_groups, resource.group)
        and _lists(rule.api_versions, resource.version)
        and any(main in ("*", resource.plural) and sub in ("*", subresource) for main, _, sub in parts)
    )


def _selected(catalog: Catalog, attempt: Attempt, match: Webhook | MatchResources) -> bool:
    labels = _namespace_labels(catalog, attempt)
    if labels is not None and match.namespace_selector and not selectors.of(match.namespace_selector).matches(labels):
        return False
    wanted = selectors.of(match.object_selector) if match.object_selector else selectors.EVERYTHING
    objects = (obj for obj in (attempt.object, attempt.old) if isinstance(obj, Object))
    return not wanted or any(wanted.matches(obj.metadata.labels) for obj in objects)


def _namespace_labels(catalog: Catalog, attempt: Attempt) -> Mapping[str, str] | None:
    """None for an object outside all namespaces, which no selector of namespaces excludes."""
    if attempt.call.request.resource.name == "namespaces":
        namespace = attempt.object or attempt.old
    elif attempt.namespace:
        namespace = catalog.peek(Namespace, attempt.namespace)
    else:
        return None
    return namespace.metadata.labels if namespace else {}
