"""Decodes a run of like objects, such as the pods of one ReplicaSet, by reading only what differs among them.

A template is the JSON of an earlier object, with holes where later ones have differed. If a text has all the rest of
it, and a valid value in each hole, then it is that object with those values. So the result never rests on a guess.
"""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from types import NoneType, UnionType
from typing import Any, Generic, Union, cast, get_args, get_origin

import msgspec

from wherry.api.codecs import json
from wherry.api.codecs.json import S
from wherry.api.codecs.sharing import SharingDecoder
from wherry.api.values import Struct

_LARGEST_UNLIKE_BYTES = 600  # A larger struct or list that has other members calls for another template.
_REMEMBERED = 256  # Values of each type.
_USES_THAT_PAY, _LONGEST_PAUSE = 16, 256  # Objects.
_MISMATCH = (msgspec.MsgspecError, ValueError, RecursionError, KeyError)
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


class TemplateDecoder(Generic[S]):
    """Decodes by a template where objects are alike, and elsewhere as `SharingDecoder` does. One thread may use it."""

    def __init__(self, cls: type[S]) -> None:
        self._cls, self._fallback = cls, SharingDecoder(cls)
        self._reader = cache(lambda of: lru_cache(_REMEMBERED)(json.strict_decoder(of)))
        self._template: _Template | None = None
        self._uses = 0
        self._pause = self._left_of_pause = 0  # Unlike objects would pay for a template each, and gain nothing.

    def decode(self, data: bytes) -> S:
        """Decode an object, with the same result as `json.decode`."""
        if self._template:
            try:
                self._uses += 1
                return cast(S, self._template.read(data))
            except _MISMATCH:
                self._pause = 0 if self._uses > _USES_THAT_PAY else min(2 * self._pause + 1, _LONGEST_PAUSE)
                self._template, self._uses, self._left_of_pause = None, 0, self._pause
        obj = self._fallback.decode_clean(data)
        if obj is None:
            return json.decode(data, self._cls)
        if self._left_of_pause:
            self._left_of_pause -= 1
        else:
            self._template = _Template(_Part(self._cls, data, obj, {}, "object"), self._reader)
        return obj


class _Part:
    """One value in a template. It is constant until texts differ in it, and then is split or becomes a hole."""

    __slots__ = ("changes", "children", "is_hole", "key", "parents_changes", "text", "type", "value")

    def __init__(self, type: Any, text: bytes, value: Any, parents_changes: dict[Any, Any], key: str | int) -> None:
        self.type, self.text, self.value = type, text, value
        self.parents_changes, self.key = parents_changes, key
        self.is_hole = False
        self.children: list[tuple[bytes, _Part]] = []  # Each with the text that leads up to it.
        self.changes: dict[Any, Any] = {}  # The children's new values, by attribute or position.

    def widen(self, text: bytes) -> None:
        """Make holes, as small as can be, so that this text fits too. Raises ValueError if they would be too large."""
        if self.is_hole or (not self.children and text == self.text):
            return
        if not self.children:
            for lead, key, of, member in _split(self.type, self.text):
                value = self.value[key] if isinstance(key, int) else getattr(self.value, key)
                self.children.append((lead, _Part(of, member, value, self.changes, key)))
        members = _split(self.type, text)
        if members and [lead for lead, *_ in members] == [lead for lead, _ in self.children]:
            for (_, child), (*_, member) in zip(self.children, members, strict=True):
                child.widen(member)
        elif (members or self.children) and len(text) > _LARGEST_UNLIKE_BYTES:
            raise ValueError("it has other members")
        else:
            self.is_hole, self.children, self.text = True, [], b""

    def pieces(self) -> Iterator["bytes | _Part"]:
        """Yield the constant texts and the holes in their order, and each part that is split after its own."""
        for lead, child in self.children:
            yield lead
            yield from child.pieces()
        if self.children:
            yield self.text[-1:]
        yield self if self.children or self.is_hole else self.text


class _Template:
    def __init__(self, root: _Part, reader: Callable[[Any], Callable[[bytes], Any]]) -> None:
        self._root, self._reader = root, reader
        self._flatten()

    def _flatten(self) -> None:
        holes: list[_Part] = []
        texts: list[list[bytes]] = [[]]
        self._split_parts: list[_Part] = []
        for piece in self._root.pieces():
            if isinstance(piece, bytes):
                texts[-1].append(piece)
            elif piece.is_hole:
                holes.append(piece)
                texts.append([])
            else:
                self._split_parts.append(piece)
        self._opening, *following = map(b"".join, texts)
        self._holes = [(hole, self._reader(hole.type), text) for hole, text in zip(holes, following, strict=True)]

    def read(self, data: bytes) -> Any:
        """Decode an object, with more holes if it needs them. After an exception the template is of no more use."""
        try:
            self._fill_holes(data)
        except _MISMATCH:
            self._root.widen(data)
            self._flatten()
            self._fill_holes(data)
        for part in self._split_parts:
            if changes := part.changes:
                if isinstance(part.value, tuple):
                    part.value = tuple(map(changes.get, range(len(part.value)), part.value))
                else:
                    part.value = msgspec.structs.replace(part.value, **changes)
                part.parents_changes[part.key] = part.value
                changes.clear()
        return self._root.value

    def _fill_holes(self, data: bytes) -> None:
        if self._root.is_hole or not data.startswith(self._opening):
            raise ValueError("it begins otherwise")
        start = len(self._opening)
        for hole, read, following in self._holes:
            end = start + len(hole.text)
            if end == start or not data.startswith(following, end):
                end = data.index(following, start + 1)
            if (text := data[start:end]) != hole.text:
                hole.parents_changes[hole.key] = read(text)
                hole.text = text
            start = end + len(following)
        if start != len(data):
            raise ValueError("it goes on")


def _split(of: Any, text: bytes) -> list[tuple[bytes, str | int, Any, bytes]]:
    """Split a struct or a list of structs: what leads up to each member, its attribute or position, type and text.

    Any other value has no members, nor has one that is not written in the shortest way.
    """
    found: list[tuple[bytes, str | int, Any, bytes]] = []
    cls, is_list = _struct_in(of)
    if cls and is_list and text.startswith(b"["):
        for position, raw in enumerate(_items(text)):
            found.append((b"," if position else b"[", position, cls, bytes(raw)))
    elif cls and not is_list and text.startswith(b"{"):
        for key, raw in _members(text).items():
            field = _fields(cls)[key]
            found.append((b'%b"%b":' % (b"," if found else b"{", key.encode()), field.name, field.type, bytes(raw)))
    return found if b"".join(lead + member for lead, _, _, member in found) == text[:-1] else []


@cache
def _struct_in(of: Any) -> tuple[type[Struct] | None, bool]:
    """Return the struct that a type is, may be or lists, and whether it lists it."""
    origin, inner = get_origin(of), get_args(of)
    is_optional = origin in (Union, UnionType) and inner[1:] == (NoneType,)
    cls = inner[0] if is_optional or origin is tuple else of
    return cls if isinstance(cls, type) and issubclass(cls, Struct) else None, origin is tuple


@cache
def _fields(cls: type[Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(cls)}
