"""`Subject`: the object that an explanation, a finding or a route is about, whether or not it exists."""

from typing import NamedTuple

from wherry.api.types.objects import Object


class Subject(NamedTuple):
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Object) -> "Subject":
        return cls(obj.kind, *obj.key)

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"
