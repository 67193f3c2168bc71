"""Writing a file so that a reader, or a crash, finds the old content or the new and nothing between."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file that takes the place of `path` once the block has ended well. Only the owner can read it."""
    descriptor, draft = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    sync_folder(path.parent)


def write_private(path: Path, content: bytes) -> None:
    """Only the owner can read it."""
    with replacing(path) as file:
        file.write(content)


def rotate_if_full(path: Path, coming_bytes: int, most_bytes: int, backups: int) -> None:
    """Make room in a log that is opened for each write: it becomes NAME.1, that one NAME.2, and so on."""
    if path.is_file() and path.stat().st_size + coming_bytes > most_bytes:
        names = [path, *(Path(f"{path}.{number + 1}") for number in range(backups))]
        for newer, older in zip(names[-2::-1], names[:0:-1], strict=True):
            with suppress(FileNotFoundError):
                newer.replace(older)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder outlast a power cut."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
