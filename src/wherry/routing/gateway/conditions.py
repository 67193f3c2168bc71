"""The conditions that a translation gives Gateway API's objects."""

from typing import NamedTuple


class Condition(NamedTuple):
    type: str
    holds: bool
    reason: str
    message: str = ""


def judged(name: str, fault: "Fault | None") -> Condition:
    """Return a condition that is true, with its own name as the reason, unless there is a fault."""
    return Condition(name, False, fault.reason, str(fault)) if fault else Condition(name, True, name)


class Fault(Exception):
    """Why a condition is false."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
