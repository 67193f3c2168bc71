"""Gives a StatefulSet's pod its stable identity: its name, its labels and its claims."""

import re
from functools import lru_cache

from wherry.api.types.apps import StatefulSet
from wherry.api.types.core import PersistentVolumeClaim, PersistentVolumeClaimVolumeSource, Pod, PodTemplateSpec, Volume
from wherry.api.types.meta import ObjectMeta, OwnerReference
from wherry.controllers.util import pods
from wherry.controllers.util.history import REVISION

_NUMBERED = re.compile(r"(.*)-(0|[1-9][0-9]{0,9})")
# A claim goes at a scale-down because its pod owns it. So one whose pod is yet to be made has this annotation, with the
# StatefulSet's UID, by which it is found after a crash.
_AWAITS_POD = "wherry.dev/awaits-pod"


@lru_cache(maxsize=8192)
def split(name: str) -> tuple[str, int]:
    """Split a name into its stem and ordinal, as in `("web", 0)`. A name without an ordinal has no stem."""
    parts = _NUMBERED.fullmatch(name)
    return (parts[1], int(parts[2])) if parts else ("", -1)


def ordinal_of(pod: Pod) -> int:
    return split(pod.metadata.name)[1]


def ordinals(stateful_set: StatefulSet) -> range:
    spec = stateful_set.spec
    start = spec.ordinals.start if spec.ordinals else 0
    return range(start, start + (spec.replicas or 0))


def labelled(pod: Pod) -> Pod:
    identity = {
        "statefulset.kubernetes.io/pod-name": pod.metadata.name,
        "apps.kubernetes.io/pod-index": str(ordinal_of(pod)),
    }
    labels = pod.metadata.labels
    return pod if identity.items() <= labels.items() else pod.with_metadata(labels={**labels, **identity})


def new_pod(stateful_set: StatefulSet, ordinal: int, template: PodTemplateSpec, revision: str) -> Pod:
    pod = pods.from_template(template, stateful_set)
    name = f"{stateful_set.metadata.name}-{ordinal}"
    claimed = dict.fromkeys(claim.metadata.name for claim in stateful_set.spec.volume_claim_templates)
    volumes = [
        Volume(name=each, persistent_volume_claim=PersistentVolumeClaimVolumeSource(claim_name=f"{each}-{name}"))
        for each in claimed
    ]
    volumes += (volume for volume in pod.spec.volumes if volume.name not in claimed)
    spec = pod.spec.replace(hostname=name, subdomain=stateful_set.spec.service_name, volumes=tuple(volumes))
    return labelled(pod.replace(spec=spec).with_metadata(name=name, labels={**pod.metadata.labels, REVISION: revision}))


def new_claims(stateful_set: StatefulSet, pod: Pod) -> list[PersistentVolumeClaim]:
    selector = stateful_set.spec.selector
    return [
        PersistentVolumeClaim(
            metadata=ObjectMeta(
                name=f"{template.metadata.name}-{pod.metadata.name}",
                namespace=pod.metadata.namespace,
                labels={**template.metadata.labels, **(selector.match_labels if selector else {})},
                annotations=template.metadata.annotations,
                finalizers=template.metadata.finalizers,
                owner_references=_claim_owners(stateful_set, pod),
            ),
            spec=template.spec,
        )
        for template in stateful_set.spec.volume_claim_templates
    ]


def deletes_when_scaled(stateful_set: StatefulSet) -> bool:
    policy = stateful_set.spec.persistent_volume_claim_retention_policy
    return bool(policy and policy.when_scaled == "Delete")


def awaiting(claim: PersistentVolumeClaim, stateful_set: StatefulSet) -> PersistentVolumeClaim:
    if not deletes_when_scaled(stateful_set):
        return claim
    return claim.with_metadata(annotations={**claim.metadata.annotations, _AWAITS_POD: stateful_set.metadata.uid})


def not_awaiting(claim: PersistentVolumeClaim) -> PersistentVolumeClaim:
    return claim.with_metadata(annotations={k: v for k, v in claim.metadata.annotations.items() if k != _AWAITS_POD})


def awaited_from(claim: PersistentVolumeClaim) -> list[str]:
    """Return the UID of the StatefulSet that was about to make this claim's pod, if any was."""
    return [uid] if (uid := claim.metadata.annotations.get(_AWAITS_POD)) else []


def _claim_owners(stateful_set: StatefulSet, pod: Pod) -> tuple[OwnerReference, ...]:
    """Return the owners that the retention policy gives a claim. The garbage collector deletes it with them."""
    policy = stateful_set.spec.persistent_volume_claim_retention_policy
    if deletes_when_scaled(stateful_set) and ordinal_of(pod) not in ordinals(stateful_set):
        return (pod.as_controller(),)
    return (stateful_set.as_controller(),) if policy and policy.when_deleted == "Delete" else ()


def with_policy_owner(claim: PersistentVolumeClaim, stateful_set: StatefulSet, pod: Pod) -> PersistentVolumeClaim:
    """Return the claim with the owner that the retention policy asks for, unless something else controls it."""
    ours = (("StatefulSet", stateful_set.metadata.name), ("Pod", pod.metadata.name))
    others = tuple(owner for owner in claim.metadata.owner_references if (owner.kind, owner.name) not in ours)
    wanted = () if any(owner.controller for owner in others) else _claim_owners(stateful_set, pod)
    return claim.with_metadata(owner_references=others + wanted)


def without_unwanted_owners(claim: PersistentVolumeClaim, stateful_set: StatefulSet, pod: Pod) -> PersistentVolumeClaim:
    """Return the claim without the owners that the retention policy no longer asks for."""
    policy = stateful_set.spec.persistent_volume_claim_retention_policy
    deletes = {
        ("StatefulSet", stateful_set.metadata.name): policy and policy.when_deleted == "Delete",
        ("Pod", pod.metadata.name): deletes_when_scaled(stateful_set),
    }
    owners = claim.metadata.owner_references
    return claim.with_metadata(owner_references=tuple(o for o in owners if deletes.get((o.kind, o.name), True)))


def mounts_its_claims(stateful_set: StatefulSet, pod: Pod) -> bool:
    """Return whether the pod mounts every claim. One adopted from a StatefulSet with other templates may not."""
    mounted = {each.name: source.claim_name for each in pod.spec.volumes if (source := each.persistent_volume_claim)}
    names = (template.metadata.name for template in stateful_set.spec.volume_claim_templates)
    return all(mounted.get(name) == f"{name}-{pod.metadata.name}" for name in names)


def is_stale(claim: PersistentVolumeClaim, pod: Pod) -> bool:
    """Return whether the claim is being deleted, or belongs to an earlier pod of the same name."""
    return claim.is_terminating or any(
        (owner.kind, owner.name) == ("Pod", pod.metadata.name) and owner.uid != pod.metadata.uid
        for owner in claim.metadata.owner_references
    )
