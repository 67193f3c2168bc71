"""Runs a Python operator's threads one at a time, in a fixed order, and only during its turn.

A thread runs until it waits. Every wait comes here, so the scheduler knows when all of them wait, and until when.
"""

import os
import select
import sys
import threading
import time
from _thread import allocate_lock, get_ident, get_native_id, start_new_thread
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from wherry.operators.inside.channel import Channel, Message
from wherry.operators.inside.times import clock

_poll, real_seconds = select.poll, time.monotonic
_ROUNDING = 100  # Microseconds. Sums of floats can put a timer just after the moment that was meant.
_BLOCKED_SECONDS, _GLANCE_SECONDS, _SPINNING_SECONDS = 0.05, 0.01, 2
_POLLS_IN_A_ROW, _SHOWN_FRAMES = 100, 6


def poll_now(descriptors: Mapping[int, int], seconds: "float | None" = 0) -> list[tuple[int, int]]:
    """Return the descriptors that are ready, with their events, after waiting for at most so many real seconds."""
    poller = _poll()
    for descriptor, events in descriptors.items():
        poller.register(descriptor, events)
    return poller.poll(None if seconds is None else seconds * 1000)


def _never() -> bool:
    return False


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


class Waiter:
    """A thread that waits for a condition, a descriptor or a deadline."""

    def __init__(self, condition: Callable[[], object], descriptors: Mapping[int, int], deadline: "int | None") -> None:
        self.condition, self.descriptors, self.deadline = condition, descriptors, deadline
        self.gate = allocate_lock()
        self.gate.acquire()

    def is_ready(self) -> bool:
        return bool(
            self.condition() or clock.has_passed(self.deadline) or (self.descriptors and poll_now(self.descriptors))
        )


