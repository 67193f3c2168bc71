"""The default StorageClass: each volume is a folder on the node of its first pod. Nothing enforces its size."""

from wherry.api.pods import SIMULATED
from wherry.api.types.core import (
    LocalVolumeSource,
    Node,
    NodeSelector,
    NodeSelectorRequirement,
    NodeSelectorTerm,
    PersistentVolume,
    PersistentVolumeClaim,
    PersistentVolumeSpec,
    VolumeNodeAffinity,
)
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.storage import StorageClass
from wherry.client.base import Client, ignoring
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.placement import localpath, volumes
from wherry.placement.localpath import CLEARED, CREATED, PENDING, PROVISIONER, ROOT

NAME = "local-path"
_FINALIZER = "external-provisioner.volume.kubernetes.io/finalizer"
_HOST = "kubernetes.io/hostname"
_CLASS = StorageClass(
    metadata=ObjectMeta(name=NAME, annotations={"storageclass.kubernetes.io/is-default-class": "true"}),
    provisioner=PROVISIONER,
    volume_binding_mode="WaitForFirstConsumer",
    allow_volume_expansion=True,
)


def start(context: Context) -> None:
    """Start the provisioner. Each node makes the folders themselves: see `folders`."""
    Provisioner(context)
    FolderTracker(context)


async def install(client: Client) -> None:
    """Create the StorageClass. A class of that name that is already there stays as its user has made it."""
    with ignoring("AlreadyExists"):
        await client.create(_CLASS)


async def uninstall(client: Client) -> None:
    """Delete the StorageClass, if it is ours. Its volumes stay."""
    if (present := await client.find(StorageClass, NAME)) and present.provisioner == PROVISIONER:
        await client.delete(present)


def is_to_be_deleted(volume: PersistentVolume) -> bool:
    return volume.status.phase == "Released" and volume.spec.persistent_volume_reclaim_policy == "Delete"


def _root(node: Node | None) -> str:
    if node and SIMULATED in node.metadata.labels:
        return localpath.SIMULATED_ROOT
    return node.metadata.annotations.get(ROOT, "") if node else ""


def _obstacle(claim: PersistentVolumeClaim, storage_class: StorageClass) -> str:
    spec = claim.spec
    for is_asked, what in (
        (spec.volume_mode == "Block", "a block device"),
        (spec.data_source or spec.data_source_ref, "a copy of a data source"),
        (spec.selector, "chosen by a selector"),
        (spec.volume_attributes_class_name, "given attributes"),
        (storage_class.parameters or storage_class.mount_options, "given parameters or mount options"),
        ({"ReadWriteMany", "ReadOnlyMany"} & set(spec.access_modes), "shared between nodes"),
    ):
        if is_asked:
            return f"a local-path volume is a plain folder on one node, and cannot be {what}"
    return ""


def _awaited_node(claim: PersistentVolumeClaim) -> list[str]:
    return [] if claim.spec.volume_name else [claim.metadata.annotations.get(volumes.SELECTED_NODE, "")]


