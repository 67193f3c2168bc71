"""The rules for a pod's status."""

from collections.abc import Iterator, Sequence

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.pods import is_sidecar
from wherry.api.types.core import ContainerStatus, HostIP, Pod, PodIP
from wherry.kinds import addresses
from wherry.kinds.core.pod.validation import annotation_changes
from wherry.kinds.podspec.security import unix_id
from wherry.kinds.rules import Causes, non_negative, optional_text, repeats, text, unchanged

_STATUS = FieldPath("status")


def _transitions(new: Sequence[ContainerStatus], old: Sequence[ContainerStatus], policy: str, at: FieldPath) -> Causes:
    """Check that a container that has terminated, and is not to be restarted, stays terminated."""
    for index, before in enumerate(() if policy == "Always" else old):
        ended = before.state.terminated
        is_final = ended and not (ended.exit_code and policy == "OnFailure")
        if is_final and any(after.name == before.name and not after.state.terminated for after in new):
            yield (at[index] / "state").forbidden("may not be transitioned to non-terminated state")


def _users(statuses: Sequence[ContainerStatus], pod: Pod, at: FieldPath) -> Causes:
    for index, status in enumerate(statuses):
        if user := status.user and status.user.linux:
            here = at[index] / "user.linux"
            if pod.spec.os and pod.spec.os.name == "windows":
                yield here.forbidden("cannot be set for a windows pod")
                continue
            yield from unix_id(user.uid, here / "uid")
            yield from unix_id(user.gid, here / "gid")
            for position, group in enumerate(user.supplemental_groups):
                yield from unix_id(group, (here / "supplementalGroups")[position])


def _containers(new: Pod, old: Pod) -> Causes:
    after, before, policy = new.status, old.status, old.spec.restart_policy
    sidecars = {container.name for container in old.spec.init_containers if is_sidecar(container)}
    run_once = [status for status in after.init_container_statuses if status.name not in sidecars]
    for field, statuses, watched, earlier, restarts in (
        ("containerStatuses", after.container_statuses, after.container_statuses, before.container_statuses, policy),
        ("initContainerStatuses", after.init_container_statuses, run_once, before.init_container_statuses, policy),
        (
            "ephemeralContainerStatuses",
            after.ephemeral_container_statuses,
            after.ephemeral_container_statuses,
            before.ephemeral_container_statuses,
            "Never",
        ),
    ):
        if statuses != earlier:
            yield from _transitions(watched, earlier, restarts, _STATUS / field)
            yield from _users(statuses, new, _STATUS / field)


def _ips(entries: Sequence[PodIP | HostIP], at: FieldPath) -> Causes:
    for index, entry in enumerate(entries):
        yield from text(entry.ip, addresses.ip, at[index])
    yield from addresses.one_of_each_family([entry.ip for entry in entries], addresses.parse_ip, at)


def _claims(pod: Pod, at: FieldPath) -> Causes:
    statuses = pod.status.resource_claim_statuses
    for index, name in repeats(status.name for status in statuses):
        yield (at[index] / "name").duplicate(name)
    for index, status in enumerate(statuses):
        if all(claim.name != status.name for claim in pod.spec.resource_claims):
            yield (at[index] / "name").invalid("must be one of the names in spec.resourceClaims", status.name)
        if status.resource_claim_name is not None:
            yield from text(status.resource_claim_name, names.dns_subdomain, at[index] / "name")


def validate(new: Pod, old: Pod) -> Causes:
    status, before = new.status, old.status
    yield from annotation_changes(new, old)
    for index, condition in enumerate(status.conditions):
        if condition.observed_generation < 0 or names.qualified_name(condition.type):
            here = (_STATUS / "conditions")[index]
            yield from text(condition.type, names.qualified_name, here / "Type")
            yield from non_negative(condition.observed_generation, here / "observedGeneration")
    yield from optional_text(status.nominated_node_name, names.dns_subdomain, _STATUS / "nominatedNodeName")
    yield from non_negative(status.observed_generation, _STATUS / "observedGeneration")
    yield from unchanged(status.qos_class, before.qos_class, _STATUS / "qosClass")
    yield from _containers(new, old)
    if status.resource_claim_statuses:
        yield from _claims(new, _STATUS / "resourceClaimStatuses")
    if status.pod_ips != before.pod_ips:
        yield from _ips(status.pod_ips, _STATUS / "podIPs")
    if status.host_ips != before.host_ips:
        yield from _ips(status.host_ips, _STATUS / "hostIPs")
    if status.host_ips and status.host_ips[0].ip != status.host_ip:
        yield FieldPath("status.hostIPs[0].ip").invalid("must be equal to hostIP", status.host_ips[0].ip)


def warn(new: Pod, _: Pod) -> Iterator[str]:
    for field, entries in (("podIPs", new.status.pod_ips), ("hostIPs", new.status.host_ips)):
        for index in range(len(entries)):
            yield from addresses.ip_warnings(entries[index].ip, (_STATUS / field)[index] / "ip")
