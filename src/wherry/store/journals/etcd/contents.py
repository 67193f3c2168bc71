"""Reads or replaces all that a cluster has in etcd."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wherry.store.journals import JournalError, Record
from wherry.store.journals.etcd import layout, messages
from wherry.store.journals.etcd.members import Members
from wherry.store.journals.etcd.messages import Pair

OFFSET = b"/wherry/revision-offset"  # Added to etcd's revisions, so that a cluster that moves in never repeats one.
FENCE = b"/wherry/fence"  # While this exists, no server can write.
_VERSION = b"/wherry/kubernetes-version"  # Of the API server that last ran alone, with no data directory.
_OWN = b"/wherry/"
_PAGE = 500
_BULK_SECONDS = 30
_MOST_CHANGES, _MOST_BYTES = 100, 2**19  # In one transaction: well within etcd's default limits.


class Contents(NamedTuple):
    revision: int  # This and those of the records have the offset in them.
    records: list[Record]
    offset: int
    fence: bytes


async def read(members: Members) -> Contents:
    """Read all records, as of one revision."""
    head = (await members.call(messages.RANGE, messages.read(FENCE))).revision
    pairs = [pair for prefix in (layout.REGISTRY, _OWN) for pair in await _under(members, prefix, head)]
    notes = {key: value or b"" for key, _, value in pairs if key in (OFFSET, FENCE)}
    if not notes.get(OFFSET, b"0").isdigit():
        raise JournalError(f"the key {OFFSET.decode()} in {members} is damaged. Restore the cluster from a backup")
    offset = int(notes.get(OFFSET, 0))
    records = [Record(address, at + offset, value) for key, at, value in pairs if (address := layout.address_of(key))]
    return Contents(head + offset, sorted(records, key=lambda record: record.revision), offset, notes.get(FENCE, b""))


async def _under(members: Members, prefix: bytes, revision: int) -> list[Pair]:
    pairs: list[Pair] = []
    while True:
        request = messages.read(pairs[-1].key + b"\0" if pairs else prefix, messages.end_of(prefix), _PAGE, revision)
        reply = await members.call(messages.RANGE, request, seconds=_BULK_SECONDS)
        pairs += reply.pairs
        if not reply.has_more:
            return pairs


async def has_objects(members: Members) -> bool:
    request = messages.read(layout.REGISTRY, messages.end_of(layout.REGISTRY), 1)
    return bool((await members.call(messages.RANGE, request)).pairs)


async def noted_version(members: Members) -> str:
    """Return the version of Kubernetes that `note_version` stored, or nothing."""
    pairs = (await members.call(messages.RANGE, messages.read(_VERSION))).pairs
    return (pairs[0].value or b"").decode(errors="replace") if pairs else ""


async def note_version(members: Members, version: str) -> None:
    await members.call(messages.TRANSACTION, messages.transaction({}, [messages.put(_VERSION, version.encode())]))


async def set_fence(members: Members, note: bytes) -> None:
    """Set the marker that keeps servers from writing, or remove it if the note is empty."""
    await _change(members, [messages.put(FENCE, note) if note else messages.delete(FENCE)])


async def replace(members: Members, revision: int, records: Sequence[Record]) -> None:
    """Replace all records, while the fence is set. They get new revisions, all above `revision`."""
    wipes = [messages.delete(prefix, messages.end_of(prefix)) for prefix in (layout.REGISTRY, layout.OWN)]
    await _change(members, [*wipes, messages.put(OFFSET, b"%d" % revision)])
    for batch in _batches(records):
        await _change(members, batch)


def _batches(records: Sequence[Record]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    for address, _, value in records:
        change = messages.put(layout.key_of(address), value or b"")
        if batch and (len(batch) == _MOST_CHANGES or sum(map(len, batch)) + len(change) > _MOST_BYTES):
            yield batch
            batch = []
        batch.append(change)
    yield batch


async def _change(members: Members, changes: Sequence[bytes]) -> None:
    await members.call(messages.TRANSACTION, messages.transaction({}, changes), is_repeatable=False)
