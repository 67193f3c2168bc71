import ssl

import pytest
from aiohttp import web
from cryptography.hazmat.primitives import serialization

from tests.addons.harness import issue, tls_secret
from tests.addons.ingress.manifests import ingress, rule
from wherry.api.types.core import Secret
from wherry.host.processes import output_of
from wherry.pki import tls
from wherry.pki.keyring import Keyring


@pytest.fixture(autouse=True)
async def routed(bare, harness):
    async def scheme(request):
        return web.Response(text=request.headers["X-Forwarded-Proto"])

    await harness.serve("web", scheme)
    entries = [{"hosts": ["shop.test"], "secretName": "shop"}, {"hosts": ["*.shop.test"], "secretName": "wild"}]
    await bare.apply(ingress("web", tls=entries))


async def test_the_name_chooses_the_certificate(bare, harness):
    shop, wild = await issue(bare, "shop", "shop.test"), await issue(bare, "wild", "*.shop.test")
    assert [await harness.get_securely("shop.test", shop), await harness.get_securely("eu.shop.test", wild)] == [
        "https",
        "https",
    ]
    assert await harness.get_securely("other.test", tls.unverified()) == "https"
    assert not any(each.type is Secret for each in bare.running.informers._running)


async def test_a_certificate_follows_its_secret(bare, harness):
    assert "the Secret shop does not exist" in await bare.warnings("web")
    for _ in range(2):
        trust = await issue(bare, "shop", "shop.test")
        assert await harness.get_securely("shop.test", trust) == "https"
    await bare.call("DELETE", "secrets/shop")
    with pytest.raises(ssl.SSLCertVerificationError):
        await harness.get_securely("shop.test", trust)


async def test_a_secret_that_cannot_be_used_is_named(bare, harness):
    authority = Keyring().authority()
    locked = authority.key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"word")
    )
    await bare.apply(tls_secret("shop", b"no", b"no"), tls_secret("wild", authority.certificate, locked))
    warnings = await bare.warnings("web")
    assert "the Secret shop does not hold a usable certificate" in warnings
    assert "the Secret wild holds an encrypted key" in warnings
    assert await harness.get_securely("shop.test", tls.unverified()) == "https"


async def test_a_certificate_that_the_proxy_refuses_holds_up_no_other(bare, harness):
    shop = await issue(bare, "shop", "shop.test")
    # An authority's key of 1,024 bits is too weak for OpenSSL, and only the proxy looks at the chain.
    weak = ["openssl", "req", "-x509", "-newkey", "rsa:1024", "-nodes", "-subj", "/CN=weak", "-keyout", "/dev/null"]
    credential = Keyring().authority().for_server("weak", ["weak.test"])
    chain = credential.certificate + (await output_of(*weak)).encode()
    paths = rule("weak.test", {"/": "web"})
    await bare.apply(ingress("weak", paths, tls=[{"secretName": "weak"}]))
    good = await issue(bare, "weak", "weak.test")

    await bare.apply(tls_secret("weak", chain, credential.key))
    wild = await issue(bare, "wild", "*.shop.test")
    assert "ProxyRefused: the proxy refuses this: " in await bare.warnings("weak")
    assert "ProxyRefused" not in await bare.warnings("web")
    for host, trust in (("shop.test", shop), ("weak.test", good), ("eu.shop.test", wild)):
        assert await harness.get_securely(host, trust) == "https"
