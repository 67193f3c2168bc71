"""Sequences of requests, and how they are written in the format of the parity cases."""

from dataclasses import dataclass

from tools.parity.stateful.definitions import schema_of
from tools.parity.trees import Json, canonical

CHANGED = "Changed"  # The name of a column that only the changed definition has.
_COLUMN_TYPES = ("string", "integer", "number", "boolean", "date")
_TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}


@dataclass(frozen=True)
class Request:
    verb: str
    alias: str  # A short name of resources.yaml.
    body: Json = None
    subresource: str = ""
    query: str = ""
    after_change: bool = False  # Whether it is sent after the definition has changed.
    as_table: bool = False

    def line(self) -> str:
        """The request as the `change` of a deliberate difference sees it."""
        return " ".join(filter(None, (self.verb, self.subresource, canonical(self.body))))

    def entry(self, name: str, status: int | None = None) -> Json:
        """The step of a case that sends this request for the object `name`."""
        target = self.alias if self.verb == "POST" else "/".join(filter(None, (self.alias, name, self.subresource)))
        line = f"{self.verb} {target}{'?' if self.query else ''}{self.query}"
        if status and status >= 300:
            line += f" {status}"
        if self.as_table:
            return {line: None, "headers": _TABLE}
        if not isinstance(self.body, dict):
            return {line: self.body}
        body = {key: value for key, value in self.body.items() if key != "metadata"}
        metadata = self.body.get("metadata") or {}
        if self.verb == "POST":
            metadata = metadata | {"name": name}
        return {line: body | {f"metadata.{key}": value for key, value in metadata.items()}}


Sequence = tuple[Request, ...]


@dataclass(frozen=True)
class Batch:
    """Sequences for objects of one kind, which are played side by side."""

    sequences: tuple[Sequence, ...]
    versions: Json = None  # Of the definition, if the kind is a custom one.
    changed_versions: Json = None

    def creation(self) -> list[Json]:
        if not self.versions:
            return []
        return [{"POST crd": {"spec.versions": self.versions}, "only": "kind"}]

    def change(self) -> list[Json]:
        """The steps that change the definition, and wait until the server acts on the change."""
        if not self.changed_versions:
            return []
        first, *others = self.changed_versions
        columns = [{"name": CHANGED, "type": "string", "jsonPath": ".kind"}] + [
            {"name": f"{name} {each}", "type": each, "jsonPath": f".spec.{name}"}
            for name in schema_of(first)["properties"]["spec"].get("properties", ())
            for each in _COLUMN_TYPES
        ]
        versions = [first | {"additionalPrinterColumns": columns}, *others]
        return [
            {"MERGE crd/widgets.$u.example.com": {"spec.versions": versions}, "only": "kind"},
            {
                "UNTIL GET widget?labelSelector=none": {"columnDefinitions.1.name": CHANGED},
                "headers": _TABLE,
                "only": "kind",
            },
        ]
