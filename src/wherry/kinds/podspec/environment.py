"""The rules for a container's environment variables."""

import msgspec

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.remembered import passed_once
from wherry.api.types.core import EnvFromSource, EnvVar, EnvVarSource, FileKeySelector, Volume
from wherry.kinds import fieldrefs
from wherry.kinds.rules import Causes, optional_text, required_text, text
from wherry.kinds.volumes import paths

_variable_name = names.form(r"[ -<>-~]+", 2**31, "printable ASCII characters other than '='")


@passed_once
def _source(source: EnvVarSource, at: FieldPath) -> Causes:
    if source.field_ref:
        yield from fieldrefs.field_selector(source.field_ref, fieldrefs.IN_VARIABLES, at / "fieldRef")
    if source.resource_field_ref:
        yield from fieldrefs.resource_selector(source.resource_field_ref, at / "resourceFieldRef")
    for field, entry in (("configMapKeyRef", source.config_map_key_ref), ("secretKeyRef", source.secret_key_ref)):
        if entry:
            yield from text(entry.name, names.dns_subdomain, at / field / "name")
            yield from required_text(entry.key, names.data_key, at / field / "key")


def _file_key(key: FileKeySelector, volumes: tuple[Volume, ...], at: FieldPath) -> Causes:
    yield from required_text(key.key, _variable_name, at / "key")
    yield from required_text(key.volume_name, names.dns_label, at / "volumeName")
    yield from paths.no_backsteps(key.path, at / "path") if key.path else [(at / "path").required()]
    volume = {volume.name: volume for volume in volumes}.get(key.volume_name)
    if not volume:
        yield (at / "volumeName").not_found(key.volume_name, "the pod has no volume of this name")
    elif not volume.empty_dir:
        yield (at / "volumeName").invalid("must name an emptyDir volume", key.volume_name)


def variables(variables: tuple[EnvVar, ...], volumes: tuple[Volume, ...], at: FieldPath) -> Causes:
    for index, variable in enumerate(variables):
        if _variable_name(variable.name):
            yield from required_text(variable.name, _variable_name, at[index] / "name")
        if source := variable.value_from:
            here = at[index] / "valueFrom"
            yield from _source(source, here)
            if source.file_key_ref:
                yield from _file_key(source.file_key_ref, volumes, here / "fileKeyRef")
            if sum(map(bool, msgspec.structs.astuple(source))) != 1:
                yield here.invalid("set exactly one source, such as fieldRef, configMapKeyRef or secretKeyRef")
            elif variable.value:
                yield here.invalid("may not be specified when `value` is not empty")


def _object_name(name: str) -> str | None:
    return names.dns_subdomain(name[:-2] + "a" if len(name) > 1 and name.endswith("-") else name)


def imports(sources: tuple[EnvFromSource, ...], at: FieldPath) -> Causes:
    for index, source in enumerate(sources):
        yield from optional_text(source.prefix, _variable_name, at[index] / "prefix")
        for field, reference in (("configMapRef", source.config_map_ref), ("secretRef", source.secret_ref)):
            if reference:
                yield from required_text(reference.name, _object_name, at[index] / field / "name")
        if bool(source.config_map_ref) == bool(source.secret_ref):
            yield at.invalid(f"item {index} needs exactly one of configMapRef and secretRef")
