"""Sums of resources, such as what a pod's containers ask for together."""

from collections.abc import Mapping
from typing import Literal

from wherry.api.pods import is_sidecar
from wherry.api.quantity import Quantity
from wherry.api.types.core import PodSpec

Amounts = Mapping[str, Quantity]


def added(first: Amounts, second: Amounts) -> Amounts:
    return {**first, **{name: first[name] + amount if name in first else amount for name, amount in second.items()}}


def _larger(first: Amounts, second: Amounts) -> Amounts:
    return {**first, **{name: max(first.get(name, amount), amount) for name, amount in second.items()}}


def of_containers(spec: PodSpec, side: Literal["requests", "limits"]) -> Amounts:
    """Return the most that a pod needs at any one time: init containers run in turn, and sidecars stay."""
    sidecars: Amounts = {}
    peak: Amounts = {}
    for container in spec.init_containers:
        running = added(sidecars, getattr(container.resources, side))
        peak = _larger(peak, running)
        if is_sidecar(container):
            sidecars = running
    total: Amounts = {}
    for container in spec.containers:
        total = added(total, getattr(container.resources, side))
    return _larger(added(total, sidecars), peak)
