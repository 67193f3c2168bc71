"""Quotas, PodSecurity's settings, and the optional plugins."""

import asyncio
import json
from collections import Counter

import pytest

from tests.builders import namespace, pod
from tests.securing import PODS, cluster_with, manifest, status
from wherry.api.types.core import ResourceQuota
from wherry.server.config.settings import PodSecuritySettings
from wherry.store.journals.sqlite.journal import SqliteJournal

QUOTA = manifest("v1", "ResourceQuota", "ten", spec={"hard": {"pods": "10"}})


async def test_fifty_racing_creates_fill_a_quota_of_ten_exactly(tmp_path):
    async with cluster_with(SqliteJournal(tmp_path / "state.db")) as api:
        await api.apply(QUOTA)

        codes = await asyncio.gather(*(status(api.http, "POST", PODS, pod(f"p{number}")) for number in range(50)))

        assert Counter(codes) == {201: 10, 403: 40}
        await api.call("DELETE", f"{PODS}/p{codes.index(201)}")
        await api.running.tasks.settle()
        await api.call("POST", PODS, pod("late"))


async def test_a_status_that_counts_too_few_lets_nothing_more_in():
    async with cluster_with() as api:
        await api.apply(QUOTA, *(pod(f"p{number}") for number in range(10)))
        quota = await api.running.client.get(ResourceQuota, "ten")
        await api.running.client.patch_from(quota, quota.replace(status=quota.status.replace(used={})), "status")

        refusal = await api.call("POST", PODS, pod("extra"), expect=403)

        assert "exceeded quota: ten, requested: pods=1, used: pods=10, limited: pods=10" in refusal["message"]


def test_a_quota_counts_what_is_in_its_scope_until_that_is_gone(cluster):
    hard = {"pods": "5", "requests.cpu": "2"}
    quota = manifest("v1", "ResourceQuota", "brief", spec={"hard": hard, "scopes": ["Terminating"]})
    cluster.apply([quota, pod("brief", cpu="300m", activeDeadlineSeconds=600), pod("lasting", cpu="1")])
    cluster.settle()
    assert cluster.get("quota", "brief")["status"]["used"] == {"pods": "1", "requests.cpu": "300m"}

    cluster.delete("pod", "brief")
    cluster.advance(minutes=1)

    assert cluster.get("quota", "brief")["status"]["used"] == {"pods": "0", "requests.cpu": "0"}


def test_a_pod_that_does_not_stop_counts_for_two_grace_periods(cluster):
    cluster.apply([QUOTA, pod("stuck", nodeName="node-1", terminationGracePeriodSeconds=20)])
    cluster.settle()
    cluster.node("node-1").stop()

    cluster.delete("pod", "stuck")
    for seconds, used in ((35, "1"), (10, "0")):
        cluster.advance(seconds=seconds)
        cluster.apply(pod("other"))
        cluster.delete("pod", "other")  # This brings a recount.
        assert cluster.get("quota", "ten")["status"]["used"] == {"pods": used}
    assert cluster.get("pod", "stuck")


async def test_a_level_that_only_warns_lets_pods_in_and_a_stricter_one_names_them():
    def labelled(mode):
        return {"metadata": {"name": "default", "labels": {f"pod-security.kubernetes.io/{mode}": "baseline"}}}

    async with cluster_with() as api:
        await api.call("PUT", "/api/v1/namespaces/default", labelled("warn"))
        async with api.http.post(PODS, json=pod("spy", hostPID=True)) as response:
            assert response.ok
            assert "would violate PodSecurity" in response.headers["Warning"]
        async with api.http.put("/api/v1/namespaces/default", json=labelled("enforce")) as response:
            assert "spy: host namespaces" in response.headers.getall("Warning")[1]


async def test_a_default_level_holds_where_a_namespace_is_neither_labelled_nor_exempt():
    levels = PodSecuritySettings(enforce="baseline", exempt_namespaces=("free",))
    async with cluster_with(pod_security=levels) as api:
        await api.apply(namespace("free"))

        refusal = await api.call("POST", PODS, pod("spy", hostPID=True), expect=403)
        assert 'violates PodSecurity "baseline:latest": host namespaces (hostPID=true)' in refusal["message"]
        await api.call("POST", PODS.replace("default", "free"), pod("spy", hostPID=True))


@pytest.fixture
async def optional():
    plugins = (
        "AlwaysPullImages",
        "ExtendedResourceToleration",
        "PodNodeSelector",
        "PodPreset",
        "PodTolerationRestriction",
    )
    async with cluster_with(enable_admission_plugins=plugins) as api:
        yield api


async def test_a_namespace_steers_its_pods(optional):
    allowed = [{"operator": "Exists", "effect": "NoExecute"}, {"key": "team", "operator": "Exists"}]
    notes = {
        "node-selector": "zone=a",
        "defaultTolerations": '[{"key": "team", "value": "x"}]',
        "tolerationsWhitelist": json.dumps(allowed),
    }
    annotations = {f"scheduler.alpha.kubernetes.io/{key}": value for key, value in notes.items()}
    await optional.apply(namespace("default") | {"metadata": {"name": "default", "annotations": annotations}})

    spec = (await optional.call("POST", PODS, pod("web")))["spec"]

    assert (spec["nodeSelector"], spec["tolerations"][-1]) == ({"zone": "a"}, {"key": "team", "value": "x"})
    await optional.call("POST", PODS, pod("elsewhere", nodeSelector={"zone": "b"}), expect=403)
    await optional.call("POST", PODS, pod("anywhere", tolerations=[{"operator": "Exists"}]), expect=403)


async def test_a_pod_pulls_its_image_and_tolerates_the_devices_that_it_asks_for(optional):
    container = {"name": "a", "image": "a:1", "resources": {"limits": {"example.com/gpu": "1"}}}

    spec = (await optional.call("POST", PODS, pod("web", containers=[container])))["spec"]

    assert spec["containers"][0]["imagePullPolicy"] == "Always"
    assert {"key": "example.com/gpu", "operator": "Exists", "effect": "NoSchedule"} in spec["tolerations"]


async def test_a_preset_furnishes_the_pods_that_it_selects_unless_they_conflict(optional):
    given, own = ([{"name": "DB", "value": value}] for value in ("shared", "own"))
    preset = {"selector": {"matchLabels": {"db": "yes"}}, "env": given, "volumes": [{"name": "cache", "emptyDir": {}}]}
    await optional.apply(manifest("wherry.dev/v1", "PodPreset", "db", spec=preset))

    async def outcome(name, labels, env):
        made = await optional.call(
            "POST", PODS, pod(name, labels, containers=[{"name": "a", "image": "a", "env": env}])
        )
        return made["spec"]["containers"][0].get("env"), made["spec"]["volumes"][0]["name"] == "cache"

    assert await outcome("chosen", {"db": "yes"}, []) == (given, True)
    assert await outcome("other", {}, []) == (None, False)
    assert await outcome("conflicting", {"db": "yes"}, own) == (own, False)
