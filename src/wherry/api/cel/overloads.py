"""How the libraries declare functions: a signature in CEL's own notation, beside the code and its cost."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from wherry.api.cel import types
from wherry.api.cel.costs import FLAT, CallCost
from wherry.api.cel.types import Type

PARAMETERS = ("A", "B")

_SIGNATURE = re.compile(r"(\.?)(\S+?)\((.*)\) -> (.+)")
_SHORT_NAMES = {"optional": "optional_type"} | {
    name.lower(): declared.name for name, declared in vars(types).items() if isinstance(declared, Type)
}


@dataclass(frozen=True, slots=True)
class Overload:
    name: str
    method: bool
    params: tuple[Type, ...]
    result: Type
    run: Callable[..., Any]  # Raises EvalError or ValueError.
    price: CallCost
    # Takes the arguments as far as they are literals, None otherwise, and raises ValueError to refuse the expression.
    vet: Callable[..., object] | None


def define(
    signature: str, run: Callable[..., Any], price: CallCost = FLAT, vet: Callable[..., object] | None = None
) -> Overload:
    """Declare a function, as in `size(list(A)) -> int`. A leading dot makes it a method of its first parameter."""
    match = _SIGNATURE.fullmatch(signature)
    assert match, signature
    dot, name, params, result = match.groups()
    return Overload(name, bool(dot), _types(params), _types(result)[0], run, price, vet)


def succeeds(parse: Callable[..., object]) -> Callable[..., bool]:
    """Turns a parser into its `isSomething` function."""

    def test(*args: object) -> bool:
        try:
            parse(*args)
        except ValueError:
            return False
        return True

    return test


def _types(text: str) -> tuple[Type, ...]:
    levels: list[list[Type]] = [[]]
    for word in re.findall(r"\w+|[()]", text):
        if word == "(":
            levels.append([])
        elif word == ")":
            params = tuple(levels.pop())
            levels[-1][-1] = Type(levels[-1][-1].name, params)
        else:
            levels[-1].append(Type(word if word in PARAMETERS else _SHORT_NAMES.get(word, word)))
    return tuple(levels[0])
