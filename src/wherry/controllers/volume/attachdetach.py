"""Gives a volume to each node on which a pod needs it, as far as its access modes allow.

A CSI volume gets a VolumeAttachment, for the driver's attacher. A LUN is only listed in the Node's status, and so is
a volume that needs no attaching, if it is for one node and a kubelet asks for it.
"""

from collections.abc import Collection
from datetime import datetime, timedelta

from wherry.api import conditions
from wherry.api.pods import claims_of, has_finished
from wherry.api.types.core import (
    AttachedVolume,
    CSIPersistentVolumeSource,
    Node,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
)
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import Key
from wherry.api.types.storage import CSIDriver, VolumeAttachment, VolumeAttachmentSource, VolumeAttachmentSpec
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.client.queue import Requeue
from wherry.kinds.storage.attachment import name_for
from wherry.placement.volumes import csi_name, is_multi_node, lun_name, reservation_name, reserved_volumes

_OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
_LONGEST_UNMOUNT = timedelta(minutes=6)  # After that, a volume is taken from a node that is not ready.


def _volume_of(attachment: VolumeAttachment) -> list[Key]:
    name = attachment.spec.source.persistent_volume_name
    return [("", name)] if name else []


def _attached(node: Node) -> list[str]:
    return [each.name for each in node.status.volumes_attached]


def _asked_for(node: Node) -> list[str]:
    return reserved_volumes(node.status.volumes_in_use)


def _is_out_of_service(node: Node) -> bool:
    return any(taint.key == _OUT_OF_SERVICE for taint in node.spec.taints)


def _by_unique_name(volume: PersistentVolume) -> list[str]:
    if source := volume.spec.csi:
        return [csi_name(source.driver, source.volume_handle)]
    return [lun_name(lun)] if (lun := volume.spec.iscsi or volume.spec.fc) else []


