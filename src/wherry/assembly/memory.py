"""Lets a long-running process give back the memory that a busy spell took."""

from collections import deque
from typing import TYPE_CHECKING

from wherry.heap import trim
from wherry.tasks import Tasks

if TYPE_CHECKING:
    from wherry.store.store import Store

_SECONDS_UNPACKED = 10
_TURNS_OF_HISTORY = 5 * 60 // _SECONDS_UNPACKED


async def compact_history(store: "Store", tasks: Tasks) -> None:
    """Compress the watch history as it ages, and drop most of what is over five minutes old, until cancelled."""
    revisions = deque([store.revision], maxlen=_TURNS_OF_HISTORY + 1)
    while True:
        await tasks.sleep(_SECONDS_UNPACKED)
        revisions.append(store.revision)
        if len(revisions) == revisions.maxlen:
            store.thin_history(revisions[0])
        await store.pack_history(revisions[-2])
        if revisions[0] != store.revision:
            trim()


async def trim_heap(tasks: Tasks) -> None:
    """Give free memory back to the system each minute, until cancelled. It is for a process that has no store."""
    while True:
        await tasks.sleep(60)
        trim()
