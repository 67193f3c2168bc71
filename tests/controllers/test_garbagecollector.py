from tests.builders import config_map, definition, deployment, names, owner, widget
from wherry import AsyncCluster
from wherry.api.requests import Request
from wherry.api.types.core import ConfigMap
from wherry.api.types.meta import DeleteOptions
from wherry.api.types.objects import resource_of


def maps(cluster):
    return [name for name in names(cluster.list("configmaps", "default")) if name != "kube-root-ca.crt"]


def test_deleting_a_deployment_deletes_all_below_it(cluster):
    cluster.apply(deployment("web", 3))
    cluster.delete("deployment", "web")

    assert cluster.list("replicasets") == cluster.list("pods") == []


def test_a_dependent_lives_as_long_as_any_of_its_owners(cluster):
    _, first, second = cluster.apply([definition(), config_map("first"), widget("second")])
    cluster.apply(config_map("dependent", ownerReferences=[owner(first), owner(second)]))

    cluster.delete("configmap", "first")
    assert cluster.get("cm", "dependent")["metadata"]["ownerReferences"] == [owner(second)]
    cluster.delete("crd", "widgets.example.com")
    assert maps(cluster) == []


def test_an_owner_of_an_unknown_kind_is_not_taken_for_gone(cluster):
    cluster.apply(
        config_map(
            "waiting", ownerReferences=[{"apiVersion": "example.com/v1", "kind": "Widget", "name": "w", "uid": "u"}]
        )
    )
    assert maps(cluster) == ["waiting"]

    cluster.apply(definition())
    assert maps(cluster) == []


async def test_in_the_foreground_an_owner_waits_for_its_dependents_even_in_a_cycle():
    async with AsyncCluster(virtual_time=True, seed=1) as cluster:
        a, b = await cluster.apply([config_map("a"), config_map("b")])
        held_by = {
            name: {"ownerReferences": [owner(obj, blockOwnerDeletion=True)]} for name, obj in (("a", a), ("b", b))
        }
        await cluster.apply([config_map("a", **held_by["b"]), config_map("b", **held_by["a"])])
        await cluster.apply(config_map("slow", finalizers=["example.com/hold"], **held_by["a"]))

        foreground = DeleteOptions(propagation_policy="Foreground")
        await cluster._plane.client.send(Request("delete", resource_of(ConfigMap), "default", "a", deletion=foreground))
        assert (await cluster.get("cm", "a"))["metadata"]["finalizers"] == ["foregroundDeletion"]

        await cluster.apply(config_map("slow", **held_by["a"]))
        assert names(await cluster.list("cm", "default")) == ["kube-root-ca.crt"]


def test_a_misnamed_second_reference_to_a_living_owner_deletes_nothing(cluster):
    living = owner(cluster.create(config_map("living")))
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "name": "a", "uid": "a"}
    cluster.create(config_map("twice", ownerReferences=[living, living | {"name": "other"}]))
    cluster.create(config_map("of-a-review", ownerReferences=[review]))

    assert sorted(maps(cluster)) == ["living", "twice"]
