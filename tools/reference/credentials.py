"""Keys for a reference control plane, made without wherry's own code so that the two cannot share a fault."""

import base64
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

AUTHORITY = "CN=reference-ca"
SIGNS_CERTIFICATES = x509.KeyUsage(True, False, False, False, False, True, False, False, False)
LOOPBACK = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1")), x509.DNSName("localhost")])
CERTIFICATES = {
    "server": ("CN=kube-apiserver", [LOOPBACK]),
    "admin": ("CN=admin,O=system:masters", []),
    "ca": (AUTHORITY, [SIGNS_CERTIFICATES]),  # Last, since its file marks the set as whole.
}


def write_credentials(directory: Path) -> None:
    """Write sa.key, and a .key and .crt for ca, server and admin, unless an earlier run did."""
    if (directory / "ca.crt").exists():
        return
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("sa", *CERTIFICATES)}
    for name, key in keys.items():
        form = serialization.PrivateFormat.TraditionalOpenSSL
        file = directory / f"{name}.key"
        file.touch(0o600)
        file.write_bytes(key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()))
    now = datetime.now(UTC)
    for name, (subject, extensions) in CERTIFICATES.items():
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string(AUTHORITY),
            subject_name=x509.Name.from_rfc4514_string(subject),
            public_key=keys[name].public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(minutes=5),
            not_valid_after=now + timedelta(days=365),
        ).add_extension(x509.BasicConstraints(ca=name == "ca", path_length=None), critical=True)
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(keys[name].public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(keys["ca"].public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, critical=False)
        certificate = builder.sign(keys["ca"], hashes.SHA256())
        (directory / f"{name}.crt").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))


def admin_kubeconfig(directory: Path, url: str) -> dict:
    def data(name: str) -> str:
        return base64.b64encode((directory / name).read_bytes()).decode()

    user = {"client-certificate-data": data("admin.crt"), "client-key-data": data("admin.key")}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "reference",
        "clusters": [{"name": "reference", "cluster": {"server": url, "certificate-authority-data": data("ca.crt")}}],
        "users": [{"name": "admin", "user": user}],
        "contexts": [{"name": "reference", "context": {"cluster": "reference", "user": "admin"}}],
    }
