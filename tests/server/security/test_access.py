"""Who is let in where: strangers, nodes, and wherry's own components."""

import base64
import logging

import aiohttp
import pytest

from tests.builders import pod
from tests.securing import MAPS, PODS, SECRETS, WHOAMI, answering, cluster_with, manifest, secret, status
from tests.serving import backend
from tools.reference import VERSION
from wherry.api.errors import ApiError
from wherry.api.requests import User
from wherry.api.types.authentication import TokenRequest
from wherry.api.types.core import Secret, ServiceAccount
from wherry.api.types.rbac import ClusterRole, ClusterRoleBinding, Role, RoleBinding
from wherry.assembly.control_plane import control_plane
from wherry.client.remote import RemoteClient
from wherry.config.settings import Settings
from wherry.kinds.storage.attachment import name_for
from wherry.kubelet import server
from wherry.kubelet.auth import KubeletAuthFilter
from wherry.pki import tls
from wherry.pki.keyring import Keyring
from wherry.pki.kubeconfig import Kubeconfig
from wherry.server.authz.components import ComponentClient, controller_user
from wherry.server.authz.node import node_user
from wherry.server.http.assembly import build_handler_chain
from wherry.store.journals.memory import MemoryJournal

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
PUBLIC = {("GET", path) for path in ("/healthz", "/livez", "/readyz", "/version")}
ABOUT_ONESELF = (WHOAMI, *(f"/apis/authorization.k8s.io/v1/selfsubject{what}reviews" for what in ("access", "rules")))
AGENT_PATHS = [f"/{route}{'/x' * words}" for route, words in server.ROUTES]
MERGE = {"Content-Type": "application/merge-patch+json"}


def every_path(running):
    """From the tables by which the server and the kubelet route, so a new route is walked too."""
    front = build_handler_chain(running.server, running.nodes.dial)
    yield from (f"/{first}{rest}" for first in front.paths for rest in ("", "/x") if first or not rest)
    yield from ("/.well-known/openid-configuration", "/openid/v1/jwks")
    for served in running.server.registry:
        resource = served.kind.resource
        streams = [name for owner, name in front.resources.streams if owner == resource.name]
        places = [
            ("", "", ""),
            ("default", "", ""),
            *(("default", "x", sub) for sub in ("", *served.subresources, *streams)),
        ]
        yield from ("/" + "/".join(resource.path(*place)) for place in places)
    yield from (f"/api/v1/nodes/node-1/proxy{path}" for path in AGENT_PATHS)


async def test_every_route_refuses_strangers_but_for_the_public_few():
    async with cluster_with() as api, api.session() as session:
        token = await api.call("POST", "/api/v1/namespaces/default/serviceaccounts/default/token", {"spec": {}})
        requests = [(method, path) for path in dict.fromkeys(every_path(api.running)) for method in METHODS]

        async def let_in(**headers):
            return {each for each in requests if await status(session, *each, headers=headers) != 403}

        assert len(requests) > 1000
        assert await let_in() == PUBLIC
        discovery = ("/api", "/api/x", "/apis", "/apis/x", "/openapi", "/openapi/x")
        assert await let_in(Authorization=f"Bearer {token['status']['token']}") == PUBLIC | {
            *(("GET", path) for path in (*discovery, "/.well-known/openid-configuration", "/openid/v1/jwks")),
            *(("POST", review + name) for review in ABOUT_ONESELF for name in ("", "/x")),
        }


async def test_every_route_on_a_kubelets_own_port_refuses_strangers():
    async with control_plane(Settings(runtime="simulated"), MemoryJournal(), Keyring()) as running:
        await running.start_components()
        account = await running.client.get(ServiceAccount, "default")
        token = (await running.client.post(account, "token", TokenRequest())).status.token
        gate = KubeletAuthFilter(
            running.nodes.kubelets["node-1"], ComponentClient(running.server, node_user("node-1"), "kubelet")
        )
        async with backend(gate.handle) as port:
            connector = aiohttp.TCPConnector(ssl=tls.trusting(base64.b64decode(port.ca_bundle)))
            async with aiohttp.ClientSession(f"https://127.0.0.1:{port.port}", connector=connector) as session:
                for headers, code in (({}, 401), ({"Authorization": f"Bearer {token}"}, 403)):
                    codes = {await status(session, m, path, headers=headers) for m in METHODS for path in AGENT_PATHS}
                    assert codes == {code}


@pytest.fixture
async def nodes():
    """The API, and a session of node a. Each of the nodes a and b has a pod that reads a secret."""
    async with cluster_with() as api, api.session(node_user("a")) as session:
        for name in "ab":
            volumes = [{"name": "s", "secret": {"secretName": name}}]
            await api.apply(manifest("v1", "Node", name), secret(name), pod(name, nodeName=name, volumes=volumes))
        yield api, session


