"""Empties a node by eviction and gives it back. Its taint is the only record, so a restart carries on."""

from datetime import UTC, datetime, timedelta

from wherry.addons.autoscaler.shrinking import HOLDS_VOLUME, Tenancy
from wherry.api.errors import ApiError
from wherry.api.types.core import Node, Pod
from wherry.api.types.meta import DeleteOptions, Preconditions
from wherry.api.types.policy import Eviction
from wherry.client.context import Context
from wherry.client.events import Events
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
    def __init__(self, context: Context, events: Events, cloud: Cloud, longest: timedelta) -> None:
        self._client, self._clock = context.client, context.clock
        self._events, self._cloud, self._longest = events, cloud, longest

    async def begin(self, tenancy: Tenancy) -> None:
        node, moment = tenancy.node, str(int(self._clock.now().timestamp()))
        await self._client.change(node, marks.tainted(node, marks.LEAVING, moment))
        self._events.note(node, "ScaleDown", f"The cluster can do without it, so it leaves {tenancy.group.name}")

    async def go_on(self, tenancy: Tenancy, since: datetime) -> datetime | None:
        """Returns when to look again, if nothing happens before."""
        node, now, deadline = tenancy.node, self._clock.now(), since + _NOTICE + self._longest
        if why := tenancy.obstacle() or ("it took too long" if now >= deadline else ""):
            await self._client.change(node, marks.untainted(node, marks.LEAVING))
            self._events.warn(node, "ScaleDownFailed", f"The node stays after all: {why}")
            return None
        if now < since + _NOTICE:
            return since + _NOTICE
        if tenancy.tenants:
            troubles = [await self._evict(pod) for pod in tenancy.movers]
            return min(now + _RETRY, deadline) if any(troubles) else deadline
        try:
            return None if await self.remove_if_empty(tenancy) else now + _NOTICE
        except CloudFailure as failure:
            self._events.warn(node, "ScaleDownFailed", failure.message)
            return min(now + _RETRY, deadline)

    async def remove_if_empty(self, tenancy: Tenancy) -> bool:
        """This cannot be undone, so the server is asked and not the cache. Raises CloudFailure."""
        pods = await self._client.list(Pod, fields=f"spec.nodeName={tenancy.name}")
        if replace(tenancy, pods=pods.items).tenants:
            return False
        if tenancy.has_volumes:
            self._events.warn(tenancy.node, "ScaleDownFailed", f"The node stays: {HOLDS_VOLUME}")
            return False
        await self._cloud.remove_instance(tenancy.group.name, tenancy.node.spec.provider_id)
        await self._client.delete(tenancy.node)
        return True

    async def _evict(self, pod: Pod) -> bool:
        """Whether it was refused. A budget's change is an event, but that of a webhook's mind is not."""
        eviction = Eviction(delete_options=DeleteOptions(preconditions=Preconditions(uid=pod.metadata.uid)))
        try:
            await self._client.post(pod, "eviction", eviction)
        except ApiError as error:
            if error.code not in (404, 409, 429):
                self._events.warn(pod, "ScaleDownFailed", f"Its eviction was refused: {error}")
            return True
        self._events.note(pod, "ScaleDown", "Evicted, so that its node can be removed")
        return False
