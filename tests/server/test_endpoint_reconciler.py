import copy
from datetime import UTC, datetime, timedelta

from tests.serving import serving
from wherry.api.types.core import Endpoints
from wherry.api.types.discovery import EndpointSlice
from wherry.clock import VirtualClock
from wherry.server.resources.endpoint_reconciler import LeaseEndpointReconciler


async def test_a_server_that_falls_silent_leaves_the_endpoints_after_its_lease():
    clock = VirtualClock(datetime(2025, 1, 1, tzinfo=UTC))
    async with serving(clock=clock) as api:
        server, client, tasks = api.running.server, api.running.client, api.running.tasks

        async def listed_after(seconds):
            until = clock.now() + timedelta(seconds=seconds)
            await tasks.settle()
            while clock.step(until):
                await tasks.settle()
            (subset,) = (await client.get(Endpoints, "kubernetes")).subsets
            endpoints = (await client.get(EndpointSlice, "kubernetes")).endpoints
            assert [each.addresses[0] for each in endpoints] == [each.ip for each in subset.addresses]
            return [each.ip for each in subset.addresses]

        mortal = copy.copy(server)
        mortal.tasks = tasks.scope()
        await LeaseEndpointReconciler(server, "one", ("192.0.2.1", 6443)).begin()
        await LeaseEndpointReconciler(mortal, "two", ("192.0.2.2", 6443)).begin()
        assert await listed_after(60) == ["192.0.2.1", "192.0.2.2"]

        await mortal.tasks.stop()
        assert await listed_after(10) == ["192.0.2.1", "192.0.2.2"]
        assert await listed_after(10) == ["192.0.2.1"]
