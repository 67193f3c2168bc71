"""Deletes the contents of a terminating namespace, and then removes its finalizer."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from wherry.api import conditions
from wherry.api.errors import ApiError
from wherry.api.requests import DiscoveredResource, Request
from wherry.api.types.core import Namespace, NamespaceCondition, Pod
from wherry.api.types.meta import DeleteOptions
from wherry.api.types.objects import Object, Resource
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.client.queue import Requeue
from wherry.controllers.util.dynamic_informers import DynamicInformers

_FINALIZER = "kubernetes"
_RETRY = timedelta(seconds=5)


def reported(
    namespace: Namespace,
    left: Mapping[str, Sequence[Object]],
    failures: list[str],
    unavailable: Sequence[str],
    now: datetime,
) -> Namespace:
    """Return the namespace with conditions that say what holds up its deletion."""
    finalizers = Counter(name for objects in left.values() for obj in objects for name in obj.metadata.finalizers)
    resources = ", ".join(f"{name} has {len(objects)} resource instances" for name, objects in sorted(left.items()))
    holders = ", ".join(f"{name} in {count} resource instances" for name, count in sorted(finalizers.items()))
    undiscovered = f"Discovery failed for some groups, {len(unavailable)} failing: {', '.join(unavailable)}"
    found = namespace.status.conditions
    for kind, problem, if_so, if_not, all_is_well in (
        (
            "DeletionDiscoveryFailure",
            undiscovered if unavailable else "",
            "DiscoveryFailed",
            "ResourcesDiscovered",
            "All resources were discovered",
        ),
        ("DeletionGroupVersionParsingFailure", "", "", "ParsedGroupVersions", "All API versions were understood"),
        (
            "DeletionContentFailure",
            "; ".join(failures),
            "ContentDeletionFailed",
            "ContentDeleted",
            "No deletion failed",
        ),
        ("ContentRemaining", resources, "SomeResourcesRemain", "ContentRemoved", "No content remains"),
        ("FinalizersRemaining", holders, "SomeFinalizersRemain", "ContentHasNoFinalizers", "No finalizer remains"),
    ):
        condition = NamespaceCondition(
            type=f"Namespace{kind}",
            status=str(bool(problem)),
            reason=if_so if problem else if_not,
            message=problem or all_is_well,
        )
        found = conditions.put(found, condition, now)
    return namespace.replace(status=namespace.status.replace(conditions=found))


def _is_terminating(namespace: Namespace) -> tuple[bool]:
    return (namespace.is_terminating,)


class NamespaceController(Controller[Namespace]):
    name = "namespace-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, Namespace)
        self._terminating = self.objects.index(_is_terminating)
        dynamic = context.informers.shared(DynamicInformers)
        dynamic.on_change(self._content_changed)
        dynamic.on_discovery.append(self._apis_changed)

    def _apis_changed(self) -> None:
        for namespace in self._terminating[True]:
            self.queue.add(namespace.key)

    def _content_changed(self, _: Resource[Object], old: Object | None, new: Object | None) -> None:
        obj = old or new
        namespace = self.objects.get(obj.metadata.namespace) if obj and not (old and new) else None
        if namespace and namespace.is_terminating:
            self.queue.add(namespace.key)

    async def reconcile(self, namespace: Namespace) -> Requeue | None:
        if not namespace.is_terminating or _FINALIZER not in namespace.spec.finalizers:
            return None
        discovery = await self.client.send_discovery()
        served = [each for each in discovery.served if each.resource.namespaced and "delete" in each.verbs]
        left: dict[str, Sequence[Object]] = {}
        failures = []
        # Pods go first and alone: they must not outlive the policies that confine them.
        for each in sorted(served, key=lambda each: each.resource.type is not Pod):
            try:
                if remaining := await self._empty(each, namespace.metadata.name):
                    left[each.resource.name] = remaining
            except ApiError as error:
                if error.code not in (404, 405):
                    failures.append(f"{each.resource.name}: {error}")
            if "pods" in left:
                break
        now = self.clock.now()
        # As upstream, it counts what remains only once the pods have gone.
        counted = {} if "pods" in left else left
        report = reported(namespace, counted, failures, discovery.unavailable, now)
        namespace = await self.client.patch_from(namespace, report, "status")
        # An API that cannot be asked may hold objects, which a later namespace of this name would inherit.
        if left or failures or discovery.unavailable:
            return Requeue(now + _RETRY) if failures or discovery.unavailable or "events" in left else None
        finalizers = tuple(name for name in namespace.spec.finalizers if name != _FINALIZER)
        await self.client.update(namespace.replace(spec=namespace.spec.replace(finalizers=finalizers)), "finalize")
        return None

    async def _empty(self, served: DiscoveredResource, namespace: str) -> Sequence[Object]:
        """Delete the namespace's objects of one resource, and return those that remain."""
        resource = served.resource
        present = (await self.client.list(resource, namespace)).items
        if all(obj.is_terminating for obj in present):
            return present
        if "deletecollection" in served.verbs:
            options = DeleteOptions(propagation_policy="Background")
            await self.client.send(Request("deletecollection", resource, namespace, deletion=options))
        else:
            for obj in present:
                await self.client.delete(obj, propagation="Background", of=resource)
        return (await self.client.list(resource, namespace)).items
