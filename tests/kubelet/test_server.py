"""A simulated node's endpoint, through the API server and the relay."""

import base64

import aiohttp
import pytest

import wherry
from wherry.pki.kubeconfig import Kubeconfig

POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "web"},
    "spec": {"containers": [{"name": "a", "image": "web:1"}]},
}
PATH = "/api/v1/namespaces/default/pods/web"


@pytest.fixture
async def session():
    with wherry.Cluster() as cluster:
        cluster.apply(POD)
        cluster.settle()
        config = Kubeconfig.read(cluster.kubeconfig)
        async with aiohttp.ClientSession(config.server, connector=aiohttp.TCPConnector(ssl=config.tls())) as opened:
            yield opened


async def test_the_log_of_a_simulated_pod_says_what_it_is(session):
    async with session.get(f"{PATH}/log") as reply:
        text = await reply.text()
    assert text.startswith("This pod is simulated: web:1 did not run")
    async with session.ws_connect(f"{PATH}/log", protocols=["base64.binary.k8s.io"]) as socket:
        assert [base64.b64decode(message.data).decode() async for message in socket] == [text]


async def test_a_node_lists_only_the_pods_that_have_a_running_container(session):
    unmet = {"name": "a", "image": "web:1", "envFrom": [{"configMapRef": {"name": "missing"}}]}
    stuck = POD | {"metadata": {"name": "stuck"}, "spec": {"containers": [unmet]}}
    await session.post("/api/v1/namespaces/default/pods", json=stuck, raise_for_status=True)
    async with session.get("/api/v1/namespaces/default/pods?watch=true&fieldSelector=metadata.name=stuck") as changes:
        while b"CreateContainerConfigError" not in await changes.content.readline():
            assert not changes.content.at_eof()

    async with session.get("/api/v1/nodes/node-1/proxy/runningpods/") as reply:
        [pod] = (await reply.json())["items"]
    assert (pod["metadata"]["name"], [each["image"] for each in pod["spec"]["containers"]]) == ("web", ["web:1"])


@pytest.mark.parametrize(
    ("path", "code", "words"),
    [
        (f"{PATH}/exec?command=ls&stdout=true", 400, "This node is simulated"),
        (f"{PATH}/log?previous=true", 400, "previous terminated container"),
        ("/api/v1/nodes/node-1/proxy/stats/summary", 400, "nothing to measure"),
        ("/api/v1/nodes/node-1/proxy/containerLogs/default/web/a?tailLines=x", 400, "tailLines"),
        ("/api/v1/nodes/node-1/proxy/nothing", 404, "/nothing"),
    ],
)
async def test_a_refusal_is_a_status(session, path, code, words):
    async with session.get(path) as reply:
        status = await reply.json()
    assert (reply.status, status["kind"]) == (code, "Status")
    assert words in status["message"]


async def test_a_kubelet_has_its_own_status_and_flags(session):
    accept = {"Accept": "application/json;g=config.k8s.io;v=v1beta1;as=Statusz"}
    async with session.get("/api/v1/nodes/node-1/proxy/statusz", headers=accept) as reply:
        page = await reply.json()
    assert (page["metadata"]["name"], page["paths"]) == ("kubelet", ["/flagz", "/healthz", "/metrics", "/statusz"])
    async with session.get("/api/v1/nodes/node-1/proxy/flagz") as reply:
        assert "emulated-version: 1.36" in await reply.text()
