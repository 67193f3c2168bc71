"""Undoes what a cluster's real nodes did to the machine, whether or not the cluster runs."""

from collections.abc import Sequence
from pathlib import Path

from wherry.assembly.proxy import is_wanted
from wherry.clock import RealClock
from wherry.config.settings import Settings
from wherry.datadir.directory import DataDirectory
from wherry.datadir.nodes import LocalNodeSpec, added_folders, configured_node_specs
from wherry.host import links, slices
from wherry.host.processes import has_children
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.layout import Layout
from wherry.kubelet.runtimes.containerd import tear_down
from wherry.kubelet.runtimes.daemon import shims_of
from wherry.localnodes import proxy
from wherry.localnodes.namespaces import NodeNamespaces
from wherry.localnodes.supervisor import NodeProcessSpec, spawn
from wherry.network.node import clean_up, remove_link
from wherry.tasks import Tasks


def tag_of(directory: DataDirectory) -> str:
    """Return the name of the links and rules that belong to the machine, and to none of its nodes."""
    return Layout(directory.path).name


def has_containers(directory: DataDirectory) -> bool:
    layouts = [Layout(folder) for folder in directory.node_folders()]
    if any(cgroups.processes(each.cgroup) for cgroups in slices.of_each_driver() for each in layouts):
        return True
    # A cluster without root has cgroups elsewhere, or none.
    return any(has_children(shim) for each in layouts for shim in shims_of(each))


def has_network(directory: DataDirectory) -> bool:
    return links.exists(tag_of(directory)) or links.exists(Layout(directory.node).name)


async def _remove_containers(settings: Settings, folder: Path, gracefully: bool) -> None:
    if NodeNamespaces(folder).pid:
        async with spawn(
            NodeProcessSpec(settings, LocalNodeSpec(folder.name, str(folder), "", ""), is_graceful=gracefully)
        ):
            pass
    await tear_down(folder, settings.runtime_endpoint or None, gracefully=gracefully)


async def remove_nodes(settings: Settings, folders: Sequence[Path], *, gracefully: bool = True) -> None:
    """Stop the pods of all these nodes side by side, and only then take their network away."""
    removals = (_remove_containers(settings, folder, gracefully) for folder in folders)
    await Tasks(RealClock()).gather(removals)
    for folder in folders:
        await proxy.remove(Layout(folder).name)
        await clean_up(Layout(folder).name, settings.network.pod_ranges())
        await NodeNamespaces(folder).remove()


async def _remove_bridge(directory: DataDirectory) -> None:
    if links.exists(tag_of(directory)):
        await remove_link(tag_of(directory))


async def remove_all(settings: Settings, directory: DataDirectory, *, gracefully: bool) -> None:
    """Remove every node's containers, links and rules, and keep their files. Raises RuntimeFailure."""
    try:
        await remove_nodes(settings, directory.node_folders(), gracefully=gracefully)
        await proxy.remove(tag_of(directory))
        await _remove_bridge(directory)
    except OSError as error:
        raise RuntimeFailure(f"cannot clear up after the cluster in {directory}: {error}") from None


async def remove_outdated(settings: Settings, directory: DataDirectory) -> None:
    """Remove the nodes that are no longer asked for, and one that has to move into namespaces of its own or out of
    them.
    """
    wanted = {spec.directory for spec in configured_node_specs(settings, directory)}
    wanted.update(added_folders(directory) if settings.adds_nodes() else ())  # The provider sees to these.
    outdated = []
    for folder in directory.node_folders():
        is_namespaced, is_bare = bool(NodeNamespaces(folder).pid), links.exists(Layout(folder).name)
        is_misplaced = is_bare if settings.nodes_are_namespaced() else is_namespaced
        if is_misplaced or ((is_namespaced or is_bare) and folder not in wanted):
            outdated.append(folder)
    await remove_nodes(settings, outdated)
    if not settings.nodes_are_namespaced():
        await _remove_bridge(directory)
    if not is_wanted(settings):
        await proxy.remove(tag_of(directory))
