"""Writes and reads protobuf messages by field number, for the few calls to drivers, etcd and containerd."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from wherry.api.codecs.protobuf import scan, tagged

Value: TypeAlias = "int | str | bytes | list[str] | list[bytes] | Mapping[str, str] | None"


def pack(fields: Mapping[int, Value]) -> bytes:
    """Encode a message. A nested one is given as its bytes."""
    parts = []
    for number, value in fields.items():
        items = _items(value)
        parts += [tagged(number, item.encode() if isinstance(item, str) else item) for item in items]
    return b"".join(parts)


def _items(value: Value) -> Sequence[int | str | bytes]:
    if isinstance(value, Mapping):
        return [pack({1: key, 2: text}) for key, text in value.items()]
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


class Fields:
    """A decoded message. Making one raises ValueError if the bytes are no message."""

    def __init__(self, data: bytes) -> None:
        self._fields = list(scan(data))

    def number(self, field: int) -> int:
        return next((value for key, value in self._fields if key == field and isinstance(value, int)), 0)

    def blobs(self, field: int) -> list[bytes]:
        return [value for key, value in self._fields if key == field and isinstance(value, bytes)]

    def blob(self, field: int) -> bytes:
        return b"".join(self.blobs(field))

    def texts(self, field: int) -> list[str]:
        return [blob.decode() for blob in self.blobs(field)]

    def text(self, field: int) -> str:
        return "".join(self.texts(field)[-1:])

    def messages(self, field: int) -> list["Fields"]:
        return [Fields(blob) for blob in self.blobs(field)]

    def message(self, field: int) -> "Fields":
        return Fields(self.blob(field))

    def mapping(self, field: int) -> dict[str, str]:
        return {entry.text(1): entry.text(2) for entry in self.messages(field)}
