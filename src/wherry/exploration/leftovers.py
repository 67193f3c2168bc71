"""Finds what a deletion leaves behind even without a fault, which no comparison of runs can show."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from wherry.exploration.findings import Finding, Reason, is_ignored, subject_of
from wherry.plans.recording import Change, Key, Recording

_KEPT_BY_CUSTOM = ("PersistentVolumeClaim", "PersistentVolume")  # Kubernetes' own controllers keep them too.


def leftovers(recording: Recording, ignored: Sequence[str]) -> list[Finding]:
    step = len(recording.steps)
    found = [*_stuck(recording), *_left(recording)]
    return [Finding(reason, step, text, subject_of(key)) for reason, key, text in found if not is_ignored(ignored, key)]


def _living(recording: Recording) -> list[Change]:
    """Return the latest change of each object that has changed in the run and still exists."""
    latest = {change.uid: change for change in recording.changes}
    return [change for change in latest.values() if change.action != "delete"]


def _metadata(recording: Recording, key: Key) -> dict[str, Any]:
    content = recording.checkpoints[len(recording.steps)].objects.get(key)
    return json.loads(content)["metadata"] if content else {}


def _stuck(recording: Recording) -> Iterator[tuple[Reason, Key, str]]:
    own = {name for change in recording.changes if change.writer == "operator" for name in change.added_finalizers}
    for change in _living(recording):
        finalizers = _metadata(recording, change.key).get("finalizers", ()) if change.is_terminating else ()
        if holding := sorted(own.intersection(finalizers)):
            yield (
                "Stuck",
                change.key,
                f"{subject_of(change.key)} is stuck in its deletion, held by {', '.join(holding)}",
            )


def _left(recording: Recording) -> Iterator[tuple[Reason, Key, str]]:
    """Yield what the operator has made for an object of the test's that is gone, as its name or a label shows."""
    living = {change.uid: change for change in _living(recording)}
    creations = [change for change in recording.changes if change.action == "create"]
    names_in_use = {change.key.name for change in creations if change.writer == "test" and change.uid in living}
    for parent in creations:
        if parent.writer != "test" or parent.uid in living or parent.key.name in names_in_use:
            continue
        ends = (each for each in recording.changes if each.is_terminating or each.action == "delete")
        deletion = next(each.revision for each in ends if each.uid == parent.uid)
        for child in creations:
            is_from_then = child.writer == "operator" and parent.revision < child.revision < deletion
            if not is_from_then or child.uid not in living or living[child.uid].owners:
                continue
            if child.key.kind not in _KEPT_BY_CUSTOM and _is_named_after(recording, child.key, parent.key.name):
                yield (
                    "Left",
                    child.key,
                    f"{subject_of(child.key)} is left after the deletion of {subject_of(parent.key)}",
                )


def _is_named_after(recording: Recording, key: Key, name: str) -> bool:
    labels = _metadata(recording, key).get("labels", {})
    return name in labels.values() or bool(re.search(rf"(^|[-.]){re.escape(name)}($|[-.])", key.name))
