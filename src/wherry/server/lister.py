"""Reads stored objects of the built-in kinds from this server's memory, with no request and no wait."""

from functools import cache
from typing import cast

from wherry.api.types.objects import Object, T, resource_of
from wherry.store.collection import in_namespace
from wherry.store.store import Store


@cache
def _collection_name(of: type[Object]) -> str:
    return resource_of(of).name


class Lister:
    def __init__(self, store: Store) -> None:
        self._store = store

    def peek(self, of: type[T], name: str, namespace: str = "") -> T | None:
        entry = self._store.collection(_collection_name(of), of).get(namespace, name)
        return cast(T, entry.object) if entry else None

    def peek_all(self, of: type[T], namespace: str = "") -> list[T]:
        collection = self._store.collection(_collection_name(of), of)
        entries = collection.entries(in_namespace(namespace) if namespace else None) if collection else ()
        return [cast(T, entry.object) for entry in entries]
