"""Keeps a VolumeAttachment for each node on which a pod needs a CSI volume. The driver's attacher does the rest."""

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
from wherry.placement.volumes import is_multi_node

_OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
_LONGEST_UNMOUNT = timedelta(minutes=6)  # After that, a volume is taken from a node that is not ready.


def _unique_name(source: CSIPersistentVolumeSource) -> str:
    """Return the name by which a Node's status lists the volume."""
    return f"kubernetes.io/csi/{source.driver}^{source.volume_handle}"


def _volume_of(attachment: VolumeAttachment) -> list[Key]:
    name = attachment.spec.source.persistent_volume_name
    return [("", name)] if name else []


def _in_use(node: Node) -> tuple[str, ...]:
    return node.status.volumes_in_use


def _is_out_of_service(node: Node) -> bool:
    return any(taint.key == _OUT_OF_SERVICE for taint in node.spec.taints)


def _by_unique_name(volume: PersistentVolume) -> list[str]:
    return [_unique_name(volume.spec.csi)] if volume.spec.csi else []


class AttachDetachController(Controller[PersistentVolume]):
    name = "attachdetach-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, PersistentVolume)
        self._named = self.objects.index(_by_unique_name)
        self._claims = self.watches(PersistentVolumeClaim, lambda claim: [("", claim.spec.volume_name)])
        self._users = self.watches(Pod, self._mounted_by).index(claims_of)
        self._attachments = self.watches(VolumeAttachment, self._concerned).index(_volume_of)
        self._nodes = self.watches(
            Node, lambda node: [each.key for name in _in_use(node) for each in self._named[name]]
        )
        self._drivers = self.watches(CSIDriver, lambda _: [volume.key for volume in self.objects if volume.spec.csi])
        self._unwanted_since: dict[str, datetime] = {}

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

    def _wanting(self, volume: PersistentVolume, source: CSIPersistentVolumeSource) -> dict[str, Pod]:
        """Return, for each node that needs the volume attached, one pod that uses it there."""
        holder = volume.spec.claim_ref
        driver = self._drivers.get(source.driver)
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

    async def reconcile(self, volume: PersistentVolume) -> Requeue | None:
        source = volume.spec.csi
        if not source:
            return None
        twins = self._twins(volume)
        if volume.key != (first := min(twin.key for twin in twins)):  # One worker must decide for them all.
            self.queue.add(first)
            return None
        wanting = {node: (twin, pod) for twin in twins for node, pod in self._wanting(twin, source).items()}
        present = {each.spec.node_name: each for twin in twins for each in self._attachments[twin.key]}
        deadlines = [
            await self._sync_attachment(each, source, wanting[node][1] if node in wanting else None)
            for node, each in present.items()
        ]
        is_shareable = all(map(is_multi_node, twins))
        for node, (wanted, pod) in wanting.items():
            if node in present:
                continue
            if present and not is_shareable:
                message = (
                    f'Multi-Attach error for volume "{wanted.metadata.name}": it is attached to {", ".join(present)}'
                )
                self.events.warn(pod, "FailedAttachVolume", message)
                continue
            name = name_for(source.volume_handle, source.driver, node)
            spec = VolumeAttachmentSpec(
                attacher=source.driver,
                node_name=node,
                source=VolumeAttachmentSource(persistent_volume_name=wanted.metadata.name),
            )
            present[node] = await self.client.create(VolumeAttachment(metadata=ObjectMeta(name=name), spec=spec))
        due = min(filter(None, deadlines), default=None)
        return Requeue(due) if due else None

    async def _sync_attachment(
        self, attachment: VolumeAttachment, source: CSIPersistentVolumeSource, user: Pod | None
    ) -> datetime | None:
        """Record the attachment in its Node's status, or delete it if unwanted. Return when to check again."""
        node = self._nodes.get(attachment.spec.node_name)
        name = _unique_name(source)
        uid = attachment.metadata.uid
        now = self.clock.now()
        is_wanted = user is not None
        if user and (error := attachment.status.attach_error):
            self.events.warn(user, "FailedAttachVolume", f"The CSI driver {source.driver} failed: {error.message}")
        if not is_wanted and node and name in _in_use(node) and not _is_out_of_service(node):
            due = self._unwanted_since.setdefault(uid, now) + _LONGEST_UNMOUNT
            if due > now or conditions.is_true(node.status.conditions, "Ready"):
                return due if due > now else None
        self._unwanted_since.pop(uid, None)
        is_attached = is_wanted and attachment.status.attached and not attachment.is_terminating
        if node and is_attached != any(each.name == name for each in node.status.volumes_attached):
            listed = tuple(each for each in node.status.volumes_attached if each.name != name)
            if is_attached:
                listed += (AttachedVolume(name=name),)
            await self.client.patch_from(
                node, node.replace(status=node.status.replace(volumes_attached=listed)), "status"
            )
        if not is_wanted and not attachment.is_terminating:
            await self.client.delete(attachment)
        return None
