from datetime import UTC, datetime, timedelta

import pytest

from tests.addons.harness import running_harness
from tests.builders import resource
from tests.needs import require
from tests.serving import serving
from wherry.addons.proxy import endpoints
from wherry.clock import VirtualClock
from wherry.host.processes import find_program

_PATHS = {
    "ingresses": "/apis/networking.k8s.io/v1/namespaces/default",
    "ingressclasses": "/apis/networking.k8s.io/v1",
    "endpointslices": "/apis/discovery.k8s.io/v1/namespaces/default",
    "nodes": "/api/v1",
}


class Bare:
    """An API server in virtual time, with no component but those that a test starts."""

    def __init__(self, api):
        self.running, self.apply, self._api = api.running, api.apply, api
        self.settle = api.running.tasks.settle

    async def call(self, method, target, body=None):
        path = f"{_PATHS.get(target.partition('/')[0], '/api/v1/namespaces/default')}/{target}"
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        await self.settle()
        reply = await self._api.call(method, path, body, headers=headers)
        await self.settle()
        return reply

    async def node(self, name, internal, external=None, ready=True, labels=None):
        pairs = (("InternalIP", internal), ("ExternalIP", external))
        addresses = [{"type": kind, "address": address} for kind, address in pairs if address]
        await self.apply(resource("v1", "Node", name, {"labels": labels or {}}))
        status = {"addresses": addresses, "conditions": [{"type": "Ready", "status": str(ready)}]}
        await self.call("PATCH", f"nodes/{name}/status", {"status": status})

    async def published(self, target):
        points = (await self.call("GET", target))["status"]["loadBalancer"].get("ingress", ())
        return [point.get("ip") or point["hostname"] for point in points]

    async def warnings(self, name):
        events = (await self.call("GET", f"events?fieldSelector=involvedObject.name={name},type=Warning"))["items"]
        return "\n".join(f"{event['reason']}: {event['message']}" for event in events)

    async def advance(self, seconds):
        clock = self.running.tasks.clock
        end = clock.now() + timedelta(seconds=seconds)
        while clock.step(end):
            await self.settle()


@pytest.fixture
async def bare():
    async with serving(clock=VirtualClock(datetime.now(UTC))) as api:
        bare = Bare(api)
        await bare.node("node-1", "192.0.2.1")
        yield bare


@pytest.fixture(scope="session")
def haproxy(as_root):
    require(find_program("haproxy"), "this needs HAProxy")


@pytest.fixture
async def harness(haproxy, bare, tmp_path, monkeypatch):
    usable = endpoints.usable  # The API refuses an endpoint on loopback, so tests tell theirs apart by the port.
    monkeypatch.setattr(endpoints, "usable", lambda *given: [("127.0.0.1", port) for _, port in usable(*given)])
    async with running_harness(bare, tmp_path / "proxy") as harness:
        yield harness
