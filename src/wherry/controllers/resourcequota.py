"""Keeps the usage in each ResourceQuota's status equal to what its namespace holds."""

from datetime import timedelta

from wherry.api.quantity import Quantity
from wherry.api.types.core import ResourceQuota, ResourceQuotaStatus
from wherry.api.types.objects import Object, Resource
from wherry.client.context import Context
from wherry.client.informer import Informer
from wherry.client.queue import Requeue, WorkQueue
from wherry.controllers.util.dynamic_informers import DynamicInformers
from wherry.kinds import quota_usage

# Admission charges a status before the object is stored, so to recount at once would take the charge back.
_AFTER_A_CHARGE = timedelta(seconds=30)
_MOMENT = timedelta(seconds=1)


class ResourceQuotaController:
    name = "resourcequota-controller"

    def __init__(self, context: Context) -> None:
        self._context = context
        self._queue = WorkQueue(context.tasks, self.name, self._recount)
        self._quotas = context.informers[ResourceQuota]
        self._quotas.on_change(self._quota_changed)
        self._dynamic = context.informers.shared(DynamicInformers)
        self._dynamic.on_change(self._object_changed)
        self._dynamic.on_discovery.append(self._recount_all)

    def _recount_all(self) -> None:
        for quota in self._quotas:
            if quota.status.used.keys() != quota.spec.hard.keys():
                self._queue.add(quota.key)

    def _quota_changed(self, old: ResourceQuota | None, new: ResourceQuota | None) -> None:
        if new and old and new.spec == old.spec:
            self._queue.add_at(new.key, self._context.clock.now() + _AFTER_A_CHARGE)
        elif new:
            self._queue.add(new.key)

    def _object_changed(self, resource: Resource[Object], old: Object | None, new: Object | None) -> None:
        obj = new or old
        if not obj or not len(self._quotas) or (old and new and resource.type is ResourceQuota):
            return
        for quota in self._quotas.in_namespace(obj.metadata.namespace):
            if resource.name in map(quota_usage.resource_counted_by, quota.spec.hard):
                self._queue.add(quota.key)

    def _informer(self, name: str) -> Informer[Object] | None:
        watched = self._dynamic.watched.items()
        return next((each for resource, each in watched if resource.name == name and resource.namespaced), None)

    async def _recount(self, key: tuple[str, str]) -> Requeue | None:
        await self._quotas.caught_up()
        if not (quota := self._quotas.get(key[1], key[0])):
            return None
        used = {name: amount for name, amount in quota.status.used.items() if name in quota.spec.hard}
        measured = list(filter(quota_usage.is_measured, quota.spec.hard))
        deadlines = []
        now = self._context.clock.now()
        for resource in dict.fromkeys(map(quota_usage.resource_counted_by, measured)):
            if (informer := self._informer(resource)) is None:  # It is not served, so its use is not known.
                continue
            await informer.synced_or_failing()
            objects = informer.in_namespace(key[0])
            total = quota_usage.of_all(resource, objects, quota.spec, now)
            names = (name for name in measured if quota_usage.resource_counted_by(name) == resource)
            used |= {name: total.get(name, Quantity()) for name in names}
            deadlines += [due for obj in objects if (due := obj.metadata.deletion_timestamp) and due >= now]
        status = ResourceQuotaStatus(hard=quota.spec.hard, used=used)
        await self._context.client.patch_from(quota, quota.replace(status=status), "status")
        return Requeue(min(deadlines) + _MOMENT) if deadlines else None
