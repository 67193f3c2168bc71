import asyncio
import json
from contextlib import asynccontextmanager, closing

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


def test_a_fault_can_be_for_any_kind_and_for_the_nth_request(cluster):
    with cluster.fail("create", "*", nth=2):
        codes = [code_of(cluster.create, each) for each in (config_map("a"), pod("b"), config_map("c"))]
    assert codes == [200, 500, 200]

    with pytest.raises(AssertionError, match="nth is 3, but only 1 asked"), cluster.fail("create", "*", nth=3):
        cluster.create(config_map("d"))


@pytest.mark.parametrize(("when", "made"), [("before", 1), ("after", 2)])
def test_a_controller_crashes_at_a_write_and_starts_again(cluster, when, made):
    @cluster.controller("widgets.example.com")
    def make(widget):
        if not widget["spec"].get("done"):
            cluster.create(config_map(None, generateName="part-", labels={"part": "yes"}))
            cluster.patch("widget", "w", {"spec": {"done": True}})

    cluster.apply(definition())
    with cluster.fail("create", "configmaps", crash=when):
        cluster.apply(widget("w"))

    assert cluster.get("widget", "w")["spec"] == {"done": True}
    assert len(cluster.list("configmaps", labels="part")) == made


async def next_event(watch):
    with closing(watch):
        event = json.loads(await watch.content.readline())
    return event["type"], event["object"].get("code") or event["object"]["metadata"]["name"]


async def watch_maps(http, version=None):
    version = version or (await (await http.get(MAPS)).json())["metadata"]["resourceVersion"]
    return await http.get(MAPS, params={"watch": "1", "resourceVersion": version})


async def test_a_429_says_when_to_try_again():
    async with served() as (cluster, http), cluster.fail("list", "cm", code=429):
        assert (await http.get(MAPS)).headers["Retry-After"] == "1"


def test_an_open_watch_lags_by_the_clusters_clock(cluster):
    cluster.apply(deployment("web"))
    with cluster.fail("watch", "deployments", delay=60, user="informers"):
        cluster.patch("deployment", "web", {"spec": {"replicas": 2}})
    cluster.advance(seconds=59)
    assert len(cluster.list("pods")) == 1
    cluster.advance(seconds=1)
    assert len(cluster.list("pods")) == 2


async def test_merged_changes_reach_a_client_only_through_a_new_list():
    async with served() as (cluster, http):
        watch = await watch_maps(http)
        async with cluster.fail("watch", "cm", merge=True):
            await cluster.create(config_map("a"))
            await cluster.delete("cm", "a")
        assert await events_of(watch) == [("ERROR", 410)]


async def test_only_a_list_that_accepts_any_version_is_stale_and_its_watch_catches_up_afterwards():
    async def listed(**parameters):
        listing = await (await http.get(MAPS, params=parameters)).json()
        return "a" in names(listing["items"]), listing["metadata"]["resourceVersion"]

    async with served() as (cluster, http):
        await cluster.create(config_map("a"))
        async with cluster.fail("list", "cm", stale=True):
            await cluster.delete("cm", "a")
            has_it, version = await listed(resourceVersion="0")
            assert (has_it, (await listed())[0]) == (True, False)
            watch = await watch_maps(http, version)
            assert await next_event(await watch_maps(http, "0")) == ("ADDED", "a")
        assert await next_event(watch) == ("DELETED", "a")

        with pytest.raises(AssertionError, match="at resourceVersion=0"), cluster.fail("list", "cm", stale=True):
            await listed()


def test_a_partitioned_controller_hangs_and_then_recovers(cluster):
    with cluster.partition("replicaset-controller"):
        cluster.apply(deployment("web"))
        cluster.advance(minutes=5)
        assert cluster.list("pods") == []
    cluster.advance(seconds=1)

    assert len(cluster.list("pods")) == 1
    assert [each.code for each in cluster.requests(user="replicaset-controller", kind="pods")] == [504, 201]
