"""Builds the discovery documents, in the legacy and the aggregated form."""

import base64
import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from wherry.api.requests import DiscoveredResource
from wherry.api.types import apidiscovery, meta
from wherry.api.types.objects import CustomObject, Object, Resource
from wherry.kinds.builtin import RESOURCES
from wherry.server.registry import Registry, RestStorage

Streams = Mapping[tuple[str, str], tuple[str, tuple[str, ...]]]
"""The subresources that only HTTP offers, by resource and name: their kind and verbs."""

_BUILT_IN_GROUPS = frozenset(resource.group for resource in RESOURCES)
_VERSION = re.compile(r"v([0-9]+)(?:(alpha|beta)([0-9]+))?")


@lru_cache(maxsize=256)
def version_rank(version: str) -> tuple[int, int, int, str]:
    """Return a key that sorts v2, v1, v1beta2, v1beta1, v1alpha1, and then all other names."""
    match = _VERSION.fullmatch(version)
    if not match:
        return 3, 0, 0, version
    return (None, "beta", "alpha").index(match[2]), -int(match[1]), -int(match[3] or 0), ""


def grouped(registry: Registry) -> dict[str, dict[str, list[RestStorage[Any]]]]:
    """Group the resources by API group and version, preferred version first. Custom groups come last."""
    groups = registry.by_group
    return {
        group: {version: groups[group][version].copy() for version in sorted(groups[group], key=version_rank)}
        for group in sorted(groups, key=lambda group: "" if group in registry.built_in_groups else group)
    }


def _own(registry: Registry) -> dict[str, DiscoveredResource]:
    found: dict[str, DiscoveredResource] = {}
    for versions in grouped(registry).values():
        for storages in versions.values():
            for storage in storages:
                found.setdefault(*storage.discovered)
    return found


def preferred(registry: Registry) -> Sequence[DiscoveredResource]:
    found = registry.derived(_own).copy()
    for _, delegate in sorted(registry.delegates.items(), key=lambda entry: version_rank(entry[0][1])):
        for served in delegate.served():
            found.setdefault(served.resource.name, served)
    return list(found.values())


def group_version(group: str, version: str) -> str:
    return f"{group}/{version}" if group else version


def api_group(group: str, versions: Iterable[str]) -> meta.APIGroup:
    listed = tuple(meta.GroupVersionForDiscovery(group_version=group_version(group, v), version=v) for v in versions)
    return meta.APIGroup(name=group, versions=listed, preferred_version=listed[0])


def _subresources(
    storage: RestStorage[Any], streams: Streams
) -> Iterator[tuple[str, meta.GroupVersionKind, tuple[str, ...]]]:
    resource = storage.kind.resource
    found = {name: (_kind_of(storage.body_type(name)), storage.verbs(name)) for name in storage.subresources}
    for (owner, name), (kind, verbs) in streams.items():
        if owner == resource.name:
            found[name] = meta.GroupVersionKind(version=resource.version, kind=kind), verbs
    is_custom = resource.type is CustomObject
    return ((name, *found[name]) for name in sorted(found, reverse=is_custom))


def _kind_of(resource: Resource[Object]) -> meta.GroupVersionKind:
    return meta.GroupVersionKind(group=resource.group, version=resource.version, kind=resource.kind)


def _storage_version_hash(storage: RestStorage[Any]) -> str:
    """Hash the storage version. A change tells a migrator to rewrite the objects."""
    kind = storage.kind
    if "watch" not in kind.verbs:
        return ""
    stored = kind.conversion.stored_as if kind.conversion else kind.resource
    spelled = f"{stored.group}/{kind.storage_version or stored.version}/{stored.kind}"
    return base64.b64encode(hashlib.sha256(spelled.encode()).digest()[:8]).decode()


def resource_list(storages: Sequence[RestStorage[Any]], streams: Streams) -> meta.APIResourceList:
    def entries(storage: RestStorage[Any]) -> Iterator[meta.APIResource]:
        kind, resource = storage.kind, storage.kind.resource
        yield meta.APIResource(
            name=resource.plural,
            singular_name=kind.singular,
            namespaced=resource.namespaced,
            kind=resource.kind,
            verbs=kind.verbs,
            short_names=kind.short_names,
            categories=kind.categories,
            storage_version_hash=_storage_version_hash(storage),
        )
        for name, answer, verbs in _subresources(storage, streams):
            is_foreign = (answer.group, answer.version) != (resource.group, resource.version)
            yield meta.APIResource(
                name=f"{resource.plural}/{name}",
                namespaced=resource.namespaced,
                group=answer.group if is_foreign else "",
                version=answer.version if is_foreign else "",
                kind=answer.kind,
                verbs=verbs,
            )

    first = storages[0].kind.resource
    return meta.APIResourceList(
        kind="APIResourceList",
        api_version="v1" if first.group else "",
        group_version=first.api_version,
        resources=tuple(entry for storage in storages for entry in entries(storage)),
    )


def aggregated(listing: meta.APIResourceList, *, names_own_kinds: bool) -> apidiscovery.APIVersionDiscovery:
    """Convert a resource list to aggregated discovery. Built-in groups omit their own kinds' group and version."""
    group, _, version = listing.group_version.rpartition("/")

    def answer(entry: meta.APIResource) -> meta.GroupVersionKind:
        if entry.version or not names_own_kinds:
            return meta.GroupVersionKind(group=entry.group, version=entry.version, kind=entry.kind)
        return meta.GroupVersionKind(group=group, version=version, kind=entry.kind)

    children: dict[str, list[meta.APIResource]] = {}
    for entry in listing.resources:
        if "/" in entry.name:
            children.setdefault(entry.name.partition("/")[0], []).append(entry)
    resources = tuple(
        apidiscovery.APIResourceDiscovery(
            resource=entry.name,
            response_kind=answer(entry),
            scope="Namespaced" if entry.namespaced else "Cluster",
            singular_resource=entry.singular_name,
            verbs=entry.verbs,
            short_names=entry.short_names,
            categories=entry.categories,
            subresources=tuple(
                apidiscovery.APISubresourceDiscovery(
                    subresource=child.name.partition("/")[2], response_kind=answer(child), verbs=child.verbs
                )
                for child in children.get(entry.name, ())
            ),
        )
        for entry in listing.resources
        if "/" not in entry.name
    )
    return apidiscovery.APIVersionDiscovery(
        version=version, resources=resources, freshness="Current" if listing.kind else "Stale"
    )


def is_built_in(group: str) -> bool:
    return group in _BUILT_IN_GROUPS
