"""`EtcdJournal`: a write is a compare-and-swap, and the feed is etcd's watch.

It watches every key, also those of others. Each revision then brings an event, so a consistent read only has to ask
etcd for its revision and wait for that one. This needs no progress reports, which older etcds lack.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from wherry.clock import RealClock
from wherry.store.journals import GAP, NOWHERE, JournalError, Record, RevisionConflict, StorageKey, Takes
from wherry.store.journals.etcd import contents, layout, messages
from wherry.store.journals.etcd.members import PATIENCE, Members, pause
from wherry.store.journals.etcd.messages import Reply
from wherry.tasks import Signal, Tasks

log = logging.getLogger(__name__)
COMPACTION_SECONDS = 300
_LONGEST_BARRIER = PATIENCE + 2  # It may have to wait for a read that is failing, and then for its own.


class _Compacted(Exception):
    """etcd no longer has the changes that the feed is waiting for."""


class EtcdJournal:
    waits = True

    def __init__(self, members: Members) -> None:
        self._members, self._tasks = members, Tasks(RealClock())
        self._offset = 0
        self._position = 0  # The revision of etcd's up to which all has been fed.
        self._revisions: dict[StorageKey, int] = {}
        self._moved = Signal(self._tasks)
        self._wanted = Signal(self._tasks)
        self._next_head: asyncio.Future[int | JournalError] | None = None  # Of a read that has yet to be sent.
        self._failure = ""  # Once it is set, memory can no longer be trusted to be current.

    async def open(self, feed: Callable[[Record], None], takes: Takes | None = None) -> tuple[int, list[Record]]:
        self._feed = feed
        found = await contents.read(self._members)
        if found.fence:
            raise JournalError(self._fenced())
        self._offset, self._position = found.offset, found.revision - found.offset
        self._revisions = {record.address: record.revision for record in found.records}
        self._tasks.spawn(self._follow(), "watch of etcd")
        self._tasks.spawn(self._read_heads(), "barriers of etcd")
        self._tasks.spawn(self._compact(), "compaction of etcd")
        self._tasks.spawn(self._fail_with_any_task(), "supervision of the etcd journal")
        return found.revision, found.records

    async def commit(self, address: StorageKey, expected_revision: int, value: bytes | None) -> int:
        key = layout.key_of(address)
        expected = {key: expected_revision and expected_revision - self._offset, contents.FENCE: 0}
        change = messages.delete(key) if value is None else messages.put(key, value)
        self._check()
        reply = await self._members.call(
            messages.TRANSACTION, messages.transaction(expected, [change]), is_repeatable=False
        )
        await self._reach(reply.revision)
        if not reply.has_succeeded:
            raise RevisionConflict
        return reply.revision + self._offset

    async def flush(self) -> None:
        await self.barrier()

    async def barrier(self) -> None:
        self._check()
        self._next_head = self._next_head or asyncio.get_running_loop().create_future()
        self._wanted.set()
        try:
            async with asyncio.timeout(_LONGEST_BARRIER):
                head = await asyncio.shield(self._next_head)
        except TimeoutError:
            raise JournalError(f"{self._members} is out of reach, or has no quorum") from None
        if isinstance(head, JournalError):
            raise JournalError(str(head))
        await self._reach(head)

    async def close(self) -> None:
        self._failure = self._failure or "the server is stopping"
        self._moved.set()
        await self._tasks.stop()
        self._members.close()

    def _check(self) -> None:
        if self._failure:
            raise JournalError(self._failure)

    def _fail(self, why: str) -> None:
        log.error("%s", why)
        self._failure = why
        self._moved.set()

    async def _fail_with_any_task(self) -> None:
        try:
            await self._tasks.raise_failure()
        except Exception as error:  # noqa: BLE001
            self._fail(f"following {self._members} failed: {error!r}. Restart this server")

    def _fenced(self) -> str:
        return (
            f"{self._members} is closed: `wherry migrate` has moved its cluster away, or has yet to be run to its end"
        )

    async def _reach(self, revision: int) -> None:
        while self._position < revision and not self._failure:
            turn, position = self._members.turn, self._position
            if not await self._moved.wait(PATIENCE) and position == self._position:
                self._members.move_on(turn)
                raise JournalError(f"the watch of {self._members} has stalled")
        self._check()

    async def _read_heads(self) -> None:
        """Read etcd's revision for barriers. Those that arrive during a read share the next, which is fresh enough."""
        while await self._wanted.wait():
            outcome = self._next_head
            self._next_head = None
            position = self._position
            if not outcome:
                continue
            try:
                head = (await self._members.call(messages.RANGE, messages.read(contents.FENCE))).revision
                if head < position:
                    self._fail(f"{self._members} has gone back in time, as after a restore. Restart this server")
                outcome.set_result(head)
            except JournalError as error:
                outcome.set_result(error)

    async def _follow(self) -> None:
        while not self._failure:
            try:
                await self._members.watch(self._position + 1, self._deliver)
            except _Compacted:
                await self._catch_up()
            except JournalError as error:
                self._fail(str(error))
            await pause()

    def _deliver(self, reply: Reply) -> None:
        if reply.is_compacted:
            raise _Compacted
        if reply.is_cancelled:
            raise JournalError(f"{self._members} refuses a watch of all its keys: {reply.why_cancelled}")
        for key, revision, value in reply.events:
            if key == contents.FENCE:
                raise JournalError(self._fenced())
            address = layout.address_of(key)
            self._pass_on(Record(address or NOWHERE, revision + self._offset, value if address else None))
            self._position = revision
            self._moved.set()

    def _pass_on(self, record: Record) -> None:
        if record.value is None:
            self._revisions.pop(record.address, None)
        else:
            self._revisions[record.address] = record.revision
        self._feed(record)

    async def _catch_up(self) -> None:
        """Read the whole state again, because the missed changes have been compacted."""
        try:
            found = await contents.read(self._members)
        except JournalError as error:
            log.warning("cannot yet catch up: %s", error)
            return
        gone = self._revisions.keys() - {record.address for record in found.records}
        changed = [record for record in found.records if self._revisions.get(record.address) != record.revision]
        try:
            if found.fence or found.offset != self._offset:
                raise JournalError(self._fenced())
            for record in (Record(GAP, found.revision, None), *changed):
                self._pass_on(record)
        except JournalError as error:
            self._fail(str(error))
            return
        for address in sorted(gone):
            self._pass_on(Record(address, found.revision, None))
        self._position = found.revision - self._offset
        self._moved.set()

    async def _compact(self) -> None:
        """Compact periodically, to a revision that is a whole period old, so servers need not agree on who does it."""
        while True:
            revision = self._position
            await self._tasks.sleep(COMPACTION_SECONDS)
            with suppress(JournalError):  # Another server has gone further, or etcd is away until next time.
                await self._members.call(messages.COMPACT, messages.compact(revision))
