"""`Plan`: the faults of one run, and the line of text that stands for them.

    crash after create deployments.apps default/blog #1 until step 3; wait 61s after step 3

A step is one thing that the test does to the cluster, such as a write or an `advance`. They count from 1.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, cast, get_args
from urllib.parse import quote, unquote

RequestAction = Literal["crash before", "crash after", "refuse", "lose reply to", "delay"]
StepAction = Literal["crash", "stale restart", "lag", "merge", "partition"]
USUAL_SEED = 1


class Point(NamedTuple):
    """Names a request by its subject, and not by its place among all, so that the name outlasts small changes."""

    verb: str
    resource: str  # As in `deployments.apps/status`.
    object: str  # As in `default/blog`. If empty, the requests for all objects count together.
    nth: int

    def __str__(self) -> str:
        return " ".join(filter(None, (self.verb, self.resource, quote(self.object, safe="/:*"), f"#{self.nth}")))


@dataclass(frozen=True)
class RequestFault:
    action: RequestAction
    point: Point
    until: int = 0  # The last step for which the operator stays down, or the request is held.

    def __str__(self) -> str:
        return f"{self.action} {self.point}" + (f" until step {self.until}" if self.until else "")


@dataclass(frozen=True)
class StepFault:
    """A fault that begins once the cluster has come to rest after a step."""

    action: StepAction
    after: int
    until: int = 0  # The last step that it covers.
    resource: str = ""  # Whose watch lags.
    as_of: int = 0  # The step whose state a stale list shows, before anything had reacted to it.
    as_before: int = 0  # In place of that, the step that a stale list is just too old to show.

    def __str__(self) -> str:
        until = f"until step {self.until}" if self.until else ""
        as_of = f"as of step {self.as_of}" if self.as_of else ""
        as_before = f"as before step {self.as_before}" if self.as_before else ""
        return " ".join(filter(None, (self.action, self.resource, f"after step {self.after}", until, as_of, as_before)))


Fault = RequestFault | StepFault

_UNTIL = r"(?: until step (?P<until>\d+))?"
_REQUEST_FAULT = re.compile(
    rf"(?P<action>{'|'.join(get_args(RequestAction))}) (?P<verb>\w+) (?P<resource>\S+)(?: (?P<object>[^#\s]+))?"
    rf" #(?P<nth>\d+){_UNTIL}"
)
_STEP_FAULT = re.compile(
    r"(?P<action>crash|merge|partition|lag(?= \S+ after)|stale restart(?=.* as ))(?:(?<=lag) (?P<resource>\S+))?"
    rf" after step (?P<after>\d+){_UNTIL}(?: as of step (?P<as_of>\d+)| as before step (?P<as_before>\d+))?"
)
_WAIT = re.compile(r"wait (?P<seconds>\d{1,9})s after step (?P<after>\d+)")
_PAUSE = re.compile(r"wait (?P<seconds>\d{1,9})s after each step")
_SEED = re.compile(r"seed (?P<seed>-?\d+)")
_CONTROLLERS = re.compile(r"controllers (?P<names>.+)")


@dataclass(frozen=True)
class Plan:
    faults: tuple[Fault, ...] = ()
    waits: Mapping[int, int] = field(default_factory=dict)  # By step: the seconds that pass after it, for recovery.
    seed: int | None = None
    controllers: tuple[str, ...] = ()  # The built-in controllers that the faults are for, if any.
    pause: int = 0  # The seconds that pass after every step, for work that the operator has put off.

    def __str__(self) -> str:
        clauses = [str(fault) for fault in self.faults]
        clauses += [f"wait {seconds}s after step {step}" for step, seconds in sorted(self.waits.items()) if seconds]
        if self.pause:
            clauses.append(f"wait {self.pause}s after each step")
        if self.seed not in (None, USUAL_SEED):
            clauses.append(f"seed {self.seed}")
        if self.controllers:
            clauses.append(f"controllers {' '.join(self.controllers)}")
        return "; ".join(clauses)


def parse(text: str) -> Plan:
    """Read a plan's text. Raises ValueError, which names the part that makes no sense."""
    if not isinstance(text, str):
        raise TypeError(f"a plan is the text of a failure's `plan`, not {type(text).__name__}")
    faults: list[Fault] = []
    waits: dict[int, int] = {}
    seed, pause = None, 0
    controllers: tuple[str, ...] = ()
    for clause in filter(None, (" ".join(part.split()) for part in text.split(";"))):
        if found := _STEP_FAULT.fullmatch(clause):
            steps = {name: int(found[name] or 0) for name in ("after", "until", "as_of", "as_before")}
            faults.append(StepFault(cast(StepAction, found["action"]), resource=found["resource"] or "", **steps))
        elif found := _REQUEST_FAULT.fullmatch(clause):
            point = Point(found["verb"], found["resource"], unquote(found["object"] or ""), int(found["nth"]))
            faults.append(RequestFault(cast(RequestAction, found["action"]), point, int(found["until"] or 0)))
        elif found := _WAIT.fullmatch(clause):
            waits[int(found["after"])] = int(found["seconds"])
        elif found := _PAUSE.fullmatch(clause):
            pause = int(found["seconds"])
        elif found := _SEED.fullmatch(clause):
            seed = int(found["seed"])
        elif found := _CONTROLLERS.fullmatch(clause):
            controllers = tuple(found["names"].split())
        else:
            raise ValueError(f"{clause[:200]!r} is no part of a plan. Copy the plan from the report, unchanged")
    return Plan(tuple(faults), waits, seed, controllers, pause)
