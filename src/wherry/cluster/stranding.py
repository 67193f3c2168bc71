"""Finds the volumes that new settings would strand, by removing or renaming the node to which they are tied."""

from typing import cast

from wherry.api.types.core import Node, PersistentVolume
from wherry.cluster.data import storage, upgrading
from wherry.cluster.directory import DataDirectory
from wherry.cluster.nodes import node_names
from wherry.cluster.settings import Settings
from wherry.server.security import Security
from wherry.store.store import Store


async def stranded_volumes(directory: DataDirectory, earlier: Settings, settings: Settings) -> dict[str, list[str]]:
    """Name each such node's volumes, by their claims if they have any. The caller holds the directory's lock."""
    leaving = set(node_names(earlier)) - set(node_names(settings))
    loses_provider = earlier.adds_nodes() and not settings.adds_nodes()
    if not (leaving or loses_provider) or not storage.has_served(directory):
        return {}
    from wherry.addons.autoscaler.shrinking import homes_of

    nodes, volumes = await _read(directory, earlier, settings)
    if loses_provider:
        from wherry.cluster.provider.local import GROUP

        leaving |= {node.metadata.name for node in nodes if GROUP in node.metadata.labels}
    by_host_name = {node.metadata.labels.get("kubernetes.io/hostname"): node.metadata.name for node in nodes}
    found: dict[str, list[str]] = {}
    for volume in volumes:
        for home in homes_of(volume):
            if (node := by_host_name.get(home, home)) in leaving:
                claim = volume.spec.claim_ref
                found.setdefault(node, []).append(f"{claim.namespace}/{claim.name}" if claim else volume.metadata.name)
    return found


async def _read(
    directory: DataDirectory, earlier: Settings, settings: Settings
) -> tuple[list[Node], list[PersistentVolume]]:
    await upgrading.upgrade(directory, earlier)
    store = Store(Security.read(settings.server).guarded(storage.journal(directory, settings), rewrites=False))
    try:
        await store.open()
        nodes = store.collection("nodes", Node).entries()
        volumes = store.collection("persistentvolumes", PersistentVolume).entries()
        return [cast(Node, each.object) for each in nodes], [cast(PersistentVolume, each.object) for each in volumes]
    finally:
        await store.close()
