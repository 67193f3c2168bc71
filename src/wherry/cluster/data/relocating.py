"""Keeps a cluster to its own data directory after that has been moved, copied, or restored to another place."""

from collections.abc import Iterable
from functools import partial, reduce
from pathlib import Path
from typing import Any

import msgspec

from wherry.api.types.core import Node, PersistentVolume
from wherry.cluster.directory import DataDirectory, moved
from wherry.cluster.settings import Settings
from wherry.placement import localpath
from wherry.placement.affinity import selector_matches
from wherry.server.api import ApiServer

# The settings that name a place where wherry writes, and what stands in for each in the data directory.
_WRITTEN = {
    "backups.folder": "",
    "node.kubelet-dir": "",
    "node.ship-logs.file": "shipped-logs.jsonl",
    "server.audit.log": "audit.log",
}


def for_restore(
    settings: Settings, origin: str, directory: DataDirectory, present: Settings | None
) -> tuple[Settings, list[str]]:
    """Return settings that write nowhere that the original cluster may still use, and a sentence for each change.

    `origin` is the directory that the backup was taken from, and `present` are the settings that it replaces.
    """
    if origin == str(directory):
        return settings, []
    if origin:
        settings = Settings().overlaid(moved(msgspec.to_builtins(settings), origin, str(directory)), "the backup")
    changes = []
    for key, stand_in in _WRITTEN.items():
        place = _setting(settings, key)
        is_own = place and (Path(place).is_relative_to(directory.path) or place == _setting(present, key))
        if place and not is_own and Path(place).exists():
            own_place = str(directory.path / stand_in) if stand_in else ""
            settings = settings.overlaid(_nested(key, own_place), "the backup")
            changes.append(f"{key} no longer names {place}, which another cluster may be using.")
    return settings, changes


def _setting(settings: Settings | None, key: str) -> str:
    found: Any = msgspec.to_builtins(settings)
    return str(reduce(lambda section, name: (section or {}).get(name), key.split("."), found) or "")


def _nested(key: str, value: str) -> dict[str, Any]:
    first, _, rest = key.partition(".")
    return {first: _nested(rest, value) if rest else value}


async def repoint_volumes(server: ApiServer, directory: DataDirectory, own_nodes: Iterable[str]) -> None:
    """Point the volumes of these nodes at this directory. It comes before the nodes start, and say where they are.

    The API refuses a change of a volume's path, so this writes to the store.
    """
    volumes = server.catalog[PersistentVolume]
    for name in own_nodes:
        node = server.catalog.peek(Node, name)
        earlier_root = node.metadata.annotations.get(localpath.ROOT) if node else None
        if not (node and earlier_root) or earlier_root == str(directory.volumes):
            continue
        repointed = partial(_repointed, node=node, earlier_root=earlier_root, root=str(directory.volumes))
        for entry in volumes.collection.entries():
            await server.pipeline.amend(volumes, entry.object.key, repointed)


def _repointed(volume: PersistentVolume, node: Node, earlier_root: str, root: str) -> PersistentVolume:
    spec = volume.spec
    if spec.node_affinity and not selector_matches(spec.node_affinity.required, node):
        return volume
    if spec.local:
        spec = spec.replace(local=spec.local.replace(path=moved(spec.local.path, earlier_root, root)))
    if spec.host_path:
        spec = spec.replace(host_path=spec.host_path.replace(path=moved(spec.host_path.path, earlier_root, root)))
    return volume.replace(spec=spec)
