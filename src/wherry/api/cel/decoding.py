"""Reads JSON data as its declared type says, one level at a time."""

import base64
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import msgspec

from wherry.api.cel import times
from wherry.api.cel.errors import EvalError
from wherry.api.cel.types import Type
from wherry.api.cel.values import KeyedList, Maybe, Record, kind_of, shown, walk

_AS_THEY_ARE = frozenset({"dyn", "string", "int", "bool"})
_JSON_FORMS: Mapping[str, tuple[type, ...]] = {
    "string": (str,),
    "int": (int,),
    "double": (int, float),
    "bool": (bool,),
    "list": (list,),
    "map": (dict,),
}
_DECODERS: Mapping[str, Callable[[str], object]] = {
    "base64": lambda text: base64.b64decode(text, altchars=b"-_", validate=True),
    "date": lambda text: times.parse_timestamp(f"{text}T00:00:00Z"),
    "date-time": times.parse_date_time,
    "duration": times.parse_schema_duration,
}


class _TypeMismatch:
    """An element of the wrong type. It counts towards the size of its list or map, and fails when it is used."""

    def __init__(self, error: EvalError) -> None:
        self._message = str(error)

    @property
    def cel_type(self) -> Type:
        raise EvalError(self._message)


def _is_untyped(declared: Type) -> bool:
    return declared.name == "dyn" and not declared.encoding


def _element(value: Any, declared: Type) -> Any:
    try:
        return decode(value, declared)
    except EvalError as error:
        return _TypeMismatch(error)


def decode(value: Any, declared: Type) -> Any:
    """Read a value as its declared type. Data of another type fails, such as `2.0` in place of an integer."""
    form = type(value)
    expected = (dict,) if declared.fields is not None else _JSON_FORMS.get(declared.name)
    if expected and form not in expected and form in (str, int, float, bool, list, dict):
        raise EvalError(f"invalid data, expected {declared.name}, got {shown(value)}")
    if declared.encoding == "int-or-string" and form in (float, bool, list, dict):
        raise EvalError(f"invalid data, expected an integer or a string, got {shown(value)}")
    if declared.encoding == "json":
        return msgspec.json.encode(value, order="sorted")
    if declared.name in _AS_THEY_ARE:
        return value
    if form is dict and declared.fields is not None:
        return Record(value, declared, decode)
    if form is dict and declared.name == "map" and not _is_untyped(declared.params[1]):
        return {key: _element(item, declared.params[1]) for key, item in value.items()}
    if form in (list, tuple) and declared.name == "list":
        return _decode_list(value, declared)
    if form is int and declared.name == "double":
        return float(value)
    if form is Maybe and value.present and declared.name == "optional_type":
        return Maybe(decode(value.value, declared.params[0]))
    if form is str and declared.encoding:
        try:
            return _DECODERS[declared.encoding](value)
        except ValueError:
            raise EvalError(f"{shown(value)} is not in {declared.encoding} format") from None
    return value


def _decode_list(items: Any, declared: Type) -> Any:
    # Kubernetes looks doubles up among a set's items as JSON spelled them, and so never finds a whole number.
    never_equal = declared.params[0].name == "double" and any(type(item) is int for item in items)
    if not _is_untyped(declared.params[0]):
        items = [_element(item, declared.params[0]) for item in items]
    if declared.list_keys is None:
        return items
    identity = partial(_keys_of, declared.list_keys) if declared.list_keys else _fingerprint
    return KeyedList(items, identity, never_equal=never_equal)


def _keys_of(keys: tuple[str, ...], item: Any) -> Hashable:
    data = item.data if type(item) is Record else item
    return _fingerprint([data.get(key) for key in keys] if isinstance(data, Mapping) else data)


def _fingerprint(value: Any) -> Hashable:
    if type(value) is str:
        return value
    return tuple(_outline(part) for part in walk(_in_key_order(value)))


def _in_key_order(value: Any) -> Any:
    return sorted(value.items(), key=lambda entry: str(entry[0])) if isinstance(value, Mapping) else value


def _outline(part: Any) -> Hashable:
    kind = kind_of(part)
    return kind, len(part) if kind in ("list", "map") else part.present if type(part) is Maybe else part
