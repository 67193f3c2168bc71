"""Sends the waits of `time`, `threading`, `queue` and `subprocess` to the scheduler."""

import queue
import signal
import subprocess
import threading
import time
from _thread import allocate_lock
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from wherry.operators.inside.scheduler import scheduler
from wherry.operators.inside.times import clock

_start, _join, _is_alive = threading.Thread.start, threading.Thread.join, threading.Thread.is_alive
_wait_for_process, _set_handler, _get_handler = subprocess.Popen.wait, signal.signal, signal.getsignal
_HAS_ENDED = "_wherry_has_ended"  # An attribute of the threads that the scheduler has started.


def install() -> None:
    vars(time).update(sleep=partial(_sleep))  # As a class's attribute, a plain function would be given `self`.
    vars(signal).update(signal=_signal, getsignal=_getsignal, pause=_pause)
    # Everything else in `threading` and `queue` is built from these locks.
    vars(threading).update(Lock=Lock, _allocate_lock=Lock, _CRLock=None, _time=clock.monotonic)
    vars(queue).update(SimpleQueue=vars(queue)["_PySimpleQueue"], time=clock.monotonic)
    vars(subprocess).update(_time=clock.monotonic)
    for name, method in (("start", _start_thread), ("join", _join_thread), ("is_alive", _thread_is_alive)):
        setattr(threading.Thread, name, method)
    setattr(subprocess.Popen, "wait", _wait_for_child)  # noqa: B010


def _wait_until(condition: Callable[[], object], seconds: "float | None") -> bool:
    deadline = clock.deadline(seconds)
    while not condition():
        if clock.has_passed(deadline):
            scheduler.give_way()
            return bool(condition())
        scheduler.wait(deadline, condition)
    return True


def _sleep(seconds: float) -> None:
    if seconds < 0:
        raise ValueError("sleep length must be non-negative")
    _wait_until(lambda: False, seconds)


class Lock:
    def __init__(self) -> None:
        self._lock = allocate_lock()

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if self._lock.acquire(False):
            return True
        deadline = clock.deadline(timeout if timeout >= 0 else None)
        while blocking and not clock.has_passed(deadline):
            scheduler.wait(deadline, lambda: not self._lock.locked())
            if self._lock.acquire(False):
                return True
        return False

    def release(self) -> None:
        self._lock.release()
        scheduler.poke()

    def locked(self) -> bool:
        return self._lock.locked()

    def __enter__(self) -> bool:
        return self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()

    def _at_fork_reinit(self) -> None:
        self._lock = allocate_lock()


def _start_thread(thread: Any) -> None:
    if scheduler.is_active and thread.ident is None:
        waiter, bootstrap = scheduler.enrol(), thread._bootstrap_inner

        def run_in_turn() -> None:
            del thread._bootstrap_inner
            scheduler.enter(waiter)
            try:
                bootstrap()
            finally:
                setattr(thread, _HAS_ENDED, True)
                scheduler.leave()

        setattr(thread, _HAS_ENDED, False)
        thread._bootstrap_inner = run_in_turn
    _start(thread)


@contextmanager
def main_thread() -> Iterator[None]:
    """Run the main thread's work, and then wait for the other threads, as the interpreter does before it exits."""
    main = threading.main_thread()
    setattr(main, _HAS_ENDED, False)
    yield
    for step in reversed(vars(threading)["_threading_atexits"]):
        step()
    setattr(main, _HAS_ENDED, True)
    while others := [each for each in threading.enumerate() if not each.daemon and each is not main]:
        others[0].join()


def _join_thread(thread: threading.Thread, timeout: "float | None" = None) -> None:
    if not hasattr(thread, _HAS_ENDED) or thread is threading.current_thread():
        _join(thread, timeout)
    elif _wait_until(lambda: getattr(thread, _HAS_ENDED), timeout) and thread is not threading.main_thread():
        _join(thread)


def _thread_is_alive(thread: threading.Thread) -> bool:
    return not getattr(thread, _HAS_ENDED, False) and _is_alive(thread)


def _wait_for_child(child: "subprocess.Popen[Any]", timeout: "float | None" = None) -> int:
    if not _wait_until(lambda: child.poll() is not None, timeout):
        raise subprocess.TimeoutExpired(child.args, timeout or 0)
    return _wait_for_process(child)


class _Handler:
    """Keeps a signal's handler from running while the main thread waits."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function

    def __call__(self, number: int, frame: object) -> None:
        _signals.append(number)
        if scheduler.is_running():
            self.function(number, frame)
        else:
            scheduler.signal_handlers.append(partial(self.function, number, frame))
            scheduler.poke()


_signals: list[int] = []  # Those that have come.


def _signal(number: int, handler: Any) -> Any:
    earlier = _getsignal(number)
    _set_handler(number, _Handler(handler) if callable(handler) else handler)
    return earlier


def _getsignal(number: int) -> Any:
    handler = _get_handler(number)
    return handler.function if isinstance(handler, _Handler) else handler


def _pause() -> None:
    count = len(_signals)
    _wait_until(lambda: len(_signals) > count, None)
