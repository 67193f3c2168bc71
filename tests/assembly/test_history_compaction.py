"""A long-running server packs old changes, and forgets all but the last few of each resource."""

import gc
from datetime import UTC, datetime, timedelta

from msgspec.structs import astuple

from tests.securing import MAPS, manifest, status
from tests.serving import serving
from wherry.assembly.memory import compact_history
from wherry.clock import VirtualClock
from wherry.store.entry import Entry, Transition


def entries_in_memory():
    """The cycle collector lists no entry or change, and perhaps no dict that holds only those."""
    held = gc.get_referents(*gc.get_objects())
    held += [value for each in held if type(each) is dict and not gc.is_tracked(each) for value in each.values()]
    held += [part for each in held if type(each) is Transition for part in astuple(each)]
    return [each for each in held if type(each) is Entry]


async def test_changes_are_kept_for_five_minutes_and_the_last_ones_for_longer():
    async with serving(clock=(clock := VirtualClock(datetime(2030, 1, 1, tzinfo=UTC)))) as api:
        tasks = api.running.tasks
        tasks.spawn(compact_history(api.running.server.store, tasks), "ageing")
        made = [await api.call("POST", MAPS, manifest("v1", "ConfigMap", f"map-{number}")) for number in range(210)]

        async def after(minutes):
            until = clock.now() + timedelta(minutes=minutes)
            while clock.step(until):
                await tasks.settle()
            versions = (made[number]["metadata"]["resourceVersion"] for number in (0, 20))
            return [
                await status(api.http, "GET", f"{MAPS}?resourceVersionMatch=Exact&resourceVersion={each}")
                for each in versions
            ]

        assert await after(5) == [200, 200]
        assert await after(2) == [410, 200]


async def test_a_deleted_object_soon_leaves_memory_and_its_history_can_still_be_read():
    async with serving(clock=(clock := VirtualClock(datetime(2030, 1, 1, tzinfo=UTC)))) as api:
        tasks, store = api.running.tasks, api.running.server.store
        await api.call("POST", MAPS, manifest("v1", "ConfigMap", "brief", data={"a": "b"}))
        await api.call("DELETE", f"{MAPS}/brief")
        told = await api.call("GET", f"{MAPS}/brief?history=true")
        tasks.spawn(compact_history(store, tasks), "ageing")

        async def is_in_memory_after(seconds):
            await tasks.settle()
            until = clock.now() + timedelta(seconds=seconds)
            while clock.step(until):
                await tasks.settle()
            return any(each.object.metadata.name == "brief" for each in entries_in_memory())

        assert await is_in_memory_after(0)
        assert not await is_in_memory_after(20)
        assert await api.call("GET", f"{MAPS}/brief?history=true") == told
        assert not await is_in_memory_after(10)
