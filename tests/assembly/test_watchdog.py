"""systemd's watchdog."""

import asyncio
import os
import socket
import sys

import pytest

from wherry.assembly.process import run_until_stopped

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="systemd runs only on Linux")


@pytest.fixture
def systemd(monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("")
        listener.setblocking(False)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{listener.getsockname()[1:].decode()}")
        monkeypatch.setenv("WATCHDOG_USEC", "2000")
        yield listener


async def run(step):
    stopping = asyncio.Event()

    async def work(_tasks, _stack):
        await step()
        stopping.set()

    await run_until_stopped(work, stopping)


async def test_a_running_process_answers_again_and_again(systemd, monkeypatch):
    async def listen():
        for _ in range(3):
            assert await asyncio.get_running_loop().sock_recv(systemd, 64) == b"WATCHDOG=1"

    monkeypatch.setenv("WATCHDOG_PID", str(os.getpid()))
    await run(listen)


async def test_a_child_does_not_answer_for_its_parent(systemd, monkeypatch):
    monkeypatch.setenv("WATCHDOG_PID", str(os.getppid()))
    await run(lambda: asyncio.sleep(0))
    with pytest.raises(BlockingIOError):
        systemd.recv(64)
