"""Decides how many replicas each ReplicaSet should have at the next step of a rollout."""

from wherry.api.types.apps import ReplicaSet
from wherry.controllers.deployment.revisions import DESIRED, MAX_REPLICAS, Rollout, int_annotation, size

Sizes = list[tuple[ReplicaSet, int]]


def _available(replica_set: ReplicaSet) -> int:
    """Count the available replicas. A status from before the last scale-down still counts pods that are leaving."""
    return min(replica_set.status.available_replicas, size(replica_set))


def was_scaled(rollout: Rollout) -> bool:
    return any(size(each) and int_annotation(each, DESIRED) not in (None, rollout.wanted) for each in rollout.sets)


def size_of_current(rollout: Rollout) -> int:
    """Return the largest size that `maxSurge` allows the current ReplicaSet."""
    present = size(rollout.current) if rollout.current else 0
    if not rollout.deployment.spec.strategy.rolling_update:
        return rollout.wanted
    room = rollout.wanted + rollout.surge - sum(map(size, rollout.sets))
    return min(present + max(room, 0), rollout.wanted)


def rolling(rollout: Rollout) -> Sizes:
    """Scale the current ReplicaSet up if there is room, or else the old ones down, unavailable pods first."""
    current = rollout.current
    assert current
    if (grown := size_of_current(rollout)) != size(current):
        return [(current, grown)]
    floor = rollout.wanted - rollout.max_unavailable
    removable = sum(map(size, rollout.old)) + _available(current) - floor
    serving_to_spare = sum(map(_available, rollout.sets)) - floor
    sizes = []
    for each in rollout.old:
        idle = max(min(size(each) - _available(each), removable), 0)
        serving = max(min(size(each) - idle, serving_to_spare), 0)
        removable = removable - idle
        serving_to_spare = serving_to_spare - serving
        if idle or serving:
            sizes.append((each, size(each) - idle - serving))
    return sizes


def rescaled(rollout: Rollout) -> Sizes:
    """Scale the active ReplicaSets in proportion, without advancing the rollout, after scaling or while paused."""
    in_use = [each for each in rollout.sets if size(each)]
    current = rollout.current
    wanted = rollout.wanted
    if len(in_use) < 2:
        only = in_use or ([current] if current else rollout.sets[-1:])
        # As upstream, one that has this size already keeps its annotations, and the rollout waits for more scaling.
        return [(each, wanted) for each in only if size(each) != wanted]
    if current and size(current) == _available(current) == int_annotation(current, DESIRED) == wanted:
        return [(each, 0) for each in in_use if each is not current]
    if not rollout.deployment.spec.strategy.rolling_update:  # As upstream, which shares out only a rolling update.
        return []
    total = sum(map(size, in_use))
    allowed = wanted + rollout.surge if wanted else 0
    left = allowed - total
    # The largest go first. Among equals, the newest gains first and the oldest loses first.
    ordered = sorted(in_use[::-1] if left > 0 else in_use, key=size, reverse=True)
    sizes = []
    for each in ordered:
        share = int(size(each) * allowed / (int_annotation(each, MAX_REPLICAS) or total) + 0.5) - size(each)
        change = 0
        if left:
            change = min(share, left) if left > 0 else max(share, left)
        left -= change
        sizes.append((each, size(each) + change))
    return [(ordered[0], max(sizes[0][1] + left, 0)), *sizes[1:]]
