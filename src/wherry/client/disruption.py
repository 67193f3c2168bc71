"""Deletes a pod for a reason that is not its owner's."""

from datetime import datetime

from wherry.api.pods import disrupted
from wherry.api.types.core import Pod
from wherry.client.base import Client, ignoring


async def disrupt(client: Client, pod: Pod, reason: str, message: str, now: datetime) -> None:
    """Say why in the pod's status, where a Job's failure policy reads it, and then delete the pod."""
    with ignoring("NotFound"):
        await client.patch_from(pod, disrupted(pod, reason, message, now), "status")
    await client.delete(pod)
