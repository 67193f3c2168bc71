"""Stages and publishes volumes through CSI node plugins."""

import asyncio
import hashlib
import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self
from weakref import WeakValueDictionary

from wherry.api.codecs.json import encode
from wherry.api.codecs.protobuf_fields import Fields, Value, pack
from wherry.api.types.core import (
    CSIPersistentVolumeSource,
    CSIVolumeSource,
    PersistentVolumeSpec,
    Pod,
    Secret,
    SecretReference,
)
from wherry.api.types.storage import (
    CSIDriver,
    CSIDriverSpec,
    VolumeAttachment,
)
from wherry.client.base import Client
from wherry.files import write_private
from wherry.frozen import Frozen
from wherry.host import mounts
from wherry.kinds.storage.attachment import name_for
from wherry.kubelet.container.runtime import RuntimeHelper
from wherry.kubelet.container.sources import Missing, Sources
from wherry.kubelet.container.state import PodFailure
from wherry.kubelet.container.tokens import Tokens
from wherry.kubelet.layout import Layout
from wherry.kubelet.plugins.csi_node import DriverInfo, NodeInfoManager
from wherry.tasks import Tasks
from wherry.wire.grpc import Connection, GrpcError

_STAGES, _TELLS_WRITERS_APART, _APPLIES_GROUP = 1, 5, 6  # A plugin's capabilities.
_ACCESS_MODES = {"ReadWriteOnce": 1, "ReadWriteOncePod": 1, "ReadOnlyMany": 3, "ReadWriteMany": 5}
_FINER_ACCESS_MODES = _ACCESS_MODES | {"ReadWriteOncePod": 6, "ReadWriteOnce": 7}
_RECORD = "vol_data.json"
_TOKENS = "csi.storage.k8s.io/serviceAccount.tokens"
_RESOURCE_EXHAUSTED = 8  # A code of gRPC.


class CsiVolume(Frozen, kw_only=True):
    driver: str
    handle: str
    attributes: Mapping[str, str]
    fs_type: str
    read_only: bool
    publish_secret: SecretReference | None
    stage_secret: SecretReference | None = None
    access_mode: str = "ReadWriteOnce"
    mount_options: tuple[str, ...] = ()
    is_block: bool = False
    is_inline: bool = False

    @classmethod
    def inline(cls, pod: Pod, name: str, source: CSIVolumeSource) -> Self:
        secret = source.node_publish_secret_ref
        return cls(
            driver=source.driver,
            handle=f"csi-{_digest(pod.metadata.uid, name)}",
            attributes=source.volume_attributes,
            fs_type=source.fs_type or "",
            read_only=bool(source.read_only),
            publish_secret=SecretReference(name=secret.name, namespace=pod.metadata.namespace) if secret else None,
            is_inline=True,
        )

    @classmethod
    def persistent(cls, spec: PersistentVolumeSpec, source: CSIPersistentVolumeSource, read_only: bool) -> Self:
        return cls(
            driver=source.driver,
            handle=source.volume_handle,
            attributes=source.volume_attributes,
            fs_type=source.fs_type,
            read_only=read_only or source.read_only,
            publish_secret=source.node_publish_secret_ref,
            stage_secret=source.node_stage_secret_ref,
            access_mode=spec.access_modes[0],
            mount_options=spec.mount_options,
            is_block=spec.volume_mode == "Block",
        )


class CsiUse(NamedTuple):
    """One pod's use of a volume."""

    pod: Pod
    volume: CsiVolume
    target: Path
    sources: Sources
    tokens: Tokens

    async def driver_spec(self) -> CSIDriverSpec:
        declared = await self.sources.find(CSIDriver, self.volume.driver)
        return declared.spec if declared else CSIDriverSpec()


class _Driver(NamedTuple):
    socket: Path
    capabilities: frozenset[int]


class _VolumeData(NamedTuple):
    """What is needed to undo a mount after a crash. It is written beside the target before the driver hears of that."""

    driver: str
    handle: str
    staging: str


def _digest(*parts: str) -> str:
    return hashlib.sha256("".join(parts).encode()).hexdigest()


