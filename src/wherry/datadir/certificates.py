"""Lists the certificates in a data directory."""

from datetime import datetime
from typing import NamedTuple

from cryptography import x509

from wherry.config.errors import SetupError
from wherry.datadir.directory import DataDirectory
from wherry.pki.contexts import KubeconfigError
from wherry.pki.keyring import SERVING
from wherry.pki.kubeconfig import Kubeconfig


class KeptCertificate(NamedTuple):
    file: str  # Within the directory.
    expiry: datetime
    subject: str


def certificates_in(directory: DataDirectory) -> list[KeptCertificate]:
    """Raises SetupError if one cannot be read."""
    kept = sorted(path for pattern in ("*ca.pem", "*-current.pem") for path in directory.keys.glob(pattern))
    found = []
    for path in (path for path in (*kept, directory.keys / SERVING, directory.kubeconfig) if path.exists()):
        try:
            pem = Kubeconfig.read(path).certificate if path == directory.kubeconfig else path.read_bytes()
            certificate = x509.load_pem_x509_certificate(pem)
        except (KubeconfigError, OSError, ValueError):
            raise SetupError(f"{path} holds no certificate that can be read") from None
        file = str(path.relative_to(directory.path))
        found.append(KeptCertificate(file, certificate.not_valid_after_utc, certificate.subject.rfc4514_string()))
    return found
