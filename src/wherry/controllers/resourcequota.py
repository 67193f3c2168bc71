"""Keeps the usage in each ResourceQuota's status true to what its namespace holds.

Admission charges a status before the object is stored, and the write may yet fail. As upstream, the usage falls only
when something gives its share back, or at the resync five minutes later. Any other recount can only raise it.
"""

from datetime import timedelta
from functools import partial
from operator import itemgetter

from wherry.api.amounts import Amounts, added
from wherry.api.errors import ApiError
from wherry.api.pods import has_finished
from wherry.api.quantity import Quantity
from wherry.api.types.core import PersistentVolumeClaim, Pod, ResourceQuota, ResourceQuotaStatus, Service
from wherry.api.types.objects import Key, Object, Resource, T
from wherry.api.types.resource import DeviceClass
from wherry.client.context import Context, Informers
from wherry.client.informer import Informer
from wherry.client.queue import WorkQueue
from wherry.controllers.util.dynamic_informers import DynamicInformers
from wherry.controllers.util.quota_tally import Tally
from wherry.kinds.quota_evaluator import QuotaEvaluator
from wherry.kinds.quota_usage import DEVICE_CLAIMS

_RESYNC = timedelta(minutes=5)


def _replenishing_state(obj: Object) -> object:
    """Return the parts of an object at whose change upstream recounts."""
    match obj:
        case Pod():
            statuses = (*obj.status.init_container_statuses, *obj.status.container_statuses)
            resources = [each.resources for each in statuses if each.resources]
            return has_finished(obj), obj.spec.active_deadline_seconds is None, resources
        case Service():
            return obj.spec.type in ("NodePort", "LoadBalancer") and obj.spec.type
        case PersistentVolumeClaim():
            spec, status = obj.spec, obj.status
            classes = spec.volume_attributes_class_name, status.current_volume_attributes_class_name
            return classes, status.modify_volume_status, status.allocated_resources
    return None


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
        self._queue: WorkQueue[Key] = WorkQueue(context.tasks, self.name, self._work, namespace_of=itemgetter(0))
        self._resyncs: WorkQueue[Key] = WorkQueue(context.tasks, f"resync of {self.name}", self._resync)
        self._replenished: set[Key] = set()  # Those whose next recount may lower their usage.
        self._tallies: dict[Key, dict[str, Tally]] = {}  # By quota, and by the resource that it counts.
        self._quotas = context.informers[ResourceQuota]
        self._quotas.on_change(self._quota_changed)
        self._dynamic = context.informers.shared(DynamicInformers)
        self._dynamic.on_change(self._object_changed)
        self._dynamic.on_discovery.append(self._recount_all)

    def _replenish(self, key: Key) -> None:
        self._replenished.add(key)
        self._queue.add(key)

    async def _resync(self, key: Key) -> None:
        self._replenish(key)

    def _recount_all(self) -> None:
        for quota in self._quotas:
            if quota.status.used.keys() != quota.spec.hard.keys():
                self._queue.add(quota.key)

    def _quota_changed(self, old: ResourceQuota | None, new: ResourceQuota | None) -> None:
        if new and old and new.spec == old.spec:
            self._resyncs.add_at(new.key, self._context.clock.now() + _RESYNC)
            return
        if old:
            self._tallies.pop(old.key, None)
        if new:
            self._replenish(new.key)

    def _object_changed(self, resource: Resource[Object], old: Object | None, new: Object | None) -> None:
        obj = new or old
        if not obj or not len(self._quotas) or (old and new and resource.type is ResourceQuota):
            return
        is_class = resource.type is DeviceClass  # It says under which name its devices count.
        replenishes = is_class or not new or (old and _replenishing_state(old) != _replenishing_state(new))
        wake = self._replenish if replenishes else self._queue.add
        for quota in self._quotas if is_class else self._quotas.in_namespace(obj.metadata.namespace):
            if (DEVICE_CLAIMS if is_class else resource.name) in self._names_by_resource(quota):
                wake(quota.key)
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

    async def _work(self, key: Key) -> None:
        may_lower = key in self._replenished
        self._replenished.discard(key)
        try:
            await self._recount(key, may_lower=may_lower)
        except ApiError:
            if may_lower:
                self._replenished.add(key)
            raise

    async def _recount(self, key: Key, *, may_lower: bool) -> None:
        await self._quotas.caught_up()
        if not (quota := self._quotas.get(key[1], key[0])):
            return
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
        kept = {} if may_lower else {name: amount for name, amount in known.items() if amount > used.get(name, amount)}
        if kept or deadlines:
            self._resyncs.add_at(key, (self._context.clock.now() if kept else min(deadlines)) + _RESYNC)
        status = ResourceQuotaStatus(hard=quota.spec.hard, used={**known, **used, **kept})
        await self._context.client.patch_from(quota, quota.replace(status=status), "status")