async def _call(socket: Path, method: str, fields: Mapping[int, Value]) -> Fields:
    try:
        with Connection(socket) as connection:
            return Fields(await connection.send(f"/csi.v1.Node/{method}", pack(fields), 120))
    except (GrpcError, ValueError) as error:
        raise OSError(f"the CSI driver's {method} failed: {error}") from None


async def _info_of(socket: Path) -> DriverInfo:
    info = await _call(socket, "NodeGetInfo", {})
    return DriverInfo(info.text(1), info.number(2), info.message(3).mapping(1))


class CsiDrivers:
    def __init__(self, client: Client, tasks: Tasks, kubelet: RuntimeHelper, node_name: str, layout: Layout) -> None:
        self._node_info = NodeInfoManager(client, tasks, node_name)
        self._kubelet = kubelet
        self._node_name = node_name
        self._layout = layout
        self._drivers: dict[str, _Driver] = {}
        self._locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()  # One call a volume.
        self._records = {
            file.with_name("mount"): _VolumeData(*json.loads(file.read_text()))
            for file in layout.pods.glob(f"*/volumes/kubernetes.io~csi/*/{_RECORD}")
        }

    def in_use(self) -> tuple[str, ...]:
        return tuple(sorted({f"kubernetes.io/csi/{each.driver}^{each.handle}" for each in self._records.values()}))

    async def add(self, name: str, socket: Path, versions: list[str]) -> None:
        if not any(version.lstrip("v").startswith("1") for version in versions):
            raise ValueError(f"{name} does not speak version 1 of CSI")
        try:
            listed = await _call(socket, "NodeGetCapabilities", {})
            capabilities = frozenset(each.message(1).number(1) for each in listed.messages(1))
            self._drivers[name] = _Driver(socket, capabilities)
            await self._node_info.install(name, partial(_info_of, socket))
        except OSError as error:
            self._drivers.pop(name, None)
            raise ValueError(str(error)) from None

    async def remove(self, name: str, socket: Path) -> None:
        self._drivers.pop(name, None)
        await self._node_info.uninstall(name)

    def _driver(self, name: str) -> _Driver:
        if name not in self._drivers:
            raise OSError(f"driver name {name} not found in the list of registered CSI drivers")
        return self._drivers[name]

    async def publish(self, use: CsiUse, *, stages: bool = True) -> bool:
        """Stage and publish a volume, and tell whether the node is to apply the pod's `fsGroup`.

        It is safe to repeat.
        """
        pod, volume, target, sources, _ = use
        driver = self._driver(volume.driver)
        spec = await use.driver_spec()
        if ("Ephemeral" if volume.is_inline else "Persistent") not in (spec.volume_lifecycle_modes or ["Persistent"]):
            raise Missing(f"the volumeLifecycleModes of the CSIDriver {volume.driver} do not allow this use")
        staging = self._staging(volume) if _STAGES in driver.capabilities and not volume.is_inline else ""
        self._record(target, _VolumeData(volume.driver, volume.handle, staging))
        attached = {} if volume.is_inline or spec.attach_required is False else await self._attachment(use, spec)
        capability = _capability(pod, volume, driver)
        context = {**volume.attributes, **(_pod_info(pod, volume) if spec.pod_info_on_mount else {})}
        async with self._locks.setdefault((volume.driver, volume.handle), asyncio.Lock()):
            common: dict[int, Value] = {1: volume.handle, 2: attached, 3: staging}
            if staging and stages:
                await asyncio.to_thread(Path(staging).mkdir, parents=True, exist_ok=True)
                secrets = await _secrets(volume.stage_secret, sources)
                await _call(
                    driver.socket, "NodeStageVolume", common | {4: capability, 5: secrets, 6: volume.attributes}
                )
            secrets = await _secrets(volume.publish_secret, sources)
            if spec.token_requests:
                holder = secrets if spec.service_account_token_in_secrets else context
                holder[_TOKENS] = await _tokens(use, spec)
            own: dict[int, Value] = {4: str(target), 5: capability, 6: int(volume.read_only), 7: secrets, 8: context}
            await _call(driver.socket, "NodePublishVolume", common | own)
        if volume.is_block or volume.read_only or _APPLIES_GROUP in driver.capabilities:
            return False
        is_exclusive = bool(volume.fs_type) and volume.access_mode.startswith("ReadWriteOnce")
        return spec.fs_group_policy == "File" or (spec.fs_group_policy != "None" and is_exclusive)

    def _staging(self, volume: CsiVolume) -> str:
        return str(
            self._layout.kubelet / "plugins/kubernetes.io/csi" / volume.driver / _digest(volume.handle) / "globalmount"
        )

    def _record(self, target: Path, record: _VolumeData) -> None:
        if self._records.get(target) == record:
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        write_private(target.with_name(_RECORD), json.dumps(record).encode())
        self._records[target] = record
        self._kubelet.machine_changed()

    async def _attachment(self, use: CsiUse, spec: CSIDriverSpec) -> Mapping[str, str]:
        volume = use.volume
        attachment = await use.sources.find(VolumeAttachment, name_for(volume.handle, volume.driver, self._node_name))
        if attachment and attachment.status.attached:
            return attachment.status.attachment_metadata
        error = attachment.status.attach_error if attachment else None
        if error and error.error_code == _RESOURCE_EXHAUSTED and spec.node_allocatable_update_period_seconds:
            # The limit comes first, or the pod's replacement would be sent here too.
            await self._node_info.refresh(volume.driver)
            message = f"The node can attach no further volume of {volume.driver}: {error.message}"
            self._kubelet.end(use.pod.metadata.uid, PodFailure("VolumeAttachmentLimitExceeded", message))
        raise Missing("the volume is not yet attached to the node")

    async def unpublish(self, target: Path) -> None:
        if not (record := self._records.get(target)):
            return
        async with self._locks.setdefault((record.driver, record.handle), asyncio.Lock()):
            socket = self._driver(record.driver).socket
            await _call(socket, "NodeUnpublishVolume", {1: record.handle, 2: str(target)})
            if record.staging and list(self._records.values()).count(record) == 1:
                await _call(socket, "NodeUnstageVolume", {1: record.handle, 2: record.staging})
                await asyncio.to_thread(mounts.remove_tree, Path(record.staging).parent)
            target.with_name(_RECORD).unlink()
            del self._records[target]
        self._kubelet.machine_changed()


