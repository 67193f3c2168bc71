"""Tells a failure as a short story."""

from collections.abc import Iterator, Sequence

from wherry.explain.text import one_line
from wherry.exploration.findings import Finding
from wherry.exploration.report import Failure
from wherry.plans.plan import Fault, Plan, RequestFault, StepFault
from wherry.plans.recording import Recording

_MOST_FINDINGS, _MOST_EARLIER_STEPS, _MOST_ERROR_LINES = 6, 8, 8


def failure(plan: Plan, recording: Recording, findings: Sequence[Finding], replay: str) -> Failure:
    first = findings[0]
    summary = one_line(first.text.partition("\n")[0])
    last_step = max(finding.step for finding in findings)
    lines = [summary, "", *_steps(plan, recording, last_step), ""]
    for finding in findings[:_MOST_FINDINGS]:
        opening, *rest = finding.text.splitlines()
        lines.append(f"  After step {finding.step}, {one_line(opening)}")
        lines += (f"    {one_line(line)}" for line in rest[:_MOST_ERROR_LINES])
    if len(findings) > _MOST_FINDINGS:
        lines.append(f"  There are {len(findings) - _MOST_FINDINGS} more differences.")
    if not plan.faults:
        lines.append("  This needs no fault.")
    lines += ["", f"  Replay it with: {replay}"]
    return Failure(str(plan), first.reason, summary, "\n".join(lines))


def _steps(plan: Plan, recording: Recording, last_step: int) -> Iterator[str]:
    first_fault = min((step for step, _ in recording.fired.values()), default=last_step)
    first_shown = max(first_fault - _MOST_EARLIER_STEPS, 1)
    if first_shown > 1:
        yield "   …"
    for number in range(first_shown, last_step + 1):
        yield f"  {number:2}. {one_line(recording.steps[number - 1].text)}"
        faults = [fault for fault, (step, _) in recording.fired.items() if step == number]
        # A fault that lasts over the next steps begins after the wait.
        later = [fault for fault in faults if isinstance(fault, StepFault) and fault.until]
        yield from (f"      ! {one_line(_told(fault, recording))}" for fault in faults if fault not in later)
        if seconds := plan.waits.get(number):
            yield f"      {_duration(seconds)}"
        yield from (f"      ! {one_line(_told(fault, recording))}" for fault in later)


def _duration(seconds: int) -> str:
    if seconds >= 120:
        return f"{seconds // 60} minutes pass."
    return "1 second passes." if seconds == 1 else f"{seconds} seconds pass."


def _told(fault: Fault, recording: Recording) -> str:
    until = f"until after step {fault.until}"
    down = f"and is down {until}" if fault.until else "and starts again"
    if isinstance(fault, RequestFault):
        _, position = recording.fired[fault]
        attempt = recording.attempts[position - 1]
        subresource = attempt.named.resource.partition("/")[2]
        request = f"{attempt.named.verb} of {f'the {subresource} of ' * bool(subresource)}{attempt.about}"
        return {
            "crash before": f"The operator crashes just before its {request}, {down}.",
            "crash after": f"The operator crashes just after its {request}, {down}.",
            "refuse": f"The operator's {request} is refused with a 500.",
            "lose reply to": f"The operator's {request} succeeds, but the reply is lost.",
            "delay": f"The operator's {request} is held {until if fault.until else 'for a second'}.",
        }[fault.action]
    moment = f"at step {fault.as_of}" if fault.as_of else f"before step {fault.as_before}"
    return {
        "crash": f"The operator crashes, {down}.",
        "stale restart": f"The operator restarts, and is first shown the cluster as it was {moment}.",
        "lag": f"The operator's watch of {fault.resource} lags {until}.",
        "merge": f"The operator's watches are silent {until} and then expire, so it sees the changes as one.",
        "partition": f"The operator cannot reach the API {until}.",
    }[fault.action]
