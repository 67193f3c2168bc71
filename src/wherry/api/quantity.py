"""Quantities such as `250m` and `1.5Gi`: exact numbers that remember how they are spelled."""

import re
from fractions import Fraction
from functools import lru_cache, total_ordering
from typing import Literal

Notation = Literal["decimal", "binary", "exponent"]

_NANO = 10**9
_LARGEST_BINARY = (2**63 - 1) * _NANO
_LONGEST_TEXT = 400
_LARGEST_EXPONENT = 1000
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_DECIMAL_SUFFIX = {exponent: suffix for suffix, exponent in _DECIMAL.items()}
_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_FORM = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?(?:[eE]([+-]?[0-9]+)|([KMGTPE]i)|([numkMGTPE]?))")


@total_ordering
class Quantity:
    """An immutable amount. Equality ignores the notation, and a sum takes that of its first non-zero term."""

    __slots__ = ("_text", "nanos", "notation")

    def __init__(self, nanos: int = 0, notation: Notation = "decimal", text: str | None = None) -> None:
        self.nanos = nanos
        self.notation: Notation = notation
        self._text = text

    @staticmethod
    def parse(text: str) -> "Quantity":
        """Parse a quantity, or raise ValueError. Anything finer than a billionth is rounded away from zero."""
        if len(text) > _LONGEST_TEXT:
            raise ValueError(f"a quantity has at most {_LONGEST_TEXT} characters")
        return _parse(text)

    @staticmethod
    def of(value: int, notation: Notation = "decimal") -> "Quantity":
        return Quantity(value * _NANO, notation)

    @staticmethod
    def of_milli(milli: int, notation: Notation = "decimal") -> "Quantity":
        return Quantity(milli * 10**6, notation)

    @property
    def value(self) -> int:
        """The amount in whole units, rounded away from zero."""
        return _divide_away_from_zero(self.nanos, _NANO)

    @property
    def milli(self) -> int:
        """The amount in thousandths, rounded away from zero."""
        return _divide_away_from_zero(self.nanos, 10**6)

    @property
    def is_whole(self) -> bool:
        return self.nanos % _NANO == 0

    def rounded_to_milli(self) -> "Quantity":
        return self if self.nanos % 10**6 == 0 else Quantity.of_milli(self.milli, self.notation)

    def __str__(self) -> str:
        if self._text is None:
            self._text = _spell(self.nanos, self.notation)
        return self._text

    def __repr__(self) -> str:
        return f"Quantity({str(self)!r})"

    def __float__(self) -> float:
        try:
            return self.nanos / _NANO
        except OverflowError:
            return float("inf") if self.nanos > 0 else float("-inf")

    def __bool__(self) -> bool:
        return self.nanos != 0

    def __hash__(self) -> int:
        return hash(self.nanos)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quantity) and self.nanos == other.nanos

    def __lt__(self, other: "Quantity") -> bool:
        return self.nanos < other.nanos

    def __add__(self, other: "Quantity") -> "Quantity":
        return Quantity(self.nanos + other.nanos, self.notation if self else other.notation)

    def __sub__(self, other: "Quantity") -> "Quantity":
        return Quantity(self.nanos - other.nanos, self.notation if self else other.notation)

    def __mul__(self, factor: int) -> "Quantity":
        return Quantity(self.nanos * factor, self.notation)


def _divide_away_from_zero(amount: int, unit: int) -> int:
    return -(-amount // unit) if amount > 0 else amount // unit


@lru_cache(maxsize=4096)
def _parse(text: str) -> Quantity:
    match = _FORM.fullmatch(text)
    if not match or not text or abs(int(match[4] or 0)) > _LARGEST_EXPONENT:
        raise ValueError(f"{text!r} is not a quantity: write a number with an optional suffix, such as 250m or 1.5Gi")
    sign, whole, fraction, exponent, binary, decimal = match.groups(default="")
    digits = (whole.lstrip("0") or "0") + fraction
    scale = (int(exponent) if exponent else _DECIMAL[decimal]) - len(fraction)
    amount = Fraction(10) ** (scale + 9) * int(digits) * 1024 ** _BINARY.index(binary)
    nanos = _divide_away_from_zero(amount.numerator, amount.denominator)
    signum = -1 if sign == "-" else 1
    if binary:
        return Quantity(signum * min(nanos, _LARGEST_BINARY), "binary" if nanos >= _NANO or not nanos else "decimal")
    # Kubernetes leaves a spelling such as `1.250` alone: its digits and scale are those of the canonical form.
    kept = scale % 3 == 0 and scale >= -9 and len(digits) <= 18 and digits[0] != "0" and not digits.endswith("000")
    return Quantity(signum * nanos, "exponent" if exponent else "decimal", text if kept else None)


def _spell(nanos: int, notation: Notation) -> str:
    if nanos == 0:
        return "0"
    if notation == "binary" and nanos % _NANO == 0 and abs(nanos) >= 1024 * _NANO:
        amount, power = nanos // _NANO, 0
        while amount % 1024 == 0 and power < len(_BINARY) - 1:
            amount, power = amount // 1024, power + 1
        return f"{amount}{_BINARY[power]}"
    amount, exponent = nanos, -9
    while amount % 1000 == 0 and (notation == "exponent" or exponent < 18):
        amount, exponent = amount // 1000, exponent + 3
    if notation == "exponent":
        return f"{amount}e{exponent}" if exponent else str(amount)
    return f"{amount}{_DECIMAL_SUFFIX[exponent]}"
