"""Takes a simulated cluster back to an earlier state. Its components keep only caches, so they simply start anew."""

from wherry.api.errors import ApiError
from wherry.api.types.core import Node
from wherry.assembly.control_plane import ControlPlane
from wherry.clock import VirtualClock
from wherry.cluster.nodes import simulated
from wherry.server.local import SERVER_ITSELF


class Snapshot:
    """A cluster's objects, nodes and virtual time at one moment. It can be restored any number of times."""

    def __init__(self, plane: ControlPlane) -> None:
        server, nodes = plane.server, simulated(plane, "snapshot")
        self._plane, self._time = plane, server.clock.now()
        self._contents = server.store.contents()  # Objects are immutable, so this copies none.
        self._ids = server.ids.getstate(), dict(vars(server.ids))
        self._machines = dict(nodes.settings)
        self._stopped = nodes.stopped | {name for name in nodes.settings if not server.registry.peek(Node, name)}
        self._simulation = plane.functions.programs.save()

    def __repr__(self) -> str:
        return f"<Snapshot of {sum(map(len, self._contents.values()))} objects at {self._time:%Y-%m-%d %H:%M:%S}>"


async def restore(plane: ControlPlane, snapshot: Snapshot) -> None:
    if not isinstance(snapshot, Snapshot) or snapshot._plane is not plane:
        raise ValueError("a cluster can restore only what its own `snapshot` returned")
    server, nodes = plane.server, simulated(plane, "snapshot")
    await plane.environment.stop_components()
    nodes.kubelets.clear()
    await plane.tasks.settle()
    for watch, call in server.faults.watches.items():
        if call.user is not SERVER_ITSELF:  # The server's own follow the rewrite, and so serve the right kinds.
            watch.end(ApiError(410, "too old resource version: the cluster was restored. List again"))
    if isinstance(server.clock, VirtualClock):
        server.clock.jump(snapshot._time)
    await server.store.rewrite(snapshot._contents)
    await plane.tasks.settle()
    if plane.functions.runner.is_repeatable:
        server.ids.setstate(snapshot._ids[0])
        vars(server.ids).clear()
        vars(server.ids).update(snapshot._ids[1])
    nodes.settings, nodes.stopped = dict(snapshot._machines), set(snapshot._stopped)
    plane.functions.programs.restore(snapshot._simulation)
    await plane.start_components()
