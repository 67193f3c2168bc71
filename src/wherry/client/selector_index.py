"""Finds the objects whose selectors match a set of labels, without trying every selector."""

from collections.abc import Callable, Mapping
from typing import Generic

from wherry.api.selectors import Selector
from wherry.api.types.objects import Key, T

Words = tuple[str, ...]


class SelectorIndex(Generic[T]):
    """Files each selector by all the labels that it pins to one value.

    A lookup tries each set of pinned keys that is in use in the namespace, and those are few.
    """

    def __init__(self, selector_of: Callable[[T], Selector | None]) -> None:
        self._selector_of = selector_of
        self._filed: dict[str, dict[Words, dict[Words, dict[Key, tuple[T, Selector]]]]] = {}

    def matching(self, namespace: str, labels: Mapping[str, str]) -> list[T]:
        found: list[T] = []
        for keys, by_values in self._filed.get(namespace, {}).items():
            if candidates := by_values.get(tuple(labels.get(key, "") for key in keys)):
                found += (obj for obj, selector in candidates.values() if selector.matches(labels))
        return found

    def changed(self, old: T | None, new: T | None) -> None:
        before = self._selector_of(old) if old else None
        after = self._selector_of(new) if new else None
        if old and before is not None and before != after:
            self._remove(old, before)
        if new and after is not None:
            keys, values = _pinned(after)
            by_values = self._filed.setdefault(new.metadata.namespace, {}).setdefault(keys, {})
            by_values.setdefault(values, {})[new.key] = new, after

    def _remove(self, obj: T, selector: Selector) -> None:
        keys, values = _pinned(selector)
        by_keys = self._filed[obj.metadata.namespace]
        del by_keys[keys][values][obj.key]
        if not by_keys[keys][values]:
            del by_keys[keys][values]
        if not by_keys[keys]:
            del by_keys[keys]
        if not by_keys:
            del self._filed[obj.metadata.namespace]


def _pinned(selector: Selector) -> tuple[Words, Words]:
    pairs = sorted(selector.pinned())
    return tuple(key for key, _ in pairs), tuple(value for _, value in pairs)
