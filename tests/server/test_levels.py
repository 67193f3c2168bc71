"""A server answers as the release that it is set to, and knows no field of another."""

import pytest

from tests.builders import pod, service
from tests.serving import serving
from wherry import ApiError, Cluster
from wherry.api.codecs import json, protobuf
from wherry.api.gates import CAN_TURN_OFF, defaults_of
from wherry.api.level import NEWEST, VERSIONS, ApiLevel, beside_server
from wherry.api.types.storage import CSIDriver
from wherry.store.journals.memory import MemoryJournal

DRIVERS = "/apis/storage.k8s.io/v1/csidrivers"
NEWER = "serviceAccountTokenInSecrets"
WHY = "(Kubernetes 1.35 brings it, and this cluster is at 1.34)"


def driver(name):
    spec = {NEWER: True, "tokenRequests": [{"audience": "a"}]}
    return {"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": name}, "spec": spec}


async def test_a_newer_field_is_unknown_in_every_encoding_and_patch():
    message = protobuf.encode(json.from_plain(driver("proto"), CSIDriver))
    merge = json.encode({"spec": {NEWER: True}})
    writes = [
        ("POST", "", "application/json", json.encode(driver("json"))),
        ("POST", "", "application/yaml", f"metadata: {{name: yaml}}\nspec: {{{NEWER}: null}}".encode()),
        ("PATCH", "/json", "application/merge-patch+json", merge),
        ("PATCH", "/json", "application/strategic-merge-patch+json", merge),
        (
            "PATCH",
            "/json",
            "application/json-patch+json",
            json.encode([{"op": "add", "path": f"/spec/{NEWER}", "value": 1}]),
        ),
    ]
    async with serving(kubernetes_version="1.34") as api:
        for method, name, media, body in writes:
            async with api.http.request(method, DRIVERS + name, data=body, headers={"Content-Type": media}) as reply:
                assert NEWER not in (await reply.json())["spec"]
                assert reply.headers["Warning"] == f'299 - "unknown field \\"spec.{NEWER}\\" {WHY}"'

        body = protobuf.wrap("storage.k8s.io/v1", "CSIDriver", message)
        headers = {"Content-Type": "application/vnd.kubernetes.protobuf"}
        strictly = {"fieldValidation": "Strict"}
        assert NEWER not in (await api.call("POST", DRIVERS, data=body, headers=headers, params=strictly))["spec"]
        assert WHY in (await api.call("POST", DRIVERS, driver("strict"), 400, params=strictly))["message"]
        assert NEWER not in str(await api.call("GET", "/openapi/v3/apis/storage.k8s.io/v1"))


def test_clusters_at_different_versions_share_a_process():
    with Cluster(kubernetes_version="1.34") as older, Cluster(kubernetes_version="v1.35.0") as newer:
        assert newer.apply(driver("a"))[0]["spec"][NEWER]
        with pytest.raises(ApiError, match=r"1\.35 brings it"):
            older.apply(driver("a"))
        with pytest.raises(ApiError, match=r"1\.35 brings it"):
            older.create(driver("b"))
        versions = [each.get("node", "node-1")["status"]["nodeInfo"]["kubeletVersion"] for each in (older, newer)]
        assert versions == ["v1.34.3+wherry", "v1.35.6+wherry"]


async def test_what_is_stored_outlives_a_newer_rule_and_a_gate_that_is_turned_off():
    pods, services = "/api/v1/namespaces/default/pods", "/api/v1/namespaces/default/services"
    journal, merge = MemoryJournal(), {"Content-Type": "application/merge-patch+json"}

    def sloppy(name):
        return service(name, externalIPs=["192.0.2.01"])

    def named(name):
        return pod(name, hostnameOverride="host")

    async with serving(journal, kubernetes_version="1.35") as api:
        await api.call("POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}})
        await api.call("POST", services, sloppy("old"))
        await api.call("POST", pods, named("old"))
    async with serving(journal, kubernetes_version="1.36", feature_gates={"HostnameOverride": False}) as api:
        await api.call("POST", services, sloppy("new"), 422)
        assert "hostnameOverride" not in (await api.call("POST", pods, named("new")))["spec"]
        label = {"metadata": {"labels": {"a": "b"}}}
        await api.call("PATCH", f"{services}/old", label, headers=merge)
        assert (await api.call("PATCH", f"{pods}/old", label, headers=merge))["spec"]["hostnameOverride"] == "host"


@pytest.mark.parametrize(
    ("version", "gates", "complaint"),
    [
        ("1.20", {}, f"no Kubernetes version '1.20'. Choose from: {', '.join(VERSIONS)}"),
        ("latest", {}, "no Kubernetes version 'latest'"),
        ("1.34", {"EnvFile": True}, "no feature gate 'EnvFile'. Did you mean EnvFiles?"),
        ("1.34", {"ConstrainedImpersonation": True}, "It is in 1.35 and 1.36"),
        ("1.36", {"ImageVolume": False}, "ImageVolume is locked on in Kubernetes 1.36"),
        ("1.36", {"GangScheduling": True}, "GangScheduling only as it is by default, which is off"),
    ],
)
def test_a_level_that_cannot_be_had_is_refused(version, gates, complaint):
    with pytest.raises(ValueError) as refusal:  # noqa: PT011
        Cluster(kubernetes_version=version, feature_gates=gates)
    assert complaint in str(refusal.value)


def test_gates_follow_the_release():
    assert [ApiLevel.of(version).has("EnvFiles") for version in ("1.34", "1.35")] == [False, True]
    assert ApiLevel.of("1.36").has("PodIndexLabel")  # It was deleted once it had been locked on.
    assert ApiLevel.of(1.34, {"WatchList": True}) == ApiLevel.of("1.34")
    assert not ApiLevel.of("1.34", {"WatchList": False}).has("WatchList")
    assert defaults_of(NEWEST.minor).keys() >= CAN_TURN_OFF


def test_a_component_follows_its_server_within_the_skew_policy():
    assert beside_server("1.35", {}, most_behind=3).version == "1.35"
    assert beside_server(f"1.{NEWEST.minor + 3}", {"YetToCome": True}, most_behind=3) == NEWEST
    for version, advice in (("1.33", "Upgrade the cluster"), (f"1.{NEWEST.minor + 4}", "Upgrade wherry here")):
        with pytest.raises(ValueError, match=advice):
            beside_server(version, {}, most_behind=3)


@pytest.mark.parametrize("version", VERSIONS)
async def test_the_objects_of_a_new_cluster_have_their_defaults(version):
    """They skip that step of a write."""
    async with serving(kubernetes_version=version) as api:
        storages = [storage for storage in api.running.server.registry if not storage.converter]
        stored = [(storage.kind, entry.object) for storage in storages for entry in storage.collection.entries()]

    assert len(stored) > 250
    assert [obj.metadata.name for kind, obj in stored if kind.default(obj) != obj] == []
