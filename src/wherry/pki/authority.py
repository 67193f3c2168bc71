"""A certificate authority. What it issues passes strict verification, and lives by the real clock."""

import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from wherry.api.requests import User
from wherry.clock import RealClock

AUTHORITY_LIFE = timedelta(days=20 * 365)
LEAF_LIFE = timedelta(days=365)
_BACKDATING = timedelta(hours=1)  # For peers whose clocks are behind.


@dataclass(frozen=True)
class Credential:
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


def _sign(
    subject: x509.Name, life: timedelta, issuer: "Authority | None", *extensions: x509.ExtensionType
) -> Credential:
    """A new key, signed by `issuer` or else by itself."""
    key, now = ec.generate_private_key(ec.SECP256R1()), RealClock().now()
    signer = issuer.key if issuer else key
    usage = x509.KeyUsage(True, False, False, False, False, not issuer, False, False, False)
    builder = (
        x509.CertificateBuilder(
            issuer.subject if issuer else subject,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            now - _BACKDATING,
            now + life,
        )
        .add_extension(x509.BasicConstraints(ca=not issuer, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    pem = serialization.Encoding.PEM
    return Credential(
        builder.sign(signer, hashes.SHA256()).public_bytes(pem),
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )


def new_authority(name: str) -> bytes:
    credential = _sign(_name(name), AUTHORITY_LIFE, None)
    return credential.certificate + credential.key


class Authority:
    def __init__(self, pem: bytes) -> None:
        """Raises ValueError unless the text holds a certificate and its key."""
        certificate, key = x509.load_pem_x509_certificate(pem), serialization.load_pem_private_key(pem, None)
        if not isinstance(key, ec.EllipticCurvePrivateKey) or key.public_key() != certificate.public_key():
            raise ValueError("it does not hold the certificate's elliptic-curve key")
        self.key, self.subject = key, certificate.subject
        self.certificate = certificate.public_bytes(serialization.Encoding.PEM)

    def for_server(self, name: str, hosts: Iterable[str]) -> Credential:
        names = x509.SubjectAlternativeName(map(_alternative_name, dict.fromkeys(hosts)))
        return _sign(_name(name), LEAF_LIFE, self, names, x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]))

    def for_client(self, user: User) -> Credential:
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
        return _sign(_name(user.name, user.groups), LEAF_LIFE, self, usage)
