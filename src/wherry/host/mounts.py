"""Makes and removes mounts, and deletes folders without ever deleting through one."""

import ctypes
import errno
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_READ_ONLY = 1
_NOSUID = 2
_NODEV = 4
_NOEXEC = 8
_REMOUNT = 32
_BIND = 4096
_RECURSIVE = 16384
_SLAVE = 1 << 19
_SHARED = 1 << 20
_DETACH, _NO_FOLLOW = 2, 8
_libc = ctypes.CDLL(None, use_errno=True)


class MountSource(NamedTuple):
    """A place in a file system, which is the same in every mount namespace."""

    device: str
    path: Path

    def holds(self, other: "MountSource") -> bool:
        return other.device == self.device and other.path.is_relative_to(self.path)


class MountInfo(NamedTuple):
    path: Path
    type: str
    options: tuple[str, ...]
    is_shared: bool
    source: MountSource
    is_writable: bool


def _lines(process: object = "self") -> list[bytes]:
    return Path(f"/proc/{process}/mountinfo").read_bytes().splitlines()


def _parse(line: bytes) -> MountInfo:
    own, _, of_filesystem = line.partition(b" - ")
    _, _, device, root, path, own_options, *_ = own.split(b" ")
    kind, *_, options = os.fsdecode(of_filesystem).split(" ")
    return MountInfo(
        path=_unescaped(path),
        type=kind,
        options=tuple(options.split(",")),
        is_shared=b" shared:" in own,
        source=MountSource(device.decode(), _unescaped(root)),
        is_writable=own_options.startswith(b"rw"),
    )


def _unescaped(path: bytes) -> Path:
    return Path(os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), path)))


def _mounts_naming(name: str) -> Iterator[MountInfo]:
    hint = os.fsencode(name) if re.fullmatch(r"[-\w.]+", name) else b""  # Parsing every line is slow.
    return (_parse(line) for line in _lines() if hint in line)


def _is_mount_point(place: Path) -> bool:
    return any(mount.path == place for mount in _mounts_naming(place.name))


def _resolved(path: Path) -> Path:
    """Resolve a path without a look at what is mounted on it, which could hang."""
    place = path.parent.resolve() / path.name
    return place if _is_mount_point(place) else place.resolve()


def mounts_under(folder: Path) -> Iterator[MountInfo]:
    """Yield the mounts at and under a folder, in the order of their making."""
    folder = _resolved(folder)
    return (mount for mount in _mounts_naming(folder.name) if mount.path.is_relative_to(folder))


def is_mounted(path: Path) -> bool:
    """Tell whether something is mounted on a path, whose last part is no link. It never waits for that filesystem."""
    return _is_mount_point(path.parent.resolve() / path.name)


def _mount(source: str, target: Path, kind: str, flags: int, options: str = "") -> None:
    if _libc.mount(os.fsencode(source), bytes(target), kind.encode(), ctypes.c_ulong(flags), options.encode()):
        raise OSError(ctypes.get_errno(), f"cannot mount {source}: {os.strerror(ctypes.get_errno())}", str(target))


def mount_memory(target: Path, size: int) -> None:
    _mount("tmpfs", target, "tmpfs", _NOSUID | _NODEV, f"size={size}")


def mount_huge_pages(target: Path, page_size: int, size: int) -> None:
    _mount("nodev", target, "hugetlbfs", _NOSUID | _NODEV, f"pagesize={page_size},size={size}")


def bind(source: Path, target: Path) -> None:
    _mount(str(source), target, "", _BIND | _RECURSIVE)


def make_read_only(target: Path) -> None:
    """Forbid writes to one mount of `mount_memory`, and not to those below it."""
    _mount("", target, "", _REMOUNT | _BIND | _READ_ONLY | _NOSUID | _NODEV)


def holder_of(path: Path) -> MountInfo:
    """Return the mount that the path lies on."""
    path = _resolved(path)
    holders = [mount for mount in map(_parse, _lines()) if path.is_relative_to(mount.path)]
    return max(reversed(holders), key=lambda mount: len(mount.path.parts))


def source_of(path: Path) -> MountSource:
    holder = holder_of(path)
    return MountSource(holder.source.device, holder.source.path / path.resolve().relative_to(holder.path))


def writable_sources_of(pid: int) -> set[MountSource]:
    """Return what a process has mounted for writing, or nothing if it has ended."""
    with suppress(OSError):
        return {mount.source for mount in map(_parse, _lines(pid)) if mount.is_writable}
    return set()


def sync_filesystem(folder: Path) -> None:
    """Write all that is pending on the file system that holds the folder."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if _libc.syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(folder))
    finally:
        os.close(descriptor)


def share(folder: Path) -> None:
    """Let what is mounted in the folder show wherever else the folder is mounted."""
    if not holder_of(folder).is_shared:
        bind(folder, folder)
        _mount("", folder, "", _SHARED | _RECURSIVE)


def share_all() -> None:
    """Let every mount pass what is mounted below it on to the namespaces that are made from now on."""
    _mount("", Path("/"), "", _SHARED | _RECURSIVE)


def keep_to_ourselves() -> None:
    """Let nothing that is mounted in this namespace show in the one that it was copied from."""
    _mount("", Path("/"), "", _SLAVE | _RECURSIVE)


def mount_processes() -> None:
    """Have /proc show the caller's PID namespace."""
    _mount("proc", Path("/proc"), "proc", _NOSUID | _NODEV | _NOEXEC)


def unmount_all(folder: Path) -> None:
    while found := [mount.path for mount in mounts_under(folder)]:
        # One that lies hidden under a later mount cannot be named yet, and is left for the next round.
        failures = [ctypes.get_errno() for path in reversed(found) if _libc.umount2(bytes(path), _DETACH | _NO_FOLLOW)]
        if len(failures) == len(found):
            raise OSError(failures[0], f"cannot unmount: {os.strerror(failures[0])}", str(found[-1]))


def remove_tree(folder: Path) -> None:
    if not folder.exists():
        return
    if mount := next(mounts_under(folder), None):
        raise OSError(errno.EBUSY, "something is still mounted here, so nothing was deleted", str(mount.path))
    shutil.rmtree(folder)
