"""`Process`: one component, from its command line until it is told to stop."""

import asyncio
import logging
import signal
import textwrap
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack

from wherry.api.errors import ApiError
from wherry.api.version import GIT_VERSION
from wherry.clock import RealClock
from wherry.cluster.components.flags import Flags
from wherry.cluster.components.terms import Terms
from wherry.cluster.errors import SetupError
from wherry.cluster.loop import new_loop
from wherry.frozen import Frozen
from wherry.tasks import Tasks, first_of

log = logging.getLogger(__name__)
_DEBUGGING = 5  # From this --v on.


class Process(Frozen):
    name: str  # Upstream's.
    flags: Flags
    tasks: Tasks
    stack: AsyncExitStack  # Unwound at the end, after `tasks` has stopped.
    stopping: asyncio.Event


def usage(name: str, terms: Terms) -> str:
    """envtest looks for a flag at the start of a line, and passes it only if it is there."""
    standings = sorted(terms.standings().items())
    lines = [f"wherry, in the place of {name}. It honours these flags:"]
    lines += [f"  --{flag}" for flag, standing in standings if standing == "honoured" and flag[0] != "."]
    for heading, wanted in (
        ("Accepted only with a value that says what wherry does anyway", "only"),
        ("Passed over, with a warning", "harmless"),
        ("Refused, as they bear on security or data", "grave"),
    ):
        names = ", ".join(flag for flag, standing in standings if standing == wanted and flag[0] != ".")
        lines += ["", textwrap.fill(f"{heading}: {names}.", 100, break_on_hyphens=False)] if names else []
    return "\n".join(lines)


def run(name: str, terms: Terms, start: Callable[[Process], Awaitable[object]], words: Sequence[str]) -> None:
    """Raises SetupError."""
    flags = Flags(words, terms)
    if flags.is_on("help") or flags.text("version", "false") != "false":
        print(usage(name, terms) if flags.is_on("help") else f"Kubernetes {GIT_VERSION}")
        return
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("wherry").setLevel(logging.DEBUG if flags.number("v") >= _DEBUGGING else logging.INFO)
    for origin in flags.ignored:
        log.warning("%s has no effect on wherry", origin)
    try:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            runner.run(_live(name, flags, start))
    except ApiError as error:
        raise SetupError(f"{name} cannot go on: {error}") from None


async def _live(name: str, flags: Flags, start: Callable[[Process], Awaitable[object]]) -> None:
    stopping, tasks = asyncio.Event(), Tasks(RealClock())
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)

    async def start_and_stay() -> None:
        await start(Process(name, flags, tasks, stack, stopping))
        log.info("%s has started", name)
        await stopping.wait()

    async with AsyncExitStack() as stack:
        try:
            await first_of(start_and_stay(), stopping.wait(), tasks.raise_failure())
        finally:
            await tasks.stop()
