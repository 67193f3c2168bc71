"""The shape of a new built-in object: all of it that decides which fields its creator owns.

That is its JSON without the values of scalar fields. The keys of list elements keep theirs, as they are steps of paths.
"""

import re
from collections.abc import Iterator

from wherry.api.schema import Schema
from wherry.api.values import Json

# A quote inside a JSON string is always escaped, so this finds only real members.
_SCALAR_MEMBER = rb'([{,]"(?!(?:%s)")[\w./-]++":)(?:"[^"\\]*+"|[0-9]++(?=[,}]))'


class Shaper:
    def __init__(self, schema: Schema, blank: Json) -> None:
        """Prepare for one kind. A value that `blank` has too is owned only if it differs, so those are kept."""
        kept = sorted({*_list_keys(schema, set()), *_names(blank)})
        self._scalar = re.compile(_SCALAR_MEMBER % b"|".join(re.escape(name.encode()) for name in kept))

    def shape(self, encoded: bytes) -> bytes:
        return b"".join(self._scalar.split(encoded))


def _list_keys(schema: Schema, seen: set[Schema]) -> Iterator[str]:
    if schema in seen or schema.atomic:
        return
    seen.add(schema)
    yield from schema.list_keys
    for child in (schema.items, *(field.schema for field in schema.fields.values())):
        if child:
            yield from _list_keys(child, seen)


def _names(value: Json) -> Iterator[str]:
    members = value.items() if isinstance(value, dict) else ()
    for name, child in members:
        yield name
        yield from _names(child)
    for item in value if isinstance(value, list) else ():
        yield from _names(item)
