"""The spelling of a request, where upstream stores it and then takes another spelling for a change.

That is raw JSON in a field that cannot change, and a webhook's `caBundle: ""`. wherry keeps the spelling only in
memory. An object that it has read from its journal has none, and so agrees with any.
"""

from typing import Any, TypeVar

import msgspec

from wherry.api.requests import PatchType
from wherry.api.types.admissionregistration import MutatingWebhookConfiguration, ValidatingWebhookConfiguration
from wherry.api.types.objects import T
from wherry.api.values import Json, RawExtension, Struct
from wherry.frozen import Frozen

W = TypeVar("W", MutatingWebhookConfiguration, ValidatingWebhookConfiguration)
_PROTOBUF = b"k8s\0"
_ESCAPED_BY_GO = "<>&\u2028\u2029"


class Sent(Frozen):
    """What a caller sent."""

    document: Json  # An object or a patch, with its keys in the caller's order.
    body: bytes  # Of an object in JSON or protobuf. Otherwise it is empty.
    patch_type: PatchType | None


class _SpelledJson(RawExtension):
    """Raw JSON with its keys in the order in which they were sent."""

    __slots__ = ("is_spaced", "sorted")

    def __init__(self, plain: RawExtension, encoded: bytes, *, is_spaced: bool) -> None:
        super().__init__(encoded)
        self.sorted = plain
        self.is_spaced = is_spaced

    def __eq__(self, other: object) -> bool:
        if isinstance(other, _SpelledJson):
            return (self.encoded, self.is_spaced) == (other.encoded, other.is_spaced)
        return self.sorted == other

    def __hash__(self) -> int:
        return hash(self.sorted)


def of_raw_json(new: T, old: T | None, sent: Sent) -> T:
    """Give the raw JSON in `data` or `spec` the spelling that upstream would store."""
    if (
        old
        and sent.patch_type == PatchType.APPLY
        and new.with_metadata(managed_fields=old.metadata.managed_fields) == old
    ):
        return new  # An apply that changes nothing leaves the object as it is stored.
    key = "data" if hasattr(new, "data") else "spec"
    part = _spelled(getattr(new, key), getattr(old, key, None), _child(sent.document, key), sent)
    return msgspec.structs.replace(new, **{key: part})


def _child(document: Json, key: str | int) -> Json:
    if isinstance(document, list):
        return document[key] if isinstance(key, int) and key < len(document) else None
    return document.get(key) if isinstance(document, dict) else None


def _spelled(new: Any, old: Any, document: Json, sent: Sent) -> Any:
    if isinstance(new, RawExtension):
        return _spelled_json(new.sorted if isinstance(new, _SpelledJson) else new, old, document, sent)
    if isinstance(new, tuple) and new:
        olds = dict(enumerate(old or ()))
        return tuple(_spelled(each, olds.get(at), _child(document, at), sent) for at, each in enumerate(new))
    if isinstance(new, Struct):
        names = zip(new.__struct_fields__, new.__struct_encode_fields__, strict=True)
        parts = {
            name: _spelled(getattr(new, name), getattr(old, name, None), _child(document, key), sent)
            for name, key in names
        }
        return msgspec.structs.replace(new, **parts)
    return new


def _spelled_json(new: RawExtension, old: RawExtension | None, document: Json, sent: Sent) -> RawExtension:
    same = old if isinstance(old, _SpelledJson) and old == new else None
    if sent.patch_type:  # Every patch drops the spaces, and these two sort the keys.
        sorts = sent.patch_type in (PatchType.STRATEGIC, PatchType.APPLY)
        return _SpelledJson(new, new.encoded if sorts or not same else same.encoded, is_spaced=False)
    if same and sent.body.startswith(_PROTOBUF):  # The caller may have read it from wherry, whose protobuf is sorted.
        return same
    if not sent.body or RawExtension.of(document) != new:  # There was no text, or admission has changed it.
        return new
    compact = msgspec.json.encode(document)
    return _SpelledJson(new, compact, is_spaced=compact not in sent.body and escaped_by_go(compact) not in sent.body)


def escaped_by_go(encoded: bytes) -> bytes:
    """Return JSON with the escapes that Go's encoder adds."""
    for each in _ESCAPED_BY_GO:
        encoded = encoded.replace(each.encode(), b"\\u%04x" % ord(each))
    return encoded


class _SpelledWebhooks(tuple[Any, ...]):
    with_empty_bundle: frozenset[str] = frozenset()  # By name.


def of_webhooks(new: W, old: W | None, sent: Sent) -> W:
    """Note the webhooks that were sent with an empty `caBundle`. A change in these raises the generation."""
    if not new.webhooks:
        return new
    listed = _child(sent.document, "webhooks") or ()
    names = [_child(each, "name") for each in listed if _child(_child(each, "clientConfig"), "caBundle") == ""]
    hooks = _SpelledWebhooks(new.webhooks)
    hooks.with_empty_bundle = frozenset(hook.name for hook in hooks if hook.name in names)
    if old and isinstance(old.webhooks, _SpelledWebhooks) and old.webhooks.with_empty_bundle != hooks.with_empty_bundle:
        new = new.with_metadata(generation=old.metadata.generation + 1)
    return new.replace(webhooks=hooks)
