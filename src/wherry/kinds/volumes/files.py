"""Volumes whose files the node writes from objects: ConfigMaps, Secrets, the pod itself and tokens."""

from collections.abc import Iterable

from wherry.api.causes import FieldPath
from wherry.api.remembered import passed_once
from wherry.api.types import core
from wherry.kinds import fieldrefs
from wherry.kinds.rules import Causes, between, repeats
from wherry.kinds.volumes import paths


def _mode(mode: int | None, at: FieldPath) -> Causes:
    if mode is not None and not 0 <= mode <= 0o777:
        yield at.invalid("must be between 0 and 0777 in octal, which is 511", mode)


def _items(items: Iterable[core.KeyToPath], at: FieldPath) -> Causes:
    for index, item in enumerate(items):
        here = (at / "items")[index]
        if not item.key:
            yield (here / "key").required()
        yield from paths.file_name(item.path, here / "path")
        yield from _mode(item.mode, here / "mode")


def _downward_files(files: Iterable[core.DownwardAPIVolumeFile], at: FieldPath) -> Causes:
    for file in files:
        yield from paths.file_name(file.path, at / "path")
        if file.field_ref:
            yield from fieldrefs.field_selector(file.field_ref, fieldrefs.IN_FILES, at / "fieldRef")
            if file.resource_field_ref:
                yield at.invalid("set fieldRef or resourceFieldRef, not both")
        elif file.resource_field_ref:
            yield from fieldrefs.resource_selector(
                file.resource_field_ref, at / "resourceFieldRef", needs_container=True
            )
        else:
            yield at.required("each item needs fieldRef or resourceFieldRef")
        yield from _mode(file.mode, at / "mode")


def keyed(source: core.SecretVolumeSource | core.ConfigMapVolumeSource, at: FieldPath) -> Causes:
    yield from _mode(source.default_mode, at / "defaultMode")
    yield from _items(source.items, at)


def downward(source: core.DownwardAPIVolumeSource, at: FieldPath) -> Causes:
    yield from _mode(source.default_mode, at / "defaultMode")
    yield from _downward_files(source.items, at)


@passed_once
def projected(volume: core.ProjectedVolumeSource, at: FieldPath) -> Causes:
    yield from _mode(volume.default_mode, at / "defaultMode")
    written: list[str] = []
    for index, source in enumerate(volume.sources):
        here = (at / "sources")[index]
        for field, keys in (("secret", source.secret), ("configMap", source.config_map)):
            if keys:
                if not keys.name:
                    yield (here / field / "name").required()
                yield from _items(keys.items, here / field)
                written += (item.path for item in keys.items)
        if source.downward_api:
            yield from _downward_files(source.downward_api.items, here / "downwardAPI")
            written += (item.path for item in source.downward_api.items)
        if token := source.service_account_token:
            yield from between(token.expiration_seconds, 600, 2**32, here / "serviceAccountToken.expirationSeconds")
            yield from paths.file_name(token.path, at / "path")
        if sum(map(bool, (source.secret, source.config_map, source.downward_api, token))) > 1:
            yield here.forbidden("may not specify more than 1 volume type per source")
    for _, path in repeats(filter(None, written)):
        yield at.invalid("conflicting duplicate paths: give each file its own", path)
