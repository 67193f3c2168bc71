"""How long `wherry what-if` takes to copy a live cluster and answer, and in how much memory.

python -m benchmarks.what_if [--nodes 500] [--pods 15000]
"""

import argparse
import os
import subprocess
import sys
import time

import wherry

REPLICAS, DEPLOYMENTS_OF_A_NAMESPACE = 15, 20


def application(namespace, name):
    metadata, labels = {"name": name, "namespace": namespace}, {"app": name}
    container = {
        "name": "app",
        "image": "app:1",
        "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}},
        "env": [{"name": f"SETTING_{number}", "value": name} for number in range(5)],
    }
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    specs = {
        ("apps/v1", "Deployment"): {"replicas": REPLICAS, "selector": {"matchLabels": labels}, "template": template},
        ("v1", "Service"): {"selector": labels, "ports": [{"port": 80}]},
        ("policy/v1", "PodDisruptionBudget"): {"selector": {"matchLabels": labels}, "maxUnavailable": 1},
    }
    return [
        {"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec} for (api, kind), spec in specs.items()
    ]


def fill(cluster, pods):
    for number in range(pods // REPLICAS):
        namespace = f"team-{number // DEPLOYMENTS_OF_A_NAMESPACE}"
        if not number % DEPLOYMENTS_OF_A_NAMESPACE:
            cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
        cluster.apply(application(namespace, f"app-{number}"))
    cluster.settle(timeout=3600)


def ask(kubeconfig, *flags):
    began = time.perf_counter()
    command = [sys.executable, "-m", "wherry", "what-if", "--kubeconfig", kubeconfig, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        headline = process.stdout.read().partition("\n")[0]
        _, _, usage = os.wait4(process.pid, 0)
    seconds, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    assert headline == "Nothing gets worse.", headline
    print(f"{' '.join(flags)}: {seconds:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MiB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=500)
    parser.add_argument("--pods", type=int, default=15_000)
    parser.add_argument("--lose-each", action="store_true", help="also try the loss of each node")
    options = parser.parse_args()
    with wherry.Cluster(nodes=options.nodes, virtual_time=True, bare=True) as cluster:
        fill(cluster, options.pods)
        ask(cluster.kubeconfig, "--drain", "node-1")
        if options.lose_each:
            ask(cluster.kubeconfig, "--lose-each", "node")


if __name__ == "__main__":
    main()
