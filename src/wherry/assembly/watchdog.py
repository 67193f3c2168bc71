"""Speaks to systemd by the protocol of `sd_notify`: that the process is ready, and that it is still alive."""

import asyncio
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress


def notify(state: bytes) -> None:
    """Tell systemd of a state, if it has started this process and listens."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.setblocking(False)
            systemd.sendto(state, f"\0{address[1:]}" if address[0] == "@" else address)


def _interval() -> float:
    """Return half of the unit's `WatchdogSec`, or 0 if it has none or means another process."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    is_ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
    return int(microseconds) / 2e6 if is_ours and microseconds.isdecimal() else 0


@contextmanager
def answering_watchdog() -> Iterator[None]:
    """Answer from the event loop, on which every part runs. If that is stuck, systemd restarts the process."""
    if not (seconds := _interval()):
        yield
        return
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def answer() -> None:
        nonlocal timer
        notify(b"WATCHDOG=1")
        timer = loop.call_later(seconds, answer)

    timer = loop.call_later(0, answer)
    try:
        yield
    finally:
        timer.cancel()
