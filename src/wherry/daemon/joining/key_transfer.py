"""Hands a cluster's keys to a further server, under a key that the cluster never sees."""

import os
import zlib

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from wherry.api.errors import ApiError
from wherry.api.types.core import Secret
from wherry.api.types.meta import ObjectMeta, OwnerReference
from wherry.client.base import Client
from wherry.config.errors import SetupError
from wherry.daemon.joining.cluster_info import SYSTEM, right_to_read
from wherry.pki.bootstrap import BootstrapToken

_NONCE_BYTES = 12


def _name(token: BootstrapToken) -> str:
    return f"wherry-keys-{token.id}"


async def deposit(client: Client, token: BootstrapToken, token_secret: Secret, bundle: bytes) -> str:
    """Store the server's bundle in an encrypted Secret, and return the key.

    Only that token can read the Secret, which goes when the token does.
    """
    key, nonce = AESGCM.generate_key(256), os.urandom(_NONCE_BYTES)
    held = token_secret.metadata
    owner = OwnerReference(api_version="v1", kind="Secret", name=held.name, uid=held.uid)
    sealed = Secret(
        metadata=ObjectMeta(name=_name(token), namespace=SYSTEM, owner_references=(owner,)),
        data={"sealed": nonce + AESGCM(key).encrypt(nonce, zlib.compress(bundle), None)},
    )
    for obj in (sealed, *right_to_read(sealed, "secrets", "User", f"system:bootstrap:{token.id}")):
        await client.create(obj)
    return key.hex()


async def collect(client: Client, token: BootstrapToken, key: str) -> bytes:
    try:
        sealed = (await client.get(Secret, _name(token), SYSTEM)).data["sealed"]
    except ApiError as error:
        if error.code not in (403, 404):
            raise
        raise SetupError("that token is only for nodes. Make one with `wherry token create --control-plane`") from None
    try:
        return zlib.decompress(AESGCM(bytes.fromhex(key)).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None))
    except (ValueError, InvalidTag):
        raise SetupError("--certificate-key is not the one that was printed with this token") from None
