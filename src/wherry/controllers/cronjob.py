"""Starts a CronJob's Jobs on its schedule."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from wherry.api import conditions, cron
from wherry.api.errors import ApiError
from wherry.api.types.batch import CronJob, CronJobStatus, Job
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import Key
from wherry.api.values import Time
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.client.events import reference
from wherry.client.queue import Requeue
from wherry.controllers.job.progress import finished_condition

SCHEDULED = "batch.kubernetes.io/cronjob-scheduled-timestamp"
_MANY_MISSED = 100


def latest_start(schedule: cron.Schedule, since: datetime, now: datetime) -> datetime | None:
    """Return the last scheduled time between `since` and `now`. It bisects, as years may have been missed."""

    def has_come(moment: datetime | None) -> bool:
        return moment is not None and moment <= now

    if not has_come(schedule.next(since)):
        return None
    if isinstance(schedule, cron.Interval):
        return since + (now - since) // schedule.length * schedule.length
    too_late = now
    while too_late - since > timedelta(seconds=30):
        middle = since + (too_late - since) / 2
        since, too_late = (middle, too_late) if has_come(schedule.next(middle)) else (since, middle)
    return schedule.next(since)


def _missed_many(schedule: cron.Schedule, since: datetime, start: datetime) -> bool:
    moment: datetime | None = since
    for _ in range(_MANY_MISSED):
        if not moment or not (moment := schedule.next(moment)) or moment >= start:
            return False
    return True


def job_for(cron_job: CronJob, start: datetime) -> Job:
    """Build the Job for a scheduled time. Its name follows from the time, so that no run can start twice."""
    template, zone = cron_job.spec.job_template, cron_job.spec.time_zone
    local = start.astimezone(cron.zone(zone) if zone else UTC).isoformat().replace("+00:00", "Z")
    metadata = ObjectMeta(
        name=f"{cron_job.metadata.name}-{int(start.timestamp()) // 60}",
        namespace=cron_job.metadata.namespace,
        labels=template.metadata.labels,
        annotations={**template.metadata.annotations, SCHEDULED: local},
        owner_references=(cron_job.as_controller(),),
    )
    return Job(metadata=metadata, spec=template.spec)


def _running(cron_job: CronJob, jobs: Sequence[Job]) -> list[Job]:
    """Return the unfinished Jobs that the schedule started. One that a user made by hand does not count."""
    listed = {each.uid for each in cron_job.status.active}
    return [
        job
        for job in jobs
        if not finished_condition(job) and (job.metadata.uid in listed or SCHEDULED in job.metadata.annotations)
    ]


def present_status(cron_job: CronJob, jobs: Sequence[Job]) -> CronJobStatus:
    listed = {each.uid: each for each in cron_job.status.active}
    active = (
        listed.get(job.metadata.uid) or reference(job).replace(resource_version=job.metadata.resource_version)
        for job in _running(cron_job, jobs)
    )
    successes = (cron_job.status.last_successful_time, *(job.status.completion_time for job in jobs))
    return cron_job.status.replace(
        active=tuple(active), last_successful_time=max(filter(None, successes), default=None)
    )


def beyond_history_limit(cron_job: CronJob, jobs: Sequence[Job]) -> list[Job]:
    spec = cron_job.spec
    old = []
    for end, limit in (("Complete", spec.successful_jobs_history_limit), ("Failed", spec.failed_jobs_history_limit)):
        ended = [job for job in jobs if conditions.is_true(job.status.conditions, end) and not job.is_terminating]
        ended.sort(key=lambda job: (str(job.status.start_time), job.metadata.name), reverse=True)
        old += [] if limit is None else ended[limit:]
    return old


def _parent(job: Job) -> list[Key]:
    owner = job.controlled_by
    return [(job.metadata.namespace, owner.name)] if owner and owner.kind == "CronJob" else []


class CronJobController(Controller[CronJob]):
    name = "cronjob-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, CronJob)
        self._jobs = self.watches(Job, _parent).index(_parent)

    async def reconcile(self, cron_job: CronJob) -> Requeue | None:
        uid = cron_job.metadata.uid
        spec = cron_job.spec
        now = self.clock.now()
        jobs = [job for job in self._jobs[cron_job.key] if job.controlled_by and job.controlled_by.uid == uid]
        cron_job = await self._report(cron_job, jobs)
        for job in beyond_history_limit(cron_job, jobs):
            await self._delete(cron_job, job)
        if spec.suspend or cron_job.is_terminating:
            return None
        try:
            schedule = cron.parse(spec.schedule, spec.time_zone)
        except ValueError as error:
            self.events.warn(cron_job, "UnparseableSchedule", str(error))
            return None
        since = cron_job.status.last_schedule_time or cron_job.metadata.creation_timestamp or now
        start = latest_start(schedule, since, now)
        if start and self._may_start(cron_job, start):
            if _missed_many(schedule, since, start):
                self.events.warn(
                    cron_job, "TooManyMissedTimes", f"Over {_MANY_MISSED} starts were missed: one is made up"
                )
            await self._start(cron_job, jobs, start)
        return Requeue.at_first(schedule.next(start or since))

    async def _report(self, cron_job: CronJob, jobs: Sequence[Job]) -> CronJob:
        written = await self.client.patch_from(
            cron_job, cron_job.replace(status=present_status(cron_job, jobs)), "status"
        )
        endings = {job.metadata.uid: finished_condition(job) for job in jobs}
        for each in cron_job.status.active:
            if each.uid not in endings:
                self.events.note(cron_job, "MissingJob", f"Active job went missing: {each.name}")
            elif end := endings[each.uid]:
                self.events.note(cron_job, "SawCompletedJob", f"Saw completed job: {each.name}, condition: {end.type}")
        for job in jobs:
            if not finished_condition(job) and all(each.uid != job.metadata.uid for each in written.status.active):
                self.events.warn(cron_job, "UnexpectedJob", f"Saw a job that it did not start: {job.metadata.name}")
        return written

    def _may_start(self, cron_job: CronJob, start: datetime) -> bool:
        deadline = cron_job.spec.starting_deadline_seconds
        if deadline is not None and int((self.clock.now() - start).total_seconds()) > deadline:
            self.events.warn(cron_job, "MissSchedule", f"The start at {Time.of(start)} is over {deadline}s late")
            return False
        return True

    async def _start(self, cron_job: CronJob, jobs: list[Job], start: datetime) -> None:
        wanted = job_for(cron_job, start)
        policy = cron_job.spec.concurrency_policy
        if all(job.key != wanted.key for job in jobs):  # Otherwise it was made, and only the record is missing.
            running = _running(cron_job, jobs)
            if running and policy == "Forbid":
                self.events.note(
                    cron_job, "JobAlreadyActive", "The last Job still runs, and concurrencyPolicy is Forbid"
                )
                return
            if policy == "Replace":
                for job in running:
                    await self._delete(cron_job, job)
                jobs = [job for job in jobs if job not in running]
            jobs = [*jobs, await self._create(cron_job, wanted)]
        status = present_status(cron_job, jobs).replace(last_schedule_time=Time.of(start))
        await self.client.patch_from(cron_job, cron_job.replace(status=status), "status", if_unchanged=False)

    async def _create(self, cron_job: CronJob, job: Job) -> Job:
        try:
            made = await self.client.create(job)
        except ApiError as error:
            self.events.warn(cron_job, "FailedCreate", f"Error creating job: {error}")
            raise
        self.events.note(cron_job, "SuccessfulCreate", f"Created job {made.metadata.name}")
        return made

    async def _delete(self, cron_job: CronJob, job: Job) -> None:
        await self.client.delete(job, propagation="Background")
        self.events.note(cron_job, "SuccessfulDelete", f"Deleted job {job.metadata.name}")
