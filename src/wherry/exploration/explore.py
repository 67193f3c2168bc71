"""`wherry.explore`: the search for a scenario that is a function."""

import asyncio
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike, fspath
from typing import Any

from wherry.cluster.async_cluster import AsyncCluster
from wherry.cluster.cluster import Cluster
from wherry.exploration.explorer import BUDGET, TIMEOUT_SECONDS, Explorer, Options
from wherry.exploration.report import Report
from wherry.frozen import replace
from wherry.plans.plan import parse
from wherry.plans.player import Player

OPTIONS = ("budget", "timeout", "workers", "ignore", "controllers", "plan", "seed")
_LONGEST_ARGUMENT = 120


def explore(
    scenario: Callable[[Any], object],
    *,
    budget: int = BUDGET,
    timeout: float = TIMEOUT_SECONDS,
    workers: int | None = None,
    ignore: Sequence[str] = (),
    controllers: Sequence[str] = (),
    plan: str = "",
    seed: int | None = None,
    **arguments: Any,
) -> Report:
    """Run `scenario(cluster)` under one fault after another, and report the runs that go wrong.

    It tries up to `budget` plans, for up to `timeout` seconds, in so many `workers`, or only the one `plan`.
    `ignore` has patterns such as `Secret/db-*` or `Database status.retries`. `controllers` names built-in ones to
    explore in place of an operator. The other arguments are those of `Cluster`. An `async def` gets an `AsyncCluster`.

    Raises what the scenario raises without any fault, and RuntimeError if two clean runs differ.
    """
    options = options_of(
        budget=budget, timeout=timeout, workers=workers, ignore=ignore, controllers=controllers, plan=plan, seed=seed
    )
    if isinstance(arguments.get("apply"), Iterator):
        arguments["apply"] = list(arguments["apply"])

    async def play_async(player: Player) -> None:
        async with AsyncCluster(**arguments, plan=player) as cluster:
            await scenario(cluster)  # type: ignore[misc]

    def play(player: Player) -> None:
        if inspect.iscoroutinefunction(scenario):
            asyncio.run(play_async(player))
            return
        with Cluster(**arguments, plan=player) as cluster:
            scenario(cluster)

    return Explorer(play, options, lambda text: f"Cluster({spelled({**arguments, 'plan': text})})").explore()


def options_of(
    *,
    plan: str = "",
    seed: int | None = None,
    controllers: Sequence[str] = (),
    ignore: Sequence[str] = (),
    **limits: Any,
) -> Options:
    """Check the arguments of `explore` that are not those of a cluster."""
    parsed = parse(plan)
    parsed = replace(
        parsed,
        seed=seed if parsed.seed is None else parsed.seed,
        controllers=parsed.controllers or _several(controllers),
    )
    return Options(plan=parsed, ignore=_several(ignore), **limits)


def _several(texts: Sequence[str]) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else tuple(texts)


def _as_text(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_text(each) for each in value]
    return fspath(value) if isinstance(value, PathLike) else value


def spelled(arguments: Mapping[str, Any]) -> str:
    """Write keyword arguments as Python, but for those that are too long to read."""
    texts = {name: repr(_as_text(value)) for name, value in arguments.items()}
    is_shown = {name: name == "plan" or len(text) <= _LONGEST_ARGUMENT for name, text in texts.items()}
    return ", ".join(f"{name}={text if is_shown[name] else '...'}" for name, text in texts.items())
