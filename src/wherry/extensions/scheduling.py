"""Functions that rule nodes out for a pod, or rank them."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from wherry.api.codecs import json
from wherry.api.types.core import Node, Pod
from wherry.extensions.kinds import describe
from wherry.extensions.runner import Function, FunctionFailed, FunctionRunner, is_async, name_of, optional_arguments
from wherry.scheduler.framework import ExtenderResult


def _number(score: object) -> float:
    if not isinstance(score, int | float) or math.isnan(score):
        raise TypeError(f"a score is a number, not {score!r}")
    return score


class FunctionExtender:
    """Asks users' functions on the scheduler's behalf. One that fails rules out every node."""

    def __init__(self, runner: FunctionRunner) -> None:
        self._runner = runner
        self._filters: list[Function] = []
        self._scorers: list[Function] = []

    def add(self, function: Function, *, scores: bool) -> None:
        optional_arguments(function, "pod, node")
        (self._scorers if scores else self._filters).append(function)

    @property
    def is_active(self) -> bool:
        return bool(self._filters or self._scorers)

    async def evaluate(self, pod: Pod, nodes: Sequence[Node]) -> ExtenderResult:
        objections: dict[str, str] = {}
        scores: Counter[str] = Counter()
        try:
            for function in self._filters:
                verdicts = await self._ask(function, pod, nodes, bool)
                objection = f"node(s) were ruled out by {name_of(function)}"
                objections |= {name: objection for name, fits in verdicts.items() if not fits}
                nodes = [node for node in nodes if verdicts[node.metadata.name]]
            for function in self._scorers:
                scores.update(await self._ask(function, pod, nodes, _number))
        except FunctionFailed:
            objections |= {
                node.metadata.name: f"node(s) could not be judged: {name_of(function)} failed" for node in nodes
            }
        return ExtenderResult(objections, scores)

    async def _ask(
        self, function: Function, pod: Pod, nodes: Sequence[Node], read: Callable[[object], Any]
    ) -> dict[str, Any]:
        """Ask about all nodes in one call, as each switch to a thread and back costs more than most such functions."""
        shown = json.to_plain(pod)

        def of_all() -> dict[str, Any]:
            return {node.metadata.name: read(function(shown, json.to_plain(node))) for node in nodes}

        async def of_all_awaited() -> dict[str, Any]:
            return {node.metadata.name: read(await function(shown, json.to_plain(node))) for node in nodes}

        try:
            return dict(await self._runner.call_as(function, of_all_awaited if is_async(function) else of_all))
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # noqa: BLE001
            raise self._runner.failed(function, describe("Pod", *pod.key), error) from None
