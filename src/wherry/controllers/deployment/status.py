"""Computes a Deployment's status and conditions from its ReplicaSets."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from wherry.api import conditions
from wherry.api.types.apps import Deployment, DeploymentCondition, DeploymentStatus, ReplicaSet
from wherry.api.values import Time
from wherry.controllers.deployment.revisions import Rollout, size

_NO_DEADLINE = 2**31 - 1
_DONE, _TIMED_OUT, _PAUSED = "NewReplicaSetAvailable", "ProgressDeadlineExceeded", "DeploymentPaused"


def is_complete(rollout: Rollout, status: DeploymentStatus) -> bool:
    return status.replicas == status.updated_replicas == status.available_replicas == rollout.wanted


def _with_condition(
    status: DeploymentStatus, condition: DeploymentCondition, now: datetime, *, anew: bool = False
) -> DeploymentStatus:
    old = conditions.find(status.conditions, condition.type)
    if old and (old.status, old.reason) == (condition.status, condition.reason) and not anew:
        return status
    condition = condition.replace(last_update_time=Time.of(now))
    return status.replace(conditions=conditions.put(status.conditions, condition, now))


def terminating_replicas(sets: Sequence[ReplicaSet]) -> int | None:
    """Count the terminating pods of all sets. Return None if one that has a status does not tell of its own."""
    counts = [each.status.terminating_replicas for each in sets if each.status.observed_generation]
    return None if None in counts else sum(filter(None, counts))


def present_status(rollout: Rollout, now: datetime, *, is_set_new: bool, was_scaled: bool) -> DeploymentStatus:
    sets, current = rollout.sets, rollout.current
    available = sum(each.status.available_replicas for each in sets)
    status = rollout.deployment.status.replace(
        observed_generation=rollout.deployment.metadata.generation,
        replicas=sum(each.status.replicas for each in sets),
        updated_replicas=current.status.replicas if current else 0,
        ready_replicas=sum(each.status.ready_replicas for each in sets),
        available_replicas=available,
        unavailable_replicas=max(sum(map(size, sets)) - available, 0),
    )
    if available >= rollout.wanted - rollout.max_unavailable:
        verdict = "True", "MinimumReplicasAvailable", "Deployment has minimum availability."
    else:
        verdict = "False", "MinimumReplicasUnavailable", "Deployment does not have minimum availability."
    status = _with_condition(status, _condition("Available", *verdict), now)
    status = _with_progress(rollout, status, now, is_set_new=is_set_new, was_scaled=was_scaled)
    if rollout.deployment.spec.paused or rollout.deployment.is_terminating:  # Only a rollout reports failures.
        return status
    for each in reversed(sets):
        if failure := conditions.find(each.status.conditions, "ReplicaFailure"):
            return _with_condition(
                status, _condition(failure.type, failure.status, failure.reason, failure.message), now
            )
    return status.replace(conditions=conditions.without(status.conditions, "ReplicaFailure"))


def refused(deployment: Deployment, message: str, now: datetime) -> DeploymentStatus:
    """Return the status of a Deployment whose new ReplicaSet cannot be created. Its generation stays unobserved."""
    if deployment.spec.progress_deadline_seconds in (None, _NO_DEADLINE):
        return deployment.status
    return _with_condition(deployment.status, _condition("Progressing", "False", "ReplicaSetCreateError", message), now)


def _condition(type: str, status: str, reason: str, message: str) -> DeploymentCondition:
    return DeploymentCondition(type=type, status=status, reason=reason, message=message)


def _with_progress(
    rollout: Rollout, status: DeploymentStatus, now: datetime, *, is_set_new: bool, was_scaled: bool
) -> DeploymentStatus:
    spec, current = rollout.deployment.spec, rollout.current
    if spec.progress_deadline_seconds in (None, _NO_DEADLINE):
        return status.replace(conditions=conditions.without(status.conditions, "Progressing"))
    last = conditions.find(status.conditions, "Progressing")
    reason = last.reason if last else ""
    subject = f'ReplicaSet "{current.metadata.name}"' if current else f'Deployment "{rollout.deployment.metadata.name}"'

    def say(state: str, reason: str, message: str, *, anew: bool = False) -> DeploymentStatus:
        return _with_condition(status, _condition("Progressing", state, reason, message), now, anew=anew)

    if spec.paused:
        return status if reason == _TIMED_OUT else say("Unknown", _PAUSED, "Deployment is paused")
    if is_set_new:
        return say("True", "NewReplicaSetCreated", f"Created new {subject}", anew=True)
    if is_complete(rollout, status):
        message = f"{subject} has successfully progressed."
        return say("True", _DONE, message, anew=bool(last and last.message != message))
    if reason == _PAUSED:
        return say("Unknown", "DeploymentResumed", "Deployment is resumed")
    if reason == _DONE and status.replicas == status.updated_replicas:  # A pod lost after a rollout is no new one.
        return status
    is_first_sight = was_scaled and not last  # Pods that it adopts and rescales are no progress of its own.
    if _has_progressed(rollout.deployment.status, status) and not is_first_sight:
        return say("True", "ReplicaSetUpdated", f"{subject} is progressing.", anew=True)
    if not last:
        return say("True", "FoundNewReplicaSet", f"Found new {subject}")
    due = deadline(rollout, status)
    return say("False", _TIMED_OUT, f"{subject} has timed out progressing.") if due and due <= now else status


def _has_progressed(old: DeploymentStatus, new: DeploymentStatus) -> bool:
    return (
        new.updated_replicas > old.updated_replicas
        or new.replicas - new.updated_replicas < old.replicas - old.updated_replicas
        or new.ready_replicas > old.ready_replicas
        or new.available_replicas > old.available_replicas
    )


def deadline(rollout: Rollout, status: DeploymentStatus) -> datetime | None:
    """Return when a rollout that is under way will exceed `progressDeadlineSeconds`."""
    last = conditions.find(status.conditions, "Progressing")
    seconds = rollout.deployment.spec.progress_deadline_seconds
    if not (last and last.last_update_time and seconds) or last.reason in (_DONE, _TIMED_OUT, _PAUSED):
        return None
    return last.last_update_time + timedelta(seconds=seconds + 1)  # Its time is cut to the second.
