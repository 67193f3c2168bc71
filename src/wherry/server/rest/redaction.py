"""Hides the values in the versions of a Secret, so that one can see that a value changed and never what it was."""

import base64
import re
from collections.abc import Iterable
from typing import Any

from wherry.api.types.core import Secret
from wherry.api.types.objects import Object

_MANIFEST = re.compile(r"\b(data|stringData)\b")  # As in the copy that `kubectl apply` and its like keep.
_HIDDEN = "(hidden, value "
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
                is_copy = "last-applied" in key or text.startswith(_HIDDEN) or _MANIFEST.search(text)
                if is_copy or any(each in text for each in self._telltales):
                    obj["metadata"]["annotations"][key] = self._mask("annotations", key, text)
        return obj

    def go_on_from(self, obj: dict[str, Any]) -> None:
        """Take a version's values for the latest ones, since it follows a gap over which none can be compared."""
        if (obj["apiVersion"], obj["kind"]) == ("v1", "Secret"):
            for field, values in (("data", obj.get("data")), ("annotations", obj["metadata"].get("annotations"))):
                for key, value in (values or {}).items():
                    self._latest[field, key] = value, self._latest.get((field, key), ("", 1))[1]

    def _mask(self, field: str, key: str, value: str) -> str:
        before, count = self._latest.get((field, key), (None, 0))
        count += value != before
        self._latest[field, key] = value, count
        return f"{_HIDDEN}{count})"
