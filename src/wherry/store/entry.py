"""A stored object with its cached JSON, and a change from one such entry to the next.

There are as many of these as objects and changes. None can be part of a cycle, so the cycle collector leaves them out.
"""

from datetime import datetime

import msgspec

from wherry.api.codecs import json
from wherry.api.types.objects import Object


class Entry(msgspec.Struct, eq=False, gc=False):
    """An object at a revision. All replies, lists and watches share its JSON, which is encoded on first use."""

    object: Object
    revision: int = 0
    size: int = 0  # Of its stored form, in bytes, where that is known.
    fits: str = ""  # For a custom object: the definition whose schema was found to leave it as it is.
    lacks_defaults: bool = False  # Upstream adds those as it reads, so the next write is a change in any case.
    protobuf: bytes = b""  # Its message, once a reader has asked for one.
    _json: bytes = b""

    @classmethod
    def at(cls, obj: Object, revision: int, size: int = 0) -> "Entry":
        return cls(obj.with_metadata(resource_version=str(revision)), revision, size)

    @property
    def json(self) -> bytes:
        self._json = self._json or json.encode(self.object)
        return self._json

    @property
    def uncached_json(self) -> bytes:
        """The object's JSON, without caching it. An encoding takes about as much memory as its object."""
        return self._json or json.encode(self.object)


class Author(msgspec.Struct, frozen=True, gc=False):
    user: str
    manager: str
    subresource: str
    time: datetime | None


class Transition(msgspec.Struct, eq=False, gc=False):
    """One change to an object. `old` is None for a creation, and `new` is None for a deletion."""

    path: str
    revision: int
    old: Entry | None
    new: Entry | None
    size: int
    author: Author | None = None  # The journal does not hold it, so another writer's changes have none.
    _deleted_entry: Entry | None = None

    def shrink(self) -> None:
        """Drop the old state's cached encodings. The old object itself shares most of its parts with the new."""
        self._deleted_entry = None
        if self.old:
            self.old._json = self.old.protobuf = b""

    @property
    def deleted_entry(self) -> Entry:
        """The object of a DELETED event, which is the old state at this revision."""
        assert self.old
        self._deleted_entry = self._deleted_entry or Entry.at(self.old.object, self.revision)
        return self._deleted_entry
