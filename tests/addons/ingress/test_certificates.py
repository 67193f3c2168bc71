import ssl

import aiohttp
import pytest
from aiohttp import web
from cryptography.hazmat.primitives import serialization

from tests.addons.ingress.manifests import ingress
from tests.builders import resource
from wherry.api.types.core import Secret
from wherry.pki import tls
from wherry.pki.keyring import Keyring


def secret(name, certificate, key):
    data = {"tls.crt": certificate.decode(), "tls.key": key.decode()}
    return resource("v1", "Secret", name, type="kubernetes.io/tls", stringData=data)


async def issue(bare, name, host):
    """What a client needs to trust the new certificate, and no other."""
    authority = Keyring().authority()
    credential = authority.for_server(name, [host])
    await bare.apply(secret(name, credential.certificate, credential.key))
    return tls.trusting(authority.certificate)


async def fetch(harness, host, trust):
    url, headers = f"https://127.0.0.1:{harness.secure_port}", {"Host": host}
    async with aiohttp.ClientSession() as http, http.get(url, headers=headers, ssl=trust, server_hostname=host) as got:
        return await got.text()


@pytest.fixture(autouse=True)
async def routed(bare, harness):
    async def scheme(request):
        return web.Response(text=request.headers["X-Forwarded-Proto"])

    await harness.serve("web", scheme)
    entries = [{"hosts": ["shop.test"], "secretName": "shop"}, {"hosts": ["*.shop.test"], "secretName": "wild"}]
    await bare.apply(ingress("web", tls=entries))


async def test_the_name_chooses_the_certificate(bare, harness):
    shop, wild = await issue(bare, "shop", "shop.test"), await issue(bare, "wild", "*.shop.test")
    assert [await fetch(harness, "shop.test", shop), await fetch(harness, "eu.shop.test", wild)] == ["https", "https"]
    assert await fetch(harness, "other.test", tls.unverified()) == "https"
    assert not any(each.type is Secret for each in bare.running.informers._running)


async def test_a_certificate_follows_its_secret(bare, harness):
    assert "the Secret shop does not exist" in await bare.warnings("web")
    for _ in range(2):
        trust = await issue(bare, "shop", "shop.test")
        assert await fetch(harness, "shop.test", trust) == "https"
    await bare.call("DELETE", "secrets/shop")
    with pytest.raises(ssl.SSLCertVerificationError):
        await fetch(harness, "shop.test", trust)


async def test_a_secret_that_cannot_be_used_is_named(bare, harness):
    authority = Keyring().authority()
    locked = authority.key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"word")
    )
    await bare.apply(secret("shop", b"no", b"no"), secret("wild", authority.certificate, locked))
    warnings = await bare.warnings("web")
    assert "the Secret shop does not hold a usable certificate" in warnings
    assert "the Secret wild holds an encrypted key" in warnings
    assert await fetch(harness, "shop.test", tls.unverified()) == "https"
