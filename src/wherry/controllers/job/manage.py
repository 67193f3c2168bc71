"""Decides which pods of a Job to delete or to create now, as upstream's `manageJob` does."""

from datetime import datetime
from itertools import islice

from wherry.api.types.core import Pod
from wherry.controllers.job import attempts
from wherry.controllers.job.attempts import index_of
from wherry.controllers.job.backoff import JobBackoff, retry_time
from wherry.controllers.job.indexes import Indexes
from wherry.controllers.job.progress import JobProgress
from wherry.controllers.util.pods import MOST_AT_ONCE, in_deletion_order
from wherry.kinds.batch.job.spec import is_indexed


def _wanted(progress: JobProgress) -> int:
    spec = progress.job.spec
    if spec.suspend or progress.outcome:
        return 0
    if spec.completions is None:  # The first success says that the work has run out: the others finish theirs.
        return len(progress.active) if progress.succeeded else spec.parallelism or 0
    return max(min(spec.parallelism or 0, spec.completions - progress.succeeded), 0)


def surplus(progress: JobProgress) -> list[Pod]:
    """Return the pods beyond the number wanted, and those whose index is out of range or has a better pod."""
    spec = progress.job.spec
    ranked = in_deletion_order(progress.active, ())
    useful = ranked
    if is_indexed(spec):
        best = {index_of(pod): pod for pod in ranked if index_of(pod) in range(spec.completions or 0)}
        useful = [pod for pod in ranked if best.get(index_of(pod)) is pod]
    kept = {pod.metadata.uid for pod in useful[::-1][: _wanted(progress)]}
    return [pod for pod in ranked if pod.metadata.uid not in kept]


def missing(progress: JobProgress, backoff: JobBackoff) -> tuple[list[Pod], datetime | None]:
    """Return the pods to create now, and when the back-off of the next one ends."""
    job, now = progress.job, progress.now
    present = progress.active + (progress.terminating if attempts.replaces_only_failed(job) else [])
    room = min(_wanted(progress) - len(present), MOST_AT_ONCE)
    if room <= 0:
        return [], None
    if job.spec.backoff_limit_per_index is None and backoff.end and backoff.end > now:
        return [], backoff.end
    if not is_indexed(job.spec):
        return [attempts.new_pod(job)] * room, None
    retries = {
        index: retry_time(attempts.ended_at(pod), attempts.earlier_attempts(pod) + 1)
        for index, pod in progress.awaiting_retry.items()
    }
    held = {index: due for index, due in retries.items() if due > now}
    taken = progress.completed_indexes | progress.failed_indexes | Indexes.of([*map(index_of, present), *held])
    free = islice(taken.absent_below(job.spec.completions or 0), room)
    made = [attempts.for_index(job, index, progress.awaiting_retry.get(index)) for index in free]
    return made, min(held.values(), default=None)
