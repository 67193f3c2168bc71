"""Field paths, and the reasons for which a field can be refused."""

import json
from collections.abc import Iterable
from typing import Any

from wherry.api.types.meta import StatusCause
from wherry.frozen import Frozen

Cause = StatusCause
_UNSAID: Any = object()
_LONGEST_SHOWN = 200


class FieldPath(Frozen):
    """`FieldPath("spec") / "containers"` is `spec.containers`; `[0]` and `["key"]` go into a list and a map.

    Each method gives one type of cause, which opens with the words that clients know it by.
    """

    text: str = ""

    def __truediv__(self, name: str) -> "FieldPath":
        return FieldPath(f"{self.text}.{name}" if self.text else name)

    def __getitem__(self, index: int | str) -> "FieldPath":
        return FieldPath(f"{self.text}[{index}]")

    def __str__(self) -> str:
        return self.text

    def invalid(self, why: str, value: object = _UNSAID) -> Cause:
        return self._cause("FieldValueInvalid", "Invalid value", value, why)

    def wrong_type(self, why: str, value: object = _UNSAID) -> Cause:
        return self._cause("FieldValueTypeInvalid", "Invalid value", value, why)

    def immutable(self, value: object = _UNSAID) -> Cause:
        return self.invalid("field is immutable", value)

    def required(self, why: str = "") -> Cause:
        return self._cause("FieldValueRequired", "Required value", _UNSAID, why)

    def forbidden(self, why: str) -> Cause:
        return self._cause("FieldValueForbidden", "Forbidden", _UNSAID, why)

    def duplicate(self, value: object, why: str = "") -> Cause:
        return self._cause("FieldValueDuplicate", "Duplicate value", value, why)

    def not_found(self, value: object, why: str = "") -> Cause:
        return self._cause("FieldValueNotFound", "Not found", value, why)

    def unsupported(self, value: object, supported: Iterable[object]) -> Cause:
        choices = ", ".join(map(_show, supported))
        return self._cause("FieldValueNotSupported", "Unsupported value", value, f"supported values: {choices}")

    def too_long(self, most: int, unit: str = "bytes") -> Cause:
        return self._cause("FieldValueTooLong", "Too long", _UNSAID, f"may not be more than {most} {unit}")

    def too_many(self, count: int, most: int) -> Cause:
        return self._cause("FieldValueTooMany", "Too many", count, f"must have at most {most} items")

    def _cause(self, reason: str, opening: str, value: object, why: str) -> Cause:
        parts = (opening, "" if value is _UNSAID else _show(value), why)
        return Cause(reason=reason, message=": ".join(filter(None, parts)), field=self.text)


def _show(value: object) -> str:
    text = json.dumps(value, default=str, ensure_ascii=False)
    return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "..."
