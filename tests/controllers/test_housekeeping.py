import pytest

from tests.builders import condition, config_map, definition, deployment, names, namespace, owner, resource, widget
from wherry import ApiError, AsyncCluster
from wherry.api.requests import Request
from wherry.api.types.core import ConfigMap
from wherry.api.types.meta import DeleteOptions
from wherry.api.types.objects import resource_of
from wherry.controllers import eventttl as expiry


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


def test_a_namespace_is_furnished_and_stays_so(cluster):
    cluster.apply(namespace("shop"))
    cluster.delete("serviceaccount", "default", "shop")

    assert names(cluster.list("serviceaccounts", "shop")) == ["default"]
    assert "BEGIN CERTIFICATE" in cluster.get("configmap", "kube-root-ca.crt", "shop")["data"]["ca.crt"]


def test_a_deleted_namespace_names_what_holds_it_and_then_goes(cluster):
    web = deployment("web", 2)
    web["metadata"]["namespace"] = "shop"
    cluster.apply(
        [namespace("shop"), definition(), web, widget("w", namespace="shop", finalizers=["example.com/hold"])]
    )
    cluster.delete("namespace", "shop")

    assert "example.com/hold" in condition(cluster.get("ns", "shop"), "NamespaceFinalizersRemaining")["message"]
    assert cluster.list("pods") == []
    with pytest.raises(ApiError, match="being terminated"):
        cluster.apply(config_map("late", namespace="shop"))

    cluster.apply(widget("w", namespace="shop"))
    assert "shop" not in names(cluster.list("namespaces"))


def test_an_unavailable_aggregated_api_holds_up_a_deleted_namespace(cluster):
    spec = {"group": "example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec |= {"service": {"namespace": "default", "name": "absent"}}
    cluster.apply([namespace("shop"), resource("apiregistration.k8s.io/v1", "APIService", "v1.example.com", spec=spec)])
    cluster.apply(config_map("settings", namespace="shop"))
    cluster.delete("namespace", "shop")
    cluster.advance(minutes=1)

    failure = condition(cluster.get("ns", "shop"), "NamespaceDeletionDiscoveryFailure")
    assert (failure["status"], failure["reason"]) == ("True", "DiscoveryFailed")
    assert "example.com/v1" in failure["message"]
    assert cluster.list("configmaps", "shop") == []

    cluster.delete("apiservice", "v1.example.com")
    assert "shop" not in names(cluster.list("namespaces"))


def test_events_last_an_hour(cluster):
    cluster.apply(deployment("web"))
    cluster.advance(minutes=59)
    assert "Scheduled" in {event["reason"] for event in cluster.list("events")}

    cluster.advance(minutes=2)
    assert cluster.list("events") == []


def test_events_still_expire_after_most_have_gone_early(cluster, monkeypatch):
    monkeypatch.setattr(expiry, "_SLACK", 0)
    cluster.apply(deployment("web", 10))
    cluster.settle()
    kept, *others = cluster.list("events", namespace="default")
    for event in others:
        cluster.delete("event", event["metadata"]["name"])

    cluster.advance(minutes=59)
    assert cluster.list("events", namespace="default") == [kept]
    cluster.advance(minutes=2)
    assert cluster.list("events") == []


def test_an_event_that_happens_again_lasts_an_hour_from_then(cluster):
    def happen():
        about = {"kind": "ConfigMap", "name": "a", "namespace": "default"}
        event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "a"}, "involvedObject": about}
        cluster.apply(event | {"lastTimestamp": f"{cluster.now:%Y-%m-%dT%H:%M:%SZ}"})

    happen()
    cluster.advance(minutes=40)
    happen()
    cluster.advance(minutes=59)
    assert names(cluster.list("events")) == ["a"]

    cluster.advance(minutes=2)
    assert cluster.list("events") == []


def test_the_events_of_many_new_pods_are_combined(cluster):
    cluster.apply(deployment("web", 30))
    cluster.settle()

    events = cluster.list("events", fields="reason=SuccessfulCreate")
    assert sorted(event["count"] for event in events) == [1] * 9 + [21]
    assert max(events, key=lambda event: event["count"])["message"].startswith("(combined from similar events): ")
