"""Reads the values that a pod asks for: from ConfigMaps, from Secrets, and from the pod itself."""

import re
from collections.abc import Callable, Mapping

from wherry.api.quantity import Quantity
from wherry.api.types.core import ConfigMap, ObjectFieldSelector, Pod, ResourceFieldSelector, Secret
from wherry.api.types.objects import T
from wherry.kubelet.container.state import containers_of
from wherry.kubelet.pod_source import PodSource, Wake

_SUBSCRIPT = re.compile(r"metadata\.(labels|annotations)(?:\['(.*)'\])?")
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"})
_FIELDS: Mapping[str, Callable[[Pod], str]] = {
    "metadata.name": lambda pod: pod.metadata.name,
    "metadata.namespace": lambda pod: pod.metadata.namespace,
    "metadata.uid": lambda pod: pod.metadata.uid,
    "spec.nodeName": lambda pod: pod.spec.node_name,
    "spec.serviceAccountName": lambda pod: pod.spec.service_account_name,
    "status.hostIP": lambda pod: pod.status.host_ip,
    "status.hostIPs": lambda pod: ",".join(each.ip for each in pod.status.host_ips),
    "status.podIP": lambda pod: pod.status.pod_ip,
    "status.podIPs": lambda pod: ",".join(each.ip for each in pod.status.pod_ips),
}


class Missing(Exception):
    """An object or a key that the pod needs is not there. The pod is woken when it may have come."""


class Sources:
    """One pod's view of the objects that it refers to."""

    def __init__(self, pod_source: PodSource, namespace: str, wake: Wake) -> None:
        self._pod_source = pod_source
        self._namespace = namespace
        self._wake = wake

    async def find(self, of: type[T], name: str, namespace: str = "") -> T | None:
        return await self._pod_source.read(
            of, name, (namespace or self._namespace) if of.NAMESPACED else "", self._wake
        )

    async def get(self, of: type[T], name: str, namespace: str = "") -> T:
        if found := await self.find(of, name, namespace):
            return found
        raise Missing(f'{of.__name__.lower()} "{name}" not found')

    async def data(
        self, of: type[ConfigMap | Secret], name: str, optional: bool | None = False, *, binary: bool = True
    ) -> Mapping[str, bytes]:
        found = await self.find(of, name) if optional else await self.get(of, name)
        if isinstance(found, ConfigMap):
            return {key: text.encode() for key, text in found.data.items()} | dict(found.binary_data if binary else {})
        return found.data if isinstance(found, Secret) else {}

    def close(self) -> None:
        self._pod_source.forget(self._wake)


def field_value(pod: Pod, selector: ObjectFieldSelector) -> str:
    if match := _SUBSCRIPT.fullmatch(selector.field_path):
        entries: Mapping[str, str] = getattr(pod.metadata, match[1])
        if match[2] is not None:
            return entries.get(match[2], "")
        return "\n".join(f'{key}="{entries[key].translate(_ESCAPES)}"' for key in sorted(entries))
    if selector.field_path not in _FIELDS:
        raise Missing(f"a pod has no field {selector.field_path} to pass on")
    return _FIELDS[selector.field_path](pod)


def resource_value(
    pod: Pod, selector: ResourceFieldSelector, allocatable: Mapping[str, Quantity], own_container: str = ""
) -> str:
    """Return a request or a limit for the downward API.

    A container without a limit may use all that the pod may, or else all that the node has.
    """
    name = selector.container_name or own_container
    container = next((container for container in containers_of(pod) if container.name == name), None)
    if container is None:
        raise Missing(f"the pod has no container {name}")
    bound, _, resource = selector.resource.partition(".")
    if bound == "requests":
        amount = container.resources.requests.get(resource)
    else:
        of_pod = pod.spec.resources.limits.get(resource) if pod.spec.resources else None
        amount = container.resources.limits.get(resource) or of_pod or allocatable.get(resource)
    nanos = (amount or Quantity()).nanos
    divisor = (selector.divisor or Quantity.of(1)).nanos
    return str(-(-nanos // divisor))  # Rounded up.
