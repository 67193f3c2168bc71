"""What needs a second server: conversion webhooks and aggregated APIs."""

import asyncio

import pytest
from aiohttp import web

from tests.builders import condition, definition, names, widget
from tests.serving import backend
from wherry.api.codecs import json
from wherry.api.requests import User
from wherry.api.types.apiextensions import CustomResourceDefinition
from wherry.api.types.apiregistration import APIService

WIDGETS = "/apis/example.com/{}/namespaces/default/widgets"
MERGE = {"Content-Type": "application/merge-patch+json"}
API_SERVICE = "/apis/apiregistration.k8s.io/v1/apiservices/v1.far.example.com"
LOOPBACK = {
    "apiVersion": "v1",
    "kind": "Service",
    "metadata": {"name": "far"},
    "spec": {"type": "ExternalName", "externalName": "localhost"},
}


def converting(change=lambda obj: obj):
    """Version 1 counts metres, and version 2 centimetres."""

    async def handle(http):
        review = await http.json()
        request = review.pop("request")
        wanted = request["desiredAPIVersion"]

        def converted(obj):
            spec = {"cm": obj["spec"]["m"] * 100} if wanted.endswith("v2") else {"m": obj["spec"]["cm"] // 100}
            return change(obj | {"apiVersion": wanted, "spec": spec})

        objects = list(map(converted, request["objects"]))
        response = {"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": objects}
        return web.json_response(review | {"response": response})

    return handle


def converted_by(server):
    config = {"url": f"https://127.0.0.1:{server.port}/convert", "caBundle": server.ca_bundle}
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": config}
    return definition(versions=("v1", "v2"), conversion={"strategy": "Webhook", "webhook": webhook})


async def test_a_webhook_converts_on_the_way_in_and_out(api):
    async with backend(converting()) as server:
        await api.apply(converted_by(server), widget("old", {"m": 1}))
        await api.call("POST", WIDGETS.format("v2"), widget("new", {"cm": 200}, "v2"))
        await api.call("PATCH", WIDGETS.format("v2") + "/old", {"spec": {"cm": 300}}, headers=MERGE)

        for version, specs in (("v1", [{"m": 2}, {"m": 3}]), ("v2", [{"cm": 200}, {"cm": 300}])):
            assert [item["spec"] for item in (await api.call("GET", WIDGETS.format(version)))["items"]] == specs

    assert "conversion webhook" in (await api.call("GET", WIDGETS.format("v2"), expect=500))["message"]
    assert len((await api.call("GET", WIDGETS.format("v1")))["items"]) == 2


async def test_a_webhook_cannot_swap_one_object_for_another(api):
    async with backend(converting(lambda obj: obj | {"metadata": obj["metadata"] | {"name": "other"}})) as server:
        await api.apply(converted_by(server), widget("w", {"m": 1}))
        assert "another object" in (await api.call("GET", WIDGETS.format("v2") + "/w", expect=500))["message"]


async def test_a_stricter_schema_spares_what_is_unchanged_and_a_new_default_shows_at_once(api):
    await api.apply(definition(), widget("w", {"name": "too long", "size": 1}))
    name = {"type": "string", "maxLength": 3, "x-kubernetes-validations": [{"rule": "!self.contains(' ')"}]}
    properties = {"name": name, "size": {"type": "integer"}, "colour": {"type": "string", "default": "red"}}
    await api.apply(definition({"type": "object", "properties": properties}))
    path = WIDGETS.format("v1") + "/w"

    assert (await api.call("GET", path))["spec"]["colour"] == "red"
    await api.call("PATCH", path, {"spec": {"size": 2}}, headers=MERGE)
    await api.call("PATCH", path, {"spec": {"name": "a b"}}, headers=MERGE, expect=422)


async def test_a_name_that_is_taken_is_granted_once_it_is_free(api):
    rival = definition(names={"plural": "gadgets", "kind": "Widget"}) | {"metadata": {"name": "gadgets.example.com"}}
    definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    await api.apply(definition())
    await api.apply(rival)
    assert condition(await api.call("GET", f"{definitions}/gadgets.example.com"), "Established")["status"] == "False"

    await api.call("DELETE", f"{definitions}/widgets.example.com")
    await api.running.tasks.settle()
    assert names([{"metadata": each} for each in (await api.call("GET", "/apis/example.com/v1"))["resources"]]) == [
        "gadgets"
    ]


async def far_api(http):
    if http.path == "/apis/far.example.com/v1":
        echo = {"name": "echoes", "kind": "Echo", "namespaced": False, "verbs": ["get"]}
        return web.json_response({"kind": "APIResourceList", "groupVersion": "far.example.com/v1", "resources": [echo]})
    caller = dict(pair[0] for pair in http.transport.get_extra_info("peercert")["subject"])["commonName"]
    return web.json_response({"caller": caller, "headers": list(http.headers.items()), "path": http.path_qs})


@pytest.fixture
def aggregate(api):
    async def register(server):
        service = {"namespace": "default", "name": "far", "port": server.port}
        spec = {"group": "far.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
        spec |= {"service": service, "caBundle": server.ca_bundle}
        metadata = {"name": "v1.far.example.com"}
        await api.apply(
            LOOPBACK, {"apiVersion": APIService.API_VERSION, "kind": "APIService", "metadata": metadata, "spec": spec}
        )
        return condition(await api.call("GET", API_SERVICE), "Available")

    return register


async def test_an_aggregated_api_is_discovered_and_told_who_is_calling(api, aggregate):
    trust = await api.call("GET", "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication")
    front_proxy = trust["data"]["requestheader-client-ca-file"].encode()
    async with backend(far_api, ["far.default.svc"], front_proxy) as server:
        assert (await aggregate(server))["status"] == "True"
        assert "echoes.far.example.com" in [each.resource.name for each in await api.running.client.discover()]
        assert (await api.call("GET", "/apis/far.example.com"))["preferredVersion"]["version"] == "v1"

        forged = {"X-Remote-User": "mallory", "X-Remote-Extra-Scope": "all", "Authorization": "Basic c2VjcmV0"}
        echo = await api.call("GET", "/apis/far.example.com/v1/echoes/a?b=c", headers=forged)
        async with (
            api.session(User("stranger")) as stranger,
            stranger.get("/apis/far.example.com/v1/echoes/a") as refused,
        ):
            assert refused.status == 403

    assert (echo["caller"], echo["path"]) == ("front-proxy-client", "/apis/far.example.com/v1/echoes/a?b=c")
    said = [value for name, value in echo["headers"] if name in (*forged, "X-Remote-Group")]
    assert said == ["wherry-admin", "system:masters", "system:authenticated"]
    await api.call("GET", "/apis/far.example.com/v1/echoes/a", expect=503)


async def test_a_token_among_the_websocket_protocols_is_not_passed_on(api, aggregate):
    trust = await api.call("GET", "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication")
    offers = {"Sec-WebSocket-Protocol": "chat,base64url.bearer.authorization.k8s.io.c2VjcmV0, chat.v2"}
    async with backend(far_api, ["far.default.svc"], trust["data"]["requestheader-client-ca-file"].encode()) as server:
        await aggregate(server)
        echo = await api.call("GET", "/apis/far.example.com/v1/echoes/a", headers=offers)

    assert [value for name, value in echo["headers"] if name.lower().startswith("sec-")] == ["chat, chat.v2"]


async def test_a_certificate_for_another_name_leaves_it_unavailable(api, aggregate):
    async with backend(far_api, ["localhost", "other.default.svc"]) as server:
        available = await asyncio.wait_for(aggregate(server), 60)

    assert (available["status"], available["reason"]) == ("False", "FailedDiscoveryCheck")
    assert "far.default.svc" in available["message"]
    await api.call("GET", "/apis/far.example.com/v1", expect=503)


async def test_a_changed_definition_is_served_by_the_time_that_its_write_is_answered(api):
    await api.apply(definition(), widget("w", {"size": 1}))
    client = api.running.client
    stored = await client.get(CustomResourceDefinition, "widgets.example.com")
    resource = api.running.server.registry.find("example.com", "v1", "widgets").kind.resource
    schema = {"type": "object", "properties": {"colour": {"type": "string", "default": "red"}}}
    changed = definition(schema)

    await client.update(stored.replace(spec=json.from_plain(changed["spec"], type(stored.spec))))

    assert (await client.get(resource, "w", "default")).body["spec"] == {"colour": "red"}


async def test_an_apply_that_the_stored_object_or_its_scale_cannot_take_is_refused_cleanly(api):
    def typed(name):
        made = definition({"type": "object", "properties": {"size": {"type": name}, "replicas": {"type": "integer"}}})
        scale = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}
        made["spec"]["versions"][0]["subresources"] = {"scale": scale}
        return made

    async def refusal(subresource, body, code):
        url, headers = f"{path}{subresource}?fieldManager=m", {"Content-Type": "application/apply-patch+yaml"}
        return (await api.call("PATCH", url, body, code, headers=headers))["message"]

    path = WIDGETS.format("v1") + "/w"
    await api.apply(typed("integer"), widget("w", {"size": 1}))
    await api.apply(typed("string"))

    assert ".spec.size: expected string" in await refusal("", widget("w", {"size": "large"}), 422)
    assert ".spec.replicas" in (await api.call("GET", f"{path}/scale", expect=400))["message"]
    scale = {"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "w"}, "spec": {"replicas": 2}}
    assert "merge patch" in await refusal("/scale", scale, 400)
    await api.call("PATCH", path, {"spec": {"size": "large"}}, headers=MERGE)
