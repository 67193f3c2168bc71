"""Quantities such as `250m` and `1.5Gi`."""

import operator
import re
from collections.abc import Callable
from typing import ClassVar

from wherry.api.cel import types
from wherry.api.cel.costs import SCAN
from wherry.api.cel.overloads import define, succeeds
from wherry.api.cel.values import INT_RANGE, compare
from wherry.api.quantity import Quantity

_PARTS = re.compile(r"[+-]?0*([0-9]*)\.?([0-9]*)(.*)")
_MOST_DIGITS = 18
# The most digits with which upstream still holds a binary quantity in an integer.
_MOST_BINARY_DIGITS = {"Ki": 11, "Mi": 8, "Gi": 5, "Ti": 2}


class _Written(Quantity):
    """A quantity that knows whether upstream would take it for an integer, which depends on how it was written."""

    __slots__ = ("scale",)
    cel_type: ClassVar = types.QUANTITY

    def __init__(self, quantity: Quantity, scale: int | None) -> None:
        super().__init__(quantity.nanos, quantity.notation)
        self.scale = scale  # The power of ten of its last digit. None if upstream holds it as a big decimal.


def _parse(text: str) -> _Written:
    quantity, parts = Quantity.parse(text), _PARTS.fullmatch(text)
    assert parts
    whole = parts[1] or "0"
    fraction = parts[2]
    suffix = parts[3]
    if suffix.endswith("i"):
        return _Written(quantity, 0 if not fraction and len(whole) <= _MOST_BINARY_DIGITS.get(suffix, 0) else None)
    exponent = int(suffix[1:]) if len(suffix) > 1 else len(str(Quantity.parse(f"1{suffix}").nanos)) - 10
    scale = exponent - len(fraction)
    return _Written(quantity, scale if len(whole + fraction) <= _MOST_DIGITS and scale >= -9 else None)


def _scale(quantity: Quantity) -> int | None:
    return (quantity if isinstance(quantity, _Written) else _parse(str(quantity))).scale


def _as_integer(quantity: Quantity) -> int:
    scale = _scale(quantity)
    if scale is None or scale < 0 or quantity.value not in INT_RANGE:
        raise ValueError(f"the quantity {quantity} is not written as a whole number that fits an int")
    return quantity.value


def _arithmetic(compute: Callable[[Quantity, Quantity], Quantity]) -> Callable[[Quantity, Quantity | int], Quantity]:
    def run(left: Quantity, right: Quantity | int) -> Quantity:
        right = _Written(Quantity.of(right), 0) if isinstance(right, int) else right
        result, scales = compute(left, right), [_scale(left), _scale(right)]
        if scales[0] is None or scales[1] is None:
            return _Written(result, None)
        scale = scales[0] if not right else scales[1] if not left else min(scales[0], scales[1])
        return _Written(result, scale if result.nanos // 10 ** (scale + 9) in INT_RANGE else None)

    return run


OVERLOADS = (
    define("quantity(string) -> quantity", _parse, SCAN),
    define("isQuantity(string) -> bool", succeeds(Quantity.parse), SCAN),
    define("sign(quantity) -> int", lambda quantity: compare(quantity.nanos, 0)),
    define(".isInteger(quantity) -> bool", succeeds(_as_integer)),
    define(".asInteger(quantity) -> int", _as_integer),
    define(".asApproximateFloat(quantity) -> double", float),
    define(".isLessThan(quantity, quantity) -> bool", operator.lt),
    define(".isGreaterThan(quantity, quantity) -> bool", operator.gt),
    define(".compareTo(quantity, quantity) -> int", compare),
    *(
        define(f".{name}(quantity, {other}) -> quantity", _arithmetic(compute))
        for name, compute in (("add", operator.add), ("sub", operator.sub))
        for other in ("quantity", "int")
    ),
)
