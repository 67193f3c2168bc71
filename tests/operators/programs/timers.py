"""Prints the time every hour, by each way to wait."""

import asyncio
import queue
import select
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from datetime import UTC, datetime

START = time.monotonic()


def note(way):
    print(way, f"{datetime.now(UTC):%F %T.%f}", time.strftime("%T", time.gmtime()), time.monotonic() - START)


def get(line):
    with suppress(queue.Empty):
        line.get(timeout=3600)


def repeat(way, sleep):
    while True:
        sleep()
        note(way)


async def main():
    while True:
        for _ in range(10):
            await asyncio.sleep(359.9)
            await asyncio.to_thread(time.sleep, 0.1)
        note("asyncio")


WAYS = {
    "sleep": lambda: time.sleep(3600),
    "event": lambda: threading.Event().wait(3600),
    "queue": lambda: get(queue.Queue()),
    "simple-queue": lambda: get(queue.SimpleQueue()),
    "join": lambda: threading.main_thread().join(3600),
    "select": lambda: select.select([], [], [], 3600),
    "future": lambda: wait([ThreadPoolExecutor().submit(threading.Event().wait)], 3600),
}
for each in WAYS.items():
    threading.Thread(target=repeat, args=each).start()
asyncio.run(main())
