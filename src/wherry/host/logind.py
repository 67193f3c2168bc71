"""Delays a shutdown of the machine through systemd-logind, and tells when one begins. It raises OSError."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from wherry.host.dbus import Interface
from wherry.host.processes import search_path

_SERVICE = "org.freedesktop.login1"
_PROPERTIES = Interface(_SERVICE, "/org/freedesktop/login1", "org.freedesktop.DBus.Properties")
_COMMAND = (
    *("setpriv", "--pdeathsig", "TERM"),
    *("systemd-inhibit", "--what=shutdown", "--mode=delay", "--who=wherry", "--why=Its pods are stopping"),
    *("busctl", "monitor", "--json=short", f"--match=type='signal',sender='{_SERVICE}',member='PrepareForShutdown'"),
)


async def _property(name: str) -> Any:
    reply = await asyncio.to_thread(_PROPERTIES.call, "Get", "ss", f"{_SERVICE}.Manager", name)
    return reply[0]["data"]


async def longest_delay() -> float:
    """Return for how many seconds logind lets a shutdown be delayed."""
    return int(await _property("InhibitDelayMaxUSec")) / 10**6


@asynccontextmanager
async def delaying_shutdown() -> AsyncIterator[Callable[[], Awaitable[None]]]:
    """Delay any shutdown until the block ends, and yield a function that waits for one."""
    pipe = asyncio.subprocess.PIPE
    monitor = await asyncio.create_subprocess_exec(*_COMMAND, stdout=pipe, stderr=pipe, env={"PATH": search_path()})

    async def shutdown() -> None:
        assert monitor.stdout
        assert monitor.stderr
        while not await _property("PreparingForShutdown"):  # A signal only tells us to ask, as anyone can send one.
            if not await monitor.stdout.readline():
                raise OSError(" ".join((await monitor.stderr.read()).decode(errors="replace").split()))

    try:
        yield shutdown
    finally:
        with suppress(ProcessLookupError):
            monitor.terminate()
        await monitor.wait()
