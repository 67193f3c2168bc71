import ssl
import urllib.error
import urllib.request

import pytest

from tests.builders import config_map, deployment, resource
from wherry import ApiError
from wherry.pki.kubeconfig import Kubeconfig


def get(kubeconfig, path):
    config = Kubeconfig.read(kubeconfig)
    request = urllib.request.Request(config.server + path, headers={"Authorization": f"Bearer {config.token}"})
    handler = urllib.request.HTTPSHandler(context=ssl.create_default_context(cadata=config.authority.decode()))
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({}), handler).open(request).close()
    except urllib.error.HTTPError as error:
        error.close()


def test_requests_are_kept_in_order_with_their_outcomes(cluster):
    cluster.create(config_map("a"))
    cluster.advance(minutes=1)
    with pytest.raises(ApiError):
        cluster.create(config_map("a"))
    cluster.apply(deployment("web"))

    first, second = cluster.requests(verb="create")
    assert [(each.resource, each.namespace, each.name, each.code) for each in (first, second)] == [
        ("configmaps", "default", "a", 201),
        ("configmaps", "default", "a", 409),
    ]
    assert ((second.time - first.time).seconds, second.message) == (60, 'configmaps "a" already exists')
    assert cluster.requests(kind="cm", code=409) == [second]
    (made,) = cluster.requests(user="replicaset-controller", verb="create", kind="pods")
    assert made.name == cluster.list("pods")[0]["metadata"]["name"]


def test_a_refused_client_shows_in_the_log_and_in_the_report_of_a_failed_test(cluster):
    cluster.apply(resource("v1", "ServiceAccount", "shop"))
    kubeconfig = cluster.kubeconfig_for(service_account="default/shop")
    for path in ("/version", "/api/v1/secrets", "/api/v1/secrets"):
        get(kubeconfig, path)

    assert [(each.verb, each.resource, each.code) for each in cluster.requests(user="shop")] == [
        ("list", "secrets", 403)
    ] * 2
    assert 'cannot list resource "secrets" in API group "" at the cluster scope (2 times)' in cluster._troubles()
