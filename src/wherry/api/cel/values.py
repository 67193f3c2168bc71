"""What expressions compute with: JSON data as it is, and a few classes for what JSON lacks."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from wherry.api.cel import types
from wherry.api.cel.errors import CostError, EvalError
from wherry.api.cel.types import Type
from wherry.api.quantity import Quantity

INT_RANGE = range(-(2**63), 2**63)
UINT_RANGE = range(2**64)
SECOND = 10**9
NUMBERS = ("int", "uint", "double")
# A value can hold another many times over, and so be far larger than what it cost to build.
MAX_VISITS = 2_000_000

_YEARS_1_TO_9999 = range(-62135596800 * SECOND, 253402300800 * SECOND)


class UInt(int):
    __slots__ = ()
    cel_type: ClassVar = types.UINT


@dataclass(frozen=True, order=True, slots=True)
class Duration:
    cel_type: ClassVar = types.DURATION
    nanos: int

    def __post_init__(self) -> None:
        if self.nanos not in INT_RANGE:
            raise EvalError("a duration is at most 292 years long")


@dataclass(frozen=True, order=True, slots=True)
class Timestamp:
    cel_type: ClassVar = types.TIMESTAMP
    nanos: int  # Since 1970.
    offset: int = field(default=0, compare=False)  # Seconds east of UTC, as it was written.

    def __post_init__(self) -> None:
        if self.nanos not in _YEARS_1_TO_9999:
            raise EvalError("a timestamp must lie in the years 1 to 9999")


@dataclass(frozen=True, slots=True)
class Maybe:
    """CEL's optional: `Maybe(value)`, or `NOTHING`."""

    cel_type: ClassVar = types.optional_of(types.DYN)
    value: Any
    present: bool = True


NOTHING = Maybe(None, present=False)


class KeyedList(list[Any]):
    """A set or a map list: each item has an identity, and order means nothing."""

    def __init__(self, items: Iterable[Any], identity: Callable[[Any], object], *, never_equal: bool = False) -> None:
        super().__init__(items)
        self.identity = identity
        self.never_equal = never_equal

    def merged(self, others: Iterable[Any]) -> "KeyedList":
        items = {self.identity(item): item for item in (*self, *others)}
        return KeyedList(items.values(), self.identity)


class Record(Mapping[str, Any]):
    """A JSON object seen through a declared type. Its fields are decoded when read, and null ones are absent."""

    __slots__ = ("data", "decode", "fields", "name", "properties")

    def __init__(self, data: dict[str, Any], declared: Type, decode: Callable[[Any, Type], Any]) -> None:
        self.data = data
        self.name = declared.name
        self.fields = declared.fields or {}
        self.properties = declared.properties
        self.decode = decode

    def __getitem__(self, name: str) -> Any:
        declared = self.fields[name]
        value = self.data.get(declared.key)
        if value is None:
            raise KeyError(name)
        return self.decode(value, declared.type)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self.fields and self.data.get(self.fields[name].key) is not None

    def __iter__(self) -> Iterator[str]:
        return iter({declared.key: name for name, declared in self.fields.items() if name in self}.values())

    def __len__(self) -> int:
        return len(self.data)

    def decoded(self) -> dict[str, Any]:
        """Return every property by its JSON name, for comparing. Undeclared ones stay encoded."""
        known = {self.fields[name].key: self[name] for name in self}
        hidden, declared = self.data.keys() - known.keys(), self.properties or {}
        return known | {key: self.decode(self.data[key], declared.get(key, types.UNTYPED)) for key in hidden}

    def may_be_unmatched(self, key: str) -> bool:
        """As in Kubernetes, `==` passes over a null or unknown property that the right side lacks."""
        return self.properties is not None and (key not in self.properties or self.data[key] is None)


class Lazy(Mapping[str, Any]):
    """An object whose fields are computed on first use, once. A field that fails keeps its EvalError."""

    def __init__(self, fields: Mapping[str, Callable[[], object]]) -> None:
        self._fields = fields
        self._known: dict[str, object] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._known:
            compute = self._fields[name]
            try:
                self._known[name] = compute()
            except EvalError as error:
                self._known[name] = EvalError(f"variable {name!r} failed: {error}")
        if isinstance(value := self._known[name], EvalError):
            raise value.with_traceback(None)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)


