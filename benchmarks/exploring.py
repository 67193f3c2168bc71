"""What one run of an operator's test costs, and how long a search takes.

python -m benchmarks.exploring [--rounds 10] [--budget 200] [-- ARGUMENTS OF `wherry explore`]

With arguments it times that search, such as one of a Go operator. Without, it searches the example operator.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import wherry

EXAMPLE = Path(__file__).parents[1] / "examples" / "operator"
BLOG = {"apiVersion": "example.com/v1", "kind": "Website", "metadata": {"name": "blog"}, "spec": {"image": "blog:1"}}


def scenario(cluster):
    command = ["kopf", "run", "--standalone", "--all-namespaces", EXAMPLE / "websites.py"]
    cluster.run(command, service_account="default/website-operator")
    cluster.apply(BLOG)
    cluster.patch("website", "blog", {"spec": {"replicas": 3}})
    assert cluster.get("website", "blog")["status"]["ready"] == 3
    cluster.delete("website", "blog")


def one_run():
    """With a crash, and the time for which a search watches the operator afterwards."""
    began = time.perf_counter()
    with wherry.Cluster(apply=EXAMPLE / "install.yaml", plan="crash after step 2") as cluster:
        scenario(cluster)
    return time.perf_counter() - began


def search(budget, arguments):
    if not arguments:
        return wherry.explore(scenario, apply=EXAMPLE / "install.yaml", budget=budget).to_dict()
    command = [sys.executable, "-m", "wherry", "explore", "--output", "json", "--budget", str(budget), *arguments]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--budget", type=int, default=200)
    parser.add_argument("arguments", nargs="*")
    options = parser.parse_args()
    if not options.arguments:
        first, _, *later = [one_run() for _ in range(options.rounds + 2)]
        print(f"A run of the example operator: {statistics.median(later):.2f} s, and the first {first:.2f} s")
    began = time.perf_counter()
    report = search(options.budget, options.arguments)
    took = time.perf_counter() - began
    print(f"A search: {report['runs']} runs in {took:.0f} s, with {len(report['failures'])} failures")


if __name__ == "__main__":
    main()
