"""What the program of a simulated container is given."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from wherry.api.quantity import Quantity
from wherry.extensions.threads import FunctionThread
from wherry.kubelet.container.runtime import LogEntry
from wherry.tasks import Signal, Tasks

_MOST_LINES = 10_000


class Exit(SystemExit):
    def __init__(self, code: int, reason: str) -> None:
        super().__init__(code)
        self.reason = reason


@dataclass(eq=False)
class Process:
    """One run of a program, as its node sees it."""

    tasks: Tasks
    on_readiness: Callable[[bool], object]
    on_usage: Callable[[], object]
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    lines: deque[LogEntry] = field(default_factory=lambda: deque(maxlen=_MOST_LINES))
    lines_written: int = 0
    usage: dict[str, Quantity] = field(default_factory=dict)
    is_ready: bool | None = None  # Until it has said.
    is_over: bool = False
    task: asyncio.Task[None] | None = None

    def __post_init__(self) -> None:
        self.changed = Signal(self.tasks)

    def write(self, text: str) -> None:
        time = f"{self.tasks.clock.now():%Y-%m-%dT%H:%M:%S.%f}000Z"
        for line in text.removesuffix("\n").split("\n"):
            self.lines.append(LogEntry(time, f"{line}\n".encode(errors="replace")))
            self.lines_written += 1
        self.changed.set()

    def set_ready(self, is_ready: bool) -> None:
        self.is_ready = is_ready
        self.on_readiness(is_ready)

    def use(self, amounts: Mapping[str, Quantity]) -> None:
        self.usage |= amounts
        self.on_usage()


class _Container:
    def __init__(
        self, process: Process, pod: dict[str, Any], name: str, image: str, args: list[str], restart_count: int
    ) -> None:
        self._process = process
        self.pod = pod  # As it was at the start.
        self.name, self.image, self.restart_count = name, image, restart_count
        self.args = args  # `command`, and then `args`.

    @property
    def env(self) -> Mapping[str, str]:
        return self._process.env

    @property
    def files(self) -> Mapping[str, str]:
        """The text of the files from ConfigMaps, Secrets and the downward API, by path. It follows their changes."""
        return self._process.files

    def log(self, *values: object) -> None:
        """Write a line to the container's log, as `print` does."""
        text = " ".join(map(str, values))
        self._do(lambda: self._process.write(text))

    def ready(self, is_ready: bool = True) -> None:
        """Say whether the container is ready. It starts unready, whatever its probes."""
        self._do(lambda: self._process.set_ready(bool(is_ready)))

    def use(self, *, cpu: str | float | None = None, memory: str | int | None = None) -> None:
        """Set what `kubectl top` and autoscalers see from now on, such as `cpu="250m", memory="64Mi"`."""
        stated = {"cpu": cpu, "memory": memory}
        amounts = {name: Quantity.parse(str(amount)) for name, amount in stated.items() if amount is not None}
        self._do(lambda: self._process.use(amounts))

    def exit(self, code: int = 0, reason: str = "") -> NoReturn:
        """End the container. The reason is for the pod's status, such as `OOMKilled`."""
        raise Exit(code, reason)

    def _do(self, action: Callable[[], object]) -> None:
        action()


class AsyncContainer(_Container):
    """A simulated container, as an `async def` program sees it."""

    async def sleep(self, seconds: float) -> None:
        """Wait for so many seconds of the cluster's clock."""
        await self._process.tasks.sleep(seconds)


class Container(_Container):
    """A simulated container, as its program sees it."""

    def sleep(self, seconds: float) -> None:
        """Wait for so many seconds of the cluster's clock."""
        _on_the_loop(self._process.tasks.sleep(seconds))

    def _do(self, action: Callable[[], object]) -> None:
        async def act() -> None:
            action()

        _on_the_loop(act())


def _on_the_loop(work: Coroutine[Any, Any, None]) -> None:
    if not isinstance(thread := threading.current_thread(), FunctionThread):
        work.close()
        raise RuntimeError("a container can only be used by its own program")
    thread.ask(work)
