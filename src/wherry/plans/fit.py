"""Says where a run has parted from its plan."""

from wherry.plans.plan import Fault, Plan, RequestFault
from wherry.plans.recording import Recording

_MOST_SHOWN = 10


def check(plan: Plan, recording: Recording) -> None:
    """Raise AssertionError if one of the plan's faults has not happened."""
    for fault in plan.faults:
        if fault not in recording.fired:
            raise AssertionError(f'the plan no longer fits: "{fault}" never happened. {_why(fault, recording)}')


def _why(fault: Fault, recording: Recording) -> str:
    if not isinstance(fault, RequestFault):
        steps = [f"{number}. {step.text}" for number, step in enumerate(recording.steps, 1)]
        return f"The cluster did not come to rest after a step {fault.after}. The steps were: {_some(steps)}"
    points = [attempt.named if fault.point.object else attempt.unnamed for attempt in recording.attempts]
    if count := sum(point[:3] == fault.point[:3] for point in points):
        return f"The operator made only {count} such request{'s' * (count > 1)}"
    writes = [attempt.named for attempt in recording.attempts if attempt.is_write]
    writes.sort(key=lambda point: point.resource != fault.point.resource)
    return f"The operator made no such request. Its writes were: {_some([str(point) for point in writes])}"


def _some(texts: list[str]) -> str:
    more = f", and {len(texts) - _MOST_SHOWN} more" if len(texts) > _MOST_SHOWN else ""
    return (", ".join(texts[:_MOST_SHOWN]) or "none") + more
