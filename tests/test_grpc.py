"""A gRPC call that fails leaves the task that made it as it was."""

import asyncio

import pytest

from wherry.wire.grpc import Connection, GrpcError, serving

METHOD = "/test.Service/Hang"


@pytest.fixture
def arrived():
    return asyncio.Event()


@pytest.fixture
async def connection(tmp_path, arrived):
    async def hang(_):
        arrived.set()
        await asyncio.Event().wait()

    async with serving(tmp_path / "socket", {METHOD: hang}):
        with Connection(tmp_path / "socket") as connection:
            yield connection


@pytest.fixture(params=["send", "follow"])
def call(request, connection):
    if request.param == "send":
        return lambda: connection.send(METHOD, b"")
    return lambda: connection.follow(METHOD, b"", print)


async def test_a_broken_call_does_not_mark_its_caller_as_cancelled(connection, call, arrived):
    """Before Python 3.11.3, the next timeout of such a task ends it without a word."""

    async def caller():
        with pytest.raises(GrpcError, match="cannot reach"):
            await call()
        return asyncio.current_task().cancelling()

    task = asyncio.create_task(caller())
    await arrived.wait()
    connection.close()

    assert await task == 0


async def test_a_caller_that_is_cancelled_just_as_its_call_breaks_ends(connection, call, arrived):
    task = asyncio.create_task(call())
    await arrived.wait()
    connection.close()
    task.cancel()

    await asyncio.wait([task])
    assert task.cancelled()
