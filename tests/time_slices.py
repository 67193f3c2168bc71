"""A plugin that lets each process of the tests keep its core for longer.

Linux switches between busy processes every few milliseconds, and each then finds the CPU's cache cold.
"""

import ctypes
import os
import platform
import struct
import sys

_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}.get(platform.machine())
_SCHED_ATTR = struct.Struct("IIQiIQQQ")  # Size, policy, flags, niceness, priority, time slice, and two unused.
_NANOSECONDS = 30_000_000


def pytest_configure():
    """Children inherit the setting. It only saves time, so a kernel may refuse it, or before 6.12 ignore the slice."""
    if sys.platform == "linux" and _SCHED_SETATTR:
        attributes = _SCHED_ATTR.pack(_SCHED_ATTR.size, os.SCHED_BATCH, 0, os.nice(0), 0, _NANOSECONDS, 0, 0)
        ctypes.CDLL(None).syscall(_SCHED_SETATTR, 0, attributes, 0)
