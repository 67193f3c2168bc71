"""Where each real node of a cluster lives: its name, its files and its addresses."""

import ipaddress
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from wherry.config.addresses import is_shareable
from wherry.config.settings import Settings
from wherry.datadir.directory import DataDirectory
from wherry.files import write_private

ADDED = "added-"  # Before the name, in that of the folder of a node that the local provider has added.
_RECORD = "place.json"


class LocalNodeSpec(msgspec.Struct, frozen=True):
    name: str
    folder: str
    pods: str  # This and the next are comma lists, with the primary family first.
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


def node_specs(settings: Settings, directory: DataDirectory) -> list[LocalNodeSpec]:
    found = configured_node_specs(settings, directory)
    for folder in added_folders(directory) if settings.adds_nodes() else ():
        with suppress(FileNotFoundError):  # It is on its way in, or out.
            found.append(
                replace(msgspec.json.decode((folder / _RECORD).read_bytes(), type=LocalNodeSpec), folder=str(folder))
            )
    return found


def configured_node_specs(settings: Settings, directory: DataDirectory) -> list[LocalNodeSpec]:
    """Return the specs of the nodes that the settings ask for."""
    return [
        LocalNodeSpec(
            name,
            str(directory.further_nodes / name if index else directory.node),
            "" if settings.cloud_assigns_ranges() else settings.pods_of_node(index),
            settings.addresses_of_node(index) if settings.nodes_are_namespaced() else _chosen_address(settings),
            str(directory.volumes),
        )
        for index, name in enumerate(settings.node_names())
    ]


def _chosen_address(settings: Settings) -> str:
    """Return the address of a single node, or nothing for that of the default route.

    Other machines are known to reach the API's address, and perhaps no other.
    """
    listen = ipaddress.ip_address(settings.listen)
    is_of_the_cluster = any(plan.version == listen.version for plan in settings.address_plans())
    return settings.node_ip or (settings.listen if is_of_the_cluster and is_shareable(listen) else "")
