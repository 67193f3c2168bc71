"""The objects that every cluster has from its start. Each start puts back what is missing."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache, partial
from importlib import resources
from typing import Any

import msgspec

from wherry.api.codecs import json
from wherry.api.schema import is_in_release
from wherry.api.types.core import Namespace
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import Object
from wherry.api.types.rbac import ClusterRole, ClusterRoleBinding, Role, RoleBinding
from wherry.api.types.scheduling import PriorityClass
from wherry.client.base import ignoring
from wherry.kinds.builtin import RESOURCES
from wherry.kinds.kind import RequestContext
from wherry.server.api import ApiServer
from wherry.server.local import SERVER_ITSELF, LocalClient
from wherry.server.rest import preparation
from wherry.store.journals import RevisionConflict

NAMESPACES = ("kube-system", "kube-public", "kube-node-lease", "default")
_AUTOUPDATE = "rbac.authorization.kubernetes.io/autoupdate"
_PRIORITIES = (
    ("system-cluster-critical", 2_000_000_000, "For pods that the cluster needs, on whichever node."),
    ("system-node-critical", 2_000_001_000, "For pods that their own node needs."),
)


@cache
def initial(minor: int) -> list[Object]:
    types = {resource.kind: resource.type for resource in RESOURCES}
    listed = msgspec.json.decode((resources.files(__package__) / "initial.json").read_bytes())["objects"]
    plains = (entry["object"] for entry in listed if is_in_release(entry, minor))
    return [json.from_plain(plain, types[plain["kind"]]) for plain in plains] + [
        PriorityClass(
            metadata=ObjectMeta(name=name), value=value, description=text, preemption_policy="PreemptLowerPriority"
        )
        for name, value, text in _PRIORITIES
    ]


async def install(server: ApiServer) -> None:
    for name in NAMESPACES:
        if not server.registry.peek(Namespace, name):
            with ignoring("AlreadyExists"):  # Another server may be starting too.
                await LocalClient(server).create(Namespace(metadata=ObjectMeta(name=name)))
    await ensure(server, initial(server.level.minor))


async def ensure(server: ApiServer, objects: Iterable[Object]) -> None:
    """Create the missing objects. They must be valid and have their defaults, as they skip those steps for speed."""
    context = RequestContext(server.clock.now(), SERVER_ITSELF, server.level)
    storage_of = cache(server.registry.__getitem__)

    async def create(obj: Object) -> None:
        storage = storage_of(type(obj))
        new = preparation.for_create(storage.kind.resource.stamp(obj), storage.kind, server.ids.uid(), context)
        with suppress(RevisionConflict):
            await server.pipeline.commit(storage, new, None)

    writes: list[Any] = []
    for obj in objects:
        present = server.registry.peek(type(obj), obj.metadata.name, obj.metadata.namespace)
        if not present:
            writes.append(create(obj))
        elif _restored(obj, present) is not present:
            writes.append(server.pipeline.amend(server.registry[type(obj)], obj.key, partial(_restored, obj)))
    if server.store.writes_wait:
        await server.tasks.gather(writes)  # Side by side, so that they share a commit.
    else:
        for write in writes:
            await write


def _restored(default: Any, present: Any) -> Any:
    """Give a default role or binding back what it has lost, unless it has opted out. Additions are kept."""
    if present.metadata.annotations.get(_AUTOUPDATE) == "false":
        return present
    if isinstance(present, Role | ClusterRole):
        lost = [rule for rule in default.rules if rule not in present.rules]
        return present.replace(rules=(*present.rules, *lost)) if lost else present
    if isinstance(present, RoleBinding | ClusterRoleBinding):
        if present.role_ref != default.role_ref:
            return present.replace(role_ref=default.role_ref, subjects=default.subjects)
        missing = [subject for subject in default.subjects if subject not in present.subjects]
        return present.replace(subjects=(*present.subjects, *missing)) if missing else present
    return present