class AttachDetachController(Controller[PersistentVolume]):
    name = "attachdetach-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, PersistentVolume)
        self._named = self.objects.index(_by_unique_name)
        self._claims = self.watches(PersistentVolumeClaim, lambda claim: [("", claim.spec.volume_name)])
        self._users = self.watches(Pod, self._mounted_by).index(claims_of)
        self._attachments = self.watches(VolumeAttachment, self._concerned).index(_volume_of)
        self._nodes = self.watches(Node, self._listed_by)
        self._drivers = self.watches(CSIDriver, lambda _: [volume.key for volume in self.objects if volume.spec.csi])
        self._unwanted_since: dict[tuple[str, str], datetime] = {}  # By node and unique name.

    def _listed_by(self, node: Node) -> list[Key]:
        names = (*node.status.volumes_in_use, *_attached(node))
        reserved = [("", name) for name in reserved_volumes(names)]
        return [each.key for name in names for each in self._named[name]] + reserved

    def _twins(self, volume: PersistentVolume) -> list[PersistentVolume]:
        """Return the volumes that stand for the same storage, with this one among them."""
        return [each for name in _by_unique_name(volume) for each in self._named[name]]

    def _concerned(self, attachment: VolumeAttachment) -> list[Key]:
        volumes = filter(None, (self.objects.get(name) for _, name in _volume_of(attachment)))
        return [twin.key for volume in volumes for twin in self._twins(volume)]

    def _mounted_by(self, pod: Pod) -> list[Key]:
        claims = (self._claims.get(name, namespace) for namespace, name in claims_of(pod))
        volumes = filter(None, (self.objects.get(claim.spec.volume_name) for claim in claims if claim))
        return [twin.key for volume in volumes for twin in self._twins(volume)]

    def _wanting(self, volume: PersistentVolume) -> dict[str, Pod]:
        """Return, for each node that needs the volume attached, one pod that uses it there."""
        holder = volume.spec.claim_ref
        driver = self._drivers.get(volume.spec.csi.driver) if volume.spec.csi else None
        claim = self._claims.get(holder.name, holder.namespace) if holder else None
        if (
            not claim
            or claim.spec.volume_name != volume.metadata.name
            or (driver and driver.spec.attach_required is False)
        ):
            return {}
        return {
            pod.spec.node_name: pod
            for pod in self._users[claim.key]
            if self._nodes.get(pod.spec.node_name) and not has_finished(pod)
        }

    async def reconcile_absent(self, key: Key) -> None:
        await self._reserve(key[1])

    async def _reserve(self, volume: str) -> set[str]:
        """Give a volume to one of the nodes that ask for it, unless one has it. Return the nodes that have it."""
        name = reservation_name(volume)
        if holders := await self._take_back(name, ()):
            return holders
        for node in sorted(self._nodes.index(_asked_for)[volume], key=lambda each: each.key):
            if not _is_out_of_service(node):
                await self._list(node.metadata.name, name, is_attached=True, seen=node)
                return {node.metadata.name}
        return set()

    def _refuse(self, volume: PersistentVolume, pod: Pod, holders: Collection[str]) -> None:
        where = f"it is attached to {', '.join(sorted(holders))}"
        self.events.warn(pod, "FailedAttachVolume", f'Multi-Attach error for volume "{volume.metadata.name}": {where}')

    async def reconcile(self, volume: PersistentVolume) -> Requeue | None:
        if (holders := await self._reserve(volume.metadata.name)) and (claim := volume.spec.claim_ref):
            for pod in self._users[claim.namespace, claim.name]:
                if pod.spec.node_name not in ("", *holders) and not has_finished(pod):
                    self._refuse(volume, pod, holders)
        if not (twins := self._twins(volume)):
            return None
        if volume.key != (first := min(twin.key for twin in twins)):  # One worker must decide for them all.
            self.queue.add(first)
            return None
        [name], source = _by_unique_name(volume), volume.spec.csi
        wanting = {node: (twin, pod) for twin in twins for node, pod in self._wanting(twin).items()}
        if source:
            attachments = {each.spec.node_name: each for twin in twins for each in self._attachments[twin.key]}
            holders = set(attachments)
            for node, attachment in attachments.items():
                await self._sync_attachment(attachment, name, wanting[node][1] if node in wanting else None)
        else:
            holders = await self._take_back(name, wanting)
        for node, (wanted, pod) in wanting.items():
            if node in holders:
                continue
            if holders and not all(map(is_multi_node, twins)):
                self._refuse(wanted, pod, holders)
                continue
            if source:
                await self.client.create(_attachment(wanted, source, node))
            else:
                await self._list(node, name, is_attached=True)
            holders.add(node)
        for node in wanting:
            self._unwanted_since.pop((node, name), None)
        deadlines = (since + _LONGEST_UNMOUNT for node in holders if (since := self._unwanted_since.get((node, name))))
        return Requeue.at_first(*(due for due in deadlines if due > self.clock.now()))

    def _is_unmounting(self, node_name: str, name: str) -> bool:
        """Tell whether to wait before a volume is taken from a node that no longer needs it."""
        node = self._nodes.get(node_name)
        if node and name in node.status.volumes_in_use and not _is_out_of_service(node):
            now = self.clock.now()
            due = self._unwanted_since.setdefault((node_name, name), now) + _LONGEST_UNMOUNT
            if due > now or conditions.is_true(node.status.conditions, "Ready"):
                return True
        self._unwanted_since.pop((node_name, name), None)
        return False

    async def _take_back(self, name: str, wanting: Collection[str]) -> set[str]:
        """Take a LUN or a reserved volume from the nodes that are done with it, and return those that keep it.

        Nothing cuts a silent node off from those, so it keeps one that it uses until it is declared out of service.
        """
        holders = set()
        for node in list(self._nodes.index(_attached)[name]):
            is_in_use = name in node.status.volumes_in_use and not _is_out_of_service(node)
            if node.metadata.name in wanting or is_in_use:
                holders.add(node.metadata.name)
            else:
                await self._list(node.metadata.name, name, is_attached=False, seen=node)
        return holders

    async def _sync_attachment(self, attachment: VolumeAttachment, name: str, user: Pod | None) -> None:
        """Record the attachment in its Node's status, or delete it if no pod there uses it."""
        node = attachment.spec.node_name
        if user and (error := attachment.status.attach_error):
            message = f"The CSI driver {attachment.spec.attacher} failed: {error.message}"
            self.events.warn(user, "FailedAttachVolume", message)
        if not user and self._is_unmounting(node, name):
            return
        is_attached = bool(user) and attachment.status.attached and not attachment.is_terminating
        await self._list(node, name, is_attached=is_attached)
        if not user and not attachment.is_terminating:
            await self.client.delete(attachment)

    async def _list(self, node_name: str, name: str, *, is_attached: bool, seen: Node | None = None) -> None:
        """Write `volumesAttached`. It fails if the Node has changed since it was `seen`, or else last heard of."""
        node = seen or self._nodes.get(node_name)
        if node and is_attached != (name in _attached(node)):
            listed = tuple(each for each in node.status.volumes_attached if each.name != name)
            if is_attached:
                listed += (AttachedVolume(name=name),)
            await self.client.patch_from(
                node, node.replace(status=node.status.replace(volumes_attached=listed)), "status"
            )


def _attachment(volume: PersistentVolume, source: CSIPersistentVolumeSource, node: str) -> VolumeAttachment:
    spec = VolumeAttachmentSpec(
        attacher=source.driver,
        node_name=node,
        source=VolumeAttachmentSource(persistent_volume_name=volume.metadata.name),
    )
    return VolumeAttachment(metadata=ObjectMeta(name=name_for(source.volume_handle, source.driver, node)), spec=spec)
