"""Computes a Job's status, counting each pod exactly once however the controller is interrupted.

A pod that has ended is first recorded, by its UID or its index. Then it loses its finalizer. Only then is it counted.
"""

from datetime import datetime

from wherry.api import conditions
from wherry.api.level import ApiLevel
from wherry.api.pods import is_ready
from wherry.api.types.batch import JobCondition, JobStatus, UncountedTerminatedPods
from wherry.api.types.core import Pod
from wherry.api.values import Time
from wherry.controllers.job import attempts
from wherry.controllers.job.progress import FAILURE, FINAL, SUCCESS, JobProgress
from wherry.controllers.util.pods import MOST_AT_ONCE
from wherry.kinds.batch.job.spec import is_indexed


def to_release(progress: JobProgress) -> list[Pod]:
    """Return the pods that can lose the tracking finalizer once `present_status` is stored."""
    job = progress.job
    kept = {pod.metadata.uid for pod in progress.awaiting_retry.values()}
    if progress.outcome or job.is_terminating:
        return progress.tracked[:MOST_AT_ONCE]
    ended = (pod for pod in progress.tracked if pod.status.phase == "Succeeded" or attempts.has_failed(job, pod))
    return [pod for pod in ended if pod.metadata.uid not in kept][:MOST_AT_ONCE]


def present_status(progress: JobProgress, level: ApiLevel) -> JobStatus:
    status = _counted(progress).replace(
        active=len(progress.active), ready=sum(map(is_ready, progress.active)), terminating=len(progress.terminating)
    )
    outcome, now = progress.outcome, progress.now
    if not progress.job.spec.suspend:
        status = status.replace(start_time=status.start_time or Time.of(now))
    if not outcome:
        return _with_suspension(progress, status, level)
    status = _with_condition(status, now, "True", *outcome)
    if progress.active or progress.terminating or progress.tracked:
        return status
    if outcome.type == SUCCESS:
        status = status.replace(completion_time=Time.of(max(now, status.start_time or now)))
    return _with_condition(status, now, "True", FINAL[outcome.type], outcome.reason, outcome.message)


def _counted(progress: JobProgress) -> JobStatus:
    job, before = progress.job, progress.uncounted
    tracked = {pod.metadata.uid for pod in progress.tracked}
    leaving = {pod.metadata.uid for pod in to_release(progress)}
    failures = progress.failures
    if progress.outcome and progress.outcome.type == FAILURE:  # Those that still run fail with their Job.
        failures = [pod for pod in progress.unrecorded if pod.status.phase != "Succeeded"]

    def advanced(count: int, recorded: tuple[str, ...], ended: list[Pod]) -> tuple[int, tuple[str, ...]]:
        waiting = [uid for uid in recorded if uid in tracked]
        new = (pod.metadata.uid for pod in ended if pod.metadata.uid in leaving)
        return count + len(recorded) - len(waiting), (*waiting, *new)

    failures = [pod for pod in failures if attempts.action(job, pod) != "Ignore"]
    failed, failed_uids = advanced(job.status.failed, before.failed, failures)
    succeeded, succeeded_uids = advanced(job.status.succeeded, before.succeeded, progress.successes)
    if is_indexed(job.spec):
        succeeded = progress.succeeded
        succeeded_uids = ()
    return job.status.replace(
        succeeded=succeeded,
        failed=failed,
        uncounted_terminated_pods=UncountedTerminatedPods(succeeded=succeeded_uids, failed=failed_uids),
        completed_indexes=str(progress.completed_indexes),
        failed_indexes=None if job.spec.backoff_limit_per_index is None else str(progress.failed_indexes),
    )


def _with_suspension(progress: JobProgress, status: JobStatus, level: ApiLevel) -> JobStatus:
    """Set the `Suspended` condition. A resumed Job gets a new start time, so that its deadline starts again."""
    now = progress.now
    if progress.job.spec.suspend and progress.active:  # As upstream, it says so once it has deleted its pods.
        return status
    was_suspended = conditions.is_true(status.conditions, "Suspended")
    if progress.job.spec.suspend:
        if not was_suspended and level.has("MutableSchedulingDirectivesForSuspendedJobs"):
            status = status.replace(start_time=None)
        return _with_condition(status, now, "True", "Suspended", "JobSuspended", "Job suspended")
    if was_suspended:
        return _with_condition(
            status.replace(start_time=Time.of(now)), now, "False", "Suspended", "JobResumed", "Job resumed"
        )
    return status


def _with_condition(status: JobStatus, now: datetime, state: str, type: str, reason: str, message: str) -> JobStatus:
    if (old := conditions.find(status.conditions, type)) and old.status == state:
        return status
    new = JobCondition(type=type, status=state, reason=reason, message=message, last_probe_time=Time.of(now))
    return status.replace(conditions=conditions.put(status.conditions, new, now))
