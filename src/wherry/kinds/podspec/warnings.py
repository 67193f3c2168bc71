"""What is allowed in a pod spec, but deprecated or likely a mistake."""

from collections.abc import Iterable, Iterator
from itertools import islice

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.remembered import passed_once
from wherry.api.types import core
from wherry.api.types.core import PodSpec, PodTemplateSpec
from wherry.kinds import addresses
from wherry.kinds.affinity import PREFERRED, REQUIRED
from wherry.kinds.podspec import profiles
from wherry.kinds.podspec.members import AnyContainer, located
from wherry.kinds.rules import indexed, repeats
from wherry.kinds.volumes import claims

Warnings = Iterator[str]

SUCCESSORS = {
    "beta.kubernetes.io/arch": "kubernetes.io/arch",
    "beta.kubernetes.io/os": "kubernetes.io/os",
    "beta.kubernetes.io/instance-type": "node.kubernetes.io/instance-type",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
}
DEPRECATED_NODE_LABELS = {
    label: f'deprecated; use "{successor}" instead'
    for label, successor in {
        **SUCCESSORS,
        "node-role.kubernetes.io/master": "node-role.kubernetes.io/control-plane",
    }.items()
}
_DEAD_ANNOTATIONS = {
    "scheduler.alpha.kubernetes.io/critical-pod": 'has no effect; use the "priorityClassName" field instead',
    "security.alpha.kubernetes.io/sysctls": 'has no effect; use the "sysctls" field instead',
    "security.alpha.kubernetes.io/unsafe-sysctls": 'has no effect; use the "sysctls" field instead',
}
_RETIRED_VOLUMES = {
    "photon_persistent_disk": "photonPersistentDisk",
    "scale_io": "scaleIO",
    "storageos": "storageOS",
    "glusterfs": "glusterfs",
    "cephfs": "cephfs",
    "rbd": "rbd",
}
_MOST_PAIRS = 1000  # Bounds the work of comparing each with each.


def retired_volume(source: object, at: FieldPath, **more: str) -> Warnings:
    for name, field in (_RETIRED_VOLUMES | more).items():
        if getattr(source, name):
            yield f"{at / field}: deprecated, and no longer mounted; use a CSI driver instead"


def node_term(term: core.NodeSelectorTerm, at: FieldPath) -> Warnings:
    for index, requirement in enumerate(term.match_expressions):
        if advice := DEPRECATED_NODE_LABELS.get(requirement.key):
            yield f"{at}.matchExpressions[{index}].key: {requirement.key} is {advice}"


@passed_once
def _affinity(affinity: core.Affinity, at: FieldPath) -> Warnings:
    if nodes := affinity.node_affinity:
        required = nodes.required_during_scheduling_ignored_during_execution
        for index, term in enumerate(required.node_selector_terms if required else ()):
            yield from node_term(term, (at / "nodeAffinity" / REQUIRED / "nodeSelectorTerms")[index])
        for index, preferred in enumerate(nodes.preferred_during_scheduling_ignored_during_execution):
            here = (at / "nodeAffinity" / PREFERRED)[index] / "preference"
            yield from node_term(preferred.preference, here)
            for position, requirement in enumerate(preferred.preference.match_expressions):
                for place, value in enumerate(requirement.values):
                    if problem := names.label_value(value):
                        yield f"{here}.matchExpressions[{position}].values[{place}]: matches no label, which {problem}"
    for field, pods in (("podAffinity", affinity.pod_affinity), ("podAntiAffinity", affinity.pod_anti_affinity)):
        if pods:
            for index, pod_term in enumerate(pods.required_during_scheduling_ignored_during_execution):
                yield from _selects_nothing(pod_term, (at / field / REQUIRED)[index])
            for index, weighted in enumerate(pods.preferred_during_scheduling_ignored_during_execution):
                yield from _selects_nothing(
                    weighted.pod_affinity_term, (at / field / PREFERRED)[index] / "podAffinityTerm"
                )


