"""PodPreset: gives a new pod the variables and volumes of each preset in its namespace that selects it."""

from collections.abc import Sequence
from typing import Any, TypeVar

from wherry.api import selectors
from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.types.apiextensions import CustomResourceDefinition
from wherry.api.types.core import Container, EnvFromSource, EnvVar, Pod, Volume, VolumeMount
from wherry.api.types.meta import LabelSelector
from wherry.api.values import Struct
from wherry.kinds.podspec.validation import MIRROR
from wherry.server.api import ApiServer
from wherry.server.chains.admission import AdmissionPlugin, Attributes
from wherry.store.collection import in_namespace

S = TypeVar("S")
_GROUP, _VERSION, _PLURAL = "wherry.dev", "v1", "podpresets"
_LISTS: dict[str, Any] = {"env": EnvVar, "envFrom": EnvFromSource, "volumes": Volume, "volumeMounts": VolumeMount}
_MARK = "podpreset.admission.kubernetes.io/"


class _Preset(Struct, frozen=True):
    selector: LabelSelector
    env: tuple[EnvVar, ...]
    env_from: tuple[EnvFromSource, ...]
    volumes: tuple[Volume, ...]
    volume_mounts: tuple[VolumeMount, ...]

    @classmethod
    def of(cls, spec: Any) -> "_Preset":
        """Read a PodPreset's spec. Raises a 400 if it is malformed."""
        read: list[Any] = [tuple(json.from_plain(item, of) for item in spec.get(key, ())) for key, of in _LISTS.items()]
        return cls(json.from_plain(spec["selector"], LabelSelector), *read)


def definition() -> CustomResourceDefinition:
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    lists = {key: {"type": "array", "items": anything} for key in _LISTS}
    preset = {"type": "object", "required": ["selector"], "properties": {"selector": anything, **lists}}
    schema = {"openAPIV3Schema": {"type": "object", "required": ["spec"], "properties": {"spec": preset}}}
    spec = {
        "group": _GROUP,
        "scope": "Namespaced",
        "names": {"plural": _PLURAL, "kind": "PodPreset"},
        "versions": [{"name": _VERSION, "served": True, "storage": True, "schema": schema}],
    }
    return json.from_plain({"metadata": {"name": f"{_PLURAL}.{_GROUP}"}, "spec": spec}, CustomResourceDefinition)


def _merged(own: tuple[S, ...], given: Sequence[S], key: str) -> tuple[S, ...]:
    """Append a preset's items to the pod's own. Raises a 409 if two with the same key differ."""
    present = {getattr(item, key): item for item in own}
    for item in given:
        if present.get(getattr(item, key), item) != item:
            raise ApiError(409, f"the pod has another {getattr(item, key)}")
    return (*own, *(item for item in given if getattr(item, key) not in present))


def _applied(preset: _Preset, pod: Pod) -> Pod:
    def with_preset(container: Container) -> Container:
        return container.replace(
            env=_merged(container.env, preset.env, "name"),
            env_from=tuple(dict.fromkeys((*container.env_from, *preset.env_from))),
            volume_mounts=_merged(container.volume_mounts, preset.volume_mounts, "mount_path"),
        )

    spec = pod.spec.replace(
        volumes=_merged(pod.spec.volumes, preset.volumes, "name"),
        init_containers=tuple(map(with_preset, pod.spec.init_containers)),
        containers=tuple(map(with_preset, pod.spec.containers)),
    )
    return pod.replace(spec=spec)


class PodPreset(AdmissionPlugin):
    name = "PodPreset"
    resources = ("pods", f"{_PLURAL}.{_GROUP}")
    operations = ("CREATE", "UPDATE")

    def __init__(self, server: ApiServer) -> None:
        self._registry = server.registry

    async def validate(self, attributes: Attributes) -> None:
        if attributes.resource != "pods":
            _Preset.of(attributes.object.body["spec"])

    async def mutate(self, attributes: Attributes) -> None:
        presets, meta = self._registry.find(_GROUP, _VERSION, _PLURAL), attributes.object.metadata
        is_new_pod = attributes.resource == "pods" and not attributes.old and not attributes.is_second_pass
        if (
            not presets
            or not is_new_pod
            or MIRROR in meta.annotations
            or meta.annotations.get(f"{_MARK}exclude") == "true"
        ):
            return
        for entry in presets.collection.entries(in_namespace(attributes.namespace)):
            stored = await presets.object_of(entry)
            preset, name = _Preset.of(stored.body["spec"]), stored.metadata.name
            if not selectors.of(preset.selector).matches(meta.labels):
                continue
            try:
                pod = _applied(preset, attributes.object)
            except ApiError as conflict:
                attributes.call.warnings.append(f"the PodPreset {name} was left out: {conflict}")
                continue
            mark = {f"{_MARK}{f'podpreset-{name}'[:63].rstrip('-.')}": stored.metadata.resource_version}
            attributes.object = pod.with_metadata(annotations={**pod.metadata.annotations, **mark})
