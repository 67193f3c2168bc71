"""Calls users' functions, and keeps what they raise for the test that runs the cluster."""

import asyncio
import inspect
import logging
import threading
import traceback
from collections.abc import Callable
from concurrent import futures
from contextvars import ContextVar
from functools import partial
from typing import Any

from wherry.api.errors import ApiError
from wherry.api.requests import User
from wherry.extensions.threads import FunctionThread, Message, Result
from wherry.server.api import ApiServer
from wherry.server.chains.authorization import AUTHENTICATED, MASTERS
from wherry.server.local import LocalClient

log = logging.getLogger(__name__)

Function = Callable[..., Any]
_PATIENCE = 1.0  # Real seconds.
_INSIDE: "ContextVar[tuple[FunctionRunner, str] | None]" = ContextVar("inside a user's function", default=None)


def name_of(function: Function) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__))[:100]


def is_async(function: Function) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def optional_arguments(function: Function, required: str, *optional: str) -> list[str]:
    """List the optional arguments that a function takes.

    Raises TypeError if it could not be called, before anything depends on it.
    """
    signature, positional = inspect.signature(function), required.split(", ")
    named = [name for name in optional if name in list(signature.parameters)[len(positional) :]]
    try:
        signature.bind(*positional, **dict.fromkeys(named))
    except TypeError as error:
        more = f", and may take any of: {', '.join(optional)}" if optional else ""
        raise TypeError(f"{name_of(function)} must take ({required}){more}. As it is: {error}") from None
    return named


class FunctionFailed(ApiError):
    """Stands in for the exception of a function, which has been reported."""


class FunctionRunner:
    """Calls users' functions. An `async def` runs on the loop, and plain functions run beside it, one at a time, so
    that they can call back.

    In a run that must repeat, the loop stands still meanwhile. But a function that once takes long may be waiting for
    the cluster, over HTTP, and so nothing waits for that one again.
    """

    def __init__(self, server: ApiServer, *, is_repeatable: bool) -> None:
        self._server, self.is_repeatable = server, is_repeatable
        self._turn = asyncio.Lock()
        self._slow: set[int] = set()
        self._unwinding: list[FunctionThread] = []
        self._known: set[object] = set()
        self._news: BaseException | None = None
        self._latest: BaseException | None = None
        self.has_news = asyncio.Event()

    def client(self) -> LocalClient | None:
        """Return the client of the function that is being called, or None outside any."""
        inside = _INSIDE.get()
        if not inside or inside[0] is not self:
            return None
        user = User(f"wherry:function:{inside[1]}", (MASTERS, AUTHENTICATED))
        return LocalClient(self._server, user, inside[1], "function")

    def own_thread(self) -> FunctionThread | None:
        thread = threading.current_thread()
        return thread if isinstance(thread, FunctionThread) and thread.owner is self else None

    async def call(self, function: Function, *arguments: object, **named: object) -> Any:
        return await self.call_as(function, partial(function, *arguments, **named))

    async def call_as(self, function: Function, work: Callable[[], Any]) -> Any:
        """Do work that consists of calls to the function."""
        name = name_of(function)
        token = _INSIDE.set((self, name))
        try:
            if is_async(function):
                return await work()
            result = await self._on_a_thread(work, name, id(function))
            return await result if inspect.iscoroutine(result) else result
        finally:
            _INSIDE.reset(token)

    async def _on_a_thread(self, function: Callable[[], object], name: str, identity: int) -> Any:
        thread, answer = FunctionThread(function, name, self), None
        try:
            while not isinstance(message := await self._hear(thread, answer, identity), Result):
                try:
                    answer = Result(await message)
                except Exception as error:  # noqa: BLE001
                    answer = Result(error=error)
        except BaseException:
            thread.abandon()
            self._unwinding = [each for each in (*self._unwinding, thread) if each.is_alive()]
            raise
        thread.join()
        return message.unwrap()

    async def _hear(self, thread: FunctionThread, answer: Result | None, identity: int) -> Message:
        if identity in self._slow:
            return await asyncio.wrap_future(thread.resume(answer))
        async with self._turn:
            says = thread.resume(answer)
            if self.is_repeatable:
                futures.wait([says], _PATIENCE)
            else:
                await asyncio.wait([asyncio.wrap_future(says)], timeout=_PATIENCE)
        if says.done():
            return says.result()
        self._slow.add(identity)
        return await asyncio.wrap_future(says)

    def close(self) -> None:
        """Wait for the functions' threads to end. It comes after the tasks have stopped."""
        for thread in self._unwinding:
            thread.join(_PATIENCE)
            if thread.is_alive():
                log.warning("%s is still running: it waits for something other than the cluster", thread.name)
                return

    def failed(
        self, function: Function, about: str, error: BaseException, *, is_retried: bool = True
    ) -> FunctionFailed:
        """Report a function's exception, and return the error for whoever asked.

        If the cluster itself will try again, the same exception is reported only once.
        """
        name = name_of(function)
        if isinstance(error, FunctionFailed):
            return error
        if isinstance(error, SystemExit | KeyboardInterrupt):  # Either would end the event loop.
            cause, error = error, RuntimeError(f"{name} raised {error!r}")
            error.__cause__ = cause
        error.add_note(f"Raised by {name}, which the cluster called for {about}.")
        log.error("%s failed on %s", name, about, exc_info=error)
        place = id(function), type(error), tuple(line for _, line in traceback.walk_tb(error.__traceback__))
        if not (is_retried and place in self._known) and not self._news:
            self._known.add(place)
            self._news = error
            self.has_news.set()
        self._latest = error
        return FunctionFailed(
            500, f"the function {name} raised {type(error).__name__}. The cluster's log has its traceback"
        )

    def report(self, error: Exception) -> None:
        """Have the test's next call raise an error that is no function's, such as an operator's exit."""
        self._news = self._news or error
        self.has_news.set()

    def raise_failure(self, *, even_if_known: bool = False) -> None:
        """Raise a function's exception, if there is a new one.

        Each is raised once, so that a test can catch it although the function is tried again and again.
        """
        error = self._news or (self._latest if even_if_known else None)
        self._news = self._latest = None
        self.has_news.clear()
        if error:
            raise error