def _capability(pod: Pod, volume: CsiVolume, driver: _Driver) -> bytes:
    modes = _FINER_ACCESS_MODES if _TELLS_WRITERS_APART in driver.capabilities else _ACCESS_MODES
    group = pod.spec.security_context.fs_group if pod.spec.security_context else None
    group_text = str(group) if group is not None and _APPLIES_GROUP in driver.capabilities else ""
    mount = pack({1: volume.fs_type, 2: list(volume.mount_options), 3: group_text})
    return pack({1: b""} if volume.is_block else {2: mount}) + pack({3: pack({1: modes[volume.access_mode]})})


def _pod_info(pod: Pod, volume: CsiVolume) -> dict[str, str]:
    info = {
        "pod.name": pod.metadata.name,
        "pod.namespace": pod.metadata.namespace,
        "pod.uid": pod.metadata.uid,
        "serviceAccount.name": pod.spec.service_account_name,
        "ephemeral": str(volume.is_inline).lower(),
    }
    return {f"csi.storage.k8s.io/{key}": value for key, value in info.items()}


async def _tokens(use: CsiUse, spec: CSIDriverSpec) -> str:
    """Return the tokens that a driver asks for, as JSON by audience."""
    by_audience = {}
    for request in spec.token_requests:
        status = await use.tokens.status(use.pod, request.audience, request.expiration_seconds)
        by_audience[request.audience] = status
    return encode(by_audience).decode()


async def _secrets(reference: SecretReference | None, sources: Sources) -> dict[str, str]:
    data = (await sources.get(Secret, reference.name, reference.namespace)).data if reference else {}
    return {key: value.decode(errors="replace") for key, value in data.items()}
