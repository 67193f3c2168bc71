"""Applies the Container Device Interface to a container's configuration, for containerd 1.6, which cannot."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from wherry.kubelet.configuration import ConfigurationError, read_document
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.cri import messages as m

FOLDERS = (Path("/etc/cdi"), Path("/var/run/cdi"))  # The later one wins.


class _DeviceNode(msgspec.Struct, rename="camel"):
    path: str
    host_path: str = ""
    permissions: str = ""


class _Mount(msgspec.Struct, rename="camel"):
    host_path: str
    container_path: str
    type: str = ""
    options: list[str] = []


class _Edits(msgspec.Struct, rename="camel"):
    env: list[str] | None = None
    device_nodes: list[_DeviceNode] | None = None
    mounts: list[_Mount] | None = None
    # The CRI has no words for these.
    hooks: Any = None
    additional_gids: Any = None
    intel_rdt: Any = None
    net_devices: Any = None


class _Device(msgspec.Struct, rename="camel"):
    name: str
    container_edits: _Edits = msgspec.field(default_factory=_Edits)


class _Spec(msgspec.Struct, rename="camel"):
    kind: str
    devices: list[_Device]
    container_edits: _Edits = msgspec.field(default_factory=_Edits)


def applied(config: m.ContainerConfig, folders: Sequence[Path] = FOLDERS) -> m.ContainerConfig:
    """Return a configuration that has the edits of its CDI devices in their place. It blocks."""
    known = {f"{spec.kind}={device.name}": (spec, device) for spec in _specs(folders) for device in spec.devices}
    edits: list[_Edits] = []
    for name in (device.name for device in config.cdi_devices):
        if name not in known:
            raise RuntimeFailure(f"no valid file in {' or '.join(map(str, folders))} has the CDI device {name}")
        for each in (known[name][0].container_edits, known[name][1].container_edits):
            if _is_beyond_cri(each):
                raise RuntimeFailure(f"the CDI device {name} has hooks or other edits that need containerd 1.7.2")
            if each not in edits:
                edits.append(each)
    variables = (line.partition("=") for each in edits for line in each.env or ())
    return config.replace(
        cdi_devices=(),
        envs=(*config.envs, *(m.KeyValue(key=key, value=value) for key, _, value in variables)),
        devices=(*config.devices, *(_device(node) for each in edits for node in each.device_nodes or ())),
        mounts=(*config.mounts, *(_mount(mount) for each in edits for mount in each.mounts or ())),
    )


def _specs(folders: Iterable[Path]) -> Iterator[_Spec]:
    for folder in folders:
        for file in sorted([*folder.glob("*.json"), *folder.glob("*.yaml")]):
            with suppress(ConfigurationError, msgspec.ValidationError):  # One vendor's file must not stop another's.
                yield msgspec.convert(read_document(file), _Spec)


def _is_beyond_cri(edits: _Edits) -> bool:
    has_other_mounts = any(mount.type not in ("", "bind", "none") for mount in edits.mounts or ())
    return bool(edits.hooks or edits.additional_gids or edits.intel_rdt or edits.net_devices or has_other_mounts)


def _device(node: _DeviceNode) -> m.Device:
    permissions = node.permissions or "rwm"
    return m.Device(container_path=node.path, host_path=node.host_path or node.path, permissions=permissions)


def _mount(mount: _Mount) -> m.Mount:
    return m.Mount(container_path=mount.container_path, host_path=mount.host_path, readonly="ro" in mount.options)
