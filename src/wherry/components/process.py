"""`Process`: one component, from its command line until it is told to stop."""

import asyncio
import logging
import textwrap
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack

from wherry.api.errors import ApiError
from wherry.assembly.process import new_loop, run_until_stopped
from wherry.assembly.watchdog import notify
from wherry.components.flag_support import FlagSupport
from wherry.components.flags import Flags
from wherry.components.versions import level_of
from wherry.config.errors import SetupError
from wherry.frozen import Frozen
from wherry.system import system
from wherry.tasks import Tasks

log = logging.getLogger(__name__)
_DEBUGGING = 5  # From this --v on.


class Process(Frozen):
    name: str  # Upstream's.
    flags: Flags
    tasks: Tasks
    stack: AsyncExitStack  # Unwound at the end, after `tasks` has stopped.
    stopping: asyncio.Event
    restarting: asyncio.Event  # Set it to have all that was started stopped, and started afresh.


def usage(name: str, support: FlagSupport) -> str:
    """Return the help text. envtest looks for a flag at the start of a line, and passes it only if it is there."""
    levels = sorted(support.levels().items())
    lines = [f"wherry, in the place of {name}. It honours these flags:"]
    lines += [f"  --{flag}" for flag, level in levels if level == "supported" and flag[0] != "."]
    for heading, wanted in (
        ("Accepted only with a value that says what wherry does anyway", "only"),
        ("Passed over, with a warning", "ignored"),
        ("Refused, as they bear on security or data", "rejected"),
    ):
        names = ", ".join(flag for flag, level in levels if level == wanted and flag[0] != ".")
        lines += ["", textwrap.fill(f"{heading}: {names}.", 100, break_on_hyphens=False)] if names else []
    return "\n".join(lines)


def run(name: str, support: FlagSupport, start: Callable[[Process], Awaitable[object]], words: Sequence[str]) -> None:
    """Run a component until it is told to stop. Raises SetupError."""
    flags = Flags(words, support)
    if flags.is_on("help") or flags.text("version", "false") != "false":
        print(usage(name, support) if flags.is_on("help") else f"Kubernetes {level_of(flags).git_version}")
        return
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("wherry").setLevel(logging.DEBUG if flags.number("v") >= _DEBUGGING else logging.INFO)
    for origin in flags.ignored:
        log.warning("%s has no effect on wherry", origin)
    try:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            runner.run(_run(name, flags, start))
    except ApiError as error:
        raise SetupError(f"{name} cannot go on: {error}") from None


async def _run(name: str, flags: Flags, start: Callable[[Process], Awaitable[object]]) -> None:
    stopping = asyncio.Event()
    system.on_stop_signal(stopping.set)

    async def work(tasks: Tasks, stack: AsyncExitStack) -> None:
        try:
            process = Process(name, flags, tasks, stack, stopping, asyncio.Event())
            await start(process)
            log.info("%s has started", name)
            notify(b"READY=1")
            await process.restarting.wait()
        finally:
            stack.push_async_callback(tasks.stop)

    await run_until_stopped(work, stopping)
