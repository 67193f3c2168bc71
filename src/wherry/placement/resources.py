"""How much of each resource a pod asks for, in thousandths of a unit."""

from collections import Counter
from collections.abc import Callable, Mapping

from wherry.api.pods import is_sidecar
from wherry.api.quantity import Quantity
from wherry.api.types.core import Pod, ResourceRequirements


def in_milli(amounts: Mapping[str, Quantity]) -> dict[str, int]:
    return {name: amount.milli for name, amount in amounts.items()}


def requests(pod: Pod) -> dict[str, int]:
    """The most that it needs at any time, overhead included."""
    return dict(_peak(pod, lambda resources: resources.requests) + Counter(in_milli(pod.spec.overhead)))


def limits(pod: Pod) -> dict[str, int]:
    """Overhead counts only for a resource that has a limit."""
    overhead = in_milli(pod.spec.overhead)
    return {name: amount + overhead.get(name, 0) for name, amount in _peak(pod, lambda r: r.limits).items()}


def _peak(pod: Pod, read: Callable[[ResourceRequirements], Mapping[str, Quantity]]) -> Counter[str]:
    """Init containers run one at a time, each beside the sidecars that started before it."""
    running: Counter[str] = Counter()
    while_starting: Counter[str] = Counter()
    for container in pod.spec.init_containers:
        with_it = running + Counter(in_milli(read(container.resources)))
        while_starting |= with_it
        if is_sidecar(container):
            running = with_it
    for container in pod.spec.containers:
        running.update(in_milli(read(container.resources)))
    of_whole_pod = in_milli(read(pod.spec.resources)) if pod.spec.resources else {}
    return Counter(dict(running | while_starting) | of_whole_pod)
