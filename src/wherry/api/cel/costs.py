"""What a call costs: as charged for its actual arguments, and as estimated from their bounds."""

from collections.abc import Callable
from dataclasses import dataclass

from wherry.api.cel.types import Type
from wherry.api.cel.values import size_of

UNBOUNDED = 2**64 - 1


@dataclass(frozen=True, slots=True)
class SizeRange:
    """What is known of a value's size before evaluation."""

    size: int = UNBOUNDED
    declared: Type | None = None  # Set while the value is a variable or a part of one.
    item: "SizeRange | None" = None
    constant: object = None

    @staticmethod
    def of(declared: Type) -> "SizeRange":
        if declared.max_size is not None:
            return SizeRange(declared.max_size, declared)
        return SizeRange(UNBOUNDED if declared.name in ("string", "bytes", "list", "map") else 0, declared)

    def items(self) -> "SizeRange | None":
        """The size of a list's items or of a map's values."""
        if self.item is None and self.declared and self.declared.name in ("list", "map"):
            return SizeRange.of(self.declared.params[-1])
        return self.item

    def __or__(self, other: "SizeRange") -> "SizeRange":
        return SizeRange(max(self.size, other.size), item=either(self.item, other.item))


def either(one: SizeRange | None, other: SizeRange | None) -> SizeRange | None:
    return one | other if one and other else one or other


@dataclass(frozen=True, slots=True)
class CallCost:
    charge: Callable[..., int] | None = None  # Takes the arguments. None stands for a flat 1.
    estimate: Callable[..., int] = lambda *_: 1  # Takes their extents, as does `result`.
    result: Callable[..., SizeRange] | None = None


FLAT = CallCost()


def by_size(formula: Callable[..., int], result: Callable[..., SizeRange] | None = None) -> CallCost:
    """Make a cost that depends only on the sizes of the arguments."""
    return CallCost(
        lambda *values: formula(*map(size_of, values)),
        lambda *extents: formula(*(extent.size for extent in extents)),
        result,
    )


def scan(size: int) -> int:
    """Return the cost of reading this many characters."""
    return (size + 9) // 10


def bulk(size: int) -> int:
    """Return the extra cost of building a large value, which Kubernetes does not charge for."""
    return max(0, size - 10_000) // 10


def same_size(first: SizeRange, *_: SizeRange) -> SizeRange:
    return SizeRange(first.size)


SCAN = by_size(lambda size, *_: scan(size))
REWRITE = by_size(lambda size, *_: scan(size), same_size)
