"""Whether the PEM in an object can be read. Each rule returns what is wrong, or None."""

import binascii
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress

_BLOCK = re.compile(rb"^-----BEGIN ([^\n-]*)-----[ \t\r]*\n([^-]*(?:-(?!----)[^-]*)*)-----END \1-----", re.MULTILINE)


def _blocks(data: bytes) -> Iterator[tuple[bytes, bool, bytes]]:
    """Yield each PEM block's label, whether it has headers, and its content. Text between blocks is skipped."""
    for block in _BLOCK.finditer(data):
        lines = block[2].splitlines()
        encoded = [b"".join(line.split()) for line in lines if b":" not in line]
        with suppress(binascii.Error):
            yield block[1], len(encoded) < len(lines), b64decode(b"".join(encoded), validate=True)


def request_problem(data: bytes) -> str | None:
    from cryptography import exceptions, x509

    label, _, content = next(_blocks(data), (b"", False, b""))
    if label != b"CERTIFICATE REQUEST":
        return "PEM block type must be CERTIFICATE REQUEST"
    try:
        is_signed = x509.load_der_x509_csr(content).is_signature_valid
    except (ValueError, x509.InvalidVersion, exceptions.UnsupportedAlgorithm) as error:
        return f"the request cannot be read: {error}"
    return None if is_signed else "the request is not signed with its own key"


def chain_problem(data: bytes) -> str | None:
    from cryptography import x509

    blocks = list(_blocks(data))
    for label, has_headers, content in blocks:
        if label != b"CERTIFICATE" or has_headers:
            return "only CERTIFICATE PEM blocks are allowed, without headers"
        try:
            x509.load_der_x509_certificate(content)
        except (ValueError, x509.InvalidVersion) as error:
            return f"a certificate cannot be read: {error}"
    return None if blocks else "must contain at least one CERTIFICATE PEM block"


def bundle_problem(data: bytes) -> str | None:
    """Check a bundle of authorities, in which one certificate that can be read is enough."""
    from cryptography import x509

    for label, has_headers, content in _blocks(data):
        if label == b"CERTIFICATE" and not has_headers:
            with suppress(ValueError, x509.InvalidVersion):
                x509.load_der_x509_certificate(content)
                return None
    return "must hold a certificate in PEM: leave it out until there is one"
