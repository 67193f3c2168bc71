"""A plain function on a thread of its own, which hands whatever must be awaited to the task that called it."""

import asyncio
import contextvars
import queue
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar, cast

R = TypeVar("R")


class Result(NamedTuple):
    value: Any = None
    error: BaseException | None = None

    def unwrap(self) -> Any:
        if self.error:
            raise self.error
        return self.value


Message = Result | Coroutine[Any, Any, Any]  # The function's end, or work that it waits for.


class FunctionThread(threading.Thread):
    """The thread of one call.

    It takes turns with its task, so the function's requests count as that task's own work.
    """

    def __init__(self, function: Callable[[], object], name: str, owner: object) -> None:
        super().__init__(name=f"wherry: {name}", daemon=True)
        self.owner = owner
        self._function, self._variables = function, contextvars.copy_context()
        self._answers: queue.SimpleQueue[Result] = queue.SimpleQueue()
        self._is_abandoned = False

    def resume(self, answer: Result | None) -> "Future[Message]":
        """Let the thread go on with an answer, or start it without one. The future holds what it says next."""
        self._says: Future[Message] = Future()
        says = self._says
        says.set_running_or_notify_cancel()
        if answer is None:
            self.start()
        else:
            self._answers.put(answer)
        return says

    def abandon(self) -> None:
        """Make the function's next call into the cluster raise, since a thread cannot be stopped."""
        self._is_abandoned = True
        self._answers.put(Result(error=asyncio.CancelledError()))

    def run(self) -> None:
        try:
            result = Result(self._variables.run(self._function))
        except BaseException as error:  # noqa: BLE001
            result = Result(error=error)
        if not self._is_abandoned:
            self._says.set_result(result)

    def ask(self, work: Coroutine[Any, Any, R]) -> R:
        try:
            if self._is_abandoned:
                raise asyncio.CancelledError
            self._says.set_result(work)
            return cast(R, self._answers.get().unwrap())
        finally:
            work.close()
