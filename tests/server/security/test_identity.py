"""Each way of proving who one is, and the credentials that must not pass."""

import asyncio
import base64
import hashlib
import re
import time
from datetime import timedelta

import aiohttp
import jwt
import pytest
from aiohttp import web

from tests.securing import SECRETS, answering, cluster_with, manifest, secret, whoami, written
from tests.serving import backend
from wherry.api.requests import User
from wherry.pki.keyring import Keyring
from wherry.pki.kubeconfig import Kubeconfig
from wherry.server.authn import oidc
from wherry.server.config.settings import TrustedProxy

ACCOUNT = "/api/v1/namespaces/default/serviceaccounts/default"


async def test_a_token_of_an_account_passes_only_in_its_cluster_and_for_its_audience():
    async def token(api, **spec):
        return (await api.call("POST", f"{ACCOUNT}/token", {"spec": spec}))["status"]["token"]

    async with cluster_with() as api, cluster_with() as other, api.session() as session:
        good = await token(api)
        claims = jwt.decode(good, options={"verify_signature": False})
        expired = api.running.keyring.signer.sign(claims | {"exp": claims["iat"] - 600})

        assert (await whoami(session, good))["username"] == "system:serviceaccount:default:default"
        for bad in (
            await token(other),
            await token(api, audiences=["vault"]),
            jwt.encode(claims, None, "none"),
            expired,
        ):
            assert await whoami(session, bad) == 401


async def test_a_secret_gets_a_legacy_token_that_dies_with_its_account():
    asking = secret("lasting") | {"type": "kubernetes.io/service-account-token"}
    asking["metadata"]["annotations"] = {"kubernetes.io/service-account.name": "default"}
    async with cluster_with() as api, api.session() as session:
        await api.apply(asking)
        token = base64.b64decode((await api.call("GET", f"{SECRETS}/lasting"))["data"]["token"]).decode()
        assert (await whoami(session, token))["username"] == "system:serviceaccount:default:default"

        await api.call("DELETE", ACCOUNT)
        await api.running.tasks.settle()

        assert await whoami(session, token) == 401
        await api.call("GET", f"{SECRETS}/lasting", expect=404)


@pytest.mark.parametrize(
    "flaw",
    [
        {},
        {"token-secret": "x" * 16},
        {"expiration": "2020-01-01T00:00:00Z"},
        {"auth-extra-groups": "system:masters"},
        {"usage-bootstrap-authentication": "false"},
    ],
)
async def test_a_bootstrap_token_passes_only_without_a_flaw(api, flaw):
    data = {"token-id": "abcdef", "token-secret": "0" * 16, "usage-bootstrap-authentication": "true"} | flaw
    token = secret("bootstrap-token-abcdef", **data) | {"type": "bootstrap.kubernetes.io/token"}
    await api.call("POST", SECRETS.replace("default", "kube-system"), token)

    async with api.session() as session:
        user = await whoami(session, f"abcdef.{'0' * 16}")

    assert user == 401 if flaw else user["groups"] == ["system:bootstrappers", "system:authenticated"]


async def test_tokens_come_from_a_file_and_a_webhook(tmp_path):
    async def answer(review):
        known = {"status": {"authenticated": True, "user": {"username": "bob"}}}
        return {"remote": known, "broken": None}.get(review["spec"]["token"], {"status": {}})

    file = written(tmp_path / "tokens", 'listed,ann,7,"a,b"\n')
    async with (
        answering(tmp_path / "hook", answer) as hook,
        cluster_with(token_file=file, authentication_webhook=hook) as api,
        api.session() as session,
    ):
        assert await whoami(session, "listed") == {
            "username": "ann",
            "uid": "7",
            "groups": ["a", "b", "system:authenticated"],
        }
        assert (await whoami(session, "remote"))["username"] == "bob"
        assert (await whoami(session, "unknown"), await whoami(session, "broken")) == (401, 401)
        review = manifest(
            "authentication.k8s.io/v1", "TokenReview", "", spec={"token": "listed", "audiences": ["vault"]}
        )
        assert (
            "authenticated"
            not in (await api.call("POST", "/apis/authentication.k8s.io/v1/tokenreviews", review))["status"]
        )


