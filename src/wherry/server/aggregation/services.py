"""Keeps an APIService for each local group, and checks whether the remote ones are available."""

import asyncio
from collections.abc import Iterator
from datetime import timedelta

from wherry.api import conditions
from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.requests import User
from wherry.api.types.apiextensions import CustomResourceDefinition
from wherry.api.types.apiregistration import APIService, APIServiceCondition, APIServiceSpec
from wherry.api.types.core import ConfigMap, Endpoints, Service
from wherry.api.types.discovery import EndpointSlice
from wherry.api.types.meta import APIResourceList, ObjectMeta
from wherry.api.types.objects import Key, Object
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.client.queue import Requeue
from wherry.metrics import counter
from wherry.server.api import ApiServer
from wherry.server.chains.authorization import MASTERS
from wherry.server.discovery import grouped
from wherry.server.egress import delegate
from wherry.server.egress.delegate import Delegate
from wherry.server.resources.bootstrap import ensure

_AUTOMANAGED = "kube-aggregator.kubernetes.io/automanaged"
_PROBER = User("system:kube-aggregator", (MASTERS,))
_PROBE_SECONDS = 5
_OUTAGES = counter("aggregator_unavailable_apiservice_total", "Outages of an aggregated API.", "name", "reason")
_WHILE_WELL, _WHILE_FAILING = timedelta(seconds=30), timedelta(seconds=5)
# Where another server's group stands in discovery depends on how its priority compares with these.
_PRIORITIES = {
    "": 18000, "apps": 17800, "events": 17750, "authentication": 17700, "authorization": 17600, "autoscaling": 17500,
    "batch": 17400, "certificates": 17300, "networking": 17200, "policy": 17100, "rbac": 17000, "storage": 16800,
    "admissionregistration": 16700, "apiextensions": 16700, "scheduling": 16600, "coordination": 16500, "node": 16300,
    "discovery": 16200, "resource": 16200, "flowcontrol": 16100,
}  # fmt: skip


def _local(group: str, version: str, managed: str, priority: int, version_priority: int) -> APIService:
    spec = APIServiceSpec(
        group=group, version=version, group_priority_minimum=priority, version_priority=version_priority
    )
    return APIService(metadata=ObjectMeta(name=f"{version}.{group}", labels={_AUTOMANAGED: managed}), spec=spec)


def _backing(api: APIService) -> list[Key]:
    return [(api.spec.service.namespace, api.spec.service.name)] if api.spec.service else []


def _needed(definition: CustomResourceDefinition) -> list[Key]:
    return [("", f"{version.name}.{definition.spec.group}") for version in definition.spec.versions if version.served]


async def install(server: ApiServer, context: Context) -> None:
    def built_in() -> Iterator[APIService]:
        for group, versions in grouped(server.registry).items():
            if priority := _PRIORITIES.get(group.partition(".")[0]):
                yield from (_local(group, v, "onstart", priority, 15 * int(v[1:])) for v in versions)

    await ensure(server, built_in())
    await _publish_trust(server, context)
    ApiServices(context, server)


async def _publish_trust(server: ApiServer, context: Context) -> None:
    """Publish the client CAs and request headers that extension API servers should trust."""
    proxy = server.settings.trusted_proxy if delegate.FRONT_PROXY_CA in server.keyring.bundles else None
    data = {
        "client-ca-file": server.keyring.bundle().decode(),
        "requestheader-client-ca-file": server.keyring.bundle(delegate.FRONT_PROXY_CA).decode(),
        "requestheader-allowed-names": json.encode(proxy.allowed_names if proxy else [delegate.FRONT_PROXY]).decode(),
        "requestheader-username-headers": f'["{delegate.USER}"]',
        "requestheader-uid-headers": f'["{delegate.UID}"]',
        "requestheader-group-headers": f'["{delegate.GROUP}"]',
        "requestheader-extra-headers-prefix": f'["{delegate.EXTRA}"]',
    }
    metadata = ObjectMeta(name="extension-apiserver-authentication", namespace="kube-system")
    if present := server.registry.peek(ConfigMap, metadata.name, metadata.namespace):
        await context.client.patch_from(present, present.replace(data=data), if_unchanged=False)
    else:
        await ensure(server, [ConfigMap(metadata=metadata, data=data)])


