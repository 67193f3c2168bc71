"""The parts of an answer. These types are public."""

from dataclasses import dataclass
from typing import Any

from wherry.api.subjects import Subject
from wherry.explain.text import one_line, printable, sentence

# The worst comes first.
HARMFUL = (
    *("ControlPlaneLost", "VolumeDeleted", "NoEndpoints", "VolumeStranded", "PodLost", "Refused", "Preempted"),
    *("PodsPending", "PodsMissing", "RolloutStalled", "DrainBlocked", "DrainStalled", "DeletionStalled", "LossHurts"),
)
HARMLESS = (
    *("StillNeeded", "VolumeReleased", "VolumeCordoned", "FewerEndpoints", "Deleted"),
    *("PodsMoved", "PodsRestarted", "PodsRemoved", "PodsAdded"),
)


@dataclass(frozen=True)
class Finding:
    """One thing that happens to one object because of the change."""

    kind: str
    namespace: str
    name: str
    reason: str
    """One word for programs, such as `NoEndpoints`."""
    summary: str
    why: str
    losses: tuple[str, ...] = ()
    """With `lose_each`, the losses after which it happens."""

    @property
    def harmful(self) -> bool:
        return self.reason in HARMFUL

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "namespace": self.namespace,
            "name": self.name,
            "reason": self.reason,
            "summary": self.summary,
            "harmful": self.harmful,
            "why": self.why,
            "losses": list(self.losses),
        }


def finding(subject: Subject, reason: str, state: str, why: str) -> Finding:
    return Finding(*subject, reason, one_line(sentence(f"{subject} {state}")), printable(sentence(why)))


@dataclass(frozen=True)
class NotModelled:
    """Something of the real cluster that the copy lacks."""

    reason: str
    """One word for programs, such as `Webhook` or `Operator`."""
    summary: str
    bears_on_change: bool = False

    def to_dict(self) -> dict[str, Any]:
        return {"reason": self.reason, "summary": self.summary, "bearsOnChange": self.bears_on_change}


@dataclass(frozen=True)
class NodeLoad:
    """What a node's pods request, as shares of what it can allocate, before and after."""

    name: str
    cpu: tuple[float, float]
    memory: tuple[float, float]
    pods: tuple[int, int]

    def to_dict(self) -> dict[str, Any]:
        pairs = {"cpu": self.cpu, "memory": self.memory, "pods": self.pods}
        return {"name": self.name} | {key: {"before": pair[0], "after": pair[1]} for key, pair in pairs.items()}
