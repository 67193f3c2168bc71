"""What the program of a simulated container is given, and what its exec handler is."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Mapping, MutableMapping
from contextlib import suppress
from ipaddress import ip_address
from typing import Any, NoReturn, TypeGuard, TypeVar, cast

from wherry.api.quantity import Quantity
from wherry.extensions.runner import optional_arguments
from wherry.extensions.simulation.process import Process
from wherry.extensions.simulation.streams import AsyncInput, AsyncOutput, Output, blocking_input, on_the_loop
from wherry.extensions.threads import FunctionThread
from wherry.kubelet.container.terminal import STDERR, STDOUT, Terminal
from wherry.server.egress.outbound import Target

F = TypeVar("F", bound=Callable[..., Any])


class Exit(SystemExit):
    def __init__(self, code: int, reason: str) -> None:
        super().__init__(code)
        self.reason = reason


def exit_code_of(end: SystemExit, show: Callable[[str], object]) -> int:
    """Return the code with which Python would exit, and show what it would print."""
    if isinstance(end.code, int | None):
        return end.code or 0
    show(f"{end.code}\n")
    return 1


def _is_port(number: object) -> TypeGuard[int]:
    return type(number) is int and 0 < number < 2**16


def _on_loopback(to: object) -> Target:
    host, port = to if isinstance(to, tuple) and len(to) == 2 else ("localhost", to)
    if isinstance(to, str) and to.rpartition(":")[2].isdecimal():
        host, port = to.rpartition(":")[0].strip("[]"), int(to.rpartition(":")[2])
    with suppress(ValueError):
        address = ip_address("127.0.0.1" if host == "localhost" else str(host))
        if address.is_loopback and _is_port(port):
            return Target(str(address), port)
    raise ValueError(f'to= takes loopback only: a port, such as 5432, or an address, such as ("::1", 5432). Not {to!r}')


class _Container:
    def __init__(self, process: Process, pod: dict[str, Any], args: list[str]) -> None:
        self._process = process
        self._loop, self._loop_thread = asyncio.get_running_loop(), threading.current_thread()
        self.pod = pod  # As it was at the start.
        self.name, self.image = process.container.name, process.instance.image
        self.restart_count = process.instance.attempt
        self.args = args  # `command`, and then `args`.

    @property
    def env(self) -> Mapping[str, str]:
        return self._process.env

    @property
    def files(self) -> MutableMapping[str, str]:
        """The text of its files, by path. What is written lasts as long as its volume, or else the container."""
        return self._process.files

    def log(self, *values: object) -> None:
        """Write a line to the container's log, as `print` does."""
        text = " ".join(map(str, values))
        self._do(lambda: self._process.log.write(text))

    def ready(self, is_ready: bool = True) -> None:
        """Say whether the container is ready. It starts unready."""
        self._do(lambda: self._process.set_ready(bool(is_ready)))

    def use(self, *, cpu: str | float | None = None, memory: str | int | None = None) -> None:
        """Set what `kubectl top` and autoscalers see from now on, such as `cpu="250m", memory="64Mi"`."""
        stated = {"cpu": cpu, "memory": memory}
        amounts = {name: Quantity.parse(str(amount)) for name, amount in stated.items() if amount is not None}
        self._do(lambda: self._process.use(amounts))

    def serve(self, port: int, *, to: int | tuple[str, int]) -> None:
        """Lead TCP connections for one of the pod's ports to a port, or an address, on this machine's loopback."""
        if not _is_port(port):
            raise ValueError(f"the port to serve must be a number from 1 to 65535, not {port!r}")
        target = _on_loopback(to)
        self._do(lambda: self._process.serve(port, target))

    def on_exec(self, handler: F) -> F:
        """Register `handler(process)` to run each command that is executed in the container.

        It gets an `ExecProcess` or, if it is an `async def`, an `AsyncExecProcess`, and returns the exit code or None.
        """
        optional_arguments(handler, "process")
        self._do(lambda: self._process.handle_execs(handler))
        return handler

    def exit(self, code: int = 0, reason: str = "") -> NoReturn:
        """End the container. The reason is for the pod's status, such as `OOMKilled`."""
        raise Exit(code, reason)

    def _do(self, action: Callable[[], object]) -> None:
        async def act() -> None:
            action()

        if isinstance(threading.current_thread(), FunctionThread):
            on_the_loop(act())
        elif threading.current_thread() is self._loop_thread:
            action()
        else:  # The test's own thread, or that of a fake server.
            self._loop.call_soon_threadsafe(action)

    def _sleep(self, seconds: float) -> Any:
        """Block on a plain function's thread, and elsewhere return what to await. A handler may be of either kind."""
        sleeping = self._process.sleep(seconds)
        return sleeping if threading.current_thread() is self._loop_thread else on_the_loop(sleeping)


class AsyncContainer(_Container):
    """A simulated container, as an `async def` program sees it."""

    def __init__(self, process: Process, pod: dict[str, Any], args: list[str]) -> None:
        super().__init__(process, pod, args)
        self.stdin = AsyncInput(process, process.stdin.reader)

    def sleep(self, seconds: float) -> Coroutine[Any, Any, None]:
        """Wait, if awaited, for so many seconds of the cluster's clock."""
        return cast(Coroutine[Any, Any, None], self._sleep(seconds))


class Container(_Container):
    """A simulated container, as its program sees it. `stdin` is a binary file of what attached clients send."""

    def __init__(self, process: Process, pod: dict[str, Any], args: list[str]) -> None:
        super().__init__(process, pod, args)
        self.stdin = blocking_input(AsyncInput(process, process.stdin.reader))

    def sleep(self, seconds: float) -> None:
        """Wait for so many seconds of the cluster's clock."""
        return cast(None, self._sleep(seconds))


class AsyncExecProcess:
    """`ExecProcess` for an `async def`. Await `read` and `readline`, and `drain` after a large `write`."""

    def __init__(self, process: Process, terminal: Terminal) -> None:
        self.command, self.tty = list(terminal.options.command), terminal.options.tty
        self.stdin = AsyncInput(process, terminal.stdin.reader)
        self.stdout, self.stderr = AsyncOutput(process, terminal, STDOUT), AsyncOutput(process, terminal, STDERR)


class ExecProcess:
    """One command in a simulated container, as its exec handler sees it.

    `command` is a list of words, and `tty` says whether it has a terminal. `stdin`, `stdout` and `stderr` are binary
    files, of which the last two take text too.
    """

    def __init__(self, process: AsyncExecProcess) -> None:
        self.command, self.tty = process.command, process.tty
        self.stdin = blocking_input(process.stdin)
        self.stdout, self.stderr = Output(process.stdout), Output(process.stderr)
