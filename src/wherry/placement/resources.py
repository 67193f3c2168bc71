"""Totals a pod's requests and limits, in thousandths of a unit."""

from wherry.api.amounts import Amounts, added, of_containers
from wherry.api.types.core import Pod


def in_milli(amounts: Amounts) -> dict[str, int]:
    return {name: amount.milli for name, amount in amounts.items() if amount}


def requests(pod: Pod) -> dict[str, int]:
    """Return the most of each resource that the pod needs at any time, overhead included."""
    spec = pod.spec
    if not (spec.init_containers or spec.resources or spec.overhead):  # Most pods, and each is asked about often.
        total: dict[str, int] = {}
        for container in spec.containers:
            for name, amount in container.resources.requests.items():
                if milli := amount.milli:
                    total[name] = total.get(name, 0) + milli
        return total
    own = {**of_containers(spec, "requests"), **(spec.resources.requests if spec.resources else {})}
    return in_milli(added(own, spec.overhead))


def limits(pod: Pod) -> dict[str, int]:
    """Return the pod's limits. Overhead counts only for a resource that has a limit."""
    spec = pod.spec
    own = {**of_containers(spec, "limits"), **(spec.resources.limits if spec.resources else {})}
    return in_milli(added(own, {name: amount for name, amount in spec.overhead.items() if own.get(name)}))
