"""Rewrites a run's objects so that they equal another run's wherever only made-up values differ.

A made-up value that stands for an object, such as a UID or an address, becomes that object's name. So a reference to
the wrong object still shows.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from wherry.plans.recording import Checkpoint, Key, Recording

Fields = dict[str, object]  # An object's single values, by their paths.
State = dict[Key, list[Fields]]  # Objects whose names were generated from one prefix share a key.

_UID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?")
_ADDRESS = re.compile(r"\b\d{1,3}(?:\.\d{1,3}){3}\b")
_GIVEN_ADDRESS = re.compile(rb'"(?:clusterIP|podIP)":"([\d.]+)"')
_WORD = re.compile(r"[a-z0-9][a-z0-9-]*")
_TOKEN_VOLUME = re.compile(r"kube-api-access-\w{5}")
# These tell how an object came to its state, or where it happened to land.
_INCIDENTAL = re.compile(
    r"metadata\.(name|uid|resourceVersion|generation|creationTimestamp|managedFields|deletionGracePeriodSeconds)"
    r"|metadata\.annotations\.(deployment\.kubernetes\.io/.*|deprecated\.daemonset\..*|.*/selected-node|.*/touch-dummy)"
    r"|spec\.nodeName|spec\.ports\[.*\]\.nodePort|spec\.healthCheckNodePort|status\.kopf"
)


class NamePattern(NamedTuple):
    """Names that the operator makes up itself."""

    resource: str
    prefix: str
    length: int


def name_patterns(one: Recording, other: Recording) -> set[NamePattern]:
    """Learn made-up names from two runs that should be alike, by pairing the objects that only one of them made."""
    ours, theirs = _operators_names(one), _operators_names(other)
    patterns = set()
    for resource in ours.keys() & theirs.keys():
        only_ours = [name for name in ours[resource] if name not in theirs[resource]]
        only_theirs = [name for name in theirs[resource] if name not in ours[resource]]
        if len(only_ours) == len(only_theirs):
            for pair in zip(only_ours, only_theirs, strict=True):
                prefix = _common_words(*pair)
                patterns |= {NamePattern(resource, prefix, len(name)) for name in pair}
    return patterns


def _common_words(one: str, other: str) -> str:
    """Return the whole words with which two names begin. What is made up may begin alike by chance."""
    ends = [separator.end() for separator in re.finditer(r"[-.]", one)]
    return max((one[:end] for end in ends if other.startswith(one[:end])), key=len, default="")


def _operators_names(recording: Recording) -> Mapping[str, list[str]]:
    normalizer = Normalizer(recording, ())
    names = defaultdict(list)
    for change in recording.changes:
        if change.action == "create" and change.writer == "operator":
            names[change.key.resource].append(normalizer.key(change.key).name)
    return names


class Normalizer:
    """Normalizes the objects of one run, as far as that has got."""

    def __init__(self, recording: Recording, patterns: Collection[NamePattern]) -> None:
        self._names: dict[str, str] = {}
        self._keys: dict[str, Key] = {}  # By UID.
        self._deleted_at: dict[str, int] = {}
        for change in recording.changes:
            key = self._keys[change.uid] = change.key
            if change.action == "delete":
                self._deleted_at[change.uid] = change.revision
            prefixes = [
                pattern.prefix
                for pattern in patterns
                if pattern.resource == key.resource
                and pattern.length == len(key.name)
                and key.name.startswith(pattern.prefix)
                and change.writer == "operator"
                and change.action == "create"
            ]
            # The pods of a StatefulSet have a prefix, but their names are not generated.
            if change.generate_name and len(key.name) == min(len(change.generate_name) + 5, 63):
                prefixes.append(change.generate_name)
            if prefixes:
                self._names[key.name] = f"{min(prefixes, key=len)}*"

    def _with_name_patterns(self, text: str) -> str:
        return _WORD.sub(lambda word: self._names.get(word[0], word[0]), text) if self._names else text

    def key(self, key: Key) -> Key:
        return _without_uids(key, self._names.get(key.namespace), self._names.get(key.name))

    def state(self, checkpoint: Checkpoint, wanted: Collection[Key]) -> State:
        """Return the objects of a checkpoint that have one of these normalized keys."""
        addresses = {
            address.decode(): f"<the address of {key.kind} {self.key(key).name}>"
            for key, content in checkpoint.objects.items()
            if key.resource in ("services", "pods")
            for address in _GIVEN_ADDRESS.findall(content)
        }
        state: State = defaultdict(list)
        resources = {key.resource for key in wanted}
        for key, content in checkpoint.objects.items():
            if key.resource in resources and (normal := self.key(key)) in wanted:
                text = self._with_name_patterns(content.decode())
                text = _UID.sub(lambda uid: self._holder(uid[0], checkpoint.revision), text)
                text = _ADDRESS.sub(lambda address: addresses.get(address[0], address[0]), text)
                text = _TOKEN_VOLUME.sub("kube-api-access-*", _TIME.sub("<a time>", text))
                obj = json.loads(text)
                state[normal].append(dict(_fields(obj, "", obj["metadata"].get("generation"))))
        return state

    def _holder(self, uid: str, revision: int) -> str:
        if not (key := self._keys.get(uid)):
            return "<a UID>"
        is_deleted = self._deleted_at.get(uid, revision + 1) <= revision
        name = re.sub(r"[^\w.*:-]", "?", self.key(key).name)  # It goes into JSON text.
        return f"<the UID of {'a deleted ' * is_deleted}{key.kind} {name}>"


@lru_cache(maxsize=4096)
def _without_uids(key: Key, namespace: str | None, name: str | None) -> Key:
    return key._replace(namespace=_UID.sub("*", namespace or key.namespace), name=_UID.sub("*", name or key.name))


def _fields(value: Any, path: str, generation: int | None) -> Iterator[tuple[str, object]]:
    """Yield the single values within a value. What is null or empty counts as absent."""
    if value is None or value == "" or _INCIDENTAL.fullmatch(path):
        return
    if isinstance(value, dict):
        for name, member in value.items():
            yield from _fields(member, f"{path}.{name}" if path else name, generation)
    elif isinstance(value, list):
        for label, item in _labelled(value, path):
            yield from _fields(item, f"{path}[{label}]", generation)
    elif path.endswith("observedGeneration"):
        yield path, "<the present generation>" if value == generation else "<an earlier generation>"
    else:
        yield path, value


def _labelled(items: list[Any], path: str) -> list[tuple[object, Any]]:
    """Label a list's items so that like ones are compared, whatever their order where that has no meaning."""
    for key in ("type", "name"):
        labels = [item.get(key) if isinstance(item, dict) else None for item in items]
        if all(isinstance(label, str) for label in labels) and len(set(labels)) == len(items):
            if path.endswith("conditions"):
                # Reasons and messages tell the way that was taken. An absent condition is as good as a false one.
                return [(item[key], item.get("status")) for item in items if item.get("status") != "False"]
            return list(zip(labels, items, strict=True))
    if path == "metadata.finalizers":
        return [(item, "present") for item in items]
    if path.startswith("status."):
        items = sorted(items, key=json.dumps)
    return list(enumerate(items))
