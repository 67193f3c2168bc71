"""A certificate authority. What it issues passes strict verification."""

import ipaddress
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from wherry.api.requests import User
from wherry.clock import Clock
from wherry.frozen import Frozen
from wherry.pki.requests import alternative_names

PrivateKey = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
Validity = tuple[datetime, datetime]

AUTHORITY_LIFE = timedelta(days=20 * 365)
LEAF_LIFE = timedelta(days=365)
RENEWED_AFTER = LEAF_LIFE * 2 / 3
_BACKDATING = timedelta(hours=1)  # For peers whose clocks are behind.
_AUTHORITY_BACKDATING = timedelta(days=3650)  # Unlike the others, it is not made afresh when a clock is put back.
_REQUEST_BACKDATING = timedelta(minutes=5)
_PEM = serialization.Encoding.PEM
_PURPOSES = {"client auth": ExtendedKeyUsageOID.CLIENT_AUTH, "server auth": ExtendedKeyUsageOID.SERVER_AUTH}


class Credential(Frozen):
    certificate: bytes  # Both in PEM.
    key: bytes


def _name(common_name: str, organizations: Iterable[str] = ()) -> x509.Name:
    attributes = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, name) for name in organizations]
    return x509.Name([*attributes, x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _certificate(
    subject: x509.Name,
    key: CertificatePublicKeyTypes,
    issuer: tuple[x509.Name, PrivateKey],
    validity: Validity,
    extensions: Iterable[x509.ExtensionType],
    issuer_id: x509.SubjectKeyIdentifier | None = None,
) -> bytes:
    name, signer = issuer
    identifiers = (
        x509.SubjectKeyIdentifier.from_public_key(key),
        x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(
            issuer_id or x509.SubjectKeyIdentifier.from_public_key(signer.public_key())
        ),
    )
    builder = x509.CertificateBuilder(name, subject, key, x509.random_serial_number(), *validity)
    for extension in (*extensions, *identifiers):
        builder = builder.add_extension(
            extension, critical=isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
        )
    return builder.sign(signer, hashes.SHA256()).public_bytes(_PEM)


def _abilities(*, is_authority: bool = False, enciphers: bool = False) -> tuple[x509.ExtensionType, ...]:
    usage = x509.KeyUsage(True, False, enciphers, False, False, is_authority, False, False, False)
    return x509.BasicConstraints(ca=is_authority, path_length=None), usage


def _key_text(key: PrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def _self_signed(name: x509.Name, key: PrivateKey, now: datetime, validity: Validity | None = None) -> bytes:
    validity = validity or (now - _AUTHORITY_BACKDATING, now + AUTHORITY_LIFE)
    return _certificate(name, key.public_key(), (name, key), validity, _abilities(is_authority=True)) + _key_text(key)


def signing_request(user: User, hosts: Iterable[str] = ()) -> tuple[bytes, bytes]:
    """Return a certificate signing request and its new private key."""
    key = ec.generate_private_key(ec.SECP256R1())
    builder = x509.CertificateSigningRequestBuilder(_name(user.name, user.groups))
    if names := list(map(_alternative_name, hosts)):
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    return builder.sign(key, hashes.SHA256()).public_bytes(_PEM), _key_text(key)


def new_authority(name: str, now: datetime, validity: Validity | None = None) -> bytes:
    return _self_signed(_name(name), ec.generate_private_key(ec.SECP256R1()), now, validity)


class CertificateAuthority:
    def __init__(self, pem: bytes, clock: Clock) -> None:
        """Load a CA. Raises ValueError unless the PEM holds a certificate and its key."""
        certificate = x509.load_pem_x509_certificate(pem)
        key = serialization.load_pem_private_key(pem, None)
        if not isinstance(key, PrivateKey) or key.public_key() != certificate.public_key():
            raise ValueError("it does not hold the certificate's RSA or elliptic-curve key")
        self.key, self.subject, self.expiry = key, certificate.subject, certificate.not_valid_after_utc
        self.certificate = certificate.public_bytes(_PEM)
        self._clock = clock
        # Others derive theirs in other ways, and OpenSSL finds no issuer for a certificate that names a wrong one.
        stated = (each.value for each in certificate.extensions)
        self._id = next((each for each in stated if isinstance(each, x509.SubjectKeyIdentifier)), None)

    def extended(self) -> bytes:
        """Renew the CA with the same name and key, so that all it has issued stays valid."""
        return _self_signed(self.subject, self.key, self._clock.now())

    def for_server(self, name: str, hosts: Iterable[str], validity: Validity | None = None) -> Credential:
        names = x509.SubjectAlternativeName(map(_alternative_name, dict.fromkeys(hosts)))
        return self._issue(_name(name), names, x509.ExtendedKeyUsage([_PURPOSES["server auth"]]), validity=validity)

    def for_client(self, user: User) -> Credential:
        return self._issue(_name(user.name, user.groups), x509.ExtendedKeyUsage([_PURPOSES["client auth"]]))

    def _issue(
        self, subject: x509.Name, *extensions: x509.ExtensionType, validity: Validity | None = None
    ) -> Credential:
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = self._sign(subject, key.public_key(), LEAF_LIFE, *_abilities(), *extensions, validity=validity)
        return Credential(certificate, _key_text(key))

    def for_request(self, pem: bytes, usages: Collection[str], life: timedelta) -> bytes:
        """Sign a request. Of the extensions that it asks for, it gets only its alternative names."""
        request = x509.load_pem_x509_csr(pem)
        extensions = [
            *_abilities(enciphers="key encipherment" in usages),
            x509.ExtendedKeyUsage([_PURPOSES[usage] for usage in usages if usage in _PURPOSES]),
            *([x509.SubjectAlternativeName(names)] if (names := alternative_names(request)) else []),
        ]
        return self._sign(request.subject, request.public_key(), life, *extensions, backdating=_REQUEST_BACKDATING)

    def _sign(
        self,
        subject: x509.Name,
        key: CertificatePublicKeyTypes,
        life: timedelta,
        *extensions: x509.ExtensionType,
        backdating: timedelta = _BACKDATING,
        validity: Validity | None = None,
    ) -> bytes:
        now = self._clock.now()
        validity = validity or (now - backdating, min(now + life, self.expiry))
        return _certificate(subject, key, (self.subject, self.key), validity, extensions, self._id)
