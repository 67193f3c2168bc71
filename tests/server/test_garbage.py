"""A request leaves no cycle behind. The server seldom looks for them, and each would keep its objects in memory."""

import gc
from contextlib import suppress

import pytest

from tests.builders import config_map
from tests.securing import MAPS
from wherry import ApiError
from wherry.api.types.core import ConfigMap
from wherry.server.call import Call


async def refused_write(api):
    await api.call("POST", MAPS, config_map("Not A Name"), expect=422)


async def missing_object(api):
    await api.call("GET", f"{MAPS}/missing", expect=404)


async def ended_watch(api):
    async with api.http.get(f"{MAPS}?watch=true&allowWatchBookmarks=true&timeoutSeconds=1") as response:
        assert b"BOOKMARK" in await response.read()


async def failure_among_others(api):
    with suppress(ApiError):
        await api.running.tasks.gather(api.running.client.get(ConfigMap, name, "default") for name in "ab")


@pytest.mark.parametrize("ask", [refused_write, missing_object, ended_watch, failure_among_others])
@pytest.mark.waits
async def test_a_request_is_freed_without_the_cycle_collector(api, ask):
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        await ask(api)
        await api.call("GET", "/version")  # A connection holds its last request.
        await api.running.tasks.settle()
        gc.collect()
        assert not [each for each in gc.garbage if isinstance(each, Call)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
