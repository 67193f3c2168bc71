"""`OperatorProcess`: one operator of a cluster, through all its crashes and starts."""

import asyncio
import os
import selectors
import shlex
import signal
import socket
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from wherry.clock import Timer, VirtualClock, checkpoint
from wherry.frozen import Frozen
from wherry.operators import command, environment, goclock, launchers, serving
from wherry.operators.certificates import certificates
from wherry.operators.child import Child
from wherry.operators.inside.channel import Channel, Message
from wherry.operators.launchers import Launcher
from wherry.operators.link import Link
from wherry.operators.names import ClusterNetwork, NameServer
from wherry.operators.observed_turns import ObservedTurns
from wherry.operators.output import Output
from wherry.operators.python_turns import PythonTurns
from wherry.operators.turns import Turns
from wherry.operators.waits import pause, real_seconds
from wherry.pki.kubeconfig import Kubeconfig
from wherry.tasks import Tasks
from wherry.wire.http import Handler

_MOST_OUTPUT, _MOST_REPEATS = 32 * 2**20, 5000  # Between two rests.
_FIRST_BACK_OFF, _LONGEST_BACK_OFF, _BACK_OFF_RESET = 10, 300, 600  # The kubelet's.
_GRACE_SECONDS, _REAL_GRACE_SECONDS = 30, 5
_LATEST_TIMER, _SHUTDOWN_SECONDS = 10**8, 0.2


class OperatorError(RuntimeError):
    """An operator could not start, or has exited by itself."""


class Program(Frozen):
    name: str
    words: Sequence[str]
    variables: Mapping[str, str]
    cwd: Path
    has_fixed_certificates: bool  # Whether it may look for them in /tmp itself.


class Account(Frozen):
    user: str
    token: str
    namespace: str


class Surroundings(Frozen):
    """What the operators of one cluster share."""

    tasks: Tasks
    handler: Handler
    seed: int | None
    wake: Callable[[], None]  # Asks for another round of turns.
    report: Callable[[Exception], None]  # Has the test's next call raise.
    network: ClusterNetwork


class Run(NamedTuple):
    child: Child
    link: Link
    turns: Turns


