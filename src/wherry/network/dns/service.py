"""The `kube-dns` Service. No pod stands behind it: it holds the address at which each node answers for itself."""

import logging

from wherry.api.errors import ApiError
from wherry.api.types.core import Service, ServicePort, ServiceSpec
from wherry.api.types.discovery import Endpoint, EndpointPort, EndpointSlice
from wherry.api.types.meta import ObjectMeta
from wherry.client.base import Client, ignoring

log = logging.getLogger(__name__)
_NAME = "kube-dns"
_NAMESPACE = "kube-system"
_MANAGER = "app.kubernetes.io/managed-by"


async def install(client: Client, address: str, *, has_own_proxy: bool) -> None:
    service = await client.find(Service, _NAME, _NAMESPACE) or await _create(client, address)
    if service and service.metadata.labels.get(_MANAGER) == "wherry" and not has_own_proxy:
        with ignoring("AlreadyExists"):
            await client.create(_own_endpoint(service))


def _own_endpoint(service: Service) -> EndpointSlice:
    """Return a slice that leads the address to itself. Any other proxy would refuse queries for want of endpoints."""
    labels = {"kubernetes.io/service-name": _NAME, "endpointslice.kubernetes.io/managed-by": "wherry"}
    owners = (service.as_controller(),)
    return EndpointSlice(
        metadata=ObjectMeta(name=_NAME, namespace=_NAMESPACE, labels=labels, owner_references=owners),
        address_type="IPv6" if ":" in service.spec.cluster_ip else "IPv4",
        endpoints=(Endpoint(addresses=(service.spec.cluster_ip,)),),
        ports=tuple(
            EndpointPort(name=port.name, protocol=port.protocol, port=port.port) for port in service.spec.ports
        ),
    )


async def _create(client: Client, address: str) -> Service | None:
    labels = {"k8s-app": _NAME, "kubernetes.io/cluster-service": "true", _MANAGER: "wherry"}
    ports = ServicePort(name="dns", protocol="UDP", port=53), ServicePort(name="dns-tcp", protocol="TCP", port=53)
    metadata = ObjectMeta(name=_NAME, namespace=_NAMESPACE, labels=labels)
    try:
        return await client.create(Service(metadata=metadata, spec=ServiceSpec(cluster_ip=address, ports=ports)))
    except ApiError as error:
        log.warning(
            "no Service can be reached at %s, where DNS is served. To free it, pass --disable dns (%s)", address, error
        )
        return None


async def uninstall(client: Client) -> None:
    service = await client.find(Service, _NAME, _NAMESPACE)
    if service and service.metadata.labels.get(_MANAGER) == "wherry":
        await client.delete(service)
