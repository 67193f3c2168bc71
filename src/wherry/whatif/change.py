"""`Change`: what someone wants to try, checked before any cluster is read."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from wherry.api import selectors
from wherry.api.errors import ApiError
from wherry.api.types.core import Node
from wherry.client import manifests
from wherry.client.manifests import Manifest, Source
from wherry.explain.text import suggestion
from wherry.frozen import Frozen

MOST_REPLICAS = 50_000
_KIND_AND_NAME = re.compile(r"([A-Za-z][A-Za-z0-9.-]*)/([^/\s]+)")
_FILE = re.compile(r".*\.(ya?ml|json)", re.IGNORECASE)


class Target(NamedTuple):
    kind: str  # As kubectl takes it.
    name: str
    namespace: str = ""


class Change(Frozen, kw_only=True):
    """Its parts are carried out in this order."""

    apply: Sequence[Manifest] = ()
    delete: Sequence[Target] = ()
    scale: Sequence[tuple[Target, int]] = ()
    drain: Sequence[str] = ()  # Here and in the next, the name of a node, or a selector of labels.
    lose: Sequence[str] = ()
    lose_each: str = ""  # `node`, or the key of a label.
    namespace: str = ""  # For the objects that name none.


def change_of(
    *,
    apply: Source = (),
    delete: Source = (),
    scale: Mapping[str, int] | None = None,
    drain: str | Iterable[str] = (),
    lose: str | Iterable[str] = (),
    lose_each: str = "",
    namespace: str = "",
) -> Change:
    """Raises ValueError, and ApiError for a manifest that cannot be read."""
    change = Change(
        apply=manifests.load(apply),
        delete=_deletions(delete),
        scale=[(_target(text), _replicas(text, count)) for text, count in (scale or {}).items()],
        drain=[drain] if isinstance(drain, str) else list(drain),
        lose=[lose] if isinstance(lose, str) else list(lose),
        lose_each=lose_each,
        namespace=namespace,
    )
    if not (change.apply or change.delete or change.scale or change.drain or change.lose or lose_each):
        raise ValueError("there is nothing to try. Apply, delete or scale something, or drain or lose a node")
    if not all(isinstance(text, str) and text.strip() for text in (*change.drain, *change.lose)):
        raise ValueError("a node is given by its name, or by a selector such as topology.kubernetes.io/zone=b")
    return change


def _target(text: str) -> Target:
    if not (found := _KIND_AND_NAME.fullmatch(text)):
        raise ValueError(f"an object is named as KIND/NAME, such as deployment/web, not {text!r}")
    return Target(found[1], found[2])


def _replicas(text: str, count: int) -> int:
    if type(count) is not int or not 0 <= count <= MOST_REPLICAS:
        raise ValueError(f"{text} can be scaled to a number from 0 to {MOST_REPLICAS:,}, not {count!r}")
    return count


def _deletions(source: Source) -> list[Target]:
    if isinstance(source, str) and _KIND_AND_NAME.fullmatch(source):
        if not _FILE.fullmatch(source) and not Path(source).exists():
            return [_target(source)]
    elif isinstance(source, list | tuple):
        return [target for part in source for target in _deletions(part)]
    return [target_of(manifest) for manifest in manifests.load(source)]


def target_of(manifest: Manifest) -> Target:
    content, metadata = manifest.content, manifest.content["metadata"]
    group = content["apiVersion"].rpartition("/")[0]
    name = metadata.get("name") or f"{metadata['generateName']}*"
    return Target(f"{content['kind']}.{group}".rstrip("."), str(name), str(metadata.get("namespace") or ""))


def nodes_named(texts: Iterable[str], nodes: Sequence[Node]) -> list[str]:
    """Raises ValueError for a text that matches no node."""
    names = [node.metadata.name for node in nodes]
    found: list[str] = []
    for text in texts:
        try:
            selector = None if text in names else selectors.parse_labels(text)
        except ApiError as error:
            raise ValueError(f"{text!r} is neither a node nor a selector: {error}") from None
        matching = (
            [node.metadata.name for node in nodes if selector.matches(node.metadata.labels)] if selector else [text]
        )
        if not matching:
            raise ValueError(f"no node has the name or the labels {text!r}.{suggestion(text, names)}")
        found += matching
    return list(dict.fromkeys(found))


def single_losses(unit: str, nodes: Sequence[Node]) -> list[str]:
    """Return each node's name, or a selector for each value of a label."""
    if unit in ("node", "nodes"):
        return [node.metadata.name for node in nodes]
    key = "topology.kubernetes.io/zone" if unit in ("zone", "zones") else unit
    values = sorted({node.metadata.labels[key] for node in nodes if key in node.metadata.labels})
    if not values:
        raise ValueError(f"no node has the label {key!r}. Lose each `node`, each `zone`, or each value of a label")
    return [f"{key}={value}" for value in values]
