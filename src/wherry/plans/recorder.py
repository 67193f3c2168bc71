"""Follows a cluster's requests and its store, and writes a `Recording` of them."""

from collections import Counter, deque
from collections.abc import Callable, Iterator

from wherry.api.requests import PatchType
from wherry.extensions.kinds import describe
from wherry.plans.plan import Point
from wherry.plans.recording import Attempt, Change, Checkpoint, Key, Recording, Step, Writer
from wherry.server.api import ApiServer
from wherry.server.call import Call, Outcome
from wherry.server.faults import accepts_stale_state
from wherry.store.collection import Collection
from wherry.store.entry import Entry, Transition

# These tell how a program went about its work, and are no result of it.
_UNRECORDED = {
    "events",
    "events.events.k8s.io",
    "leases.coordination.k8s.io",
    "kopfpeerings.kopf.dev",
    "clusterkopfpeerings.kopf.dev",
}
_MOST_IN_FLIGHT = 200


def _name(call: Call) -> str:
    """Return the name of a request's object, or the pattern of a name that the server is to generate."""
    request = call.request
    if request.name or not request.body:
        return request.name
    return request.body.metadata.name or f"{request.body.metadata.generate_name}*"


def _key(collection: Collection, entry: Entry) -> Key:
    return Key(collection.name, entry.object.kind, *entry.object.key)


class Recorder:
    def __init__(self, server: ApiServer, recording: Recording, is_operator: Callable[[str], bool]) -> None:
        self._server, self._recording, self._is_operator = server, recording, is_operator
        self._counts: Counter[tuple[str, str, str]] = Counter()
        self._latest: deque[tuple[Call, Attempt | Step]] = deque(maxlen=_MOST_IN_FLIGHT)
        self._test_users: set[str] = set()
        self._read_up_to = server.store.revision
        self._contents: dict[Collection, dict[Key, bytes]] = {}  # Of those that are as at the last checkpoint.
        self._step_began = server.clock.now()

    @property
    def _step(self) -> int:
        return len(self._recording.steps)

    @property
    def _seconds_into_step(self) -> float:
        return (self._server.clock.now() - self._step_began).total_seconds()

    def note_step(self, text: str, seconds: float = 0) -> Step:
        self.read_changes()
        self._step_began = self._server.clock.now()
        revision = self._server.store.revision
        self._recording.steps.append(step := Step(text, seconds, revision, revision_before=revision))
        return step

    def note_test_write(self, call: Call) -> None:
        request = call.request
        verb = "apply" if request.patch and request.patch.type == PatchType.APPLY else request.verb
        about = describe(request.resource.kind, request.namespace, _name(call))
        self._test_users.add(call.user.name)
        self._latest.append((call, self.note_step(f"{verb} {about}")))

    def note_attempt(self, call: Call) -> Attempt | None:
        """Record a request of the operator, unless it is only about such things as Events and Leases."""
        request = call.request
        if request.resource.name in _UNRECORDED:
            return None
        resource = "/".join(filter(None, (request.resource.name, request.subresource)))
        named = request.verb, resource, "/".join(filter(None, (request.namespace, _name(call))))
        unnamed = request.verb, resource, ""
        self._counts.update({named, unnamed})
        attempt = Attempt(
            named=Point(*named, self._counts[named]),
            unnamed=Point(*unnamed, self._counts[unnamed]),
            step=self._step,
            time=self._seconds_into_step,
            about=describe(request.resource.kind, request.namespace, _name(call)),
            accepts_stale_state=accepts_stale_state(call),
        )
        self._recording.attempts.append(attempt)
        self._latest.append((call, attempt))
        return attempt

    def note_write(self, call: Call, _: Outcome) -> None:
        noted = next((noted for its_call, noted in reversed(self._latest) if its_call is call), None)
        if isinstance(noted, Attempt):
            noted.has_changed_something = True
        elif noted:
            noted.revision = self._server.store.revision

    def _collections(self) -> Iterator[Collection]:
        collections = dict.fromkeys(storage.collection for storage in self._server.registry)
        return (collection for collection in collections if collection.name not in _UNRECORDED)

    def read_changes(self) -> None:
        """Record the changes that the store has seen since the last call."""
        changes: list[Change] = []
        for collection in self._collections():
            oldest = collection.history.oldest_revision  # After a restore, changes are missing from the history.
            transitions = collection.history.since(max(self._read_up_to, oldest))
            changes += [self._change(collection, transition) for transition in transitions]
            if transitions or oldest > self._read_up_to:
                self._contents.pop(collection, None)
        self._recording.changes += sorted(changes, key=lambda change: change.revision)
        self._read_up_to = self._server.store.revision

    def _change(self, collection: Collection, transition: Transition) -> Change:
        old, new, author = transition.old, transition.new, transition.author
        entry = new or old
        assert entry
        metadata = entry.object.metadata
        earlier_finalizers = old.object.metadata.finalizers if old else ()
        return Change(
            key=_key(collection, entry),
            action="update" if old and new else "create" if new else "delete",
            revision=transition.revision,
            step=self._step,
            writer=self._writer(author.user if author else ""),
            subresource=author.subresource if author else "",
            uid=metadata.uid,
            generate_name=metadata.generate_name,
            owners=tuple(owner.uid for owner in metadata.owner_references),
            added_finalizers=tuple(name for name in metadata.finalizers if name not in earlier_finalizers),
            is_terminating=entry.object.is_terminating,
        )

    def _writer(self, user: str) -> Writer:
        if self._is_operator(user):
            return "operator"
        return "test" if user in self._test_users else "other"

    def checkpoint(self) -> Checkpoint:
        self.read_changes()
        half_time = self._seconds_into_step / 2
        late = [
            attempt
            for attempt in self._recording.attempts
            if attempt.step == self._step and attempt.time > half_time and attempt.is_write
        ]
        objects: dict[Key, bytes] = {}
        for collection in self._collections():
            if collection not in self._contents:
                self._contents[collection] = {_key(collection, entry): entry.json for entry in collection.entries()}
            objects |= self._contents[collection]
        return Checkpoint(objects, self._server.store.revision, len(late))
