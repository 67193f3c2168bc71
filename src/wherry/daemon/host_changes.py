"""Notices when the machine changes under a running wherry, which then starts its parts afresh.

Certificates, tokens, leases and the node's address all rest on the time and the addresses found at the start. A new
start takes under a second and no container feels it, so that is simpler than mending each, and cannot miss one.
"""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterable
from datetime import timedelta

from wherry.clock import RealClock
from wherry.kubelet.kubelet import Kubelet
from wherry.tasks import Tasks

log = logging.getLogger(__name__)
_LOOK_SECONDS = 3
_JUMP = timedelta(seconds=30)


def _lost(addresses: Collection[str]) -> str:
    if not addresses:
        return ""
    from wherry.host.facts import has_address

    return next((f"the machine no longer has the address {each}" for each in addresses if not has_address(each)), "")


async def wait_for_host_change(kubelets: Iterable[Kubelet], has_moved: Callable[[], bool] = bool) -> None:
    """Return once the clock has jumped, the machine has lost the address of one of these kubelets, or `has_moved`."""
    addresses = [ip for kubelet in kubelets if not kubelet.runtime.is_simulated for ip in kubelet.runtime.machine().ips]
    clock, steady = RealClock(), asyncio.get_running_loop().time
    while True:
        expected = clock.now() - timedelta(seconds=steady())
        await Tasks(clock).sleep(_LOOK_SECONDS)
        jump = clock.now() - timedelta(seconds=steady()) - expected
        why = f"the clock moved by {jump}, or the machine slept" if abs(jump) > _JUMP else _lost(addresses)
        if not why and has_moved():
            why = "the machine has another address"
        if why:
            log.warning("%s. wherry starts its parts afresh", why)
            return


async def wait_for_pod_range(kubelets: Iterable[Kubelet]) -> None:
    """Return once a real node that started without a range for its pods has been given one."""
    for kubelet in kubelets:
        if not (kubelet.settings.pod_cidr or kubelet.runtime.is_simulated):
            await kubelet.pod_cidr_assigned()
            log.info("the node has the range %s. wherry starts its parts afresh", ",".join(kubelet.pod_cidrs))
            return
    await asyncio.Event().wait()
