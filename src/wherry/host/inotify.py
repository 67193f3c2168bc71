"""Tells when a folder's entries change."""

import asyncio
import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

_MODIFIED, _CLOSED, _MOVED_FROM, _MOVED_TO, _CREATED, _DELETED = 0x2, 0x8, 0x40, 0x80, 0x100, 0x200
_libc = ctypes.CDLL(None, use_errno=True)


@contextmanager
def watching(folder: Path, changed: Callable[[], object]) -> Iterator[Callable[[Path], None]]:
    """Watch a folder, and yield a way to watch more. Each stays watched until it is deleted."""
    descriptor = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "cannot watch another folder: raise fs.inotify.max_user_instances")

    def drain() -> None:
        os.read(descriptor, 2**16)
        changed()

    def watch(path: Path) -> None:
        events = _MODIFIED | _CLOSED | _MOVED_FROM | _MOVED_TO | _CREATED | _DELETED
        if _libc.inotify_add_watch(descriptor, bytes(path), events) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(path))

    loop = asyncio.get_running_loop()
    try:
        watch(folder)
        loop.add_reader(descriptor, drain)
        yield watch
    finally:
        loop.remove_reader(descriptor)
        os.close(descriptor)
