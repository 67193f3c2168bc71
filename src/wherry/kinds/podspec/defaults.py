"""The defaults of a pod spec."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar

from wherry.api.fieldsearch import FieldSearch
from wherry.api.remembered import remembered
from wherry.api.types import core
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import T
from wherry.kinds.defaulting import changed, compose, defaults_for, each, rounded
from wherry.kinds.volumes import defaults as volumes

C = TypeVar("C", core.Container, core.EphemeralContainer)

_HOST_PART = r"[a-zA-Z0-9](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?"
_PATH_PART = r"[a-z0-9]++(?:(?:[._]|__|-+)[a-z0-9]++)*"
_IMAGE = re.compile(
    rf"(?:(?:{_HOST_PART}(?:\.{_HOST_PART})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?/)?{_PATH_PART}(?:/{_PATH_PART})*"
    r"(?::(?P<tag>\w[-\w.]{0,127}))?(?:@(?P<digest>sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}))?",
    re.ASCII,
)
_LONGEST_IMAGE = 1024
_RETIRED_ANNOTATIONS = frozenset(
    f"pod.{stage}.kubernetes.io/init-{what}"
    for stage in ("alpha", "beta")
    for what in ("containers", "container-statuses")
)


@lru_cache(maxsize=256)
def _pull_policy(image: str) -> str:
    parts = _IMAGE.fullmatch(image)
    floats = parts and (parts["tag"] == "latest" or not (parts["tag"] or parts["digest"]))
    return "Always" if floats else "IfNotPresent"


def _with_pull_policy(container: C) -> C:
    if container.image_pull_policy:
        return container
    return container.replace(image_pull_policy=_pull_policy(container.image[:_LONGEST_IMAGE]))


def _with_account_alias(spec: core.PodSpec) -> core.PodSpec:
    name = spec.service_account_name or spec.service_account
    return changed(spec, service_account_name=name, service_account=name)


def _current_annotations(annotations: Mapping[str, str]) -> Mapping[str, str]:
    if _RETIRED_ANNOTATIONS.isdisjoint(annotations):
        return annotations
    return {key: value for key, value in annotations.items() if key not in _RETIRED_ANNOTATIONS}


resources = defaults_for(core.ResourceRequirements, limits=rounded, requests=rounded)
_http_get = defaults_for(core.HTTPGetAction, path="/", scheme="HTTP")
_hook = defaults_for(core.LifecycleHandler, http_get=_http_get)
_probe_fields = defaults_for(
    core.Probe,
    timeout_seconds=1,
    period_seconds=10,
    success_threshold=1,
    failure_threshold=3,
    http_get=_http_get,
    grpc=defaults_for(core.GRPCAction, service=""),
)
_probe = remembered(_probe_fields)
_variable_source = defaults_for(
    core.EnvVarSource, field_ref=volumes.field_selector, file_key_ref=defaults_for(core.FileKeySelector, optional=False)
)
_container = defaults_for(
    core.Container,
    termination_message_path="/dev/termination-log",
    termination_message_policy="File",
    ports=remembered(each(defaults_for(core.ContainerPort, protocol="TCP"))),
    env=each(defaults_for(core.EnvVar, value_from=remembered(_variable_source))),
    resources=resources,
    liveness_probe=_probe,
    readiness_probe=_probe,
    startup_probe=_probe,
    lifecycle=defaults_for(core.Lifecycle, post_start=_hook, pre_stop=_hook),
)
_containers = each(remembered(compose(_container, _with_pull_policy)))

spec = compose(
    defaults_for(
        core.PodSpec,
        dns_policy="ClusterFirst",
        restart_policy="Always",
        scheduler_name="default-scheduler",
        security_context=core.PodSecurityContext(),
        termination_grace_period_seconds=30,
        volumes=each(remembered(volumes.volume)),
        init_containers=_containers,
        containers=_containers,
        ephemeral_containers=_containers,
        overhead=rounded,
        resources=resources,
    ),
    _with_account_alias,
)
metadata = defaults_for(ObjectMeta, annotations=_current_annotations)
template = remembered(defaults_for(core.PodTemplateSpec, metadata=metadata, spec=spec))

_IMAGE_VOLUMES = FieldSearch(frozenset({"core.Volume.image"}))


def _with_volume_pull_policy(source: core.ImageVolumeSource) -> core.ImageVolumeSource:
    return changed(source, pull_policy=source.pull_policy or _pull_policy(source.reference[:_LONGEST_IMAGE]))


def with_image_pull_policies(obj: T) -> T:
    """Default the image volumes anywhere in an object. Unlike other defaults, this one waits for its gate."""
    return _IMAGE_VOLUMES.replaced(obj, _with_volume_pull_policy)
