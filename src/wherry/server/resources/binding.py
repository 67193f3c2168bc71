"""Binding: gives a pod its node, once."""

from functools import partial
from typing import cast

from wherry.api import conditions, errors
from wherry.api.causes import FieldPath
from wherry.api.types.core import Binding, Pod, PodCondition
from wherry.api.types.objects import resource_of
from wherry.frozen import replace
from wherry.kinds.kind import Kind
from wherry.server.api import ApiServer
from wherry.server.call import Call, Outcome
from wherry.server.registry import Action
from wherry.server.resources.actions import admitted, success

_SUBJECT = replace(resource_of(Pod), plural="pods/binding")


def install(server: ApiServer) -> None:
    action = Action(Binding, partial(_bind, server))
    server.registry[Pod].actions["binding"] = action
    server.registry.add(Kind(Binding, verbs=("create",))).actions[""] = action


async def _bind(server: ApiServer, call: Call) -> Outcome:
    binding = cast(Binding, await admitted(server, call))
    meta, target = binding.metadata, binding.target
    if target.kind not in ("", "Node"):
        raise errors.invalid("", "Binding", meta.name, [FieldPath("target.kind").unsupported(target.kind, ["Node"])])
    if not target.name:
        raise errors.invalid("", "Binding", meta.name, [FieldPath("target.name").required()])

    def bound(pod: Pod) -> Pod:
        if meta.uid not in ("", pod.metadata.uid):
            raise errors.conflict(resource_of(Pod), meta.name, "the pod of that UID is gone")
        if meta.resource_version not in ("", pod.metadata.resource_version):
            raise errors.modified(resource_of(Pod), meta.name)
        for is_obstacle, why in (
            (pod.is_terminating, f"pod {meta.name} is being deleted, and cannot be assigned to a node"),
            (pod.spec.node_name, f'pod {meta.name} is already assigned to node "{pod.spec.node_name}"'),
            (pod.spec.scheduling_gates, f"pod {meta.name} still has scheduling gates"),
        ):
            if is_obstacle:
                raise errors.conflict(_SUBJECT, meta.name, why)
        scheduled = PodCondition(type="PodScheduled", status="True")
        metadata = pod.metadata.replace(annotations={**pod.metadata.annotations, **meta.annotations})
        status = pod.status.replace(conditions=conditions.put(pod.status.conditions, scheduled, server.clock.now()))
        if meta.labels and server.level.has("PodTopologyLabelsAdmission"):
            metadata = metadata.replace(labels={**metadata.labels, **meta.labels})
        if status.nominated_node_name and server.level.has("ClearingNominatedNodeNameAfterBinding"):
            status = status.replace(nominated_node_name="")
        return pod.replace(metadata=metadata, spec=pod.spec.replace(node_name=target.name), status=status)

    await server.pipeline.amend(server.registry[Pod], binding.key, bound, call, dry_run=call.request.dry_run)
    return success()
