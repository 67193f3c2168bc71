"""Starts upstream and wherry in turn, puts the same load on each, and prints upstream's cost over wherry's."""

import argparse
import compileall
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import uvloop

import wherry
from benchmarks import embedded, plot, subjects
from benchmarks.load.checks import BenchmarkError
from benchmarks.load.further import Workloads
from benchmarks.load.http import Endpoint
from benchmarks.load.tree import ProcessTree
from tools.reference import VERSION

FRESH_CLUSTERS = 15
CPU = "server_cpu_us_per_op"
# A title, its unit, the ratio aimed at, and where the figure is among the workloads' results.
ROWS = (
    ("Start to ready", "ms", 8, "start", "ms"),
    ("A fresh `Cluster()`, against upstream's start", "ms", 200, "start", "embedded_ms"),
    ("Memory when idle", "MiB", 6, "idle", "memory", "rss_mib"),
    ("Memory with 10,000 pods", "MiB", 6, "create", "memory", "rss_mib"),
    ("CPU for a create, of like pods", "µs", 6, "create", CPU),
    ("CPU for a create, of unlike pods", "µs", 4, "unlike", CPU),
    ("CPU for a create in protobuf", "µs", 4, "protobuf", CPU),
    ("CPU for a patch", "µs", 7, "patch", CPU),
    ("CPU for an apply that creates", "µs", None, "apply", "create", CPU),
    ("CPU for an apply that changes", "µs", 7, "apply", "update", CPU),
    ("CPU for a get", "µs", 10, "get", CPU),
    ("CPU for a cached list of 10,000", "µs", 15, "list", "plain_cached", CPU),
    ("CPU for a cached list by label", "µs", 10, "list", "selector_cached", CPU),
    ("CPU for a watch event, with 100 watchers", "µs", 10, "watch", CPU),
    ("CPU for each pod of a rollout", "µs", 10, "rollout", CPU),
    ("Creates on 32 connections", "a second", 3, "create", "per_s"),
    ("p99 of a lone create", "ms", 2, "latency", "p99_ms"),
    ("CPU for a custom resource with CEL rules", "µs", None, "custom", CPU),
    ("CPU for each pod with anti-affinity and spread", "µs", None, "constrained", CPU),
)
WORKLOADS = ("idle", "create", "get", "list", "patch", "apply", "watch", "latency", "custom", "protobuf", "unlike")
WORKLOADS += ("rollout", "constrained")


async def load(kubeconfig, scale, workloads):
    bench = Workloads(Endpoint.from_kubeconfig(kubeconfig), ProcessTree(os.getpid()), scale, existing_nodes=False)
    return {name: await bench.run(name) for name in WORKLOADS if name in workloads}


def fresh_cluster():
    """In a process of its own, since all that the load has left in this one would slow the search for cycles."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return 1000 * statistics.median(process.submit(embedded.fresh_cluster).result() for _ in range(FRESH_CLUSTERS))


def one_round(subject, options):
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        with subject(Path(folder)) as kubeconfig:
            start = 1000 * (time.perf_counter() - began)
            results = uvloop.run(load(kubeconfig, options.scale, options.only))
    is_wherry = subject is subjects.wherry
    fresh = fresh_cluster() if is_wherry else start
    return results | {"start": {"ms": start, "embedded_ms": fresh}}


def figure(results, path):
    return figure(results[path[0]], path[1:]) if path else results


def ratios(unit, path, theirs, ours):
    """Return upstream's cost over wherry's, in each round."""
    pairs = [(figure(their, path), figure(our, path)) for their, our in zip(theirs, ours, strict=False)]
    return [our / their if unit == "a second" else their / our for their, our in pairs]


def show(rows, theirs, ours, newer=()):
    """Each figure is the median of the rounds. A ratio's spread is that of the rounds, taken in pairs."""
    headings = ["Work", "Upstream", "wherry", "Ratio", "Spread", "Aim", *["Against the newer one"] * bool(newer)]
    print(f"| {' | '.join(headings)} |\n|{' --- |' * len(headings)}")
    for title, unit, aim, *path in rows:
        if path[0] not in ours[0]:
            continue
        cells = [title]
        for rounds in (theirs, ours):
            middle = statistics.median(figure(each, path) for each in rounds) if rounds else None
            cells.append("" if middle is None else f"{middle:,.{int(middle < 100)}f} {unit}")
        found = ratios(unit, path, theirs, ours)
        cells += [f"{statistics.median(found):.1f}", f"{min(found):.1f} to {max(found):.1f}"] if found else ["", ""]
        cells.append(str(aim or ""))
        if newer:
            cells.append(f"{statistics.median(ratios(unit, path, newer, ours)):.1f}")
        print(f"| {' | '.join(cells)} |")


def draw(file, rivals, ours):
    """Plot the ratios against each rival, whose rounds are given by its name."""
    rows = [
        (title, *(statistics.median(ratios(unit, path, theirs, ours)) for theirs in rivals.values()))
        for title, unit, _, *path in ROWS
        if path[0] in ours[0]
    ]
    file.write_text(plot.svg(list(rivals), rows), encoding="utf-8")


def version_in(folder):
    return subprocess.check_output([folder / "kube-apiserver", "--version"], text=True).split()[-1].lstrip("v")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of every workload")
    parser.add_argument("--only", nargs="*", choices=WORKLOADS, default=WORKLOADS, metavar="WORKLOAD")
    parser.add_argument("--upstream", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--binaries", type=Path, metavar="FOLDER", help="also compare with the newer release in there")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the ratios, in SVG")
    options = parser.parse_args()
    if options.plot and not options.upstream:
        parser.error("--plot draws ratios, so it needs upstream")
    compileall.compile_dir(Path(wherry.__file__).parent, quiet=1)
    theirs, ours, newer = [], [], []
    try:
        for _ in range(options.rounds):
            theirs += [one_round(subjects.upstream, options)] if options.upstream else []
            ours += [one_round(subjects.wherry, options)]
            if options.binaries:
                newer += [one_round(partial(subjects.upstream, programs=options.binaries), options)]
    except BenchmarkError as error:
        sys.exit(f"A wrong answer: {error}")
    show(ROWS, theirs, ours, newer)
    if options.plot:
        draw(options.plot, {VERSION: theirs} | ({version_in(options.binaries): newer} if newer else {}), ours)


if __name__ == "__main__":
    main()