class ApiServices(Controller[APIService]):
    name = "apiservice-controller"

    def __init__(self, context: Context, server: ApiServer) -> None:
        super().__init__(context, APIService)
        self._server = server
        self._by_service = self.objects.index(_backing)
        self._definitions = self.watches(CustomResourceDefinition, _needed).index(_needed)
        self.watches(Service, self._behind)
        self.watches(Endpoints, self._behind)
        self.watches(EndpointSlice, self._behind)
        server.outbound.on_route.append(self._routed)

    def _routed(self, namespace: str, name: str) -> None:
        for api in self._by_service[namespace, name]:
            self.queue.add(api.key)

    def _behind(self, obj: Object) -> list[Key]:
        name = obj.metadata.labels.get("kubernetes.io/service-name", obj.metadata.name)
        return [api.key for api in self._by_service[obj.metadata.namespace, name]]

    async def reconcile_absent(self, key: Key) -> None:
        version, _, group = key[1].partition(".")
        self._server.registry.delegate(group, version, None)
        if key in self._definitions:
            await self.client.create(_local(group, version, "true", 1000, 100))

    async def reconcile(self, api: APIService) -> Requeue | None:
        spec, registry = api.spec, self._server.registry
        if api.metadata.labels.get(_AUTOMANAGED) == "true" and api.key not in self._definitions:
            await self.client.delete(api)
            return None
        if not spec.service:
            registry.delegate(spec.group, spec.version, None)
            await self._report(api, True, "Local", "Local APIServices are always available")
            return None
        outbound = self._server.outbound
        if outbound.is_sealed and not outbound.routed(spec.service.namespace, spec.service.name):
            return None  # A copy leaves it as its source has found it.
        remote = registry.delegates.get((spec.group, spec.version))
        if not remote or remote.spec != spec:
            remote = Delegate(spec, outbound, self._server.keyring, self.context.tasks)
            registry.delegate(spec.group, spec.version, remote)
        listing, reason, message = await _probe(remote)
        if listing != remote.listing:
            remote.listing = listing
            registry.delegate(spec.group, spec.version, remote)
        await self._report(api, listing is not None, reason, message)
        if reason in ("ServiceNotFound", "MissingEndpoints"):  # A change to those will wake it.
            return None
        return Requeue(self.clock.now() + (_WHILE_WELL if listing else _WHILE_FAILING))

    async def _report(self, api: APIService, is_available: bool, reason: str, message: str) -> None:
        if not is_available and conditions.is_true(api.status.conditions, "Available"):
            self.context.tasks.metrics.add(_OUTAGES, api.metadata.name, reason)
        condition = APIServiceCondition(type="Available", status=str(is_available), reason=reason, message=message)
        status = api.status.replace(conditions=conditions.put(api.status.conditions, condition, self.clock.now()))
        await self.client.patch_from(api, api.replace(status=status), "status")


async def _probe(remote: Delegate) -> tuple[APIResourceList | None, str, str]:
    try:
        remote.target()
    except ApiError as error:
        return None, "ServiceNotFound" if error.code == 404 else "MissingEndpoints", error.message
    try:
        async with asyncio.timeout(_PROBE_SECONDS), remote.client(_PROBER) as client:
            listing = await client.resources_of(remote.spec.group, remote.spec.version)
    except (ApiError, TimeoutError) as error:
        return None, "FailedDiscoveryCheck", f"failing or missing response from {remote.server_name}: {error}"
    return listing, "Passed", "all checks passed"
