"""Computes how long a Job waits before it replaces pods that have failed."""

from datetime import datetime, timedelta

from wherry.api.types.core import Pod
from wherry.backoff import back_off
from wherry.controllers.job.attempts import ended_at
from wherry.controllers.job.progress import JobProgress
from wherry.frozen import Frozen


def retry_time(last_failure: datetime, failures: int) -> datetime:
    return last_failure + timedelta(seconds=back_off(failures + 1, first=10, longest=600))


class JobBackoff(Frozen):
    """The failures since a Job's last success. They are kept in memory, since a failed pod may be deleted at once."""

    job_uid: str
    failures: int = 0
    last_failure: datetime | None = None
    counted: frozenset[str] = frozenset()  # The UIDs of the pods that have been counted, and may be seen again.

    @staticmethod
    def recovered(progress: JobProgress) -> "JobBackoff":
        """Rebuild the back-off from the remaining pods, for a Job that is first seen after a restart."""
        successes = [pod for pod in progress.pods if pod.status.phase == "Succeeded"]
        failures = [pod for pod in progress.pods if pod.status.phase == "Failed" and not pod.is_terminating]
        return JobBackoff(progress.job.metadata.uid)._adding(successes, failures)

    def after(self, progress: JobProgress) -> "JobBackoff":
        return self._adding(progress.successes, progress.failures)

    def _adding(self, successes: list[Pod], failures: list[Pod]) -> "JobBackoff":
        counted = frozenset(pod.metadata.uid for pod in (*successes, *failures))
        succeeded_at = [ended_at(pod) for pod in successes if pod.metadata.uid not in self.counted]
        failed_at = [ended_at(pod) for pod in failures if pod.metadata.uid not in self.counted]
        if last_success := max(succeeded_at, default=None):
            failed_at = [moment for moment in failed_at if moment > last_success]
            return JobBackoff(self.job_uid, len(failed_at), max(failed_at, default=None), counted)
        last_failure = max(failed_at, default=self.last_failure)
        return JobBackoff(self.job_uid, self.failures + len(failed_at), last_failure, counted)

    @property
    def end(self) -> datetime | None:
        return retry_time(self.last_failure, self.failures) if self.last_failure else None
