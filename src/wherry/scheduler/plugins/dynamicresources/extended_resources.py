"""Turns a pod's requests for extended resources into a ResourceClaim, where a DeviceClass stands for them."""

from collections.abc import Iterator, Mapping

from wherry.api.pods import EXTENDED_RESOURCE_CLAIM, IMPLICIT_EXTENDED_RESOURCE, claimed_resources, is_sidecar
from wherry.api.types import resource
from wherry.api.types.core import ContainerExtendedResourceRequest, Pod, PodExtendedResourceClaimStatus
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.resource import DeviceClass, DeviceRequest, ResourceClaim
from wherry.placement import resources
from wherry.scheduler.cache import NodeInfo
from wherry.scheduler.framework import Handle


def _resource_names(device_class: DeviceClass) -> list[str]:
    implicit = IMPLICIT_EXTENDED_RESOURCE + device_class.metadata.name
    return [implicit, *filter(None, [device_class.spec.extended_resource_name])]


def classes_for(pod: Pod, handle: Handle) -> dict[str, str]:
    """Return the name of the class that stands for each of the pod's resources. Of several, the newest counts."""
    if not handle.informers[DeviceClass] or not handle.context.level.has("DRAExtendedResource"):
        return {}
    by_resource = handle.informers[DeviceClass].index(_resource_names)
    found = {}
    for name in resources.requests(pod):
        if by_name := sorted(by_resource[name], key=lambda each: each.metadata.name):
            found[name] = max(by_name, key=lambda each: str(each.metadata.creation_timestamp)).metadata.name
    return found


def from_devices(pod: Pod, classes: Mapping[str, str], node_info: NodeInfo) -> Mapping[str, str]:
    """Return those of `classes` that a claim serves on a node. What a device plugin offers there comes first."""
    if pod.status.extended_resource_claim_status:
        return {name: classes[name] for name in classes.keys() & claimed_resources(pod)}
    return {name: classes[name] for name in classes if not node_info.allocatable.get(name)}


def new_claim(pod: Pod, classes: Mapping[str, str]) -> tuple[ResourceClaim, PodExtendedResourceClaimStatus]:
    """Return the claim, and the part of the pod's status that says which container has which of its requests."""
    counts: dict[tuple[str, str], int] = {}
    mappings = []
    for name in sorted(classes):
        for container, request, count in _requests(pod, name):
            counts[request, name] = max(count, counts.get((request, name), 0))
            mappings.append(
                ContainerExtendedResourceRequest(container_name=container, resource_name=name, request_name=request)
            )
    requests = tuple(
        _device_request(request, classes[name], count) for (request, name), count in sorted(counts.items())
    )
    prefix = f"{pod.metadata.name[:200].rstrip('.-')}-extended-resources-"
    metadata = ObjectMeta(
        name=prefix[:58] + pod.metadata.uid[:5],  # It is like a generated one, but a second try finds the first.
        generate_name=prefix,
        namespace=pod.metadata.namespace,
        annotations={EXTENDED_RESOURCE_CLAIM: "true"},
        owner_references=(pod.as_controller().replace(block_owner_deletion=None),),
    )
    spec = resource.ResourceClaimSpec(devices=resource.DeviceClaim(requests=requests))
    status = PodExtendedResourceClaimStatus(request_mappings=tuple(mappings), resource_claim_name=metadata.name)
    return ResourceClaim(metadata=metadata, spec=spec), status


def _device_request(name: str, device_class: str, count: int) -> DeviceRequest:
    exactly = resource.ExactDeviceRequest(device_class_name=device_class, allocation_mode="ExactCount", count=count)
    return DeviceRequest(name=name, exactly=exactly)


def _requests(pod: Pod, name: str) -> Iterator[tuple[str, str, int]]:
    """Yield a container's name, a request that serves it, and the number of devices that this request must have.

    An init container borrows from the containers that start after it. All that need more share one further request.
    """
    later: list[tuple[str, int]] = []
    further = ""
    containers = [*pod.spec.init_containers, *pod.spec.containers]
    for index, container in reversed(list(enumerate(containers))):
        requested = container.resources.requests
        if not requested.get(name):
            continue
        count = requested[name].value
        request = f"container-{index}-request-{sorted(requested).index(name)}"
        if index >= len(pod.spec.init_containers) or is_sidecar(container):
            later.insert(0, (request, count))
            yield container.name, request, count
            continue
        for borrowed, borrowed_count in later:
            if count > 0:
                count -= borrowed_count
                yield container.name, borrowed, borrowed_count
        if count > 0:
            further = further or request
            yield container.name, further, count
