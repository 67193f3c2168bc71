"""The rules for a whole pod spec, the annotations that bear on it, and a template."""

import re
from collections.abc import Mapping

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.remembered import passed_once
from wherry.api.types.core import PodSpec, PodTemplateSpec, ResourceRequirements, Volume
from wherry.kinds import metadata
from wherry.kinds.podspec import containers, networking, profiles, resources, scheduling, security
from wherry.kinds.rules import Causes, between, embedded, one_of, optional_text, text
from wherry.kinds.volumes import inline

MIRROR = "kubernetes.io/config.mirror"
_TOLERATIONS = "scheduler.alpha.kubernetes.io/tolerations"
_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_COST = re.compile(r"0|-0*[0-9]{1,10}|[1-9][0-9]{0,9}")


def pod_spec(spec: PodSpec, at: FieldPath, pod_name: str | None = None) -> Causes:
    volumes: dict[str, Volume] = {}
    yield from inline.volumes(spec.volumes, pod_name, at / "volumes", volumes)
    yield from containers.validate(spec, volumes, at)
    yield from networking.validate(spec, at)
    yield from security.validate(spec, at)
    yield from scheduling.validate(spec, at)
    yield from one_of(spec.restart_policy, ("Always", "OnFailure", "Never"), at / "restartPolicy")
    yield from optional_text(spec.service_account_name, names.dns_subdomain, at / "serviceAccountName")
    yield from between(spec.active_deadline_seconds, 1, 2**31 - 1, at / "activeDeadlineSeconds")
    for index, gate in enumerate(spec.readiness_gates):
        yield from text(gate.condition_type, names.qualified_name, (at / "readinessGates")[index] / "conditionType")
    if spec.runtime_class_name is not None:
        yield from text(spec.runtime_class_name, names.dns_subdomain, at / "runtimeClassName")
    if spec.resource_claims:
        yield from resources.pod_claims(spec.resource_claims, at / "resourceClaims")
    if spec.overhead:
        yield from resources.requirements(ResourceRequirements(limits=spec.overhead), at / "overhead")
    if spec.resources:
        yield from resources.pod_level(spec, spec.resources, at / "resources")


def annotations(annotations: Mapping[str, str], spec: PodSpec, at: FieldPath) -> Causes:
    for key, value in annotations.items():
        if key == MIRROR and not spec.node_name:
            yield at[key].invalid("a mirror pod must set spec.nodeName", value)
        elif key == _TOLERATIONS and value:
            if (holder := embedded(value, PodSpec, "tolerations")) is None:
                yield at.invalid("must be a JSON list of tolerations", key)
            yield from scheduling.tolerations(holder.tolerations if holder else (), at / key)
        elif key == _DELETION_COST and not (_COST.fullmatch(value[:64]) and -(2**31) <= int(value[:64]) < 2**31):
            yield at[key].invalid("must be a 32-bit integer, with no plus sign or leading zero", value)
        else:
            yield from profiles.annotation(key, value, spec, at)


@passed_once
def template(template: PodTemplateSpec, at: FieldPath) -> Causes:
    meta, spec = template.metadata, template.spec
    yield from metadata.labels(meta.labels, at / "labels")
    if meta.annotations:
        yield from metadata.annotations(meta.annotations, at / "annotations")
        yield from annotations(meta.annotations, spec, at / "annotations")
        yield from profiles.agree_with_annotations(spec, meta.annotations, at / "spec")
    yield from pod_spec(spec, at / "spec")
    if spec.ephemeral_containers:
        yield (at / "spec.ephemeralContainers").forbidden("can only be added to a running pod, not to a template")
