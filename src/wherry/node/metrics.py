"""Writes a node's summary in the Prometheus form that metrics-server reads."""

from collections.abc import Iterator
from datetime import datetime

from wherry.api.values import Json

# A metric's name after its subject, its type, where the summary has it, and what to divide that by.
_METRICS = (
    ("cpu_usage_seconds_total", "counter", "cpu", "usageCoreNanoSeconds", 10**9),
    ("memory_working_set_bytes", "gauge", "memory", "workingSetBytes", 1),
)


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
                    value, time = stats[section][key] / unit, _seconds(stats[section]["time"]) * 1000
                    yield f"{subject}_{name}{labels and f'{{{labels}}}'} {value} {time:.0f}"
    yield "# TYPE container_start_time_seconds gauge"
    for labels, stats in containers:
        yield f"container_start_time_seconds{{{labels}}} {_seconds(stats['startTime'])}"
    yield "# TYPE resource_scrape_error gauge"
    yield "resource_scrape_error 0"


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()
