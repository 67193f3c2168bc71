"""What a fresh `Cluster` costs in a warm process, and how much faster than real time `advance` runs.

python -m benchmarks.embedded [--rounds 20] [--no-upstream]
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import tools.reference
from wherry import Cluster

WEB = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 6
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}
"""
HOURLY = """
apiVersion: batch/v1
kind: CronJob
metadata: {name: hourly}
spec:
  schedule: "@hourly"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: work, image: work}]}}}}
"""
DAY = 86400


def fresh_cluster():
    began = time.perf_counter()
    with Cluster() as cluster:
        took = time.perf_counter() - began
        assert cluster.get("serviceaccount", "default")
        assert len(cluster.list("nodes")) == 1
    return took


def upstream():
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        with tools.reference.control_plane(Path(folder)):
            return time.perf_counter() - began


def one_day(*manifests):
    """The first after the start, in which the start's events expire."""
    with Cluster(nodes=3, virtual_time=True, start="2025-01-01", apply=manifests) as cluster:
        began = time.perf_counter()
        cluster.advance(days=1)
        took = time.perf_counter() - began
        assert cluster.get("deployment", "web")["status"]["readyReplicas"] == 6
        for job in cluster.list("cronjobs"):
            assert job["status"]["lastSuccessfulTime"] == "2025-01-02T00:00:00Z"
    return took


def measure(title, rounds, work, *arguments):
    times = [1000 * work(*arguments) for _ in range(rounds)]
    print(f"{title:<42} {statistics.median(times):9.1f} ms  ({min(times):.1f} to {max(times):.1f})", flush=True)
    return statistics.median(times) / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--upstream", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()

    fresh_cluster()
    fresh = measure("A fresh Cluster()", options.rounds, fresh_cluster)
    if options.upstream:
        tools.reference.binaries()
        print(f"  ratio: {measure('Upstream, from start to ready', min(options.rounds, 3), upstream) / fresh:,.0f}")
    for title, manifests in (("A day on three quiet nodes", [WEB]), ("A day with an hourly CronJob", [WEB, HOURLY])):
        print(f"  times real time: {DAY / measure(title, options.rounds, one_day, *manifests):,.0f}")


if __name__ == "__main__":
    main()
