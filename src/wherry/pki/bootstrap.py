"""Bootstrap tokens, and how a machine that holds one tells the right cluster from an impostor."""

import base64
import hashlib
import hmac
import re
import secrets
import string

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from wherry.frozen import Frozen

SECRET_TYPE, SECRET_PREFIX = "bootstrap.kubernetes.io/token", "bootstrap-token-"
CLUSTER_INFO, SIGNATURE_PREFIX = "cluster-info", "jws-kubeconfig-"
FORM = re.compile(r"([a-z0-9]{6})\.([a-z0-9]{16})")


def _encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class BootstrapToken(Frozen):
    id: str
    secret: str

    @classmethod
    def new(cls) -> "BootstrapToken":
        letters = "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(22))
        return cls(letters[:6], letters[6:])

    @classmethod
    def parse(cls, text: str) -> "BootstrapToken":
        """Parse `id.secret`. Raises ValueError, which never repeats the text."""
        if not (parts := FORM.fullmatch(text.strip())):
            raise ValueError("a token is six lower-case letters or digits, a dot, and sixteen more")
        return cls(parts[1], parts[2])

    def __str__(self) -> str:
        return f"{self.id}.{self.secret}"

    def signature(self, content: str) -> str:
        """Sign `content` with a detached JSON Web Signature."""
        header = _encoded(f'{{"alg":"HS256","kid":"{self.id}"}}'.encode())
        signed = f"{header}.{_encoded(content.encode())}".encode()
        return f"{header}..{_encoded(hmac.digest(self.secret.encode(), signed, 'sha256'))}"


def authority_hash(certificate: x509.Certificate) -> str:
    """Hash a CA's public key, which stays the same when its certificate is renewed."""
    key = certificate.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return f"sha256:{hashlib.sha256(key).hexdigest()}"
