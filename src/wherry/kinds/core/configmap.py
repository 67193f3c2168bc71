"""ConfigMap: settings for pods to read. Secrets follow the same rules for keys, size and immutability."""

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types.core import ConfigMap, Secret
from wherry.kinds import metadata
from wherry.kinds.as_sent import NullBytes, as_given
from wherry.kinds.columns import AGE
from wherry.kinds.kind import Column, Kind
from wherry.kinds.rules import Causes, text

MOST_BYTES = 1024 * 1024


def validate(config: ConfigMap) -> Causes:
    yield from metadata.strict_finalizers(config)
    for key in config.data:
        yield from text(key, names.data_key, FieldPath("data")[key])
        if key in config.binary_data:
            yield FieldPath("data")[key].invalid("is also a key of binaryData: keep one of the two", key)
    for key in config.binary_data:
        yield from text(key, names.data_key, FieldPath("binaryData")[key])
    if (
        sum(len(value.encode()) for value in config.data.values()) + sum(map(len, config.binary_data.values()))
        > MOST_BYTES
    ):
        yield FieldPath("[]").too_long(MOST_BYTES)


def frozen(new: ConfigMap | Secret, old: ConfigMap | Secret) -> Causes:
    if not old.immutable:
        return
    is_config = isinstance(new, ConfigMap)  # Its data is an empty map by default, so sending one changes nothing.
    for field, name in (("immutable", "immutable"), ("data", "data"), ("binaryData", "binary_data")):
        after, before = getattr(new, name, None), getattr(old, name, None)
        is_sent_otherwise = as_given(after) != as_given(before) and not (is_config and field == "data")
        has_null = isinstance(after, dict) and any(isinstance(value, NullBytes) for value in after.values())
        if after != before or is_sent_otherwise or has_null:
            yield FieldPath(field).forbidden("field is immutable when `immutable` is set")


KIND = Kind(
    ConfigMap,
    short_names=("cm",),
    validate=validate,
    validate_update=frozen,
    columns=(Column("Data", lambda config: len(config.data) + len(config.binary_data)), AGE),
)
