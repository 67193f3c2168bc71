"""Quantities such as `250m` and `1.5Gi`."""

import operator

from wherry.api.cel.overloads import define, succeeds
from wherry.api.cel.prices import SCAN
from wherry.api.cel.values import INT_RANGE, compare
from wherry.api.quantity import Quantity


def _as_integer(quantity: Quantity) -> int:
    if not quantity.is_whole or quantity.value not in INT_RANGE:
        raise ValueError(f"the quantity {quantity} is not a whole number that fits an int")
    return quantity.value


OVERLOADS = (
    define("quantity(string) -> quantity", Quantity.parse, SCAN),
    define("isQuantity(string) -> bool", succeeds(Quantity.parse), SCAN),
    define("sign(quantity) -> int", lambda quantity: compare(quantity.nanos, 0)),
    define(".isInteger(quantity) -> bool", succeeds(_as_integer)),
    define(".asInteger(quantity) -> int", _as_integer),
    define(".asApproximateFloat(quantity) -> double", float),
    define(".isLessThan(quantity, quantity) -> bool", operator.lt),
    define(".isGreaterThan(quantity, quantity) -> bool", operator.gt),
    define(".compareTo(quantity, quantity) -> int", compare),
    define(".add(quantity, quantity) -> quantity", operator.add),
    define(".add(quantity, int) -> quantity", lambda quantity, count: quantity + Quantity.of(count)),
    define(".sub(quantity, quantity) -> quantity", operator.sub),
    define(".sub(quantity, int) -> quantity", lambda quantity, count: quantity - Quantity.of(count)),
)
