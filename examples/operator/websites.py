"""A kopf operator that runs a Deployment for each Website. It knows nothing of wherry."""

import kopf
from kubernetes import client

MANAGED = {"app.kubernetes.io/managed-by": "website-operator"}


@kopf.on.create("websites", backoff=0.2)
@kopf.on.update("websites", backoff=0.2)
def deploy(name, namespace, spec, **_):
    pods = {"website": name}
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": MANAGED},
        "spec": {
            "replicas": spec["replicas"],
            "selector": {"matchLabels": pods},
            "template": {
                "metadata": {"labels": pods},
                "spec": {"containers": [{"name": "web", "image": spec["image"]}]},
            },
        },
    }
    kopf.append_owner_reference(deployment)
    apps = client.AppsV1Api()
    try:
        apps.create_namespaced_deployment(namespace, deployment)
    except client.ApiException as error:
        if error.status != 409:
            raise
        apps.patch_namespaced_deployment(name, namespace, deployment)


@kopf.on.event("apps", "deployments", labels=MANAGED)
def report(name, namespace, status, type, **_):
    if type != "DELETED":
        ready = {"status": {"ready": status.get("readyReplicas", 0)}}
        client.CustomObjectsApi().patch_namespaced_custom_object_status(
            "example.com", "v1", namespace, "websites", name, ready
        )
