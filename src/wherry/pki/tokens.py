"""Signs JSON Web Tokens, and checks the signatures of the keys that it knows."""

import base64
import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

_CURVES = {"secp256r1": "ES256", "secp384r1": "ES384", "secp521r1": "ES512"}
_UNJUDGED: Any = {"verify_exp": False, "verify_nbf": False, "verify_iat": False, "verify_aud": False}


def new_key() -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


class _Public:
    def __init__(self, key: object) -> None:
        self.key: rsa.RSAPublicKey | ec.EllipticCurvePublicKey
        if isinstance(key, rsa.RSAPublicKey):
            self.key, self.algorithm = key, "RS256"
        elif isinstance(key, ec.EllipticCurvePublicKey) and key.curve.name in _CURVES:
            self.key, self.algorithm = key, _CURVES[key.curve.name]
        else:
            raise ValueError("tokens are signed with an RSA key, or one on the curve P-256, P-384 or P-521")
        encoded = key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
        self.id = base64.urlsafe_b64encode(hashlib.sha256(encoded).digest()).decode().rstrip("=")

    def described(self) -> dict[str, Any]:
        key = jwt.get_algorithm_by_name(self.algorithm).to_jwk(self.key, as_dict=True)
        key.pop("key_ops", None)
        return {"use": "sig", "kid": self.id, "alg": self.algorithm, **key}


def _public_keys(pem: bytes) -> Iterator[_Public]:
    for block, label in re.findall(rb"(-----BEGIN ([A-Z ]+)-----.*?-----END \2-----)", pem, re.DOTALL):
        if label == b"CERTIFICATE":
            yield _Public(x509.load_pem_x509_certificate(block).public_key())
        elif label.endswith(b"PRIVATE KEY"):
            yield _Public(serialization.load_pem_private_key(block, None).public_key())
        elif label.endswith(b"PUBLIC KEY"):
            yield _Public(serialization.load_pem_public_key(block))


class TokenSigner:
    def __init__(self, pem: bytes) -> None:
        self._key: Any = serialization.load_pem_private_key(pem, None)
        self._own = _Public(self._key.public_key())
        self._known = {self._own.id: self._own}

    def also_accept(self, pem: bytes) -> None:
        """Accept signatures by these keys or certificates too, as during a rotation. Raises ValueError."""
        if not (found := {each.id: each for each in _public_keys(pem)}):
            raise ValueError("it holds no key in PEM")
        self._known |= found

    def sign(self, claims: dict[str, Any]) -> str:
        return jwt.encode(claims, self._key, self._own.algorithm, {"kid": self._own.id})

    def verified(self, token: str) -> dict[str, Any] | None:
        """Return a token's claims if a known key signed it. The caller checks the claims, by its own clock."""
        for each in self._known.values():
            with suppress(jwt.InvalidTokenError, ValueError):
                return jwt.decode(token, each.key, [each.algorithm], _UNJUDGED)
        return None

    def key_set(self) -> dict[str, Any]:
        return {"keys": [each.described() for each in self._known.values()]}
