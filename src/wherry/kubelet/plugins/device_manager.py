"""Advertises and allocates the devices that device plugins list, as upstream's device manager does."""

import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from wherry.api import names
from wherry.api.codecs.protobuf_fields import Fields, pack
from wherry.api.pods import claimed_resources
from wherry.api.quantity import Quantity
from wherry.api.types.core import Pod, ResourceHealth, ResourceStatus
from wherry.files import write_private
from wherry.kubelet.container.runtime import RuntimeFailure, RuntimeHelper
from wherry.kubelet.container.state import AnyContainer
from wherry.kubelet.cri import messages as m
from wherry.kubelet.plugins.calls import DriverError, Endpoint
from wherry.tasks import Signal, Tasks
from wherry.wire.grpc import GrpcError, serving

log = logging.getLogger(__name__)
_VERSION = "v1beta1"
_HEALTH = {True: "Healthy", False: "Unhealthy", None: "Unknown"}


class PluginDevice(NamedTuple):
    resource: str
    id: str
    topology: bytes  # Its NUMA nodes, as the plugin has encoded them.


@dataclass
class _DevicePlugin:
    endpoint: Endpoint | None = None  # None while it is away.
    health: dict[str, bool] = field(default_factory=dict)  # By device, as is the next.
    topology: dict[str, bytes] = field(default_factory=dict)


class DeviceManager:
    def __init__(self, tasks: Tasks, kubelet: RuntimeHelper, folder: Path) -> None:
        self._tasks = tasks
        self._kubelet = kubelet
        self._folder = folder
        self._checkpoint = folder / "wherry.json"
        # By resource, pod and container. It is on disk, since a running container's devices are its own.
        self._grants: dict[str, dict[str, dict[str, list[str]]]] = {}
        with suppress(FileNotFoundError):
            self._grants = json.loads(self._checkpoint.read_text())
        self._plugins = {resource: _DevicePlugin() for resource in self._grants}
        for socket in filter(Path.is_socket, folder.iterdir()):  # This tells the plugins to register again.
            socket.unlink()
        tasks.spawn(self._serve(), "registration of device plugins")

    def capacity(self) -> dict[str, Quantity]:
        return {resource: Quantity.of(len(plugin.health)) for resource, plugin in self._plugins.items()}

    def unhealthy(self) -> dict[str, Quantity]:
        return {name: Quantity.of(list(plugin.health.values()).count(False)) for name, plugin in self._plugins.items()}

    def healthy(self) -> Iterator[PluginDevice]:
        for resource, plugin in self._plugins.items():
            yield from (self._device(resource, each) for each, is_healthy in plugin.health.items() if is_healthy)

    def held_by(self, uid: str, container: str) -> Iterator[PluginDevice]:
        for resource, grants in self._grants.items():
            yield from (self._device(resource, each) for each in grants.get(uid, {}).get(container, ()))

    def _device(self, resource: str, key: str) -> PluginDevice:
        return PluginDevice(resource, key, self._plugins[resource].topology.get(key, b""))

    def health_of(self, uid: str) -> dict[str, tuple[ResourceStatus, ...]]:
        """Return the health of a pod's devices, by container."""
        found: dict[str, tuple[ResourceStatus, ...]] = {}
        for resource, grants in sorted(self._grants.items()):
            health = self._plugins[resource].health
            for container, held in grants.get(uid, {}).items():
                devices = tuple(ResourceHealth(resource_id=each, health=_HEALTH[health.get(each)]) for each in held)
                found[container] = (*found.get(container, ()), ResourceStatus(name=resource, resources=devices))
        return found

    def _health_changed(self) -> None:
        self._kubelet.machine_changed()
        for grants in self._grants.values():
            for uid in grants:
                self._kubelet.pod_changed(uid)

    async def _serve(self) -> None:
        async with serving(self._folder / "kubelet.sock", {f"/{_VERSION}.Registration/Register": self._register}):
            await Signal(self._tasks).wait()

    async def _register(self, data: bytes) -> bytes:
        try:
            request = Fields(data)
            await self.add(request.text(3), self._folder / Path(request.text(2)).name, [request.text(1)])
        except ValueError as error:
            raise GrpcError("INVALID_ARGUMENT", str(error)) from None
        return b""

    async def add(self, name: str, socket: Path, versions: list[str]) -> None:
        if _VERSION not in versions:
            raise ValueError(f"wherry speaks {_VERSION} with device plugins, and not {', '.join(versions)}")
        if "/" not in name or "kubernetes.io/" in name or names.qualified_name(name):
            raise ValueError(f"{name!r} is not the name of an extended resource, such as example.com/gpu")
        endpoint = Endpoint(f"the device plugin of {name}", socket, f"{_VERSION}.DevicePlugin", 30)
        plugin = self._plugins[name] = _DevicePlugin(endpoint)
        self._grants.setdefault(name, {})
        self._save()
        self._tasks.spawn(self._follow(plugin, endpoint), f"device plugin of {name}")

    async def remove(self, name: str, socket: Path) -> None:
        self._lose(self._plugins[name])

    def _lose(self, plugin: _DevicePlugin) -> None:
        plugin.endpoint = None
        plugin.health = dict.fromkeys(plugin.health, False)
        self._health_changed()

    async def _follow(self, plugin: _DevicePlugin, endpoint: Endpoint) -> None:
        def listed(reply: Fields) -> None:
            plugin.health = {device.text(1): device.text(2) == "Healthy" for device in reply.messages(1)}
            plugin.topology = {device.text(1): _topology(device.message(3)) for device in reply.messages(1)}
            self._health_changed()

        try:
            with self._tasks.idle():
                await endpoint.follow("ListAndWatch", listed)
        except DriverError as error:
            log.warning("%s", error)
        self._lose(plugin)

    async def allocate(self, pod: Pod, container: AnyContainer) -> m.ContainerConfig:
        """Allocate a container's devices, and return what its configuration must hold for it to use them."""
        configs = []
        for resource, amount in container.resources.limits.items():
            if (plugin := self._plugins.get(resource)) and amount and resource not in claimed_resources(pod):
                if not plugin.endpoint:
                    raise RuntimeFailure(f"the device plugin of {resource} is not running")
                configs.append(await _ask_for(plugin.endpoint, self._choose(resource, pod, container, amount.value)))
        return _merged(configs)

    def _choose(self, resource: str, pod: Pod, container: AnyContainer, count: int) -> list[str]:
        grants = self._grants[resource]
        uid = pod.metadata.uid
        own = grants.setdefault(uid, {})
        if container.name not in own:
            # An init container's devices pass to those that come after it.
            done = {each.name for each in pod.spec.init_containers if each.restart_policy != "Always"}
            busy = {device for name, held in own.items() if name not in done for device in held}
            busy |= {device for other in grants if other != uid for held in grants[other].values() for device in held}
            mine = {device for held in own.values() for device in held}
            free = [
                device for device, healthy in self._plugins[resource].health.items() if healthy and device not in busy
            ]
            if len(free) < count:
                raise RuntimeFailure(f"{count} of {resource} are wanted, and {len(free)} are healthy and free")
            own[container.name] = sorted(free, key=lambda device: device not in mine)[:count]
            self._save()
        return own[container.name]

    def release(self, uid: str) -> None:
        if [grants.pop(uid) for grants in self._grants.values() if uid in grants]:
            self._save()

    def _save(self) -> None:
        write_private(self._checkpoint, json.dumps(self._grants).encode())


