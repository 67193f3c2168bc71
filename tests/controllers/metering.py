"""A server of the three metrics APIs, whose figures a test sets."""

from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web

from tests.serving import backend

TRUST = "configmap", "extension-apiserver-authentication", "kube-system"
VERSIONS = {"metrics.k8s.io": "v1beta1", "custom.metrics.k8s.io": "v1beta2", "external.metrics.k8s.io": "v1beta1"}


@dataclass
class Meter:
    values: dict = field(default_factory=dict)  # By pod, or by any name for a metric that is not of pods.
    asked: list = field(default_factory=list)

    async def handle(self, http):
        _, _, group, version, *rest = http.path.split("/")
        if not rest:
            return web.json_response({"kind": "APIResourceList", "groupVersion": f"{group}/{version}", "resources": []})
        self.asked.append(
            ("/".join(rest), {key: value for key, value in http.query.items() if key.endswith("Selector")})
        )
        items = [_item(group, name, value) for name, value in self.values.items()]
        return web.json_response({"kind": "List", "apiVersion": f"{group}/{version}", "metadata": {}, "items": items})


def _item(group, name, value):
    if group != "metrics.k8s.io":
        return {"describedObject": {"name": name}, "value": value}
    containers = [{"name": "app", "usage": {"cpu": value, "memory": value}}]
    return {
        "metadata": {"name": name},
        "timestamp": "2100-01-01T00:00:00Z",
        "window": "15.2s",
        "containers": containers,
    }


@asynccontextmanager
async def metering(trust):
    """The meter, and the manifests that register it. `trust` is the ConfigMap that `TRUST` names."""
    meter, front_proxy = Meter(), trust["data"]["requestheader-client-ca-file"].encode()
    async with backend(meter.handle, ["meter.default.svc"], front_proxy) as server:
        loopback = {"type": "ExternalName", "externalName": "localhost"}
        manifests = [{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "meter"}, "spec": loopback}]
        for group, version in VERSIONS.items():
            spec = {"group": group, "version": version, "groupPriorityMinimum": 1, "versionPriority": 1}
            spec |= {"service": {"namespace": "default", "name": "meter", "port": server.port}}
            manifests.append(
                {
                    "apiVersion": "apiregistration.k8s.io/v1",
                    "kind": "APIService",
                    "metadata": {"name": f"{version}.{group}"},
                    "spec": spec | {"caBundle": server.ca_bundle},
                }
            )
        yield meter, manifests
