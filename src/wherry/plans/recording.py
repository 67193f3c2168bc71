"""`Recording`: what the test, the operator and the cluster did in one run."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from wherry.plans.plan import Fault, Point
from wherry.server.faults import WRITES

Writer = Literal["test", "operator", "other"]


class Key(NamedTuple):
    resource: str  # As in `deployments.apps`.
    kind: str
    namespace: str
    name: str


@dataclass
class Step:
    """One thing that the test did to the cluster."""

    text: str
    seconds: float = 0  # How far it moved the clock.
    revision: int = 0  # Of the store, just after it and before anything had reacted.
    revision_before: int = 0


@dataclass
class Attempt:
    """One request of the operator."""

    named: Point
    unnamed: Point  # The same request, for when its object's name differs from run to run.
    step: int
    time: float  # Seconds since the step began.
    about: str  # As in `Deployment default/blog`.
    accepts_stale_state: bool
    has_changed_something: bool = False

    @property
    def is_write(self) -> bool:
        return self.named.verb in WRITES


class Change(NamedTuple):
    """One change to a stored object."""

    key: Key
    action: Literal["create", "update", "delete"]
    revision: int
    step: int
    writer: Writer
    subresource: str
    uid: str
    generate_name: str
    owners: tuple[str, ...]  # Their UIDs.
    added_finalizers: tuple[str, ...]
    is_terminating: bool


class Checkpoint(NamedTuple):
    """The cluster at rest after a step."""

    objects: dict[Key, bytes]  # As JSON.
    revision: int
    late_writes: int  # How many writes the operator tried in the second half of the time that passed after the step.


class Error(NamedTuple):
    """An exception that ended the run."""

    place: str
    text: str


@dataclass
class Recording:
    steps: list[Step] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    checkpoints: dict[int, Checkpoint] = field(default_factory=dict)  # By step. None is taken while a fault lasts.
    waits: dict[int, int] = field(default_factory=dict)  # As in a plan.
    # For each fault that has happened: its step, and how many attempts there had been.
    fired: dict[Fault, tuple[int, int]] = field(default_factory=dict)
    error: Error | None = None
    is_restless: bool = False  # Whether `settle` gave up.
    # Whether the test looked at the cluster, or failed, while a fault kept the operator from catching up.
    saw_a_fault: bool = False
    is_complete: bool = False
