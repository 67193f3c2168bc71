"""Keeps a cluster to its own data directory after that has been moved, copied, or restored to another place."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from wherry.api.types.core import Node, PersistentVolume
from wherry.config.reading import NamedPath, named_paths
from wherry.config.settings import Settings
from wherry.datadir.directory import DataDirectory, moved
from wherry.paths import OUTPUT, OUTPUT_FOLDER
from wherry.placement import localpath
from wherry.placement.affinity import selector_matches
from wherry.server.api import ApiServer


def for_restore(
    settings: Settings, origin: str, directory: DataDirectory, present: Settings | None
) -> tuple[Settings, list[str]]:
    """Return settings that write nowhere that the original cluster may still use, and a sentence for each change.

    `origin` is the directory that the backup was taken from, and `present` are the settings that it replaces.
    """
    if origin == str(directory):
        return settings, []
    plain = moved(_plain(settings), origin, str(directory)) if origin else _plain(settings)
    in_use = {(each.setting, each.holder[each.key]) for each in _outputs(_plain(present))}
    changes = []
    for setting, use, holder, key in _outputs(plain):
        path = Path(holder[key])
        is_own = path.is_relative_to(directory.path) or (setting, holder[key]) in in_use
        if path.exists() and not is_own:
            holder[key] = str(directory.path / f"{setting}-{path.name}") if use == OUTPUT else ""
            changes.append(f"{setting} no longer names {path}, which another cluster may be using.")
    return Settings().overlaid(plain, "the backup"), changes


def _plain(settings: Settings | None) -> Any:
    return msgspec.json.decode(msgspec.json.encode(settings))


def _outputs(plain: Any) -> list[NamedPath]:
    return [each for each in named_paths(plain, inspect.type_info(Settings)) if each.use in (OUTPUT, OUTPUT_FOLDER)]


async def repoint_volumes(server: ApiServer, directory: DataDirectory, own_nodes: Iterable[str]) -> None:
    """Point the volumes of these nodes at this directory. It comes before the nodes start, and say where they are.

    The API refuses a change of a volume's path, so this writes to the store.
    """
    volumes = server.registry[PersistentVolume]
    for name in own_nodes:
        node = server.registry.peek(Node, name)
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
