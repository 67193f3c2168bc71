"""Runs work on a volume's files. A network filesystem can hang for good, so this work shares no pool of threads."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

R = TypeVar("R")


def in_own_thread(work: Callable[[], R]) -> asyncio.Future[R]:
    """Start the work. Its thread goes on if the future is cancelled, and does not keep the process from ending."""
    outcome: Future[R] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:  # noqa: BLE001
            outcome.set_exception(error)

    threading.Thread(target=run, name="volume", daemon=True).start()
    return asyncio.wrap_future(outcome)
