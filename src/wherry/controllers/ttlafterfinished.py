"""Deletes a finished Job once its time to live has passed."""

from datetime import datetime, timedelta

from wherry.api.types.batch import Job
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.client.queue import Requeue
from wherry.controllers.job.progress import finished_condition


def expiry(job: Job) -> datetime | None:
    ttl = job.spec.ttl_seconds_after_finished
    end = finished_condition(job)
    if ttl is None or not (end and end.last_transition_time) or job.is_terminating:
        return None
    return end.last_transition_time + timedelta(seconds=ttl)


class TTLAfterFinishedController(Controller[Job]):
    name = "ttl-after-finished-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, Job)

    async def reconcile(self, job: Job) -> Requeue | None:
        due = expiry(job)
        if due is None or due > self.clock.now():
            return Requeue.at_first(due)
        # The cache may be stale: the version check spares a Job whose time was just raised.
        await self.client.delete(job, if_unchanged=True, propagation="Foreground")
        return None
