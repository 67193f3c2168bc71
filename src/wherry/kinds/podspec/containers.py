"""The rules for a pod's containers, init containers and ephemeral containers."""

from collections.abc import Mapping

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.pods import is_sidecar
from wherry.api.types.core import ContainerResizePolicy, EphemeralContainer, PodSpec, Volume
from wherry.kinds.as_sent import given_fields
from wherry.kinds.conditional import since
from wherry.kinds.podspec import environment, mounts, networking, probes, resources, restarts, security
from wherry.kinds.podspec.members import AnyContainer
from wherry.kinds.podspec.totals import COMPUTE
from wherry.kinds.rules import Causes, indexed, one_of, repeats, required_choice, required_text

_NOT_FOR_EPHEMERAL = frozenset(
    {
        "ports",
        "resources",
        "resizePolicy",
        "restartPolicy",
        "restartPolicyRules",
        "lifecycle",
        "livenessProbe",
        "readinessProbe",
        "startupProbe",
    }
)


def _resize_policies(policies: tuple[ContainerResizePolicy, ...], restart_policy: str, at: FieldPath) -> Causes:
    for index, name in repeats(policy.resource_name for policy in policies):
        yield at[index].duplicate(name)
    for policy in policies:
        yield from required_choice(policy.resource_name, COMPUTE, at)
        yield from required_choice(policy.restart_policy, ("NotRequired", "RestartContainer"), at)
        if restart_policy == "Never" and policy.restart_policy != "NotRequired":
            yield at.invalid("must be NotRequired in a pod whose restartPolicy is Never", policy.restart_policy)


def _never_restarted(container: AnyContainer, at: FieldPath) -> Causes:
    for policy, here in indexed(container.resize_policy, at / "resizePolicy"):
        if policy.restart_policy == "RestartContainer":
            why = "must be NotRequired for an init container that is no sidecar"
            yield (here / "restartPolicy").invalid(why, policy.restart_policy)


def _container(container: AnyContainer, spec: PodSpec, volumes: Mapping[str, Volume], at: FieldPath) -> Causes:
    yield from required_text(container.name, names.dns_label, at / "name")
    if not container.image:
        yield (at / "image").required()
    yield from one_of(
        container.termination_message_policy, ("File", "FallbackToLogsOnError"), at / "terminationMessagePolicy"
    )
    yield from one_of(container.image_pull_policy, ("Always", "IfNotPresent", "Never"), at / "imagePullPolicy")
    if container.ports:
        yield from networking.container_ports(container.ports, at / "ports")
    if container.env:
        yield from environment.variables(container.env, spec.volumes, at / "env")
    if container.env_from:
        yield from environment.imports(container.env_from, at / "envFrom")
    if container.volume_mounts:
        yield from mounts.mounts(container, volumes, at / "volumeMounts")
    if container.volume_devices:
        yield from mounts.devices(container, volumes, at / "volumeDevices")
    yield from resources.requirements(container.resources, at / "resources")
    if uses := container.resources.claims:
        yield from resources.claim_uses(uses, {claim.name for claim in spec.resource_claims}, at / "resources.claims")
    if container.resize_policy:
        yield from _resize_policies(container.resize_policy, spec.restart_policy, at / "resizePolicy")
    if container.security_context:
        yield from security.container_context(container.security_context, at / "securityContext", spec.host_users)


def bare_image(container: AnyContainer, at: FieldPath) -> Causes:
    """Refuse whitespace around an image. Templates skip this, as a blank image can be a placeholder there."""
    if container.image != container.image.strip():
        yield (at / "image").invalid("must not have leading or trailing whitespace", container.image)


def _ephemeral(container: EphemeralContainer, spec: PodSpec, at: FieldPath) -> Causes:
    yield from bare_image(container, at)
    target = container.target_container_name
    if target and all(other.name != target for other in (*spec.containers, *spec.init_containers)):
        yield (at / "targetContainerName").not_found(target)
    for field in filter(_NOT_FOR_EPHEMERAL.__contains__, given_fields(container)):
        yield (at / field).forbidden("cannot be set for an Ephemeral Container")
    for index, mount in enumerate(container.volume_mounts):
        for field, value in (("subPath", mount.sub_path), ("subPathExpr", mount.sub_path_expr)):
            if value:
                yield ((at / "volumeMounts")[index] / field).forbidden("cannot be set for an Ephemeral Container")


def validate(spec: PodSpec, volumes: Mapping[str, Volume], at: FieldPath) -> Causes:
    grace, taken = spec.termination_grace_period_seconds or 0, set()

    def checked(container: AnyContainer, here: FieldPath) -> Causes:
        yield from _container(container, spec, volumes, here)
        if container.name in taken:
            yield (here / "name").duplicate(container.name)
        if container.name or not any(container is each for each in spec.init_containers):
            taken.add(container.name)

    if not spec.containers:
        yield (at / "containers").required("a pod needs at least one container")
    for index, container in enumerate(spec.containers):
        here = (at / "containers")[index]
        yield from checked(container, here)
        yield from probes.validate(container, grace, here)
        if container.restart_policy is not None or container.restart_policy_rules:
            yield from restarts.of_container(container, here)
    yield from networking.host_ports(spec.containers, at / "containers")
    for index, container in enumerate(spec.init_containers):
        here = (at / "initContainers")[index]
        yield from checked(container, here)
        yield from networking.host_ports((container,), at / "initContainers")  # They run one at a time.
        yield from probes.validate(container, grace, here) if is_sidecar(container) else probes.refuse(container, here)
        yield from restarts.of_init_container(container, here)
        yield from () if is_sidecar(container) else since(36, _never_restarted(container, here))
    for index, ephemeral in enumerate(spec.ephemeral_containers):
        yield from checked(ephemeral, (at / "ephemeralContainers")[index])
        yield from _ephemeral(ephemeral, spec, (at / "ephemeralContainers")[index])
