"""Lets a long-running server give back the memory that a busy spell took."""

from collections import deque

from wherry.store.heap import give_back
from wherry.store.store import Store
from wherry.tasks import Tasks

MINUTES_OF_HISTORY = 5


async def age(store: Store, tasks: Tasks) -> None:
    """For ever."""
    revisions: deque[int] = deque(maxlen=MINUTES_OF_HISTORY + 1)
    while True:
        await tasks.sleep(60)
        revisions.append(store.revision)
        if len(revisions) == revisions.maxlen:
            store.thin_history(revisions[0])
        if revisions[0] != store.revision:
            give_back()
