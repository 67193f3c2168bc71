"""What one change costs in a cluster that has ten times as much of something.

python -m benchmarks.growth [--scale 1] [--changes 30] [ROW…]
"""

import argparse
import asyncio
import gc
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import NamedTuple

from wherry import AsyncCluster

HOSTNAME = "kubernetes.io/hostname"
ADMISSION = "admissionregistration.k8s.io/v1"
ELSEWHERE = [{"apiGroups": ["example.com"], "apiVersions": ["*"], "operations": ["*"], "resources": ["widgets"]}]


def resource(api_version, kind, name, labels=None, namespace=None, **rest):
    metadata = {"name": name, "labels": labels or {}} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **rest}


def pod_spec(cpu="1m", **spec):
    return {"containers": [{"name": "app", "image": "app:1", "resources": {"requests": {"cpu": cpu}}}], **spec}


def pod(name, app="web", **spec):
    return resource("v1", "Pod", name, {"tier": "shop", "app": app}, spec=pod_spec(**spec))


def deployment(app, replicas, **spec):
    labels = {"tier": "shop", "app": app}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(**spec)}
    whole = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return resource("apps/v1", "Deployment", app, spec=whole)


def service(app):
    return resource("v1", "Service", app, spec={"selector": {"tier": "shop", "app": app}, "ports": [{"port": 80}]})


def quota(name, namespace="default"):
    return resource("v1", "ResourceQuota", name, None, namespace, spec={"hard": {"pods": "1M", "requests.cpu": "1M"}})


def namespace(name):
    return resource("v1", "Namespace", name)


def budget(app):
    spec = {"selector": {"matchLabels": {"tier": "shop", "app": app}}, "minAvailable": 1}
    return resource("policy/v1", "PodDisruptionBudget", app, spec=spec)


def definition(name):
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    names = {"plural": f"{name}s", "kind": name.title()}
    spec = {"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]}
    return resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{name}s.example.com", spec=spec)


def webhook(name):
    config = {"service": {"namespace": "default", "name": name}}
    hook = {"name": f"{name}.example.com", "clientConfig": config, "rules": ELSEWHERE, "sideEffects": "None"}
    hook["admissionReviewVersions"] = ["v1"]
    return resource(ADMISSION, "ValidatingWebhookConfiguration", name, webhooks=[hook])


def policy(name):
    spec = {"matchConstraints": {"resourceRules": ELSEWHERE}, "validations": [{"expression": "true"}]}
    binding = {"policyName": name, "validationActions": ["Deny"]}
    return [
        resource(ADMISSION, "ValidatingAdmissionPolicy", name, spec=spec),
        resource(ADMISSION, "ValidatingAdmissionPolicyBinding", name, spec=binding),
    ]


def claim(name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    return resource("v1", "PersistentVolumeClaim", name, spec=spec)


def pod_with_volume(name):
    return [claim(name), pod(name, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}])]


def kept_apart(replicas):
    term = {"labelSelector": {"matchLabels": {"app": "apart"}}, "topologyKey": HOSTNAME}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return deployment("apart", replicas, affinity=affinity)


def served(count):
    return [deployment("web", count), service("web")]


def many(make):
    return lambda count: [make(f"x{number}") for number in range(count)]


async def add_and_delete_pod(cluster, name):
    await cluster.create(pod(name))
    await cluster.settle()
    await cluster.delete("pod", name)


async def add_pod_with_volume(cluster, name):
    await cluster.apply(pod_with_volume(name))


async def add_and_delete_definition(cluster, name):
    await cluster.create(definition(name))
    await cluster.settle()
    await cluster.delete("customresourcedefinition", f"{name}s.example.com")


async def list_the_last_kind(cluster, _):
    for _ in range(20):
        await cluster.list("x9s")


class Row(NamedTuple):
    title: str
    few: int
    fill: Callable
    change: Callable = add_and_delete_pod


ROWS = {
    "pods": Row("Pods", 200, lambda count: [deployment("other", count)]),
    "namespaces": Row("Namespaces", 50, many(namespace)),
    "quotas": Row("Quotas", 30, many(lambda name: [namespace(name), quota(name, name)])),
    "quota-pods": Row("Pods under one quota", 200, lambda count: [quota("all"), deployment("other", count)]),
    "budgets": Row("Disruption budgets", 50, many(budget)),
    "definitions": Row("Custom resource definitions", 30, many(definition)),
    "new-definition": Row("The same, for one more of them", 30, many(definition), add_and_delete_definition),
    "list": Row("The same, for 20 lists of one of them", 30, many(definition), list_the_last_kind),
    "webhooks": Row("Webhooks", 20, many(webhook)),
    "policies": Row("Admission policies", 20, many(policy)),
    "services": Row("Services that share a label", 50, many(service)),
    "endpoints": Row("Endpoints of the pod's Service", 200, served),
    "listed-endpoints": Row("The same, up to the most that Endpoints lists", 99, served),
    "volumes": Row("Volumes, for a pod with one more", 50, many(pod_with_volume), add_pod_with_volume),
    "pending": Row("Pods that no node has room for", 30, lambda count: [deployment("large", count, cpu="999")]),
    "anti-affinity": Row("Pods that wait on anti-affinity", 30, lambda count: [kept_apart(NODES + count)]),
}
NODES = 25


def flattened(manifests):
    return [one for each in manifests for one in (each if isinstance(each, list) else [each])]


async def costs(row, counts, changes):
    """For a cluster of each size, the median of the changes' CPU time with all that it does about them, in seconds.

    The clusters take turns, since a machine's speed can drift by half within a run.
    """
    async with AsyncExitStack() as stack:
        times = {}
        for count in counts:
            cluster = await stack.enter_async_context(AsyncCluster(nodes=NODES, virtual_time=True, seed=1))
            await cluster.apply(flattened(row.fill(count)))
            await cluster.settle(timeout=3600)
            times[cluster] = []
        gc.collect()
        for number in range(changes):
            for cluster, taken in times.items():
                began = time.process_time()
                await row.change(cluster, f"new{number}")
                await cluster.settle()
                taken.append(time.process_time() - began)
    return [sorted(taken)[changes // 2] for taken in times.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1, help="multiplies every count")
    parser.add_argument("--changes", type=int, default=30)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    options = parser.parse_args()
    print("| More of | From, to | One change takes | Ratio |\n| --- | --- | --- | --- |")
    for name in options.rows or ROWS:
        row = ROWS[name]
        few = max(round(row.few * options.scale), 1)
        small, large = (1000 * each for each in asyncio.run(costs(row, (few, 10 * few), options.changes)))
        cells = row.title, f"{few:,} to {10 * few:,}", f"{small:.1f} ms, and {large:.1f}", f"{large / small:.2f}"
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