async def test_only_the_trusted_proxy_is_believed_about_the_user(tmp_path):
    authority = Keyring().authority("proxy")
    proxy = TrustedProxy(written(tmp_path / "ca", authority.certificate.decode()), ("gate",))
    claim = {"X-Remote-User": "ann", "X-Remote-Group": "a"}

    async def through(user, **headers):
        credential = authority.for_client(user)
        context = Kubeconfig("", api.config.authority, credential.certificate, credential.key).tls()
        async with aiohttp.ClientSession(api.config.server, connector=aiohttp.TCPConnector(ssl=context)) as session:
            return await whoami(session, **headers)

    async with cluster_with(trusted_proxy=proxy) as api, api.session(User("gate")) as namesake:
        assert await through(User("gate"), **claim) == {"username": "ann", "groups": ["a", "system:authenticated"]}
        assert await through(User("other", ("system:masters",)), **claim) == 403
        assert await through(User("gate", ("system:masters",))) == 403
        assert (await whoami(namesake, **claim))["username"] == "gate"


async def test_a_token_of_an_openid_provider_passes_only_if_all_of_it_holds(tmp_path):
    signer = Keyring().signer

    async def provide(request):
        return web.json_response(signer.key_set() | {"issuer": url, "jwks_uri": f"{url}/keys"})

    async with backend(provide) as provider:
        url = f"https://127.0.0.1:{provider.port}"
        entry = {
            "issuer": {
                "url": url,
                "audiences": ["w"],
                "certificateAuthority": base64.b64decode(provider.ca_bundle).decode(),
            },
            "claimValidationRules": [{"claim": "team", "requiredValue": "blue"}],
            "claimMappings": {"username": {"claim": "sub", "prefix": "sso:"}, "groups": {"expression": "claims.roles"}},
            "userValidationRules": [{"expression": "!user.groups.exists(g, g.startsWith('system:'))"}],
        }
        config = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AuthenticationConfiguration", "jwt": [entry]}
        claims = {"iss": url, "aud": "w", "exp": int(time.time()) + 600, "sub": "ann", "team": "blue", "roles": ["a"]}
        flaws = ({"exp": 1}, {"aud": "other"}, {"team": "red"}, {"roles": ["system:masters"]}, {"sub": ""})
        flaws += ({"exp": int(time.time()) - 3}, {"nbf": int(time.time()) + 400}, {"nbf": "soon"})
        forged = [
            Keyring().signer.sign(claims),
            jwt.encode(claims, None, "none"),
            jwt.encode(claims, "k" * 32, "HS256"),
        ]
        async with cluster_with(authentication_config=written(tmp_path / "c", config)) as api, api.session() as session:
            assert await whoami(session, signer.sign(claims)) == {
                "username": "sso:ann",
                "groups": ["a", "system:authenticated"],
            }
            assert await whoami(session, signer.sign(claims | {"nbf": int(time.time()) + 200})) != 401
            for token in (*forged, *(signer.sign(claims | flaw) for flaw in flaws)):
                assert await whoami(session, token) == 401

            async with api.http.get("/metrics") as reply:
                metrics = await reply.text()
    issuer = f'jwt_issuer_hash="sha256:{hashlib.sha256(url.encode()).hexdigest()}"'
    assert f'jwks_fetch_last_timestamp_seconds{{{issuer},result="success"}}' in metrics
    assert re.search(f'jwks_fetch_last_key_set_info{{hash="sha256:.*",{issuer}}} 1', metrics)


async def test_an_openid_provider_that_hangs_holds_up_only_the_tokens_of_unknown_keys(tmp_path, monkeypatch):
    monkeypatch.setattr(oidc, "_BETWEEN_FETCHES", timedelta(0))
    old, new = Keyring().signer, Keyring().signer
    published, asked, answers = [old], asyncio.Event(), asyncio.Event()

    async def provide(request):
        asked.set()
        await answers.wait()
        return web.json_response(published[-1].key_set() | {"issuer": url, "jwks_uri": f"{url}/keys"})

    async with backend(provide) as provider:
        url = f"https://127.0.0.1:{provider.port}"
        issuer = {"url": url, "audiences": ["w"], "certificateAuthority": base64.b64decode(provider.ca_bundle).decode()}
        entry = {"issuer": issuer, "claimMappings": {"username": {"claim": "sub", "prefix": ""}}}
        config = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AuthenticationConfiguration", "jwt": [entry]}
        claims = {"iss": url, "aud": "w", "exp": int(time.time()) + 600, "sub": "ann"}
        async with cluster_with(authentication_config=written(tmp_path / "c", config)) as api, api.session() as session:
            answers.set()
            assert (await whoami(session, old.sign(claims)))["username"] == "ann"
            answers.clear()
            asked.clear()

            waiting = asyncio.create_task(whoami(session, new.sign(claims)))
            await asked.wait()
            assert (await whoami(session, old.sign(claims)))["username"] == "ann"
            assert not waiting.done()

            published.append(new)
            answers.set()
            assert (await waiting)["username"] == "ann"
