"""Treats a Deployment's ReplicaSets as its numbered revisions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from wherry.api.codecs import json
from wherry.api.counts import scaled
from wherry.api.ids import fingerprint
from wherry.api.managedfields.apply import LAST_APPLIED
from wherry.api.types.apps import Deployment, ReplicaSet, ReplicaSetSpec
from wherry.api.types.core import PodTemplateSpec
from wherry.api.types.meta import LabelSelector, ObjectMeta

HASH = "pod-template-hash"
REVISION = "deployment.kubernetes.io/revision"
EARLIER_REVISIONS = "deployment.kubernetes.io/revision-history"
DESIRED = "deployment.kubernetes.io/desired-replicas"
MAX_REPLICAS = "deployment.kubernetes.io/max-replicas"
ROLLBACK_TO = "deprecated.deployment.rollback.to"
_NOT_INHERITED = (LAST_APPLIED, REVISION, EARLIER_REVISIONS, DESIRED, MAX_REPLICAS, ROLLBACK_TO)
_MOST_EARLIER_REVISIONS = 200


def size(replica_set: ReplicaSet) -> int:
    return replica_set.spec.replicas or 0


def int_annotation(obj: Deployment | ReplicaSet, annotation: str) -> int | None:
    text = obj.metadata.annotations.get(annotation, "")
    return int(text) if text.isdecimal() and len(text) < 20 else None


def _without_hash(template: PodTemplateSpec) -> PodTemplateSpec:
    labels = {key: value for key, value in template.metadata.labels.items() if key != HASH}
    return template.replace(metadata=template.metadata.replace(labels=labels))


@dataclass(frozen=True)
class Rollout:
    deployment: Deployment
    sets: Sequence[ReplicaSet]  # The oldest first.

    @classmethod
    def of(cls, deployment: Deployment, sets: Sequence[ReplicaSet]) -> "Rollout":
        def age(each: ReplicaSet) -> tuple[str, int, str]:
            return str(each.metadata.creation_timestamp), int_annotation(each, REVISION) or 0, each.metadata.name

        return cls(deployment, sorted(sets, key=age))

    @cached_property
    def current(self) -> ReplicaSet | None:
        return next(filter(self.has_the_template, self.sets), None)

    def has_the_template(self, replica_set: ReplicaSet) -> bool:
        return _without_hash(replica_set.spec.template) == _without_hash(self.deployment.spec.template)

    @property
    def old(self) -> list[ReplicaSet]:
        return [each for each in self.sets if each is not self.current]

    @property
    def wanted(self) -> int:
        return self.deployment.spec.replicas or 0

    @property
    def surge(self) -> int:
        rolling = self.deployment.spec.strategy.rolling_update
        return scaled(rolling.max_surge, self.wanted, round_up=True) if rolling else 0

    @property
    def max_unavailable(self) -> int:
        """Return how many pods may be unavailable. With no surge it is at least one, or no rollout could begin."""
        rolling = self.deployment.spec.strategy.rolling_update
        if not rolling:
            return 0
        allowed = scaled(rolling.max_unavailable, self.wanted, round_up=False)
        return min(max(allowed, 0 if self.surge else 1), self.wanted)

    def sized(self, replica_set: ReplicaSet, replicas: int) -> ReplicaSet:
        """Return the ReplicaSet scaled, with the annotations by which later scaling is told from a rollout."""
        notes = {DESIRED: str(self.wanted), MAX_REPLICAS: str(self.wanted + self.surge)}
        return replica_set.replace(
            metadata=replica_set.metadata.replace(annotations={**replica_set.metadata.annotations, **notes}),
            spec=replica_set.spec.replace(replicas=replicas),
        )

    def as_current(self, replica_set: ReplicaSet) -> ReplicaSet:
        """Return the ReplicaSet with the highest revision and the Deployment's annotations."""
        deployment = self.deployment
        inherited = {k: v for k, v in deployment.metadata.annotations.items() if k not in _NOT_INHERITED}
        annotations = {**replica_set.metadata.annotations, **inherited}
        revision = max((int_annotation(each, REVISION) or 0 for each in self.old), default=0) + 1
        if (int_annotation(replica_set, REVISION) or 0) < revision:
            if REVISION in annotations:  # It has been rolled back to.
                earlier = [*filter(None, annotations.get(EARLIER_REVISIONS, "").split(",")), annotations[REVISION]]
                annotations[EARLIER_REVISIONS] = ",".join(earlier[-_MOST_EARLIER_REVISIONS:])
            annotations[REVISION] = str(revision)
        return replica_set.replace(
            metadata=replica_set.metadata.replace(annotations=annotations),
            spec=replica_set.spec.replace(min_ready_seconds=deployment.spec.min_ready_seconds),
        )

    def new_set(self, replicas: int) -> ReplicaSet:
        deployment, template = self.deployment, self.deployment.spec.template
        digest = fingerprint(json.encode([template, deployment.status.collision_count or 0]))
        labels = {**template.metadata.labels, HASH: digest}
        selector = deployment.spec.selector or LabelSelector()
        replica_set = ReplicaSet(
            metadata=ObjectMeta(
                name=f"{deployment.metadata.name[: 252 - len(digest)]}-{digest}",
                namespace=deployment.metadata.namespace,
                labels=labels,
                owner_references=(deployment.as_controller(),),
            ),
            spec=ReplicaSetSpec(
                selector=selector.replace(match_labels={**selector.match_labels, HASH: digest}),
                template=template.replace(metadata=template.metadata.replace(labels=labels)),
            ),
        )
        return self.sized(self.as_current(replica_set), replicas)

    def at_revision(self, revision: int) -> ReplicaSet | None:
        """Return the ReplicaSet of a revision. 0 stands for the one before the present."""
        by_revision = {int_annotation(each, REVISION) or 0: each for each in self.old}
        return by_revision.get(revision or max(by_revision, default=0))

    def rolled_back(self, to: ReplicaSet | None) -> Deployment:
        """Return the Deployment with a ReplicaSet's template and annotations, and without the request for them."""
        deployment = self.deployment
        annotations = {k: v for k, v in deployment.metadata.annotations.items() if k != ROLLBACK_TO}
        if to:
            annotations = {k: v for k, v in annotations.items() if k in _NOT_INHERITED}
            annotations |= {k: v for k, v in to.metadata.annotations.items() if k not in _NOT_INHERITED}
            deployment = deployment.replace(spec=deployment.spec.replace(template=_without_hash(to.spec.template)))
        return deployment.with_metadata(annotations=annotations)

    def beyond_history_limit(self) -> list[ReplicaSet]:
        """Return the empty old ReplicaSets that exceed `revisionHistoryLimit`."""
        limit = self.deployment.spec.revision_history_limit
        kept = sorted(
            (each for each in self.old if not each.is_terminating), key=lambda each: int_annotation(each, REVISION) or 0
        )
        return [
            each
            for each in kept[: 0 if limit is None else max(len(kept) - limit, 0)]
            if not (size(each) or each.status.replicas) and each.status.observed_generation >= each.metadata.generation
        ]
