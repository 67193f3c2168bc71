"""Loads cases and manifests from files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tools.parity import DATA, Failure
from tools.parity.trees import Json, Loader
from wherry.frozen import replace

PATCH_TYPES = {
    "MERGE": "application/merge-patch+json",
    "STRATEGIC": "application/strategic-merge-patch+json",
    "JSONPATCH": "application/json-patch+json",
    "APPLY": "application/apply-patch+yaml",
}
VERBS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "EDIT", "WATCH", "CYCLE", *PATCH_TYPES]
ANY = 0  # The status of a step whose answer depends on the release. It is compared like any other.


@dataclass(frozen=True)
class Resource:
    """An entry of resources.yaml."""

    path: str = ""
    object: dict[str, Json] = field(default_factory=dict)
    shorthands: dict[str, str] = field(default_factory=dict)
    volatile: str = ""
    ready: dict[str, Json] = field(default_factory=dict)
    since: int = field(default=0, repr=False)


@dataclass(frozen=True)
class Step:
    verb: str
    target: str
    body: Json = None
    resource: Resource = field(default_factory=Resource)
    status: int | None = None  # None stands for any success.
    until: bool = False
    literal: bool = False  # A manifest: sent as it is, and any status will do.
    headers: dict[str, str] = field(default_factory=dict)
    user: str = ""
    groups: Sequence[str] = ()
    token: str | None = None
    expect: dict[str, Json] = field(default_factory=dict)
    says: str = ""  # Text that the error message or a warning must contain.
    within: float | None = None  # Seconds that the step may take.
    only: str = ""
    ignore: str = ""
    unordered: bool = False
    since: int = field(default=0, repr=False)  # The first minor version at which the case is played.


@dataclass(frozen=True)
class Case:
    file: Path
    name: str
    steps: list[Step]

    @property
    def since(self) -> int:
        """The first minor version that has all that it needs."""
        return max(max(step.since, step.resource.since) for step in self.steps)


def load_resources() -> dict[str, Resource]:
    resources = {}
    for alias, entry in yaml.load((DATA / "resources.yaml").read_text(), Loader).items():
        version, kind, plural, *cluster_scoped = entry.pop("is").split()
        scope, name = ("", "$u") if cluster_scoped else ("/namespaces/$ns", "x")
        minimal = {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **entry.pop("object", {})}
        resources[alias] = Resource(f"{api_root(version)}{scope}/{plural}", minimal, **entry)
    return resources


def api_root(version: str) -> str:
    return f"/apis/{version}" if "/" in version else f"/api/{version}"


def parse_step(entry: str | dict[str, Json], resources: dict[str, Resource]) -> list[Step]:
    (line, body), *options = ({entry: None} if isinstance(entry, str) else entry).items()
    if line == "PAUSE":
        return [Step(line, "", body)]
    parts = re.fullmatch(rf"(UNTIL )?({'|'.join(VERBS)}) ((/|[\w-]+).*?)(?: (\d\d\d|ANY))?", line)
    if not parts or (parts[4] != "/" and parts[4] not in resources):
        raise ValueError(f"unknown verb or resource in {line!r}")
    until, verb, target, alias, status = parts.groups()
    resource = resources.get(alias, Resource())
    step = Step(
        verb, target, body, resource, ANY if status == "ANY" else status and int(status), bool(until), **dict(options)
    )
    if verb == "GET" and body:
        return [replace(step, body=None, expect=body)]
    if verb != "CYCLE":
        return [step]
    name = (body or {}).get("name", resource.object["metadata"]["name"])
    cycle = [
        ("POST", alias, body),
        ("GET", f"{alias}/{name}", None),
        ("MERGE", f"{alias}/{name}", {"labels.patched": "1"}),
        ("EDIT", f"{alias}/{name}", {"labels.replaced": "1"}),
        ("GET", f"{alias}?fieldSelector=metadata.name={name}", None),
        ("DELETE", f"{alias}/{name}", None),
    ]
    return [replace(step, verb=verb, target=target, body=body) for verb, target, body in cycle]


def load(paths: list[Path]) -> tuple[list[Case], list[tuple[Path, Json]]]:
    """Read files and folders into cases and manifest documents."""
    resources = load_resources()
    cases: list[Case] = []
    manifests: list[tuple[Path, Json]] = []
    for path in paths:
        found = sorted(f for f in path.rglob("*") if f.suffix in (".yaml", ".yml", ".json") and f.is_file())
        for file in found if path.is_dir() else [path]:
            try:
                documents = [d for d in yaml.load_all(file.read_text(), Loader) if isinstance(d, dict)]
                if any("kind" in document or "apiVersion" in document for document in documents):
                    for document in documents:
                        items = document.get("items") if str(document.get("kind")).endswith("List") else None
                        manifests += [(file, item) for item in items or [document] if is_object(item)]
                    continue
                for name, entries in (pair for document in documents for pair in document.items()):
                    if not entries or not isinstance(entries, list):
                        raise ValueError(f"{name!r} is not a list of steps")
                    cases.append(Case(file, name, [s for entry in entries for s in parse_step(entry, resources)]))
            except (OSError, yaml.YAMLError, ValueError, TypeError, AttributeError) as error:
                raise Failure(f"{file} holds neither cases nor manifests: {error}") from error
    return cases, manifests


def is_object(node: Json) -> bool:
    shape = {"apiVersion": str, "kind": str, "metadata": dict}
    return isinstance(node, dict) and all(isinstance(node.get(key), kind) for key, kind in shape.items())
