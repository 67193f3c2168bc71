"""Explains why a Job does not finish, or a CronJob does not run."""

from wherry.api import cron, selectors
from wherry.api.pods import has_finished
from wherry.api.types.batch import CronJob, Job, JobCondition
from wherry.api.types.core import Pod
from wherry.api.values import Time
from wherry.explain.causes import pods
from wherry.explain.causes.workloads import refusal
from wherry.explain.explanation import Explanation, healthy, trouble
from wherry.explain.inquiry import Inquiry, quoted
from wherry.explain.text import counted, joined


def _ending(job: Job) -> JobCondition | None:
    types = ("Complete", "Failed", "FailureTarget")
    return next((each for each in job.status.conditions if each.type in types and each.status == "True"), None)


def _suspended(obj: Job | CronJob) -> Explanation:
    patch = f"""kubectl patch {obj.kind.lower()} -n {obj.key[0]} {obj.key[1]} -p '{{"spec":{{"suspend":false}}}}'"""
    return trouble(obj, "Suspended", "is suspended, so it starts nothing", f"Resume it: `{patch}`")


async def job(inquiry: Inquiry, job: Job) -> Explanation:
    spec = job.spec
    status = job.status
    end = _ending(job)
    if end and end.type == "Complete":
        return healthy(job, f"it is complete, and {counted(status.succeeded, 'pod')} succeeded")
    if spec.suspend and not end:
        return _suspended(job)
    owned = await inquiry.owned(job, Pod, selectors.spell(spec.selector))
    own = sorted(owned, key=lambda pod: str(pod.metadata.creation_timestamp), reverse=True)
    if end:
        state = joined(f"has failed ({end.reason})", end.message)
        if end.reason == "DeadlineExceeded":
            remedy = f"Raise activeDeadlineSeconds from {spec.active_deadline_seconds}, or make the work shorter"
            return trouble(job, end.reason, state, f"{remedy}. Then create the Job again")
        remedy = "Its pods are gone: run it again with restartPolicy Never, which keeps their logs"
        details = ["A failed Job is not tried again: create it anew once the cause is mended."]
        return trouble(job, end.reason, state, remedy, details, await inquiry.faults(own, pods.group_key))
    progress = f"{status.succeeded} of {counted(spec.completions or 1, 'completion')}"
    if status.failed:
        progress += f", and {counted(status.failed, 'failure')} with a backoffLimit of {spec.backoff_limit}"
    faults = await inquiry.faults((pod for pod in own if not (status.active and has_finished(pod))), pods.group_key)
    wanted = min(
        spec.parallelism or 0, spec.completions - status.succeeded if spec.completions else spec.parallelism or 0
    )
    refused = await refusal(inquiry, job) if status.active < wanted else None
    if status.active and not faults and not refused:
        return healthy(job, f"it is running, with {progress}")
    if spec.parallelism == 0:
        return trouble(job, "NoParallelism", "starts no pods: its parallelism is 0", "Raise spec.parallelism")
    if not own and spec.managed_by not in (None, "kubernetes.io/job-controller"):
        return trouble(job, "ManagedElsewhere", f"is left to {spec.managed_by}", "Check that this controller runs")
    return trouble(job, "Incomplete", f"has {progress}", "Wait, and ask again", causes=[refused, *faults])


async def cron_job(inquiry: Inquiry, owner: CronJob) -> Explanation:
    spec, now = owner.spec, inquiry.now
    if spec.suspend:
        return _suspended(owner)
    try:
        schedule = cron.parse(spec.schedule, spec.time_zone)
    except ValueError as error:
        return trouble(owner, "BadSchedule", f"has a schedule that cannot be read: {error}", "Correct spec.schedule")
    if not (following := schedule.next(now)):
        return trouble(owner, "BadSchedule", f"never runs: no date fits {spec.schedule}", "Correct spec.schedule")
    jobs = sorted(await inquiry.owned(owner, Job), key=lambda job: str(job.metadata.creation_timestamp), reverse=True)
    running = [job for job in jobs if not _ending(job)]
    ended = [job for job in jobs if _ending(job)]
    causes = await inquiry.faults([*running[:2], *ended[:1]])
    due = schedule.next(owner.status.last_schedule_time or owner.metadata.creation_timestamp or now)
    if due and due < now:
        state = f"has not started its run of {Time.of(due)}"
        if running and spec.concurrency_policy == "Forbid":
            state += f": Job {running[0].metadata.name} still runs, and concurrencyPolicy is Forbid"
            remedy = "Delete that Job, or give its Jobs an activeDeadlineSeconds"
            return trouble(owner, "JobAlreadyActive", state, remedy, causes=causes)
        events = quoted(await inquiry.warnings(owner, "MissSchedule", "TooManyMissedTimes"))
        remedy = "Raise startingDeadlineSeconds" if events else "Check that the controllers run"
        return trouble(owner, "MissedSchedule", state, remedy, events, [await refusal(inquiry, owner), *causes])
    if causes:
        return trouble(owner, "JobFailing", "runs on time, but its Jobs do not succeed", causes=causes)
    return healthy(owner, f"its next run is at {Time.of(following)}")
