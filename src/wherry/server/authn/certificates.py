"""Authenticates by client certificate: the user is its subject or, for a trusted proxy, named in headers."""

import hashlib
import ssl
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from urllib.parse import unquote

from cryptography import exceptions, x509
from cryptography.hazmat.primitives import serialization

from wherry.api.requests import User
from wherry.clock import RealClock
from wherry.frozen import Frozen, replace
from wherry.pki.requests import user_named
from wherry.server.chains.authentication import AuthenticationError
from wherry.server.chains.authorization import AUTHENTICATED
from wherry.server.egress.delegate import EXTRA, GROUP, UID, USER

CREDENTIAL_ID = "authentication.kubernetes.io/credential-id"


class Peer(Frozen):
    subject: User
    expiry: datetime
    is_proxy: bool

    def user(self, headers: Iterable[tuple[str, str]]) -> User | None:
        if self.expiry < RealClock().now():  # A connection can outlive its certificate.
            raise AuthenticationError("the client certificate has expired")
        user = _forwarded(headers) if self.is_proxy else self.subject
        return user if user.name else None


def _forwarded(headers: Iterable[tuple[str, str]]) -> User:
    said: dict[str, tuple[str, ...]] = {}
    for header, value in headers:
        said[header.lower()] = (*said.get(header.lower(), ()), value)
    name, uid = (said.get(header.lower(), ("",))[0] for header in (USER, UID))
    extra = {unquote(key[len(EXTRA) :]): values for key, values in said.items() if key.startswith(EXTRA.lower())}
    return User(name, tuple(dict.fromkeys((*said.get(GROUP.lower(), ()), AUTHENTICATED))), uid, extra)


class ClientCa(Frozen):
    """A CA for client certificates, which vouches either for users or for front proxies."""

    certificates: Sequence[x509.Certificate]
    proxy_names: Collection[str] | None = None

    @classmethod
    def of(cls, pem: bytes, proxy_names: Collection[str] | None = None) -> "ClientCa":
        try:
            return cls(x509.load_pem_x509_certificates(pem), proxy_names)
        except ValueError:
            raise ValueError("line 1: the file holds no certificate in PEM") from None

    @property
    def pem(self) -> bytes:
        return b"".join(each.public_bytes(serialization.Encoding.PEM) for each in self.certificates)

    def has_signed(self, certificate: x509.Certificate) -> bool:
        for authority in self.certificates:
            with suppress(ValueError, TypeError, exceptions.InvalidSignature):
                certificate.verify_directly_issued_by(authority)
                return True
        return False


def peer_of(connection: ssl.SSLObject, client_cas: Iterable[ClientCa]) -> Peer | None:
    """Identify a connection's client. TLS has verified its certificate, and the CA decides if it is a proxy."""
    if not (encoded := connection.getpeercert(binary_form=True)):
        return None
    certificate = x509.load_der_x509_certificate(encoded)
    named = user_named(certificate.subject)
    extra = {CREDENTIAL_ID: (f"X509SHA256={hashlib.sha256(encoded).hexdigest()}",)}
    subject = replace(named, groups=(*named.groups, AUTHENTICATED), extra=extra)
    for client_ca in client_cas:
        if (client_ca.proxy_names is None or named.name in client_ca.proxy_names) and client_ca.has_signed(certificate):
            return Peer(subject, certificate.not_valid_after_utc, is_proxy=client_ca.proxy_names is not None)
    return None
