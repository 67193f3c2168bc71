import asyncio
import json
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web

from tests.builders import config_map, definition, deployment, names, nodes_of, pod, resource, service, widget
from tests.serving import backend
from wherry import ApiError, AsyncCluster
from wherry.pki.kubeconfig import Kubeconfig

MAPS = "/api/v1/namespaces/default/configmaps"


def code_of(call, *arguments):
    try:
        call(*arguments)
    except ApiError as error:
        return error.code
    return 200


@asynccontextmanager
async def served():
    async with AsyncCluster(virtual_time=True) as cluster:
        config = Kubeconfig.read(cluster.kubeconfig)
        async with aiohttp.ClientSession(config.server, connector=aiohttp.TCPConnector(ssl=config.tls())) as http:
            yield cluster, http


async def events_of(watch):
    return [
        (event["type"], event["object"].get("code")) for event in map(json.loads, (await watch.text()).splitlines())
    ]


def test_a_fault_hits_so_many_matching_requests_and_spares_the_controllers(cluster):
    cluster.apply([deployment("web"), deployment("api")])
    scale = {"spec": {"replicas": 3}}

    with cluster.fail("update", "deployments", code=409, times=2, name="web") as fault:
        codes = [code_of(cluster.patch, "deploy", name, scale) for name in ("api", "web", "web", "web")]
    with cluster.fail("create", "pods"):
        cluster.apply(deployment("more"))
        assert code_of(cluster.apply, pod("mine")) == 500

    assert (codes, fault.fired) == ([200, 409, 409, 200], 2)
    assert len(cluster.list("pods")) == 7


def test_a_named_controller_is_hit_and_recovers(cluster):
    with cluster.fail("create", "pods", code=403, user="replicaset-controller"):
        cluster.apply(deployment("web"))
        assert cluster.list("pods") == []
    with cluster.fail("create", "pods", subresource="binding", user="kube-scheduler", delay=3600):
        cluster.advance(minutes=59)
        assert nodes_of(cluster, "web") == [None]
    cluster.advance(minutes=2)
    assert nodes_of(cluster, "web") != [None]


def test_a_write_can_succeed_and_lose_its_reply(cluster):
    with cluster.fail("create", "cm", lose_reply=True, times=1):
        assert [code_of(cluster.create, config_map("a")) for _ in range(2)] == [504, 409]


def test_a_fault_that_hits_nothing_or_makes_no_sense_raises(cluster):
    with pytest.raises(AssertionError, match=r"never fired.*create pods.*spared"), cluster.fail("create", "pods"):
        cluster.apply(deployment("web"))
    with pytest.raises(ApiError, match="Did you mean pod"), cluster.fail("create", "podz"):
        pass
    with pytest.raises(ValueError, match="not 'put'"):
        cluster.fail("put", "pods")
    with pytest.raises(ZeroDivisionError), cluster.fail("get", "pods"):
        _ = 1 / 0
    assert cluster.create(pod("after"))


async def test_clients_outside_meet_errors_delays_and_broken_watches():
    async with served() as (cluster, http):
        async with cluster.fail("list", "cm", code=429, times=1), cluster.fail("get", "cm", delay=0.01):
            assert [(await http.get(path)).status for path in (MAPS, MAPS, f"{MAPS}/a")] == [429, 200, 404]

        since = {"watch": "1", "resourceVersion": (await (await http.get(MAPS)).json())["metadata"]["resourceVersion"]}
        for code, events in ((None, []), (410, [("ERROR", 410)])):
            already_open = await http.get(MAPS, params=since)
            with cluster.fail("watch", "cm", code=code, times=2):
                assert await events_of(already_open) == await events_of(await http.get(MAPS, params=since)) == events
        with cluster.fail("watch", "cm", code=403):
            assert (await http.get(MAPS, params=since)).status == 403


def test_a_snapshot_brings_back_objects_nodes_kinds_and_time(cluster):
    def state():
        kinds = ("pods", "deployments", "widgets", "nodes", "services")
        objects = [obj for kind in kinds for obj in cluster.list(kind)]
        versions = {int(obj["metadata"].pop("resourceVersion")) for obj in objects}
        return (cluster.now, objects), versions

    cluster.apply([deployment("web", 6), service("web"), definition(), widget("w")])
    before, (wanted, used) = cluster.snapshot(), state()
    outcomes = []
    for _ in range(3):
        cluster.node("node-1").stop()
        cluster.add_node()
        cluster.delete("crd", "widgets.example.com")
        cluster.delete("service", "web")
        cluster.advance(minutes=10)
        assert "node-1" not in nodes_of(cluster, "web")
        outcomes.append(names(cluster.list("pods")))

        cluster.restore(before)
        found, versions = state()
        assert found == wanted
        assert min(versions) > max(used)
        used = versions

    assert outcomes[1] == outcomes[2]
    cluster.advance(hours=1)
    assert state()[0][1] == wanted[1]


async def test_a_restore_expires_watches_open_or_to_come():
    async with served() as (cluster, http):
        before = await cluster.snapshot()
        since = {
            "watch": "1",
            "resourceVersion": (await cluster.create(config_map("a")))["metadata"]["resourceVersion"],
        }
        already_open = await http.get(MAPS, params=since)

        await cluster.restore(before)

        assert await events_of(already_open) == await events_of(await http.get(MAPS, params=since)) == [("ERROR", 410)]
        async with AsyncCluster() as other:
            with pytest.raises(ValueError, match="its own"):
                await other.restore(before)


async def test_a_route_leads_webhooks_and_aggregated_apis_to_a_local_port():
    async def answer(request):
        if request.method == "GET":
            return web.json_response({"kind": "APIResourceList", "groupVersion": "extra.example.com/v1"})
        review = await request.json()
        return web.json_response(review | {"response": {"uid": review["request"]["uid"], "allowed": False}})

    async with AsyncCluster(virtual_time=True) as cluster, backend(answer, ["guard.shop.svc"]) as local:
        address = {"service": {"namespace": "shop", "name": "guard"}, "caBundle": local.ca_bundle}
        rules = [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}]
        hook = {"name": "guard.example.com", "clientConfig": address, "rules": rules, "sideEffects": "None"}
        hooks = [hook | {"admissionReviewVersions": ["v1"]}]
        await cluster.apply(
            resource("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "g", webhooks=hooks)
        )
        with pytest.raises(ApiError, match="failed calling webhook"):
            await cluster.create(pod("a"))
        await cluster.route("shop/guard", port=local.port)
        with pytest.raises(ApiError, match="denied the request"):
            await cluster.create(pod("a"))

        front_proxy = cluster._plane.keyring.authority("front-proxy-ca").certificate
        async with backend(answer, ["api.shop.svc"], front_proxy) as extra:
            spec = {"group": "extra.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
            spec |= {"service": {"namespace": "shop", "name": "api"}, "caBundle": extra.ca_bundle}
            await cluster.apply(resource("apiregistration.k8s.io/v1", "APIService", "v1.extra.example.com", spec=spec))
            await cluster.settle()
            available = cluster.wait("apiservice", "v1.extra.example.com", condition="Available")
            assert (await asyncio.gather(available, cluster.route("shop/api", extra.port)))[0]
