"""What the user has narrowed the page to."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated

import msgspec

from wherry.api import selectors
from wherry.api.errors import ApiError
from wherry.api.selectors import Selector


class Focus(msgspec.Struct, frozen=True):
    namespace: str = ""
    search: Annotated[str, msgspec.Meta(max_length=1000)] = ""
    problems: bool = False
    lengths: dict[str, Annotated[int, msgspec.Meta(ge=0, le=5000)]] = {}  # Of the lists that were opened or shut.


class Search:
    """Words that must all match. One with an `=` is a label selector, and any other is looked for as text."""

    def __init__(self, text: str) -> None:
        self._selectors: list[Selector] = []
        self._words: list[str] = []
        for word in text.split():
            with suppress(ApiError, ValueError):
                if "=" in word:
                    self._selectors.append(selectors.parse_labels(word))
                    continue
            self._words.append(word.lower())

    def __bool__(self) -> bool:
        return bool(self._selectors or self._words)

    def matches(self, kind: str, namespace: str, name: str, labels: Mapping[str, str], *texts: str) -> bool:
        if not all(selector.matches(labels) for selector in self._selectors):
            return False
        text = " ".join((f"{kind}/{name}", f"{namespace}/{name}", *texts, *labels, *labels.values())).lower()
        return all(word in text for word in self._words)
