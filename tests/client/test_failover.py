"""A node's client changes certificates under its callers."""

import asyncio
import base64
from contextlib import aclosing

import pytest
from aiohttp import web

from tests.serving import backend
from wherry import ApiError
from wherry.api.requests import User
from wherry.api.types.core import Node
from wherry.client.failover import FailoverClient
from wherry.clock import RealClock
from wherry.pki.keyring import Keyring
from wherry.pki.kubeconfig import Kubeconfig
from wherry.tasks import Tasks


async def test_a_new_certificate_lets_a_call_finish_and_ends_the_watches():
    asked, may_answer, authority = asyncio.Queue(), asyncio.Event(), Keyring().authority()

    async def handle(request):
        asked.put_nowait(request.path)
        await (asyncio.Event() if "watch" in request.query else may_answer).wait()
        return web.json_response({"metadata": {"name": "one"}})

    async with backend(handle, client_authority=authority.certificate) as server:
        config = Kubeconfig(f"https://127.0.0.1:{server.port}", base64.b64decode(server.ca_bundle))
        client = FailoverClient(config, Tasks(RealClock()), "kubelet")
        async with aclosing(client.watch(Node, since="1")) as changes:
            watching, getting = asyncio.ensure_future(anext(changes)), asyncio.create_task(client.get(Node, "one"))
            assert {await asked.get(), await asked.get()} == {"/api/v1/nodes", "/api/v1/nodes/one"}

            new = authority.for_client(User("system:node:one"))
            presenting = asyncio.create_task(client.present(new.certificate, new.key))
            later = asyncio.create_task(client.get(Node, "one"))
            await asked.get()
            may_answer.set()

            assert (await getting).metadata.name == (await later).metadata.name == "one"
            await presenting
            with pytest.raises(ApiError, match="no answer"):
                await watching
        await client.close()
