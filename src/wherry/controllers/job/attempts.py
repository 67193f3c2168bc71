"""Builds a Job's pods, and interprets how each of them ended."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from wherry.api import conditions
from wherry.api.ids import SUFFIX_LENGTH
from wherry.api.pods import is_sidecar
from wherry.api.types.batch import Job, PodFailurePolicyRule
from wherry.api.types.core import Container, ContainerStatus, EnvVar, EnvVarSource, ObjectFieldSelector, Pod
from wherry.controllers.util import pods

TRACKING = "batch.kubernetes.io/job-tracking"  # Keeps a pod until its Job's status has recorded its end.
INDEX = "batch.kubernetes.io/job-completion-index"
FAILURES = "batch.kubernetes.io/job-index-failure-count"
IGNORED_FAILURES = "batch.kubernetes.io/job-index-ignored-failure-count"
_INDEX_VARIABLE = EnvVar(
    name="JOB_COMPLETION_INDEX",
    value_from=EnvVarSource(field_ref=ObjectFieldSelector(api_version="v1", field_path=f"metadata.labels['{INDEX}']")),
)


def is_tracked(pod: Pod) -> bool:
    return TRACKING in pod.metadata.finalizers


def tracked(pod: Pod) -> Pod:
    return pod if is_tracked(pod) else pod.with_metadata(finalizers=(*pod.metadata.finalizers, TRACKING))


def untracked(pod: Pod) -> Pod:
    return pod.with_metadata(finalizers=tuple(name for name in pod.metadata.finalizers if name != TRACKING))


def int_annotation(pod: Pod, annotation: str, otherwise: int = 0) -> int:
    text = pod.metadata.annotations.get(annotation, "")
    return int(text) if text.isdecimal() and len(text) < 11 else otherwise


def index_of(pod: Pod) -> int:
    return int_annotation(pod, INDEX, -1)


def earlier_attempts(pod: Pod) -> int:
    return int_annotation(pod, FAILURES) + int_annotation(pod, IGNORED_FAILURES)


def new_pod(job: Job) -> Pod:
    return tracked(pods.from_template(job.spec.template, job))


def for_index(job: Job, index: int, predecessor: Pod | None) -> Pod:
    pod = new_pod(job)
    name = job.metadata.name
    suffix = f"-{index}-"
    metadata = pod.metadata.replace(
        generate_name=name[: 63 - SUFFIX_LENGTH - len(suffix)].rstrip(".") + suffix,
        labels={**pod.metadata.labels, INDEX: str(index)},
        annotations={**pod.metadata.annotations, INDEX: str(index), **_failures_so_far(job, predecessor)},
    )
    spec = pod.spec.replace(
        hostname=f"{name}-{index}",
        init_containers=tuple(map(_with_index_variable, pod.spec.init_containers)),
        containers=tuple(map(_with_index_variable, pod.spec.containers)),
    )
    return pod.replace(metadata=metadata, spec=spec)


def _with_index_variable(container: Container) -> Container:
    is_told = any(variable.name == _INDEX_VARIABLE.name for variable in container.env)
    return container if is_told else container.replace(env=(*container.env, _INDEX_VARIABLE))


def _failures_so_far(job: Job, predecessor: Pod | None) -> Mapping[str, str]:
    if job.spec.backoff_limit_per_index is None:
        return {}
    if not predecessor:
        return {FAILURES: "0"}
    counts = {annotation: int_annotation(predecessor, annotation) for annotation in (FAILURES, IGNORED_FAILURES)}
    counts[IGNORED_FAILURES if action(job, predecessor) == "Ignore" else FAILURES] += 1
    return {annotation: str(count) for annotation, count in counts.items() if count or annotation == FAILURES}


def replaces_only_failed(job: Job) -> bool:
    """Return whether a terminating pod is replaced only once it has stopped."""
    return job.spec.pod_replacement_policy == "Failed"


def has_failed(job: Job, pod: Pod) -> bool:
    is_given_up = pod.is_terminating and pod.status.phase != "Succeeded" and not replaces_only_failed(job)
    # The pods of a Job that is being deleted go with it, which is no failure of theirs.
    return pod.status.phase == "Failed" or (is_given_up and not job.is_terminating)


def container_statuses(pod: Pod) -> tuple[ContainerStatus, ...]:
    return *pod.status.container_statuses, *pod.status.init_container_statuses


def ended_at(pod: Pod) -> datetime:
    """Return when the pod ended, as nearly as its status tells."""
    sidecars = {container.name for container in pod.spec.init_containers if is_sidecar(container)}
    statuses = (*pod.status.container_statuses, *(s for s in pod.status.init_container_statuses if s.name in sidecars))
    ends = [end.finished_at for status in statuses if (end := status.state.terminated) and end.finished_at]
    if ends and len(ends) == len(statuses):
        return max(ends)
    ready = conditions.find(pod.status.conditions, "Ready")
    if ready and ready.status == "False" and ready.last_transition_time:
        return ready.last_transition_time
    if deadline := pod.metadata.deletion_timestamp:
        return deadline - timedelta(seconds=pod.metadata.deletion_grace_period_seconds or 0)
    assert pod.metadata.creation_timestamp
    return pod.metadata.creation_timestamp


def action(job: Job, pod: Pod) -> str:
    return match_failure_policy(job, pod)[0]


def match_failure_policy(job: Job, pod: Pod) -> tuple[str, str]:
    """Return the action that the pod failure policy takes on a failed pod, and a message that says why."""
    policy = job.spec.pod_failure_policy
    for number, rule in enumerate(policy.rules if policy else ()):
        if evidence := _match_rule(rule, pod):
            return rule.action, f"{evidence} matching {rule.action} rule at index {number}"
    return "Count", ""


def _match_rule(rule: PodFailurePolicyRule, pod: Pod) -> str | None:
    name = "/".join(pod.key)
    if codes := rule.on_exit_codes:
        for status in container_statuses(pod):
            code = status.state.terminated.exit_code if status.state.terminated else 0
            if (
                code
                and codes.container_name in (None, status.name)
                and (code in codes.values) == (codes.operator == "In")
            ):
                return f"Container {status.name} for pod {name} failed with exit code {code}"
    for pattern in rule.on_pod_conditions:
        if (found := conditions.find(pod.status.conditions, pattern.type)) and found.status == pattern.status:
            return f"Pod {name} has condition {pattern.type}"
    return None
