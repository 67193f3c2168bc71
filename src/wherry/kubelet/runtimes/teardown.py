"""Undoes all that a real node did to its machine, whether or not its kubelet runs."""

import asyncio
import logging
from pathlib import Path

from wherry.clock import RealClock
from wherry.host import processes, slices
from wherry.host.cgroups import Cgroups
from wherry.host.mounts import remove_tree, unmount_all
from wherry.kubelet.container.runtime import RuntimeFailure, progress
from wherry.kubelet.cri import messages as m
from wherry.kubelet.cri.client import EXITED, OWNER, READY, RUNNING, Cri
from wherry.kubelet.kuberuntime import bandwidth
from wherry.kubelet.kuberuntime.shutdown import stop_pods
from wherry.kubelet.layout import Layout
from wherry.kubelet.runtimes.daemon import Containerd, shims_of
from wherry.tasks import Tasks

log = logging.getLogger(__name__)


async def clean_up(layout: Layout, socket: Path, *, is_own: bool, gracefully: bool) -> None:
    with Cri(socket) as cri:
        containerd = Containerd(layout, cri, Tasks(RealClock()))
        try:
            if is_own and (layout.shortcut.is_symlink() or _has_sandboxes(layout)):
                await containerd.ensure_running()
                await _remove_pods(cri, layout, gracefully, kept=await _ended_unseen(cri, layout))
            elif not is_own and any(layout.pods.glob("*")):
                await _remove_pods(cri, layout, gracefully, kept=set())
        except RuntimeFailure as failure:
            log.warning("the containers are killed without the runtime's help: %s", failure)
    await containerd.stop()
    drivers = slices.of_each_driver()
    for cgroups in drivers:
        for pid in cgroups.kill(layout.cgroup):
            await processes.exit_of(pid)
    for shim in shims_of(layout):
        await processes.end(shim, 0)
    for cgroups in drivers:
        cgroups.remove(layout.cgroup)
    await bandwidth.release(layout.name)
    _clear_files(layout)


async def remove_all_pods(layout: Layout) -> None:
    """Kill and remove every pod of a node whose kubelet has stopped. Its containerd goes on."""
    cgroups = Cgroups()
    for pid in cgroups.kill(layout.cgroup):  # The runtime would start a program for each kill.
        await processes.exit_of(pid)
    with Cri(layout.socket) as cri:
        while sandboxes := await cri.sandboxes({OWNER: layout.name}):  # One that was being made shows late.
            # containerd stops a sandbox as it removes it, so a stop of our own would undo its network twice.
            requests = (m.RemovePodSandboxRequest(pod_sandbox_id=each.id) for each in sandboxes)
            removals = (cri.call(request, m.RemovePodSandboxResponse) for request in requests)
            if any(isinstance(each, Exception) for each in await asyncio.gather(*removals, return_exceptions=True)):
                await _remove_pods(cri, layout, False, kept=set())  # A container may have been about to start.
    cgroups.remove(layout.cgroup)
    await bandwidth.release(layout.name)


def _has_sandboxes(layout: Layout) -> bool:
    return any(layout.containerd.glob("root/io.containerd.grpc.v1.cri/sandboxes/*"))


async def _ended_unseen(cri: Cri, layout: Layout) -> set[str]:
    """Return the sandboxes whose containers ended by themselves, and that no kubelet has stopped since."""
    containers = await cri.containers({OWNER: layout.name})
    ended = {each.pod_sandbox_id for each in containers if each.state == EXITED}
    ended -= {each.pod_sandbox_id for each in containers if each.state == RUNNING}
    return {each.id for each in await cri.sandboxes({OWNER: layout.name}) if each.state == READY and each.id in ended}


async def _remove_pods(cri: Cri, layout: Layout, gracefully: bool, kept: set[str]) -> None:
    """Remove the node's sandboxes.

    Those in `kept` are only stopped, so that the next kubelet learns how they ended, and runs no Job twice.
    """
    if gracefully:
        await stop_pods(cri, layout, Tasks(RealClock()), progress.info)
    sandboxes = await cri.sandboxes({OWNER: layout.name})
    await asyncio.gather(*(cri.stop_sandbox(each.id) for each in sandboxes if each.id in kept))
    await asyncio.gather(*(cri.remove_sandbox(each.id) for each in sandboxes if each.id not in kept))


def _clear_files(layout: Layout) -> None:
    for folder in (layout.kubelet, layout.directory, layout.containerd_state):
        unmount_all(folder)
    remove_tree(layout.containerd_state)
    remove_tree(layout.directory / "addresses")
    layout.shortcut.unlink(missing_ok=True)
