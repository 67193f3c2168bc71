"""Writes the kubelet's pages of metrics, under upstream's names."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

from wherry.api.types.core import Pod
from wherry.api.values import Json
from wherry.kubelet.container.state import statuses_of
from wherry.metrics import Values, counter, gauge, spelled

_NODE_NAME = gauge("kubelet_node_name", "The node's name.", "node")
_PODS = gauge("kubelet_running_pods", "Pods that have a running container.")
_CONTAINERS = gauge("kubelet_running_containers", "Containers, by their state.", "container_state")
_PROBES = counter(
    "prober_probe_total", "Results of probes.", "container", "namespace", "pod", "pod_uid", "probe_type", "result"
)
_STARTED = gauge("container_start_time_seconds", "When a container started.")
_SCRAPE_ERROR = gauge("resource_scrape_error", "Whether the measuring failed.")
# A metric, named after its subject, with where the summary has it and what to divide that by.
_RESOURCES = (
    (counter("cpu_usage_seconds_total", "CPU time."), "cpu", "usageCoreNanoSeconds", 10**9),
    (gauge("memory_working_set_bytes", "Memory without idle cache."), "memory", "workingSetBytes", 1),
)


def pod_counts(node: str, pods: Sequence[Pod]) -> Iterator[str]:
    states = [[each.state for each in statuses_of(pod.status)] for pod in pods]
    running = [sum(bool(state.running) for state in of_pod) for of_pod in states]
    exited = sum(bool(state.terminated) for of_pod in states for state in of_pod)
    yield _NODE_NAME.line(1, node)
    yield _PODS.line(sum(map(bool, running)))
    yield from _CONTAINERS.lines({("running",): sum(running), ("exited",): exited})


def probe_metrics(results: Sequence[tuple[Pod, Counter[tuple[str, str, str]]]]) -> Iterator[str]:
    """`results` counts each pod's probes, by container, kind and result."""
    samples: dict[Values, float] = {
        (container, *pod.key, pod.metadata.uid, kind, result): count
        for pod, counts in results
        for (container, kind, result), count in counts.items()
    }
    return _PROBES.lines(samples)


def resource_metrics(summary: Json) -> Iterator[str]:
    pods = [
        (spelled(("namespace", "pod"), (pod["podRef"]["namespace"], pod["podRef"]["name"])), pod)
        for pod in summary["pods"]
    ]
    containers = [
        (f"{spelled(['container'], [each['name']])},{labels}", each)
        for labels, pod in pods
        for each in pod["containers"]
    ]
    for subject, members in (("node", [("", summary["node"])]), ("pod", pods), ("container", containers)):
        for unnamed, section, key, unit in _RESOURCES:
            metric = unnamed._replace(name=f"{subject}_{unnamed.name}")
            yield metric.heading
            for labels, stats in members:
                if key in stats.get(section, ()):
                    value = stats[section][key] / unit
                    time = _seconds(stats[section]["time"]) * 1000
                    yield f"{metric.name}{labels and f'{{{labels}}}'} {value} {time:.0f}\n"
    yield _STARTED.heading
    for labels, stats in containers:
        yield f"{_STARTED.name}{{{labels}}} {_seconds(stats['startTime'])}\n"
    yield _SCRAPE_ERROR.line(0)


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()
