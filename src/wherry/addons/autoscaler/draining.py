"""Empties a node by eviction and gives it back. Its taint is the only record, so a restart carries on."""

from datetime import UTC, datetime, timedelta

from wherry.addons.autoscaler.scale_down import HOLDS_VOLUME, ScaleDownCandidate
from wherry.api.errors import ApiError
from wherry.api.types.core import Node, Pod
from wherry.api.types.meta import DeleteOptions, Preconditions
from wherry.api.types.policy import Eviction
from wherry.client.context import Context
from wherry.client.events import EventRecorder
from wherry.cloud import marks
from wherry.cloud.guard import Cloud, CloudFailure
from wherry.frozen import replace

_NOTICE = timedelta(seconds=5)  # For a scheduler to see the taint, and for its last bindings to land.
_RETRY = timedelta(seconds=30)


def leaving_since(node: Node) -> datetime | None:
    taint = marks.taint_of(node, marks.LEAVING)
    if not taint:
        return None
    is_time = taint.value.isdecimal() and len(taint.value) <= 10
    return datetime.fromtimestamp(int(taint.value) if is_time else 0, UTC)


class Drains:
    def __init__(self, context: Context, events: EventRecorder, cloud: Cloud, longest: timedelta) -> None:
        self._client = context.client
        self._clock = context.clock
        self._events = events
        self._cloud = cloud
        self._longest = longest

    async def begin(self, candidate: ScaleDownCandidate) -> None:
        node = candidate.node
        moment = str(int(self._clock.now().timestamp()))
        await self._client.patch_from(node, marks.tainted(node, marks.LEAVING, moment))
        self._events.note(node, "ScaleDown", f"The cluster can do without it, so it leaves {candidate.group.name}")

    async def continue_drain(self, candidate: ScaleDownCandidate, since: datetime) -> datetime | None:
        """Take a drain's next step, and return when to look again if nothing happens before."""
        node = candidate.node
        now = self._clock.now()
        deadline = since + _NOTICE + self._longest
        if why := candidate.problem() or ("it took too long" if now >= deadline else ""):
            await self._client.patch_from(node, marks.untainted(node, marks.LEAVING))
            self._events.warn(node, "ScaleDownFailed", f"The node stays after all: {why}")
            return None
        if now < since + _NOTICE:
            return since + _NOTICE
        if candidate.workload_pods:
            troubles = [await self._evict(pod) for pod in candidate.pods_to_move]
            return min(now + _RETRY, deadline) if any(troubles) else deadline
        try:
            return None if await self.remove_if_empty(candidate) else now + _NOTICE
        except CloudFailure as failure:
            self._events.warn(node, "ScaleDownFailed", failure.message)
            return min(now + _RETRY, deadline)

    async def remove_if_empty(self, candidate: ScaleDownCandidate) -> bool:
        """Remove the node if it is empty, and tell whether it was.

        This cannot be undone, so the server is asked and not the cache. Raises CloudFailure.
        """
        pods = await self._client.list(Pod, fields=f"spec.nodeName={candidate.name}")
        if replace(candidate, pods=pods.items).workload_pods:
            return False
        if candidate.has_volumes:
            self._events.warn(candidate.node, "ScaleDownFailed", f"The node stays: {HOLDS_VOLUME}")
            return False
        await self._cloud.remove_instance(candidate.group.name, candidate.node.spec.provider_id)
        await self._client.delete(candidate.node)
        return True

    async def _evict(self, pod: Pod) -> bool:
        """Evict a pod, and tell whether that was refused.

        A budget's change wakes the loop, but a webhook's does not.
        """
        eviction = Eviction(delete_options=DeleteOptions(preconditions=Preconditions(uid=pod.metadata.uid)))
        try:
            await self._client.post(pod, "eviction", eviction)
        except ApiError as error:
            if error.code not in (404, 409, 429):
                self._events.warn(pod, "ScaleDownFailed", f"Its eviction was refused: {error}")
            return True
        self._events.note(pod, "ScaleDown", "Evicted, so that its node can be removed")
        return False
