"""Decides whether a webhook or a policy matches a request, and in which API version."""

from collections.abc import Mapping, Sequence
from typing import Any

from wherry.api import selectors
from wherry.api.types.admissionregistration import (
    MatchResources,
    MutatingWebhook,
    NamedRuleWithOperations,
    RuleWithOperations,
    ValidatingWebhook,
)
from wherry.api.types.core import Namespace
from wherry.api.types.objects import Object, Resource
from wherry.server.chains.admission import Attributes
from wherry.server.local import SERVER_ITSELF
from wherry.server.registry import Registry, RestStorage

Rule = RuleWithOperations | NamedRuleWithOperations
Webhook = MutatingWebhook | ValidatingWebhook


def is_exempt(attributes: Attributes) -> bool:
    """Return whether webhooks skip a request. A broken one must not block its own removal, or the server's start."""
    return (
        attributes.call.request.resource.group == "admissionregistration.k8s.io"
        or attributes.call.user is SERVER_ITSELF
    )


def is_exempt_from_policies(attributes: Attributes) -> bool:
    """Return whether policies skip a request. Unlike webhooks, they can guard webhook configurations."""
    is_of_webhooks = attributes.call.request.resource.plural.endswith("webhookconfigurations")
    return attributes.call.user is SERVER_ITSELF if is_of_webhooks else is_exempt(attributes)


def for_webhook(registry: Registry, attributes: Attributes, webhook: Webhook) -> RestStorage[Any] | None:
    storage = _matched_storage(registry, attributes, webhook.rules, webhook.match_policy)
    return storage if storage and _selected(registry, attributes, webhook) else None


def for_policy(registry: Registry, attributes: Attributes, match: MatchResources) -> RestStorage[Any] | None:
    if _matched_storage(registry, attributes, match.exclude_resource_rules, match.match_policy):
        return None
    rules = match.resource_rules
    storage = (
        _matched_storage(registry, attributes, rules, match.match_policy)
        if rules
        else registry[attributes.call.request.resource]
    )
    return storage if storage and _selected(registry, attributes, match) else None


def _matched_storage(
    registry: Registry, attributes: Attributes, rules: Sequence[Rule], policy: str | None
) -> RestStorage[Any] | None:
    """Return the storage that the rules match: the request's own, or else an equivalent version's."""
    rules = [rule for rule in rules if _fits_request(rule, attributes)]
    if not rules:
        return None
    own, subresource = registry[attributes.call.request.resource], attributes.call.request.subresource
    if any(_names(rule, own.kind.resource, subresource) for rule in rules):
        return own
    others = [each for each in registry if each.collection is own.collection] if policy != "Exact" else []
    return next((each for rule in rules for each in others if _names(rule, each.kind.resource, subresource)), None)


def _lists(values: Sequence[str], value: str) -> bool:
    return value in values or "*" in values


def _fits_request(rule: Rule, attributes: Attributes) -> bool:
    scope = "Namespaced" if attributes.call.request.resource.namespaced else "Cluster"
    names = rule.resource_names if isinstance(rule, NamedRuleWithOperations) else ()
    return (
        _lists(rule.operations, attributes.operation)
        and rule.scope in (None, "*", scope)
        and (not names or attributes.name in names)
    )


def may_name(rule: Rule, resource: Resource[Object], subresource: str) -> bool:
    """Return whether a rule names a resource in some version. Events are the same objects in two groups."""
    parts = (pattern.partition("/") for pattern in rule.resources)
    is_named = any(main in ("*", resource.plural) and sub in ("*", subresource) for main, _, sub in parts)
    return is_named and (_lists(rule.api_groups, resource.group) or resource.plural == "events")


def _names(rule: Rule, resource: Resource[Object], subresource: str) -> bool:
    is_of_version = _lists(rule.api_groups, resource.group) and _lists(rule.api_versions, resource.version)
    return is_of_version and may_name(rule, resource, subresource)


def _selected(registry: Registry, attributes: Attributes, match: Webhook | MatchResources) -> bool:
    labels = _namespace_labels(registry, attributes)
    if labels is not None and match.namespace_selector and not selectors.of(match.namespace_selector).matches(labels):
        return False
    wanted = selectors.of(match.object_selector) if match.object_selector else selectors.EVERYTHING
    objects = (obj for obj in (attributes.object, attributes.old) if isinstance(obj, Object))
    return not wanted or any(wanted.matches(obj.metadata.labels) for obj in objects)


def _namespace_labels(registry: Registry, attributes: Attributes) -> Mapping[str, str] | None:
    """Return the labels of the request's namespace, or None for a cluster-scoped object, which always matches."""
    if attributes.call.request.resource.name == "namespaces":
        namespace = attributes.object or attributes.old
    elif attributes.namespace:
        namespace = registry.peek(Namespace, attributes.namespace)
    else:
        return None
    return namespace.metadata.labels if namespace else {}
