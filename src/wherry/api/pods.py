"""What many components ask about a pod."""

from datetime import datetime

from wherry.api import conditions
from wherry.api.types.core import Container, ContainerRestartRule, Pod, PodCondition, PodSpec

EXTENDED_RESOURCE_CLAIM = "resource.kubernetes.io/extended-resource-claim"  # It marks a claim that the scheduler made.
IMPLICIT_EXTENDED_RESOURCE = "deviceclass.resource.kubernetes.io/"  # The name of a DeviceClass follows it.
RESTART_ALL = "RestartAllContainers"  # The action of a restart rule.
SIMULATED = "wherry.dev/simulated"  # The label of a node whose pods run nothing.


def has_finished(pod: Pod) -> bool:
    return pod.status.phase in ("Succeeded", "Failed")


def is_active(pod: Pod) -> bool:
    return not pod.is_terminating and not has_finished(pod)


def is_ready(pod: Pod) -> bool:
    return conditions.is_true(pod.status.conditions, "Ready")


def is_sidecar(init_container: Container) -> bool:
    return init_container.restart_policy == "Always"


def restart_rule(container: Container, exit_code: int) -> ContainerRestartRule | None:
    """Return the first of a container's restart rules that matches an exit code."""
    for rule in container.restart_policy_rules:
        if rule.exit_codes and (exit_code in rule.exit_codes.values) == (rule.exit_codes.operator == "In"):
            return rule
    return None


def should_restart(container: Container | None, spec: PodSpec, exit_code: int) -> bool:
    """Return whether a container that has ended runs again, by its rules, else its own policy, else the pod's."""
    if container and restart_rule(container, exit_code):
        return True
    policy = (container.restart_policy if container else None) or spec.restart_policy
    return policy == "Always" or (policy == "OnFailure" and exit_code != 0)


def restarts_all_containers(spec: PodSpec) -> bool:
    """Return whether some container's end can start the whole pod anew."""
    rules = (rule for each in (*spec.init_containers, *spec.containers) for rule in each.restart_policy_rules)
    return any(rule.action == RESTART_ALL for rule in rules)


def node_of(pod: Pod) -> tuple[str]:
    """Return a pod's node name, as an index key."""
    return (pod.spec.node_name,)


def claim_names(pod: Pod) -> list[str]:
    """Return the names of the PersistentVolumeClaims that a pod mounts, including ephemeral ones."""
    return [
        volume.persistent_volume_claim.claim_name
        if volume.persistent_volume_claim
        else f"{pod.metadata.name}-{volume.name}"
        for volume in pod.spec.volumes
        if volume.persistent_volume_claim or volume.ephemeral
    ]


def claims_of(pod: Pod) -> list[tuple[str, str]]:
    """Return the namespace and name of each of a pod's claims, as index keys."""
    return [(pod.metadata.namespace, name) for name in claim_names(pod)]


def device_claim_names(pod: Pod) -> list[str | None]:
    """Return the names of a pod's ResourceClaims, with None for each that is not yet made from its template."""
    made = {status.name: status.resource_claim_name for status in pod.status.resource_claim_statuses}
    names = [
        claim.resource_claim_name or made.get(claim.name)
        for claim in pod.spec.resource_claims
        if claim.name not in made or made[claim.name]
    ]
    extended = pod.status.extended_resource_claim_status
    return [*names, extended.resource_claim_name] if extended else names


def claimed_resources(pod: Pod) -> set[str]:
    """Return the extended resources that a ResourceClaim serves, and that the node therefore need not have."""
    extended = pod.status.extended_resource_claim_status
    return {each.resource_name for each in extended.request_mappings} if extended else set()


def disrupted(pod: Pod, reason: str, message: str, now: datetime, *, with_generation: bool = True) -> Pod:
    """Add the DisruptionTarget condition, which says why a pod is about to be deleted."""
    target = PodCondition(
        type="DisruptionTarget",
        status="True",
        reason=reason,
        message=message,
        observed_generation=pod.metadata.generation if with_generation else 0,
    )
    return pod.replace(status=pod.status.replace(conditions=conditions.put(pod.status.conditions, target, now)))
