"""Signing requests, and the renewal of wherry's own certificates."""

import asyncio
import base64
import ssl
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.securing import cluster_with, grant, manifest, status, whoami
from wherry.api.requests import User
from wherry.assembly import listening
from wherry.assembly.control_plane import control_plane
from wherry.clock import VirtualClock
from wherry.config.settings import Settings
from wherry.pki.keyring import Keyring
from wherry.pki.kubeconfig import Kubeconfig
from wherry.store.journals.memory import MemoryJournal

REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
PEM, KEY = serialization.Encoding.PEM, ec.generate_private_key(ec.SECP256R1())
APPROVAL = {"status": {"conditions": [{"type": "Approved", "status": "True"}]}}
MERGE = {"Content-Type": "application/merge-patch+json"}


def request(subject, signer="kube-apiserver-client", usage="client auth"):
    pem = x509.CertificateSigningRequestBuilder(x509.Name.from_rfc4514_string(subject)).sign(KEY, hashes.SHA256())
    spec = {"request": base64.b64encode(pem.public_bytes(PEM)).decode(), "usages": [usage]}
    spec["signerName"] = f"kubernetes.io/{signer}"
    return manifest("certificates.k8s.io/v1", "CertificateSigningRequest", "x", spec=spec)


@pytest.fixture
async def api():
    async with cluster_with(signing_seconds=3600) as api:
        yield api


async def outcome(api):
    await api.running.tasks.settle()
    return (await api.call("GET", f"{REQUESTS}/x"))["status"]


async def test_an_approved_request_yields_a_certificate_that_the_server_accepts(api):
    await api.call("POST", REQUESTS, request("CN=ann,O=team"))
    assert await outcome(api) == {}

    await api.call("PATCH", f"{REQUESTS}/x/approval", APPROVAL, headers=MERGE)

    pem = base64.b64decode((await outcome(api))["certificate"])
    assert x509.load_pem_x509_certificate(pem).not_valid_after_utc <= datetime.now(UTC) + timedelta(hours=1)
    key = KEY.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    connector = aiohttp.TCPConnector(ssl=Kubeconfig("", api.config.authority, pem, key).tls())
    async with aiohttp.ClientSession(api.config.server, connector=connector) as session:
        assert (await whoami(session))["groups"] == ["team", "system:authenticated"]


async def test_a_request_that_its_signer_does_not_accept_fails_with_an_event(api):
    await api.call("POST", REQUESTS, request("CN=ann,O=system:masters"), expect=403)
    await api.call("POST", REQUESTS, request("CN=ann", usage="server auth"))
    await api.call("PATCH", f"{REQUESTS}/x/approval", APPROVAL, headers=MERGE)

    assert (await outcome(api))["conditions"][-1]["type"] == "Failed"
    assert "SignerValidationFailure" in [
        event["reason"] for event in (await api.call("GET", "/api/v1/events"))["items"]
    ]


@pytest.mark.parametrize("right", ["nodeclient", "selfnodeclient"])
async def test_a_new_node_is_approved_only_for_a_caller_who_may_bring_one(api, right):
    rights = [
        "certificatesigningrequests",
        f"certificatesigningrequests/{right}",
        "certificatesigningrequests/approval",
    ]
    await api.apply(*grant("joiner", ["create", "patch"], rights, "certificates.k8s.io"))

    async with api.session(User("joiner")) as joiner:
        body = request("CN=system:node:n,O=system:nodes", "kube-apiserver-client-kubelet")
        assert await status(joiner, "POST", REQUESTS, body) == 201
        assert ("certificate" in await outcome(api)) == (right == "nodeclient")
        assert await status(joiner, "PATCH", f"{REQUESTS}/x/approval", APPROVAL, headers=MERGE) == 403


async def test_a_running_server_renews_its_certificate():
    now, settings = datetime.now(UTC), Settings(runtime="simulated", nodes=0, port=0)
    keyring = Keyring(clock=VirtualClock(now - timedelta(days=400)))
    async with control_plane(settings, MemoryJournal(), keyring) as running:
        await running.serve(listener := listening.bind(settings))

        async def shake_hands():
            context = Kubeconfig("", keyring.authority().certificate).tls()
            _, writer = await asyncio.open_connection(*listener.getsockname(), ssl=context)
            writer.close()
            await writer.wait_closed()

        with pytest.raises(ssl.SSLCertVerificationError, match="expired"):
            await shake_hands()
        while keyring.clock.step(now):
            pass
        await shake_hands()
