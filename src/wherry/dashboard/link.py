"""Keeps the dashboard in touch with its cluster, also through a restart, and knows whether it is."""

import asyncio
import math
from collections.abc import Callable
from typing import Literal

from wherry.api.errors import ApiError
from wherry.client.remote import RemoteClient
from wherry.clock import stopwatch
from wherry.dashboard.model import Model
from wherry.dashboard.usage import Usage
from wherry.explain.remote import WhoAmI, who_am_i
from wherry.explain.text import listed, one_line
from wherry.pki.kubeconfig import Kubeconfig
from wherry.tasks import Signal, Tasks

State = Literal["live", "stale", "connecting", "unreachable"]
Reread = Callable[[], Kubeconfig | None]
"""Gives the kubeconfig as it is now, or None while there is none."""

_BETWEEN_BEATS, _PATIENCE = 2, 3  # Seconds, as are the rest.
_BETWEEN_REPAIRS = 10
_BETWEEN_FULL_JUDGMENTS = 5
_AWAKE_AFTER_A_REQUEST = 30
_SAMPLING_AFTER_A_REQUEST = 900
_RESTS_PER_JUDGMENT = 2  # It rests for so many times as long as it has worked.


class Link:
    """It works only while a page is open. A page that opens later is told `connecting` until all is current again."""

    def __init__(self, config: Kubeconfig, client: RemoteClient, tasks: Tasks, reread: Reread = lambda: None) -> None:
        self.client, self._config, self.tasks, self._reread = client, config, tasks, reread
        self._first_client = client  # Its maker closes it.
        self.model = Model(client, tasks)
        self.usage = Usage(self.model)
        self.greeting: WhoAmI
        self.version = 1  # It rises whenever the page has something new to show.
        self._changed = Signal(tasks)
        self._requested = [Signal(tasks) for _ in range(3)]  # One for each loop.
        self._last_request = self._last_answer = self._last_repair = stopwatch()
        self._is_judged = False
        self._trouble = ""
        self._must_follow_afresh = False

    async def start(self, namespace: str) -> None:
        """Read the cluster for the first time, and keep up with it. Raises ApiError."""
        self.greeting = await who_am_i(self.client)
        await self.model.mirror.choose_namespace(namespace, self._config.namespace or "default")
        await self.model.mirror.follow(self.client, afresh=True)
        for loop, requested in zip((self._keep_in_touch, self._judge, self._sample), self._requested, strict=True):
            self.tasks.spawn(loop(requested), loop.__name__)

    async def aclose(self) -> None:
        await self.tasks.stop()
        await self._use(self._first_client)

    def state(self) -> tuple[State, str]:
        """Return how current the model is, and what to tell the user."""
        if self._trouble:
            return "unreachable", self._trouble
        is_overdue = stopwatch() - self._last_answer > _BETWEEN_BEATS + _PATIENCE + 1
        if self._must_follow_afresh or is_overdue or not self._is_judged:
            return "connecting", ""
        if stale := self.model.mirror.stale:
            return "stale", f"The cluster gives no news of {listed(stale)}, so they may be out of date."
        return "live", ""

    async def news(self, since: str) -> None:
        """Wait a moment for a version other than this one, or for the first that is current."""
        self._last_request = stopwatch()
        for requested in self._requested:
            requested.set()
        deadline = stopwatch() + _BETWEEN_BEATS
        while (str(self.version) == since or self.state()[0] == "connecting") and stopwatch() < deadline:
            await self._changed.wait(deadline - stopwatch())

    def _announce(self) -> None:
        self.version += 1
        self._changed.set()

    def _is_wanted(self, seconds: float = _AWAKE_AFTER_A_REQUEST) -> bool:
        return stopwatch() - self._last_request < seconds

    async def _keep_in_touch(self, requested: Signal) -> None:
        while True:
            await requested.until(self._is_wanted)
            before = self.state()
            try:
                await self._beat()
            except (ApiError, TimeoutError) as error:
                self._trouble, self._must_follow_afresh = _advice(self._config, error), True
                await self._look_for_new_address()
            if self.state() != before:
                self._announce()
            await self.tasks.sleep(_BETWEEN_BEATS)

    async def _beat(self) -> None:
        async with asyncio.timeout(_PATIENCE):
            self.greeting = await who_am_i(self.client)
        self._trouble, self._last_answer = "", stopwatch()
        model = self.model
        needs_repair = model.mirror.stale and stopwatch() - self._last_repair > _BETWEEN_REPAIRS
        if self._must_follow_afresh or model.has_new_kinds or needs_repair:
            model.has_new_kinds, self._last_repair = False, stopwatch()
            await model.mirror.follow(self.client, afresh=self._must_follow_afresh)
            self._is_judged &= not self._must_follow_afresh
            self._must_follow_afresh, self._last_answer = False, stopwatch()
            model.has_news.set()

    async def _look_for_new_address(self) -> None:
        config = await asyncio.to_thread(self._reread)
        if not config or config == self._config:
            return
        if config.authority != self._config.authority or not (config.authority or config.server == self._config.server):
            self._trouble = "The kubeconfig now names another cluster. To see that one, run `wherry dashboard` again."
            return
        try:
            client = RemoteClient.of(config, self.tasks)
        except (OSError, ValueError):  # The file is being written.
            return
        self._config = config
        await self._use(client)

    async def _use(self, client: RemoteClient) -> None:
        earlier, self.client = self.client, client
        if earlier is not self._first_client:
            await earlier.close()

    async def _judge(self, requested: Signal) -> None:
        last_full = -math.inf
        while True:
            if not self._is_wanted():
                self._is_judged = False
                await requested.until(self._is_wanted)
            began, was_judged = stopwatch(), self._is_judged
            is_full = not was_judged or began - last_full > _BETWEEN_FULL_JUDGMENTS
            has_changed = await self.model.judge(self.greeting.now, everything=is_full)
            if not was_judged:
                self._is_judged = True
            if has_changed or not was_judged:
                self._announce()
            took = stopwatch() - began
            last_full = stopwatch() + 10 * took if is_full else last_full
            await self.tasks.sleep(max(_RESTS_PER_JUDGMENT * took, 0.1))
            await self.model.has_news.wait(_BETWEEN_FULL_JUDGMENTS)

    async def _sample(self, requested: Signal) -> None:
        while True:
            if not self._is_wanted(_SAMPLING_AFTER_A_REQUEST):
                self.usage.forget()
                await requested.until(self._is_wanted)
            await self.tasks.sleep(self.usage.seconds_until_next())
            if await self.usage.sample(self.client):
                self._announce()


def _advice(config: Kubeconfig, error: ApiError | TimeoutError) -> str:
    if isinstance(error, ApiError) and error.code == 401:
        what = "no longer accepts your credentials. Renew your kubeconfig"
    elif isinstance(error, ApiError) and error.code != 503:
        what = f"fails ({one_line(error.message)}). Check it with `wherry status`"
    else:
        what = "does not answer. Check it with `wherry status`, or start it with `wherry up`"
    return f"The cluster at {config.server} {what}. This page shows what it last said, and goes on when it is back."