async def test_a_node_reads_only_what_its_own_pods_need(nodes):
    api, node = nodes
    own = (f"{SECRETS}/a", f"{SECRETS}?fieldSelector=metadata.name=a", f"{PODS}?fieldSelector=spec.nodeName=a")
    others = (f"{SECRETS}/b", SECRETS, PODS, f"{PODS}/b", f"{PODS}/a/log", "/api/v1/nodes/b", MAPS)

    assert {await status(node, "GET", path) for path in own} == {200}
    assert {await status(node, "GET", path) for path in others} == {403}
    await api.call("DELETE", f"{PODS}/a?gracePeriodSeconds=0")
    assert await status(node, "GET", f"{SECRETS}/a") == 403


async def test_a_node_follows_a_claim_to_its_volume_its_secret_and_its_attachment(nodes):
    api, node = nodes
    size, modes = {"storage": "1Gi"}, {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    csi = {"driver": "example.com", "volumeHandle": "h", "nodePublishSecretRef": {"namespace": "default", "name": "b"}}
    attachment = f"/apis/storage.k8s.io/v1/volumeattachments/{name_for('h', 'example.com', 'a')}"
    paths = ("/api/v1/persistentvolumes/disk", f"{SECRETS}/b", attachment)
    await api.apply(
        manifest("v1", "PersistentVolume", "disk", spec={"capacity": size, "csi": csi, **modes}),
        manifest("v1", "PersistentVolumeClaim", "disk", spec={"resources": {"requests": size}, **modes}),
    )
    assert [await status(node, "GET", path) for path in paths] == [403, 403, 403]

    await api.apply(pod("db", nodeName="a", volumes=[{"name": "d", "persistentVolumeClaim": {"claimName": "disk"}}]))

    assert 403 not in [await status(node, "GET", path) for path in paths]


async def test_a_node_writes_only_its_own_and_draws_nothing_to_itself(nodes):
    api, node = nodes

    async def token_for(name, **spec):
        uid = (await api.call("GET", f"{PODS}/{name}"))["metadata"]["uid"]
        body = {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid}, **spec}}
        return await status(node, "POST", "/api/v1/namespaces/default/serviceaccounts/default/token", body)

    assert (await token_for("a"), await token_for("b")) == (201, 403)
    assert await token_for("a", audiences=["vault"]) == 403
    for path, change, code in (
        ("/api/v1/nodes/a", {"metadata": {"labels": {"example.com/rack": "1"}}}, 200),
        ("/api/v1/nodes/b", {"metadata": {"labels": {"example.com/rack": "1"}}}, 403),
        ("/api/v1/nodes/a", {"metadata": {"labels": {"node-restriction.kubernetes.io/safe": "1"}}}, 403),
        ("/api/v1/nodes/a", {"spec": {"taints": [{"key": "k", "effect": "NoSchedule"}]}}, 403),
        (f"{PODS}/a/status", {"status": {"message": "m"}}, 200),
        (f"{PODS}/b/status", {"status": {"message": "m"}}, 403),
    ):
        assert await status(node, "PATCH", path, change, headers=MERGE) == code, (path, change)
    assert await status(node, "POST", PODS, pod("mine", nodeName="a")) == 403
    assert await status(node, "DELETE", f"{PODS}/b") == 403


async def test_a_controller_holds_only_its_own_rights_and_a_refusal_is_loud(api, caplog):
    client = ComponentClient(api.running.server, controller_user("deployment-controller"), "test")

    with pytest.raises(ApiError, match="cannot list"):
        await client.list(Secret)

    assert [record.levelno for record in caplog.records] == [logging.ERROR]
    caplog.clear()


async def test_a_webhook_authorizes_and_denies_when_it_fails(tmp_path):
    async def answer(review):
        return None if review["spec"]["user"] == "unlucky" else {"status": {"allowed": review["spec"]["user"] == "ann"}}

    async with answering(tmp_path / "hook", answer) as hook, cluster_with(authorization_webhook=hook) as api:
        for name, code in (("ann", 200), ("bob", 403), ("unlucky", 403)):
            async with api.session(User(name)) as session:
                assert await status(session, "GET", SECRETS) == code


async def test_the_default_roles_equal_those_of_upstream(reference):
    async def roles(client):
        found = {}
        for of in (ClusterRole, Role, ClusterRoleBinding, RoleBinding):
            for obj in (await client.list(of, labels="kubernetes.io/bootstrapping=rbac-defaults")).items:
                rules = getattr(obj, "rules", None)
                content = (obj.role_ref, obj.subjects) if rules is None else set(rules)
                found[of.__name__, obj.key] = getattr(obj, "aggregation_rule", None) or content
        return found

    async with cluster_with(version=VERSION) as api:
        upstream = RemoteClient.of(Kubeconfig.read(reference), api.running.tasks)
        try:
            theirs = await roles(upstream)
        finally:
            await upstream.close()
        assert len(theirs) > 100
        assert await roles(api.running.client) == theirs
