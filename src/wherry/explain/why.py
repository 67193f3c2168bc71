"""Follows an object's owners, dependents and events to the root cause of its state."""

from collections.abc import Mapping
from datetime import datetime

from wherry.api.errors import ApiError
from wherry.api.pods import is_ready
from wherry.api.subjects import Subject
from wherry.api.types import admissionregistration, apiregistration, apps, autoscaling, batch, core, networking, policy
from wherry.api.types.objects import CustomObject, Object, Of
from wherry.client.base import Client
from wherry.explain.causes import (
    deletion,
    extensions,
    gateways,
    generic,
    ingresses,
    jobs,
    nodes,
    pods,
    policies,
    services,
    storage,
    workloads,
)
from wherry.explain.explanation import Explanation, healthy, trouble
from wherry.explain.inquiry import Examiner, Inquiry, LogReader
from wherry.frozen import replace

_EXAMINERS: Mapping[type[Object], Examiner] = {
    core.Node: nodes.node,
    apps.Deployment: workloads.deployment,
    apps.StatefulSet: workloads.stateful_set,
    apps.DaemonSet: workloads.daemon_set,
    apps.ReplicaSet: workloads.replica_set,
    core.ReplicationController: workloads.replica_set,
    batch.CronJob: jobs.cron_job,
    batch.Job: jobs.job,
    core.Pod: pods.pod,
    core.PersistentVolumeClaim: storage.claim,
    core.PersistentVolume: storage.volume,
    core.Service: services.service,
    networking.Ingress: ingresses.ingress,
    autoscaling.HorizontalPodAutoscaler: policies.autoscaler,
    policy.PodDisruptionBudget: policies.budget,
    core.ResourceQuota: policies.quota,
    apiregistration.APIService: extensions.api_service,
    admissionregistration.MutatingWebhookConfiguration: extensions.webhooks,
    admissionregistration.ValidatingWebhookConfiguration: extensions.webhooks,
    CustomObject: generic.anything,
}
_MOST_UNHEALTHY = 30


async def _examine(inquiry: Inquiry, obj: Object) -> Explanation:
    if obj.is_terminating:
        return await deletion.terminating(inquiry, obj)
    if isinstance(obj, CustomObject) and gateways.is_explained(obj):
        return await gateways.gateway_or_route(inquiry, obj)
    return await _EXAMINERS.get(type(obj), generic.anything)(inquiry, obj)


async def _examine_briefly(inquiry: Inquiry, obj: Object) -> Explanation:
    if not isinstance(obj, core.Pod):
        return await _examine(inquiry, obj)
    if pods.is_healthy(obj, inquiry.now) and not obj.is_terminating:
        return healthy(obj, "it is ready or complete")
    return trouble(obj, "Restarting" if is_ready(obj) else "NotReady", "is not healthy")


def for_verdicts(client: Client, now: datetime) -> Inquiry:
    """Return an inquiry that finds healthy just what `why` does, but spares the search for a pod's causes."""
    return Inquiry(client, now, _examine_briefly)


async def why(
    client: Client, resource: Of[Object], name: str, namespace: str, now: datetime, read_log: LogReader | None = None
) -> Explanation:
    """Explain an object, or raise ApiError if it is missing or forbidden. With `read_log`, a crash shows its log."""
    inquiry = Inquiry(client, now, _examine, read_log)
    try:
        obj = await client.get(resource, name, namespace)
    except ApiError as error:
        if error.code == 404 and (hint := await inquiry.suggestion(resource, name, namespace)):
            raise ApiError(404, f"{error}.{hint}", details=error.details) from None
        raise
    return await _report(inquiry, obj)


async def unhealthy(client: Client, now: datetime, read_log: LogReader | None = None) -> list[Explanation]:
    """Explain the first few unhealthy objects of the whole cluster. An owner stands for its dependents."""
    inquiry = Inquiry(client, now, _examine, read_log)
    ranks = {cls: rank for rank, cls in enumerate(_EXAMINERS)}
    candidates = [obj for obj in await inquiry.everything("") if type(obj) in ranks or obj.is_terminating]
    speakers = {obj.metadata.uid for obj in candidates if not isinstance(obj, core.Node)}
    found: list[Explanation] = []
    for obj in sorted(candidates, key=lambda obj: ranks.get(type(obj), len(ranks))):
        is_spoken_for = any(owner.uid in speakers for owner in obj.metadata.owner_references)
        if not is_spoken_for and not (report := await _report(inquiry, obj)).healthy:
            found.append(report)
        if len(found) == _MOST_UNHEALTHY:
            break
    return found


async def _report(inquiry: Inquiry, obj: Object) -> Explanation:
    inquiry.unreadable.clear()
    found = await inquiry.explain(obj)
    owners = await _owners(inquiry, obj)
    return replace(found, owners=owners, unreadable=tuple(inquiry.unreadable))


async def _owners(inquiry: Inquiry, obj: Object | None) -> tuple[Subject, ...]:
    owners: list[Subject] = []
    while obj and (owner := obj.controlled_by or next(iter(obj.metadata.owner_references), None)):
        resource = await inquiry.resource(owner.api_version, owner.kind)
        is_namespaced = not resource or resource.namespaced
        subject = Subject(owner.kind, obj.metadata.namespace if is_namespaced else "", owner.name)
        if subject in owners:
            break
        owners.append(subject)
        obj = await inquiry.find(resource, subject.name, subject.namespace) if resource else None
    return tuple(owners)
