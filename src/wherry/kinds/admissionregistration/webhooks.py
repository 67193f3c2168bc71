"""MutatingWebhookConfiguration and ValidatingWebhookConfiguration: servers that are asked about each write."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types.admissionregistration import (
    MutatingWebhook,
    MutatingWebhookConfiguration,
    RuleWithOperations,
    ServiceReference,
    ValidatingWebhook,
    ValidatingWebhookConfiguration,
    WebhookClientConfig,
)
from wherry.kinds import addresses, as_sent, spelling
from wherry.kinds.admissionregistration import matching
from wherry.kinds.columns import AGE
from wherry.kinds.defaulting import defaults_for, each
from wherry.kinds.kind import Column, Kind
from wherry.kinds.rules import Causes, between, indexed, one_of, repeats, required_text, text

_WEBHOOKS = FieldPath("webhooks")
_REVIEW_VERSIONS = ("v1", "v1beta1")
_MALFORMED = re.compile(r"^:|^\s.*:|[\x00-\x1f\x7f]|%(?![0-9A-Fa-f]{2})")
_AUTHORITY = re.compile(r"(?:[^@]*@)*(?:\[[^]]+\]|[^\s:@]*)(?::[0-9]*)?")
_DEFAULTS = {
    **matching.DEFAULTS,
    "failure_policy": "Fail",
    "timeout_seconds": 10,
    "rules": each(defaults_for(RuleWithOperations, scope="*")),
    "client_config": defaults_for(WebhookClientConfig, service=defaults_for(ServiceReference, port=443)),
}


def _url(url: str, at: FieldPath) -> Causes:
    advice = "write https://host[:port][/path]"
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = None
    if not parts or _MALFORMED.search(url) or not _AUTHORITY.fullmatch(parts.netloc):
        yield at.required(f"this is not a URL: {advice}")
    elif parts.scheme != "https" or not parts.netloc or "@" in parts.netloc or parts.query or parts.fragment:
        yield at.invalid(f"must use https, and have a host but no user, query or fragment: {advice}")


def _service_path(path: str) -> str | None:
    if not path.startswith("/"):
        return "must start with a '/'"
    problem = next(filter(None, map(names.dns_subdomain, path[1:].removesuffix("/").split("/"))), None)
    return problem and f"each segment {problem}"


def client_config(config: Any, at: FieldPath) -> Causes:
    """Validate the address of an admission webhook, or of a conversion webhook."""
    if (config.url is None) == (config.service is None):
        yield at.required("exactly one of url or service is required")
    elif config.url is not None:
        yield from _url(config.url, at / "url")
    else:
        service, at = config.service, at / "service"
        for field, other in (("namespace", "name"), ("name", "namespace")):
            if not getattr(service, field):  # Kubernetes gives each the other's path.
                yield (at / other).required(f"the service's {field} is missing")
        yield from addresses.port_number(service.port, at / "port")
        if service.path not in (None, "", "/"):
            yield from text(service.path, _service_path, at / "path")


def review_versions(versions: Sequence[str], at: FieldPath) -> Causes:
    if not versions:
        yield at.required(f"list {' or '.join(_REVIEW_VERSIONS)}")
    elif not any(version in _REVIEW_VERSIONS for version in versions):
        yield at.invalid(f"must include {' or '.join(_REVIEW_VERSIONS)}", versions)
    for index, version in repeats(versions):
        yield at[index].invalid("duplicate version", version)
    for version, here in indexed(versions, at):
        yield from text(version, names.dns_1035_label, here)


def _name(name: str) -> str | None:
    return names.dns_subdomain(name) or ("must have three parts, as in a.example.com" if name.count(".") < 2 else None)


def _webhook(hook: MutatingWebhook | ValidatingWebhook, at: FieldPath) -> Causes:
    yield from required_text(hook.name, _name, at / "name")
    yield from client_config(hook.client_config, at / "clientConfig")
    for rule, here in indexed(hook.rules, at / "rules"):
        yield from matching.rule(rule, here)
    yield from matching.selection(hook, at)
    yield from matching.conditions(hook.match_conditions, at / "matchConditions")
    yield from one_of(hook.failure_policy, matching.FAILURE_POLICIES, at / "failurePolicy")
    if hook.side_effects is None:
        yield (at / "sideEffects").required("choose None or NoneOnDryRun")
    yield from one_of(hook.side_effects, ("None", "NoneOnDryRun"), at / "sideEffects")
    yield from between(hook.timeout_seconds, 1, 30, at / "timeoutSeconds")
    yield from review_versions(hook.admission_review_versions, at / "admissionReviewVersions")
    if isinstance(hook, MutatingWebhook):
        yield from one_of(hook.reinvocation_policy, ("IfNeeded", "Never"), at / "reinvocationPolicy")


def validate(configuration: MutatingWebhookConfiguration | ValidatingWebhookConfiguration) -> Causes:
    hooks: Sequence[MutatingWebhook | ValidatingWebhook] = configuration.webhooks
    for index, name in repeats(hook.name for hook in hooks):
        if name:
            yield (_WEBHOOKS[index] / "name").duplicate(name)
    for hook, at in indexed(hooks, _WEBHOOKS):
        yield from _webhook(hook, at)


def _kind(of: type[Any], hook: type[Any], **defaults: object) -> Kind[Any]:
    return Kind(
        of,
        categories=("api-extensions",),
        default=defaults_for(of, webhooks=each(defaults_for(hook, **_DEFAULTS, **defaults))),
        generation=lambda configuration: as_sent.exactly(as_sent.as_given(configuration.webhooks)),
        spelling=spelling.of_webhooks,
        validate=validate,
        update_needs_version=True,
        columns=(Column("Webhooks", lambda configuration: len(configuration.webhooks), "integer"), AGE),
    )


MUTATING = _kind(MutatingWebhookConfiguration, MutatingWebhook, reinvocation_policy="Never")
VALIDATING = _kind(ValidatingWebhookConfiguration, ValidatingWebhook)
