"""Builds volumes from the records in a backup, with their owners, modes, links, attributes and holes."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from wherry.datadir.backup.progress import Progress
from wherry.datadir.backup.records import Block, Entry

_PAGE_BYTES = 4096


def extract(records: Iterable[Block | Entry], folder: Path, progress: Progress) -> None:
    """Make each volume in `folder`. Every name is made anew in an open folder, so none can lead through a link."""
    contents = Path(tempfile.mkdtemp(prefix=".contents-", dir=folder))
    trees = _Trees(folder, contents)
    try:
        for record in records:
            if isinstance(record, Block):
                _write_block(contents, record)
                progress.advance(len(record.data))
            else:
                trees.add(record)
        trees.leave_down_to(0)
    finally:
        trees.close()
        shutil.rmtree(contents)


@contextmanager
def _content_of(contents: Path, number: int) -> Iterator[int]:
    descriptor = os.open(contents / str(number), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _write_block(contents: Path, block: Block) -> None:
    with _content_of(contents, block.file) as descriptor:
        if not block.is_sparse:
            _write_at(descriptor, block.data, block.offset)
            return
        present = os.pread(descriptor, len(block.data), block.offset).ljust(len(block.data), b"\0")
        for start in range(0, len(block.data), _PAGE_BYTES):
            page = block.data[start : start + _PAGE_BYTES]
            if page != present[start : start + _PAGE_BYTES]:  # A page of zeros thus stays a hole.
                _write_at(descriptor, page, block.offset + start)


def _write_at(descriptor: int, data: bytes, offset: int) -> None:
    """Write all of the data. A disk that fills up first takes a part, and fails only at the next write."""
    written = 0
    while written < len(data):
        written += os.pwrite(descriptor, data[written:], offset + written)


class _Trees:
    def __init__(self, folder: Path, contents: Path) -> None:
        self._contents = contents
        self._descriptors = [os.open(folder, os.O_RDONLY | os.O_DIRECTORY)]
        self._entered: list[Entry] = []

    def _path(self, entry: Entry) -> bytes:
        return b"/proc/self/fd/%d/%b" % (self._descriptors[-1], entry.name)

    def add(self, entry: Entry) -> None:
        self.leave_down_to(entry.depth)
        path = self._path(entry)
        if stat.S_ISDIR(entry.mode):
            os.mkdir(path, 0o700)  # noqa: PTH102
            self._descriptors.append(os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW))
            self._entered.append(entry)
            return
        if stat.S_ISREG(entry.mode):
            self._link(entry, path)
        elif stat.S_ISLNK(entry.mode):
            os.symlink(entry.target, path)  # noqa: PTH211
        else:
            os.mknod(path, entry.mode, entry.device)
        _set_metadata(path, entry)

    def _link(self, entry: Entry, path: bytes) -> None:
        content = self._contents / str(entry.file)
        if not content.exists() or content.stat().st_nlink == 1:
            with _content_of(self._contents, entry.file) as descriptor:
                os.ftruncate(descriptor, entry.size)
        os.link(content, path)

    def leave_down_to(self, depth: int) -> None:
        """A folder gets its mode and time once nothing more is made in it."""
        while len(self._entered) > depth:
            os.close(self._descriptors.pop())
            entry = self._entered.pop()
            _set_metadata(self._path(entry), entry)

    def close(self) -> None:
        for descriptor in self._descriptors:
            os.close(descriptor)


def _set_metadata(path: bytes, entry: Entry) -> None:
    """Set a file's owner, attributes, mode and time.

    The owner comes first, as its change clears set-user-ID bits and capabilities.
    """
    try:
        os.chown(path, entry.owner, entry.group, follow_symlinks=False)
        for name, value in entry.attributes.items():
            os.setxattr(path, name, value, follow_symlinks=False)
        if not stat.S_ISLNK(entry.mode):
            os.chmod(path, stat.S_IMODE(entry.mode))  # noqa: PTH101
        os.utime(path, ns=(entry.modified_ns, entry.modified_ns), follow_symlinks=False)
    except OSError as error:
        why = f"{error.strerror}, in setting its owner, mode and attributes"
        raise OSError(error.errno, why, f"a volume's file {os.fsdecode(entry.name)!r}") from None
