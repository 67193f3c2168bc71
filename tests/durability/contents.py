"""Fills a cluster with objects of many kinds, and reads all of them back."""

from tools.robustness.servers import until

MAPS = "/api/v1/namespaces/default/configmaps"
_TEMPLATE = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "main", "image": "app"}]}}
_OPEN = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
_TARGET = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "absent"}


def fill(api, name):
    """Returns the paths of what it made: all that have an irregular key in etcd, and some others."""
    group = f"{name}.example.com"
    columns = [{"name": "Oars", "type": "integer", "jsonPath": ".spec.oars"}]
    version = {"name": "v1", "served": True, "storage": True, "schema": _OPEN, "additionalPrinterColumns": columns}
    webhook = {"clientConfig": {"service": {"namespace": "a", "name": "b"}}, "conversionReviewVersions": ["v1"]}
    definition = {
        "group": group,
        "names": {"plural": "boats", "kind": "Boat"},
        "scope": "Namespaced",
        "versions": [version | {"subresources": {"status": {}}}],
        "conversion": {"strategy": "Webhook", "webhook": webhook},
    }
    space = f"namespaces/{name}"
    bodies = {
        "/api/v1/namespaces": {},
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions": {
            "metadata": {"name": f"boats.{group}"},
            "spec": definition,
        },
        "/api/v1/nodes": {},
        f"/api/v1/{space}/configmaps": {"data": {"text": "größer"}, "binaryData": {"bytes": "AP8="}},
        f"/api/v1/{space}/secrets": {"stringData": {"password": "only for a test"}},
        f"/api/v1/{space}/services": {"spec": {"type": "NodePort", "ports": [{"port": 80, "targetPort": "web"}]}},
        f"/api/v1/{space}/endpoints": {"subsets": [{"addresses": [{"ip": "192.0.2.9"}], "ports": [{"port": 80}]}]},
        f"/api/v1/{space}/replicationcontrollers": {"spec": {"replicas": 0, "template": _TEMPLATE}},
        f"/apis/apps/v1/{space}/deployments": {
            "spec": {"selector": {"matchLabels": {"a": "b"}}, "template": _TEMPLATE}
        },
        f"/apis/autoscaling/v2/{space}/horizontalpodautoscalers": {
            "spec": {"scaleTargetRef": _TARGET, "maxReplicas": 2}
        },
        f"/apis/networking.k8s.io/v1/{space}/ingresses": {"spec": {"rules": [{"host": "example.com"}]}},
        f"/apis/{group}/v1/{space}/boats": {"apiVersion": f"{group}/v1", "kind": "Boat", "spec": {"oars": 2}},
    }
    paths = []
    for path, body in bodies.items():
        until(lambda path=path: api.attempt("GET", path)[0] == 200)
        paths.append(f"{path}/{api('POST', path, {'metadata': {'name': name}, **body})['metadata']['name']}")
    return paths


def everything(api):
    """By collection, namespace and name."""
    roots = {"": "/api/v1"}
    roots |= {
        f".{each['name']}": f"/apis/{each['preferredVersion']['groupVersion']}"
        for each in api("GET", "/apis")["groups"]
    }
    return {
        (resource["name"] + group, obj["metadata"].get("namespace", ""), obj["metadata"]["name"]): obj
        for group, root in roots.items()
        for resource in api("GET", root)["resources"]
        if "watch" in resource["verbs"]
        for obj in api("GET", f"{root}/{resource['name']}")["items"]
    }


def essence(obj):
    """Without what controllers write."""
    return {key: value for key, value in obj.items() if key not in ("metadata", "status")}, obj["metadata"]["uid"]


def version(api):
    return int(api("GET", MAPS)["metadata"]["resourceVersion"])


def watch_from(api, revision):
    """The first event."""
    return api("GET", f"{MAPS}?watch=true&resourceVersion={revision}&timeoutSeconds=5")
