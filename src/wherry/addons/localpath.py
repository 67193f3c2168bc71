"""The default StorageClass: each volume is a folder on the node of its first pod. Nothing enforces its size."""

import asyncio
from collections.abc import Container
from pathlib import Path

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
from wherry.placement import volumes

NAME = "local-path"
PROVISIONER = "wherry.dev/local-path"
_FINALIZER = "external-provisioner.volume.kubernetes.io/finalizer"
_SIMULATED_ROOT = Path("/simulated")
_HOST = "kubernetes.io/hostname"
_CLASS = StorageClass(
    metadata=ObjectMeta(name=NAME, annotations={"storageclass.kubernetes.io/is-default-class": "true"}),
    provisioner=PROVISIONER,
    volume_binding_mode="WaitForFirstConsumer",
    allow_volume_expansion=True,
)


def start(context: Context, root: Path | None, nodes: Container[str]) -> None:
    """For the nodes of this machine. Without a `root` they are simulated, and so are the folders."""
    Provisioner(context, root, nodes)
    Deleter(context, root)


async def offer(client: Client) -> None:
    """A class of that name that is already there stays as its user has made it."""
    with ignoring("AlreadyExists"):
        await client.create(_CLASS)


async def withdraw(client: Client) -> None:
    """Its volumes stay."""
    if (present := await client.find(StorageClass, NAME)) and present.provisioner == PROVISIONER:
        await client.delete(present)


def _is_ours(volume: PersistentVolume) -> bool:
    return volume.metadata.annotations.get(volumes.PROVISIONED_BY) == PROVISIONER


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


class Provisioner(Controller[PersistentVolumeClaim]):
    name = "local-path-provisioner"

    def __init__(self, context: Context, root: Path | None, nodes: Container[str]) -> None:
        super().__init__(context, PersistentVolumeClaim)
        self._root, self._own_nodes = root, nodes
        self._volumes, self._classes, self._nodes = (
            self.read(PersistentVolume),
            self.read(StorageClass),
            self.read(Node),
        )

    async def reconcile(self, claim: PersistentVolumeClaim) -> None:
        if claim.metadata.annotations.get(volumes.PROVISIONER) != PROVISIONER or claim.is_terminating:
            return
        volume, storage_class = (
            self._volumes.get(f"pvc-{claim.metadata.uid}"),
            self._classes.get(volumes.class_of(claim)),
        )
        if volume and claim.status.phase == "Bound":
            await self._expand(claim, volume)
        elif storage_class and not volume and not claim.spec.volume_name:
            node = self._nodes.get(claim.metadata.annotations.get(volumes.SELECTED_NODE, ""))
            obstacle = _obstacle(claim, storage_class)
            if not node or node.metadata.name not in self._own_nodes:
                obstacle = "local-path serves only this machine's nodes, with volumeBindingMode WaitForFirstConsumer"
            if obstacle:
                self.events.warn(claim, "ProvisioningFailed", obstacle)
            elif node:
                await self._provision(claim, storage_class, node)

    async def _provision(self, claim: PersistentVolumeClaim, storage_class: StorageClass, node: Node) -> None:
        name = f"pvc-{claim.metadata.uid}"
        folder = (self._root or _SIMULATED_ROOT) / name
        if self._root:
            await asyncio.to_thread(_make_folder, folder)
        here = NodeSelectorRequirement(
            key=_HOST, operator="In", values=(node.metadata.labels.get(_HOST, node.metadata.name),)
        )
        volume = PersistentVolume(
            metadata=ObjectMeta(name=name, annotations={volumes.PROVISIONED_BY: PROVISIONER}, finalizers=(_FINALIZER,)),
            spec=PersistentVolumeSpec(
                capacity={"storage": volumes.requested(claim)},
                local=LocalVolumeSource(path=str(folder)),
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
        await self.client.change(volume, volume.replace(spec=volume.spec.replace(capacity=capacity)))
        await self.client.change(claim, claim.replace(status=claim.status.replace(capacity=capacity)), "status")


def _make_folder(folder: Path) -> None:
    folder.parent.mkdir(0o700, exist_ok=True)
    folder.mkdir(exist_ok=True)
    folder.chmod(0o777)  # For a container of any user. On the machine, its parent keeps others out.


class Deleter(Controller[PersistentVolume]):
    name = Provisioner.name

    def __init__(self, context: Context, root: Path | None) -> None:
        super().__init__(context, PersistentVolume, only=_is_ours)
        self._root = root

    async def reconcile(self, volume: PersistentVolume) -> None:
        meta, phase = volume.metadata, volume.status.phase
        is_doomed = phase == "Released" and volume.spec.persistent_volume_reclaim_policy == "Delete"
        if not is_doomed and not (volume.is_terminating and phase != "Bound"):
            return
        if is_doomed and self._root:
            from wherry.host.mounts import remove_tree

            # By its name and never by its path, which anyone who can write volumes could point elsewhere.
            await asyncio.to_thread(remove_tree, self._root / meta.name)
        kept = tuple(name for name in meta.finalizers if name != _FINALIZER)
        await self.client.change(volume, volume.with_metadata(finalizers=kept))
        await self.client.delete(volume)
