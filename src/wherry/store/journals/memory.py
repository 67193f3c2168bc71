"""A journal that lasts as long as its process."""

from collections.abc import Callable, Iterable

from wherry.store.journals import Record, RevisionConflict, StorageKey, Takes


class MemoryJournal:
    waits = False

    def __init__(self, revision: int = 1, records: Iterable[Record] = ()) -> None:
        self._revision = revision
        self._records = {record.address: record for record in records}

    async def open(self, feed: Callable[[Record], None], takes: Takes | None = None) -> tuple[int, list[Record]]:
        self._feed = feed
        return self._revision, list(self._records.values())

    async def commit(self, address: StorageKey, expected_revision: int, value: bytes | None) -> int:
        present = self._records.get(address)
        if expected_revision != (present.revision if present else 0):
            raise RevisionConflict
        self._revision += 1
        record = self._records[address] = Record(address, self._revision, value)
        if value is None:
            del self._records[address]
        self._feed(record)
        return record.revision

    async def barrier(self) -> None:
        pass

    async def flush(self) -> None:
        pass

    async def close(self) -> None:
        pass
