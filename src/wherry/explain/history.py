"""Shows the changes to an object that the API server still holds, each as a diff."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any, overload

from wherry.api.errors import ApiError
from wherry.api.requests import Query, Request, is_built_in_user
from wherry.api.subjects import Subject
from wherry.api.types.objects import CustomObject, Object, Of, resource_of
from wherry.api.values import Json
from wherry.client.base import Client
from wherry.clock import checkpoint
from wherry.explain.text import counted, one_line

_CONTEXT = 2
_FORGOTTEN = "Earlier changes are not retained in full: of those, the server keeps only people's latest."
_HEADINGS = {"person": "Changes by people", "controller": "Changes by controllers"}
_BUILT_IN_MANAGERS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet")


@dataclass(frozen=True)
class Change:
    revision: str
    action: str  # created, updated or deleted; or `existed`, for the state from before the first retained change.
    time: str
    user: str
    manager: str  # The program, as in `managedFields`.
    subresource: str
    diff: str  # Of the object as YAML.
    category: str = "person"  # Or `controller`, or `status` for a write that has changed nothing else.

    def to_dict(self) -> dict[str, str]:
        return dict(vars(self))

    def __str__(self) -> str:
        action = "last written" if self.action == "existed" else self.action
        heading = (
            f"Revision {self.revision}: {action}",
            f"({self.subresource})" if self.subresource else "",
            f"by {self.user}" if self.user else "",
            f"with {self.manager}" if self.manager else "",
            f"at {self.time}" if self.time else "",
        )
        return f"{' '.join(filter(None, heading))}\n{self.diff}".rstrip()


@dataclass(frozen=True, repr=False)
class History(Sequence[Change]):
    """An object's changes, oldest first. `str` gives text, and `to_dict` what `wherry history -o json` prints."""

    subject: Subject
    changes: tuple[Change, ...]
    has_gaps: bool = False  # Whether writes between its first changes may be missing.
    is_folded: bool = True  # Whether the text has people's changes first, and only counts the status writes.

    @overload
    def __getitem__(self, index: int) -> Change: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Change]: ...
    def __getitem__(self, index: int | slice) -> Change | Sequence[Change]:
        return self.changes[index]

    def __len__(self) -> int:
        return len(self.changes)

    @property
    def is_complete(self) -> bool:
        return self.changes[0].action == "created" and not self.has_gaps

    def of(self, category: str) -> list[Change]:
        return [change for change in self.changes if change.category == category]

    def to_dict(self) -> dict[str, Any]:
        return self.subject._asdict() | {"complete": self.is_complete, "changes": [each.to_dict() for each in self]}

    def __str__(self) -> str:
        heading = one_line(f"History of {self.subject}") + ("" if self.is_complete else f"\n{_FORGOTTEN}")
        if not self.is_folded:
            return "\n\n".join([heading, *map(str, self)])
        parts = [heading]
        for category, title in _HEADINGS.items():
            if changes := self.of(category):
                parts += [f"{title}\n{'-' * len(title)}", *map(str, changes)]
        if folded := self.of("status"):
            parts.append(
                f"Not shown: {counted(len(folded), 'status write')}. `wherry history --all` shows every change."
            )
        return "\n\n".join(parts)

    def __repr__(self) -> str:
        return f"<History of {self.subject}: {len(self)} changes>"


async def history(client: Client, resource: Of[Object], name: str, namespace: str) -> History:
    """Return the history of an object, even a deleted one. The caller needs the right to get the object."""
    resource = resource_of(resource)
    subject = Subject(resource.kind, (namespace or "default") if resource.namespaced else "", name)
    reply = await client.send(Request("get", resource, subject.namespace, name, query=Query(history=True)))
    if not isinstance(reply, CustomObject) or (reply.api_version, reply.kind) != ("wherry.dev/v1", "History"):
        raise ApiError(405, f"the server of {resource.name} keeps no history: only wherry's own API server does")
    versions = reply.body["versions"]
    changes: list[Change] = []
    old: Json = None
    before: list[str] = []
    for version in versions:
        if "before" in version:
            old, before = version["before"], _lines(version["before"])
        new, after = version["object"], _lines(version["object"])
        facts = (one_line(version[fact]) for fact in ("revision", "action", "time", "user", "manager", "subresource"))
        if (
            not changes or changes[-1].revision != version["revision"]
        ):  # The archive may have the first that is retained.
            diff = "" if version["action"] == "deleted" else "\n".join(_diff(before, after))
            changes.append(Change(*facts, diff=diff, category=_category(version, old, new)))  # type: ignore[misc]
        old, before = new, after
        await checkpoint()
    return History(subject, tuple(changes), has_gaps=any("before" in version for version in versions))


def _category(version: Mapping[str, Any], old: Json, new: Json) -> str:
    if old and new and (version["subresource"] == "status" or _without_status(old) == _without_status(new)):
        return "status"
    is_built_in = is_built_in_user(version["user"]) if version["user"] else version["manager"] in _BUILT_IN_MANAGERS
    return "controller" if is_built_in else "person"


def _without_status(obj: Mapping[str, Any]) -> Mapping[str, Any]:
    return {**_without_generation(obj), "status": None}


def _without_generation(obj: Mapping[str, Any]) -> Mapping[str, Any]:
    """Drop the generation, which would add a line to every diff and tell nothing."""
    return {**obj, "metadata": {key: value for key, value in obj["metadata"].items() if key != "generation"}}


def _lines(obj: Mapping[str, Any] | None) -> list[str]:
    from wherry.api.codecs import yaml

    text = yaml.encode(_without_generation(obj)).decode() if obj else ""
    return [*map(one_line, text.split("\n")[:-1])]


def _diff(before: Sequence[str], after: Sequence[str]) -> Iterator[str]:
    for hunk in SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT):
        if before:
            kind, old_start, _, new_start, _ = next(step for step in hunk if step[0] != "equal")
            yield f"@@ {_path(before, old_start) if kind == 'delete' else _path(after, new_start)}".rstrip()
        for kind, old_start, old_end, new_start, new_end in hunk:
            yield from (f"{' ' if kind == 'equal' else '-'} {line}" for line in before[old_start:old_end])
            if kind != "equal":
                yield from (f"+ {line}" for line in after[new_start:new_end])


def _path(lines: Sequence[str], index: int) -> str:
    """Return the path of keys above a line of YAML."""
    keys: list[str] = []
    depth = None
    for line in lines[index::-1]:
        text = line.lstrip(" -")
        indent = len(line) - len(text)
        if text and (depth is None or indent < depth):
            if depth is not None:
                keys.append(text.partition(":")[0])
            depth = indent
    return ".".join(reversed(keys))
