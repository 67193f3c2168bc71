"""A copy stays as its source was, and calls nobody."""

import json
import socket

import pytest

from tests.builders import claim, definition, deployment, mounting, names, namespace, pod, resource, service, widget
from wherry import ApiError, Cluster


def pods(cluster):
    return {each["metadata"]["uid"]: (each["spec"], each["status"]) for each in cluster.list("pods")}


def nodes(cluster):
    parts = [(each["metadata"]["labels"], each["spec"], each["status"]) for each in cluster.list("nodes")]
    return [(labels, spec, status["capacity"], status["allocatable"]) for labels, spec, status in parts]


def test_a_copy_that_is_left_alone_stays_as_it_is(cluster):
    cluster.add_node("gpu", cpu=2, labels={"kubernetes.io/hostname": "other"}, taints=["gpu=true:NoSchedule"])
    cluster.image("broken:*", exits=1)
    daemons = deployment("agent", kind="DaemonSet")
    del daemons["spec"]["replicas"]
    cluster.apply([deployment("web", 3), deployment("db", 2, kind="StatefulSet"), daemons, service("web")])
    cluster.apply([deployment("crashing", image="broken:1"), pod("huge", cpu="999")])
    cluster.apply([claim("data"), pod("user", volumes=mounting("data"))])
    cluster.advance(seconds=20)

    with Cluster(snapshot=cluster.snapshot(), virtual_time=True) as copy:
        copy.advance(hours=1)
        assert pods(copy) == pods(cluster)
        assert nodes(copy) == nodes(cluster)
        assert copy.get("pvc", "data")["status"]["phase"] == "Bound"

        copy.delete("pod", "db-0")
        copy.apply([claim("more"), pod("next", volumes=mounting("more")), service("db")])
        copy.settle()
        assert [copy.get("pod", name)["status"]["phase"] for name in ("db-0", "next")] == ["Running", "Running"]
        addresses = [each["status"]["podIP"] for each in copy.list("pods") if "podIP" in each["status"]]
        assert len(set(addresses)) == len(addresses)


@pytest.mark.waits
def test_nothing_in_a_copy_calls_out_until_it_is_routed(cluster):
    with socket.create_server(("127.0.0.1", 0)) as planted:
        planted.setblocking(False)
        port = planted.getsockname()[1]
        by_url, by_service = {"url": f"https://127.0.0.1:{port}"}, {"service": {"namespace": "default", "name": "hook"}}
        cluster.apply([definition(versions=("v1", "v2")), namespace("shop")])
        cluster.apply(widget("first"))
        snapshot = cluster.snapshot()

        # These are planted in the snapshot itself, as the source would call them.
        rules = [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}]
        hook = {"rules": rules, "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 1}
        hook |= {"failurePolicy": "Fail", "namespaceSelector": {}, "objectSelector": {}}
        hooks = [hook | {"name": "a.example.com", "clientConfig": by_url}]
        hooks += [hook | {"name": "b.example.com", "clientConfig": by_service}]
        api = {"group": "metrics.example.com", "version": "v1", "service": by_service["service"]}
        available = {"conditions": [{"type": "Available", "status": "True"}]}
        objects = snapshot._contents.objects
        for name, obj in {
            "validatingwebhookconfigurations.admissionregistration.k8s.io": resource(
                "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "hooks", webhooks=hooks
            ),
            "apiservices.apiregistration.k8s.io": resource(
                "apiregistration.k8s.io/v1", "APIService", "v1.metrics.example.com", spec=api, status=available
            ),
            "services": resource(
                "v1",
                "Service",
                "hook",
                {"namespace": "default"},
                spec={"type": "ExternalName", "externalName": "127.0.0.1"},
            ),
        }.items():
            objects[name].append(json.dumps(obj).encode())
        definitions = objects["customresourcedefinitions.apiextensions.k8s.io"]
        converted = json.loads(definitions.pop())
        webhook = {"clientConfig": by_url, "conversionReviewVersions": ["v1"]}
        converted["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        definitions.append(json.dumps(converted).encode())

        with Cluster(snapshot=snapshot, virtual_time=True) as copy:
            copy.apply([pod("free"), widget("second", version="v2")])
            copy.delete("namespace", "shop")
            copy.advance(minutes=1)
            assert "shop" not in names(copy.list("namespaces"))
            answer = copy.what_if(apply=deployment("web"))
            with pytest.raises(BlockingIOError):
                planted.accept()
            assert answer.verdict == "unknown"
            assert "webhook b.example.com would have been called for the pods of Deployment default/web" in str(answer)

            copy.delete("apiservice", "v1.metrics.example.com")
            copy.route("default/hook", port)
            with pytest.raises(ApiError, match=r'failed calling webhook "b\.example'):
                copy.apply(pod("checked"))
            planted.accept()[0].close()
