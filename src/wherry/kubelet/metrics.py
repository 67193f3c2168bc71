"""Writes a node's measurements for Prometheus and metrics-server, under the kubelet's names."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from wherry.api.types.core import Pod
from wherry.api.values import Json
from wherry.kubelet.container.state import statuses_of

# A metric's name after its subject, its type, where the summary has it, and what to divide that by.
_METRICS = (
    ("cpu_usage_seconds_total", "counter", "cpu", "usageCoreNanoSeconds", 10**9),
    ("memory_working_set_bytes", "gauge", "memory", "workingSetBytes", 1),
)


def kubelet_metrics(node: str, pods: Sequence[Pod]) -> str:
    running = [sum(bool(each.state.running) for each in statuses_of(pod.status)) for pod in pods]
    gauges = (
        ("kubelet_node_name", f'{{node="{node}"}}', 1),
        ("kubelet_running_pods", "", sum(map(bool, running))),
        ("kubelet_running_containers", '{container_state="running"}', sum(running)),
    )
    return "".join(f"# TYPE {name} gauge\n{name}{labels} {value}\n" for name, labels, value in gauges)


def resource_metrics(summary: Json) -> str:
    return "".join(f"{line}\n" for line in _lines(summary))


def _lines(summary: Json) -> Iterator[str]:
    # Names of pods and containers are DNS names, which need no escaping.
    pods = [('namespace="{namespace}",pod="{name}"'.format_map(pod["podRef"]), pod) for pod in summary["pods"]]
    containers = [(f'container="{each["name"]}",{labels}', each) for labels, pod in pods for each in pod["containers"]]
    for subject, members in (("node", [("", summary["node"])]), ("pod", pods), ("container", containers)):
        for name, kind, section, key, unit in _METRICS:
            yield f"# TYPE {subject}_{name} {kind}"
            for labels, stats in members:
                if key in stats.get(section, ()):
                    value = stats[section][key] / unit
                    time = _seconds(stats[section]["time"]) * 1000
                    yield f"{subject}_{name}{labels and f'{{{labels}}}'} {value} {time:.0f}"
    yield "# TYPE container_start_time_seconds gauge"
    for labels, stats in containers:
        yield f"container_start_time_seconds{{{labels}}} {_seconds(stats['startTime'])}"
    yield "# TYPE resource_scrape_error gauge"
    yield "resource_scrape_error 0"


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()
