"""Protobuf messages by field number: enough for the few calls that a node makes of its drivers."""

from collections.abc import Mapping
from typing import TypeAlias

from wherry.api.codecs.protobuf import scan, tagged

Value: TypeAlias = "int | str | bytes | list[str] | list[bytes] | Mapping[str, str] | None"


def pack(fields: Mapping[int, Value]) -> bytes:
    """A nested message is given as its bytes."""
    parts = []
    for number, value in fields.items():
        items = [pack({1: key, 2: text}) for key, text in value.items()] if isinstance(value, Mapping) else value
        for item in items if isinstance(items, list) else [] if items is None else [items]:
            parts.append(tagged(number, item.encode() if isinstance(item, str) else item))  # noqa: PERF401
    return b"".join(parts)


class Fields:
    """Raises ValueError if the bytes are no message."""

    def __init__(self, data: bytes) -> None:
        self._fields = list(scan(data))

    def number(self, field: int) -> int:
        return next((value for key, value in self._fields if key == field and isinstance(value, int)), 0)

    def _blobs(self, field: int) -> list[bytes]:
        return [value for key, value in self._fields if key == field and isinstance(value, bytes)]

    def texts(self, field: int) -> list[str]:
        return [blob.decode() for blob in self._blobs(field)]

    def text(self, field: int) -> str:
        return "".join(self.texts(field)[-1:])

    def messages(self, field: int) -> list["Fields"]:
        return [Fields(blob) for blob in self._blobs(field)]

    def message(self, field: int) -> "Fields":
        return Fields(b"".join(self._blobs(field)))

    def mapping(self, field: int) -> dict[str, str]:
        return {entry.text(1): entry.text(2) for entry in self.messages(field)}
