"""`Store` holds all objects in memory. Only the journal's feed changes them, so all that is visible is durable."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.types.objects import Object
from wherry.clock import checkpoint
from wherry.store.collection import Collection, path_of
from wherry.store.decoding import CollectionDecoder, decode
from wherry.store.entry import Entry
from wherry.store.journals import GAP, NOWHERE, Journal, Record, RevisionConflict, StorageKey
from wherry.store.undecoded import UndecodedCollection

MOST_OBJECT_BYTES = 3 * 2**19
MOST_DECODED_AT_ONCE = 1000


def stored_form(obj: Object) -> bytes:
    """Encode an object without its resource version, which the commit decides. Raises a 413 if it is too large."""
    value = json.encode(obj.with_metadata(resource_version="") if obj.metadata.resource_version else obj)
    if len(value) > MOST_OBJECT_BYTES:
        raise ApiError(413, f"the object takes {len(value)} bytes, and the limit is {MOST_OBJECT_BYTES}")
    return value


def _journalled(collection: Collection) -> list[Entry]:
    """Return the entries that are in the journal. One without a revision is held in memory only."""
    return [entry for entry in collection.entries() if entry.revision]


class Store:
    def __init__(self, journal: Journal, *, decodes_late: bool = False) -> None:
        """With `decodes_late`, a large collection opens undecoded. Its faults then show only in `decode_all`."""
        self._journal, self._decodes_late = journal, decodes_late
        self.revision = 0
        self.writes_wait = journal.waits
        self._collections: dict[str, Collection] = {}
        self._history_start = 0  # A collection that is opened now has missed no change after this revision.
        self._undecoded: dict[str, dict[StorageKey, Record]] = {}  # Of the collections that nobody has asked for.
        self._large: defaultdict[str, UndecodedCollection] = defaultdict(UndecodedCollection)  # The rest of those.
        self._in_flight: dict[tuple[StorageKey, bytes], Object] = {}  # Saves decoding our own writes from the feed.

    async def open(self) -> None:
        counts: Counter[str] = Counter()

        def takes(record: Record) -> bool:
            name, namespace, own_name = record.address
            counts[name] += 1
            if is_large := self._decodes_late and counts[name] > MOST_DECODED_AT_ONCE:
                self._large[name].add(path_of(namespace, own_name), record)
            return is_large

        self.revision, records = await self._journal.open(self._follow, takes)
        self._history_start = max(self._history_start, self.revision)
        for record in records:
            self._undecoded.setdefault(record.address.collection, {})[record.address] = record
        await checkpoint()  # Until the loop has turned it holds what the journal returned, and so every stored byte.

    async def close(self) -> None:
        await self._journal.close()

    async def barrier(self) -> None:
        """Wait until memory shows every write that was acknowledged before this call."""
        await self._journal.barrier()

    async def flush(self) -> None:
        """Wait also for the writes whose callers were cancelled."""
        await self._journal.flush()

    def collection(self, name: str, type: type[Object]) -> Collection:
        if name not in self._collections:
            entries = self._entries(name, type)
            self._collections[name] = Collection(name, type, entries, self._history_start)
        return self._collections[name]

    def _entries(self, name: str, type: type[Object]) -> dict[str, Entry]:
        """Make a collection's entries, dropping its records as it goes to save memory. Raises JournalError."""
        records = self._undecoded.pop(name, {})
        in_order = (records.pop(address) for address in sorted(records))  # Replicas then follow each other.
        if name in self._large or (self._decodes_late and len(records) > MOST_DECODED_AT_ONCE):
            for record in in_order:
                self._large[name].add(path_of(*record.address[1:]), record)
            return self._large.pop(name).entries(type)
        decoder = CollectionDecoder(type, len(records))
        return {
            path_of(*address[1:]): Entry(decoder.decode(address, value, revision), revision, len(value))
            for address, revision, value in in_order
            if value
        }

    async def decode_all(self, *, but: str = "") -> None:
        """Decode what was left for later, the smallest collection first, while others run. Raises JournalError."""
        self._decodes_late = False
        for collection in sorted(self._collections.values(), key=len):
            if collection.name != but:
                await collection.decode_all()

    def forget(self, name: str) -> None:
        """Drop an empty collection with its history, once its resource is no longer served."""
        if name in self._collections and not self._collections[name]:
            del self._collections[name]
            self._history_start = self.revision

    async def put(self, collection: Collection, obj: Object, over: Entry | None) -> Entry:
        """Write an object. Raises RevisionConflict unless `over` is its present entry, or None if it has none."""
        address = StorageKey(collection.name, *obj.key)
        value = stored_form(obj)
        self._in_flight[address, value] = obj
        try:
            revision = await self._commit(address, over.revision if over else 0, value)
        finally:
            self._in_flight.pop((address, value), None)
        entry = collection.get(*obj.key)
        return entry if entry and entry.revision == revision else Entry.at(obj, revision)

    async def delete(self, collection: Collection, entry: Entry) -> int:
        """Delete an object. Raises RevisionConflict unless `entry` is its present entry."""
        return await self._commit(StorageKey(collection.name, *entry.object.key), entry.revision, None)

    async def _commit(self, address: StorageKey, expected_revision: int, value: bytes | None) -> int:
        try:
            return await self._journal.commit(address, expected_revision, value)
        except RevisionConflict:
            await checkpoint()  # Callers try again at once, and must not hold the loop as they do.
            raise

    def thin_history(self, revision: int) -> None:
        for collection in self._collections.values():
            collection.history.thin(revision)

    async def pack_history(self, revision: int) -> None:
        for collection in list(self._collections.values()):
            for _ in collection.history.pack(revision):
                await checkpoint()

    def contents(self) -> dict[str, list[Object]]:
        """Return all objects by collection, in the order in which they were last written."""
        return {
            name: [entry.object for entry in sorted(_journalled(collection), key=lambda entry: entry.revision)]
            for name, collection in self._collections.items()
        }

    async def rewrite(self, contents: Mapping[str, Sequence[Object]]) -> None:
        """Replace all objects, each at a new revision, and forget the history. Nobody else may write meanwhile."""
        self._history_start = self.revision + 1
        for name, objects in contents.items():
            if objects:
                self.collection(name, type(objects[0]))
        for collection in self._collections.values():
            collection.history.forget_before(self.revision + 1)
        for name, collection in self._collections.items():
            wanted = {obj.key: obj for obj in contents.get(name, ())}
            for entry in _journalled(collection):
                if entry.object.key not in wanted:
                    await self.delete(collection, entry)
            for key, obj in wanted.items():
                await self.put(collection, obj, collection.get(*key))

    def _follow(self, record: Record) -> None:
        address, revision, value = record
        self.revision = max(self.revision, revision)  # After a gap, older records follow.
        if address == GAP:
            self._history_start = self.revision
            for each in self._collections.values():
                each.break_history(revision)
        if address in (GAP, NOWHERE):
            return
        collection = self._collections.get(address.collection)
        if collection is None:
            self._history_start = self.revision
            self._undecoded.setdefault(address.collection, {})[address] = record
            return
        entry = None
        if value is not None:
            obj = self._in_flight.get((address, value)) or decode(address, value, collection.type)
            entry = Entry.at(obj, record.revision, len(value))
        collection.record(path_of(address.namespace, address.name), record.revision, entry, len(value or b""))
