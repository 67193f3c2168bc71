"""Small manifests for tests."""


def pod_spec(image="app:1", cpu=None, **more):
    container = {"name": "app", "image": image} | ({"resources": {"requests": {"cpu": cpu}}} if cpu else {})
    return {"containers": [container], **more}


def pod(name, labels=None, **spec):
    metadata = {"name": name, "labels": labels or {}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(**spec)}


def deployment(name, replicas=1, image="app:1", pod=None, kind="Deployment", **spec):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(image, **(pod or {}))}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template, **spec}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def config_map(name, data=None, **metadata):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, **metadata}, "data": data or {}}


def namespace(name):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


def owner(obj, **more):
    return {key: obj[key] for key in ("apiVersion", "kind")} | {k: obj["metadata"][k] for k in ("name", "uid")} | more


def definition(spec_schema=None, versions=("v1",), **spec):
    """Of `widgets.example.com`."""
    spec_schema = spec_schema or {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec_schema}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [{"name": v, "served": True, "storage": v == versions[0], "schema": schema} for v in versions],
            **spec,
        },
    }


def widget(name, spec=None, version="v1", **metadata):
    metadata = {"name": name, **metadata}
    return {"apiVersion": f"example.com/{version}", "kind": "Widget", "metadata": metadata, "spec": spec or {}}


def names(objects):
    return [obj["metadata"]["name"] for obj in objects]


def condition(obj, kind):
    return next((each for each in obj["status"].get("conditions", ()) if each["type"] == kind), None)


def resource(api_version, kind, name, metadata=None, **members):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **members}


def node(name, labels=None, **spec):
    """What to apply over a running node."""
    return resource("v1", "Node", name, {"labels": labels or {}}, spec=spec)


def service(name, port=80, **spec):
    return resource("v1", "Service", name, spec={"selector": {"app": name}, "ports": [{"port": port}], **spec})


def claim(name, size="1Gi", modes=("ReadWriteOnce",), **spec):
    spec = {"accessModes": list(modes), "resources": {"requests": {"storage": size}}, **spec}
    return resource("v1", "PersistentVolumeClaim", name, spec=spec)


def mounting(*claims):
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def nodes_of(cluster, app):
    """Of the app's pods that are not on their way out. None stands for one that is pending."""
    pods = (each for each in cluster.list("pods", labels=f"app={app}") if "deletionTimestamp" not in each["metadata"])
    return sorted((each["spec"].get("nodeName") for each in pods), key=str)
