"""`Supervisor`: gives a cluster's operators their turns, until neither they nor the cluster have anything to do."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from wherry.api.types.core import Pod
from wherry.operators import environment
from wherry.operators.command import Word, default_name, words_of
from wherry.operators.names import ClusterNetwork
from wherry.operators.placeholders import remove_placeholders
from wherry.operators.process import Account, OperatorProcess, Program, Surroundings
from wherry.operators.waits import reading
from wherry.operators.webhooks import Webhooks
from wherry.server.api import ApiServer
from wherry.tasks import Signal, Tasks
from wherry.wire.http import Handler

_STUCK_SECONDS = 1
_LONGEST_SHARED_SPAN = 1000  # Its strides are shorter than a lease, which a second replica could otherwise take.


class Supervisor:
    def __init__(
        self,
        server: ApiServer,
        tasks: Tasks,
        handler: Handler,
        seed: int | None,
        report: Callable[[Exception], None],
        network: ClusterNetwork,
    ) -> None:
        self.processes: list[OperatorProcess] = []
        self._tasks, self._server = tasks, server
        self._surroundings = Surroundings(tasks, handler, seed, self.wake, report, network)
        self._webhooks = Webhooks(server, self.processes, self.wake)
        self._woken = Signal(tasks)
        self._is_due = False
        self._advancing = 0.0

    def start(self) -> None:
        self._server.outbound.local_webhooks = self._webhooks.call
        self._tasks.spawn(self._supervise(), "the operators")

    async def close(self) -> None:
        for process in self.processes:
            process.kill()
        await self._tasks.stop()
        for process in self.processes:
            await process.close()

    async def prepare(self) -> None:
        """Make the cluster ready for an operator's start."""
        await remove_placeholders(self._server)

    def program(self, command: Sequence[Word], env: Mapping[str, str], cwd: Word, name: str | None) -> Program:
        """Check the arguments of `run`, and choose a name that is free."""
        words, taken = words_of(command), [process.name for process in self.processes]
        if name in taken:
            raise ValueError(f"the cluster already has an operator named {name}")
        usual = default_name(words)
        names = (usual, *(f"{usual}-{number}" for number in range(2, len(taken) + 2)))
        name = name or next(each for each in names if each not in taken)
        variables = environment.variables(env)
        containers = [container for pod in self._server.registry.peek_all(Pod) for container in pod.spec.containers]
        mounts = [mount.mount_path for container in containers for mount in container.volume_mounts]
        is_named = any(environment.CERTIFICATES in text for text in (*words, *env.values(), *mounts))
        return Program(name, words, variables, Path.cwd() / cwd, is_named)

    def add(self, program: Program, user: str, token: str, namespace: str) -> OperatorProcess:
        self.processes.append(process := OperatorProcess(program, Account(user, token, namespace), self._surroundings))
        return process

    def wake(self) -> None:
        """Ask for a round of turns."""
        self._is_due = True
        self._woken.set()

    @contextmanager
    def advancing(self, seconds: float) -> Iterator[None]:
        """Note that the clock is on its way through so many seconds."""
        is_shared = len({process.user for process in self.processes}) < len(self.processes)
        self._advancing = min(seconds, _LONGEST_SHARED_SPAN) if is_shared else seconds
        try:
            yield
        finally:
            self._advancing = 0

    def account(self) -> str:
        """Describe the operators, for a `settle` that has run out of time."""
        running = [process for process in self.processes if process.is_running]
        hanging = [process for process in running if process.is_in_turn]
        return "\n".join(process.account() for process in hanging or running)

    async def _supervise(self) -> None:
        while True:
            with reading([each for process in self.processes for each in process.selectors], self.wake):
                await self._woken.until(lambda: self._is_due)
            while self._is_due:
                await self._let_cluster_rest()
                self._is_due = False
                for process in list(self.processes):
                    await process.take_turn(self._let_cluster_rest)
                await self._linger()
            for process in self.processes:
                process.rest(self._advancing)

    async def _linger(self) -> None:
        for process in list(self.processes):
            if not self._is_due and await process.linger(self._advancing):
                self._is_due = True
        if not self._is_due and await self._webhooks.linger():
            self._is_due = True

    async def _let_cluster_rest(self) -> None:
        """Wait for the cluster's own work, unless that stands still: it may be waiting for an operator."""
        starts = None
        while starts != self._tasks.starts:
            starts = self._tasks.starts
            with suppress(TimeoutError):
                async with asyncio.timeout(_STUCK_SECONDS):
                    await self._tasks.settle_others()
                    return
            starts += 1  # This task itself has turned busy again.
