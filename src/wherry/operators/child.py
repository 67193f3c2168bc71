"""`Child`: one start of an operator's program, until it ends."""

import os
import select
import selectors
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from wherry.operators import procfs
from wherry.operators.inside.channel import Channel, Message
from wherry.operators.inside.scheduler import poll_now
from wherry.operators.launchers import Launcher
from wherry.operators.output import Output
from wherry.operators.waits import pause, real_seconds

_PIPE_BYTES = 2**16
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.00003, 0.02
_BLOCKING_SECONDS = 0.02  # The loop's timers count in milliseconds, which is more than most turns take.


class Child:
    def __init__(
        self, launcher: Launcher, pid: int, pipe: int, channel: Channel, output: Output, news: selectors.EpollSelector
    ) -> None:
        """Take over the pipe with the process's output, and the channel to its scheduler. `news` watches both."""
        self.pid, self.channel, self.news, self.output = pid, channel, news, output
        self._launcher, self._pipe = launcher, pipe
        self.pids = [pid]  # With its descendants, as last seen.
        self.ports: dict[int, int] = {}  # Those that it has, by those that it asked for.
        self.exit_code: int | None = None
        self.messages: list[Message] = []  # From its scheduler.
        self.on_output: Callable[[], object] = lambda: None
        os.set_blocking(pipe, False)
        news.register(pipe, selectors.EVENT_READ, self._read_output)
        news.register(channel, selectors.EVENT_READ, self._read_message)
        news.register(launcher.channel, selectors.EVENT_READ, self._hear_launcher)

    @property
    def has_ended(self) -> bool:
        return self.exit_code is not None

    def attend(self, seconds: float = 0) -> bool:
        """Take in output and messages, blocking for at most so long. Return whether there were any."""
        ready = [] if self.has_ended else self.news.select(seconds)
        for key, _ in ready:
            if not self.has_ended:
                key.data()
        if ready:
            self.on_output()
        return bool(ready)

    def _read_output(self) -> None:
        if data := os.read(self._pipe, _PIPE_BYTES):
            self.output.add(data)
        else:
            self.news.unregister(self._pipe)

    def _read_message(self) -> None:
        if message := self.channel.receive():
            self.messages.append(message)
        else:
            self.news.unregister(self.channel)
            self.messages.append({"is_gone": True})

    def _hear_launcher(self) -> None:
        message = self._launcher.channel.receive()
        while "ports" in message:  # The latest must be known by the time that the operator is heard to be idle.
            self.ports = dict(message["ports"])
            if not poll_now({self._launcher.channel.fileno(): select.POLLIN}):
                return
            message = self._launcher.channel.receive()
        if not message:  # The launcher was killed, and has taken only the first process with it.
            self.send_signal(signal.SIGKILL)
        self.exit_code = message.get("exit", -signal.SIGKILL)
        with suppress(BlockingIOError):
            while data := os.read(self._pipe, _PIPE_BYTES):
                self.output.add(data)
        for file in (self._pipe, self.channel, self._launcher.channel):
            with suppress(KeyError):
                self.news.unregister(file)
        os.close(self._pipe)
        self.channel.close()

    def send_signal(self, number: signal.Signals) -> None:
        """Signal the whole group, as a wrapper such as a shell does not pass a signal on."""
        if not self.has_ended:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, number)

    def kill(self) -> None:
        """Return once the process and all its descendants are gone."""
        self.send_signal(signal.SIGKILL)
        while not self.has_ended:
            self._hear_launcher()

    def find_descendants(self) -> bool:
        """Look for the processes anew, and return whether they have changed."""
        before, self.pids = self.pids, procfs.descendants(self._launcher.pid) or [self.pid]
        return self.pids != before

    async def fall_asleep(self, gives_up: Callable[[float], bool] = lambda _: False) -> bool:
        """Wait until all its processes sleep, and return True, or until `gives_up` after so many seconds."""
        start = real_seconds()
        while not self.has_ended:
            if procfs.are_asleep([*self.pids, self._launcher.pid]):
                if not self.attend() and not self.find_descendants():
                    break
            else:
                self.attend()
            waited = real_seconds() - start
            if gives_up(waited):
                return False
            seconds = min(max(waited / 4, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            if waited < _BLOCKING_SECONDS:
                time.sleep(seconds)  # noqa: ASYNC251, TID251
            elif not self.attend():
                await pause(seconds)
            else:
                await pause(0)
        return True
