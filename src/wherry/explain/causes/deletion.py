"""Explains why a deleted object is still there."""

from collections.abc import Hashable, Sequence

from wherry.api import conditions
from wherry.api.subjects import Subject
from wherry.api.types.apiextensions import CustomResourceDefinition
from wherry.api.types.apiregistration import APIService
from wherry.api.types.core import Namespace, PersistentVolume, PersistentVolumeClaim, Pod
from wherry.api.types.objects import Object
from wherry.explain.causes import pods, storage
from wherry.explain.explanation import Explanation, trouble
from wherry.explain.inquiry import Inquiry, quoted
from wherry.explain.text import elapsed, listed


def _group_key(obj: Object) -> Hashable:
    return pods.group_key(obj) if isinstance(obj, Pod) else (obj.kind, obj.metadata.finalizers)


async def terminating(inquiry: Inquiry, obj: Object) -> Explanation:
    meta, now = obj.metadata, inquiry.now
    is_in_grace = bool(meta.deletion_timestamp and meta.deletion_timestamp > now)
    state = "is Terminating" if is_in_grace else f"has been Terminating for {elapsed(meta.deletion_timestamp, now)}"
    finalizers = [*meta.finalizers]
    if isinstance(obj, Namespace):
        if found := await _contents(inquiry, obj, state):
            return found
        finalizers += obj.spec.finalizers
    if isinstance(obj, Pod) and meta.deletion_grace_period_seconds:
        return await _stopping(inquiry, obj, state, is_in_grace)
    if not finalizers:
        return trouble(obj, "Terminating", state, "Wait, and ask again")
    state += f", held by the finalizer{'s' if len(finalizers) > 1 else ''} {listed(finalizers)}"
    if users := await _users(inquiry, obj):
        details = [f"It is still used by {listed(str(Subject.of(user)) for user in users)}."]
        causes = await inquiry.faults((user for user in users if user.is_terminating), _group_key)
        return trouble(obj, "InUse", state, "Delete what uses it, and it will go", details, causes)
    return trouble(obj, "Finalizer", state, _release(obj), quoted(await inquiry.warnings(obj)))


def _release(obj: Object) -> str:
    advice = "Check that the controller which owns the finalizer runs. If it is gone for good, skip its clean-up"
    if not obj.metadata.finalizers:
        return f"{advice} by removing it from spec.finalizers, through the finalize subresource"
    target = f"{obj.kind.lower()} {obj.metadata.name}"
    if obj.metadata.namespace:
        target += f" -n {obj.metadata.namespace}"
    return f"""{advice}: `kubectl patch {target} --type merge -p '{{"metadata":{{"finalizers":null}}}}'`"""


async def _users(inquiry: Inquiry, obj: Object) -> Sequence[Object]:
    """Return the objects that the built-in finalizers wait for."""
    finalizers = obj.metadata.finalizers
    if "foregroundDeletion" in finalizers:
        return await inquiry.dependents(obj)
    if isinstance(obj, PersistentVolumeClaim) and "kubernetes.io/pvc-protection" in finalizers:
        return [pod for pod in await storage.users(inquiry, obj) if pod.spec.node_name]
    if isinstance(obj, PersistentVolume) and (holder := obj.spec.claim_ref):
        return [*filter(None, [await inquiry.find(PersistentVolumeClaim, holder.name, holder.namespace)])]
    if isinstance(obj, CustomResourceDefinition):
        resource = await inquiry.resource(f"{obj.spec.group}/", obj.spec.names.kind)
        return (await inquiry.list(resource) if resource else None) or ()
    return ()


async def _contents(inquiry: Inquiry, namespace: Namespace, state: str) -> Explanation | None:
    said = [f"{each.type}: {each.message}" for each in namespace.status.conditions if each.status == "True"]
    left = [each for each in await inquiry.everything(namespace.metadata.name, is_needed=False) if each.is_terminating]
    causes = [*await inquiry.faults(left, _group_key)]
    if any("Failure" in each for each in said):
        apis = await inquiry.list(APIService) or ()
        causes += await inquiry.faults(
            api for api in apis if not conditions.is_true(api.status.conditions, "Available")
        )
    if not (causes or said):
        return None
    remedy = "Have someone who may read its contents remove what remains"
    return trouble(namespace, "ContentRemaining", f"{state}, and cannot go until it is empty", remedy, said, causes)


async def _stopping(inquiry: Inquiry, pod: Pod, state: str, is_in_grace: bool) -> Explanation:
    held = listed(pod.metadata.finalizers)
    disruption = conditions.find(pod.status.conditions, "DisruptionTarget")
    details = [
        f"It was deleted for {disruption.reason}: {disruption.message}" if disruption else "",
        held and f"The finalizer {held} holds it too.",
    ]
    if lost := await pods.lost_node(inquiry, pod):
        details.append("If the node is surely off, `kubectl delete pod --force` lets the pod go.")
        return trouble(pod, "NodeLost", f"{state}: its node cannot confirm that it has stopped", "", details, [lost])
    details += quoted(await inquiry.warnings(pod, "FailedKillPod", "FailedPreStopHook"))
    if events := await inquiry.warnings(pod, "FailedUnmount", "FailedUnprepareDynamicResources"):
        state += ": its node cannot release its volumes or devices"
        return trouble(
            pod, events[0].reason, state, "Mend the driver that its events name", [*details, *quoted(events)]
        )
    if is_in_grace:
        state += f": its containers have until {pod.metadata.deletion_timestamp} to stop"
        return trouble(pod, "Terminating", state, "Wait. To be quicker, have its program exit on SIGTERM", details)
    return trouble(
        pod, "Terminating", f"{state} past its grace period", f"Read the log of {pod.spec.node_name}", details
    )
