"""Tells which of a cluster's persistent volumes lie in its data directory, and where the others are."""

from collections.abc import Collection
from pathlib import Path
from typing import cast

from wherry.api.types.core import PersistentVolume
from wherry.config.settings import Settings
from wherry.datadir import storage
from wherry.datadir.directory import DataDirectory
from wherry.datadir.nodes import node_specs
from wherry.datadir.storage import Snapshot
from wherry.placement import localpath
from wherry.store.journals.memory import MemoryJournal

REPLACED = "replaced"  # Opens the name of a folder into which a restore moved volumes.


def is_volume_name(name: str) -> bool:
    return not name.startswith((".", f"{REPLACED}-")) and name != "lost+found"


def folders_in(directory: DataDirectory) -> list[Path]:
    """List the volumes' folders, also those that no PersistentVolume names any more."""
    return sorted(path for path in directory.volumes.glob("*") if is_volume_name(path.name) and path.is_dir())


async def lacking(directory: DataDirectory, settings: Settings, snapshot: Snapshot, held: Collection[str]) -> list[str]:
    """Return a sentence for each volume of the snapshot whose folder is not among those that a backup holds."""
    records = [record for record in snapshot.records if record.address.collection == "persistentvolumes"]
    async with storage.opened(MemoryJournal(snapshot.revision, records), settings) as store:
        entries = store.collection("persistentvolumes", PersistentVolume).entries()
    own_nodes = {spec.name for spec in node_specs(settings, directory)}
    sentences = []
    for volume in (cast(PersistentVolume, entry.object) for entry in entries):
        if where := _whereabouts(volume, directory, own_nodes, held):
            claim = volume.spec.claim_ref
            of_claim = f" (the claim {claim.namespace}/{claim.name})" if claim else ""
            sentences.append(f"The volume {volume.metadata.name}{of_claim}: {where}.")
    return sentences


def _whereabouts(
    volume: PersistentVolume, directory: DataDirectory, own_nodes: Collection[str], held: Collection[str]
) -> str:
    """Say where a volume's data is. Empty if the backup holds it, or if there is none."""
    source = volume.spec.local or volume.spec.host_path
    if volume.spec.csi:
        return f"the CSI driver {volume.spec.csi.driver} keeps it"
    if not source:
        return "it is kept outside the cluster"
    path = Path(source.path)
    if localpath.is_provisioned(volume):
        name, node = path.name, localpath.node_of(volume)
    elif path.parent.is_relative_to(directory.volumes):
        name, node = path.relative_to(directory.volumes).parts[0], ""
    else:
        return f"it is at {path}, outside the data directory"
    if name in held or path.parent == Path(localpath.SIMULATED_ROOT):
        return ""
    if (directory.volumes / name).exists():
        return f"it was left out, and {directory.volumes / name} is its only copy"
    if node and node not in own_nodes:
        return f"it is on the machine of the node {node}"
    return f"it was left out, and {directory.volumes / name} is missing"
