"""Waits in real time, which hold `settle` up."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

from wherry.clock import RealClock


class HasDescriptor(Protocol):
    def fileno(self) -> int: ...


def real_seconds() -> float:
    return RealClock().now().timestamp()


@contextmanager
def reading(files: Iterable[HasDescriptor], on_readable: Callable[[], object]) -> Iterator[None]:
    loop, descriptors = asyncio.get_running_loop(), [file.fileno() for file in files]
    for descriptor in descriptors:
        loop.add_reader(descriptor, on_readable)
    try:
        yield
    finally:
        for descriptor in descriptors:
            loop.remove_reader(descriptor)


async def pause(seconds: float, *files: HasDescriptor) -> None:
    """Wait for so long, or until one of the files is readable."""
    over = asyncio.Event()
    timer = RealClock().call_later(seconds, over.set)
    try:
        with reading(files, over.set):
            await over.wait()
    finally:
        timer.cancel()
