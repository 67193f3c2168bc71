"""ResourceQuota: charges a write to the quotas of its namespace, or refuses it.

The charge goes into the quota's status by compare-and-swap, where other servers see it. That alone could overshoot,
since the controller recounts without the writes that are still under way. So this server also keeps a ceiling on the
true use: its last count, and all that it has admitted since. It counts again only when the ceiling is in the way.
"""

import asyncio
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any
from weakref import WeakValueDictionary

from wherry.api.amounts import Amounts, added
from wherry.api.quantity import Quantity
from wherry.api.types import core
from wherry.api.types.core import Pod
from wherry.api.types.resource import ResourceClaim
from wherry.client.base import ignoring
from wherry.kinds import quota_usage
from wherry.kinds.podspec.totals import COMPUTE
from wherry.kinds.quota_evaluator import QuotaEvaluator
from wherry.server.api import ApiServer
from wherry.server.chains.admission import AdmissionPlugin, Attributes
from wherry.store.collection import Collection, in_namespace
from wherry.store.entry import Entry, Transition

Quota = core.ResourceQuota
_ZERO = Quantity()
_CHARGED_PARTS = ("pods/resize", "persistentvolumeclaims/status")


@dataclass(eq=False)
class _Write:
    attributes: Attributes
    collection: Collection
    over: Entry | None

    @property
    def is_under_way(self) -> bool:
        return self.collection.get(*self.attributes.object.key) is self.over


class ResourceQuota(AdmissionPlugin):
    name = "ResourceQuota"
    operations = ("CREATE", "UPDATE")

    def __init__(self, server: ApiServer) -> None:
        self._server, self._quotas = server, server.registry[Quota]
        self._evaluator = QuotaEvaluator(server.level, server.registry, server.clock)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # By namespace.
        self._admitted: list[_Write] = []
        self._ceilings: dict[str, dict[str, Amounts]] = {}  # By the quota's UID, and the resource that uses it.
        self._quotas.collection.observers.append(self._forget)

    def _forget(self, transition: Transition) -> None:
        old: Any = transition.old and transition.old.object
        new: Any = transition.new and transition.new.object
        if old and not (new and (new.spec, new.status.hard) == (old.spec, old.status.hard)):
            self._ceilings.pop(old.metadata.uid, None)

    async def validate(self, attributes: Attributes) -> None:
        request = attributes.call.request
        if not self._quotas.collection or not attributes.namespace:
            return
        if request.subresource and attributes.resource not in _CHARGED_PARTS:
            return
        collection = self._server.registry[request.resource].collection
        write = _Write(attributes, collection, collection.get(*attributes.object.key))
        if not self._charges(write):
            return
        async with self._turns.setdefault(attributes.namespace, asyncio.Lock()):
            charges = self._charges(write)
            for quota, charge in charges:
                _require_room(attributes, quota, quota.status.used, charge)
                _require_room(attributes, quota, self._ceiling(write, quota, charge), charge)
            if request.dry_run:
                return
            self._admitted.append(write)
            attributes.call.holds.callback(self._admitted.remove, write)
            for quota, charge in charges:
                ceilings = self._ceilings[quota.metadata.uid]
                ceilings[collection.name] = added(ceilings[collection.name], charge)
            for quota, charge in charges:
                with ignoring("NotFound"):
                    await self._server.pipeline.amend(self._quotas, quota.key, partial(_charged, attributes, charge))

    def _charges(self, write: _Write) -> list[tuple[Quota, Amounts]]:
        quotas = self._server.registry.peek_all(Quota, write.attributes.namespace)
        for quota in quotas if write.attributes.resource == "pods" and not write.attributes.old else ():
            _require_amounts(write.attributes, quota)
        return [(quota, charge) for quota in quotas if (charge := self._growth(write, quota))]

    def _growth(self, write: _Write, quota: Quota) -> Amounts:
        new, old = (
            self._evaluator.of_object(write.collection.name, obj, quota.spec) if obj else {}
            for obj in (write.attributes.object, write.attributes.old)
        )
        names = (name for name in quota.status.hard if name in new and self._evaluator.resources_counted_by(name))
        changes = {name: new[name] - old.get(name, _ZERO) for name in names}
        return {name: change for name, change in changes.items() if change > _ZERO}

    def _ceiling(self, write: _Write, quota: Quota, charge: Amounts) -> Amounts:
        collections = {write.collection.name: write.collection}
        if any(len(self._evaluator.resources_counted_by(name)) > 1 for name in charge):
            sharing = (self._server.registry[of].collection for of in (Pod, ResourceClaim))
            collections = {collection.name: collection for collection in sharing}
        ceilings = self._ceilings.setdefault(quota.metadata.uid, {})

        def total() -> Amounts:
            return reduce(added, (ceilings[name] for name in collections))

        if collections.keys() - ceilings.keys() or _exceeded(quota, total(), charge):
            ceilings |= {name: self._count(collection, quota) for name, collection in collections.items()}
        return total()

    def _count(self, collection: Collection, quota: Quota) -> Amounts:
        namespace = quota.metadata.namespace
        stored = (entry.object for entry in collection.entries(in_namespace(namespace)))
        used = self._evaluator.of_all(collection.name, stored, quota.spec)
        for other in self._admitted:
            if other.collection is collection and other.attributes.namespace == namespace and other.is_under_way:
                used = added(used, self._growth(other, quota))
        return used


def _exceeded(quota: Quota, used: Amounts, charge: Amounts) -> list[str]:
    hard = quota.status.hard
    return sorted(name for name in charge if name in hard and used.get(name, _ZERO) + charge[name] > hard[name])


def _require_room(attributes: Attributes, quota: Quota, used: Amounts, charge: Amounts) -> None:
    if names := _exceeded(quota, used, charge):
        figures = (
            f"{title}: {','.join(f'{name}={amounts.get(name, _ZERO)}' for name in names)}"
            for title, amounts in (("requested", charge), ("used", used), ("limited", quota.status.hard))
        )
        raise attributes.forbidden(f"exceeded quota: {quota.metadata.name}, {', '.join(figures)}")


def _charged(attributes: Attributes, charge: Amounts, quota: Quota) -> Quota:
    _require_room(attributes, quota, quota.status.used, charge)
    return quota.replace(status=quota.status.replace(used=added(quota.status.used, charge)))


def _require_amounts(attributes: Attributes, quota: Quota) -> None:
    """Refuse a pod whose containers do not state the CPU or memory that a quota limits."""
    pod: Pod = attributes.object
    if not quota_usage.in_scope(pod, quota.spec) or (pod.spec.resources and pod.spec.resources.requests):
        return
    missing = []
    for name in sorted(quota.status.hard):
        side, _, amount = name.rpartition(".")
        containers = (*pod.spec.init_containers, *pod.spec.containers)
        if amount in COMPUTE and side in ("", "requests", "limits"):
            silent = [each.name for each in containers if amount not in getattr(each.resources, side or "requests")]
            missing += [f"{name} for: {','.join(silent)}"] if silent else []
    if missing:
        raise attributes.forbidden(f"failed quota: {quota.metadata.name}: must specify {'; '.join(missing)}")
