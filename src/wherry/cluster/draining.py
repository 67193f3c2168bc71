"""Drains a node, as `kubectl drain --ignore-daemonsets --force` does."""

import asyncio

from wherry.api.errors import ApiError
from wherry.api.types.core import Pod
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.policy import Eviction
from wherry.assembly.draining import cordon, stays
from wherry.client.base import Client
from wherry.server.api import ApiServer
from wherry.server.call import Call, Outcome
from wherry.tasks import Signal


async def _evict(client: Client, pod: Pod) -> str:
    """Ask for a pod's eviction, and return why it was refused for now, if it was."""
    try:
        await client.post(pod, "eviction", Eviction(metadata=ObjectMeta(name=pod.key[1], namespace=pod.key[0])))
    except ApiError as error:
        if error.code not in (404, 429):
            raise
        return " ".join([error.message, *(cause.message for cause in error.causes)]) if error.code == 429 else ""
    return ""


async def drain(server: ApiServer, client: Client, name: str, seconds: float, *, until_gone: bool) -> None:
    """Cordon a node and evict its pods, as their budgets allow. Raises TimeoutError after so many real seconds."""
    await cordon(client, name, is_cordoned=True)
    listing = await client.list(Pod, fields=f"spec.nodeName={name}")
    left = {pod.key: pod.metadata.uid for pod in listing.items if not stays(pod)}
    obstacles: dict[str, str] = {}
    changed = Signal(server.tasks)

    def note(call: Call, _: Outcome) -> None:
        if call.request.resource.plural in ("pods", "poddisruptionbudgets"):
            changed.set()

    async def is_drained() -> bool:
        nonlocal obstacles
        found = {}
        for (namespace, pod_name), uid in left.items():
            pod = server.registry.peek(Pod, pod_name, namespace)
            if pod and pod.metadata.uid == uid:
                refusal = "" if pod.is_terminating else await _evict(client, pod)
                if refusal or until_gone:
                    found[f"{namespace}/{pod_name}"] = refusal or "It is still terminating"
        obstacles = found
        return not found

    server.on_write.append(note)
    try:
        if not await is_drained():
            async with asyncio.timeout(seconds):
                while not await is_drained():
                    await changed.wait()
    except TimeoutError:
        lines = "".join(f"\n  Pod {pod}: {why}" for pod, why in obstacles.items())
        raise TimeoutError(f"node {name} was not drained in {seconds:g} seconds.{lines}") from None
    finally:
        server.on_write.remove(note)
