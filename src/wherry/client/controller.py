"""Defines the base of every controller, which queues, retries and reports so that a controller only reconciles."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any, ClassVar, Generic, TypeVar

from wherry.api.errors import ApiError
from wherry.api.types.objects import Key, Object, Of, T, resource_of
from wherry.client.context import Context
from wherry.client.informer import Informer
from wherry.client.queue import Requeue, WorkQueue
from wherry.clock import checkpoint

U = TypeVar("U", bound=Object)
_OBJECTS_A_TURN, _MOST_TURNS = 16, 256


class Controller(ABC, Generic[T]):
    """Reconciles the objects of one resource, from its construction until its context's tasks stop.

    `reconcile` is called after any change to the object or to one that it watches, and sees every earlier write of its
    own in the informers that it uses.
    """

    name: ClassVar[str]  # As in `deployment-controller`: its service account, and the source of its events.
    event_source: ClassVar[str] = ""  # Where upstream's events give another name.

    def __init__(
        self, context: Context, of: Of[T], workers: int = 4, only: Callable[[T], object] = lambda _: True
    ) -> None:
        """Start watching `of`. A change to an object for which `only` is false queues nothing.

        Each namespace has `workers` of its own. A single one serves all, so that no two objects are reconciled at once.
        """
        self.context, self.client, self.clock = context, context.client, context.clock
        self.events = context.events(self.event_source or self.name)
        namespace_of = itemgetter(0) if workers > 1 and resource_of(of).namespaced else None
        self.queue: WorkQueue[Key] = WorkQueue(context.tasks, self.name, self._work, workers, namespace_of=namespace_of)
        self._informers: list[Informer[Any]] = []
        self.objects = self.watches(of, lambda obj: [obj.key] if only(obj) else [])

    @abstractmethod
    async def reconcile(self, obj: T, /) -> Requeue | None: ...

    async def reconcile_absent(self, key: Key, /) -> Requeue | None:
        """Reconcile a key that no object has. This is called in place of `reconcile`."""
        return None

    def lister(self, of: Of[U]) -> Informer[U]:
        """Return an informer to look objects up in. Its changes queue nothing."""
        informer = self.context.informers[of]
        self._informers.append(informer)
        return informer

    def watches(self, of: Of[U], keys_for: Callable[[U], Iterable[Key]]) -> Informer[U]:
        """Watch another resource. Each change queues the keys that `keys_for` gives for the old and the new object."""

        def changed(old: U | None, new: U | None) -> None:
            for key in keys_for(old) if old else ():
                self.queue.add(key)
            for key in keys_for(new) if new else ():
                self.queue.add(key)

        informer = self.lister(of)
        informer.on_change(changed)
        return informer

    def estimated_size(self, key: Key) -> int:
        """Return about how many objects `reconcile` will go through for this key."""
        return 0

    async def _work(self, key: Key) -> Requeue | None:
        # Changes gather meanwhile. Otherwise each of a thousand pods would set off a walk through all of them.
        for _ in range(min(self.estimated_size(key) // _OBJECTS_A_TURN, _MOST_TURNS)):
            await checkpoint()
        for informer in self._informers:
            await informer.caught_up()
        obj = self.objects.get(key[1], key[0])
        if obj is None:
            return await self.reconcile_absent(key)
        try:
            return await self.reconcile(obj)
        except ApiError:
            raise
        except Exception as error:
            self.events.warn(obj, "ReconcileError", f"{self.name} failed, and will try again: {error!r}")
            raise
