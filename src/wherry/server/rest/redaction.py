"""Hides the values in the versions of a Secret, so that one can see that a value changed and never what it was."""

import base64
import re
from collections.abc import Iterable
from typing import Any

from wherry.api.types.core import Secret
from wherry.api.types.objects import Object

_MANIFEST = re.compile(r"\b(data|stringData)\b")  # As in the copy that `kubectl apply` and its like keep.
_SHORTEST_TELLTALE = 4  # A shorter value turns up in other text by chance.


class SecretRedactor:
    def __init__(self, versions: Iterable[Object]) -> None:
        values = {value for each in versions if isinstance(each, Secret) for value in each.data.values()}
        spellings = (form for value in values for form in (value.strip(), base64.b64encode(value)))
        self._telltales = [form.decode(errors="replace") for form in spellings if len(form) >= _SHORTEST_TELLTALE]
        self._latest: dict[tuple[str, str], tuple[str, int]] = {}

    def apply(self, obj: dict[str, Any]) -> dict[str, Any]:
        """Mask the values in one version of an object. Call this for each version in order."""
        if (obj["apiVersion"], obj["kind"]) == ("v1", "Secret"):
            for field in ("data", "stringData"):
                for key, value in (obj.get(field) or {}).items():
                    obj[field][key] = self._mask(field, key, value)
            for key, text in obj["metadata"].get("annotations", {}).items():
                if "last-applied" in key or _MANIFEST.search(text) or any(each in text for each in self._telltales):
                    obj["metadata"]["annotations"][key] = self._mask("annotations", key, text)
        return obj

    def _mask(self, field: str, key: str, value: str) -> str:
        before, count = self._latest.get((field, key), (None, 0))
        count += value != before
        self._latest[field, key] = value, count
        return f"(hidden, value {count})"
