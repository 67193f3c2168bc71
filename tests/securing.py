"""What the tests of security share: objects of RBAC, files of settings, and webhooks."""

import base64
import json
from contextlib import asynccontextmanager

from aiohttp import web

from tests.serving import backend, serving
from wherry.pki.kubeconfig import Kubeconfig
from wherry.server.config.settings import ServerSettings

MAPS, PODS, SECRETS = (f"/api/v1/namespaces/default/{each}" for each in ("configmaps", "pods", "secrets"))
WHOAMI = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def manifest(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def secret(name, **data):
    return manifest("v1", "Secret", name, stringData=data)


def grant(user, verbs, resources, group=""):
    rbac, rules = "rbac.authorization.k8s.io/v1", [{"verbs": verbs, "apiGroups": [group], "resources": resources}]
    name, subjects = f"{user}-{verbs[0]}", [{"kind": "User", "name": user}]
    binding = manifest(
        rbac, "ClusterRoleBinding", name, roleRef={"kind": "ClusterRole", "name": name}, subjects=subjects
    )
    return manifest(rbac, "ClusterRole", name, rules=rules), binding


@asynccontextmanager
async def cluster_with(journal=None, version="", **server):
    """Controllers and an API, but no nodes."""
    async with serving(journal, kubernetes_version=version, server=ServerSettings(**server)) as api:
        await api.running.start_components()
        await api.running.tasks.settle()
        yield api


async def status(session, method, path, body=None, **options):
    async with session.request(method, path, json=body, **options) as response:
        return response.status


async def whoami(session, token=None, **headers):
    """The user, or else the status of the refusal."""
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    async with session.post(WHOAMI, json={}, headers=headers) as response:
        return (await response.json())["status"]["userInfo"] if response.ok else response.status


def written(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return str(path)


@asynccontextmanager
async def answering(path, answer):
    """The kubeconfig of an HTTPS server that replies to each body with `await answer(body)`."""

    async def handle(request):
        reply = await answer(json.loads(await request.content.read()))
        return web.json_response(reply, status=500 if reply is None else 200)

    async with backend(handle) as server:
        path.write_bytes(Kubeconfig(f"https://127.0.0.1:{server.port}", base64.b64decode(server.ca_bundle)).text())
        yield str(path)
