"""Finds the volumes that new settings would strand, by removing or renaming the node to which they are tied."""

from typing import cast

from wherry.api.types.core import Node, PersistentVolume
from wherry.config.cloud import GROUP
from wherry.config.settings import Settings
from wherry.datadir import storage, upgrading
from wherry.datadir.directory import DataDirectory


async def stranded_volumes(directory: DataDirectory, earlier: Settings, settings: Settings) -> dict[str, list[str]]:
    """Name each such node's volumes, by their claims if they have any. The caller holds the directory's lock."""
    leaving = set(earlier.node_names()) - set(settings.node_names())
    loses_provider = earlier.adds_nodes() and not settings.adds_nodes()
    if not (leaving or loses_provider) or not storage.has_served(directory):
        return {}
    from wherry.addons.autoscaler.scale_down import hosts_of

    nodes, volumes = await _read(directory, earlier, settings)
    if loses_provider:
        leaving |= {node.metadata.name for node in nodes if GROUP in node.metadata.labels}
    by_host_name = {node.metadata.labels.get("kubernetes.io/hostname"): node.metadata.name for node in nodes}
    found: dict[str, list[str]] = {}
    for volume in volumes:
        for home in hosts_of(volume):
            if (node := by_host_name.get(home, home)) in leaving:
                claim = volume.spec.claim_ref
                found.setdefault(node, []).append(f"{claim.namespace}/{claim.name}" if claim else volume.metadata.name)
    return found


async def _read(
    directory: DataDirectory, earlier: Settings, settings: Settings
) -> tuple[list[Node], list[PersistentVolume]]:
    await upgrading.upgrade(directory, earlier)
    async with storage.opened(storage.journal(directory, settings), settings) as store:
        nodes = store.collection("nodes", Node).entries()
        volumes = store.collection("persistentvolumes", PersistentVolume).entries()
        return [cast(Node, each.object) for each in nodes], [cast(PersistentVolume, each.object) for each in volumes]