def _topology(info: Fields) -> bytes:
    return pack({1: [pack({1: node.number(1)}) for node in info.messages(1)]})


async def _ask_for(endpoint: Endpoint, devices: list[str]) -> m.ContainerConfig:
    config = await endpoint.ask("Allocate", {1: pack({1: devices})}, _read_allocation)
    if await endpoint.ask("GetDevicePluginOptions", {}, lambda options: options.number(1)):
        await endpoint.call("PreStartContainer", {1: devices})
    return config


def _read_allocation(reply: Fields) -> m.ContainerConfig:
    if not reply.blobs(1):
        raise ValueError("it has nothing for the container")
    each = reply.message(1).messages
    return m.ContainerConfig(
        envs=tuple(m.KeyValue(key=entry.text(1), value=entry.text(2)) for entry in each(1)),
        mounts=tuple(
            m.Mount(container_path=e.text(1), host_path=e.text(2), readonly=bool(e.number(3))) for e in each(2)
        ),
        devices=tuple(m.Device(container_path=e.text(1), host_path=e.text(2), permissions=e.text(3)) for e in each(3)),
        annotations={entry.text(1): entry.text(2) for entry in each(4)},
        cdi_devices=tuple(m.CDIDevice(name=entry.text(1)) for entry in each(5)),
    )


def _merged(configs: list[m.ContainerConfig]) -> m.ContainerConfig:
    return m.ContainerConfig(
        envs=tuple(each for config in configs for each in config.envs),
        mounts=tuple(each for config in configs for each in config.mounts),
        devices=tuple(each for config in configs for each in config.devices),
        annotations={key: value for config in configs for key, value in config.annotations.items()},
        cdi_devices=tuple(each for config in configs for each in config.cdi_devices),
    )
