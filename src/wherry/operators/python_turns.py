"""The turns of a Python program, whose scheduler says when it is idle."""

from wherry.clock import Clock
from wherry.operators.child import Child
from wherry.operators.inside.channel import Message
from wherry.operators.launchers import Launcher
from wherry.operators.link import Link
from wherry.operators.turns import Turns
from wherry.operators.waits import pause, real_seconds

_BLOCKING_SECONDS = 0.5  # For so long the loop stands still, so that nothing else can happen during a turn.
_GLANCE_SECONDS = 0.05


class PythonTurns(Turns):
    def __init__(self, child: Child, link: Link, clock: Clock, launcher: Launcher) -> None:
        super().__init__(child, link, clock)
        self._launcher = launcher
        self._wait: int | None = None  # This and the next in microseconds from the cluster's present.
        self._lead = 0
        self._is_unsure = False  # Whether it has processes or threads that its scheduler does not run.
        self.has_left_python = False  # Whether it has executed another program in its place.

    async def take(self) -> bool:
        is_backed_up = False
        for connection in self._link.output():
            is_backed_up |= self._link.send(connection) and connection.is_backed_up
        if self._is_unsure:
            await self._child.fall_asleep()
        has_run = await self._run()
        self._lead = 0
        return is_backed_up or (self._is_unsure and has_run)

    async def _run(self) -> bool:
        turn: Message = {"lead": self._lead, "elapsed": 0}
        if self._virtual:
            turn["now"], turn["elapsed"] = self._time()
        if not self._child.has_ended:
            self._child.channel.send(turn)
        report = await self._report()
        self._wait, self._is_unsure = report.get("wait"), report.get("is_unsure", False)
        self._launcher.imports = report.get("imports", self._launcher.imports)
        return bool(report.get("has_run"))

    async def _report(self) -> Message:
        child, blocks_until = self._child, real_seconds() + _BLOCKING_SECONDS
        self.stack = []
        while not child.has_ended:
            while child.messages:
                message = child.messages.pop(0)
                if "has_run" in message:
                    return message
                if "is_gone" in message:
                    await child.fall_asleep()
                    self.has_left_python = not child.has_ended
                    return {}
                self.stack = message.get("stack") or self.stack
                if "is_waiting" in message:  # The service that it waits for may run on this loop.
                    blocks_until = 0
            if (seconds := blocks_until - real_seconds()) > 0:
                child.attend(seconds)
            else:
                await pause(_GLANCE_SECONDS, child.news)
                child.attend()
        return {}

    async def linger(self, advancing: float) -> bool:
        if self._virtual and self._wait is not None and self._wait <= self.allowance * 10**6:
            self._lead = self._wait
            return True
        return bool(self._child.messages)

    def next_timer(self, advancing: float) -> float | None:
        return None if self._wait is None else self._wait / 10**6

    def note_request(self, *, is_routine: bool) -> None:
        pass

    def close(self) -> None:
        pass
