"""Waits for a cluster to come to rest, and says who is in the way if it does not."""

import asyncio
from collections import Counter, deque
from typing import TYPE_CHECKING, NamedTuple

from wherry.api.codecs import json
from wherry.api.pods import has_finished
from wherry.api.types.core import Pod
from wherry.api.types.objects import Object
from wherry.extensions.kinds import describe
from wherry.server.api import ApiServer
from wherry.server.call import Call, Outcome
from wherry.store.entry import Entry

if TYPE_CHECKING:
    from wherry.operators.supervisor import Supervisor

_WINDOW, _FEW_OBJECTS = 2000, 20  # So many writes in a row, to so few objects, lead nowhere.
_ROUNDS = 50  # Nor does undoing the same thing so often.
_NAMED = 5


class _Write(NamedTuple):
    is_built_in: bool
    writer: str
    object: str


def _writer(call: Call) -> str:
    manager, user = call.request.manager, call.user.name
    if call.origin == "outside":
        return f"{manager} ({user})"
    return manager if call.origin == "function" else user.rpartition(":")[2]


def _essence(obj: Object) -> int:
    plain = json.to_plain(obj.with_metadata(resource_version="", generation=0, managed_fields=()))
    return hash(json.encode(plain | {"status": None}))


class _LivelockDetector:
    """Follows the writes of one `settle`."""

    def __init__(self, server: ApiServer) -> None:
        self._server = server
        self._writes: deque[_Write] = deque(maxlen=_WINDOW)
        self._count = 0
        self._new: set[str] = set()  # UIDs.
        self._rounds: Counter[object] = Counter()

    def sees_a_fight(self, call: Call, outcome: Outcome) -> bool:
        request, obj = call.request, outcome.reply.object if isinstance(outcome.reply, Entry) else None
        about = describe(request.resource.kind, request.namespace, request.name or (obj.metadata.name if obj else ""))
        self._writes.append(_Write(call.origin == "component", _writer(call), about))
        self._count += 1
        if obj and outcome.code == 201:
            self._new.add(obj.metadata.uid)
        if obj and call.origin != "component" and self._undoes_again(call, obj):
            return True
        return self._count % _WINDOW == 0 and len({write.object for write in self._writes}) <= _FEW_OBJECTS

    def _undoes_again(self, call: Call, obj: Object) -> bool:
        """Whether a write once more puts an object back into an earlier state, or deletes a live pod's replacement."""
        request = call.request
        if request.verb in ("update", "patch") and request.subresource != "status":
            what: object = _essence(obj)
            most = _ROUNDS
        elif request.verb == "delete" and isinstance(obj, Pod) and obj.metadata.uid in self._new:
            if not obj.controlled_by or has_finished(obj):
                return False
            self._new.remove(obj.metadata.uid)
            what, most = obj.controlled_by.uid, _ROUNDS + 3 * len(self._server.registry[Pod].collection)
        else:
            return False
        self._rounds[what] += 1
        return self._rounds[what] > most

    def account(self) -> str:
        """Describe who wrote what. Users' writers come first, as the built-in ones mostly follow."""
        counts = Counter(write[:2] for write in self._writes)
        lines = [f"Of the last {len(self._writes)} writes:"] if counts else []
        for who in sorted(counts, key=lambda who: (who[0], -counts[who]))[:_NAMED]:
            objects = Counter(write.object for write in self._writes if write[:2] == who)
            others = f", and to {len(objects) - 1} more" * (len(objects) > 1)
            lines.append(f"  {who[1]} made {counts[who]}, to {objects.most_common(1)[0][0]}{others}")
        return "\n".join(lines)


async def settle(server: ApiServer, seconds: float, operators: "Supervisor | None" = None) -> None:
    """Wait for the cluster to come to rest.

    Raises TimeoutError after so many real seconds, or as soon as it is plain that they would pass.
    """
    detector, is_fight = _LivelockDetector(server), False

    def note(call: Call, outcome: Outcome) -> None:
        nonlocal is_fight
        if not (is_fight or patience.expired()) and (is_fight := detector.sees_a_fight(call, outcome)):
            patience.reschedule(0)

    if operators:
        operators.wake()  # Something outside the cluster may have given them work.
    server.on_write.append(note)
    try:
        async with asyncio.timeout(seconds) as patience:
            await server.tasks.settle()
    except TimeoutError:
        busy = ", ".join(server.tasks.at_work()[:20]) or "nobody, just now"
        why = ": writers are fighting" if is_fight else f" in {seconds:g} seconds. Still at work: {busy}"
        opening = f"the cluster did not come to rest{why}. {detector.account()}".rstrip()
        raise TimeoutError(f"{opening}\n{operators.account() if operators else ''}".rstrip()) from None
    finally:
        server.on_write.remove(note)
