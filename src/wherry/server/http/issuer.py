"""Serves the OpenID configuration and keys with which others verify service account tokens."""

from aiohttp import web

from wherry.api import errors
from wherry.api.codecs import json
from wherry.server.api import ApiServer
from wherry.server.http import replies
from wherry.server.http.negotiation import JSON

_KEYS = "/openid/v1/jwks"


async def describe_issuer(server: ApiServer, http: web.BaseRequest) -> web.StreamResponse:
    keys, path = server.keyring.signer.key_set(), http.path.rstrip("/")
    if path == _KEYS:
        return await replies.send(http, [json.encode(keys)], "application/jwk-set+json")
    if path != "/.well-known/openid-configuration":
        raise errors.no_such_path()
    configuration = {
        "issuer": server.settings.service_account_issuer,
        "jwks_uri": f"https://{http.host}{_KEYS}",
        "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": sorted({key["alg"] for key in keys["keys"]}),
    }
    return await replies.send(http, [json.encode(configuration)], JSON)
