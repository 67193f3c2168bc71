"""Works out what a Job's pods have achieved so far, and whether the Job has succeeded or failed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from wherry.api import conditions
from wherry.api.pods import has_finished, is_active
from wherry.api.types.batch import Job, JobCondition, UncountedTerminatedPods
from wherry.api.types.core import Pod
from wherry.controllers.job import attempts
from wherry.controllers.job.attempts import index_of
from wherry.controllers.job.indexes import Indexes
from wherry.kinds.batch.job.spec import is_indexed

SUCCESS, FAILURE = "SuccessCriteriaMet", "FailureTarget"
FINAL = {SUCCESS: "Complete", FAILURE: "Failed"}  # Each follows its forerunner once the last pod has stopped.
_LONGEST_DEADLINE = 2**32  # Keeps it inside the calendar.


class JobOutcome(NamedTuple):
    type: str
    reason: str
    message: str


def finished_condition(job: Job) -> JobCondition | None:
    """Return the Job's `Complete` or `Failed` condition, if it has finished."""
    return next((each for each in job.status.conditions if each.type in FINAL.values() and each.status == "True"), None)


@dataclass(frozen=True)
class JobProgress:
    job: Job
    pods: Sequence[Pod]
    now: datetime

    @cached_property
    def active(self) -> list[Pod]:
        return list(filter(is_active, self.pods))

    @cached_property
    def terminating(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.is_terminating and not has_finished(pod)]

    @cached_property
    def tracked(self) -> list[Pod]:
        return list(filter(attempts.is_tracked, self.pods))

    @property
    def uncounted(self) -> UncountedTerminatedPods:
        return self.job.status.uncounted_terminated_pods or UncountedTerminatedPods()

    @cached_property
    def unrecorded(self) -> list[Pod]:
        """Return the tracked pods that the Job's status does not record yet."""
        spec = self.job.spec
        recorded = {*self.uncounted.succeeded, *self.uncounted.failed}
        pods = [pod for pod in self.tracked if pod.metadata.uid not in recorded]
        return [pod for pod in pods if index_of(pod) in range(spec.completions or 0)] if is_indexed(spec) else pods

    @cached_property
    def successes(self) -> list[Pod]:
        return [pod for pod in self.unrecorded if pod.status.phase == "Succeeded"]

    @cached_property
    def failures(self) -> list[Pod]:
        return [pod for pod in self.unrecorded if attempts.has_failed(self.job, pod)]

    @cached_property
    def completed_indexes(self) -> Indexes:
        if not is_indexed(self.job.spec):
            return Indexes()
        lost = self._parse(self.job.status.failed_indexes)
        won = (index for index in map(index_of, self.successes) if index not in lost)
        return self._parse(self.job.status.completed_indexes) | Indexes.of(won)

    @cached_property
    def failed_indexes(self) -> Indexes:
        limit = self.job.spec.backoff_limit_per_index
        if limit is None:
            return Indexes()

        def is_last(pod: Pod) -> bool:
            action = attempts.action(self.job, pod)
            return action == "FailIndex" or (
                action != "Ignore" and attempts.int_annotation(pod, attempts.FAILURES) >= limit
            )

        lost = (index for index in map(index_of, filter(is_last, self.failures)) if index not in self.completed_indexes)
        return self._parse(self.job.status.failed_indexes) | Indexes.of(lost)

    def _parse(self, text: str | None) -> Indexes:
        return Indexes.parse(text, self.job.spec.completions or 0)

    @cached_property
    def awaiting_retry(self) -> dict[int, Pod]:
        """Return the last failed pod of each index that has tries left. It holds the count, so it stays tracked."""
        if self.job.spec.backoff_limit_per_index is None or self.outcome:
            return {}
        latest = {index_of(pod): pod for pod in sorted(self.unrecorded, key=attempts.earlier_attempts)}
        over = self.completed_indexes | self.failed_indexes
        return {index: pod for index, pod in latest.items() if index not in over and attempts.has_failed(self.job, pod)}

    @property
    def succeeded(self) -> int:
        if is_indexed(self.job.spec):
            return len(self.completed_indexes)
        return self.job.status.succeeded + len(self.uncounted.succeeded) + len(self.successes)

    @property
    def deadline(self) -> datetime | None:
        seconds = self.job.spec.active_deadline_seconds
        if seconds is None or self.job.spec.suspend:
            return None
        status = self.job.status
        is_resuming = conditions.is_true(status.conditions, "Suspended")
        start = self.now if is_resuming else status.start_time or self.now
        return start + timedelta(seconds=min(seconds, _LONGEST_DEADLINE))

    @cached_property
    def outcome(self) -> JobOutcome | None:
        """Return the Job's success or failure, if decided. Failure is checked first, and a recorded outcome stands."""
        for condition_type in FINAL:
            if (given := conditions.find(self.job.status.conditions, condition_type)) and given.status == "True":
                return JobOutcome(condition_type, given.reason, given.message)
        for condition_type, reasons in ((FAILURE, self._failure_reasons()), (SUCCESS, self._success_reasons())):
            if found := next(reasons, None):
                return JobOutcome(condition_type, *found)
        return None

    def _failure_reasons(self) -> Iterator[tuple[str, str]]:
        spec = self.job.spec
        matches = [attempts.match_failure_policy(self.job, pod) for pod in self.failures]
        yield from (("PodFailurePolicy", why) for action, why in matches if action == "FailJob")
        failed = self.job.status.failed + len(self.uncounted.failed) + sum(action != "Ignore" for action, _ in matches)
        unfinished = [*self.active, *self.terminating]
        restarts = sum(status.restart_count for pod in unfinished for status in attempts.container_statuses(pod))
        limit = spec.backoff_limit or 0
        if failed > limit or (spec.template.spec.restart_policy == "OnFailure" and restarts >= max(limit, 1)):
            yield "BackoffLimitExceeded", "Job has reached the specified backoff limit"
        if self.deadline and self.deadline <= self.now:
            yield "DeadlineExceeded", "Job was active longer than specified deadline"
        lost = len(self.failed_indexes)
        if spec.max_failed_indexes is not None and lost > spec.max_failed_indexes:
            yield "MaxFailedIndexesExceeded", f"{lost} indexes have failed, and only {spec.max_failed_indexes} may"
        if lost and lost + self.succeeded >= (spec.completions or 0):
            yield "FailedIndexes", f"Every index has ended, and {lost} of them failed"

    def _success_reasons(self) -> Iterator[tuple[str, str]]:
        spec = self.job.spec
        for number, rule in enumerate(spec.success_policy.rules if spec.success_policy else ()):
            among = Indexes([range(spec.completions or 0)])
            among = among if rule.succeeded_indexes is None else self._parse(rule.succeeded_indexes)
            if among.shared_with(self.completed_indexes) >= (rule.succeeded_count or len(among)) > 0:
                yield "SuccessPolicy", f"Matched rules at index {number}"
        if not self.active and self.succeeded >= (1 if spec.completions is None else spec.completions):
            yield "CompletionsReached", "Reached expected number of succeeded pods"
