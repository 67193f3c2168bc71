"""Walks a volume that a container may be changing, and never follows a link out of it."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)  # The name was removed, or given to something else, meanwhile.


class Found(NamedTuple):
    depth: int
    name: str
    path: str  # It leads through the open folder, and holds only until the walk goes on.
    status: os.stat_result


@contextmanager
def unless_gone() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _GONE:
            raise


def _inside(descriptor: int) -> str:
    return f"/proc/self/fd/{descriptor}"


def walk(volume: Path) -> Iterator[Found]:
    """Yield the volume's folder and all that is in it but sockets, depth first. The folder itself may be a link."""
    folders: list[tuple[int, os._ScandirIterator[str]]] = []

    def enter(path: str, name: str) -> Found:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        folders.append((descriptor, os.scandir(descriptor)))
        return Found(len(folders) - 1, name, f"{_inside(descriptor)}/.", os.fstat(descriptor))

    def leave() -> None:
        descriptor, entries = folders.pop()
        entries.close()
        os.close(descriptor)

    try:
        with unless_gone():
            yield enter(f"{volume}/.", volume.name)
        while folders:
            descriptor, entries = folders[-1]
            if not (entry := next(entries, None)):
                leave()
                continue
            with unless_gone():
                path, status = f"{_inside(descriptor)}/{entry.name}", entry.stat(follow_symlinks=False)
                if stat.S_ISDIR(status.st_mode):
                    yield enter(path, entry.name)
                elif not stat.S_ISSOCK(status.st_mode):
                    yield Found(len(folders), entry.name, path, status)
    finally:
        while folders:
            leave()


@contextmanager
def opened(found: Found) -> Iterator[int]:
    """Open the very file that was found, and not a device or a link that has taken its name."""
    handle = os.open(found.path, os.O_PATH | os.O_NOFOLLOW)
    try:
        status = os.fstat(handle)
        if not (stat.S_ISREG(status.st_mode) and os.path.samestat(status, found.status)):
            raise FileNotFoundError(errno.ENOENT, "the file was replaced", found.name)
        descriptor = os.open(_inside(handle), os.O_RDONLY)
    finally:
        os.close(handle)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def used_bytes(volume: Path) -> int:
    files = (found.status for found in walk(volume) if stat.S_ISREG(found.status.st_mode))
    return sum(min(status.st_size, status.st_blocks * 512) for status in files)
