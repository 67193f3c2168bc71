"""A stored object with its cached JSON, and a change from one such entry to the next."""

from datetime import datetime
from typing import NamedTuple

from wherry.api.codecs import json
from wherry.api.types.objects import Object


class Entry:
    """An object at a revision. All replies, lists and watches share its JSON, which is encoded on first use."""

    __slots__ = ("_json", "fits", "lacks_defaults", "object", "protobuf", "revision", "size")

    def __init__(self, obj: Object, revision: int = 0, size: int = 0) -> None:
        self.object = obj
        self.size = size  # Of its stored form, in bytes, where that is known.
        self.revision = revision
        self.fits = ""  # For a custom object: the definition whose schema was found to leave it as it is.
        self.lacks_defaults = False  # Upstream adds those as it reads, so the next write is a change in any case.
        self.protobuf = b""  # Its message, once a reader has asked for one.
        self._json = b""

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


class Author(NamedTuple):
    user: str
    manager: str
    subresource: str
    time: datetime | None


class Transition:
    """One change to an object. `old` is None for a creation, and `new` is None for a deletion."""

    __slots__ = ("_deleted_entry", "author", "new", "old", "path", "revision", "size")

    def __init__(self, path: str, revision: int, old: Entry | None, new: Entry | None, size: int) -> None:
        self.path, self.revision, self.old, self.new, self.size = path, revision, old, new, size
        self._deleted_entry: Entry | None = None
        self.author: Author | None = None  # The journal does not hold it, so another writer's changes have none.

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
