"""Decides a StatefulSet's next step, and computes its status."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from wherry.api.pods import has_finished, is_ready
from wherry.api.types.apps import ControllerRevision, StatefulSet, StatefulSetStatus
from wherry.api.types.core import Pod
from wherry.controllers.statefulset import identity
from wherry.controllers.util import pods
from wherry.controllers.util.history import REVISION, template_in


class Step(NamedTuple):
    create: Sequence[Pod] = ()
    delete: Sequence[Pod] = ()
    # The pods whose turn has come to have their labels and the owners of their claims checked.
    to_check: Sequence[Pod] = ()
    pending: Sequence[Pod] = ()  # Those that may be waiting for a claim that is missing.


def revision_of(pod: Pod) -> str:
    return pod.metadata.labels.get(REVISION, "")


@dataclass(frozen=True)
class Replicas:
    stateful_set: StatefulSet
    pods: Mapping[int, Pod]  # By ordinal.
    current: ControllerRevision  # That of the last rollout to have finished.
    update: ControllerRevision
    now: datetime

    @cached_property
    def wanted(self) -> range:
        return identity.ordinals(self.stateful_set)

    @cached_property
    def to_update(self) -> range:
        rolling = self.stateful_set.spec.update_strategy.rolling_update
        return self.wanted[(rolling.partition or 0) if rolling else 0 :]

    @cached_property
    def available_from(self) -> dict[int, datetime]:
        seconds = self.stateful_set.spec.min_ready_seconds
        return {
            ordinal: moment
            for ordinal, pod in self.pods.items()
            if pod.status.phase == "Running" and (moment := pods.available_from(pod, seconds, self.now))
        }

    def _serves(self, ordinal: int) -> bool:
        moment = self.available_from.get(ordinal)
        return moment is not None and moment <= self.now and not self.pods[ordinal].is_terminating

    def _new_pod(self, ordinal: int) -> Pod:
        strategy = self.stateful_set.spec.update_strategy
        is_updated = ordinal in self.to_update
        if strategy.type == "RollingUpdate" and not strategy.rolling_update:  # The rollout's front is the partition.
            is_updated = ordinal >= self.wanted.start + self.stateful_set.status.current_replicas
        revision = self.update if is_updated else self.current
        template = template_in(revision.data) or self.stateful_set.spec.template
        return identity.new_pod(self.stateful_set, ordinal, template, revision.metadata.name)

    def _deleting(self, ordinals: Sequence[int]) -> list[Pod]:
        return [self.pods[each] for each in ordinals if not self.pods[each].is_terminating][: pods.MOST_AT_ONCE]

    def _is_stuck(self, ordinal: int) -> bool:
        return not identity.mounts_its_claims(self.stateful_set, self.pods[ordinal])

    def _pending(self, ordinals: Iterable[int]) -> list[Pod]:
        return [self.pods[ordinal] for ordinal in ordinals if self.pods[ordinal].status.phase == "Pending"]

    def steps(self) -> Iterator[Step]:
        """Yield what to do now. A step is taken only if those before it succeed."""
        condemned = sorted((ordinal for ordinal in self.pods if ordinal not in self.wanted), reverse=True)
        if self.stateful_set.spec.pod_management_policy == "Parallel":
            yield from self._steps_in_parallel(condemned)
        else:
            yield self._step_in_order(condemned)

    def _steps_in_parallel(self, condemned: list[int]) -> Iterator[Step]:
        """Go through the ordinals in batches that double, as upstream does, and only then delete surplus pods."""
        room = pods.MOST_AT_ONCE
        for power in range(len(self.wanted).bit_length()):
            batch = self.wanted[2**power - 1 : 2 ** (power + 1) - 1]
            missing = list(islice((ordinal for ordinal in batch if ordinal not in self.pods), room))
            present = [ordinal for ordinal in batch if ordinal in self.pods]
            ended = [ordinal for ordinal in present if has_finished(self.pods[ordinal])]
            alive = [ordinal for ordinal in present if not has_finished(self.pods[ordinal])]
            yield Step(
                create=list(map(self._new_pod, missing)),
                delete=self._deleting(ended),
                to_check=[self.pods[ordinal] for ordinal in alive],
                pending=self._pending(alive),
            )
            room -= len(missing)
            if not room or any(map(self._is_stuck, alive)):
                return
        yield Step(
            delete=self._deleting(condemned) or self._outdated(),
            to_check=[self.pods[ordinal] for ordinal in condemned],
        )

    def _step_in_order(self, condemned: list[int]) -> Step:
        to_check: list[Pod] = []
        for ordinal in self.wanted:
            if ordinal not in self.pods:
                return Step(create=[self._new_pod(ordinal)], to_check=to_check)
            if has_finished(self.pods[ordinal]):
                return Step(delete=self._deleting([ordinal]), to_check=to_check)
            if not self._serves(ordinal):
                return Step(to_check=to_check, pending=self._pending([ordinal]))
            to_check.append(self.pods[ordinal])
            if self._is_stuck(ordinal):
                return Step(to_check=to_check)
        if not condemned:
            return Step(delete=self._outdated(), to_check=to_check)
        last, *earlier = condemned
        may_go = self._serves(last) or all(map(self._serves, earlier))
        return Step(
            delete=self._deleting([last]) if may_go else (), to_check=to_check + [self.pods[each] for each in condemned]
        )

    def _outdated(self) -> list[Pod]:
        """Return the outdated pod with the highest ordinal, once all the pods above it are available."""
        if self.stateful_set.spec.update_strategy.type == "RollingUpdate":
            for ordinal in reversed(self.to_update):
                if ordinal in self.pods and revision_of(self.pods[ordinal]) != self.update.metadata.name:
                    return self._deleting([ordinal])
                if not self._serves(ordinal):
                    break
        return []

    def status(self, deleting: Sequence[Pod] = ()) -> StatefulSetStatus:
        """Compute the status. A pod that is about to be deleted no longer counts, so that its successor is updated.

        One that has ended still does, so that it comes back as it was.
        """
        leaving = {pod.key for pod in deleting if not has_finished(pod)}
        stateful_set, current, update = self.stateful_set, self.current.metadata.name, self.update.metadata.name
        revisions = [
            revision_of(pod) for pod in self.pods.values() if not pod.is_terminating and pod.key not in leaving
        ]
        ready = sum(pod.status.phase == "Running" and is_ready(pod) for pod in self.pods.values())
        is_rolling = stateful_set.spec.update_strategy.type == "RollingUpdate"
        if is_rolling and revisions.count(update) == ready == len(self.pods) == len(self.wanted):
            current = update
        return stateful_set.status.replace(
            observed_generation=stateful_set.metadata.generation,
            replicas=len(self.pods),
            ready_replicas=ready,
            available_replicas=sum(moment <= self.now for moment in self.available_from.values()),
            current_replicas=revisions.count(current),
            updated_replicas=revisions.count(update),
            current_revision=current,
            update_revision=update,
            collision_count=stateful_set.status.collision_count or 0,
        )
