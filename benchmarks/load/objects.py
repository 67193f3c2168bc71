"""What is sent."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]
IMAGE = "registry.invalid/shop/checkout"
SHARDS = 10  # Values of the `shard` label: the selector list returns one pod in this many.


def pod_spec() -> Json:
    """An application and a sidecar. With its metadata the pod is about 2 KB of JSON."""
    settings = {
        "LOG_LEVEL": "info",
        "DATABASE_URL": "postgres://checkout@db.shop.svc:5432/orders",
        "CACHE_URL": "redis://cache.shop.svc:6379/0",
        "FEATURE_FLAGS": "coupons,gift-cards,express-checkout",
    }
    application = {
        "name": "app",
        "image": f"{IMAGE}:1.0",
        "args": ["--listen=:8080", "--metrics=:9090", "--config=/etc/app/config.yaml"],
        "ports": [{"name": "http", "containerPort": 8080}, {"name": "metrics", "containerPort": 9090}],
        "env": [
            *({"name": name, "value": value} for name, value in settings.items()),
            {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        ],
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"cpu": "500m", "memory": "256Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}, "periodSeconds": 5},
        "livenessProbe": {"httpGet": {"path": "/live", "port": "http"}, "initialDelaySeconds": 10},
        "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}, {"name": "logs", "mountPath": "/var/log/app"}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    sidecar = {
        "name": "log-shipper",
        "image": "registry.invalid/ops/log-shipper:2.4",
        "resources": {"requests": {"cpu": "5m", "memory": "8Mi"}},
        "volumeMounts": [{"name": "logs", "mountPath": "/var/log/app", "readOnly": True}],
    }
    return {
        "containers": [application, sidecar],
        "volumes": [
            {"name": "config", "configMap": {"name": "checkout", "optional": True}},
            {"name": "logs", "emptyDir": {}},
        ],
        "securityContext": {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}},
    }


def pod_name(index: int) -> str:
    return f"checkout-{index:07}"


def pod(index: int) -> Json:
    """A pod that no scheduler takes. Each spec differs, so that a memo of whole specs wins nothing."""
    spec = pod_spec()
    spec["containers"][0]["env"].append({"name": "INSTANCE", "value": str(index)})
    labels = {"app.kubernetes.io/name": "checkout", "tier": "backend", "shard": str(index % SHARDS)}
    annotations = {"prometheus.io/scrape": "true", "prometheus.io/port": "9090", "example.com/owner": "payments"}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": pod_name(index), "labels": labels, "annotations": annotations},
        "spec": spec | {"schedulerName": "nobody"},
    }


def unlike_pod(index: int) -> Json:
    """A pod as large as the others, whose names, keys, ports, probes and amounts are all its own."""
    made, mark = pod(index), f"{index:x}"
    spec = made["spec"]
    for group in ("labels", "annotations"):
        made["metadata"][group] = {f"{key}-{mark}": value for key, value in made["metadata"][group].items()}
    for container in spec["containers"]:
        for part in (container, *container["volumeMounts"], *container.get("env", ())):
            part["name"] += f"-{mark}"
        container["image"] += f".{index}"
        container["resources"]["requests"]["memory"] = f"{8192 + index}Ki"
        for probe in (container.get("readinessProbe"), container.get("livenessProbe")):
            if probe:
                probe["httpGet"]["path"] += f"/{mark}"
        for port in container.get("ports", ()):
            port["containerPort"] += index % 50_000
    for volume in spec["volumes"]:
        volume["name"] += f"-{mark}"
    spec["securityContext"]["runAsUser"] += index
    return made


def deployment(name: str, replicas: int, labels: Json, node_selector: Json) -> Json:
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec() | {"nodeSelector": node_selector}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": labels},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template},
    }


def node(name: str, labels: Json, pods: int) -> Json:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    room = {"cpu": "64", "memory": "256Gi", "pods": str(pods)}
    ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": now, "lastTransitionTime": now}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": labels | {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "zone": name[-1]},
        },
        "status": {"capacity": room, "allocatable": room, "conditions": [ready]},
    }


def lease(name: str) -> Json:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": name},
        "spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": now},
    }
