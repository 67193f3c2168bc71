"""Whatever happens on the way, a cluster that is left alone comes to a right state."""

import random
from collections import Counter

import pytest

from tests.builders import claim, deployment, resource, service
from tests.sampling import examples
from wherry import ApiError, AsyncCluster
from wherry.api import errors
from wherry.api.pods import has_finished, is_active, is_ready
from wherry.api.types.core import Pod
from wherry.api.types.policy import Eviction
from wherry.clock import checkpoint
from wherry.server.chains.admission import AdmissionPlugin

NODES = ("node-1", "node-2", "node-3", "node-4")
APPS = {"web": "Deployment", "api": "Deployment", "plain": "ReplicaSet", "db": "StatefulSet"}
COMPONENTS = ("system:serviceaccount:", "system:node:", "system:kube-scheduler")
CPU, NODE_CPU, GUARDED, FEWEST = 3, 32, 5, 3


class Conflicts(AdmissionPlugin):
    """Refuses some of the writes of the cluster's own parts."""

    name, operations = "Conflicts", ("CREATE", "UPDATE", "DELETE")

    def __init__(self, rng):
        self.rng, self.rate = rng, 0.15

    async def validate(self, attempt):
        if attempt.call.user.name.startswith(COMPONENTS) and self.rng.random() < self.rate:
            raise errors.modified(attempt.call.request.resource, attempt.name)


def app(name, replicas, version):
    more = {
        "podManagementPolicy": "Parallel",
        "volumeClaimTemplates": [{"metadata": {"name": "d"}, "spec": claim("")["spec"]}],
    }
    image = f"app:{version if APPS[name] != 'ReplicaSet' else 1}"
    return deployment(name, replicas, image, {"cpu": str(CPU)}, APPS[name], **(more if name == "db" else {}))


class Story:
    def __init__(self, cluster, rng):
        self.cluster, self.running, self.rng, self.wanted = cluster, cluster._plane, rng, {}
        self.most = 0  # Pods on one node at any time.

    def pods(self):
        return self.running.server.registry.peek_all(Pod)

    async def edit(self):
        name = self.rng.choice(list(APPS))
        self.wanted[name] = self.rng.randrange(7)
        await self.cluster.apply([app(name, self.wanted[name], self.rng.randrange(3)), service(name)])

    async def remove(self):
        if self.wanted:
            name = self.rng.choice(list(self.wanted))
            await self.cluster.delete(APPS[name], name)
            del self.wanted[name]

    async def lose_or_regain_a_node(self):
        node = self.cluster.node(self.rng.choice(NODES[1:]))
        await self.rng.choice([node.stop, node.start])()

    async def restart_controllers(self):
        await self.running.controllers.tasks.stop()
        self.running.start_controllers()

    async def evict(self):
        await self.cluster.advance(seconds=5)  # A budget vouches only for what its controller has seen.
        guarded = [
            pod for pod in self.pods() if pod.metadata.labels["app"] == "guarded" and is_active(pod) and is_ready(pod)
        ]
        granted = 0
        for pod in guarded:
            try:
                await self.running.client.post(pod, "eviction", Eviction())
            except ApiError as error:
                assert error.code in (404, 429)  # noqa: PT017
            else:
                granted += 1
                left = sum(p.metadata.labels["app"] == "guarded" and is_active(p) and is_ready(p) for p in self.pods())
                assert left >= FEWEST
        return granted

    async def wait(self):
        await self.cluster.advance(seconds=self.rng.choice([1, 60, 400]))

    def check_room(self, *_):
        bound = Counter(pod.spec.node_name for pod in self.pods() if pod.spec.node_name and not has_finished(pod))
        self.most = max([self.most, *bound.values()])


@pytest.mark.parametrize("seed", range(examples(6)))
async def test_a_cluster_comes_right_again(seed, caplog):
    rng = random.Random(seed)
    async with AsyncCluster(nodes=len(NODES), virtual_time=True) as cluster:  # Unseeded, so that calls do not wait.
        story, conflicts = Story(cluster, rng), Conflicts(rng)
        story.running.server.ids.seed(seed)
        budget = {"minAvailable": FEWEST, "selector": {"matchLabels": {"app": "guarded"}}}
        await cluster.apply(
            [
                deployment("guarded", GUARDED, pod={"cpu": str(CPU)}),
                resource("policy/v1", "PodDisruptionBudget", "b", spec=budget),
            ]
        )
        story.running.server.registry[Pod].collection.observers.append(story.check_room)
        story.running.server.admission.plugins.append(conflicts)

        steps = [story.edit] * 4 + [
            story.remove,
            story.lose_or_regain_a_node,
            story.restart_controllers,
            story.evict,
            story.wait,
        ]
        for _ in range(40):
            await rng.choice(steps)()
            for _ in range(rng.randrange(30)):  # So that the next step lands in the midst of this one's work.
                await checkpoint()

        conflicts.rate = 0
        for name in NODES:
            await cluster.node(name).start()
        await cluster.advance(minutes=20)

        pods = await cluster.list("pods")
        assert Counter(pod["metadata"]["labels"]["app"] for pod in pods) == Counter(story.wanted | {"guarded": GUARDED})
        assert {pod["status"]["phase"] for pod in pods} == {"Running"}
        assert story.most * CPU <= NODE_CPU
        addresses = [pod["status"]["podIP"] for pod in pods] + [
            each["spec"]["clusterIP"] for each in await cluster.list("svc")
        ]
        assert len(set(addresses)) == len(addresses)
        listed = [e["addresses"][0] for each in await cluster.list("endpointslices") for e in each["endpoints"] or ()]
        assert sorted(listed) == sorted(
            pod["status"]["podIP"] for pod in pods if pod["metadata"]["labels"]["app"] != "guarded"
        )
        kinds = (
            "deployments",
            "statefulsets",
            "replicasets",
            "controllerrevisions",
            "pods",
            "services",
            "endpointslices",
        )
        objects = [each["metadata"] for kind in kinds for each in await cluster.list(kind)]
        assert {o["uid"] for each in objects for o in each.get("ownerReferences", ())} <= {
            each["uid"] for each in objects
        }
        assert all(pod["metadata"].get("ownerReferences") for pod in pods)
        assert await story.evict() >= GUARDED - FEWEST
    assert [record.getMessage() for record in caplog.records if record.exc_info] == []
