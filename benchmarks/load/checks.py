"""A wrong answer ends a run, with no figures."""

from __future__ import annotations


class BenchmarkError(Exception):
    """The server answered wrongly, or the run cannot go ahead."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise BenchmarkError(problem)
