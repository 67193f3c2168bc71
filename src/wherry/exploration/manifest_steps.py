"""The scenario of `wherry explore`, whose steps are files to apply or delete, and times to let pass."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from wherry.api import durations
from wherry.client import manifests
from wherry.client.base import ignoring
from wherry.cluster.cluster import Cluster

_Name = tuple[str, str, str]  # A kind, a name and a namespace, as `Cluster.delete` takes them.


class ManifestStep(NamedTuple):
    apply: Path | None = None
    delete: Sequence[_Name] = ()
    seconds: float = 0


def read(flags: Sequence[tuple[str, str]]) -> list[ManifestStep]:
    """Check the steps of a command line, before anything is started."""
    if not any(flag == "--step" for flag, _ in flags):
        raise ValueError("there is nothing for the operator to do. Give at least one --step FILE")
    steps = []
    for flag, value in flags:
        if flag == "--advance":
            steps.append(ManifestStep(seconds=_seconds(value)))
        elif not (loaded := manifests.load(Path(value))):
            raise ValueError(f"{value} has no objects")
        elif flag == "--step":
            steps.append(ManifestStep(apply=Path(value)))
        else:
            steps.append(ManifestStep(delete=_names(manifest.content for manifest in loaded)))
    return steps


def _seconds(duration: str) -> float:
    try:
        return durations.nanoseconds(duration) / durations.SECOND
    except ValueError as error:
        raise ValueError(f"--advance {duration}: {error}") from None


def take(cluster: Cluster, steps: Sequence[ManifestStep]) -> None:
    """Take the steps, and then delete what they have made and is still there, the latest first."""
    made: dict[_Name, None] = {}
    for step in steps:
        if step.apply:
            made |= dict.fromkeys(_names(cluster.apply(step.apply)))
        for name in step.delete:
            cluster.delete(*name)
            made.pop(name, None)
        if step.seconds:
            cluster.advance(seconds=step.seconds)
    for name in reversed(made):
        with ignoring("NotFound"):
            cluster.delete(*name)


def _names(objects: Iterable[Any]) -> list[_Name]:
    names = []
    for obj in objects:
        group, metadata = obj["apiVersion"].rpartition("/")[0], obj["metadata"]
        kind = f"{obj['kind']}.{group}".rstrip(".")
        names.append((kind, metadata.get("name", ""), metadata.get("namespace") or "default"))
    return names
