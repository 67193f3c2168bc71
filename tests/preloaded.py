"""What the forks of `tests.forking` find imported and computed."""

import asyncio
import gc

import aiohttp.web  # noqa: F401
import anyio.pytest_plugin  # noqa: F401
import pytest  # noqa: F401
import pytest_asyncio  # noqa: F401
import uvloop  # noqa: F401
import xdist.plugin  # noqa: F401

import wherry.api.codecs.yaml
import wherry.cli.process
import wherry.cluster.cluster
import wherry.daemon.planning
import wherry.daemon.server
import wherry.server.http.assembly
import wherry.testing.plugin


async def fill_caches():
    async with wherry.AsyncCluster(virtual_time=True):
        pass


asyncio.run(fill_caches())
gc.collect()
gc.freeze()
gc.set_threshold(300_000, 20, 20)
