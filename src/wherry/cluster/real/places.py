"""Where each real node of a cluster lives: its name, its files and its addresses."""

from pathlib import Path

import msgspec

from wherry.cluster.directory import DataDirectory
from wherry.cluster.nodes import node_names
from wherry.cluster.settings import Settings


class Place(msgspec.Struct, frozen=True):
    name: str
    folder: str
    pods: str
    address: str  # Empty for the machine's own.
    volumes: str = ""  # The folder of its local-path volumes.

    @property
    def directory(self) -> Path:
        return Path(self.folder)


def places(settings: Settings, directory: DataDirectory) -> list[Place]:
    return [
        Place(
            name,
            str(directory.further_nodes / name if index else directory.node),
            str(settings.pods_of_node(index)),
            str(settings.node_address(index)) if settings.nodes > 1 else settings.node_ip,
            str(directory.volumes),
        )
        for index, name in enumerate(node_names(settings))
    ]
