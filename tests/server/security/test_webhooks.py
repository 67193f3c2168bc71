"""Admission webhooks and policies, with real HTTPS servers behind them."""

import asyncio
import base64
import json

import pytest
from aiohttp import web

from tests.builders import config_map, definition, deployment, pod, widget
from tests.securing import MAPS, PODS, cluster_with, manifest
from tests.serving import backend

REGISTRATION = "admissionregistration.k8s.io/v1"


def patch(path, value):
    operations = json.dumps([{"op": "add", "path": path, "value": value}])
    return {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(operations.encode()).decode()}


def rule(resource="configmaps", group="", version="v1", operation="CREATE"):
    return {"operations": [operation], "apiGroups": [group], "apiVersions": [version], "resources": [resource]}


class Hooks:
    def __init__(self):
        self.answers, self.seen = {}, []

    async def handle(self, http):
        review = await http.json()
        self.seen.append((http.path[1:], review["request"]))
        answer = self.answers[http.path[1:]]
        if answer == "never":
            await asyncio.Event().wait()
        return web.json_response(review | {"request": None, "response": {"uid": review["request"]["uid"], **answer}})

    async def install(self, kind, *hooks):
        """Each hook is a name, its answer and its settings."""
        webhooks = []
        for name, answer, settings in hooks:
            self.answers[name] = answer
            address = {"url": f"https://127.0.0.1:{self.server.port}/{name}", "caBundle": self.server.ca_bundle}
            usual = {"clientConfig": address, "sideEffects": "None", "admissionReviewVersions": ["v1"]}
            webhooks.append({"name": f"{name}.example.com", "rules": [rule()], **usual, **settings})
        await self.api.apply(manifest(REGISTRATION, f"{kind}WebhookConfiguration", "hooks", webhooks=webhooks))


@pytest.fixture
async def hooks():
    hooks = Hooks()
    async with backend(hooks.handle) as hooks.server, cluster_with() as hooks.api:
        yield hooks


async def test_a_webhook_denies_with_its_own_code_and_warns(hooks):
    denial = {"allowed": False, "status": {"code": 418, "message": "no tea"}, "warnings": ["mind the pot"]}
    await hooks.install("Validating", ("deny", denial, {"objectSelector": {"matchLabels": {"tea": "yes"}}}))

    await hooks.api.call("POST", MAPS, config_map("coffee"))
    async with hooks.api.http.post(MAPS, json=config_map("tea", labels={"tea": "yes"})) as response:
        assert (response.status, response.headers["Warning"]) == (418, '299 - "mind the pot"')
        assert (await response.json())["message"] == 'admission webhook "deny.example.com" denied the request: no tea'
    ((_, request),) = hooks.seen
    assert (request["name"], request["userInfo"]["username"], request["oldObject"]) == ("tea", "wherry-admin", None)


@pytest.mark.parametrize("path", ["//deny", "/deny/", "/other/../deny"])
async def test_a_webhook_is_called_at_the_tidy_form_of_its_path(hooks, path):
    address = {"url": f"https://127.0.0.1:{hooks.server.port}{path}", "caBundle": hooks.server.ca_bundle}
    await hooks.install("Validating", ("deny", {"allowed": False, "status": {"code": 418}}, {"clientConfig": address}))

    await hooks.api.call("POST", MAPS, config_map("tea"), expect=418)


async def test_a_webhook_that_asks_to_is_called_again_after_a_later_one_and_the_plugins_too(hooks):
    on_pods = {"rules": [rule("pods")]}
    await hooks.install(
        "Mutating",
        ("again", patch("/metadata/labels", {"a": "b"}), on_pods | {"reinvocationPolicy": "IfNeeded"}),
        ("once", patch("/spec/containers/-", {"name": "sidecar", "image": "s:1"}), on_pods),
    )

    made = await hooks.api.call("POST", PODS, pod("web"))

    assert [name for name, _ in hooks.seen] == ["again", "once", "again"]
    sidecar = made["spec"]["containers"][1]
    assert (sidecar["imagePullPolicy"], len(sidecar["volumeMounts"])) == ("IfNotPresent", 1)
    assert len(made["spec"]["volumes"]) == 1


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        ("never", "timeout=1s"),
        ({"allowed": True, "uid": "another"}, "uid"),
        (patch("/metadata/namespace", "kube-system"), "namespace"),
        (patch("/no/such/place", 1), "does not fit"),
    ],
)
@pytest.mark.waits
async def test_a_faulty_webhook_fails_the_request(hooks, answer, complaint):
    await hooks.install("Mutating", ("faulty", answer, {"timeoutSeconds": 1} if answer == "never" else {}))

    assert complaint in (await hooks.api.call("POST", MAPS, config_map("a"), expect=500))["message"]


