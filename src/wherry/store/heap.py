"""The C library keeps the memory that Python has freed, unless it is asked."""

import ctypes
from contextlib import suppress


def give_back() -> None:
    with suppress(AttributeError, TypeError):  # Only glibc has it, and only glibc needs it.
        ctypes.CDLL(None).malloc_trim(0)