class Scheduler:
    def __init__(self) -> None:
        self.is_active = False
        self.expected: dict[int, float] = {}  # Until which real time a socket to another service may bring more.
        self.signal_handlers: list[Callable[[], object]] = []  # Those that wait for the main thread to run.
        self._waiters: list[Waiter] = []
        self._running: dict[int, bool] = {}  # By the system's id of a thread: whether the scheduler waits for it.
        self._polls = 0  # Those of the running thread.
        self._returned = allocate_lock()
        self._returned.acquire()

    def start(self, test: Channel) -> None:
        """Take over, and return at the first turn."""
        self._test, self._main = test, get_ident()
        self._poked, self._poke = os.pipe()
        os.set_blocking(self._poke, False)
        os.register_at_fork(after_in_child=lambda: setattr(self, "is_active", False))
        self.is_active = True
        waiter = self.enrol()
        start_new_thread(self._take_turns, ())
        self.enter(waiter)

    def enrol(self) -> Waiter:
        """Queue a thread that is about to start."""
        self._waiters.append(waiter := Waiter(lambda: True, {}, None))
        return waiter

    def enter(self, waiter: Waiter) -> None:
        waiter.gate.acquire()
        self._running[get_native_id()] = True

    def leave(self) -> None:
        if self._running.pop(get_native_id(), False):
            self._returned.release()
        else:
            self.poke()

    def is_running(self) -> bool:
        return not self.is_active or get_native_id() in self._running

    def poke(self) -> None:
        """Have the conditions looked at again, if this thread runs out of turn."""
        if self.is_active and not self._running.get(get_native_id()):
            with suppress(BlockingIOError):
                os.write(self._poke, b".")

    def wait(
        self,
        deadline: "int | None",
        condition: Callable[[], object] = _never,
        descriptors: "Mapping[int, int] | None" = None,
    ) -> None:
        """Let the other threads run. It may return early, so callers look again."""
        if not self.is_active:  # In the launcher, or in a process that the operator has forked.
            poll_now(descriptors or {}, _GLANCE_SECONDS)
            return
        is_main = get_ident() == self._main
        wakes = (lambda: self.signal_handlers or condition()) if is_main else condition
        self._waiters.append(waiter := Waiter(wakes, descriptors or {}, deadline))
        self.leave()
        self.enter(waiter)
        while is_main and self.signal_handlers:
            self.signal_handlers.pop(0)()

    def give_way(self) -> None:
        """Now and then let the other threads run, so that one which polls without waiting does not starve them."""
        self._polls += 1
        if self.is_active and self._polls % _POLLS_IN_A_ROW == 0 and self._next():
            self.wait(clock.elapsed())

    def _take_turns(self) -> None:
        modules = 0
        while turn := self._test.receive():
            report = self._take_turn(turn)
            if len(sys.modules) != modules:
                modules, report["imports"] = len(sys.modules), list(sys.modules)
            self._test.send(report)
            self._await_work(is_unsure=report["is_unsure"])
        os._exit(1)

    def _take_turn(self, turn: Message) -> Message:
        if "now" in turn:
            clock.set(turn["elapsed"], turn["now"])
        has_run = False
        while True:
            while waiter := self._next():
                self._run(waiter)
                has_run = True
            deadlines = [waiter.deadline for waiter in list(self._waiters) if waiter.deadline is not None]
            due = min(deadlines, default=None)
            if due is not None and clock.is_virtual and due <= turn["elapsed"] + turn["lead"] + _ROUNDING:
                clock.run_ahead(due)
            elif not self._await_other_services():
                break
        present = turn["elapsed"] if clock.is_virtual else clock.elapsed()
        is_unsure = bool(self._running) or _has_children()
        return {"wait": None if due is None else due - present, "has_run": has_run, "is_unsure": is_unsure}

    def _next(self) -> "Waiter | None":
        return next((waiter for waiter in list(self._waiters) if waiter.is_ready()), None)

    def _run(self, waiter: Waiter) -> None:
        """Run a thread until it waits. One that blocks in compiled code, or spins, is left to go on by itself."""
        self._waiters.remove(waiter)
        self._polls = clock.readings = 0
        waiter.gate.release()
        start, switches = time.process_time(), None
        while not self._returned.acquire(timeout=_BLOCKED_SECONDS):
            if not (thread := next((each for each, is_awaited in list(self._running.items()) if is_awaited), None)):
                continue
            self._test.send({"stack": _stack_of(thread)})
            before, switches = switches, _switches_if_asleep(thread)
            is_spinning = time.process_time() - start > _SPINNING_SECONDS and self._next()
            # No other thread runs between the last test and the change, as neither calls a function.
            if (is_spinning or (switches and switches == before)) and thread in self._running:
                self._running[thread] = False
                return

    def _descriptors(self) -> dict[int, int]:
        merged: dict[int, int] = {}
        for waiter in list(self._waiters):
            for descriptor, events in waiter.descriptors.items():
                merged[descriptor] = merged.get(descriptor, 0) | events
        return merged

    def _await_other_services(self) -> bool:
        """Wait, in real time, for what a service other than the cluster is likely to send. Return whether it has."""
        if not self.expected:
            return False
        awaited = {each: events for each, events in self._descriptors().items() if each in self.expected}
        seconds = max((self.expected.get(each, 0) for each in awaited), default=0) - real_seconds()
        if seconds <= 0:
            return False
        self._test.send({"is_waiting": True})
        return bool(poll_now(awaited, seconds))

    def _await_work(self, *, is_unsure: bool) -> None:
        """Wait for the next turn, and ask for it if something outside the cluster wakes a thread."""
        turns = self._test.fileno()
        while True:
            watched = self._descriptors() | {turns: select.POLLIN, self._poked: select.POLLIN}
            ready = dict(poll_now(watched, _GLANCE_SECONDS if is_unsure else None))
            if turns in ready:
                return
            if self._poked in ready:
                os.read(self._poked, 4096)
            if self._next():
                self._test.send({"wants_turn": True})
                return


def _stack_of(thread: int) -> list[str]:
    """Say where a thread is, from the innermost call."""
    known = (each.ident for each in list(vars(threading)["_active"].values()) if each.native_id == thread)
    frame, places = sys._current_frames().get(next(known, threading.main_thread().ident) or 0), list[str]()
    while frame and len(places) < _SHOWN_FRAMES:
        if frame.f_globals.get("__package__") != __package__:
            places.append(f"{frame.f_code.co_filename}:{frame.f_lineno} in {frame.f_code.co_name}")
        frame = frame.f_back
    return places


def _switches_if_asleep(thread: int) -> bytes:
    """Return how often a thread has left the processor, or nothing if it is at work."""
    try:
        folder = Path(f"/proc/self/task/{thread}")
        state = (folder / "stat").read_bytes().rpartition(b") ")[2]
        return (folder / "status").read_bytes().partition(b"voluntary")[2] if state.startswith(b"S") else b""
    except OSError:
        return b""


scheduler = Scheduler()
