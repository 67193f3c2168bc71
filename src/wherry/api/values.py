"""The values that the generated structs are made of."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Self, cast

import msgspec

Json = Any
Int32 = Annotated[int, msgspec.Meta(ge=-(2**31), le=2**31 - 1)]
Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class Struct(msgspec.Struct, frozen=True, gc=False, omit_defaults=True, forbid_unknown_fields=True, rename="camel"):
    """The base of all API types, which are immutable and freely shared. Nobody may change their dicts."""

    if not TYPE_CHECKING:  # Each generated class declares its own keywords.
        replace = msgspec.Struct.__replace__


@lru_cache(maxsize=1024)
def _instant(cls: type, *parts: int) -> Any:
    """Build a time. It is cached, since many objects have the same second and can share its text."""
    return cls(*parts, UTC)


class _Instant(datetime):
    __slots__ = ("_text",)
    FORM: re.Pattern[str]
    _text: str

    @classmethod
    def of(cls, moment: datetime) -> Self:
        at = moment if moment.tzinfo is UTC else moment.astimezone(UTC)
        fraction = at.microsecond if cls is MicroTime else 0
        shared: Self = _instant(cast(type, cls), at.year, at.month, at.day, at.hour, at.minute, at.second, fraction)
        return shared

    def __str__(self) -> str:
        try:
            return self._text
        except AttributeError:
            self._text = self.isoformat(timespec="microseconds")[: 26 if type(self) is MicroTime else 19] + "Z"
            return self._text

    @classmethod
    @lru_cache(maxsize=1024)
    def parse(cls, text: str) -> Self:
        try:
            if cls.FORM.fullmatch(text):
                return cls.of(datetime.fromisoformat(text))
        except (ValueError, OverflowError):
            pass
        raise ValueError(f"{text!r} is not a time like {cls(2030, 1, 31, 12, tzinfo=UTC)}")


class Time(_Instant):
    """A moment in UTC, to the second."""

    __slots__ = ()
    FORM = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d([.,]\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)


class MicroTime(_Instant):
    """A moment in UTC, to the microsecond."""

    __slots__ = ()
    FORM = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]\d\d:\d\d)", re.ASCII)


class RawExtension:
    """JSON that no schema describes. It is kept encoded: smaller than a tree, and nobody can change it."""

    __slots__ = ("encoded",)

    def __init__(self, encoded: bytes) -> None:
        self.encoded = encoded

    @staticmethod
    def of(value: Json) -> "RawExtension":
        encoded = msgspec.json.encode(value, order="deterministic")
        return _shared(encoded) if len(encoded) < 8192 else RawExtension(encoded)

    @property
    def value(self) -> Json:
        """A fresh copy of the decoded JSON."""
        return msgspec.json.decode(self.encoded)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RawExtension) and self.encoded == other.encoded

    def __hash__(self) -> int:
        return hash(self.encoded)

    def __repr__(self) -> str:
        return f"RawExtension({self.encoded!r})"


_shared = lru_cache(maxsize=1024)(RawExtension)  # The pods of one template all have the same managed fields.


class Nil:
    """Stands in for an empty tuple in the few lists that Kubernetes writes as `null` when they are empty."""

    def __len__(self) -> int:
        return 0

    def __iter__(self) -> Iterator[Any]:
        return iter(())

    def __getitem__(self, index: Any) -> Any:
        return ()[index]

    def __add__(self, other: tuple[Any, ...]) -> tuple[Any, ...]:
        return other

    __radd__ = __add__

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, tuple) and not other)

    def __hash__(self) -> int:
        return hash(())

    def __repr__(self) -> str:
        return "()"


_NIL = Nil()


def nil_if_empty(struct: Struct, *names: str) -> None:
    for name in names:
        if not getattr(struct, name):
            msgspec.structs.force_setattr(struct, name, _NIL)


def nothing() -> None:
    """The default of a field that is written as `null` rather than left out."""
