"""A long-running server forgets old changes, but for the last few of each resource."""

from datetime import UTC, datetime, timedelta

from tests.securing import MAPS, manifest, status
from tests.serving import serving
from wherry.clock import VirtualClock
from wherry.cluster.ageing import age


async def test_changes_are_kept_for_five_minutes_and_the_last_ones_for_longer():
    async with serving(clock=(clock := VirtualClock(datetime(2030, 1, 1, tzinfo=UTC)))) as api:
        tasks = api.running.tasks
        tasks.spawn(age(api.running.server.store, tasks), "ageing")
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
