"""Takes the chance out of a Python operator: random numbers, and the order of tasks and threads in a set."""

import itertools
import os
import random
import sys
from functools import partial
from typing import Any

_urandom, _seed_generator = os.urandom, random.Random.seed
_seeds: list[str] = []  # Empty in a run that has none.
_streams: dict[str, random.Random] = {}
_numbers = itertools.count(1)


def install(*hashed_in_order: type) -> None:
    vars(os).update(urandom=partial(_random_bytes))
    vars(random).update(_urandom=os.urandom)
    setattr(random.Random, "seed", _seed)  # noqa: B010
    for cls in hashed_in_order:
        setattr(cls, "__hash__", _number)  # noqa: B010


def seed(text: str) -> None:
    _seeds.append(text)
    random.seed(text)
    os.register_at_fork(after_in_child=_seeds.clear)


def _random_bytes(count: int) -> bytes:
    """Serve each module from a stream of its own, so that it does not matter which the launcher has imported."""
    if not _seeds:
        return _urandom(count)
    caller = sys._getframe(1).f_globals.get("__name__", "")
    if caller not in _streams:
        _streams[caller] = random.Random(f"{_seeds[0]} {caller}")
    return _streams[caller].randbytes(count)


def _seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
    _seed_generator(generator, _random_bytes(32) if a is None else a, version)


def _number(instance: object) -> int:
    """Number objects as they are first hashed. Their usual hash is their address, which differs from run to run."""
    attributes = vars(instance)
    if "_wherry_hash" not in attributes:
        attributes["_wherry_hash"] = next(_numbers)
    return int(attributes["_wherry_hash"])
