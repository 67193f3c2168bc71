"""Controls the process's heap.

glibc keeps the memory that Python has freed, unless it is asked. Other C libraries lack those calls.
"""

import atexit
import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

_M_ARENA_MAX = -8


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def trim() -> None:
    with suppress(AttributeError, TypeError):
        _library().malloc_trim(0)


def collect_seldom() -> None:
    """Set up a process that is wherry's own. Its objects hold few cycles, so a search for them finds little."""
    gc.set_threshold(max(gc.get_threshold()[0], 20_000), 20, 20)
    atexit.register(gc.freeze)  # Or Python would walk the whole heap several times as it ends.


@contextmanager
def collector_paused() -> Iterator[None]:
    """Look for no cycles while much is made that will stay, and then count all of it as old."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # It all goes to the oldest generation, without being searched.
        gc.enable()


def share_among_threads() -> None:
    """A thread's own heap is never given back whole, and gains nothing while threads take turns."""
    with suppress(AttributeError, TypeError):
        _library().mallopt(_M_ARENA_MAX, 1)
