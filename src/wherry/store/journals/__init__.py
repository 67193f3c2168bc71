"""What makes the store's writes durable, and decides their order."""

from collections.abc import Callable
from typing import NamedTuple, Protocol


class StorageKey(NamedTuple):
    collection: str  # As in `deployments.apps`.
    namespace: str
    name: str

    def __str__(self) -> str:
        return "/".join(filter(None, self))


class Record(NamedTuple):
    address: StorageKey
    revision: int
    value: bytes | None  # None for a deletion.


# A journal with other writers also feeds records without a value at these.
NOWHERE = StorageKey("", "", "")  # The revision went to something that is no object.
GAP = StorageKey(
    "", "", "gap"
)  # Changes up to the revision were missed. The records that follow are only their outcome.


Takes = Callable[[Record], bool]


class RevisionConflict(Exception):
    """The key is not at the expected revision. The feed has already delivered the write that came first."""


class JournalError(Exception):
    """The journal cannot be read or written. The message names the cause."""


class Unconfirmed(JournalError):
    """A write was sent, and no answer came. It may have happened, or may yet."""


class Journal(Protocol):
    """A durable, ordered log of writes, perhaps with other writers. Revisions rise, and may have gaps."""

    @property
    def waits(self) -> bool:
        """Whether a commit waits for a disk or a network, so that several are quicker side by side."""

    async def open(self, feed: Callable[[Record], None], takes: Takes | None = None) -> tuple[int, list[Record]]:
        """Return the present revision and records. Each later write goes to `feed`, in order, once it is durable.

        It may first offer each record to `takes`, from another thread. Those that are taken are not returned.
        """

    async def commit(self, address: StorageKey, expected_revision: int, value: bytes | None) -> int:
        """Write if the key is at that revision, where 0 means absent. Returns after the feed has the write.

        A write whose caller is cancelled still either happens, and is fed, or does not.
        """

    async def barrier(self) -> None:
        """Return once the feed has delivered every write that was acknowledged, to anyone, before this call."""

    async def flush(self) -> None:
        """Do as `barrier` does, and where it can, wait also for the writes whose callers were cancelled."""

    async def close(self) -> None: ...
