"""The form in which volumes stand in a backup: first their files' content, and then the trees that name those files.

Content goes by a file's number and not by its path, and a later block replaces an earlier one. So a volume can be
copied while its pods write, and brought up to date with just the blocks that they changed meanwhile.
"""

import stat
from collections.abc import Iterator
from typing import IO, Annotated

import msgspec

BLOCK_BYTES = 2**20
_LENGTH_BYTES = 4
_LONGEST_RECORD = 16 * BLOCK_BYTES
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Id = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
_TYPES = (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK, stat.S_IFIFO, stat.S_IFCHR, stat.S_IFBLK)


class Block(msgspec.Struct, frozen=True, array_like=True, tag=0):
    file: _Count
    offset: _Count
    is_sparse: bool
    data: bytes


class Entry(msgspec.Struct, frozen=True, array_like=True, tag=1):
    """One name in a tree. Entries come depth first, so each lies in the last folder of one depth less."""

    depth: _Count  # 0 for a volume's own folder.
    name: bytes
    mode: _Id
    owner: _Id
    group: _Id
    modified_ns: int
    attributes: dict[bytes, bytes] = {}
    file: _Count = 0  # Of a regular file. Hard links share it.
    size: _Count = 0
    target: bytes = b""  # Of a symbolic link.
    device: _Count = 0


_encoder, _decoder = msgspec.msgpack.Encoder(), msgspec.msgpack.Decoder(Block | Entry)


def encode(record: Block | Entry) -> bytes:
    body = _encoder.encode(record)
    return len(body).to_bytes(_LENGTH_BYTES) + body


def read(stream: IO[bytes]) -> Iterator[Block | Entry]:
    """Yield the records of a stream. Raises ValueError if one is damaged, or would lead out of its volume."""
    links: list[set[bytes]] = []  # The names of the symbolic links in each folder that is open.
    while header := stream.read(_LENGTH_BYTES):
        if (length := int.from_bytes(header)) > _LONGEST_RECORD:
            raise ValueError("a record of a volume is too long")
        record = _decoder.decode(stream.read(length))
        if isinstance(record, Entry):
            _check(record, links)
            del links[record.depth :]
            if stat.S_ISDIR(record.mode):
                links.append(set())
            elif stat.S_ISLNK(record.mode):
                links[-1].add(record.name)
        yield record


def _check(entry: Entry, links: list[set[bytes]]) -> None:
    is_plain_name = entry.name not in (b"", b".", b"..") and b"/" not in entry.name and b"\0" not in entry.name
    is_in_folder = 0 < entry.depth <= len(links) and entry.name not in links[entry.depth - 1]
    is_volume = entry.depth == 0 and stat.S_ISDIR(entry.mode)
    if not (is_plain_name and (is_in_folder or is_volume)):
        raise ValueError(f"the path or link {entry.name.decode(errors='replace')!r} leads out of its volume")
    if stat.S_IFMT(entry.mode) not in _TYPES:
        raise ValueError(f"{entry.name.decode(errors='replace')!r} is no kind of file")
