"""Copies volumes into a backup as of one moment, and freezes their pods only for the last pass.

Earlier passes copy while the pods write. Each later pass looks again only at the files that may have changed, and adds
only the blocks that have. What was copied is remembered in a temporary database, so memory does not grow with a volume.
"""

import errno
import hashlib
import os
import sqlite3
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import IO

from wherry.clock import RealClock
from wherry.datadir.backup import records
from wherry.datadir.backup.progress import Progress
from wherry.datadir.backup.records import BLOCK_BYTES, Block, Entry
from wherry.datadir.backup.walking import Found, opened, unless_gone, walk
from wherry.host.mounts import sync_filesystem

_MOST_EARLY_PASSES = 4
_MOST_FROZEN_PASSES = 3
_SHORT_PASS_NS = 10**9
_COARSEST_TIME_NS = 2 * 10**9  # Some file systems keep times no finer.
_OWN_LABEL = "security.selinux"  # The runtime gives each pod's files theirs.
_TABLES = """
    CREATE TABLE files (id INTEGER PRIMARY KEY, inode TEXT UNIQUE, settled_at INTEGER);
    CREATE TABLE blocks (file INTEGER, offset INTEGER, digest BLOB, PRIMARY KEY (file, offset)) WITHOUT ROWID;
    CREATE TABLE entries (record BLOB);
"""


def _now_ns() -> int:
    return int(RealClock().now().timestamp() * 10**9)


def copy_volumes(
    volumes: Sequence[Path], stream: IO[bytes], frozen: Callable[[], AbstractContextManager[None]], progress: Progress
) -> bool:
    """Write these volumes as of one moment. Returns False if something that was not frozen kept on changing them."""
    with closing(sqlite3.connect("")) as memory:
        memory.executescript(_TABLES)
        copier = _Copier(volumes, stream, memory, progress)
        for _ in range(_MOST_EARLY_PASSES):
            began = _now_ns()
            copier.copy_content()
            if _now_ns() - began < _SHORT_PASS_NS:
                break
        for _ in range(_MOST_FROZEN_PASSES):
            with frozen():
                is_of_one_moment = copier.copy_and_list()
            if is_of_one_moment:
                break
        for (record,) in memory.execute("SELECT record FROM entries ORDER BY rowid"):
            stream.write(record)
    return is_of_one_moment


class _Copier:
    def __init__(
        self, volumes: Sequence[Path], stream: IO[bytes], memory: sqlite3.Connection, progress: Progress
    ) -> None:
        self._volumes, self._stream, self._memory, self._progress = volumes, stream, memory, progress
        self._synced_at = 0

    def _walk(self) -> Iterator[Found]:
        for volume in self._volumes:
            for found in walk(volume):
                self._progress.advance(0)
                yield found

    def copy_content(self) -> None:
        # A write through a memory map moves a file's time only if the page was clean, so first make all pages clean.
        self._synced_at = _now_ns()
        for volume in self._volumes:
            with unless_gone():
                sync_filesystem(volume)
        for found in self._walk():
            if stat.S_ISREG(found.status.st_mode):
                with unless_gone():
                    self._copy_file(found)

    def copy_and_list(self) -> bool:
        """Bring the content up to date and list the trees. Returns whether nothing changed meanwhile."""
        began, is_still = _now_ns(), True
        self._memory.execute("DELETE FROM entries")
        for found in self._walk():
            changed_at = _now_ns()  # Unless it is still there at the end of the block.
            with unless_gone():
                self._memory.execute("INSERT INTO entries VALUES (?)", (records.encode(self._entry(found)),))
                changed_at = os.lstat(found.path).st_ctime_ns
            if began < changed_at <= _now_ns():
                is_still = False
        return is_still

    def _entry(self, found: Found) -> Entry:
        status = found.status
        is_file = stat.S_ISREG(status.st_mode)
        return Entry(
            depth=found.depth,
            name=os.fsencode(found.name),
            mode=status.st_mode,
            owner=status.st_uid,
            group=status.st_gid,
            modified_ns=status.st_mtime_ns,
            attributes=_attributes(found.path),
            file=self._copy_file(found) if is_file else 0,
            size=status.st_size if is_file else 0,
            target=os.readlink(os.fsencode(found.path)) if stat.S_ISLNK(status.st_mode) else b"",  # noqa: PTH115
            device=status.st_rdev,
        )

    def _copy_file(self, found: Found) -> int:
        """Add the blocks that the stream does not yet have as they are now, and return the file's number."""
        status, memory = found.status, self._memory
        inode = f"{status.st_dev}:{status.st_ino}"
        known = memory.execute("SELECT id, settled_at FROM files WHERE inode = ?", (inode,)).fetchone()
        if not known:
            known = memory.execute("INSERT INTO files VALUES (NULL, ?, NULL)", (inode,)).lastrowid, None
        number: int = known[0]
        if known[1] == status.st_ctime_ns:
            return number
        with opened(found) as descriptor:
            is_sparse = status.st_blocks * 512 < status.st_size
            for offset in self._offsets(number, descriptor, status.st_size, is_sparse=is_sparse):
                self._copy_block(Block(number, offset, is_sparse, os.pread(descriptor, BLOCK_BYTES, offset)))
        # Any later write to a file that was at rest before the sync gives it another time.
        settled_at = status.st_ctime_ns if status.st_ctime_ns < self._synced_at - _COARSEST_TIME_NS else None
        memory.execute("UPDATE files SET settled_at = ? WHERE id = ?", (settled_at, number))
        return number

    def _offsets(self, number: int, descriptor: int, size: int, *, is_sparse: bool) -> Sequence[int]:
        """List the blocks that hold data, or did when they were last copied."""
        if not is_sparse:
            return range(0, size, BLOCK_BYTES)
        copied = self._memory.execute("SELECT offset FROM blocks WHERE file = ? AND offset < ?", (number, size))
        return sorted({*_blocks_with_data(descriptor, size), *(offset for (offset,) in copied)})

    def _copy_block(self, block: Block) -> None:
        place, digest = (block.file, block.offset), hashlib.sha256(block.data).digest()
        copied = self._memory.execute("SELECT digest FROM blocks WHERE file = ? AND offset = ?", place).fetchone()
        if copied != (digest,):
            self._stream.write(records.encode(block))
            self._memory.execute("INSERT OR REPLACE INTO blocks VALUES (?, ?, ?)", (*place, digest))
        self._progress.advance(0 if copied else len(block.data))


def _blocks_with_data(descriptor: int, size: int) -> Iterator[int]:
    offset = 0
    while offset < size:
        try:
            offset = os.lseek(descriptor, offset, os.SEEK_DATA) // BLOCK_BYTES * BLOCK_BYTES
        except OSError as error:
            if error.errno == errno.ENXIO:  # The rest is a hole.
                return
            raise
        yield offset
        offset += BLOCK_BYTES


def _attributes(path: str) -> dict[bytes, bytes]:
    try:
        names = [name for name in os.listxattr(path, follow_symlinks=False) if name != _OWN_LABEL]
    except OSError as error:
        if error.errno == errno.ENOTSUP:
            return {}
        raise
    return {os.fsencode(name): os.getxattr(path, name, follow_symlinks=False) for name in names}
