"""A snapshot's file: lines of JSON, compressed by gzip. The first is a header, and each other one an object."""

import errno
import gzip
import zlib
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from wherry.files import replacing
from wherry.snapshots.contents import Contents, SnapshotError, Unread

FORMAT = 1
MOST_OBJECTS, MOST_LINE_BYTES, MOST_BYTES = 2_000_000, 16 * 2**20, 8 * 2**30


class _Format(msgspec.Struct):
    kind: Literal["WherrySnapshot"]
    format: int


class _Header(_Format):
    version: str
    time: Annotated[datetime, msgspec.Meta(tz=True)]
    counts: dict[str, Annotated[int, msgspec.Meta(ge=0)]]  # By resource, in the order of the lines that follow.
    unread: dict[str, Unread]
    namespace: str


def write(contents: Contents, path: Path, *, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise FileExistsError(errno.EEXIST, "the file exists. To replace it, pass overwrite=True", str(path))
    counts = {resource: len(objects) for resource, objects in contents.objects.items()}
    header = _Header(
        "WherrySnapshot", FORMAT, contents.version, contents.time, counts, dict(contents.unread), contents.namespace
    )
    with replacing(path) as file, gzip.GzipFile("", "wb", 3, file) as packed:
        packed.write(msgspec.json.encode(header) + b"\n")
        for objects in contents.objects.values():
            packed.writelines(line + b"\n" for line in objects)


def read(path: Path) -> Contents:
    """Raises SnapshotError."""
    try:
        with gzip.open(path) as packed:
            return _read(packed, path)
    except (gzip.BadGzipFile, zlib.error, EOFError, msgspec.DecodeError) as error:
        raise SnapshotError(f"{path} is damaged, or is no snapshot: {error}. Take it again") from None
    except OSError as error:
        raise SnapshotError(f"cannot read {path}: {error.strerror}") from None


def _read(packed: gzip.GzipFile, path: Path) -> Contents:
    def line() -> bytes:
        text = packed.readline(MOST_LINE_BYTES)
        if packed.tell() > MOST_BYTES:
            raise SnapshotError(f"{path} holds more than {MOST_BYTES // 2**30} GiB, which is the limit")
        if not text.endswith(b"\n"):
            raise EOFError("an object is cut off, or too large")
        return text[:-1]

    first = line()
    if (number := msgspec.json.decode(first, type=_Format).format) != FORMAT:
        raise SnapshotError(f"{path} has format {number}, and this wherry reads format {FORMAT}. Upgrade wherry")
    header = msgspec.json.decode(first, type=_Header)
    if sum(header.counts.values()) > MOST_OBJECTS:
        raise SnapshotError(f"{path} holds more than {MOST_OBJECTS:,} objects, which is the limit")
    objects = {resource: [line() for _ in range(count)] for resource, count in header.counts.items()}
    if packed.read(1):  # Only at the end does gzip compare its checksum.
        raise EOFError("it goes on after its last object")
    return Contents(header.version, header.time, objects, header.unread, header.namespace)
