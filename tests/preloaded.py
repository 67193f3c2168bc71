"""What the forks of `tests.forking` find imported and computed."""

import asyncio
import gc

import aiohttp.web  # noqa: F401
import pytest  # noqa: F401
import pytest_asyncio  # noqa: F401
import uvloop  # noqa: F401
import xdist.plugin  # noqa: F401

import wherry.api.codecs.yaml
import wherry.cli
import wherry.cli.process
import wherry.client.remote
import wherry.cluster.cluster
import wherry.daemon.planning
import wherry.daemon.server
import wherry.datadir.backup.creating
import wherry.datadir.stranded_volumes
import wherry.pki.tokens
import wherry.rootless.access
import wherry.server.http.assembly
import wherry.server.rest.archive
import wherry.testing.plugin
from tests.builders import deployment, service


async def fill_caches():
    wherry.cli.parser()
    async with wherry.AsyncCluster(virtual_time=True, apply=[deployment("web"), service("web")]) as cluster:
        await cluster.what_if(lose="node-1")  # Its copy decodes what is stored, as a restart does.


asyncio.run(fill_caches())
gc.collect()
gc.freeze()
gc.set_threshold(300_000, 20, 20)
