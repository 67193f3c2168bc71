"""Undoes what a cluster's real nodes did to the machine, whether or not the cluster runs."""

from pathlib import Path

from wherry.cluster.directory import DataDirectory
from wherry.cluster.real.enclosure import Enclosure
from wherry.cluster.real.orders import Order, carried_out
from wherry.cluster.real.places import Place, added_folders, first_places
from wherry.cluster.settings import Settings
from wherry.host import keepers, links
from wherry.network.node import dismantle, remove_rules
from wherry.node.layout import Layout
from wherry.node.runtimes.base import RuntimeFailure
from wherry.node.runtimes.containerd import tear_down


def tag_of(directory: DataDirectory) -> str:
    """Of what belongs to the machine, and to none of its nodes."""
    return Layout(directory.path).name


def ingress_keeper(directory: DataDirectory) -> str:
    return f"ingress of {tag_of(directory)}"


async def remove_node(settings: Settings, folder: Path) -> None:
    enclosure = Enclosure(folder)
    if enclosure.pid:
        async with carried_out(Order(settings, Place(folder.name, str(folder), "", ""))):
            pass
    await tear_down(folder, settings.runtime_endpoint or None)
    await dismantle(Layout(folder).name, settings.network.pod_range())
    await enclosure.remove()


async def _remove_harbour(directory: DataDirectory) -> None:
    if links.exists(tag_of(directory)):
        await remove_rules(tag_of(directory))
        await links.remove(tag_of(directory))


async def remove_all(settings: Settings, directory: DataDirectory) -> None:
    """Their files stay. Raises RuntimeFailure."""
    try:
        for folder in directory.node_folders():
            await remove_node(settings, folder)
        await keepers.end(ingress_keeper(directory))
        await _remove_harbour(directory)
    except OSError as error:
        raise RuntimeFailure(f"cannot clear up after the cluster in {directory}: {error}") from None


async def remove_outdated(settings: Settings, directory: DataDirectory) -> None:
    """Nodes that are no longer asked for, and one that has to move into namespaces of its own or out of them."""
    wanted = {place.directory for place in first_places(settings, directory)}
    wanted.update(added_folders(directory) if settings.adds_nodes() else ())  # The provider sees to these.
    for folder in directory.node_folders():
        is_enclosed, is_bare = bool(Enclosure(folder).pid), links.exists(Layout(folder).name)
        is_misplaced = is_bare if settings.encloses_nodes() else is_enclosed
        if is_misplaced or ((is_enclosed or is_bare) and folder not in wanted):
            await remove_node(settings, folder)
    if not settings.encloses_nodes():
        await _remove_harbour(directory)
    if not settings.runs("ingress"):
        await keepers.end(ingress_keeper(directory))
