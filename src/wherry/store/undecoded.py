"""Holds a large collection in its stored form, so that a server can answer before it has decoded every object.

The values are compressed. Like objects shrink to a few per cent, and memory that is touched for the first time can
cost a virtual machine more than the compression does.
"""

import threading
from typing import Any, cast

from wherry.api.types.objects import Object
from wherry.store.decoding import CollectionDecoder
from wherry.store.entry import Entry
from wherry.store.journals import Record, StorageKey

_BLOCK_BYTES = 2**18


class UndecodedEntry(Entry, gc=True):
    """An entry that decodes its object when that is first needed, which may raise JournalError."""

    _place: "tuple[UndecodedCollection, StorageKey, int, int] | None" = None

    def __post_init__(self) -> None:
        del self.object

    def __getattr__(self, name: str) -> Object:
        """Python calls this only for an attribute that is not set."""
        if name != "object":
            raise AttributeError(name)
        self.decode()
        return self.object

    def decode(self) -> int:
        """Decode the object, unless that has been done. Return how many bytes this went through."""
        if not (place := self._place):
            return 0
        collection, address, block, start = place
        self.object = collection.decode(address, block, start, self)
        self._place = None
        return self.size


class UndecodedCollection:
    """Takes records, and then gives entries that each decode their object when it is first needed."""

    def __init__(self) -> None:
        import zstandard

        self._entries: dict[str, Entry] = {}
        self._compress, self._decompress = zstandard.ZstdCompressor(1).compress, zstandard.ZstdDecompressor().decompress
        self._blocks: list[bytes] = []
        self._filling = bytearray()  # The next block.
        self._opened = -1, b""  # The block that was last read, with its number.
        self._lock = threading.Lock()  # A large object may first be needed in a thread.
        self._decoder: CollectionDecoder | None = None

    def add(self, path: str, record: Record) -> None:
        address, revision, value = record
        if not value:
            self._entries.pop(path, None)
            return
        place = self, address, len(self._blocks), len(self._filling)
        self._entries[path] = UndecodedEntry(cast(Any, None), revision, len(value), _place=place)
        self._filling += value
        if len(self._filling) > _BLOCK_BYTES:
            self._end_block()

    def _end_block(self) -> None:
        # It is copied, since the compressor's result keeps room for the worst case.
        self._blocks.append(bytes(memoryview(self._compress(self._filling))))
        self._filling.clear()

    def entries(self, type: type[Object]) -> dict[str, Entry]:
        """Hand over the entries, by their paths. No record may be added afterwards."""
        self._end_block()
        self._decoder = CollectionDecoder(type, len(self._entries))
        entries, self._entries = self._entries, {}
        return entries

    def decode(self, address: StorageKey, block: int, start: int, entry: Entry) -> Object:
        assert self._decoder
        with self._lock:
            if self._opened[0] != block:
                self._opened = block, self._decompress(self._blocks[block])
            return self._decoder.decode(address, self._opened[1][start : start + entry.size], entry.revision)
