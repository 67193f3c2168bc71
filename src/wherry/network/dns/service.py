"""The `kube-dns` Service. No pod stands behind it: it holds the address at which each node answers for itself."""

import logging

from wherry.api.errors import ApiError
from wherry.api.types.core import Service, ServicePort, ServiceSpec
from wherry.api.types.meta import ObjectMeta
from wherry.client.base import Client

log = logging.getLogger(__name__)
_NAME = "kube-dns"
_NAMESPACE = "kube-system"
_MANAGER = "app.kubernetes.io/managed-by"


async def install(client: Client, address: str) -> None:
    if await client.find(Service, _NAME, _NAMESPACE):
        return
    labels = {"k8s-app": _NAME, "kubernetes.io/cluster-service": "true", _MANAGER: "wherry"}
    ports = ServicePort(name="dns", protocol="UDP", port=53), ServicePort(name="dns-tcp", protocol="TCP", port=53)
    metadata = ObjectMeta(name=_NAME, namespace=_NAMESPACE, labels=labels)
    try:
        await client.create(Service(metadata=metadata, spec=ServiceSpec(cluster_ip=address, ports=ports)))
    except ApiError as error:
        log.warning(
            "no Service can be reached at %s, where DNS is served. To free it, pass --disable dns (%s)", address, error
        )


async def uninstall(client: Client) -> None:
    service = await client.find(Service, _NAME, _NAMESPACE)
    if service and service.metadata.labels.get(_MANAGER) == "wherry":
        await client.delete(service)
