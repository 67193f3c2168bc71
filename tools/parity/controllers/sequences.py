"""Makes a sequence from a seed: a workload, and what then happens to it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from random import Random

from tools.parity.trees import Json

Changes = dict[str, Json]  # By dotted keys, as in a case.
Action = tuple[str, Json]  # The name of a method of `Scene`, and its argument.
_LONG = 3600  # No sequence lasts so many seconds.
_AMOUNTS = (0, 1, 2, "25%", "50%", "100%")
_CLAIM = {"storageClassName": "none", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
_FAILURE_RULES = (
    {"action": "Ignore", "onExitCodes": {"operator": "In", "values": [2]}},
    {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [3]}},
    {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
)


@dataclass(frozen=True)
class Sequence:
    kind: str  # A short name from resources.yaml.
    start: Changes
    actions: list[Action]


def _image(random: Random) -> Changes:
    return {"pod.containers": [{"name": "c", "image": f"app:{random.randint(1, 4)}"}]}


def _replicas(random: Random) -> Changes:
    return {"spec.replicas": random.randint(0, 5)}


def _min_ready(random: Random) -> Changes:
    return {"spec.minReadySeconds": random.choice((0, _LONG))}


def _history(random: Random) -> Changes:
    return {"spec.revisionHistoryLimit": random.randint(0, 2)}


def _paused(random: Random) -> Changes:
    return {"spec.paused": random.random() < 0.5}


def _suspended(random: Random) -> Changes:
    return {"spec.suspend": random.random() < 0.5}


def _deployment_strategy(random: Random) -> Changes:
    if random.random() < 0.3:
        return {"spec.strategy": {"type": "Recreate", "rollingUpdate": None}}
    surge = random.choice(_AMOUNTS)
    pace = {"maxSurge": surge, "maxUnavailable": random.choice(_AMOUNTS if surge else _AMOUNTS[1:])}
    return {"spec.strategy": {"type": "RollingUpdate", "rollingUpdate": pace}}


def _update_strategy(random: Random, pace: Json) -> Changes:
    if random.random() < 0.25:
        return {"spec.updateStrategy": {"type": "OnDelete", "rollingUpdate": None}}
    return {"spec.updateStrategy": {"type": "RollingUpdate", "rollingUpdate": pace}}


def _partition(random: Random) -> Changes:
    return _update_strategy(random, random.choice((None, *({"partition": number} for number in range(4)))))


def _daemon_strategy(random: Random) -> Changes:
    fields = random.sample(("maxSurge", "maxUnavailable"), 2)
    return _update_strategy(random, {fields[0]: 0, fields[1]: random.choice(_AMOUNTS[1:])})


def _ordinals(random: Random) -> Changes:
    return {"spec.ordinals": {"start": random.randint(0, 2)}}


def _retention(random: Random) -> Changes:
    """It never goes back to Retain, where wherry differs on purpose."""
    policy = dict.fromkeys(random.sample(("whenDeleted", "whenScaled"), random.randint(1, 2)), "Delete")
    return {"spec.persistentVolumeClaimRetentionPolicy": policy}


def _claims(random: Random) -> Changes:
    return {"spec.volumeClaimTemplates": [{"metadata": {"name": random.choice("de")}, "spec": _CLAIM}]}


def _parallel(_: Random) -> Changes:
    return {"spec.podManagementPolicy": "Parallel"}


def _parallelism(random: Random) -> Changes:
    return {"spec.parallelism": random.randint(0, 4)}


def _job_size(random: Random) -> Changes:
    """Only an Indexed Job can be resized, and the others must refuse it alike."""
    return dict.fromkeys(("spec.completions", "spec.parallelism"), random.randint(0, 4))


def _backoff_limit(random: Random) -> Changes:
    return {"spec.backoffLimit": random.randint(0, 4)}


def _job_start(random: Random) -> Changes:
    rules = random.sample(_FAILURE_RULES, random.randint(1, 3))
    changes: Changes = {"spec.parallelism": random.randint(1, 3)}
    if random.random() < 0.5:
        changes |= {"spec.completionMode": "Indexed", "spec.completions": random.randint(2, 5)}
        if random.random() < 0.5:
            changes["spec.backoffLimitPerIndex"] = random.randint(0, 2)
            changes["spec.maxFailedIndexes"] = random.choice((None, 0, 1))
            rules.append({"action": "FailIndex", "onExitCodes": {"operator": "In", "values": [4]}})
        if random.random() < 0.3:
            rule = random.choice(({"succeededCount": 2}, {"succeededIndexes": "1"}))
            changes["spec.successPolicy"] = {"rules": [rule]}
    elif random.random() < 0.7:
        changes["spec.completions"] = random.randint(0, 5)
    failure_handling = (
        {},
        {"spec.podFailurePolicy": {"rules": rules}},
        {"spec.podReplacementPolicy": "Failed"},
        {"pod.restartPolicy": "Never" if "spec.backoffLimitPerIndex" in changes else "OnFailure"},
    )
    return changes | random.choice(failure_handling)


def _concurrency(random: Random) -> Changes:
    return {"spec.concurrencyPolicy": random.choice(("Allow", "Forbid", "Replace"))}


def _job_history(random: Random) -> Changes:
    return {f"spec.{end}JobsHistoryLimit": random.randint(0, 2) for end in ("successful", "failed")}


Edit = Callable[[Random], Changes]


@dataclass(frozen=True)
class _Workload:
    edits: tuple[Edit, ...]  # One that stands twice is twice as likely.
    weights: Mapping[str, float]  # Of each action.
    always: tuple[Edit, ...] = ()  # What it starts with.
    at_start: tuple[Edit, ...] = ()  # What it may start with, and cannot change later.


_SERVING = {"edit": 8, "start": 12, "stop": 5, "start_lately": 1, "unready": 1, "fail": 1, "succeed": 0.3}
_SERVING |= {"delete": 1, "evict": 0.5, "relabel": 0.3, "quota": 0.5, "budget": 0.5, "recreate": 0.3}
_FINISHING = {"edit": 3, "start": 3, "stop": 4, "fail": 4, "succeed": 4, "delete": 1, "evict": 0.5, "restart": 0.5}
_SCALING = (_replicas, _replicas, _image, _min_ready)
_ROLLING = (_image, _image, _image, _min_ready, _history)
_WORKLOADS = {
    "deploy": _Workload((*_ROLLING, _replicas, _replicas, _paused, _deployment_strategy), _SERVING, (_replicas,)),
    "sts": _Workload(
        (*_ROLLING, _replicas, _replicas, _partition, _ordinals, _retention),
        _SERVING,
        (_replicas,),
        (_claims, _parallel),
    ),
    "ds": _Workload((*_ROLLING, _daemon_strategy), _SERVING | {"node": 2}),
    "rs": _Workload(_SCALING, _SERVING, (_replicas,)),
    "rc": _Workload(_SCALING, _SERVING, (_replicas,)),
    "job": _Workload(
        (_parallelism, _suspended, _suspended, _job_size, _backoff_limit), _FINISHING | {"quota": 0.4}, (_job_start,)
    ),
    "cronjob": _Workload(
        (_suspended, _concurrency, _job_history), {"edit": 2, "miss": 4, "succeed": 3, "fail": 2, "stop": 2}
    ),
}
_KINDS = ("deploy", "sts", "job", "ds", "deploy", "sts", "job", "ds", "deploy", "rs", "cronjob", "job", "rc")


def _start(workload: _Workload, random: Random) -> Changes:
    edits = (*dict.fromkeys(workload.edits), *workload.at_start)
    chosen = [edit for edit in edits if edit is not _job_size and random.random() < 0.4]
    return {key: value for edit in (*chosen, *workload.always) for key, value in edit(random).items()}


def _argument(action: str, workload: _Workload, random: Random) -> Json:
    match action:
        case "edit":
            return random.choice(workload.edits)(random)
        case "recreate":
            return _start(workload, random)
        case "quota":
            limited = random.choice(("pods", "pods", "count/replicasets.apps"))
            return random.choice(({limited: str(random.randint(0, 4))}, {}))
        case "budget":
            return {random.choice(("minAvailable", "maxUnavailable")): random.choice(_AMOUNTS)}
        case "node":
            return [random.randrange(3), random.choice(("usual", "usual", "unlabelled", "NoSchedule", "NoExecute"))]
        case "fail":
            return [random.randrange(6), random.randint(1, 4)]
    return random.randrange(6)


def generate(seed: int, length: int = 20) -> Sequence:
    """The kinds take turns, so that a few consecutive seeds cover them all."""
    random, kind = Random(seed), _KINDS[seed % len(_KINDS)]
    workload = _WORKLOADS[kind]
    start = _start(workload, random)
    names = random.choices(list(workload.weights), list(workload.weights.values()), k=length)
    actions = [(name, _argument(name, workload, random)) for name in names]
    if random.random() < 0.3:
        actions.append(("remove", random.choice(("Background", "Foreground", "Orphan"))))
    return Sequence(kind, start, actions)
