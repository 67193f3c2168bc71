"""Serves the pod resources API, from which exporters and CNI plugins learn which container has which devices."""

from collections.abc import Iterable
from pathlib import Path

from wherry.api.codecs.protobuf_fields import Fields, pack
from wherry.api.pods import is_sidecar
from wherry.api.types.core import Container, Pod
from wherry.kubelet.container.runtime import RuntimeHelper
from wherry.kubelet.plugins.claim_manager import ClaimManager, Device
from wherry.kubelet.plugins.device_manager import DeviceManager, PluginDevice
from wherry.tasks import Signal, Tasks
from wherry.wire.grpc import GrpcError, serving


class PodResources:
    """It lists no CPUs and no memory, as upstream does whenever those are not pinned."""

    def __init__(self, kubelet: RuntimeHelper, devices: DeviceManager, claims: ClaimManager) -> None:
        self._kubelet = kubelet
        self._devices = devices
        self._claims = claims

    async def serve(self, socket: Path, tasks: Tasks) -> None:
        methods = {
            "/v1.PodResourcesLister/List": self._list,
            "/v1.PodResourcesLister/Get": self._get,
            "/v1.PodResourcesLister/GetAllocatableResources": self._allocatable,
            "/v1alpha1.PodResourcesLister/List": self._list,  # Its messages have the first fields of those of v1.
        }
        socket.unlink(missing_ok=True)  # noqa: ASYNC240
        async with serving(socket, methods):
            await Signal(tasks).wait()

    async def _list(self, _request: bytes) -> bytes:
        return pack({1: [self._pod(pod) for pod in self._kubelet.active_pods()]})

    async def _get(self, data: bytes) -> bytes:
        try:
            request = Fields(data)
            name, namespace = request.text(1), request.text(2)
        except ValueError as error:
            raise GrpcError("INVALID_ARGUMENT", str(error)) from None
        for pod in self._kubelet.active_pods():
            if pod.key == (namespace, name):
                return pack({1: self._pod(pod)})
        raise GrpcError("UNKNOWN", f"pod {name} in namespace {namespace} not found")  # Upstream's code.

    async def _allocatable(self, _request: bytes) -> bytes:
        return pack({1: _plugin_devices(self._devices.healthy())})

    def _pod(self, pod: Pod) -> bytes:
        lasting = (*filter(is_sidecar, pod.spec.init_containers), *pod.spec.containers)
        containers = [self._container(pod, container) for container in lasting]
        return pack({1: pod.metadata.name, 2: pod.metadata.namespace, 3: containers})

    def _container(self, pod: Pod, container: Container) -> bytes:
        claims = [
            pack({2: use.claim, 3: pod.metadata.namespace, 4: [_claimed_device(each) for each in use.devices]})
            for use in self._claims.uses_of(pod, container)
        ]
        devices = _plugin_devices(self._devices.held_by(pod.metadata.uid, container.name))
        return pack({1: container.name, 2: devices, 5: claims})


def _plugin_devices(devices: Iterable[PluginDevice]) -> list[bytes]:
    return [pack({1: device.resource, 2: [device.id], 3: device.topology or None}) for device in devices]


def _claimed_device(device: Device) -> bytes:
    cdi_names = [pack({1: name}) for name in device.cdi_names]
    return pack({1: cdi_names, 2: device.driver, 3: device.pool, 4: device.name, 5: device.share_id or None})
