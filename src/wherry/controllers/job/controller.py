"""Runs a Job's pods until it has succeeded or failed."""

from collections.abc import Callable, Iterable

from wherry.api import conditions, selectors
from wherry.api.types.batch import Job
from wherry.api.types.core import Pod
from wherry.api.types.objects import Key
from wherry.client.base import ignoring
from wherry.client.context import Context
from wherry.client.queue import Requeue
from wherry.controllers.job import attempts, manage
from wherry.controllers.job.backoff import JobBackoff
from wherry.controllers.job.progress import JobProgress, finished_condition
from wherry.controllers.job.status import present_status, to_release
from wherry.controllers.util import pods
from wherry.controllers.util.owner import OwnerController

_OURS = (None, "kubernetes.io/job-controller")


def _tracked_for(pod: Pod) -> list[Key]:
    """Return the key of the Job that tracks a pod. Tracked pods with no Job share a key without a name."""
    if not attempts.is_tracked(pod):
        return []
    owner = pod.controlled_by
    return [(pod.metadata.namespace, owner.name if owner and owner.kind == "Job" else "")]


class JobController(OwnerController[Job, Pod]):
    name = "job-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, Job, Pod)
        self._tracked = self.watches(Pod, _tracked_for).index(_tracked_for)
        self._backoffs: dict[Key, JobBackoff] = {}

    def selector(self, owner: Job) -> selectors.Selector:
        return selectors.of(owner.spec.selector)

    async def reconcile_absent(self, key: Key) -> None:
        namespace, name = key
        self._backoffs.pop(key, None)
        if key in self._tracked and not (name and await self.client.find(Job, name, namespace)):
            await self._patch_pods(self._tracked[key], attempts.untracked)

    async def reconcile(self, job: Job) -> Requeue | None:
        tracked = self._tracked[job.key]
        of_namesake = [pod for pod in tracked if pod.controlled_by and pod.controlled_by.uid != job.metadata.uid]
        await self._patch_pods(of_namesake, attempts.untracked)
        if job.spec.managed_by not in _OURS:
            return None
        if finished_condition(job):
            self._backoffs.pop(job.key, None)
            await self._patch_pods(tracked, attempts.untracked)
            return None
        progress = JobProgress(job, await self.claim(job), self.clock.now())
        self._remember_failures(progress)
        status = present_status(progress, self.context.level)
        self._announce(job, await self.client.patch_from(job, job.replace(status=status), "status"))
        released = await self._patch_pods(to_release(progress), attempts.untracked)
        if job.is_terminating:
            return None
        if progress.outcome:  # A pod that is still tracked has not been recorded: the next round gets to it.
            stopping = [pod for pod in progress.active if not attempts.is_tracked(pod) or pod.key in released]
            await pods.delete(self, job, stopping[: pods.MOST_AT_ONCE])
            return None
        return await self._manage(progress)

    def _remember_failures(self, progress: JobProgress) -> None:
        backoff = self._backoffs.get(progress.job.key)
        if not backoff or backoff.job_uid != progress.job.metadata.uid:
            backoff = JobBackoff.recovered(progress)
        self._backoffs[progress.job.key] = backoff.after(progress)

    async def _manage(self, progress: JobProgress) -> Requeue | None:
        job = progress.job
        due = None
        if progress.deadline:  # Set now, so that it also holds if the pods are refused.
            self.queue.add_at(job.key, progress.deadline)
        if surplus := manage.surplus(progress)[: pods.MOST_AT_ONCE]:
            await self._patch_pods(surplus, attempts.untracked)  # First, or they would count as failures.
            await pods.delete(self, job, surplus)
        else:
            await self._patch_pods((pod for pod in progress.active if not attempts.is_tracked(pod)), attempts.tracked)
            missing, due = manage.missing(progress, self._backoffs[job.key])
            await pods.create(self, job, missing)
        return Requeue.at_first(due)

    async def _patch_pods(self, chosen: Iterable[Pod], amended: Callable[[Pod], Pod]) -> set[Key]:
        """Patch one batch of the pods, and return their keys. Their changes requeue the Job for the rest."""

        async def amend(pod: Pod) -> Key:
            with ignoring("NotFound"):
                await self.client.patch_from(pod, amended(pod))
            return pod.key

        return set(await self.context.tasks.gather(map(amend, list(chosen)[: pods.MOST_AT_ONCE])))

    def _announce(self, old: Job, new: Job) -> None:
        was_suspended, is_suspended = (conditions.is_true(job.status.conditions, "Suspended") for job in (old, new))
        if was_suspended != is_suspended:
            reason = "Suspended" if is_suspended else "Resumed"
            self.events.note(new, reason, f"Job {reason.lower()}")
        if (end := finished_condition(new)) and end.type == "Complete":
            self.events.note(new, "Completed", "Job completed")
        elif end:
            self.events.warn(new, end.reason, end.message)
