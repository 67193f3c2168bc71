"""How a kubelet learns of its pods, and of the single objects that they refer to.

Upstream's counterparts are its API server pod source, and its Secret and ConfigMap managers.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

from wherry.api.pods import node_of
from wherry.api.types.core import Pod
from wherry.api.types.objects import Key, Object, T
from wherry.client.context import Context, Informers
from wherry.client.informer import Informer
from wherry.tasks import Tasks

PodHandler = Callable[[Pod | None, Pod | None], object]
Wake = Callable[[], object]
_Subject = tuple[type[Object], Key]


class PodSource(ABC):
    def __init__(self) -> None:
        self._readers: dict[_Subject, dict[Wake, None]] = {}
        self._read_by: dict[Wake, dict[_Subject, None]] = {}

    @abstractmethod
    async def follow_pods(self, node: str, handler: PodHandler) -> None:
        """Return once `handler(old, new)` has been called for the pods that the node has now, the oldest first."""

    def leave(self, node: str) -> None:  # noqa: B027
        """Forget a node whose kubelet has stopped."""

    @abstractmethod
    def _informer(self, of: type[T], key: Key) -> Informer[T]: ...

    def _unread(self, subject: _Subject) -> None:  # noqa: B027
        """Release an object that nobody reads any more."""

    async def read(self, of: type[T], name: str, namespace: str, wake: Wake) -> T | None:
        """Return an object, if it exists. From now until `forget`, each change to the object calls `wake`."""
        subject = of, (namespace, name)
        self._readers.setdefault(subject, {})
        informer = self._informer(of, subject[1])
        try:
            await informer.synced()
        finally:
            self._readers.setdefault(subject, {})[wake] = None
            self._read_by.setdefault(wake, {})[subject] = None
        return informer.get(name, namespace)

    def forget(self, wake: Wake) -> None:
        for subject in self._read_by.pop(wake, ()):
            del self._readers[subject][wake]
            if not self._readers[subject]:
                del self._readers[subject]
                self._unread(subject)

    def _changed(self, of: type[Object], old: Object | None, new: Object | None) -> None:
        if obj := new or old:
            for wake in list(self._readers.get((of, obj.key), ())):
                wake()


class SharedPodSource(PodSource):
    """Serves all the simulated nodes of a process from the cluster's informers, with one handler a resource."""

    def __init__(self, informers: Informers) -> None:
        super().__init__()
        self._informers = informers
        self._followed: set[type[Object]] = set()
        self._handlers: dict[str, PodHandler] = {}
        informers[Pod].on_change(self._dispatch)

    async def follow_pods(self, node: str, handler: PodHandler) -> None:
        await self._informers[Pod].synced()
        self._handlers[node] = handler
        for pod in sorted(self._informers[Pod].index(node_of)[node], key=_admission_order):
            handler(None, pod)

    def leave(self, node: str) -> None:
        self._handlers.pop(node, None)

    def _dispatch(self, old: Pod | None, new: Pod | None) -> None:
        if (pod := new or old) and (handler := self._handlers.get(pod.spec.node_name)):
            handler(old, new)

    def _informer(self, of: type[T], key: Key) -> Informer[T]:
        if of not in self._followed:
            self._followed.add(of)
            self._informers[of].on_change(partial(self._changed, of))
        return self._informers[of]


class WatchPodSource(PodSource):
    """Watches only what one real node has a right to see: its own pods, and each object by name."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._client = context.client
        self._tasks = context.tasks
        self._watches: dict[_Subject, tuple[Informer[Any], Tasks]] = {}

    async def follow_pods(self, node: str, handler: PodHandler) -> None:
        pods = Informer(self._client, self._tasks, Pod, fields=f"spec.nodeName={node}")
        await pods.synced()
        for pod in sorted(pods, key=_admission_order):
            handler(None, pod)
        pods.on_change(handler)

    def _informer(self, of: type[T], key: Key) -> Informer[T]:
        if (of, key) not in self._watches:
            scope = self._tasks.scope()
            informer = Informer(self._client, scope, of, namespace=key[0], fields=f"metadata.name={key[1]}")
            informer.on_change(partial(self._changed, of))
            self._watches[of, key] = informer, scope
        return self._watches[of, key][0]

    def _unread(self, subject: _Subject) -> None:
        self._tasks.spawn(self._watches.pop(subject)[1].stop(), "end of a watch")


def _admission_order(pod: Pod) -> tuple[bool, str]:
    """Order pods for admission, so that those that already run keep their resources."""
    return pod.status.start_time is None, str(pod.metadata.creation_timestamp)
