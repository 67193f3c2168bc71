"""Stops a machine's pods in good order when the machine is about to go down."""

import asyncio
import os
import signal
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from wherry.tasks import Tasks


def stop_pods_on_signal(tasks: Tasks, shut_downs: Sequence[Callable[[], Coroutine[Any, Any, None]]]) -> None:
    """At SIGPWR, each of these runs to its end, and then the process stops as it does at SIGTERM."""

    async def shut_down() -> None:
        await tasks.gather(each() for each in shut_downs)
        os.kill(os.getpid(), signal.SIGTERM)

    asyncio.get_running_loop().add_signal_handler(signal.SIGPWR, lambda: tasks.spawn(shut_down(), "shutdown"))
