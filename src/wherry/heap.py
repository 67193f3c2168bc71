"""glibc keeps the memory that Python has freed, unless it is asked. Other C libraries lack these calls."""

import ctypes
from contextlib import suppress
from functools import cache

_M_ARENA_MAX = -8


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def trim() -> None:
    with suppress(AttributeError, TypeError):
        _library().malloc_trim(0)


def share_among_threads() -> None:
    """A thread's own heap is never given back whole, and gains nothing while threads take turns."""
    with suppress(AttributeError, TypeError):
        _library().mallopt(_M_ARENA_MAX, 1)
