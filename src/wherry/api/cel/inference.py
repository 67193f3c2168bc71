"""Solves for the unknown types in generic signatures and empty literals."""

from collections.abc import Iterator, Sequence
from itertools import count, islice

from wherry.api.cel.overloads import PARAMETERS, Overload
from wherry.api.cel.types import DYN, NULL, Type

MAX_TYPE_PARTS = 100

_NEVER_NULL = frozenset({"bool", "int", "uint", "double", "string", "bytes", "list", "map", "type"})


class TooComplexError(Exception):
    pass


def is_unknown(candidate: Type) -> bool:
    return candidate.name[0] == "?"


class Solver:
    def __init__(self) -> None:
        self._known: dict[str, Type] = {}
        self._trail: list[tuple[str, Type | None]] = []
        self._serial = count()

    def unknown(self) -> Type:
        return Type(f"?{next(self._serial)}")

    def resolve(self, subject: Type, default: Type | None = None) -> Type:
        """Return the type with all that is known filled in, and `default` for what is not."""
        if not subject.params and not is_unknown(subject):
            return subject
        if len(list(islice(self._parts(subject), MAX_TYPE_PARTS + 1))) > MAX_TYPE_PARTS:
            raise TooComplexError
        return self._fill(subject, default)

    def apply(self, overload: Overload, args: Sequence[Type]) -> Type | None:
        """Return the result type, if the overload takes these arguments."""
        fresh = {name: self.unknown() for name in PARAMETERS}
        if not self.match(args, [_instance(param, fresh) for param in overload.params]):
            return None
        return self.resolve(_instance(overload.result, fresh))

    def match(self, these: Sequence[Type], those: Sequence[Type]) -> bool:
        """Unify the types pair by pair. If any pair does not fit, nothing is learned."""
        self._trail.clear()
        if all(map(self._unify, these, those)):
            return True
        for name, earlier in reversed(self._trail):
            if earlier is None:
                del self._known[name]
            else:
                self._known[name] = earlier
        return False

    def _unify(self, one: Type, other: Type) -> bool:
        if is_unknown(other):
            return self._learn(other, one)
        if is_unknown(one):
            return self._learn(one, other)
        if "dyn" in (one.name, other.name):
            return True
        if NULL.name in (one.name, other.name):
            return _NEVER_NULL.isdisjoint((one.name, other.name))
        return one.name == other.name and all(map(self._unify, one.params, other.params))

    def _learn(self, unknown: Type, found: Type) -> bool:
        found, earlier = self.resolve(found), self._known.get(unknown.name)
        if found == self.resolve(unknown):
            return True
        if earlier is not None:
            if not self._unify(found, earlier):
                return False
            found = most_general(self.resolve(earlier), self.resolve(found))
        if unknown in self._parts(found):
            return earlier is not None
        self._trail.append((unknown.name, earlier))
        self._known[unknown.name] = found
        return True

    def _follow(self, subject: Type) -> Type:
        while subject.name in self._known:
            subject = self._known[subject.name]
        return subject

    def _parts(self, subject: Type) -> Iterator[Type]:
        pending = [subject]
        for part in pending:
            yield (known := self._follow(part))
            pending += known.params

    def _fill(self, subject: Type, default: Type | None) -> Type:
        subject = self._follow(subject)
        if is_unknown(subject):
            return default or subject
        params = tuple(self._fill(param, default) for param in subject.params)
        return subject if params == subject.params else Type(subject.name, params)


def most_general(one: Type, other: Type) -> Type:
    """Return the more general of two types that fit each other."""
    if DYN in (one, other):
        return DYN
    if one.name != other.name or one == other:
        return other if one == NULL else one
    return Type(one.name, tuple(map(most_general, one.params, other.params)))


def _instance(generic: Type, fresh: dict[str, Type]) -> Type:
    if generic.params:
        return Type(generic.name, tuple(_instance(param, fresh) for param in generic.params))
    return fresh.get(generic.name, generic)
