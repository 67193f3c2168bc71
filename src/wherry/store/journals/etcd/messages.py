"""The few messages of etcd's v3 API that wherry sends and reads, by their field numbers."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from wherry.api.codecs.protobuf import tagged
from wherry.api.codecs.protobuf_fields import Fields

RANGE, TRANSACTION, COMPACT = (f"/etcdserverpb.KV/{name}" for name in ("Range", "Txn", "Compact"))
WATCH = "/etcdserverpb.Watch/Watch"
ALARM, LIST_ALARMS, NO_SPACE = "/etcdserverpb.Maintenance/Alarm", b"", 1
_BY_LAST_CHANGE, _DELETION = 2, 1


class Pair(NamedTuple):
    key: bytes
    revision: int  # Of its last change.
    value: bytes | None  # None for a deletion.


def _pair(data: bytes, *, is_deleted: bool = False) -> Pair:
    fields = Fields(data)
    return Pair(fields.blob(1), fields.number(3), None if is_deleted else fields.blob(5))


class Reply(Fields):
    """Any reply of etcd. All open with the same header, and each other property belongs to one method."""

    @property
    def cluster(self) -> int:
        return self.message(1).number(1)

    @property
    def revision(self) -> int:
        return self.message(1).number(3)

    @property
    def pairs(self) -> list[Pair]:
        return [_pair(each) for each in self.blobs(2)]

    @property
    def alarms(self) -> list[int]:
        return [each.number(2) for each in self.messages(2)]

    @property
    def has_more(self) -> bool:
        return bool(self.number(3))

    @property
    def has_succeeded(self) -> bool:
        return bool(self.number(2))

    @property
    def is_cancelled(self) -> bool:
        return bool(self.number(4))

    @property
    def is_compacted(self) -> bool:
        return bool(self.number(5))

    @property
    def why_cancelled(self) -> str:
        return self.blob(6).decode(errors="replace")

    @property
    def events(self) -> list[Pair]:
        return [_pair(event.blob(2), is_deleted=event.number(1) == _DELETION) for event in self.messages(11)]


def end_of(prefix: bytes) -> bytes:
    return prefix[:-1] + bytes([prefix[-1] + 1])


def read(key: bytes, end: bytes = b"", limit: int = 0, revision: int = 0) -> bytes:
    return tagged(1, key) + tagged(2, end) + tagged(3, limit) + tagged(4, revision)


def put(key: bytes, value: bytes) -> bytes:
    return tagged(2, tagged(1, key) + tagged(2, value))


def delete(key: bytes, end: bytes = b"") -> bytes:
    return tagged(3, tagged(1, key) + tagged(2, end))


def transaction(expected: Mapping[bytes, int], changes: Iterable[bytes]) -> bytes:
    """Makes the changes if each key was last changed at the expected revision, where 0 means absent."""
    tests = (tagged(2, _BY_LAST_CHANGE) + tagged(3, key) + tagged(6, at) for key, at in expected.items())
    return b"".join((*(tagged(1, test) for test in tests), *(tagged(2, change) for change in changes)))


def watch_everything(first_revision: int) -> bytes:
    return tagged(1, tagged(1, b"\0") + tagged(2, b"\0") + tagged(3, first_revision))


def compact(revision: int) -> bytes:
    return tagged(1, revision)
