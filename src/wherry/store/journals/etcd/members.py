"""The members of one etcd. All calls go to one of them until it fails, and then to the next."""

import asyncio
import logging
import ssl
from collections.abc import Callable, Sequence

from wherry.clock import RealClock
from wherry.store.journals import JournalError, Unconfirmed
from wherry.store.journals.etcd import messages
from wherry.store.journals.etcd.messages import Reply
from wherry.tasks import Tasks
from wherry.wire.grpc import Connection, GrpcError

log = logging.getLogger(__name__)
PATIENCE = 5  # Seconds. Enough for etcd to elect a leader.
_TRY_SECONDS = 2
_PAUSE_SECONDS = 0.1
_NEEDS_LEADER = {"hasleader": "true"}  # A member that is cut off then refuses at once, and before it proposes anything.
_NO_LEADER = "etcdserver: no leader"
_FAULTS_OF_A_MEMBER = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED", "UNKNOWN")
_NO_SPACE = "database space exceeded"
FULL = (
    "is full, and takes no write. Make room with `etcdctl compact REVISION` and `etcdctl defrag --cluster`, or raise "
    "its --quota-backend-bytes. Then run `etcdctl alarm disarm`"
)
_SECONDS_BETWEEN_ALARMS = 60


class Members:
    def __init__(self, endpoints: Sequence[tuple[str, int]], tls: ssl.SSLContext | None = None) -> None:
        self._endpoints, self._tls = endpoints, tls
        self._turn = 0  # Rises at each move to the next member.
        self._connection = self._connect()
        self._cluster = 0
        self._next_alarm = 0.0  # On the loop's clock.

    def __str__(self) -> str:
        return "etcd at " + ",".join(f"{host}:{port}" for host, port in self._endpoints)

    def close(self) -> None:
        self._connection.close()

    def _connect(self) -> Connection:
        return Connection(self._endpoints[self._turn % len(self._endpoints)], self._tls, _NEEDS_LEADER)

    def move_on(self, turn: int) -> None:
        """Switch to the next member, unless another caller already has. Calls to the previous member end."""
        if turn == self._turn:
            self._connection.close()
            self._turn += 1
            self._connection = self._connect()

    @property
    def turn(self) -> int:
        return self._turn

    async def call(self, method: str, request: bytes, *, is_repeatable: bool = True, seconds: float = 0) -> Reply:
        """Call etcd, or raise JournalError. An unrepeatable call is sent again only if it surely had no effect."""
        clock = asyncio.get_running_loop()
        seconds = seconds or (_TRY_SECONDS if is_repeatable else PATIENCE)
        deadline = clock.time() + PATIENCE
        while True:
            turn = self._turn
            connection = self._connection
            is_sent = False
            try:
                await connection.open(_TRY_SECONDS)
                is_sent = True
                return self._checked(Reply(await connection.send(method, request, seconds)))
            except GrpcError as error:
                if _NO_SPACE in str(error):
                    raise self._full() from None
                if error.code not in _FAULTS_OF_A_MEMBER:
                    raise JournalError(f"{self} refuses: {error}") from None
                self.move_on(turn)
                if is_sent and not is_repeatable and str(error) != _NO_LEADER:
                    raise Unconfirmed(f"{self} did not confirm the write, which may yet happen: {error}") from None
                if clock.time() > deadline:
                    raise JournalError(f"{self} is out of reach, or has no quorum: {error}") from None
            await pause()

    def _full(self) -> JournalError:
        """Return the error for a full etcd, and log it, though not for every write."""
        error, now = JournalError(f"{self} {FULL}"), asyncio.get_running_loop().time()
        if now >= self._next_alarm:
            self._next_alarm = now + _SECONDS_BETWEEN_ALARMS
            log.error("%s", error)
        return error

    async def is_full(self) -> bool:
        """Return whether any member has raised the alarm that stops all writes. Raises JournalError."""
        return messages.NO_SPACE in (await self.call(messages.ALARM, messages.LIST_ALARMS)).alarms

    async def watch(self, first_revision: int, handle: Callable[[Reply], object]) -> None:
        """Pass every change of every key to `handle`. Returns when the member fails."""
        turn, connection = self._turn, self._connection
        try:
            await connection.open(_TRY_SECONDS)
            request = messages.watch_everything(first_revision)
            await connection.follow(messages.WATCH, request, lambda data: handle(self._checked(Reply(data))))
        except GrpcError as error:
            log.debug("the watch of %s broke: %s", self, error)
        self.move_on(turn)

    def _checked(self, reply: Reply) -> Reply:
        self._cluster = self._cluster or reply.cluster
        if reply.cluster not in (0, self._cluster):
            raise JournalError(f"the members of {self} belong to different etcd clusters. Name those of one")
        return reply


async def pause() -> None:
    await Tasks(RealClock()).sleep(_PAUSE_SECONDS)
