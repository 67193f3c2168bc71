"""Runs execs and attaches in a simulated container."""

import asyncio
import traceback
from collections.abc import Sequence
from contextlib import suppress

from wherry.extensions.kinds import describe
from wherry.extensions.runner import Function, is_async
from wherry.extensions.simulation.containers import AsyncExecProcess, ExecProcess, Exit, exit_code_of
from wherry.extensions.simulation.process import PATIENCE, Process
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.container.terminal import STDERR, STDOUT, StreamOptions, Terminal
from wherry.tasks import first_of

_KILLED, _BROKEN_PIPE = 137, 141
_CHUNK = 2**16


def start(process: Process, terminal: Terminal, *, is_probe: bool = False) -> asyncio.Task[None]:
    """Start the exec handler on a command. It is killed with its container."""
    assert process.exec_handler
    running = _run(process, process.exec_handler, terminal, is_probe)
    task = process.tasks.spawn(running, f"an exec in {process.pod.metadata.name}")
    task.add_done_callback(lambda _: terminal.exit(_KILLED))
    process.tasks.excuse_if_stuck(task, PATIENCE)
    if not is_probe:
        process.execs.add(task)
        task.add_done_callback(process.execs.discard)
    return task


async def _run(process: Process, handler: Function, terminal: Terminal, is_probe: bool) -> None:
    runner, given = process.host.programs.runner, AsyncExecProcess(process, terminal)

    def complain(text: str) -> None:
        with suppress(BrokenPipeError):
            terminal.write(STDERR, text.encode(errors="replace"))

    await process.renew_tokens()
    try:
        code = await runner.call(handler, given if is_async(handler) else ExecProcess(given))
        if isinstance(code, bool) or not isinstance(code, int | None):
            raise TypeError(f"an exec handler returns None or its exit code, not {code!r}")
    except asyncio.CancelledError:
        raise
    except Exit as end:
        process.end(exit_code_of(end, complain), end.reason)
        code = 0
    except SystemExit as end:
        code = exit_code_of(end, complain)
    except BaseException as error:  # noqa: BLE001
        code = _BROKEN_PIPE
        if not (isinstance(error, BrokenPipeError) and terminal.is_abandoned.is_set()):
            complain("".join(traceback.format_exception(error)))
            about = f"{list(terminal.options.command)} in {describe('Pod', *process.pod.key)}"
            runner.failed(handler, about, error, is_retried=is_probe)
            code = 1
    terminal.exit((code or 0) % 256)


async def execute(process: Process, command: Sequence[str], seconds: int) -> tuple[int, bytes]:
    """Run a probe's or a hook's command. It has so many seconds by either clock or, with 0, no limit."""
    terminal = Terminal(StreamOptions(command=tuple(command), stdout=True, stderr=True))
    task = start(process, terminal, is_probe=True)
    try:
        async with process.tasks.timeout(seconds or 2**31), asyncio.timeout(seconds or None):
            with process.tasks.idle():
                output = b"".join([data async for _, data in terminal.output()])
    except TimeoutError:
        raise RuntimeFailure(f"the command timed out after {seconds}s") from None
    finally:
        task.cancel()
    return terminal.exit_code or 0, output


def attach(process: Process, terminal: Terminal) -> None:
    """Show a client the container's log from now on, and give the container its input, until either leaves."""
    tasks, read = process.host.context.tasks, process.log.written

    async def show_log() -> None:
        with suppress(BrokenPipeError):
            async for lines in process.log.follow(read):
                terminal.write(STDOUT, b"".join(line.text for line in lines))
                await terminal.drain()

    async def pass_input() -> None:
        while data := await terminal.stdin.reader.read(_CHUNK):
            await process.stdin.feed(data)
        if terminal.options.stdin and process.container.stdin_once:
            process.stdin.close()
        await terminal.is_abandoned.wait()

    async def relay() -> None:
        with tasks.idle():
            await first_of(show_log(), pass_input())

    tasks.spawn(relay(), f"an attach to {process.pod.metadata.name}").add_done_callback(lambda _: terminal.exit(0))
