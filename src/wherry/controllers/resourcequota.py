"""Keeps the usage in each ResourceQuota's status equal to what its namespace holds."""

from datetime import timedelta
from functools import partial
from operator import itemgetter

from wherry.api.amounts import Amounts, added
from wherry.api.quantity import Quantity
from wherry.api.types.core import ResourceQuota, ResourceQuotaStatus
from wherry.api.types.objects import Key, Object, Resource, T
from wherry.api.types.resource import DeviceClass
from wherry.client.context import Context, Informers
from wherry.client.informer import Informer
from wherry.client.queue import Requeue, WorkQueue
from wherry.controllers.util.dynamic_informers import DynamicInformers
from wherry.controllers.util.quota_tally import Tally
from wherry.kinds.quota_evaluator import QuotaEvaluator
from wherry.kinds.quota_usage import DEVICE_CLAIMS

# Admission charges a status before the object is stored, so to recount at once would take the charge back.
_AFTER_A_CHARGE = timedelta(seconds=30)
_MOMENT = timedelta(seconds=1)


class _InformerLister:
    def __init__(self, informers: Informers) -> None:
        self._informers = informers

    def peek(self, of: type[T], name: str, namespace: str = "") -> T | None:
        return self._informers[of].get(name, namespace)

    def peek_all(self, of: type[T], namespace: str = "") -> list[T]:
        return self._informers[of].in_namespace(namespace) if namespace else list(self._informers[of])


class ResourceQuotaController:
    name = "resourcequota-controller"

    def __init__(self, context: Context) -> None:
        self._context = context
        self._evaluator = QuotaEvaluator(context.level, _InformerLister(context.informers), context.clock)
        self._queue: WorkQueue[Key] = WorkQueue(context.tasks, self.name, self._recount, namespace_of=itemgetter(0))
        self._tallies: dict[Key, dict[str, Tally]] = {}  # By quota, and by the resource that it counts.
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
            return
        if old:
            self._tallies.pop(old.key, None)
        if new:
            self._queue.add(new.key)

    def _object_changed(self, resource: Resource[Object], old: Object | None, new: Object | None) -> None:
        obj = new or old
        if not obj or not len(self._quotas) or (old and new and resource.type is ResourceQuota):
            return
        is_class = resource.type is DeviceClass  # It says under which name its devices count.
        for quota in self._quotas if is_class else self._quotas.in_namespace(obj.metadata.namespace):
            if (DEVICE_CLAIMS if is_class else resource.name) in self._names_by_resource(quota):
                self._queue.add(quota.key)
            if tally := self._tallies.get(quota.key, {}).get(resource.name):
                tally.note(obj.metadata.name, new)

    def _names_by_resource(self, quota: ResourceQuota) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in quota.spec.hard:
            for resource in self._evaluator.resources_counted_by(name):
                names.setdefault(resource, []).append(name)
        return names

    def _informer(self, name: str) -> Informer[Object] | None:
        watched = self._dynamic.watched.items()
        return next((each for resource, each in watched if resource.name == name and resource.namespaced), None)

    def _tally(self, quota: ResourceQuota, resource: str, informer: Informer[Object]) -> Tally:
        present = self._quotas.get(quota.metadata.name, quota.metadata.namespace)
        is_outdated = not present or present.spec != quota.spec
        # What a claim of devices uses depends on other objects too, so it is measured anew each time.
        tallies = {} if is_outdated or resource == DEVICE_CLAIMS else self._tallies.setdefault(quota.key, {})
        if resource not in tallies:
            measure = partial(self._evaluator.of_object, resource, quota=quota.spec)
            tallies[resource] = Tally(informer.in_namespace(quota.metadata.namespace), measure)
        return tallies[resource]

    async def _recount(self, key: Key) -> Requeue | None:
        await self._quotas.caught_up()
        if not (quota := self._quotas.get(key[1], key[0])):
            return None
        known = {name: amount for name, amount in quota.status.used.items() if name in quota.spec.hard}
        used: Amounts = {}
        deadlines = []
        for resource, names in self._names_by_resource(quota).items():
            if (informer := self._informer(resource)) is None:  # It is not served, so its use is not known.
                continue
            await informer.synced_or_failing()
            tally = self._tally(quota, resource, informer)
            total = tally.total()
            used = added(used, {name: total.get(name, Quantity()) for name in names})
            deadlines += [due for due in tally.deadlines() if due >= self._context.clock.now()]
        status = ResourceQuotaStatus(hard=quota.spec.hard, used={**known, **used})
        await self._context.client.patch_from(quota, quota.replace(status=status), "status")
        return Requeue(min(deadlines) + _MOMENT) if deadlines else None
