"""Lists and maps that a request spells out as empty.

A struct holds them as absent, and so does Kubernetes once it has stored an object. But while it handles the request, a
few of its rules tell the two apart. Those rules are shown a copy of the object in which such fields hold a mark.
"""

from collections.abc import Collection, Iterable
from typing import Any, TypeVar

import msgspec

from wherry.api.codecs import json
from wherry.api.values import Json, Struct

S = TypeVar("S", bound=Struct)
Route = tuple[str | int, ...]


class _EmptyList(tuple[Any, ...]):
    __slots__ = ()


class _EmptyMap(dict[str, Any]):
    pass


def is_given(value: object) -> bool:
    """Whether a field is set, even if only to an empty list or map."""
    return bool(value) or isinstance(value, _EmptyList | _EmptyMap)


def exactly(value: object) -> bytes:
    """For a comparison in which an empty list or map differs from an absent one."""
    return json.encode(value)


def routes_in(document: Json, at: Route = ()) -> list[Route]:
    found: list[Route] = []
    for key, child in document.items() if type(document) is dict else enumerate(document):
        if type(child) in (dict, list):
            found += routes_in(child, (*at, key)) if child else [(*at, key)]
    return found


def marked(obj: S, routes: Iterable[Route], undefaulted: Collection[Route]) -> S:
    """At the `undefaulted` routes, the mark also replaces the default that an absent field has been given."""
    for route in routes:
        obj = _marked(obj, route, over_default=route in undefaulted)
    return obj


def _marked(value: Any, route: Route, *, over_default: bool) -> Any:
    if not route:
        if value and not over_default:
            return value
        return _EmptyList() if isinstance(value, tuple) else _EmptyMap() if isinstance(value, dict) else value
    key = route[0]
    if isinstance(value, tuple) and isinstance(key, int) and key < len(value):
        item = _marked(value[key], route[1:], over_default=over_default)
        return value if item is value[key] else (*value[:key], item, *value[key + 1 :])
    if isinstance(value, Struct) and key in value.__struct_encode_fields__:
        name = value.__struct_fields__[value.__struct_encode_fields__.index(key)]
        part = _marked(getattr(value, name), route[1:], over_default=over_default)
        return value if part is getattr(value, name) else msgspec.structs.replace(value, **{name: part})
    return value


def restore(plain: Json, routes: Iterable[Route], undefaulted: Collection[Route]) -> None:
    """Change the JSON of a struct in place, into what Kubernetes would write for the object as it was sent."""
    for route in routes:
        holder = plain
        try:
            for key in route[:-1]:
                holder = holder[key]
            if route in undefaulted:
                del holder[route[-1]]
            elif holder[route[-1]] is None:  # A list that is written even when it is absent.
                holder[route[-1]] = []
        except (LookupError, TypeError):
            continue  # The field is unknown, or is left out when it is empty.
