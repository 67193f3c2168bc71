"""Where each real node of a cluster lives: its name, its files and its addresses."""

import ipaddress
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from wherry.cluster.directory import DataDirectory
from wherry.cluster.nodes import node_names
from wherry.cluster.settings import Settings, is_shareable
from wherry.pki.files import write_private

ADDED = "added-"  # Before the name, in that of the folder of a node that the local provider has added.
_RECORD = "place.json"


class Place(msgspec.Struct, frozen=True):
    name: str
    folder: str
    pods: str
    address: str  # Empty for the machine's own.
    volumes: str = ""  # The folder of its local-path volumes.

    @property
    def directory(self) -> Path:
        return Path(self.folder)

    def record(self) -> None:
        """Tells other processes that an added node is complete."""
        write_private(self.directory / _RECORD, msgspec.json.encode(self))

    def is_recorded(self) -> bool:
        return (self.directory / _RECORD).exists()

    def forget(self) -> None:
        (self.directory / _RECORD).unlink(missing_ok=True)


def added_folders(directory: DataDirectory) -> list[Path]:
    return sorted(directory.further_nodes.glob(f"{ADDED}*"))


def places(settings: Settings, directory: DataDirectory) -> list[Place]:
    found = first_places(settings, directory)
    for folder in added_folders(directory) if settings.adds_nodes() else ():
        with suppress(FileNotFoundError):  # It is on its way in, or out.
            found.append(replace(msgspec.json.decode((folder / _RECORD).read_bytes(), type=Place), folder=str(folder)))
    return found


def first_places(settings: Settings, directory: DataDirectory) -> list[Place]:
    """Of the nodes that the settings ask for."""
    return [
        Place(
            name,
            str(directory.further_nodes / name if index else directory.node),
            str(settings.pods_of_node(index)),
            str(settings.node_address(index)) if settings.encloses_nodes() else _chosen_address(settings),
            str(directory.volumes),
        )
        for index, name in enumerate(node_names(settings))
    ]


def _chosen_address(settings: Settings) -> str:
    """Other machines are known to reach the API's address, and perhaps not that of the default route."""
    listen = ipaddress.ip_address(settings.listen)
    return settings.node_ip or (settings.listen if listen.version == 4 and is_shareable(listen) else "")