_KINDS: Mapping[type, str] = {
    type(None): "null_type",
    bool: "bool",
    int: "int",
    float: "double",
    str: "string",
    bytes: "bytes",
    list: "list",
    tuple: "list",
    KeyedList: "list",
    dict: "map",
    Record: "map",
    Type: "type",
    Quantity: types.QUANTITY.name,
}
_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})


def kind_of(value: Any) -> str:
    """Return the name of a value's type."""
    if kind := _KINDS.get(type(value)):
        return kind
    if isinstance(value, Mapping):
        return "map"
    if declared := getattr(value, "cel_type", None):
        return str(declared.name)
    raise EvalError(f"a Python {type(value).__name__} is not a CEL value")


def size_of(value: Any) -> int:
    """Return a value's size for computing costs, which is 1 if it has no length."""
    if type(value) is Maybe:
        return size_of(value.value)
    return len(value) if hasattr(value, "__len__") else 1


def walk(value: Any) -> Iterator[Any]:
    """Yield the value and everything inside it."""
    pending = [value]
    for item in pending:
        yield item
        kind = kind_of(item)
        if kind == "list":
            pending += item
        elif kind == "map":
            pending += (*item, *item.values())
        if len(pending) > MAX_VISITS:
            raise too_large()


def too_large() -> CostError:
    return CostError(f"a value with more than {MAX_VISITS} parts is too large to work on")


def equal(left: Any, right: Any) -> bool:
    if type(left) is type(right) and type(left) in _SCALARS:
        return bool(left == right)
    pending = [(left, right)]
    for one, other in pending:
        parts = _parts_to_compare(one, other)
        if parts is None:
            return False
        pending += parts
        if len(pending) > MAX_VISITS:
            raise too_large()
    return True


def _parts_to_compare(left: Any, right: Any) -> Iterable[tuple[Any, Any]] | None:
    """Return the pairs of children to compare, or None if the values already differ at the top."""
    kind, other = kind_of(left), kind_of(right)
    if kind != other:
        return () if kind in NUMBERS and other in NUMBERS and compare(left, right) == 0 else None
    if kind == "list":
        if len(left) != len(right):
            return None
        if type(left) is not KeyedList:
            return zip(left, right, strict=True)
        if left.never_equal:
            return None
        left, right = ({left.identity(item): item for item in side} for side in (left, right))
    elif kind == "map":
        if type(left) is Record and type(right) is Record:
            return _properties_to_compare(left, right)
    elif type(left) is Maybe:
        return [(left.value, right.value)] if left.present == right.present else None
    else:
        return () if left == right else None
    return [(left[key], right[key]) for key in left] if left.keys() == right.keys() else None


def _properties_to_compare(left: Record, right: Record) -> Iterable[tuple[Any, Any]] | None:
    ours, theirs = left.decoded(), right.decoded()
    if len(ours) != len(theirs) or not all(map(left.may_be_unmatched, ours.keys() - theirs.keys())):
        return None
    return [(value, theirs[key]) for key, value in ours.items() if key in theirs]


def compare(left: Any, right: Any) -> int | None:
    """Return -1, 0 or 1 for values that have an order, or None if either is NaN."""
    if type(left) is float or type(right) is float:
        left, right = float(left), float(right)
    return -1 if left < right else 1 if left > right else 0 if left == right else None


def contains(items: Iterable[Any], wanted: Any) -> bool:
    if type(wanted) is str:
        return wanted in items
    return any(equal(wanted, item) for item in items)


def map_key(key: Any) -> Any:
    if kind_of(key) not in ("string", "int", "uint", "bool", "double"):
        raise EvalError(f"a value of type {kind_of(key)} cannot be a map key")
    return key


def as_bool(value: Any) -> bool:
    if value is True or value is False:
        return value
    raise EvalError(f"no such overload: expected a bool, but got {kind_of(value)}")


def as_maybe(value: Any) -> Maybe:
    if type(value) is Maybe:
        return value
    raise EvalError(f"no such overload: expected an optional, but got {kind_of(value)}")


def checked_int(value: int) -> int:
    if -(2**63) <= value < 2**63:
        return value
    raise EvalError("integer overflow")


def checked_uint(value: int) -> UInt:
    if 0 <= value < 2**64:
        return UInt(value)
    raise EvalError("unsigned integer overflow")


def shown(value: Any) -> str:
    """Quote a user's scalar for a message, and shorten it if it is long."""
    return repr(value[:60] + "..." if isinstance(value, str) and len(value) > 60 else value)
