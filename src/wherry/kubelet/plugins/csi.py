"""Stages and publishes volumes through CSI node plugins."""

import asyncio
import hashlib
import json
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self
from weakref import WeakValueDictionary

from wherry.api.codecs.json import encode
from wherry.api.codecs.protobuf_fields import Fields, Value, pack
from wherry.api.types.core import (
    AzureFilePersistentVolumeSource,
    AzureFileVolumeSource,
    CSIVolumeSource,
    PersistentVolume,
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
from wherry.frozen import Frozen, replace
from wherry.host import mounts
from wherry.kinds.storage.attachment import name_for
from wherry.kubelet.container.runtime import RuntimeHelper
from wherry.kubelet.container.sources import Missing, Sources
from wherry.kubelet.container.state import PodFailure
from wherry.kubelet.container.threads import in_own_thread
from wherry.kubelet.container.tokens import Tokens
from wherry.kubelet.layout import Layout
from wherry.kubelet.plugins.calls import DriverError, Endpoint
from wherry.kubelet.plugins.csi_node import DriverInfo, NodeInfoManager
from wherry.placement.volumes import csi_name
from wherry.tasks import Tasks

_STAGES, _MEASURES, _EXPANDS, _TELLS_WRITERS_APART, _APPLIES_GROUP = 1, 2, 3, 5, 6  # A plugin's capabilities.
_ACCESS_MODES = {"ReadWriteOnce": 1, "ReadWriteOncePod": 1, "ReadOnlyMany": 3, "ReadWriteMany": 5}
_FINER_ACCESS_MODES = _ACCESS_MODES | {"ReadWriteOncePod": 6, "ReadWriteOnce": 7}
_RECORD = "vol_data.json"
_TOKENS = "csi.storage.k8s.io/serviceAccount.tokens"
_BYTES, _INODES = 1, 2  # The units of a volume's usage.
_CALL_SECONDS = 120
_RESOURCE_EXHAUSTED = 8  # A code of gRPC.


class CsiVolume(Frozen, kw_only=True):
    driver: str
    handle: str
    attributes: Mapping[str, str]
    fs_type: str
    read_only: bool
    publish_secret: SecretReference | None
    stage_secret: SecretReference | None = None
    expand_secret: SecretReference | None = None
    access_modes: tuple[str, ...] = ("ReadWriteOnce",)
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
    def azure_file(
        cls, name: str, namespace: str, source: AzureFileVolumeSource | AzureFilePersistentVolumeSource, group: str = ""
    ) -> Self:
        """Return an `azureFile` volume as upstream's CSI migration hands it to the driver."""
        named = re.search("azure-storage-account-(.+)-secret", source.secret_name)
        return cls(
            driver="file.csi.azure.com",
            handle="#".join((group, named[1] if named else source.secret_name, source.share_name, name, namespace)),
            attributes={"sharename": source.share_name},
            fs_type="",
            read_only=source.read_only,
            publish_secret=None,
            stage_secret=SecretReference(name=source.secret_name, namespace=namespace),
            access_modes=("ReadWriteMany",),
        )

    @classmethod
    def persistent(cls, volume: PersistentVolume, read_only: bool) -> Self | None:
        """Return None unless a CSI driver serves the volume."""
        spec = volume.spec
        if (share := spec.azure_file) and spec.claim_ref:
            group = volume.metadata.annotations.get("kubernetes.io/azure-file-resource-group", "")
            bare = cls.azure_file(
                volume.metadata.name, share.secret_namespace or spec.claim_ref.namespace, share, group
            )
            read_only = read_only or share.read_only
            return replace(bare, read_only=read_only, access_modes=spec.access_modes, mount_options=spec.mount_options)
        if not (source := spec.csi):
            return None
        return cls(
            driver=source.driver,
            handle=source.volume_handle,
            attributes=source.volume_attributes,
            fs_type=source.fs_type,
            read_only=read_only or source.read_only,
            publish_secret=source.node_publish_secret_ref,
            stage_secret=source.node_stage_secret_ref,
            expand_secret=source.node_expand_secret_ref,
            access_modes=spec.access_modes,
            mount_options=spec.mount_options,
            is_block=spec.volume_mode == "Block",
        )

    def takes_group(self, policy: str | None) -> bool:
        """Tell whether its files are given to a pod's `fsGroup`, under a driver's `fsGroupPolicy`."""
        if self.is_block or self.read_only or policy == "None":
            return False
        is_exclusive = any(mode.startswith("ReadWriteOnce") for mode in self.access_modes)
        return policy == "File" or (bool(self.fs_type) and is_exclusive)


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


class VolumeUse(NamedTuple):
    capacity_bytes: int
    available_bytes: int
    used_bytes: int
    inodes: int
    inodes_free: int
    inodes_used: int


class _Driver(NamedTuple):
    endpoint: Endpoint
    capabilities: frozenset[int]


class _VolumeData(NamedTuple):
    """What is needed to undo a mount after a crash. It is written beside the target before the driver hears of that."""

    driver: str
    handle: str
    staging: str

    @property
    def unique_name(self) -> str:
        return csi_name(self.driver, self.handle)


def _digest(*parts: str) -> str:
    return hashlib.sha256("".join(parts).encode()).hexdigest()


def _read_info(info: Fields) -> DriverInfo:
    if not info.text(1):
        raise ValueError("it has no node ID")
    return DriverInfo(info.text(1), info.number(2), info.message(3).mapping(1))


def _read_capabilities(listed: Fields) -> frozenset[int]:
    return frozenset(each.message(1).number(1) for each in listed.messages(1))


def _read_use(reply: Fields) -> VolumeUse:
    by_unit = {each.number(4): each for each in reply.messages(1)}
    figures = [by_unit.get(unit, Fields(b"")).number(field) for unit in (_BYTES, _INODES) for field in (2, 1, 3)]
    if _BYTES not in by_unit or not all(0 <= figure < 2**63 for figure in figures):
        raise ValueError("it has no size, or a negative one")
    return VolumeUse._make(figures)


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
        return tuple(sorted({each.unique_name for each in self._records.values()}))

    async def add(self, name: str, socket: Path, versions: list[str]) -> None:
        if not any(version.lstrip("v").startswith("1") for version in versions):
            raise ValueError(f"{name} does not speak version 1 of CSI")
        endpoint = Endpoint(f"the CSI driver {name}", socket, "csi.v1.Node", _CALL_SECONDS)
        try:
            self._drivers[name] = _Driver(endpoint, await endpoint.ask("NodeGetCapabilities", {}, _read_capabilities))
            await self._node_info.install(name, partial(endpoint.ask, "NodeGetInfo", {}, _read_info))
        except DriverError as error:
            self._drivers.pop(name, None)
            raise ValueError(str(error)) from None

    async def remove(self, name: str, socket: Path) -> None:
        if name not in self._drivers or self._drivers[name].endpoint.socket == socket:  # Or a newer one has come.
            self._drivers.pop(name, None)
            await self._node_info.uninstall(name)

    def _driver(self, name: str) -> _Driver:
        if name not in self._drivers:
            raise DriverError(f"driver name {name} not found in the list of registered CSI drivers")
        return self._drivers[name]

    def _can(self, name: str, capability: int) -> bool:
        return name in self._drivers and capability in self._drivers[name].capabilities

    def can_expand(self, name: str) -> bool:
        return self._can(name, _EXPANDS)

    def can_measure(self, name: str) -> bool:
        return self._can(name, _MEASURES)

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
        record = _VolumeData(volume.driver, volume.handle, staging)
        if (
            "ReadWriteOncePod" in volume.access_modes
            and target not in self._records
            and record in self._records.values()
        ):
            raise OSError("volume uses the ReadWriteOncePod access mode and is already in use by another pod")
        self._record(target, record)
        attached: Mapping[str, str] = {}
        if not volume.is_inline and spec.attach_required is not False:
            # Until the Node says that it uses the volume, that could be detached and given to another node.
            await self._kubelet.volume_reported(record.unique_name)
            attached = await self._attachment(use, spec)
        capability = _capability(pod, volume, driver)
        context = {**volume.attributes, **(_pod_info(pod, volume) if spec.pod_info_on_mount else {})}
        async with self._locks.setdefault((volume.driver, volume.handle), asyncio.Lock()):
            common: dict[int, Value] = {1: volume.handle, 2: attached, 3: staging}
            if staging and stages:
                await in_own_thread(partial(Path(staging).mkdir, parents=True, exist_ok=True))
                secrets = await _secrets(volume.stage_secret, sources)
                staged: dict[int, Value] = {4: capability, 5: secrets, 6: volume.attributes}
                await driver.endpoint.call("NodeStageVolume", common | staged)
            secrets = await _secrets(volume.publish_secret, sources)
            if spec.token_requests:
                holder = secrets if spec.service_account_token_in_secrets else context
                holder[_TOKENS] = await _tokens(use, spec)
            own: dict[int, Value] = {4: str(target), 5: capability, 6: int(volume.read_only), 7: secrets, 8: context}
            await driver.endpoint.call("NodePublishVolume", common | own)
        return _APPLIES_GROUP not in driver.capabilities and volume.takes_group(spec.fs_group_policy)

    async def expand(self, use: CsiUse, size: int) -> None:
        """Have a published volume take up its new size. Raises DriverError or Missing."""
        volume = use.volume
        driver = self._driver(volume.driver)
        if _EXPANDS not in driver.capabilities:
            raise DriverError(f"the CSI driver {volume.driver} cannot expand a volume on a node")
        request: dict[int, Value] = {
            1: volume.handle,
            2: str(use.target),
            3: pack({1: size}),
            4: self._staging(volume) if _STAGES in driver.capabilities else "",
            5: _capability(use.pod, volume, driver),
            6: await _secrets(volume.expand_secret, use.sources),
        }
        async with self._locks.setdefault((volume.driver, volume.handle), asyncio.Lock()):
            await driver.endpoint.call("NodeExpandVolume", request)

    async def measure(self, use: CsiUse) -> VolumeUse:
        driver = self._driver(use.volume.driver)
        staging = self._staging(use.volume) if _STAGES in driver.capabilities else ""
        request: dict[int, Value] = {1: use.volume.handle, 2: str(use.target), 3: staging}
        return await driver.endpoint.ask("NodeGetVolumeStats", request, _read_use)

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
        if attachment and attachment.status.attached and not attachment.is_terminating:
            return attachment.status.attachment_metadata
        error = attachment.status.attach_error if attachment else None
        if error and error.error_code == _RESOURCE_EXHAUSTED and spec.node_allocatable_update_period_seconds:
            # The limit comes first, or the pod's replacement would be sent here too.
            await self._node_info.refresh(volume.driver)
            message = f"The node can attach no further volume of {volume.driver}: {error.message}"
            self._kubelet.end(use.pod.metadata.uid, PodFailure("VolumeAttachmentLimitExceeded", message))
        cause = f": {error.message}" if error else ""
        raise Missing(f"the volume is not yet attached to the node by the CSI driver {volume.driver}{cause}")

    def driver_of(self, target: Path) -> str:
        return self._records[target].driver if target in self._records else ""

    async def unpublish(self, target: Path) -> None:
        if not (record := self._records.get(target)):
            return
        async with self._locks.setdefault((record.driver, record.handle), asyncio.Lock()):
            endpoint = self._driver(record.driver).endpoint
            await endpoint.call("NodeUnpublishVolume", {1: record.handle, 2: str(target)})
            if mounts.is_mounted(target):
                raise DriverError(f"the CSI driver {record.driver} says that it has unpublished {target}, and has not")
            if record.staging and list(self._records.values()).count(record) == 1:
                await endpoint.call("NodeUnstageVolume", {1: record.handle, 2: record.staging})
                if mounts.is_mounted(staging := Path(record.staging)):
                    raise DriverError(
                        f"the CSI driver {record.driver} says that it has unstaged {staging}, and has not"
                    )
                await in_own_thread(partial(mounts.remove_tree, staging.parent))
            target.with_name(_RECORD).unlink()
            del self._records[target]
        self._kubelet.machine_changed()


def _capability(pod: Pod, volume: CsiVolume, driver: _Driver) -> bytes:
    modes = _FINER_ACCESS_MODES if _TELLS_WRITERS_APART in driver.capabilities else _ACCESS_MODES
    group = pod.spec.security_context.fs_group if pod.spec.security_context else None
    group_text = str(group) if group is not None and _APPLIES_GROUP in driver.capabilities else ""
    mount = pack({1: volume.fs_type, 2: list(volume.mount_options), 3: group_text})
    return pack({1: b""} if volume.is_block else {2: mount}) + pack({3: pack({1: modes[volume.access_modes[0]]})})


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
