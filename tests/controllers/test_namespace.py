import pytest

from tests.builders import condition, config_map, definition, deployment, names, namespace, resource, widget
from wherry import ApiError


def test_a_namespace_gets_and_keeps_its_service_account_and_root_certificate(cluster):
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


def test_the_root_certificate_gets_its_description_back_and_an_account_loses_a_deleted_token(cluster):
    cluster.patch("configmap", "kube-root-ca.crt", {"metadata": {"annotations": None}})
    assert list(cluster.get("configmap", "kube-root-ca.crt")["metadata"]["annotations"]) == [
        "kubernetes.io/description"
    ]

    of_robot = {"annotations": {"kubernetes.io/service-account.name": "robot"}}
    cluster.create(resource("v1", "ServiceAccount", "robot", secrets=[{"name": "token"}, {"name": "other"}]))
    cluster.create(resource("v1", "Secret", "token", of_robot, type="kubernetes.io/service-account-token"))
    cluster.delete("secret", "token")
    assert cluster.get("serviceaccount", "robot")["secrets"] == [{"name": "other"}]
