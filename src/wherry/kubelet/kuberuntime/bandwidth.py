"""Holds a pod to its bandwidth annotations, by token buckets on the node's side of its link.

The CNI plugin for this would run for every pod, and containerd gives it a burst of 512 MiB.
"""

import hashlib
import json
import socket
from collections.abc import Mapping

from wherry.api.quantity import Quantity
from wherry.api.types.core import Pod
from wherry.host.processes import output_of, run

_BURST_SECONDS = 0.1
_SMALLEST_BURST, _LARGEST_BURST = 2**14, 2**30  # Bytes.


def rates_of(pod: Pod) -> dict[str, int]:
    """Return the bits a second that a pod may receive (`ingress`) and send (`egress`). Raises ValueError."""
    notes = pod.metadata.annotations
    stated = {way: notes.get(f"kubernetes.io/{way}-bandwidth") for way in ("ingress", "egress")}
    rates = {way: Quantity.parse(text).value for way, text in stated.items() if text is not None}
    if not all(10**3 <= rate <= 10**15 for rate in rates.values()):
        raise ValueError("a bandwidth must be from 1k to 1P")
    return rates


def _queue_name(node: str, uid: str) -> str:
    """Name the link that queues what a pod sends. Without a UID, give the start of the names of all the node's."""
    of_pod = hashlib.sha256(uid.encode()).hexdigest()[:7] if uid else ""
    return f"wb{node[-6:]}{of_pod}"


async def _limit(link: str, rate: int) -> None:
    burst = min(max(int(rate / 8 * _BURST_SECONDS), _SMALLEST_BURST), _LARGEST_BURST)
    bucket = ("tbf", "rate", f"{rate}bit", "burst", str(burst), "latency", "25ms")
    await output_of("tc", "qdisc", "replace", "dev", link, "root", *bucket)


async def shape(node: str, uid: str, address: str, rates: Mapping[str, int]) -> None:
    """Limit the traffic of the pod that has an address. It is safe to repeat, and raises OSError."""
    link = json.loads(await output_of("ip", "-json", "route", "get", address))[0]["dev"]
    if not link.startswith("veth"):
        raise OSError(f"{address} has no link of its own")
    if "ingress" in rates:
        await _limit(link, rates["ingress"])
    if "egress" in rates:  # The kernel can queue only what leaves a link, so this takes a second one.
        queue = _queue_name(node, uid)
        await run("tc", "qdisc", "delete", "dev", link, "ingress")
        await release(node, uid)
        await output_of("ip", "link", "add", queue, "up", "type", "ifb")
        await _limit(queue, rates["egress"])
        await output_of("tc", "qdisc", "add", "dev", link, "ingress")
        redirect = f"protocol all u32 match u32 0 0 action mirred egress redirect dev {queue}"
        await output_of("tc", "filter", "add", "dev", link, "ingress", *redirect.split())


async def release(node: str, uid: str = "") -> None:
    """Remove what does not go with a pod's own link. Without a UID, do so for all of the node's pods."""
    start = _queue_name(node, uid)
    for _, name in socket.if_nameindex():
        if name.startswith(start):
            await output_of("ip", "link", "delete", name)