async def test_a_webhook_that_cannot_be_reached_follows_its_failure_policy(hooks):
    nowhere = {"clientConfig": {"service": {"namespace": "default", "name": "absent"}}}
    await hooks.install("Validating", ("gone", {}, nowhere))
    await hooks.api.call("POST", MAPS, config_map("a"), expect=500)

    await hooks.install("Validating", ("gone", {}, nowhere | {"failurePolicy": "Ignore"}))
    await hooks.api.call("POST", MAPS, config_map("a"), expect=201)


async def test_match_conditions_can_ask_the_authorizer(hooks):
    source = "oldObject.metadata.name == 'kept' && authorizer.requestResource.check('get').allowed()"
    settings = {"rules": [rule(operation="DELETE")], "matchConditions": [{"name": "kept", "expression": source}]}
    await hooks.api.apply(config_map("kept"), config_map("other"))
    await hooks.install("Validating", ("keep", {"allowed": False}, settings))

    await hooks.api.call("DELETE", f"{MAPS}/other")
    await hooks.api.call("DELETE", f"{MAPS}/kept", expect=400)


async def test_a_webhook_has_its_say_on_connections_and_scales(hooks):
    rules = [rule("pods/exec", operation="CONNECT"), rule("deployments/*", "apps", operation="UPDATE")]
    await hooks.api.apply(pod("web"), deployment("web", replicas=0))
    await hooks.install("Validating", ("deny", {"allowed": False, "status": {"code": 403}}, {"rules": rules}))

    await hooks.api.call("POST", f"{PODS}/web/exec?command=ls&stdout=1", expect=403)
    scale = manifest("autoscaling/v1", "Scale", "web", spec={"replicas": 2})
    await hooks.api.call("PUT", "/apis/apps/v1/namespaces/default/deployments/web/scale", scale, expect=403)

    connection, scaling = (request for _, request in hooks.seen)
    assert (connection["kind"]["kind"], connection["object"]["command"]) == ("PodExecOptions", ["ls"])
    assert (scaling["kind"]["group"], scaling["object"]["spec"]) == ("autoscaling", {"replicas": 2})


async def test_a_webhook_sees_an_object_in_the_version_that_it_names(hooks):
    await hooks.api.apply(definition(versions=("v1", "v2")))
    await hooks.install("Mutating", ("old", patch("/spec/seen", True), {"rules": [rule("widgets", "example.com")]}))

    made = await hooks.api.call("POST", "/apis/example.com/v2/namespaces/default/widgets", widget("w", version="v2"))

    assert (made["apiVersion"], made["spec"]) == ("example.com/v2", {"seen": True})
    request = hooks.seen[0][1]
    assert (request["object"]["apiVersion"], request["requestKind"]["version"]) == ("example.com/v1", "v2")


async def test_what_a_webhook_refuses_is_not_charged_to_a_quota(hooks):
    await hooks.api.apply(manifest("v1", "ResourceQuota", "few", spec={"hard": {"pods": "1"}}))
    await hooks.install("Validating", ("deny", {"allowed": False}, {"rules": [rule("pods")]}))

    await hooks.api.call("POST", PODS, pod("web"), expect=400)

    quota = await hooks.api.call("GET", "/api/v1/namespaces/default/resourcequotas/few")
    assert quota["status"]["used"] == {"pods": "0"}


def test_a_policy_is_checked_against_the_types_that_it_matches(cluster):
    validations = [{"expression": f"object.spec.{test}"} for test in ("replicas > 1", "replicas > '1'", "replica > 1")]
    spec = {"matchConstraints": {"resourceRules": [rule("deployments", "apps")]}, "validations": validations}
    cluster.apply([manifest(REGISTRATION, "ValidatingAdmissionPolicy", "sizes", spec=spec), deployment("unbound")])

    mistyped, misspelled = cluster.get("validatingadmissionpolicy", "sizes")["status"]["typeChecking"][
        "expressionWarnings"
    ]

    assert mistyped["fieldRef"] == "spec.validations[1].expression"
    assert "found no matching overload for '_>_' applied to '(int, string)'" in mistyped["warning"]
    assert "undefined field 'replica'" in misspelled["warning"]


async def test_a_url_is_called_through_the_proxy_of_the_environment_but_loopback_is_not(hooks, monkeypatch):
    seen = []

    async def refuse(reader, writer):
        seen.append((await reader.readuntil(b"\r\n\r\n")).split()[:2])
        writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as proxy:
        monkeypatch.setenv("https_proxy", f"me:sesame@127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        outside = {"clientConfig": {"url": "https://hooks.invalid/far"}}
        await hooks.install("Mutating", ("near", {"allowed": True}, {}), ("far", None, outside))
        async with hooks.api.http.post(MAPS, json=config_map("tea")) as response:
            message = (await response.json())["message"]

    assert [name for name, _ in hooks.seen] == ["near"]
    assert seen == [[b"CONNECT", b"hooks.invalid:443"]]
    assert "the proxy answered 403" in message
    assert "sesame" not in message
