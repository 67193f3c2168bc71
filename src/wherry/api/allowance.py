"""Stops CEL that turns out too costly for the event loop, so that the caller can run it again in a thread."""

from contextvars import ContextVar
from dataclasses import dataclass


class AllowanceSpent(Exception):
    """The evaluation was cut short. That says nothing about the expression, which may be within its own limits."""


@dataclass(slots=True)
class Allowance:
    remaining: int = 20_000  # In CEL's units of cost: about 10 ms.


ALLOWANCE: ContextVar[Allowance | None] = ContextVar("allowance", default=None)  # What all evaluations here may spend.
