"""The names and amounts of resources, and the rules for what containers and pods ask for."""

from collections.abc import Callable, Collection

from wherry.api import names
from wherry.api.amounts import of_containers
from wherry.api.causes import FieldPath
from wherry.api.quantity import Quantity
from wherry.api.remembered import passed_once
from wherry.api.types.core import PodResourceClaim, PodSpec, ResourceClaim, ResourceRequirements
from wherry.kinds.as_sent import is_given
from wherry.kinds.podspec import totals
from wherry.kinds.podspec.totals import COMPUTE, is_huge_pages
from wherry.kinds.rules import Causes, optional_text, required_text, text

_OF_CONTAINERS = (*COMPUTE, "ephemeral-storage")
_COUNTED = frozenset({
    "configmaps", "persistentvolumeclaims", "pods", "replicationcontrollers", "resourcequotas", "secrets", "services",
    "services.loadbalancers", "services.nodeports",
})  # fmt: skip
_OF_QUOTAS = _COUNTED | {
    "requests.storage",
    *(prefix + name for prefix in ("", "requests.", "limits.") for name in _OF_CONTAINERS),
}


def is_native(name: str) -> bool:
    return "/" not in name or "kubernetes.io/" in name


def is_extended(name: str) -> bool:
    """Return whether a resource is an extended one, such as `example.com/gpu`, that a quota can name."""
    return not (is_native(name) or name.startswith("requests.") or names.qualified_name(f"requests.{name}"))


def can_overcommit(name: str) -> bool:
    return is_native(name) and not is_huge_pages(name)


def is_standard_for_quota(name: str) -> bool:
    return name in _OF_QUOTAS or is_huge_pages(name.removeprefix("requests."))


def resource_name(name: str, at: FieldPath) -> Causes:
    if problem := names.qualified_name(name):
        yield at.invalid(problem, name)
    elif "/" not in name and name != "storage" and not is_standard_for_quota(name):
        yield at.invalid("must be a standard resource, or have a domain, as in example.com/gpu", name)


def container_resource_name(name: str, at: FieldPath) -> Causes:
    if name in _OF_CONTAINERS:
        return
    yield from resource_name(name, at)
    if "/" not in name and not is_huge_pages(name):
        yield at.invalid(
            "a container can have cpu, memory, ephemeral-storage, hugepages-<size> or <domain>/<name>", name
        )
    elif not is_native(name) and not is_extended(name):
        yield at.invalid("is not the name of an extended resource, such as example.com/gpu", name)


def _pod_resource_name(name: str, at: FieldPath) -> Causes:
    if causes := list(resource_name(name, at)):
        yield from causes
    elif not totals.is_pod_level(name):
        yield at.unsupported(name, (*COMPUTE, "hugepages-<size>"))


def quantity(name: str, amount: Quantity, at: FieldPath) -> Causes:
    if amount.nanos < 0:
        yield at.invalid("must be greater than or equal to 0", amount)
    if amount.milli % 1000 and (name in _COUNTED or is_extended(name)):
        yield at.invalid("must be an integer", amount)


def _fills_pages(name: str, amount: Quantity) -> bool:
    try:
        size = Quantity.parse(name.removeprefix("hugepages-"))
    except ValueError:
        return False
    return size.nanos > 0 and size.is_whole and amount.value % size.value == 0


@passed_once
def requirements(
    resources: ResourceRequirements,
    at: FieldPath,
    name_rule: Callable[[str, FieldPath], Causes] = container_resource_name,
) -> Causes:
    limits, requests = resources.limits, resources.requests
    for side, amounts in (("limits", limits), ("requests", requests)):
        for name, amount in amounts.items():
            if name in COMPUTE and amount.nanos >= 0:
                continue
            here = (at / side)[name]
            yield from name_rule(name, here)
            yield from quantity(name, amount, here)
            if is_huge_pages(name) and not _fills_pages(name, amount):
                yield here.invalid("must be a whole number of pages", amount)
    for name, amount in requests.items():
        limit = limits.get(name)
        if limit is None:
            if not can_overcommit(name):
                yield (at / "limits").required(f"{name} cannot be overcommitted, so it needs a limit")
        elif amount != limit and not can_overcommit(name):
            yield (at / "requests").invalid(f"must be equal to {name} limit of {limit}", amount)
        elif amount.nanos > limit.nanos:
            yield (at / "requests").invalid(f"must be less than or equal to {name} limit of {limit}", amount)
    named = (*limits, *requests)
    if "cpu" not in named and "memory" not in named and any(map(is_huge_pages, named)):
        yield at.forbidden("huge pages need cpu or memory beside them")


def claim_uses(uses: tuple[ResourceClaim, ...], claims: Collection[str], at: FieldPath) -> Causes:
    """Validate a container's resource claims, each of which is used either whole or request by request."""
    seen: set[tuple[str, str]] = set()
    used: set[str] = set()
    for index, use in enumerate(uses):
        if not use.name:
            yield at[index].required("needs a name")
            continue
        if (use.name, "") in seen:
            yield at[index].duplicate(use.name)
        else:
            yield from optional_text(use.request, names.dns_label, at[index] / "request")
            if (use.name, use.request) in seen or (not use.request and use.name in used):
                yield at[index].duplicate(use.name)
            seen.add((use.name, use.request))
            used.add(use.name)
        if use.name not in claims:
            yield at[index].not_found(use.name, "must be one of the names in the pod's resourceClaims")


def pod_claims(claims: tuple[PodResourceClaim, ...], at: FieldPath) -> Causes:
    seen = set()
    for index, claim in enumerate(claims):
        here = at[index]
        if claim.name in seen:
            yield (here / "name").duplicate(claim.name)
        else:
            yield from required_text(claim.name, names.dns_label, here / "name")
        if claim.name:
            seen.add(claim.name)
        sources = {
            "resourceClaimName": claim.resource_claim_name,
            "resourceClaimTemplateName": claim.resource_claim_template_name,
        }
        if sum(name is not None for name in sources.values()) != 1:
            yield here.invalid("set exactly one of resourceClaimName and resourceClaimTemplateName")
        for field, name in sources.items():
            if name is not None:
                yield from text(name, names.dns_subdomain, here / field)


def pod_level(spec: PodSpec, own: ResourceRequirements, at: FieldPath) -> Causes:
    if spec.os and spec.os.name == "windows":
        yield at.forbidden("may not be set for a Windows pod")
        return
    if is_given(own.claims):
        yield (at / "claims").forbidden("only containers can use claims")
    yield from requirements(own, at, _pod_resource_name)
    yield from claim_uses(own.claims, [claim.name for claim in spec.resource_claims], at / "claims")
    for name, total in of_containers(spec, "requests").items():
        if own.requests.get(name, total) < total:
            yield (at / "requests")[name].invalid(
                f"must cover the {total} that the containers ask for", own.requests[name]
            )
    for name, total in of_containers(spec, "limits").items():
        if is_huge_pages(name) and own.limits.get(name, total) < total:
            yield (at / "limits")[name].invalid(f"must cover the containers' limits of {total}", own.limits[name])
    for index, container in enumerate(spec.containers):
        for name, limit in container.resources.limits.items():
            if own.limits.get(name, limit) < limit:
                here = (at / "containers")[index][name] / "limits"
                yield here.invalid(f"must be no more than the pod's limit of {own.limits[name]}", limit)