class Provisioner(Controller[PersistentVolumeClaim]):
    name = "local-path-provisioner"

    def __init__(self, context: Context) -> None:
        super().__init__(context, PersistentVolumeClaim)
        self._volumes = self.lister(PersistentVolume)
        self._classes = self.lister(StorageClass)
        waiting = self.objects.index(_awaited_node)
        self._nodes = self.watches(Node, lambda node: [claim.key for claim in waiting[node.metadata.name]])

    async def reconcile(self, claim: PersistentVolumeClaim) -> None:
        if claim.metadata.annotations.get(volumes.PROVISIONER) != PROVISIONER or claim.is_terminating:
            return
        volume = self._volumes.get(f"pvc-{claim.metadata.uid}")
        storage_class = self._classes.get(volumes.class_of(claim))
        if volume and claim.status.phase == "Bound":
            await self._expand(claim, volume)
        elif storage_class and not volume and not claim.spec.volume_name:
            node = self._nodes.get(claim.metadata.annotations.get(volumes.SELECTED_NODE, ""))
            problem = _obstacle(claim, storage_class)
            if not _root(node):
                problem = "local-path serves only wherry's own nodes, with volumeBindingMode WaitForFirstConsumer"
            if problem:
                self.events.warn(claim, "ProvisioningFailed", problem)
            elif node:
                await self._provision(claim, storage_class, node)

    async def _provision(self, claim: PersistentVolumeClaim, storage_class: StorageClass, node: Node) -> None:
        name = f"pvc-{claim.metadata.uid}"
        notes = {volumes.PROVISIONED_BY: PROVISIONER, localpath.NODE: node.metadata.name}
        if SIMULATED not in node.metadata.labels:
            notes[PENDING] = "true"
        here = NodeSelectorRequirement(
            key=_HOST, operator="In", values=(node.metadata.labels.get(_HOST, node.metadata.name),)
        )
        volume = PersistentVolume(
            metadata=ObjectMeta(name=name, annotations=notes, finalizers=(_FINALIZER,)),
            spec=PersistentVolumeSpec(
                capacity={"storage": volumes.requested(claim)},
                local=LocalVolumeSource(path=f"{_root(node)}/{name}"),
                access_modes=claim.spec.access_modes,
                persistent_volume_reclaim_policy=storage_class.reclaim_policy or "Delete",
                storage_class_name=storage_class.metadata.name,
                node_affinity=VolumeNodeAffinity(
                    required=NodeSelector(node_selector_terms=(NodeSelectorTerm(match_expressions=(here,)),))
                ),
            ),
        )
        await self.client.create(volumes.promised(volume, claim))
        self.events.note(claim, "ProvisioningSucceeded", f"Successfully provisioned volume {name}")

    async def _expand(self, claim: PersistentVolumeClaim, volume: PersistentVolume) -> None:
        capacity = {"storage": max(volumes.requested(claim), volumes.capacity(volume))}
        await self.client.patch_from(volume, volume.replace(spec=volume.spec.replace(capacity=capacity)))
        await self.client.patch_from(claim, claim.replace(status=claim.status.replace(capacity=capacity)), "status")


class FolderTracker(Controller[PersistentVolume]):
    """Releases a volume for use once its node has made its folder, and deletes it once its node has removed that."""

    name = Provisioner.name

    def __init__(self, context: Context) -> None:
        super().__init__(context, PersistentVolume, only=localpath.is_provisioned)
        self._nodes = self.lister(Node)
        self._nodes.on_change(self._node_changed)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        names = []
        if new:
            names = [*_listed(new, CREATED), *_listed(new, CLEARED)]
        elif old:
            names = [each.metadata.name for each in self.objects if localpath.node_of(each) == old.metadata.name]
        for name in names:
            self.queue.add(("", name))

    async def reconcile(self, volume: PersistentVolume) -> None:
        meta = volume.metadata
        node = self._nodes.get(localpath.node_of(volume))
        if is_to_be_deleted(volume):
            has_folder = node and ROOT in node.metadata.annotations and meta.name not in _listed(node, CLEARED)
            if not has_folder:
                await self._delete(volume)
        elif volume.is_terminating and volume.status.phase != "Bound":
            await self._delete(volume)
        elif localpath.is_pending(volume) and node and meta.name in _listed(node, CREATED):
            notes = {name: value for name, value in meta.annotations.items() if name != PENDING}
            await self.client.patch_from(volume, volume.with_metadata(annotations=notes), if_unchanged=False)

    async def _delete(self, volume: PersistentVolume) -> None:
        kept = tuple(name for name in volume.metadata.finalizers if name != _FINALIZER)
        await self.client.patch_from(volume, volume.with_metadata(finalizers=kept))
        await self.client.delete(volume)


def _listed(node: Node, annotation: str) -> list[str]:
    return [name for name in node.metadata.annotations.get(annotation, "").split(",") if name]