class OperatorProcess:
    def __init__(self, program: Program, account: Account, surroundings: Surroundings) -> None:
        self.name, self.user, self.namespace = program.name, account.user, account.namespace
        self._token = account.token
        self.restarts = False  # Whether it is started again, as by a kubelet, after an exit of its own.
        self.run: Run | None = None
        self.is_in_turn = False
        self.selectors = selectors.EpollSelector(), selectors.EpollSelector()  # For its news, and its connections.
        self._program, self._around, self._clock = program, surroundings, surroundings.tasks.clock
        self._output = Output()
        self._launcher: Launcher | None = None
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._names = NameServer(surroundings.network, self.namespace)
        self._server = serving.OperatorServer(surroundings.handler, surroundings.tasks, self.name, self._note_request)
        self._starting = asyncio.Lock()
        self._timer: Timer | None = None  # For its next turn, or its restart.
        self._starts = self._kills = self._back_off = self._output_at_rest = 0
        self._started_at = self._clock.now()
        self._is_stopping = False
        self._requests: Counter[str] = Counter()  # Since its last rest.

    @property
    def is_running(self) -> bool:
        return self.run is not None

    @property
    def output(self) -> str:
        return self._output.text()

    def last_output(self) -> str:
        return self._output.summary()

    def _describe(self, what: str) -> str:
        return f"the operator {self.name} {what}. {self.last_output()}"

    def account(self) -> str:
        """Describe it while it runs, for a `settle` that has run out of time."""
        if not (self.run and self.is_in_turn):
            return f"The operator {self.name} is running. {self.last_output()}"
        stack = "".join(f"\n  {place}" for place in self.run.turns.stack)
        return f"The operator {self.name} has not come to rest. {self.last_output()}" + (
            stack and f"\nIt is at:{stack}"
        )

    async def start(self) -> None:
        """Start the program, unless it runs. `settle` waits for the rest. Raises OperatorError."""
        async with self._starting:
            if self.run:
                return
            kills = self._kills
            self._set_timer(None)
            try:
                self.run = await self._launch()
            except OSError as error:
                raise OperatorError(f"the operator {self.name} cannot start: {error}") from None
            self._starts += 1
            self._started_at, self._is_stopping = self._clock.now(), False
            self._around.wake()
            if self._kills != kills:
                self.kill()

    async def _launch(self) -> Run:
        program = self._program
        if not program.cwd.is_dir():
            raise FileNotFoundError(f"there is no folder {program.cwd}")
        found = command.resolve(program.words, program.variables["PATH"], program.cwd)
        launcher = self._launcher = self._launcher or self._prepare_launcher(found.python)
        folder = launcher.folder
        variables = {name: environment.expand(value, folder) for name, value in program.variables.items()}
        is_virtual = isinstance(self._clock, VirtualClock)
        seed = self._around.seed
        order = {
            "arguments": [environment.expand(word, folder) for word in found.arguments],
            "env": variables | environment.places(folder),
            "covers": environment.covers(folder, has_fixed_certificates=program.has_fixed_certificates),
            "cwd": str(program.cwd),
            "is_python": bool(found.python),
            "imports": launcher.imports or [found.likely_module],  # Or the first two runs would each import kopf.
            "stops_at_exec": is_virtual and not found.python and goclock.is_go(found.arguments[0]),
            "seed": "" if seed is None else f"{seed} {self.name} {self._starts}",
            "api_port": self._listener.getsockname()[1],
            "names_port": self._names.socket.getsockname()[1],
            "pod_account": environment.POD_ACCOUNT,
        }
        child = await self._fork(launcher, order)
        child.on_output = self._check_output
        self.selectors[0].register(self._names.socket, selectors.EVENT_READ, self._names.answer)
        # A watch's time-out must come before the client's own, and so by the same clock.
        extra = {"clock": self._clock} if found.python else {}
        link = Link(self._listener, self.selectors[1], self._server, self._around.wake, extra)
        if found.python:
            return Run(child, link, PythonTurns(child, link, self._clock, launcher))
        return Run(child, link, ObservedTurns(child, link, self._clock))

    def _prepare_launcher(self, python: Sequence[str]) -> Launcher:
        program, issued = self._program, certificates()
        launcher = launchers.take(python, program.variables, program.cwd)
        url = f"https://127.0.0.1:{self._listener.getsockname()[1]}"
        kubeconfig = Kubeconfig(url, issued.authority, token=self._token, namespace=self.namespace)
        environment.fill(launcher.folder, program.variables.get("HOME", ""), kubeconfig, issued.webhooks)
        return launcher

    async def _fork(self, launcher: Launcher, order: Message) -> Child:
        with ExitStack() as undo:
            undo.callback(self._drop_launcher)  # Nobody knows how far it has come.
            (pipe, far_pipe), (near, far) = os.pipe(), socket.socketpair()
            undo.callback(os.close, pipe)
            undo.callback(near.close)
            with far:
                launcher.channel.send(order, [far_pipe, far.fileno()])
                os.close(far_pipe)
            await pause(_LATEST_TIMER, launcher.channel)
            if not (answer := launcher.channel.receive()):
                self._output.add(launcher.log())
                raise OperatorError(self._describe(f"cannot start with {shlex.join(self._program.words)}"))
            undo.pop_all()
        return Child(launcher, answer["pid"], pipe, Channel(near), self._output, self.selectors[0])

    def _drop_launcher(self) -> None:
        if self._launcher:
            self._launcher.close()
        self._launcher = None

    def kill(self) -> None:
        """Kill the process and its children at once. It can be called while one of its requests is served."""
        self._kills += 1
        self._set_timer(None)
        if run := self.run:
            self.run = None
            run.child.kill()
            self.selectors[0].unregister(self._names.socket)
            run.link.close()
            run.turns.close()
            if self._launcher and not self._launcher.is_alive():
                self._drop_launcher()

    async def stop(self) -> None:
        """Send SIGTERM, and SIGKILL once the grace period is over."""
        if run := self.run:
            self._is_stopping = True
            start = real_seconds()
            run.child.send_signal(signal.SIGTERM)
            await run.child.fall_asleep(lambda waited: waited > _REAL_GRACE_SECONDS)
            run.turns.allowance = _GRACE_SECONDS
            self._around.wake()
            while self.run is run and real_seconds() < start + _REAL_GRACE_SECONDS:
                await pause(0.005)
        self.kill()

    async def close(self) -> None:
        self.kill()
        self._listener.close()
        self._names.socket.close()
        for selector in self.selectors:
            selector.close()
        if self._launcher:
            launchers.give_back(self._launcher)
        self._launcher = None
        await checkpoint()  # The protocols hear that their connections are lost.
        await self._server.shutdown(_SHUTDOWN_SECONDS)

    async def take_turn(self, let_cluster_rest: Callable[[], Awaitable[None]]) -> None:
        """Let the operator run until it is idle, and then serve what it has sent, one request after the other."""
        if not (run := self.run):
            return
        with self._in_turn():
            if await run.turns.take():
                self._around.wake()
        if self.run is run and isinstance(run.turns, PythonTurns) and run.turns.has_left_python:
            run = self.run = run._replace(turns=ObservedTurns(run.child, run.link, self._clock))
            self._around.wake()
        for connection in run.link.receive() if self.run is run else ():
            self._around.wake()
            if connection.received:
                connection.deliver()
                await checkpoint()  # With those of the wait that follows, aiohttp has had the time to begin.
                await let_cluster_rest()
            run.link.end_if_over(connection)
        if self.run is run and run.child.exit_code is not None:
            self._has_exited(run.child.exit_code)

    @contextmanager
    def _in_turn(self) -> Iterator[None]:
        self.is_in_turn = True
        try:
            yield
        finally:
            self.is_in_turn = False

    async def linger(self, advancing: float) -> bool:
        """Return whether an idle operator has more to do after all."""
        if self.run and self._server.has_new_stream:
            await pause(0.002)
            return True
        return bool(self.run and await self.run.turns.linger(advancing))

    def rest(self, advancing: float) -> None:
        """Note that the whole cluster is at rest, and ask for a turn at the operator's next timer."""
        self._requests.clear()
        self._output_at_rest = self._output.size
        if self.run:
            self._set_timer(self.run.turns.next_timer(advancing))

    def _set_timer(self, seconds: float | None, callback: Callable[[], object] | None = None) -> None:
        if self._timer:
            self._timer.cancel()
        if seconds is not None:
            self._timer = self._clock.call_later(min(seconds, _LATEST_TIMER), callback or self._around.wake)

    def _has_exited(self, code: int) -> None:
        self.kill()
        if self._is_stopping:
            return
        if not self.restarts:
            how = f"exited with code {code}" if code >= 0 else f"was ended by {signal.Signals(-code).name}"
            self._around.report(OperatorError(self._describe(how)))
            return
        if (self._clock.now() - self._started_at).total_seconds() >= _BACK_OFF_RESET:
            self._back_off = 0
        self._back_off = min(self._back_off * 2, _LONGEST_BACK_OFF) or _FIRST_BACK_OFF
        self._set_timer(self._back_off, lambda: self._around.tasks.spawn(self._restart(), f"a restart of {self.name}"))

    async def _restart(self) -> None:
        try:
            await self.start()
        except OperatorError as error:
            self._around.report(error)

    def _note_request(self, http: web.BaseRequest) -> None:
        if self.run:
            self.run.turns.note_request(is_routine=serving.is_watch(http) or "/leases" in http.path)
        self._requests[request := f"{http.method} {http.path}"] += 1
        if self._requests[request] == _MOST_REPEATS:
            self._floods(f"sent {request} {_MOST_REPEATS:,} times")

    def _check_output(self) -> None:
        if self._output.size - self._output_at_rest > _MOST_OUTPUT:
            self._floods(f"printed {_MOST_OUTPUT // 2**20} MiB")

    def _floods(self, how: str) -> None:
        if self.run:
            self.kill()
            self._around.report(TimeoutError(self._describe(f"did not come to rest: it {how} without a pause")))