def _selects_nothing(term: core.PodAffinityTerm | core.TopologySpreadConstraint, at: FieldPath) -> Warnings:
    if term.label_selector is None:
        yield f"{at}.labelSelector: is not set, so it matches no pod"


def _scheduling(spec: PodSpec, at: FieldPath) -> Warnings:
    for key in filter(DEPRECATED_NODE_LABELS.__contains__, spec.node_selector):
        yield f"{at}.nodeSelector[{key}]: {DEPRECATED_NODE_LABELS[key]}"
    if spec.affinity:
        yield from _affinity(spec.affinity, at / "affinity")
    for index, constraint in enumerate(spec.topology_spread_constraints):
        here = (at / "topologySpreadConstraints")[index]
        if advice := DEPRECATED_NODE_LABELS.get(constraint.topology_key):
            yield f"{here}.topologyKey: {constraint.topology_key} is {advice}"
        yield from _selects_nothing(constraint, here)


def _overlaps(paths: Iterable[str], earlier: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the pairs of paths that overlap, and add each path to `earlier`."""
    for path in paths:
        path = path.rstrip("/")
        for other in earlier[-_MOST_PAIRS:]:
            if path and other and (f"{path}/".startswith(f"{other}/") or other.startswith(f"{path}/")):
                yield other, path
        earlier.append(path)


def _files(volume: core.Volume) -> Iterator[str]:
    for source in (volume, *(volume.projected.sources if volume.projected else ())):
        assert isinstance(source, core.Volume | core.VolumeProjection)
        for listing in (source.config_map, source.secret, source.downward_api):
            if listing:
                yield from (item.path for item in listing.items)
        if isinstance(source, core.VolumeProjection) and source.service_account_token:
            yield source.service_account_token.path


@passed_once
def _volume(volume: core.Volume, at: FieldPath) -> Warnings:
    yield from retired_volume(volume, at, git_repo="gitRepo", flocker="flocker", quobyte="quobyte")
    if volume.ephemeral and volume.ephemeral.volume_claim_template:
        yield from claims.warnings(
            volume.ephemeral.volume_claim_template.spec, at / "ephemeral.volumeClaimTemplate.spec"
        )
    if volume.projected and core.VolumeProjection() in volume.projected.sources:
        yield f'volume "{volume.name}" (Projected) has no sources provided'
    for first, second in islice(_overlaps(_files(volume), []), _MOST_PAIRS):
        yield f'volume "{volume.name}": overlapping paths: "{first}" with "{second}"'


@passed_once
def _resources(resources: core.ResourceRequirements, at: FieldPath) -> Warnings:
    for side, amounts in (("limits", resources.limits), ("requests", resources.requests)):
        for name in ("memory", "ephemeral-storage"):
            if name in amounts and not amounts[name].is_whole:
                yield claims.fractional_bytes(amounts[name], (at / "resources" / side)[name])


def _container(container: AnyContainer, at: FieldPath) -> Warnings:
    yield from _resources(container.resources, at)
    for index, _ in repeats([variable.name for variable in container.env]):
        name, value = container.env[index].name, container.env[index].value
        if f"$({name})" in value and value != f"$({name})":
            continue  # It builds on the earlier value.
        yield f'{at}.env[{index}]: hides previous definition of "{name}", which may be dropped when using apply'


def _ports(spec: PodSpec, at: FieldPath) -> Warnings:
    sockets: dict[tuple[int, str], list[tuple[core.ContainerPort, str]]] = {}
    named: dict[str, str] = {}
    for container, here in located(spec, at):
        for index, port in enumerate(container.ports):
            place = f"{here}.ports[{index}]"
            if port.host_ip and not port.host_port:
                yield f"{place}: hostIP has no effect without hostPort"
            others = sockets.setdefault((port.container_port, port.protocol), [])
            for other, first in others[:10]:
                if (port.host_ip, port.host_port) == (other.host_ip, other.host_port):
                    yield f"{place}: duplicate port definition with {first}"
                elif not (port.host_port and other.host_port):
                    yield f"{place}: overlapping port definition with {first}"
                elif port.host_port == other.host_port and bool(port.host_ip) != bool(other.host_ip):
                    yield f"{place}: dangerously ambiguous port definition with {first}"
            others.append((port, place))
            if port.name and named.setdefault(port.name, place) != place:
                yield f'{place}: duplicate port name "{port.name}": services and probes will use {named[port.name]}'


def _annotations(pod: core.Pod | PodTemplateSpec, at: FieldPath) -> Warnings:
    annotations, spec = pod.metadata.annotations, pod.spec
    for key in filter(_DEAD_ANNOTATIONS.__contains__, annotations):
        yield f"{at}[{key}]: {_DEAD_ANNOTATIONS[key]}"
    of_pod = spec.security_context or core.PodSecurityContext()
    seccomp = 'has no effect; use the "seccompProfile" field instead'
    if profiles.POD_SECCOMP in annotations and not of_pod.seccomp_profile:
        yield f"{at}[{profiles.POD_SECCOMP}]: {seccomp}"
    for container, _ in located(spec, at):
        own = container.security_context or core.SecurityContext()
        if (key := profiles.CONTAINER_SECCOMP + container.name) in annotations and not own.seccomp_profile:
            yield f"{at}[{key}]: {seccomp}"
        has_field = own.app_armor_profile and not isinstance(pod, core.Pod)  # A pod's may be a copy of the annotation.
        if (key := profiles.APP_ARMOR + container.name) in annotations and not has_field:
            inherited = of_pod.app_armor_profile
            if not inherited or inherited != profiles.annotated_app_armor(annotations[key]):
                yield f'{at}[{key}]: deprecated since v1.30; use the "appArmorProfile" field instead'


def _lists(spec: PodSpec, at: FieldPath) -> Warnings:
    for index, ip in repeats(alias.ip for alias in spec.host_aliases):
        yield f'{at}.hostAliases[{index}].ip: duplicate ip "{ip}"'
    for index, name in repeats(secret.name for secret in spec.image_pull_secrets):
        yield f'{at}.imagePullSecrets[{index}].name: duplicate name "{name}"'
    for index, secret in enumerate(spec.image_pull_secrets):
        if not secret.name:
            yield f"{at}.imagePullSecrets[{index}].name: is empty, and so names no secret"
    for index, nameserver in enumerate(spec.dns_config.nameservers if spec.dns_config else ()):
        yield from addresses.ip_warnings(nameserver, (at / "dnsConfig.nameservers")[index])
    for index, alias in enumerate(spec.host_aliases):
        yield from addresses.ip_warnings(alias.ip, (at / "hostAliases")[index] / "ip")


@passed_once
def of(pod: core.Pod | PodTemplateSpec, root: FieldPath) -> Warnings:
    spec, at = pod.spec, root / "spec"
    yield from _scheduling(spec, at)
    if profiles.has_legacy_annotations(pod.metadata.annotations):
        yield from _annotations(pod, root / "metadata.annotations")
    for volume, here in indexed(spec.volumes, at / "volumes"):
        yield from _volume(volume, here)
    if spec.host_aliases or spec.image_pull_secrets or spec.dns_config:
        yield from _lists(spec, at)
    for container, here in located(spec, at):
        yield from _container(container, here)
    yield from _ports(spec, at)
    if (spec.termination_grace_period_seconds or 0) < 0:
        yield f"{at}.terminationGracePeriodSeconds: must be >= 0; a negative value counts as 1"


def host_name(name: str) -> Warnings:
    if problem := names.dns_label(name):
        yield f"metadata.name: becomes part of pods' host names, so it had better be a DNS label: {problem}"
