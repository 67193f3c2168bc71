"""Waits for a cluster to come to rest, and says who is in the way if it does not."""

import asyncio
from collections import Counter
from typing import NamedTuple

from wherry.cluster.functions.subjects import describe
from wherry.server.api import ApiServer
from wherry.server.call import Call

# So many writes in a row, to so few objects, lead nowhere.
_WINDOW, _FEW_OBJECTS = 2000, 20
_NAMED = 5


class _Write(NamedTuple):
    writer: str
    kind: str
    namespace: str
    name: str  # Empty if the server made it up.


def _write_of(call: Call) -> _Write:
    request, user = call.request, call.user.name
    if call.origin == "outside":
        writer = f"{request.manager} ({user})" if request.manager else user
    else:
        writer = request.manager if call.origin == "function" else user.rpartition(":")[2]
    name = request.name or (request.body.metadata.name if request.body else "")
    return _Write(writer, request.resource.kind, request.namespace, name)


def _is_a_fight(writes: list[_Write]) -> bool:
    return all(write.name for write in writes) and len({write[1:] for write in writes}) <= _FEW_OBJECTS


def _account(writes: list[_Write]) -> str:
    lines = [f"Of the last {len(writes)} writes:"]
    for writer, count in Counter(write.writer for write in writes).most_common(_NAMED):
        objects = Counter(describe(*write[1:]) for write in writes if write.writer == writer)
        others = f", and to {len(objects) - 1} more" * (len(objects) > 1)
        lines.append(f"  {writer} made {count}, to {objects.most_common(1)[0][0]}{others}")
    return "\n".join(lines)


async def settle(server: ApiServer, seconds: float) -> None:
    """Raises TimeoutError after so many real seconds, or as soon as it is plain that they would pass."""
    writes: list[_Write] = []
    is_fight = False

    def note(call: Call) -> None:
        nonlocal is_fight
        writes.append(_write_of(call))
        if len(writes) % _WINDOW == 0 and not (is_fight or patience.expired()):
            del writes[:-_WINDOW]
            if is_fight := _is_a_fight(writes):
                patience.reschedule(0)

    server.on_write.append(note)
    try:
        async with asyncio.timeout(seconds) as patience:
            await server.tasks.settle()
    except TimeoutError:
        if is_fight:
            raise TimeoutError(
                f"the cluster will never come to rest: writers are fighting. {_account(writes[:_WINDOW])}"
            ) from None
        busy = f"Still at work: {', '.join(server.tasks.at_work()[:20]) or 'nobody, just now'}."
        account = f" {_account(writes[-_WINDOW:])}" if writes else ""
        raise TimeoutError(f"the cluster did not come to rest in {seconds:g} seconds. {busy}{account}") from None
    finally:
        server.on_write.remove(note)
