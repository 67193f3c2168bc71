"""Starts upstream and wherry in turn, puts the same load on each, and prints upstream's cost over wherry's."""

import argparse
import compileall
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import uvloop

import wherry
from benchmarks import embedded, subjects
from benchmarks.load.checks import BenchmarkError
from benchmarks.load.further import Workloads
from benchmarks.load.http import Endpoint
from benchmarks.load.tree import ProcessTree

CPU = "server_cpu_us_per_op"
# A title, its unit, the ratio aimed at, and where the figure is among the workloads' results.
ROWS = (
    ("Start to ready", "ms", 5, "start", "ms"),
    ("A fresh `Cluster()`, against upstream's start", "ms", 100, "start", "embedded_ms"),
    ("Memory when idle", "MiB", 5, "idle", "memory", "rss_mib"),
    ("Memory with 10,000 pods", "MiB", 5, "create", "memory", "rss_mib"),
    ("CPU for a create", "µs", 4, "create", CPU),
    ("CPU for a patch", "µs", 4, "patch", CPU),
    ("CPU for an apply that creates", "µs", 3, "apply", "create", CPU),
    ("CPU for an apply that changes", "µs", 3, "apply", "update", CPU),
    ("CPU for a get", "µs", 5, "get", CPU),
    ("CPU for a cached list of 10,000", "µs", 8, "list", "plain_cached", CPU),
    ("CPU for a cached list by label", "µs", 4, "list", "selector_cached", CPU),
    ("CPU for a watch event, with 100 watchers", "µs", 5, "watch", CPU),
    ("CPU for each pod of a rollout", "µs", 4, "rollout", CPU),
    ("Creates on 32 connections", "a second", 3, "create", "per_s"),
    ("p99 of a lone create", "ms", 1, "latency", "p99_ms"),
    ("CPU for a custom resource with CEL rules", "µs", None, "custom", CPU),
    ("CPU for a create in protobuf", "µs", None, "protobuf", CPU),
    ("CPU for each pod with anti-affinity and spread", "µs", None, "constrained", CPU),
)
WORKLOADS = ("idle", "create", "get", "list", "patch", "apply", "watch", "latency", "custom", "protobuf", "rollout")
WORKLOADS += ("constrained",)


async def load(kubeconfig, scale, workloads):
    bench = Workloads(Endpoint.from_kubeconfig(kubeconfig), ProcessTree(os.getpid()), scale, existing_nodes=False)
    return {name: await bench.run(name) for name in WORKLOADS if name in workloads}


def one_round(subject, options):
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        with subject(Path(folder)) as kubeconfig:
            start = 1000 * (time.perf_counter() - began)
            results = uvloop.run(load(kubeconfig, options.scale, options.only))
    fresh = (
        start if subject is subjects.upstream else 1000 * statistics.median(embedded.fresh_cluster() for _ in range(9))
    )
    return results | {"start": {"ms": start, "embedded_ms": fresh}}


def figure(results, path):
    return figure(results[path[0]], path[1:]) if path else results


def show(rows, theirs, ours):
    """Each figure is the median of the rounds. A ratio's spread is that of the rounds, taken in pairs."""
    print("| Work | Upstream | wherry | Ratio | Spread | Aim |\n| --- | --- | --- | --- | --- | --- |")
    for title, unit, aim, *path in rows:
        if path[0] in ours[0]:
            both = [[figure(each, path) for each in rounds] for rounds in (theirs, ours)]
            ratios = [b / a if unit == "a second" else a / b for a, b in zip(*both, strict=False)]
            cells = [
                f"{(middle := statistics.median(each)):,.{int(middle < 100)}f} {unit}" if each else "" for each in both
            ]
            cells += (
                [f"{statistics.median(ratios):.1f}", f"{min(ratios):.1f} to {max(ratios):.1f}"] if ratios else ["", ""]
            )
            print(f"| {title} | {' | '.join(cells)} | {aim or ''} |")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of every workload")
    parser.add_argument("--only", nargs="*", choices=WORKLOADS, default=WORKLOADS, metavar="WORKLOAD")
    parser.add_argument("--upstream", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    compileall.compile_dir(Path(wherry.__file__).parent, quiet=1)
    theirs, ours = [], []
    try:
        for _ in range(options.rounds):
            theirs += [one_round(subjects.upstream, options)] if options.upstream else []
            ours += [one_round(subjects.wherry, options)]
    except BenchmarkError as error:
        sys.exit(f"A wrong answer: {error}")
    show(ROWS, theirs, ours)


if __name__ == "__main__":
    main()
