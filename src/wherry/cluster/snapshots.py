"""`Snapshot`, and how a simulated cluster goes back to one. Its components keep only caches, so they start anew."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.types.core import Node
from wherry.api.types.objects import Object
from wherry.assembly.control_plane import ControlPlane
from wherry.clock import VirtualClock
from wherry.cluster.nodes import simulated
from wherry.server.local import SERVER_ITSELF

if TYPE_CHECKING:
    from wherry.snapshots.contents import Contents


class _Moment:
    """All that a simulated cluster needs to go back."""

    def __init__(self, plane: ControlPlane) -> None:
        server, nodes = plane.server, simulated(plane, "snapshot")
        self.plane, self.time = plane, server.clock.now()
        self.objects = server.store.contents()  # Objects are immutable, so this copies none.
        self.ids = server.ids.getstate(), dict(vars(server.ids))
        self.machines = dict(nodes.settings)
        self.stopped = nodes.stopped | {name for name in nodes.settings if not server.registry.peek(Node, name)}
        self.simulation = plane.functions.programs.save()

    @cached_property
    def contents(self) -> "Contents":
        return contents_of(self.plane, self.objects, self.time)


def contents_of(plane: ControlPlane, objects: Mapping[str, Sequence[Object]], time: datetime) -> "Contents":
    from wherry.snapshots.contents import LEFT_OUT, Contents, kept_form

    kept = {name: [kept_form(json.to_plain(obj)) for obj in objects[name]] for name in objects if name not in LEFT_OUT}
    return Contents(plane.server.level.version, time, kept, plane.unread)


class Snapshot:
    """A cluster's objects at one moment. `Cluster(snapshot=…)` starts a copy, which has no values in its Secrets.

    One that `Cluster.snapshot` has returned can also be restored to that same cluster, any number of times.
    """

    def __init__(self, source: "_Moment | Contents") -> None:
        self._source = source

    @classmethod
    def from_kubeconfig(cls, path: str | os.PathLike[str] | None = None, *, context: str = "") -> "Snapshot":
        """Read any Kubernetes, as kubectl would. It gets nothing but reads. Raises RuntimeError, naming the cause."""
        from wherry.snapshots import reading

        with ThreadPoolExecutor(1) as thread:  # The caller's own thread may be running an event loop.
            return cls(thread.submit(reading.from_kubeconfig, Path(path) if path else None, context).result())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Snapshot":
        """Read a file that `save` has written. Raises RuntimeError if it is damaged, or from a newer wherry."""
        from wherry.snapshots import file

        return cls(file.read(Path(path)))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a file that only its owner can read. Raises FileExistsError unless it is new, or `overwrite` is set."""
        from wherry.snapshots import file

        file.write(self._contents, Path(path), overwrite=overwrite)

    @property
    def unread(self) -> dict[str, str]:
        """The resources and API groups of the source that are missing, each with the reason."""
        return {name: unread.why for name, unread in self._contents.unread.items()}

    @property
    def _contents(self) -> "Contents":
        return self._source.contents if isinstance(self._source, _Moment) else self._source

    def __repr__(self) -> str:
        count = sum(map(len, self._source.objects.values()))
        return f"<Snapshot of {count} objects at {self._source.time:%Y-%m-%d %H:%M:%S}>"


def take(plane: ControlPlane) -> Snapshot:
    return Snapshot(_Moment(plane))


async def restore(plane: ControlPlane, snapshot: Snapshot) -> None:
    moment = snapshot._source if isinstance(snapshot, Snapshot) else None
    if not isinstance(moment, _Moment) or moment.plane is not plane:
        raise ValueError("a cluster can restore only what its own `snapshot` returned. Use Cluster(snapshot=…)")
    server, nodes = plane.server, simulated(plane, "snapshot")
    await plane.environment.stop_components()
    nodes.kubelets.clear()
    await plane.tasks.settle()
    for watch, call in server.faults.watches.items():
        if call.user is not SERVER_ITSELF:  # The server's own follow the rewrite, and so serve the right kinds.
            watch.end(ApiError(410, "too old resource version: the cluster was restored. List again"))
    if isinstance(server.clock, VirtualClock):
        server.clock.jump(moment.time)
    await server.store.rewrite(moment.objects)
    await plane.tasks.settle()
    if plane.functions.runner.is_repeatable:
        server.ids.setstate(moment.ids[0])
        vars(server.ids).clear()
        vars(server.ids).update(moment.ids[1])
    nodes.settings, nodes.stopped = dict(moment.machines), set(moment.stopped)
    plane.functions.programs.restore(moment.simulation)
    await plane.start_components()
