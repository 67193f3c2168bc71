"""The workloads of custom resources with CEL, of protobuf clients, and of pods that are unlike or hard to place."""

import msgspec

from benchmarks.load.basic import REPLICAS, Basic, verify_created
from benchmarks.load.checks import require
from benchmarks.load.objects import deployment, pod, pod_name, unlike_pod
from benchmarks.load.views import Object, PodList, View
from wherry.api.codecs import json, protobuf
from wherry.api.types.core import Pod

CUSTOM_OBJECTS = PROTOBUF_PODS = UNLIKE_PODS = 2_000
CONSTRAINED_PODS = 1_000
PROTOBUF = "application/vnd.kubernetes.protobuf"
_ITEM = {
    "type": "object",
    "required": ["name"],
    "properties": {"name": {"type": "string", "maxLength": 63}, "count": {"type": "integer", "default": 1}},
}
_SPEC = {
    "type": "object",
    "properties": {
        "least": {"type": "integer"},
        "most": {"type": "integer"},
        "items": {"type": "array", "maxItems": 20, "items": _ITEM},
    },
    "x-kubernetes-validations": [
        {"rule": "self.least <= self.most"},
        {"rule": "self.items.all(i, i.count <= self.most && i.name.matches('^[a-z0-9-]+$'))"},
        {"rule": "self.items.all(i, self.items.exists_one(j, j.name == i.name))"},
    ],
}


def definition(group):
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": _SPEC}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"orders.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": "Order", "plural": "orders"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def order(group, index, least=1):
    spec = {"least": least, "most": 10 + index, "items": [{"name": f"item-{index}-{each}"} for each in range(5)]}
    return {"apiVersion": f"{group}/v1", "kind": "Order", "metadata": {"name": f"order-{index}"}, "spec": spec}


def constrained(name, replicas, labels, selector):
    """No two of its pods on a node, and as many in each zone."""
    made, own = deployment(name, replicas, labels, selector), {"labelSelector": {"matchLabels": {"app": name}}}
    apart = {"requiredDuringSchedulingIgnoredDuringExecution": [{**own, "topologyKey": "kubernetes.io/hostname"}]}
    made["spec"]["template"]["spec"] |= {
        "affinity": {"podAntiAffinity": apart},
        "topologySpreadConstraints": [
            {**own, "topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        ],
    }
    return made


class Workloads(Basic):
    async def run_custom(self):
        group = f"{self.prefix}.example.com"
        path = f"/apis/{group}/v1/namespaces/{await self.namespace('custom')}/orders"
        (await self.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition(group))).decode(
            Object, 201
        )
        while (answer := await self.call("POST", path, order(group, 0, least=99))).status == 404:
            await self.tree.settle()
        answer.decode(View, 422)
        requests = [self.request("POST", path, order(group, index)) for index in range(self.scaled(CUSTOM_OBJECTS))]
        async with self.measure(len(requests)) as figures:
            responses = await self.send_all(requests)
        for index, response in enumerate(responses):
            require(response.decode(Object, 201).metadata.name == f"order-{index}", "a create answered with another")
            require(msgspec.json.decode(response.body)["spec"]["items"][4]["count"] == 1, "a default is missing")
        return figures

    async def run_protobuf(self):
        path, count = await self.pods_collection("protobuf"), self.scaled(PROTOBUF_PODS)
        bodies = [
            protobuf.wrap("v1", "Pod", protobuf.encode(json.from_plain(pod(index), Pod))) for index in range(count)
        ]
        requests = [self.request("POST", path, body, PROTOBUF) for body in bodies]
        async with self.measure(count) as figures:
            responses = await self.send_all(requests)
        for index, response in enumerate(responses):
            require(response.status == 201 and pod_name(index).encode() in response.body, "a create was not answered")
        stored = (await self.call("GET", path)).decode(PodList, 200).items
        require([each.metadata.name for each in stored] == list(map(pod_name, range(count))), "lost write")
        return figures

    async def run_unlike(self):
        path = await self.pods_collection("unlike")
        requests = [self.request("POST", path, unlike_pod(index)) for index in range(self.scaled(UNLIKE_PODS))]
        async with self.measure(len(requests)) as figures:
            responses = await self.send_all(requests)
        await self.verify_stored(path, verify_created(responses))
        return figures

    async def run_constrained(self):
        figures = await self.run_rollout("constrained", CONSTRAINED_PODS, constrained)
        pods = (await self.call("GET", f"/api/v1/namespaces/{self.prefix}-constrained/pods")).decode(PodList, 200).items
        places = {(each.metadata.labels["app"], each.spec.node_name) for each in pods}
        require(len(places) == len(pods), f"of a Deployment's {REPLICAS} pods, two share a node")
        return figures
